"""Fits and posteriors from one JAX likelihood."""

import os

import jax

from jaxstat import samplers
from jaxstat.bayesian import Posterior, hmc
from jaxstat.fitting import Fit, fit, fit_map
from jaxstat.model import Free, Measured, Model
from jaxstat.model.distributions import (
    Beta,
    Binomial,
    Cauchy,
    Density,
    Dirichlet,
    Distribution,
    Exponential,
    Gamma,
    HalfCauchy,
    HalfNormal,
    LogNormal,
    LogUniform,
    MultivariateNormal,
    Normal,
    Poisson,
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
    "Exponential",
    "Fit",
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
    "Posterior",
    "StudentT",
    "TruncatedNormal",
    "Uniform",
    "fit",
    "fit_map",
    "hmc",
    "samplers",
    "wstat",
]
