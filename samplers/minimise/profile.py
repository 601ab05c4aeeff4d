"""How far a quantity can move before the profiled value has risen by a given amount."""

from typing import Any, NamedTuple

import numpy as np

from samplers.family import Family
from samplers.minimise.crossing import Ends, Points, find_crossings
from samplers.minimise.descent import Status, unpack
from samplers.minimise.lanes import descent_kernel
from samplers.minimise.local import Minimum, refine
from samplers.minimise.minima import Minima
from samplers.minimise.search import Search, quasi_random, spread_starts
from samplers.minimise.slices import Axis, BetterMinimum, Quantity, Slices, conditioned
from samplers.minimise.tethers import slices_at
from samplers.periodic import nearest_turn
from samplers.target import Target, check_defined

NEAR = 10.0  # In the value: a minimum this far above a range can still lead to a lower branch.


class End(NamedTuple):
    """One end of a range."""

    position: float
    at_bound: bool  # The value had not risen enough where the allowed region ends.
    converged: bool


class Piece(NamedTuple):
    """The range around one minimum. Periodic ones lie on the turn around the best."""

    lower: End
    upper: End
    centre: float


def profile_pieces(
    target: Target,
    search: Search,
    axis: Axis,
    rise: float,
    sides: tuple[int, ...] = (-1, 1),
    hints: np.ndarray | None = None,
    rough: bool = False,
) -> list[Piece]:
    """Where the profile is within `rise` of the best minimum, around each known one, best first.

    A side (-1, 1) that is not asked for ends at its bound. Unless a `rough` answer will do, each
    end is searched for lower branches: from spread points, and from the rows of `hints`.
    """
    best, ceiling = search.best, search.best.value + rise
    rivals = [refine(target, other.x) for other in search.others if other.value < ceiling]
    starts = np.zeros((0, target.size)) if rough else _branch_starts(target, search, rise, hints)
    pieces: list[Piece] = []

    def add(minimum: Minimum, axis: Axis = axis) -> None:
        slices = slices_at(target, minimum, (axis,))
        centre = float(slices.position[0])
        if pieces:
            centre = pieces[0].centre + nearest_turn(centre - pieces[0].centre, slices.period[0])
        ends = {-1: End(axis.low, True, True), 1: End(axis.high, True, True)}
        found = _follow(slices, centre, best.value, rise, np.array(sides), starts, rough)
        ends.update(zip(sides, found, strict=True))
        pieces.append(Piece(ends[-1], ends[1], centre))

    for minimum in (best, *rivals):
        add(minimum)
    if isinstance(axis.source, Quantity) and not axis.period and best.inverse.ndim == 2:
        # Beyond a pole or a cut of the quantity lie pieces that hold no minimum.
        x, values = _points_within(target, best, rise)
        positions: Any = slices_at(target, best, (axis,)).locate(x)[:, 0] if len(x) else ()
        for point, value, position in zip(x, values, positions, strict=True):
            known = any(p.lower.position <= position <= p.upper.position for p in pieces)
            if np.isfinite(position) and not known and len(pieces) < len(rivals) + 4:
                # Its steps must not leap into the next piece.
                ends = np.array([end.position for piece in pieces for end in piece[:2]])
                ends = 0.999 * ends + 0.001 * position
                low, high = (
                    ends[ends < position].max(initial=axis.low),
                    ends[ends > position].min(initial=axis.high),
                )
                add(
                    best._replace(x=point, value=value, curvature=None),
                    Axis(axis.source, low, high),
                )
    return pieces


def _points_within(target: Target, best: Minimum, rise: float) -> tuple[np.ndarray, np.ndarray]:
    """Points all round a minimum whose values are well within `rise` of it, lowest first."""
    errors = np.where(best.errors > 0, best.errors, 1)
    variances, axes = np.linalg.eigh(best.inverse / errors / errors[:, None])
    root = axes * np.sqrt(variances.clip(0))
    directions = np.r_[root, -root, 2 * quasi_random(32, target.size) - 1]
    directions /= np.linalg.norm(directions, axis=1, keepdims=True) + 1e-300
    steps = np.multiply.outer([0.5, 0.8, 0.9, 0.98], directions).reshape(-1, target.size) @ root.T
    x = np.clip(best.x + np.sqrt(2 * rise) * steps * errors, target.low, target.high)
    values = -target.evaluate(x)[0]
    order = np.argsort(values)
    order = order[values[order] < best.value + 0.97 * rise]
    return x[order], values[order]


def merged(pieces: list[Piece]) -> list[Piece]:
    """In order, with those that overlap joined."""
    joined: list[Piece] = []
    for piece in sorted(pieces):
        if joined and piece.lower.position <= joined[-1].upper.position:
            joined[-1] = joined[-1]._replace(upper=max(joined[-1].upper, piece.upper))
        else:
            joined.append(piece)
    return joined


