"""Posteriors, and the calls that sample them."""

from jaxstat.bayesian.hamiltonian import hmc
from jaxstat.bayesian.posterior import Posterior

__all__ = ["Posterior", "hmc"]
