"""Intervals, confidence or credible."""

import math
import numbers
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxstat.model.names import read_only
from jaxstat.results.table import percent, rounded

ONE_SIGMA = math.erf(1 / math.sqrt(2))

Segment = tuple[float, float]


@dataclass(frozen=True)
class Interval:
    """An interval, which unpacks as ``low, high``.

    For an array parameter the ends and flags are arrays, and `segments` has those of each element.

    Attributes
    ----------
    low, high
        The hull of the segments. Across the seam of a periodic parameter, ``low > high``.
    level, kind
        The probability that it stands for, and how it was made.
    segments
        Its separate pieces, as ``(low, high)`` pairs.
    low_at_bound, high_at_bound
        Whether that end is where the allowed values end, and not set by the data.
    """

    low: Any
    high: Any
    level: float
    kind: str
    segments: Any
    low_at_bound: Any = False
    high_at_bound: Any = False

    @classmethod
    def of(
        cls,
        segments: Sequence[Segment],
        level: float,
        kind: str,
        at_bounds: tuple[Any, Any],
        circle: Segment | None = None,
    ) -> "Interval":
        """From ordered segments, which are wrapped onto the `circle` of a periodic parameter."""
        if circle is not None:
            start, period = circle[0], circle[1] - circle[0]
            if segments[-1][1] - segments[0][0] >= period and len(segments) == 1:
                segments, at_bounds = [circle], (True, True)
            else:
                segments = [
                    (start + (a - start) % period, start + (b - start) % period)
                    for a, b in segments
                ]
        pieces = tuple((float(low), float(high)) for low, high in segments)
        return cls(pieces[0][0], pieces[-1][1], level, kind, pieces, *map(bool, at_bounds))

    @classmethod
    def stack(cls, parts: Sequence["Interval"], shape: tuple[int, ...]) -> "Interval":
        """The interval of a parameter from those of its elements."""
        if not shape:
            return parts[0]
        low, high, *flags = (
            read_only(np.reshape([getattr(part, field) for part in parts], shape))
            for field in ("low", "high", "low_at_bound", "high_at_bound")
        )
        segments = tuple(part.segments for part in parts)
        return cls(low, high, parts[0].level, parts[0].kind, segments, *flags)

    def __iter__(self) -> Iterator[Any]:
        return iter((self.low, self.high))

    def __repr__(self) -> str:
        about = f"{percent(self.level)} {self.kind}"
        if np.ndim(self.low):
            return f"low {self.low}\nhigh {self.high}\n({about})"
        pieces = " and ".join(map(bracketed, self.segments)) or "empty"
        return f"{pieces} ({'; '.join([about, *_flags(self)])})"


def worded(interval: Interval, error: float | None = None) -> str:
    """The segments and flags of an interval, for a table that states its level."""
    pieces = " and ".join(bracketed(segment, error) for segment in interval.segments) or "empty"
    return f"{pieces} ({'; '.join(flags)})" if (flags := _flags(interval)) else pieces


def _flags(interval: Interval) -> list[str]:
    low, high = interval
    ends = ("lower", low, interval.low_at_bound), ("upper", high, interval.high_at_bound)
    flags = [
        f"no {end} end" if math.isinf(value) else f"{end} end at the bound"
        for end, value, flag in ends
        if flag
    ]
    return flags + ["wraps round"] * any(a > b for a, b in interval.segments)


def bracketed(segment: Segment, error: float | None = None) -> str:
    """A segment with digits to suit an error, by default a twentieth of its length."""
    if error is None and all(abs(end) < 1e6 and end % 1 == 0 for end in segment):
        return f"[{segment[0] + 0.0:g}, {segment[1] + 0.0:g}]"
    error = abs(segment[1] - segment[0]) / 20 if error is None else error
    signed = segment[0] * segment[1] > 0  # If so, an end near zero keeps two digits.
    low, high = (rounded(end, min(error, abs(end)) if signed else error) for end in segment)
    return f"[{low}, {high}]"


def check_request(level: Any, kind: str, kinds: Sequence[str]) -> None:
    """Refuse a level that is no probability, or a kind that is not on offer."""
    if not isinstance(level, numbers.Real) or not 0 < float(level) < 1:
        raise ValueError(
            f"level is {level!r}, but must be a probability between 0 and 1: "
            "0.95 for 95%, or js.ONE_SIGMA."
        )
    if kind not in kinds:
        raise ValueError(f"kind is {kind!r}. Choose from {', '.join(map(repr, kinds))}.")
