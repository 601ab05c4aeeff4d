"""Logarithms of the incomplete gamma and beta functions, and their inversion.

JAX's own underflow in far tails, lose digits for large parameters, and have no gradient in the
parameters of the beta function. Here the smaller tail is the density at its edge times an
integral over ln x (or logit x), whose integrand is log-concave and falls away from 1. One fixed
double-exponential rule then serves all parameters, with no loop, and differentiates to any order.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ._arguments import Values, precision
from ._special import both_tails, log_beta_density, log_gamma_density

_STEP = 0.125
_GRID = np.arange(-3.375, 4.2, _STEP)
_NODES = np.exp(_GRID - np.exp(-_GRID))
_WEIGHTS = _STEP * _NODES * (1 + np.exp(-_GRID))


def _integrate(exponent: Callable[[Array], Array], slope: Array, curvature: Array) -> Array:
    """Integrate exp(exponent(s)) over s > 0, given the size of its derivatives at 0."""
    scale = lax.stop_gradient(1 / (slope + jnp.sqrt(curvature)))
    column = (-1,) + (1,) * scale.ndim
    terms = _WEIGHTS.reshape(column) * jnp.exp(exponent(scale * _NODES.reshape(column)))
    return scale * terms.sum(0)


@jax.jit
def gamma_log_tails(a: Values, x: Values) -> tuple[Array, Array]:
    """Return ln P(a, x) and ln Q(a, x) for x > 0."""
    lower = x < a + 1
    # The lower tail is integrated by parts once, or it would decay too slowly for small a.
    power, sign = jnp.where(lower, a + 1, a), jnp.where(lower, -1.0, 1.0)
    integral = _integrate(lambda s: power * sign * s - x * jnp.expm1(sign * s), abs(x - power), x)
    factor = jnp.where(lower, (1 + x * integral) / a, integral)
    return both_tails(log_gamma_density(a, x) + jnp.log(x) + jnp.log(factor), lower)


@jax.jit
def beta_log_tails(
    a: Values, b: Values, x: Array, y: Array, front: Array | None = None
) -> tuple[Array, Array]:
    """Return ln I_x(a, b) and ln I_y(b, a), where y = 1 − x.

    A caller whose x can underflow supplies front = ln(x^a y^b / B(a, b)) itself.
    """
    if front is None:
        front = log_beta_density(a, b, x, y) + jnp.log(x * y)
    lower = x * (b + 1) < y * (a + 1)
    a, b, x, y = (jnp.where(lower, p, q) for p, q in [(a, b), (b, a), (x, y), (y, x)])

    def exponent(s: Array) -> Array:
        growth = jnp.expm1(s)
        shrinkage = jnp.maximum(-x * growth / (1 + growth), precision().eps - 1)
        return -(a + 1) * jnp.log1p(y * growth) - b * jnp.log1p(shrinkage)

    integral = _integrate(exponent, (a + 1) * y - b * x, (a + b + 1) * x * y)
    return both_tails(front + jnp.log((1 + (a + b) * x * integral) / a), lower)


def invert(
    log_tails: Callable[[Array], tuple[Array, Array]],
    logit: Array,
    start: Array,
    bracket: tuple[Values, Values] | None = None,
) -> Array:
    """Find where ln cdf − ln sf equals `logit`, by Newton's method within a shrinking bracket.

    `start` has the shape of the result. The default bracket suits a logarithmic coordinate.
    Gradients come from the implicit function theorem.
    """
    info = precision()
    reach = -np.log(info.tiny) - 4
    low, high = (jnp.full_like(start, end) for end in bracket or (-reach, reach))

    def residual(t: Array) -> Array:
        log_cdf, log_sf = log_tails(t)
        return jnp.arcsinh(log_cdf - log_sf) - jnp.arcsinh(logit)  # Tames exponential tails.

    def solve(f: Callable[[Array], Array], t: Array) -> Array:
        def step(state: tuple[Array, ...]) -> tuple[Array, ...]:
            t, low, high, done, count = state
            value, slope = jax.jvp(f, (t,), (jnp.ones_like(t),))
            low, high = jnp.where(value < 0, t, low), jnp.where(value > 0, t, high)
            newton = t - value / slope
            close = abs(value) < info.eps**0.55
            trusted = (newton > low) & (newton < high) | (newton == t) & jnp.isfinite(slope)
            new = jnp.where(trusted, newton, jnp.where(close, t, (low + high) / 2))
            new = jnp.where(jnp.isnan(value), jnp.nan, new)
            finished = close | ~(abs(new - t) > info.eps * abs(t))
            return jnp.where(done, t, new), low, high, done | finished, count + 1

        state: tuple[Array, ...] = (t, low, high, jnp.zeros(t.shape, bool), jnp.array(0))
        return lax.while_loop(lambda s: ~s[3].all() & (s[4] < 100), step, state)[0]

    start = lax.stop_gradient(jnp.clip(start, low, high))
    return lax.custom_root(residual, start, solve, lambda g, y: y / g(jnp.ones_like(y)))
