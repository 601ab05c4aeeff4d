"""The limits that the background alone would give, and an observed one beside them."""

from functools import partial
from typing import Any

import numpy as np

from jaxstat.conjugate.densities import log_poisson
from jaxstat.counting.discovery import to_p_value
from jaxstat.counting.inputs import arguments, check_choice, error_rate, plain
from jaxstat.counting.intervals import classical, feldman_cousins
from jaxstat.counting.limits import cls_limit
from jaxstat.counting.tails import likely_counts, poisson_tails, quantile
from jaxstat.model.distributions._arguments import Values
from jaxstat.model.names import read_only
from jaxstat.results.base import Result, warned
from jaxstat.results.table import MOST_ROWS, Table, percent

_INTERVALS: dict[str, Any] = {
    "feldman-cousins": feldman_cousins,
    "upper": partial(classical, kind="upper"),
    "central": partial(classical, kind="central"),
}


def expected_limits(b: Values, level: float = 0.95, *, kind: str = "cls") -> np.ndarray:
    """The −2σ, −1σ, median, +1σ and +2σ limits from the background alone, along the first axis.

    `kind` is ``"cls"``, or the interval whose upper end is meant: ``"feldman-cousins"``, or the
    classical ``"upper"`` or ``"central"``. An empty one counts as a limit of 0.
    """
    _check(level, kind)
    (b,) = arguments("expected_limits", b=b)
    sigmas = np.arange(-2, 3).reshape(5, *[1] * b.ndim)
    return _limit(quantile(b, np.log(to_p_value(-sigmas))), b, level, kind)


def sensitivity(
    b: Values, level: float = 0.95, *, kind: str = "cls", average: str = "median"
) -> Any:
    """The ``"median"`` or ``"mean"`` limit from the background alone. See `expected_limits`."""
    _check(level, kind)
    check_choice("average", average, ("median", "mean"))
    (b,) = arguments("sensitivity", b=b)
    if average == "median":
        return plain(_limit(quantile(b, np.log(0.5)), b, level, kind))

    def mean(b: float) -> float:
        n, stride = likely_counts(b)
        return stride * np.exp(log_poisson(n, b)) @ _limit(n, b, level, kind)

    return plain(np.reshape([mean(each) for each in b.flat], b.shape))


def check_limit(
    n: Values, b: Values, level: float = 0.95, *, kind: str = "cls", fraction: float = 0.5
) -> "CountLimit":
    """A limit with its expected bands. It warns if it is under `fraction` of the sensitivity."""
    _check(level, kind)
    n, b, least = arguments("check_limit", n=n, b=b, fraction=fraction)
    observed, expected = _limit(n, b, level, kind), expected_limits(b, level, kind=kind)
    flagged = (observed < least * expected[2]) | (observed == 0)
    limits = {"observed": observed, "expected": expected, "below_sensitivity": flagged}
    return warned(CountLimit(n=n, b=b, level=level, kind=kind, **limits))


class CountLimit(Result):
    """An upper limit beside those that the background alone would give.

    Attributes
    ----------
    observed
        The limit; 0 if the interval is empty.
    expected
        The −2σ to +2σ limits, along the first axis.
    below_sensitivity
        Whether the limit is far below the median one. If any is, the result is not valid.
    """

    n: Any
    b: Any
    level: float
    kind: str
    observed: Any
    expected: np.ndarray
    below_sensitivity: Any
    _stored = ("n", "b", "level", "kind", "observed", "expected", "below_sensitivity")

    def __init__(self, **fields: Any) -> None:
        self._set(model=None, _fingerprint=None, **{k: read_only(x) for k, x in fields.items()})
        self._set(problem=self._problem())

    @property
    def sensitivity(self) -> Any:
        """The median expected limit."""
        return plain(self.expected[2])

    def plot(self, ax: Any = None) -> Any:
        """Each limit over its bands. Returns the axes."""
        from jaxstat.plots.counting import plot_limits

        return plot_limits(self, ax)

    def _problem(self) -> str | None:
        if not (flagged := np.flatnonzero(self.below_sensitivity)).size:
            return None
        columns = self.n, self.b, self.observed, self.sensitivity
        n, b, limit, median = (np.ravel(column)[flagged[0]] for column in columns)
        others = f" In all, {flagged.size} limits are." * (flagged.size > 1)
        return (
            f"The limit of {limit:.3g} is far below the sensitivity of {median:.3g}.{others} It "
            f"comes from a low count: a background of {b:g} gives {n:.0f} or fewer with a chance "
            f"of {np.exp(poisson_tails(n + 1, b)[0]):.2g}. Check the background, and quote the "
            "sensitivity beside the limit."
        )

    def _table(self) -> Table:
        columns = np.broadcast(self.n, self.b, self.observed, *self.expected)
        rows = [
            [f"{n:.0f}", f"{b:g}", *(f"{limit:.5g}" for limit in limits)]
            for _, (n, b, *limits) in zip(range(MOST_ROWS), columns, strict=False)
        ]
        verdict = "valid" if self.valid else "NOT VALID"
        title = f"{percent(self.level)} limit ({self.kind}): {verdict}"
        header = ["n", "b", "observed", "−2σ", "−1σ", "median", "+1σ", "+2σ"]
        return Table(title, self.problem, header, rows, columns.size, [])


def _check(level: float, kind: str) -> None:
    error_rate(level)
    check_choice("kind", kind, ("cls", *_INTERVALS))


def _limit(n: Values, b: Values, level: float, kind: str) -> np.ndarray:
    limit = cls_limit(n, b, level) if kind == "cls" else _INTERVALS[kind](n, b, level).high
    return np.nan_to_num(limit)
