"""Profile intervals of a fit."""

import functools
from statistics import NormalDist
from typing import Any

import jax
import numpy as np

from jaxstat.fitting.errors import ValueMap
from jaxstat.model.coordinates import flat_values
from jaxstat.model.layout import Layout
from jaxstat.model.views import Args, View
from jaxstat.results import Interval
from jaxstat.results.base import warn
from jaxstat.results.interval import check_request
from samplers.minimise import BetterMinimum, Minimum, Quantity, Search, profile_range, refine
from samplers.minimise.profile import End, follow_branches

NEAR = 10.0  # In ln L: a minimum this far above an interval can still lead to a lower branch.
SIDES = {"two-sided": (-1, 1), "upper": (1,), "lower": (-1,)}


def read_request(level: float, kind: str) -> float:
    """The rise in -ln L that marks the ends of an interval."""
    check_request(level, kind, tuple(SIDES))
    if kind != "two-sided" and level <= 0.5:
        raise ValueError(f"level is {level}, but a one-sided limit needs one above 0.5.")
    return NormalDist().inv_cdf((1 - level) / len(SIDES[kind])) ** 2 / 2


def profile_interval(
    view: View, search: Search, position: int, rise: float, level: float, kind: str
) -> Interval:
    """The interval of one element, around every known minimum that is good enough to count."""
    elements, target, sides = view.model._elements, view.target, SIDES[kind]
    name, period = elements.names[position], elements.period[position]
    low, high = elements.bounds(position, kind)
    open_ends = {-1: End(low, True, True), 1: End(high, True, True)}

    def ends_around(minimum: Minimum) -> tuple[End, End]:
        which = _coordinate(view, minimum, position)
        found = profile_range(target, minimum, which, best.value, rise, sides)
        ends = open_ends | dict(zip(sides, found, strict=True))
        shift = 0.0
        if period:  # Lay all pieces on the turn around the best fit.
            shift = period * round((minimum.x[which] - best.x[which]) / period)
        lower, upper = (
            ends[side]._replace(position=ends[side].position - shift) for side in (-1, 1)
        )
        return lower, upper

    best = search.best
    for _ in range(10):
        try:
            rivals = [refine(target, o.x) for o in search.others if o.value < best.value + rise]
            pieces = _merged([ends_around(minimum) for minimum in (best, *rivals)])
            if (
                _may_branch(search, rise)
                and not period
                and isinstance(which := _coordinate(view, best, position), int)
            ):
                outer = [pieces[0][0], pieces[-1][1]]
                for side in sides:
                    outer[side > 0] = follow_branches(
                        target, best, which, rise, side, outer[side > 0]
                    )
                pieces[0] = outer[0], pieces[0][1]
                pieces[-1] = pieces[-1][0], outer[1]
            break
        except BetterMinimum as better:
            best = refine(target, better.x)
    else:
        raise ValueError(f"The likelihood keeps rising along {name!r}, so it has no interval.")

    if best is not search.best:
        warn(
            f"Profiling {name!r} found a better fit, at {view.describe(best.x)}. "
            "The interval is around that one; fit again with it as the start."
        )
    elif not all(end.converged for piece in pieces for end in piece):
        warn(
            f"A fit at an end of the interval of {name!r} did not converge, so it may be too short."
        )
    segments = [(lower.position, upper.position) for lower, upper in pieces]
    at_bounds = pieces[0][0].at_bound, pieces[-1][1].at_bound
    return Interval.of(segments, level, kind, at_bounds, (low, high) if period else None)


def _may_branch(search: Search, rise: float) -> bool:
    """Whether a global search saw signs that the other parameters have rival best values."""
    curvature, ceiling = search.best.curvature, search.best.value + rise + NEAR
    dropped = curvature is not None and bool(curvature.absent.any())
    return search.starts > 1 and (dropped or any(o.value < ceiling for o in search.others))


def _merged(pieces: list[tuple[End, End]]) -> list[tuple[End, End]]:
    merged: list[tuple[End, End]] = []
    for lower, upper in sorted(pieces):
        if merged and lower.position <= merged[-1][1].position:
            merged[-1] = merged[-1][0], max(merged[-1][1], upper)
        else:
            merged.append((lower, upper))
    return merged


def _coordinate(view: View, minimum: Minimum, position: int) -> Any:
    """The coordinate that is this element, or the quantity to profile if there is none."""
    model = view.model
    (matches,) = np.nonzero(model._coordinates.element == position)
    if matches.size:
        return int(matches[0])
    tether = view.target.cache.setdefault(
        "tether", functools.partial(_tether, model._layout, model._elements.positions)
    )
    gradient = ValueMap(view, minimum.x[None], minimum.held[None], minimum.errors).jacobian[
        0, position
    ]
    return Quantity(
        lambda x: view.values(x[None])[0, position], gradient, tether, np.int32(position)
    )


def _tether(
    layout: Layout, positions: dict[str, np.ndarray], x: jax.Array, args: Args, extra: Any
) -> jax.Array:
    position, goal, stiffness = extra
    value = flat_values(layout.place(x, args.parameters)[0], positions)[position]
    return -0.5 * stiffness * (value - goal) ** 2
