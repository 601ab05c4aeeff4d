"""Log densities in NumPy, which need no compiling. Like the distributions' own, they are arranged
so that nothing cancels at huge counts.
"""

import numpy as np

from jaxstat.model.distributions._arguments import Values
from jaxstat.model.distributions._special import _STIRLING, LOG_SQRT_2PI


def log_gamma(shape: Values, rate: Values, x: Values) -> Values:
    from scipy.special import gammaln, xlogy

    unit, large = np.maximum(shape, 1), np.maximum(shape, 15)
    series = np.polynomial.polynomial.polyval(large**-2.0, _STIRLING) / large
    constant = np.where(
        shape > 15,
        -LOG_SQRT_2PI - np.log(large) / 2 - series,
        (shape - 1) * np.log(unit) - shape - gammaln(shape),
    )
    ratio = rate * x / unit
    return xlogy(shape - 1, ratio) - unit * (ratio - shape / unit) + constant + np.log(rate)


def log_beta(a: Values, b: Values, x: Values, y: Values) -> Values:
    """At x = 1 − y."""
    total = a + b
    return log_gamma(a, total, x) + log_gamma(b, total, y) - log_gamma(total, total, 1.0)


def log_normal(mean: Values, sd: Values, x: Values) -> Values:
    return -0.5 * ((x - mean) / sd) ** 2 - np.log(sd) - LOG_SQRT_2PI


def log_poisson(counts: Values, mean: Values) -> Values:
    return log_gamma(counts + 1, 1.0, mean)


def log_binomial(successes: Values, failures: Values, x: Values, y: Values) -> Values:
    """With a chance of x = 1 − y."""
    return log_beta(successes + 1, failures + 1, x, y) - np.log1p(successes + failures)
