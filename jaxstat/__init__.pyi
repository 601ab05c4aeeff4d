"""Every public name. Each is imported when it is first used."""

from . import conjugate, counting, diagnostics, moves, samplers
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
from .counting import CountBelt, CountLimit, CountRanking
from .diagnostics import Diagnosis, diagnose
from .fitting import Fit, FitBatch, Profile, fit, fit_many, fit_map, profile
from .frequentist import statistics
from .frequentist.belts import Neyman, neyman
from .frequentist.covering import Coverage, coverage
from .frequentist.discovery import Significance, significance
from .frequentist.distributions import StatisticDistribution, statistic_distribution
from .frequentist.goodness import GoodnessOfFit, goodness_of_fit
from .frequentist.limits import CLs, UpperLimit, cls, upper_limit
from .frequentist.planning import Power, Sensitivity, power, sensitivity
from .frequentist.searches import Search, search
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
    "CLs",
    "Categorical",
    "Cauchy",
    "ChainPosterior",
    "Comparison",
    "CountBelt",
    "CountLimit",
    "CountRanking",
    "Coverage",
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
    "GoodnessOfFit",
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
    "Neyman",
    "Normal",
    "Poisson",
    "PoissonProcess",
    "Posterior",
    "Power",
    "PredictiveCheck",
    "PriorDraws",
    "Profile",
    "RejectionPosterior",
    "Results",
    "ReweightedPosterior",
    "Search",
    "Sensitivity",
    "Significance",
    "StatisticDistribution",
    "StudentT",
    "TruncatedNormal",
    "Uniform",
    "Update",
    "UpperLimit",
    "cls",
    "combine",
    "compare",
    "compare_models",
    "conjugate",
    "corner",
    "counting",
    "coverage",
    "diagnose",
    "diagnostics",
    "external",
    "fit",
    "fit_many",
    "fit_map",
    "goodness_of_fit",
    "hmc",
    "load",
    "metropolis",
    "moves",
    "nested",
    "neyman",
    "power",
    "predictive_check",
    "profile",
    "rejection",
    "reweight",
    "sample_prior",
    "samplers",
    "search",
    "sensitivity",
    "significance",
    "statistic_distribution",
    "statistics",
    "upper_limit",
    "wstat",
]
