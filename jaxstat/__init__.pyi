"""Every public name. Each is imported when it is first used."""

from . import conjugate, diagnostics, moves, samplers
from .bayesian.chains import ChainPosterior, HMCPosterior, MetropolisPosterior
from .bayesian.evidence import NestedPosterior
from .bayesian.hamiltonian import hmc
from .bayesian.metropolis import metropolis
from .bayesian.nested import nested
from .bayesian.posterior import Posterior
from .bayesian.predictive import PredictiveCheck, PriorDraws, predictive_check, sample_prior
from .bayesian.rejection import RejectionPosterior, rejection
from .bayesian.reweighting import ReweightedPosterior, reweight
from .bayesian.selection import AveragedPosterior, ModelComparison, compare_models
from .comparison import Comparison, compare
from .conjugate import Update
from .diagnostics import Diagnosis, diagnose
from .fitting import Fit, FitBatch, Profile, fit, fit_many, fit_map, profile
from .model import Free, Measured, Model, combine
from .model.distributions import (
    Beta,
    BetaBinomial,
    Binomial,
    Categorical,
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
    Lomax,
    MultivariateNormal,
    NegativeBinomial,
    Normal,
    Poisson,
    PoissonProcess,
    StudentT,
    TruncatedNormal,
    Uniform,
    wstat,
)
from .model.external import external
from .plots import corner
from .results import ONE_SIGMA, Interval, JaxstatWarning, Results, load

__version__: str
__all__ = [
    "ONE_SIGMA",
    "AveragedPosterior",
    "Beta",
    "BetaBinomial",
    "Binomial",
    "Categorical",
    "Cauchy",
    "ChainPosterior",
    "Comparison",
    "Density",
    "Diagnosis",
    "Dirichlet",
    "Distribution",
    "Events",
    "Exponential",
    "Fit",
    "FitBatch",
    "Free",
    "Gamma",
    "HMCPosterior",
    "HalfCauchy",
    "HalfNormal",
    "Interval",
    "JaxstatWarning",
    "LogNormal",
    "LogUniform",
    "Lomax",
    "Measured",
    "MetropolisPosterior",
    "Model",
    "ModelComparison",
    "MultivariateNormal",
    "NegativeBinomial",
    "NestedPosterior",
    "Normal",
    "Poisson",
    "PoissonProcess",
    "Posterior",
    "PredictiveCheck",
    "PriorDraws",
    "Profile",
    "RejectionPosterior",
    "Results",
    "ReweightedPosterior",
    "StudentT",
    "TruncatedNormal",
    "Uniform",
    "Update",
    "combine",
    "compare",
    "compare_models",
    "conjugate",
    "corner",
    "diagnose",
    "diagnostics",
    "external",
    "fit",
    "fit_many",
    "fit_map",
    "hmc",
    "load",
    "metropolis",
    "moves",
    "nested",
    "predictive_check",
    "profile",
    "rejection",
    "reweight",
    "sample_prior",
    "samplers",
    "wstat",
]
