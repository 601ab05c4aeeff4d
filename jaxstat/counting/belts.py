"""Neyman's construction laid open: the counts that each signal accepts, and why."""

import math
from typing import Any, ClassVar

import numpy as np

from jaxstat.conjugate.densities import log_poisson
from jaxstat.counting.inputs import arguments, check_choice, error_rate
from jaxstat.counting.ordering import accepted_end
from jaxstat.counting.tails import poisson_tails, quantile, upper_quantile
from jaxstat.model.distributions._arguments import Values, require
from jaxstat.model.names import read_only
from jaxstat.results.base import Result
from jaxstat.results.table import MOST_ROWS, Table, percent

_ORDERINGS = ("likelihood-ratio", "upper", "central")
_MOST_RANKED = 1e6


def belt(
    b: Values, level: float = 0.9, *, s: Values = None, ordering: str = "likelihood-ratio"
) -> "CountBelt":
    """The counts that each signal `s` accepts; by default, for a range that suits the background.

    `ordering` is ``"likelihood-ratio"`` (Feldman and Cousins), ``"upper"`` or ``"central"``.
    """
    log_rate = math.log(error_rate(level))
    check_choice("ordering", ordering, _ORDERINGS)
    if s is None:
        (b,) = arguments("belt", b=b)
        s = np.linspace(0, np.ceil(8 + 4 * np.sqrt(b)), 601)
    s, b = arguments("belt", s=s, b=b)
    if ordering == "likelihood-ratio":
        low, high = (accepted_end(s, b, log_rate, side) for side in (-1, 1))
    elif ordering == "upper":
        low, high = quantile(s + b, log_rate), np.full(s.shape, np.inf)
    else:
        log_rate -= math.log(2)
        low, high = quantile(s + b, log_rate), upper_quantile(s + b, log_rate) - 1
    above = 0 if ordering == "upper" else np.exp(poisson_tails(high + 1, s + b)[1])
    probability = np.exp(poisson_tails(low, s + b)[1]) - above
    region = {"low": low, "high": high, "probability": probability}
    return CountBelt(s=s, b=b, level=level, ordering=ordering, **region)


def ranking(s: float, b: float, level: float = 0.9) -> "CountRanking":
    """Feldman and Cousins's table for one signal: each count's likelihood ratio and rank."""
    signal, background = arguments("ranking", s=s, b=b)
    if signal.ndim:
        raise ValueError("ranking: s and b must be single numbers. For arrays, use belt.")
    mean = signal + background
    require(mean <= _MOST_RANKED, "ranking", "Above 1e6 counts, use belt.", s=signal, b=background)
    region = belt(b, level, s=s)
    # Every count that outranks a listed one is ranked too.
    listed = np.arange(region.high + np.ceil(2 * np.sqrt(mean)) + 2)
    n = np.arange(3 * len(listed))
    best = np.maximum(n, background)
    log_probability = log_poisson(n, mean)
    log_ratio = log_probability - log_poisson(n, best)
    columns = {
        "n": n,
        "probability": np.exp(log_probability),
        "best_signal": best - background,
        "ratio": np.exp(log_ratio),
        "rank": 1 + np.searchsorted(np.sort(-log_ratio), -log_ratio),
        "accepted": (region.low <= n) & (n <= region.high),
    }
    shown = {name: column[: len(listed)] for name, column in columns.items()}
    return CountRanking(s=signal, b=background, level=level, **shown)


class _Construction(Result):
    s: Any
    b: Any
    level: float
    probability: Any
    _stored: ClassVar[tuple[str, ...]] = ("s", "b", "level", "probability")

    def __init__(self, **fields: Any) -> None:
        fields = {name: read_only(value) for name, value in fields.items()}
        self._set(model=None, problem=None, _fingerprint=None, **fields)


class CountBelt(_Construction):
    """Acceptance regions: each signal `s` accepts the counts from `low` to `high`, both included,
    which have a chance of `probability`.
    """

    ordering: str
    low: Any
    high: Any
    _stored = ("ordering", "low", "high")

    def plot(self, ax: Any = None, *, n: int | None = None) -> Any:
        """The belt, and the signals in it that accept an observed count `n`. Returns the axes."""
        from jaxstat.plots.counting import plot_belt

        if np.ndim(self.s) != 1 or len(self.s) < 2 or np.ptp(self.b):
            raise ValueError("Only a belt of one background and a list of signals can be drawn.")
        return plot_belt(self, ax, None if n is None else arguments("plot", n=n)[0].item())

    def _table(self) -> Table:
        columns = np.reshape([self.s, self.b, self.low, self.high, self.probability], (5, -1))
        changes = np.diff(columns[1:4].clip(max=1e300), prepend=-1).any(axis=0)
        abridged = len(changes) > MOST_ROWS
        columns = columns[:, changes] if abridged else columns
        rows = [
            [f"{s:g}", f"{b:g}", f"{low:.0f} to {high:.0f}", f"{chance:.4f}"]
            for s, b, low, high, chance in columns.T[:MOST_ROWS]
        ]
        title = f"{percent(self.level)} belt, {self.ordering} ordering"
        notes = ["A row is shown where the accepted counts change."] * abridged
        header = ["s", "b", "accepted counts", "probability"]
        return Table(title, None, header, rows, columns.shape[1], notes)


class CountRanking(_Construction):
    """For each count `n`: its `probability`, the `best_signal` for it, the `ratio` R of the
    probability to that at the best signal, its `rank` by R from 1, and whether it is `accepted`.
    """

    n: np.ndarray
    best_signal: np.ndarray
    ratio: np.ndarray
    rank: np.ndarray
    accepted: np.ndarray
    _stored = ("n", "best_signal", "ratio", "rank", "accepted")

    def plot(self, ax: Any = None) -> Any:
        """The probability and R of each count. Returns the axes."""
        from jaxstat.plots.counting import plot_ranking

        return plot_ranking(self, ax)

    def _table(self) -> Table:
        low, high = self.n[self.accepted][[0, -1]]
        start = max(low - 3, 0)
        rows = [
            [
                str(n),
                f"{self.probability[n]:.3g}",
                f"{self.best_signal[n]:g}",
                f"{self.ratio[n]:.3f}",
                str(self.rank[n]),
                "yes" * bool(self.accepted[n]),
            ]
            for n in self.n[start : start + MOST_ROWS]
        ]
        title = f"Likelihood-ratio ordering for s = {self.s:g}, b = {self.b:g}"
        note = (
            f"At {percent(self.level)}, the counts {low} to {high} are accepted, with probability "
            f"{self.probability[self.accepted].sum():.4f}."
        )
        header = ["n", "P(n)", "best s", "R", "rank", "accepted"]
        return Table(title, None, header, rows, len(self.n) - start, [note])
