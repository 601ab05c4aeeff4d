"""Colours, labels and legends. Users' names are always plain text, never mathematics."""

import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxstat.results.interval import Interval

# Okabe and Ito's colours, which stay apart for colour-blind readers.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
INK, GREY = "#000000", "#777777"
DASHES = ("-", "--", ":", "-.")
_RAISED = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def label_axis(axis: Any, name: Any, limits: Sequence[float], ticks: int = 6, **text: Any) -> None:
    """Short tick labels, with any power of ten or offset moved into the name."""
    from matplotlib.ticker import FixedLocator, FuncFormatter, MaxNLocator

    low, high = limits
    span = high - low or abs(high) or 1.0
    offset, width = 0.0, text.pop("wrap", 60)
    if axis.get_scale() == "log":
        _label_decades(axis, np.log10(limits), ticks)
        axis.set_label_text("\n".join(_lines(str(name), width)), parse_math=False, **text)
        return
    if max(abs(low), abs(high)) > 500 * span:
        unit = 10.0 ** math.ceil(math.log10(span))
        offset = round((low + high) / 2 / unit) * unit
    power = math.floor(math.log10(max(abs(low - offset), abs(high - offset), span / 2)))
    power = 0 if -2 <= power <= 3 else power
    name = str(name)
    if offset:
        digits = f"{abs(offset):.15g}"
        digits = min(digits, np.format_float_scientific(float(digits), trim="-"), key=len)
        name = f"{name} {'−' if offset > 0 else '+'} {digits}"
    lines = _lines(name, width)
    if power:
        factor = f"[×10{str(power).translate(_RAISED)}]"
        lines[-1:] = (
            [lines[-1], factor]
            if len(lines[-1] + factor) > width - 2
            else [f"{lines[-1]} {factor}"]
        )

    def format_tick(value: float, _: Any) -> str:
        shown = round((value - offset) / 10.0**power, 4 - math.floor(math.log10(span) - power))
        return f"{shown + 0.0:g}".replace("-", "−")

    locator: Any = MaxNLocator(ticks, steps=[1, 2, 5, 10], min_n_ticks=2)
    if ticks < 5:  # Small panels touch, so keep labels off their edges.
        for count in range(2, 9):
            values = np.array(MaxNLocator(count, steps=[1, 2, 3, 4, 5, 10]).tick_values(low, high))
            values = values[
                np.abs(values - (low + high) / 2) < (0.36 if ticks < 4 else 0.45) * span
            ]
            if len(values) >= ticks - 1:
                break
        locator = FixedLocator(values.tolist())
    axis.set_major_locator(locator)
    axis.set_major_formatter(FuncFormatter(format_tick))
    axis.set_label_text("\n".join(lines), parse_math=False, **text)


def _lines(text: str, width: int) -> list[str]:
    """Broken at spaces and after underscores, if that will do."""
    lines = [""]
    for word in re.findall(rf"[^ _]{{1,{width}}}[ _]*|[ _]+", text):
        lines += [""] * (len((lines[-1] + word).rstrip()) > width and bool(lines[-1]))
        lines[-1] += word
    return [line.rstrip() for line in lines]


def _label_decades(axis: Any, exponents: np.ndarray, ticks: int) -> None:
    from matplotlib.ticker import FixedLocator, FuncFormatter, MaxNLocator, NullLocator

    powers = np.array(MaxNLocator(ticks + 1, integer=True).tick_values(*exponents))
    powers = powers[
        np.abs(powers - exponents.mean()) <= (0.42 if ticks < 5 else 0.5) * np.ptp(exponents)
    ]
    axis.set_major_locator(FixedLocator((10.0**powers).tolist()))
    axis.set_major_formatter(
        FuncFormatter(lambda v, _: "10" + f"{math.log10(v):g}".translate(_RAISED))
    )
    axis.set_minor_locator(NullLocator())


def legend(owner: Any, entries: Sequence[tuple[Any, Any]], **options: Any) -> None:
    """From (artist, label) pairs."""
    options = {"fontsize": "small", "framealpha": 0.9, "edgecolor": "none"} | options
    box = owner.legend([artist for artist, _ in entries], ["x"] * len(entries), **options)
    for text, (_, label) in zip(box.get_texts(), entries, strict=True):
        text.set(text=str(label), parse_math=False)


def mark_invalid(ax: Any, *results: Any) -> None:
    """A figure travels without the warning that its result gave."""
    if not all(np.all(result.valid) for result in results):
        ax.set_title("NOT VALID", loc="right", color=COLOURS[1], fontsize="small", weight="bold")


def turns(period: float, low: float, high: float, limits: Sequence[float]) -> list[float]:
    """The shifts by whole periods that bring any of `low` to `high` within the limits."""
    if not period:
        return [0.0]
    first, last = math.ceil((limits[0] - high) / period), math.floor((limits[1] - low) / period)
    return [turn * period for turn in range(first, last + 1)]


def pieces(interval: Interval, period: float, limits: Sequence[float]) -> list[tuple[float, float]]:
    """The parts of an interval that lie within the limits of an axis."""
    found = []
    for low, high in interval.segments:
        high += period * (high < low)
        for shift in turns(period, low, high, limits):
            found.append((max(low + shift, limits[0]), min(high + shift, limits[1])))
    return [(low, high) for low, high in found if low <= high]
