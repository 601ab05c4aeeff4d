"""Where profiles reach a given height, for many at once.

The root of twice a profile's rise is linear for a Gaussian, so a few evaluations find it.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class Points(NamedTuple):
    """A point on each of several profiles."""

    position: np.ndarray
    value: np.ndarray  # Infinite where the position is excluded.
    slope: np.ndarray  # NaN where it is unknown.
    x: np.ndarray
    converged: np.ndarray

    def take(self, lanes: np.ndarray) -> "Points":
        return Points(*(field[lanes] for field in self))

    def put(self, lanes: np.ndarray, points: "Points") -> None:
        for field, new in zip(self, points, strict=True):
            field[lanes] = new


class Ends(NamedTuple):
    """The end of a range on each of several profiles."""

    position: np.ndarray
    at_bound: np.ndarray  # The profile had not risen enough where the allowed region ends.
    converged: np.ndarray
    lowest: Points  # The start, or a clearly lower point, which ended that search.


# Gives the profiles `lanes` at `positions`, starting each from the point nearby.
Profiler = Callable[[np.ndarray, np.ndarray, Points], Points]


@np.errstate(all="ignore")
def find_crossings(
    profiler: Profiler,
    best: Points,
    error: np.ndarray,
    limit: np.ndarray,
    side: np.ndarray,
    rise: float,
    lead: float = 0.0,
    rough: bool = False,
    impatient: bool = False,
) -> Ends:
    """Follow each profile from `best` towards `limit`, on its `side` (-1 or 1), up by `rise`.

    `error` is the Hessian's, or a guess if `best.slope` is not 0. The best minimum of all is `lead`
    below `best`. A `rough` crossing may be well off. If `impatient`, a profile that has
    risen and then levelled out has no end.
    """
    count, goal = len(side), np.sqrt(2 * rise)
    everyone = np.arange(count)
    inner, lowest = best.take(everyone), best.take(everyone)
    room = side * (limit - best.position)
    # All in distances from the best fit: the bracket, the next trial and the last one.
    near, far = np.zeros(count), np.full(count, np.inf)
    trial, longest = np.minimum(goal * error, room), np.full(count, np.inf)
    last, last_root = np.zeros(count), np.zeros(count)
    found, at_bound, converged = room.copy(), room == 0, np.ones(count, bool)
    lanes = np.flatnonzero(~at_bound)

    for _ in range(400):
        if not lanes.size:
            break
        distance, sigma, reach = trial[lanes], error[lanes], room[lanes]
        position = np.where(
            distance == reach, limit[lanes], best.position[lanes] + side[lanes] * distance
        )
        point = profiler(lanes, position, inner.take(lanes))
        height = point.value - best.value[lanes]
        root = np.sqrt(2 * np.maximum(height, 0))
        exact = np.isfinite(point.slope / root)
        rate = np.where(
            exact,
            side[lanes] * point.slope / root,
            (root - last_root[lanes]) / (distance - last[lanes]),
        )
        newton = np.where(rate > 0, distance + (goal - root) / rate, np.nan)
        # The cubic that also has the Hessian's slope at the best fit says how far off Newton is.
        bend = (sigma + 2 / rate - 3 * distance / root) / root * (goal - root) ** 2
        bend = np.where(best.slope[lanes] == 0, bend, np.inf)
        smooth = (
            exact
            & (np.abs(bend) < 1e-4 * np.fmin(sigma, 1 / rate))
            & (np.abs(root - goal) < 0.05 * goal)
        )
        slack = np.where(root < goal, 0.08, 0.3) if rough else np.where(exact, 1e-3, 1e-5)
        close = smooth | (np.abs(root - goal) < slack * goal)
        found[lanes] = distance if rough else newton + np.where(smooth, bend, 0)
        solved = close & (found[lanes] <= reach)
        converged[lanes] = point.converged
        if solved.all():
            break

        excluded, below = np.isinf(height), root < goal
        levelled = np.abs(root - last_root[lanes]) < 1e-3 * np.log(distance / last[lanes])
        last[lanes[~excluded]], last_root[lanes[~excluded]] = distance[~excluded], root[~excluded]
        inner.put(lanes[below], point.take(below))
        near[lanes[below]] = distance[below]
        far[lanes[~below & ~excluded]] = distance[~below & ~excluded]
        low, high = near[lanes], far[lanes]
        # An excluded start may only mean too long a step, so it brackets nothing.
        longest[lanes] = np.where(excluded, (distance - low) / 2, 2 * longest[lanes])
        onward = np.fmin(np.where(excluded, np.nan, newton), 4 * np.maximum(low, sigma))
        within = np.where((low < newton) & (newton < high), newton, (low + high) / 2)
        trial[lanes] = np.minimum(
            np.where(np.isinf(high), onward, within), np.minimum(low + longest[lanes], reach)
        )

        grain = np.maximum((1e-4 if rough else 1e-10) * sigma, 4 * np.abs(np.spacing(position)))
        endless = np.isinf(reach) & (low > 1e12 * np.maximum(sigma, np.abs(best.position[lanes])))
        levelled &= (np.abs(height) > 1e-3) & (distance > 8 * sigma)
        endless |= impatient & np.isinf(reach) & np.isinf(high) & below & levelled
        bounded = ~solved & (endless | (reach - low < 2 * grain))
        walled = ~solved & ~bounded & (np.minimum(high - low, longest[lanes]) < grain)
        found[lanes[bounded]], found[lanes[walled]] = reach[bounded], low[walled]
        at_bound[lanes] = bounded | (walled & excluded)
        better = height < -lead - 1e-3
        lowest.put(lanes[better], point.take(better))
        lanes = lanes[~(solved | bounded | walled | better)]
    else:
        found[lanes], converged[lanes] = near[lanes], False
    return Ends(
        np.where(found == room, limit, best.position + side * found), at_bound, converged, lowest
    )
