"""Fits and posteriors from one JAX likelihood."""

import os

import jax

from jaxstat import samplers
from jaxstat.bayesian import Posterior, hmc
from jaxstat.fitting import Fit, FitBatch, fit, fit_many, fit_map
from jaxstat.model import Free, Measured, Model, combine
from jaxstat.model.distributions import (
    Beta,
    Binomial,
    Cauchy,
    Density,
    Dirichlet,
    Distribution,
    Events,
    Exponential,
    Gamma,
    HalfCauchy,
    HalfNormal,
    LogNormal,
    LogUniform,
    MultivariateNormal,
    Normal,
    Poisson,
    PoissonProcess,
    StudentT,
    TruncatedNormal,
    Uniform,
    wstat,
)
from jaxstat.results import ONE_SIGMA, Interval, JaxstatWarning

# A scoped switch is unsafe: an array that a jitted function has captured keeps its precision.
if "JAX_ENABLE_X64" not in os.environ:
    jax.config.update("jax_enable_x64", True)

__version__ = "0.1.0"

__all__ = [
    "ONE_SIGMA",
    "Beta",
    "Binomial",
    "Cauchy",
    "Density",
    "Dirichlet",
    "Distribution",
    "Events",
    "Exponential",
    "Fit",
    "FitBatch",
    "Free",
    "Gamma",
    "HalfCauchy",
    "HalfNormal",
    "Interval",
    "JaxstatWarning",
    "LogNormal",
    "LogUniform",
    "Measured",
    "Model",
    "MultivariateNormal",
    "Normal",
    "Poisson",
    "PoissonProcess",
    "Posterior",
    "StudentT",
    "TruncatedNormal",
    "Uniform",
    "combine",
    "fit",
    "fit_many",
    "fit_map",
    "hmc",
    "samplers",
    "wstat",
]
