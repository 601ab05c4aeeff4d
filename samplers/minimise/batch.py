"""The minimum of every member of a family.

All members go through one compiled fit. The few that it leaves in doubt go through it again from
more starts, and any still in doubt through the minimiser of single targets, with all its retries.
The weakest members are also searched broadly, for as long as that finds other minima.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from samplers.family import Family
from samplers.minimise.descent import Status, unpack
from samplers.minimise.hessian import measure
from samplers.minimise.lanes import MOST_FALL, Fitted, Plan, descent_kernel, fit_kernel
from samplers.minimise.local import curvature_at, refine
from samplers.minimise.minima import Minima
from samplers.minimise.scaling import MOST_DENSE
from samplers.minimise.search import MOST_REPORTED, Search, minimise, spread_starts
from samplers.runtime import Verdict, run
from samplers.target import NaNError, NoSupportError, Target

_SPREAD_STARTS, _LEARNT_STARTS = 32, 64
_CLOSE = 3.0  # In the value: a minimum this close to the best could have beaten it.
_BLOCK_WORK = 8e9  # Numbers read in a block.


def compile_many(family: Family) -> None:
    """Start compiling what `minimise_many` will need."""
    target = family.target
    if target.size <= MOST_DENSE:
        plan = _plan(target, [(target.start, np.eye(target.size), 0.0)], target.scale, 1)
        family.compile(fit_kernel, np.zeros(1), plan)


def minimise_many(
    family: Family, guide: Target, search: Search, on_block: Callable[[Verdict], None] | None = None
) -> tuple[Minima, int]:
    """Minimise every member, starting from each minimum that `search` found on `guide`.

    Also returns how many members were reached, which is all unless Ctrl-C was pressed.
    """
    engine = _Batch(family, guide, search)
    return engine.minima, run(engine, on_block)[0]


class _Batch:
    """An engine whose state is the number of members done."""

    def __init__(self, family: Family, guide: Target, search: Search) -> None:
        self.family, self.target, best = family, family.target, search.best
        self.batched = self.target.size <= MOST_DENSE
        self.movable = self.target.low < self.target.high
        self.start = np.clip(best.x, self.target.low, self.target.high)
        inverse = best.inverse
        if self.batched and (best.held & self.movable).any():  # Other members will leave the bound.
            whole = measure(guide, best.x, guide.low < guide.high, best.errors)
            inverse = inverse if whole.degenerate.any() or whole.rough else whole.covariance
        errors = np.sqrt(inverse.diagonal() if inverse.ndim == 2 else inverse)
        self.minima = Minima.empty(family.count, errors * self.movable)
        if not self.batched:
            return

        inverse = inverse * self.movable * self.movable[:, None]
        errors = np.where(self.movable, errors, self.target.scale)
        # Strong correlations need better differences, and make a large inflation unremarkable.
        inflation = np.linalg.pinv(inverse / errors / errors[:, None], hermitian=True).diagonal()
        self.most_inflation = float(np.clip(30 * inflation.max(), 1e3, 1e7))
        sides = 1 if inflation.max() < 100 else 2
        steps = errors / np.sqrt(np.maximum(inflation, 1)) * (1e-6 if sides == 1 else 1e-4)
        vague = np.diag(self.movable * np.fmin(errors, 0.1 * self.target.scale) ** 2)
        # On a bound, other members may be impossible: a count where the guide has a rate of 0.
        inward = 1.0 * (best.x <= self.target.low) - (best.x >= self.target.high)
        inward *= not (best.curvature and best.curvature.absent.any())
        room = np.minimum(0.3 * errors, 0.1 * (self.target.high - self.target.low))
        starts = [(best.x + inward * room, inverse, np.inf)]
        starts += [
            (o.x, vague, np.inf if o.value < best.value + 25 else 50.0)
            for o in search.others[:MOST_REPORTED]
        ]
        self.plan = _plan(self.target, starts, steps, sides)
        spread = [self.target.start, *spread_starts(self.target, _SPREAD_STARTS)]
        self.wide_starts = [(x, guess, np.inf) for x, guess, _ in starts]
        self.wide_starts += [(x, vague, np.inf) for x in spread]
        self.wide_steps = steps * (100 if sides == 1 else 1)
        self.wider, self.learnt = self._wide_plan([]), False

    def init(self) -> int:
        return 0

    def block(self, done: int) -> int:
        size = int(np.clip(_BLOCK_WORK / (30 * self.target.work), 2, 2**15)) if self.batched else 1
        members = np.arange(done, min(done + size, self.family.count))
        if not self.batched:
            self._fit_alone(done)
            return done + 1
        doubtful, status = self._fit(members, self.plan)
        blocked = status == Status.BLOCKED
        self._fit_against_walls(doubtful[blocked])
        self._search(doubtful[~blocked])
        self._search_weakest(np.setdiff1d(members, doubtful, assume_unique=True), first=not done)
        return done + len(members)

    def adapt(self, done: int) -> int:
        return done

    def verdict(self, done: int) -> Verdict:
        count = self.family.count
        return Verdict(done == count, done / count, self.target.tally["evaluations"])

    def _wide_plan(self, learnt: list[tuple[np.ndarray, np.ndarray, float]]) -> Plan:
        plan = _plan(self.target, self.wide_starts + learnt, self.wide_steps, 2)
        return plan._replace(radius=np.float64(0.03))

    def _search(self, members: np.ndarray) -> np.ndarray:
        """Fit members from many starts, and alone if need be. Returns those with close rivals."""
        minima, before = self.minima, self.minima.value[members]
        self._fit_each(self._fit(members, self.wider)[0])
        rivalled = (minima.gap[members] < _CLOSE) | (minima.value[members] < before - 1e-3)
        if rivalled.any() and not self.learnt:
            self._learn_starts()
            self._fit_each(self._fit(members, self.wider)[0])
        return members[rivalled]

    def _search_weakest(self, members: np.ndarray, first: bool) -> None:
        """Search members from the weakest on, until a whole group has no close rivals.

        A weak signal is one whose height is few errors from its bound, and there noise can beat it.
        """
        x, target = self.minima.x[members], self.target
        room = np.minimum(x - target.low, target.high - x)
        with np.errstate(divide="ignore", invalid="ignore"):
            variances = np.diagonal(self.minima.covariance, 0, 1, 2)[members]
            margins = (room**2 / variances)[:, self.movable].min(axis=1)
        # Members on a bound are mixed in with those near one.
        margins = np.where(margins > 0, margins, members % 97 / 10)
        order, size = members[np.argsort(margins)], 16 if first else 4
        while order.size and self._search(np.sort(order[:size])).size:
            order, size = order[size:], min(max(4 * size, 64), 512)

    def _learn_starts(self) -> None:
        """Add the minima of other members to the starts: they mark where rivals tend to lie."""
        minima, self.learnt = self.minima, True
        members = np.flatnonzero(np.isfinite(minima.value))[:256]
        self._fit_each(self._fit(members, self.wider)[0])
        members = members[minima.converged[members] & ~minima.degenerate[members].any(axis=1)]
        if members.size:
            chosen = _far_apart(minima.x[members], _LEARNT_STARTS)
            self.wider = self._wide_plan(
                [(minima.x[i], minima.inverses(i), np.inf) for i in members[chosen]]
            )

    def _fit_each(self, members: np.ndarray) -> None:
        for member in members.tolist():
            self._fit_alone(member)

    def _fit(self, members: np.ndarray, plan: Plan) -> tuple[np.ndarray, np.ndarray]:
        """Fit and record members. Returns those in doubt, and how their descents ended."""
        if not members.size:
            return members, members
        found = Fitted.of(
            self.family.run(fit_kernel, members, np.zeros(len(members)), plan), self.target.size
        )
        self.target.tally["evaluations"] += int(found.evaluations.sum())
        last_try = plan is self.wider
        held = (found.x <= plan.low) | (found.x >= plan.high)
        variances = np.diagonal(found.covariance, 0, 1, 2)
        absent = (variances == 0) & ~held
        sound = (found.status == Status.CONVERGED) & (found.fall < MOST_FALL)
        sound &= found.inflation < self.most_inflation
        # Steps far from their usual fraction of the errors would spoil the Hessian.
        with np.errstate(invalid="ignore"):
            sound &= (held | absent | (plan.steps**2 < 1e-6 * variances)).all(axis=1)
            sound &= (plan.steps**2 > 1e-24 * variances).all(axis=1)
        # A line of no height has no place, but might have a height at another.
        sound &= last_try | ~absent.any(axis=1)

        minima, reached = self.minima, np.isfinite(found.value)
        part: Any = slice(members[0], members[-1] + 1) if plan is self.plan else members
        new: Any = slice(None)
        minima.runner_up[part], minima.gap[part] = found.runner_up, found.gap
        if last_try:  # A sound fit stands unless the search beats it.
            new = ~minima.converged[members] | (found.value < minima.value[members] - 1e-5)
            part, sound = members[new], sound | ~new
        minima.x[part] = np.where(reached[:, None], found.x, np.nan)[new]
        minima.value[part] = np.where(reached, found.value, np.nan)[new]
        minima.converged[part], minima.held[part] = sound[new], held[new]
        minima.covariance[part] = found.covariance[new]
        minima.degenerate[part] = minima.absent[part] = absent[new]
        if last_try and (lost := ~reached & np.isnan(found.first_value)).any():
            lost[lost] = self.family.has_nan(members[lost])
            minima.failures.update(dict.fromkeys(members[lost].tolist()))
            sound |= lost
        return members[~sound], found.status[~sound]

    def _fit_against_walls(self, members: np.ndarray) -> None:
        """Fit members alone. A wall that holds just one coordinate is tried as a bound for all."""
        minima, plan, tries = self.minima, self.plan._replace(), 2 * self.target.size
        while members.size:
            first, members = int(members[0]), members[1:]
            self._fit_alone(first)
            x, held = minima.x[first], minima.held[first] & self.movable
            if not (tries and members.size and held.sum() == 1 and minima.converged[first]):
                continue
            tries -= 1
            pressing = np.sign(self.family.member(first).evaluate(x[None])[1][0]) * held
            low, high = np.where(pressing < 0, x, plan.low), np.where(pressing > 0, x, plan.high)
            plan = plan._replace(low=low, high=high, starts=np.clip(plan.starts, low, high))
            doubtful = self._fit(members, plan)[0]
            members = np.union1d(doubtful, self._unwalled(np.setdiff1d(members, doubtful), plan))

    def _unwalled(self, members: np.ndarray, plan: Plan) -> np.ndarray:
        """The members that lie on a borrowed bound, though they could go beyond it."""
        x, target, false = self.minima.x[members], self.target, np.zeros(len(members), bool)
        outward = 1.0 * ((x >= plan.high) & (x < target.high)) - (
            (x <= plan.low) & (x > target.low)
        )
        for axis in np.flatnonzero(outward.any(axis=0)):
            on = np.flatnonzero(outward[:, axis])
            rows = np.zeros((len(on), 3 + target.size, target.size))
            rows[:, 0], rows[:, 1], rows[:, 2] = x[on], target.low, target.high
            rows[:, 0, axis] += outward[on, axis] * 1e-8 * self.minima.errors[axis]
            ends = unpack(
                self.family.run(descent_kernel, members[on], rows, target.scale, np.float64(1))
            )
            false[on] |= ends.status != Status.EXCLUDED
        return members[false]

    def _fit_alone(self, member: int) -> None:
        target, minima = self.family.member(member), self.minima
        try:
            found = None
            if np.isfinite(minima.value[member]):
                x = minima.x[member].copy()
                found = refine(replace(target, scale=np.fmax(target.scale, 1e-3 * np.abs(x))), x)
            if found is None or not found.converged:
                searched = minimise(replace(target, start=self.start), trust_start=False).best
                found = searched if found is None or searched.value < found.value + 1e-6 else found
        except (NaNError, NoSupportError) as error:
            minima.failures[member] = None if target.guard_nan and not self.batched else error
            minima.x[member] = minima.value[member] = np.nan
            minima.converged[member] = False
            return
        minima[member] = found._replace(curvature=curvature_at(target, found))


def _far_apart(points: np.ndarray, most: int) -> list[np.intp]:
    """The most central row, and then each the farthest from those before it."""
    points = points / (points.std(axis=0) + 1e-300)
    chosen = [np.argmin(np.linalg.norm(points - np.median(points, axis=0), axis=1))]
    distances = np.full(len(points), np.inf)
    while len(chosen) < min(most, len(points)):
        distances = np.minimum(distances, np.linalg.norm(points - points[chosen[-1]], axis=1))
        chosen.append(np.argmax(distances))
    return chosen


def _plan(
    target: Target,
    starts: list[tuple[np.ndarray, np.ndarray, float]],
    steps: np.ndarray,
    sides: int,
) -> Plan:
    """Padded to one size, so that every plan runs on one program."""
    padded = starts + starts[:1] * (
        1 + MOST_REPORTED + 1 + _SPREAD_STARTS + _LEARNT_STARTS - len(starts)
    )
    points, inverses, margins = map(np.array, zip(*padded, strict=True))
    points = np.clip(points, target.low, target.high)
    return Plan(
        np.int32(len(starts)), points, inverses, margins, np.float64(1),
        target.low, target.high, target.scale, steps, np.int32(sides),
    )  # fmt: skip
