"""CLs and flat-prior limits over a known background."""

import math
from typing import Any

import numpy as np

from jaxstat.counting.inputs import arguments, error_rate, plain
from jaxstat.counting.solvers import root
from jaxstat.counting.tails import log_mills, poisson_tails
from jaxstat.model.distributions._arguments import Values


def cls(n: Values, b: Values, s: Values) -> Any:
    """CLs of a signal s, ordered by count: P(N ≤ n | s + b) / P(N ≤ n | b)."""
    n, b, s = arguments("cls", n=n, b=b, s=s)
    return plain(np.exp(_log_cls(s.ravel(), n.ravel(), b.ravel())).reshape(n.shape))


def cls_limit(n: Values, b: Values, level: float = 0.95) -> Any:
    """The signal at which CLs falls to 1 − `level`.

    >>> round(cls_limit(3, 3), 5)
    5.39545
    """
    n, b = arguments("cls_limit", n=n, b=b)
    return _limit(n, b, level)


def flat_prior_limit(n: Values, b: Values, level: float = 0.95) -> Any:
    """The credible upper limit under a flat prior on s ≥ 0. For one count it equals `cls_limit`."""
    n, b = arguments("flat_prior_limit", n=n, b=b)
    return _limit(n, b, level)


def _limit(n: np.ndarray, b: np.ndarray, level: float) -> Any:
    log_rate = math.log(error_rate(level))
    guess = np.maximum(n - b, 0) + 2 * np.sqrt(n) + 3
    return plain(root(lambda *args: log_rate - _log_cls(*args), guess, n, b))


def _log_cls(s: np.ndarray, n: np.ndarray, b: np.ndarray) -> np.ndarray:
    log_tails = poisson_tails(n + 1, np.stack([b + s, b]))[0]
    log_ratio = log_tails[0] - log_tails[1]
    # In a deep deficit the two logarithms are huge, so the parts that cancel are left out.
    if (deep := log_tails[1] < -1000).any():
        s, n, b = s[deep], n[deep], b[deep]
        log_ratio[deep] = n * np.log1p(s / b) - s + log_mills(n, b + s) - log_mills(n, b)
    return log_ratio