def _branch_starts(
    target: Target, search: Search, rise: float, hints: np.ndarray | None
) -> np.ndarray:
    """More, if there are signs that the other coordinates have rival best values."""
    curvature, ceiling = search.best.curvature, search.best.value + rise + NEAR
    near = [other.x for other in search.others if other.value < ceiling]
    suspect = near or hints is not None or (curvature is not None and curvature.absent.any())
    count = (search.starts - 1) // (1 if suspect else 8) * (target.size > 1)
    spread = spread_starts(target, count) if count else ()
    return np.reshape([*near, *(() if hints is None else hints), *spread], (-1, target.size))


def _follow(
    slices: Slices,
    centre: float,
    floor: float,
    rise: float,
    side: np.ndarray,
    starts: np.ndarray,
    rough: bool,
) -> list[End]:
    """The ends around one minimum, carried on along any lower branch that is found at them."""
    minimum, (axis,) = slices.minimum, slices.axes
    derived = isinstance(axis.source, Quantity)
    limit = centre + side * axis.period if axis.period else np.where(side < 0, axis.low, axis.high)
    first = centre, minimum.value, 0.0 if slices.regular else np.nan, minimum.x
    origins = Points(*(np.array([field] * len(side)) for field in (*first, True)))

    def cross(origin: Points, lanes: np.ndarray) -> list[End]:
        def profiler(some: np.ndarray, positions: np.ndarray, near: Points) -> Points:
            steps = _extrapolate(origin.take(some), slices.tangent[0], near, positions)
            found = slices.solve(
                positions[:, None], near.x + steps, slopes=near.slope[:, None], fallbacks=near.x
            )
            return found._replace(position=positions, slope=found.slope[:, 0])

        lead, error = origin.value[0] - floor, np.full(len(lanes), slices.error[0])
        ends = find_crossings(
            profiler, origin, error, limit[lanes], side[lanes], rise - lead, lead, rough, derived
        )
        if ends.lowest.value.min() < floor - 1e-3:
            raise BetterMinimum(ends.lowest.x[np.argmin(ends.lowest.value)])
        for position in ends.position[ends.at_bound & (ends.position != limit[lanes])]:
            for pins, point in slices.refused:  # A wall of NaN there borders the answer.
                if abs(pins[0] - position) < 1e-6 * slices.error[0] and not rough:
                    check_defined(*point)
        return [End(*end) for end in zip(*(field.tolist() for field in ends[:3]), strict=True)]

    ends = cross(origins, np.arange(len(side)))
    for lane in range(len(side)):
        for _ in range(8 * bool(len(starts))):
            if ends[lane].at_bound:
                break
            found = slices.solve(np.full((len(starts), 1), ends[lane].position), starts, blind=True)
            lowest = found.take(np.argmin(found.value, keepdims=True))
            if lowest.value[0] > floor + rise - 1e-3:
                break
            origin = lowest._replace(position=lowest.position[:, 0], slope=np.full(1, np.nan))
            (ends[lane],) = cross(origin, np.array([lane]))
    return ends


def profile_many(
    family: Family, minima: Minima, members: np.ndarray, which: int, rise: float, side: int
) -> Ends:
    """One end of the range of a coordinate for many members, each up by `rise` from its minimum.

    Ends that need more than plain descents are left as not converged, for `profile_pieces`.
    """
    target, count = family.target, len(members)
    fixed = np.arange(target.size) == which
    error, tangent, inverse = conditioned(minima.inverses(members), 1.0 * fixed, rigid=True)
    regular = (
        ~(minima.held[members] | minima.degenerate[members]).any(axis=1) & ~minima.rough[members]
    )
    x, value = minima.x[members], minima.value[members]
    best = Points(x[:, which], value, np.where(regular, 0, np.nan), x, np.ones(count, bool))

    def profiler(lanes: np.ndarray, positions: np.ndarray, near: Points) -> Points:
        low, high = (np.where(fixed, positions[:, None], end) for end in (target.low, target.high))
        starts = near.x + _extrapolate(best.take(lanes), tangent[lanes], near, positions)
        rows = np.concatenate(
            [np.stack([np.clip(starts, low, high), low, high], 1), inverse[lanes]], 1
        )
        ends = unpack(
            family.run(descent_kernel, members[lanes], rows, target.scale, np.float64(500))
        )
        # A start that is excluded calls for a shorter step; any other failure ends the search.
        lost = (ends.status != Status.CONVERGED) & (ends.status != Status.EXCLUDED)
        return Points(
            positions, np.where(lost, -1e300, ends.value), ends.gradient[:, which], ends.x, ~lost
        )

    period = target.period[which]
    limit = (
        best.position + side * period
        if period
        else np.full(count, (target.low, target.high)[side > 0][which])
    )
    ends = find_crossings(profiler, best, error, limit, np.full(count, side), rise)
    plain = (ends.lowest.value == value) & ~(ends.at_bound & (ends.position != limit))
    return ends._replace(converged=ends.converged & plain)


def _extrapolate(
    best: Points, tangent: np.ndarray, near: Points, positions: np.ndarray
) -> np.ndarray:
    """The steps from nearby points, along the lines that led to them."""
    moved = (near.position - best.position)[:, None]
    tangents = np.where(moved == 0, tangent, (near.x - best.x) / np.where(moved == 0, 1, moved))
    return tangents * (positions - near.position)[:, None]
