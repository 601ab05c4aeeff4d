"""Hamiltonian Monte Carlo that tunes itself and stops when it has converged."""

from samplers.diagnostics.assessment import DIVERGENCE_RATE, Problem
from samplers.hmc.calls import compile_hmc, explore, sample
from samplers.hmc.engine import HMC
from samplers.hmc.state import Result

__all__ = ["DIVERGENCE_RATE", "HMC", "Problem", "Result", "compile_hmc", "explore", "sample"]
