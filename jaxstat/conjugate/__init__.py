"""Exact Bayesian updates: conjugate pairs, and a list of hypotheses."""

from jaxstat.conjugate.hypotheses import discrete
from jaxstat.conjugate.pairs import beta_binomial, gamma_exponential, gamma_poisson, normal_normal
from jaxstat.conjugate.update import Update

__all__ = [
    "Update",
    "beta_binomial",
    "discrete",
    "gamma_exponential",
    "gamma_poisson",
    "normal_normal",
]
