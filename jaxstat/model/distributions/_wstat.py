"""The deviance of an ON/OFF counting measurement."""

import jax
import jax.numpy as jnp
from jax import Array

from ._arguments import Values, as_real, common_shape, is_traced, require
from ._special import count_unit, poisson_kernel


def wstat(n_on: Values, n_off: Values, alpha: Values, signal: Values) -> Array:
    """Return the W statistic of each bin, so that ``ln L = -0.5 * wstat(...).sum()``.

    The model is ``n_on ~ Poisson(signal + alpha * b)`` and ``n_off ~ Poisson(b)``. W is −2 ln of
    the ratio between its likelihood, at the best background b, and that of a perfect fit.

    Parameters
    ----------
    n_on, n_off : array_like
        Counts in the ON and OFF regions. They may be zero, and need not be integers.
    alpha : array_like
        The ratio of ON to OFF exposure.
    signal : array_like
        Expected signal counts in the ON region. If it is negative, b is large enough to keep
        the expected ON counts at 0 or more.

    Examples
    --------
    >>> round(float(wstat(5, 0, 0.2, 0)), 5)
    17.91759
    """
    given = {"n_on": n_on, "n_off": n_off, "alpha": alpha, "signal": signal}
    arrays = {name: as_real(value, f"wstat: {name}") for name, value in given.items()}
    common_shape("wstat", **{name: value.shape for name, value in arrays.items()})
    for name in ("n_on", "n_off"):
        if not is_traced(counts := arrays[name]):
            require(~(counts < 0), "wstat", "Pass counts of 0 or more.", **{name: counts})
    if not is_traced(ratio := arrays["alpha"]):
        require(~(ratio <= 0), "wstat", "Pass a positive exposure ratio.", alpha=ratio)
    return _wstat(**arrays)


def _log_ratio(n: Array, rate: Array) -> Array:
    """Return ln Poisson(n | rate) − ln Poisson(n | n)."""
    return poisson_kernel(n, rate) - n * jnp.log(count_unit(n)[1] + (n == 0))


@jax.jit
def _wstat(n_on: Array, n_off: Array, alpha: Array, signal: Array) -> Array:
    # The smaller of the two rates, both in ON counts, is the root of a quadratic. Each form of
    # the root is used where its terms have one sign, and the larger rate follows by addition.
    negative = signal < 0
    excess, deficit = jnp.where(negative, 0.0, signal), jnp.where(negative, -signal, 0.0)
    gap = excess + deficit
    linear = alpha * (n_on + n_off) - (1 + alpha) * gap
    constant = jnp.where(negative, 2 * alpha * n_on, 2 * alpha * n_off) * gap
    square = linear * linear + 2 * (1 + alpha) * constant
    root = jnp.sqrt(jnp.where(square == 0, 1.0, square))
    numerator = jnp.where(linear > 0, root + linear, constant)
    smaller = numerator / jnp.where(linear > 0, 2 * (1 + alpha), root - linear)

    total = _log_ratio(n_on, smaller + excess) + _log_ratio(n_off, (smaller + deficit) / alpha)
    return jnp.where((alpha > 0) & (n_on >= 0) & (n_off >= 0), -2 * total, jnp.nan)
