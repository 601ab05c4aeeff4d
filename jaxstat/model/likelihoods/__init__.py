"""The three ways to give a likelihood, behind one interface."""

from jaxstat.model.likelihoods.base import FunctionLikelihood, Likelihood
from jaxstat.model.likelihoods.combined import CombinedLikelihood
from jaxstat.model.likelihoods.distributed import DistributionLikelihood

__all__ = ["CombinedLikelihood", "DistributionLikelihood", "FunctionLikelihood", "Likelihood"]
