"""A background that is measured too: n_on ~ Poisson(s + alpha × b) and n_off ~ Poisson(b).

`alpha` is the ratio of ON to OFF exposure. `n_off` may be an effective count, which is not whole.
"""

import math
from typing import Any

import numpy as np

from jaxstat.conjugate.densities import log_binomial, log_poisson
from jaxstat.counting.inputs import RATE, arguments, error_rate, plain
from jaxstat.counting.solvers import root
from jaxstat.counting.tails import (
    half_deviance,
    likely_counts,
    on_off_tails,
    poisson_tails,
    sigma_of,
)
from jaxstat.model.distributions._arguments import Values, require


def li_ma(n_on: Values, n_off: Values, alpha: Values) -> Any:
    """The significance of Li and Ma's equation 17, negative for a deficit.

    It is the root of the likelihood-ratio statistic, so it is asymptotic, and takes Asimov counts.

    >>> round(li_ma(10, 5, 0.3), 4)
    3.5854
    """
    n_on, n_off, alpha = arguments("li_ma", {"n_on": RATE}, n_on=n_on, n_off=n_off, alpha=alpha)
    off = np.where(n_on + n_off > 0, n_on + n_off, 1) / (1 + alpha)
    half = half_deviance(n_on, alpha * off, n_on) + half_deviance(n_off, off, n_off)
    return plain(np.sign(n_on - alpha * n_off) * np.sqrt(2 * np.maximum(half, 0)))


def on_off_p_value(n_on: Values, n_off: Values, alpha: Values) -> Any:
    """With no signal, the binomial chance that `n_on` or more of all the counts are ON."""
    given = arguments("on_off_p_value", n_on=n_on, n_off=n_off, alpha=alpha)
    return plain(np.exp(on_off_tails(*given)[1]))


def on_off_significance(n_on: Values, n_off: Values, alpha: Values) -> Any:
    """`on_off_p_value` in σ, however far out. It never overstates, whatever the background."""
    given = arguments("on_off_significance", n_on=n_on, n_off=n_off, alpha=alpha)
    return plain(sigma_of(on_off_tails(*given)))


def on_off_limit(n_on: Values, n_off: Values, alpha: Values, level: float = 0.95) -> Any:
    """The upper limit on the signal counts in the ON region, under flat priors on s ≥ 0 and b.

    It is also the CLs limit with both tails averaged over what `n_off` says of the background.
    """
    log_rate = math.log(error_rate(level))
    given = arguments("on_off_limit", n_on=n_on, n_off=n_off, alpha=alpha)
    cases, places = np.unique(np.reshape(given, (3, -1)), axis=1, return_inverse=True)
    n_on, n_off, alpha = cases
    target = log_rate + on_off_tails(n_on + 1, n_off, alpha)[0]
    guess = np.maximum(n_on - alpha * n_off, 0) + 2 * np.sqrt(n_on * (1 + alpha)) + 3

    def exclusion(s: np.ndarray, target: np.ndarray, *case: np.ndarray) -> np.ndarray:
        return target - [_log_at_most(*each) for each in zip(s, *case, strict=True)]

    return plain(root(exclusion, guess, target, *cases)[places].reshape(given[0].shape))


def as_on_off(b: Values, sd: Values) -> tuple[Any, Any]:
    """The `n_off` and `alpha` of an OFF measurement that would give a background of b ± sd."""
    b, sd = arguments("as_on_off", b=b, sd=sd)
    require(b > 0, "as_on_off", "Pass a positive background, or n_off = 0 with its alpha.", b=b)
    return plain((b / sd) ** 2), plain(sd**2 / b)


def _log_at_most(s: float, n_on: float, n_off: float, alpha: float) -> float:
    """ln P(N ≤ n_on), where N is the signal's Poisson count plus the background's, which is
    negative binomial. The sum runs over the narrower of the two, so that the other is smooth.
    """
    background = alpha * (n_off + 1)
    if s <= max(background * (1 + alpha), 1000):
        k, stride = likely_counts(s)
        k = k[k <= n_on]
        terms = log_poisson(k, s) + on_off_tails(n_on - k + 1, n_off, alpha)[0]
    else:
        k, stride = likely_counts(background, alpha)
        chance = log_binomial(k, n_off, alpha / (1 + alpha), 1 / (1 + alpha)) - math.log1p(alpha)
        terms = chance + poisson_tails(n_on - k + 1, s)[0]
    return np.logaddexp.reduce(terms, initial=-np.inf) + math.log(stride)
