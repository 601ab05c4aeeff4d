"""Every public name. Each is imported when it is first used."""

from . import samplers
from .bayesian.chains import ChainPosterior
from .bayesian.evidence import NestedPosterior
from .bayesian.hamiltonian import hmc
from .bayesian.nested import nested
from .bayesian.posterior import Posterior
from .bayesian.selection import AveragedPosterior, ModelComparison, compare_models
from .comparison import Comparison, compare
from .fitting import Fit, FitBatch, Profile, fit, fit_many, fit_map, profile
from .model import Free, Measured, Model, combine
from .model.distributions import (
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
from .plots import corner
from .results import ONE_SIGMA, Interval, JaxstatWarning, Results, load

__version__: str
__all__ = [
    "ONE_SIGMA",
    "AveragedPosterior",
    "Beta",
    "Binomial",
    "Cauchy",
    "ChainPosterior",
    "Comparison",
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
    "ModelComparison",
    "MultivariateNormal",
    "NestedPosterior",
    "Normal",
    "Poisson",
    "PoissonProcess",
    "Posterior",
    "Profile",
    "Results",
    "StudentT",
    "TruncatedNormal",
    "Uniform",
    "combine",
    "compare",
    "compare_models",
    "corner",
    "fit",
    "fit_many",
    "fit_map",
    "hmc",
    "load",
    "nested",
    "profile",
    "samplers",
    "wstat",
]
