"""Probability distributions, which serve both as priors and as descriptions of data."""

from ._base import Continuous, Distribution, Univariate
from ._categorical import Categorical
from ._compound import BetaBinomial, Lomax, NegativeBinomial
from ._counts import Binomial, Poisson
from ._density import Density
from ._gamma import Beta, Exponential, Gamma
from ._multivariate import Dirichlet, MultivariateNormal
from ._normal import HalfNormal, LogNormal, Normal, TruncatedNormal
from ._process import Events, PoissonProcess, axis_edges, quadrature, require_inside
from ._student import Cauchy, HalfCauchy, StudentT
from ._truncated import Truncated
from ._uniform import LogUniform, Uniform
from ._wstat import wstat

__all__ = [
    "Beta",
    "BetaBinomial",
    "Binomial",
    "Categorical",
    "Cauchy",
    "Continuous",
    "Density",
    "Dirichlet",
    "Distribution",
    "Events",
    "Exponential",
    "Gamma",
    "HalfCauchy",
    "HalfNormal",
    "LogNormal",
    "LogUniform",
    "Lomax",
    "MultivariateNormal",
    "NegativeBinomial",
    "Normal",
    "Poisson",
    "PoissonProcess",
    "StudentT",
    "Truncated",
    "TruncatedNormal",
    "Uniform",
    "Univariate",
    "axis_edges",
    "quadrature",
    "require_inside",
    "wstat",
]
