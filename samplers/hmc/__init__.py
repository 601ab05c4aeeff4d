"""Hamiltonian Monte Carlo that tunes itself and stops when it has converged."""

from samplers.hmc.checks import DIVERGENCE_RATE, Problem
from samplers.hmc.engine import HMC, Result, explore, sample

__all__ = ["DIVERGENCE_RATE", "HMC", "Problem", "Result", "explore", "sample"]
