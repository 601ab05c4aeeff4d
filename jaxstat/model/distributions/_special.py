"""Special functions that keep their accuracy, and finite gradients, where JAX's do not.

Each ``where`` on an input keeps the branch not taken from putting NaN in the gradient.
"""

import math

import jax
import jax.numpy as jnp
from jax import Array, lax

from ._arguments import Values, precision

LOG_2 = math.log(2)
LOG_SQRT_2PI = math.log(2 * math.pi) / 2

_STIRLING = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188)
_MILLS = tuple(float(math.prod(range(-1, -2 * k, -2))) for k in range(11))
_FAR = 12.0  # The normal tail's series takes over here, before erfc underflows in float32.


def _polynomial(coefficients: tuple[float, ...], x: Array) -> Array:
    total: Values = coefficients[-1]
    for coefficient in coefficients[-2::-1]:
        total = total * x + coefficient
    return total


def magnitude(x: Array) -> Array:
    """Return ``abs(x)`` with slope 1 at 0, to match branches chosen by ``x < 0``."""
    return jnp.where(x < 0, -x, x)


def log1mexp(x: Array) -> Array:
    """Return ln(1 − exp(x)) for x < 0."""
    near = x > -LOG_2
    far = jnp.log1p(-jnp.exp(jnp.where(near, -1.0, x)))
    return jnp.where(near, jnp.log(-jnp.expm1(x)), far)


def log1p_square(x: Array) -> Array:
    """Return ln(1 + x²) without overflow."""
    huge = abs(x) > 1e18
    return jnp.where(huge, 2.0, 1.0) * jnp.log1p(x * jnp.where(huge, jnp.sign(x), x))


def both_tails(log_tail: Array, is_lower: Array) -> tuple[Array, Array]:
    """Return ln cdf and ln sf, given one of them."""
    other = log1mexp(log_tail)
    return jnp.where(is_lower, log_tail, other), jnp.where(is_lower, other, log_tail)


def count_unit(n: Values) -> tuple[Array, Array]:
    """Return m = max(n, 1), the unit in which rates are measured below, and n / m."""
    return jnp.where(n > 1, n, 1.0), jnp.where(n > 1, 1.0, n)


def poisson_kernel(n: Values, rate: Values) -> Array:
    """Return n ln(rate / m) − (rate − n), the part of the log probability that holds the rate.

    Both terms are formed from one rounded ratio, so its error cancels between them.
    """
    unit, scaled = count_unit(n)
    least = jnp.where(n > 0, precision().tiny, 0.0)
    excluded = (rate < least) | (rate == jnp.inf)
    ratio = jnp.where(excluded, 1.0, rate / unit)
    value = n * jnp.log(ratio + (n == 0)) - unit * (ratio - scaled)
    return jnp.where(excluded, -jnp.inf, value)


@jax.jit
def poisson_constant(n: Values) -> Array:
    """Return n ln m − n − ln n!, by Stirling's series where the terms would cancel."""
    large = n > 15
    log_unit, inverse = jnp.log(count_unit(n)[0]), 1 / jnp.where(large, n, 1.0)
    series = -LOG_SQRT_2PI - log_unit / 2 - inverse * _polynomial(_STIRLING, inverse * inverse)
    return jnp.where(large, series, n * log_unit - n - lax.lgamma(n + 1.0))


def log_poisson(n: Values, rate: Values) -> Array:
    return poisson_kernel(n, rate) + poisson_constant(n)


@jax.jit
def log_gamma_density(a: Values, x: Values) -> Array:
    """Return ln(x^(a−1) e^(−x) / Γ(a)) for x ≥ 0, arranged like `poisson_kernel`."""
    unit, scaled = count_unit(a)
    zero = x == 0
    ratio = jnp.where(zero, 1.0, x / unit)
    value = (a - 1) * jnp.log(ratio) - unit * (ratio - scaled)
    value += poisson_constant(a) + jnp.log(scaled)
    return jnp.where(zero, jnp.where(a == 1, 0.0, jnp.where(a > 1, -jnp.inf, jnp.inf)), value)


def log_beta_density(a: Values, b: Values, x: Array, y: Array) -> Array:
    """Return the log density of Beta(a, b) at x = 1 − y, as a ratio of gamma densities."""
    total = a + b
    constant = jnp.log(total) - log_gamma_density(total, total)
    return log_gamma_density(a, total * x) + log_gamma_density(b, total * y) + constant


def normal_log_sf(z: Array) -> Array:
    """Return ln(1 − Φ(z)) for z ≥ 0."""
    is_far = z > _FAR
    near, far = jnp.where(is_far, 0.0, z), jnp.where(is_far, z, _FAR)
    series = _polynomial(_MILLS, 1 / (far * far)) / far
    factor = jnp.where(is_far, series, lax.erfc(near / math.sqrt(2)) / 2)
    return jnp.log(factor) - jnp.where(is_far, far * far / 2 + LOG_SQRT_2PI, 0.0)


def normal_log_tails(z: Array) -> tuple[Array, Array]:
    return both_tails(normal_log_sf(magnitude(z)), z < 0)


def normal_isf(log_p: Array) -> Array:
    """Invert `normal_log_sf`."""
    from jax.scipy.special import ndtri

    is_far = log_p < -76
    depth = -jnp.where(is_far, log_p, -76.0) - LOG_SQRT_2PI
    square = 2 * depth - jnp.log(2 * depth)
    for _ in range(2):  # Newton's method on z², where the slope is nearly constant.
        excess = square - 2 * depth + jnp.log(square / _polynomial(_MILLS, 1 / square) ** 2)
        square -= excess / (1 + (1 - 2 / square) / square)
    near = -ndtri(jnp.exp(jnp.where(is_far, -1.0, log_p)))
    return jnp.where(is_far, jnp.sqrt(square), near)


def normal_quantile(logit: Array) -> Array:
    z = normal_isf(jax.nn.log_sigmoid(-magnitude(logit)))
    return jnp.where(logit < 0, -z, z)
