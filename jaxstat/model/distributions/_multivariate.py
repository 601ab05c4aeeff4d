"""Distributions of vectors. The last axis is the event, and `size` counts whole vectors."""

import math
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from . import _special as special
from ._arguments import (
    POSITIVE,
    Argument,
    Shape,
    Size,
    Values,
    is_traced,
    namespace,
    require,
    show,
)
from ._base import Distribution
from ._gamma import Beta, beta_landmarks, beta_moments

_TOLERANCE = 1e-6  # Loose enough for input that was rounded to float32.


def _apply(matrix: Array, vector: Array) -> Array:
    return jnp.einsum("...ij,...j->...i", matrix, vector, precision="highest")


def _solve_lower(matrix: Array, vector: Array) -> Array:
    return lax.linalg.triangular_solve(matrix, vector[:, None], left_side=True, lower=True)[:, 0]


def _diagonal(matrix: Values) -> Values:
    return matrix.diagonal(axis1=-2, axis2=-1)


def _factorise(cov: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Check a covariance, and return its Cholesky factor and that factor's inverse."""
    owner, variance = "MultivariateNormal", _diagonal(cov)
    require(variance > 0, owner, "Pass positive variances.", **{"the diagonal of cov": variance})
    sd = np.sqrt(variance)
    correlation = cov / sd[..., None] / sd[..., None, :]
    symmetric = abs(correlation - correlation.mT) < _TOLERANCE
    require(symmetric, owner, "Pass a symmetric matrix.", cov=cov, **{"its transpose": cov.mT})
    try:
        factor = np.linalg.cholesky((correlation + correlation.mT) / 2)
    except np.linalg.LinAlgError:
        raise ValueError(
            f"{owner}: cov is {show(cov)}, and its correlation matrix has the eigenvalue "
            f"{np.linalg.eigvalsh(correlation).min():.3g}. Pass a positive definite matrix: "
            "drop redundant variables, or enlarge the diagonal."
        ) from None
    return sd[..., None] * factor, np.linalg.inv(factor) / sd[..., None, :]


class _Multivariate(Distribution):
    event_ndim = 1

    @property
    def shape(self) -> Shape:
        """The shape of one draw: that of the batch, then the length of a vector."""
        first_argument = getattr(self, next(iter(self._arguments)))
        return self._batch_shape + first_argument.shape[-1:]

    def _input(self, x: Values, name: str) -> Values:
        x = super()._input(x, name)
        if x.shape[-1:] != self.shape[-1:]:
            raise ValueError(
                f"{type(self).__name__}: {name} has shape {x.shape}. "
                f"Pass vectors of length {self.shape[-1]} along the last axis."
            )
        return x


class MultivariateNormal(_Multivariate):
    """The normal distribution of vectors.

    Parameters
    ----------
    mean : array_like, shape (..., n)
    cov : array_like, shape (..., n, n)
        A symmetric, positive definite covariance.
    size : int or tuple of int, optional
        The shape of an array of independent vectors.
    """

    _arguments: ClassVar = {"loc": Argument("mean", ndim=1), "cov": Argument("cov", ndim=2)}
    _derived = ("cholesky", "_whitener")
    loc: Values
    cov: Values
    cholesky: Values
    _whitener: Values  # The inverse of the factor; None if traced, when solving is cheaper.

    def __init__(self, mean: Values, cov: Values, *, size: Size = None) -> None:
        super().__init__(mean, cov, size=size)
        n = self.loc.shape[-1]
        if self.cov.shape[-2:] != (n, n):
            raise ValueError(
                f"MultivariateNormal: mean has shape {self.loc.shape} and cov has shape "
                f"{self.cov.shape}. Pass a {n} by {n} covariance."
            )
        if is_traced(self.cov):
            self.cholesky, self._whitener = jnp.linalg.cholesky(self.cov), None
        else:
            self.cholesky, self._whitener = _factorise(self.cov)

    def _outside(self, x: Array) -> Array:
        return jnp.isinf(x).any(-1)

    def _log_prob(self, x: Array) -> Array:
        if self._whitener is None:
            z = jnp.vectorize(_solve_lower, signature="(n,n),(n)->(n)")(self.cholesky, x - self.loc)
        else:
            z = _apply(self._whitener, x - self.loc)
        constant = (jnp.log(_diagonal(self.cholesky)) + special.LOG_SQRT_2PI).sum(-1)
        return -0.5 * (z * z).sum(-1) - constant

    def _sample(self, key: Array, shape: Shape) -> Array:
        return self.from_normal(jax.random.normal(key, shape))

    def from_normal(self, z: Array) -> Array:
        """Map independent standard normal values to this distribution."""
        return self.loc + _apply(self.cholesky, z)

    def _landmarks(self) -> tuple[Values, ...]:
        mean, sd = self._moments()
        return mean - sd, mean, mean + sd

    def _moments(self) -> tuple[Values, Values]:
        return self.loc, _diagonal(self.cov) ** 0.5

    def _mode(self) -> Values:
        return self.loc


class Dirichlet(_Multivariate):
    """Fractions that sum to 1, with density proportional to ``prod(x**(concentration - 1))``.

    The density is over all but the last fraction. `mode` is NaN if a concentration is below 1.
    """

    _arguments: ClassVar = {"concentration": Argument("concentration", POSITIVE, ndim=1)}
    concentration: Values
    support = (0.0, 1.0)

    def __init__(self, concentration: Values, *, size: Size = None) -> None:
        super().__init__(concentration, size=size)
        if self.shape[-1] < 2:
            raise ValueError(
                f"Dirichlet: concentration is {show(self.concentration)}. Pass two or more values."
            )

    @property
    def _marginals(self) -> tuple[Values, Values]:
        """The parameters of each fraction's beta distribution."""
        return self.concentration, self.concentration.sum(-1, keepdims=True) - self.concentration

    def _outside(self, x: Array) -> Array:
        return (x < 0).any(-1) | (abs(x.sum(-1) - 1) > _TOLERANCE)

    def _log_prob(self, x: Array) -> Array:
        total = self.concentration.sum(-1)
        terms = special.log_gamma_density(self.concentration, total[..., None] * x)
        constant = (x.shape[-1] - 1) * jnp.log(total) - special.log_gamma_density(total, total)
        return terms.sum(-1) + total * (x.sum(-1) - 1) + constant

    def _sample(self, key: Array, shape: Shape) -> Array:
        return jax.random.dirichlet(key, self.concentration, shape[:-1])

    def from_normal(self, z: Array) -> Array:
        """Map standard normal values, one fewer than the fractions, to this distribution."""
        own = self.concentration[..., :-1]
        later = jnp.cumsum(self.concentration[..., :0:-1], axis=-1)[..., ::-1]
        # Each takes a share of what is left. The smaller of share and remainder has all its digits.
        small = z < (later - own) / jnp.sqrt(own * later / (own + later)) / 2
        part = Beta(jnp.where(small, own, later), jnp.where(small, later, own)).from_normal(
            jnp.where(small, z, -z)
        )
        one = jnp.ones((*z.shape[:-1], 1))
        left = jnp.cumprod(jnp.where(small, 1 - part, part), axis=-1)
        return jnp.concatenate([one, left], axis=-1) * jnp.concatenate(
            [jnp.where(small, part, 1 - part), one], axis=-1
        )

    def _landmarks(self) -> tuple[Values, ...]:
        return beta_landmarks(*self._marginals)

    def _moments(self) -> tuple[Values, Values]:
        return beta_moments(*self._marginals)

    def _mode(self) -> Values:
        xp, excess = namespace(self), self.concentration - 1
        excess = xp.where((excess == 0).all(-1, keepdims=True), 1.0, excess)
        excess = xp.where(excess < 0, math.nan, excess)
        return excess / excess.sum(-1, keepdims=True)
