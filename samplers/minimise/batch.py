"""The minimum of every member of a family.

All members go through one compiled fit. The few that it leaves in doubt go through it again from
more starts, and any still in doubt through the minimiser of single targets, with all its retries.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from samplers.family import Family
from samplers.minimise.descent import Status, unpack
from samplers.minimise.hessian import Curvature, measure
from samplers.minimise.lanes import MOST_FALL, Fitted, Plan, descent_kernel, fit_kernel
from samplers.minimise.local import Minimum, curvature_at, refine
from samplers.minimise.scaling import MOST_DENSE
from samplers.minimise.search import MOST_REPORTED, Search, minimise, spread_starts
from samplers.runtime import Verdict, run
from samplers.target import NaNError, NoSupportError, Target

_SPREAD_STARTS = 16
_BLOCK_WORK = 2e9  # Numbers read in a block.


@dataclass(frozen=True)
class Minima:
    """The fields of a `Minimum` and its `Curvature`, with a leading axis."""

    x: np.ndarray
    value: np.ndarray
    converged: np.ndarray
    held: np.ndarray
    covariance: np.ndarray
    degenerate: np.ndarray
    absent: np.ndarray
    rough: np.ndarray
    runner_up: np.ndarray  # The value of the next best minimum that was met.
    errors: np.ndarray  # Rough ones, which all members share.
    failures: dict[int, ValueError | None]  # Why a member has no minimum; None for NaN in it.

    @classmethod
    def empty(cls, count: int, errors: np.ndarray) -> "Minima":
        shape = (count, errors.size)
        held, degenerate, absent = np.zeros((3, *shape), bool)
        converged, rough = np.zeros((2, count), bool)
        x, covariance = np.full(shape, np.nan), np.zeros((*shape, errors.size))
        value, runner_up = np.full(count, np.nan), np.full(count, np.inf)
        return cls(
            x, value, converged, held, covariance, degenerate, absent, rough, runner_up, errors, {}
        )

    def inverses(self, members: Any) -> np.ndarray:
        """The covariances, with a guess for each coordinate that they leave out."""
        covariance = self.covariance[members]
        missing = np.diagonal(covariance, 0, -2, -1) == 0
        return (
            covariance + np.diag(self.errors**2) * (missing | self.degenerate[members])[..., None]
        )

    def __getitem__(self, i: int) -> Minimum:
        curvature = Curvature(
            self.covariance[i], self.degenerate[i], self.absent[i], None, bool(self.rough[i])
        )
        return Minimum(
            self.x[i],
            float(self.value[i]),
            bool(self.converged[i]),
            self.held[i],
            curvature,
            self.inverses(i),
        )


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
        self.start = best.x
        inverse = best.inverse
        if self.batched and best.held.any():  # Other members will leave the bound.
            whole = measure(guide, best.x, guide.low < guide.high, best.errors)
            inverse = inverse if whole.degenerate.any() or whole.rough else whole.covariance
        errors = np.sqrt(inverse.diagonal() if inverse.ndim == 2 else inverse)
        self.minima = Minima.empty(family.count, errors)
        if not self.batched:
            return

        # Strong correlations need better differences, and make a large inflation unremarkable.
        inflation = np.linalg.pinv(inverse / errors / errors[:, None], hermitian=True).diagonal()
        self.most_inflation = float(np.clip(30 * inflation.max(), 1e3, 1e7))
        sides = 1 if inflation.max() < 100 else 2
        steps = errors / np.sqrt(np.maximum(inflation, 1)) * (1e-6 if sides == 1 else 1e-4)
        vague = np.diag(np.fmin(errors, 0.1 * self.target.scale) ** 2)
        starts = [(best.x, inverse, np.inf)]
        starts += [
            (o.x, vague, np.inf if o.value < best.value + 25 else 50.0) for o in search.others
        ]
        self.plan = _plan(self.target, starts, steps, sides)
        starts = [(x, guess, np.inf) for x, guess, _ in starts]
        starts += [(x, vague, np.inf) for x in spread_starts(self.target, _SPREAD_STARTS)]
        self.wider = _plan(self.target, starts, steps, 2)._replace(radius=np.float64(0.03))
        if sides == 1:
            self.wider = self.wider._replace(steps=100 * steps)

    def init(self) -> int:
        return 0

    def block(self, done: int) -> int:
        size = int(np.clip(_BLOCK_WORK / (30 * self.target.work), 2, 2**15)) if self.batched else 1
        members = np.arange(done, min(done + size, self.family.count))
        if self.batched:
            doubtful, status = self._fit(members, self.plan)
            blocked = status == Status.BLOCKED
            left = self._fit(doubtful[~blocked], self.wider)[0]
            self._fit_against_walls(doubtful[blocked])
        for member in left if self.batched else members:
            self._fit_alone(int(member))
        return done + len(members)

    def adapt(self, done: int) -> int:
        return done

    def verdict(self, done: int) -> Verdict:
        count = self.family.count
        return Verdict(done == count, done / count, self.target.tally["evaluations"])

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
        part = slice(members[0], members[-1] + 1) if plan is self.plan else members
        minima.x[part] = np.where(reached[:, None], found.x, np.nan)
        minima.value[part] = np.where(reached, found.value, np.nan)
        minima.converged[part], minima.held[part] = sound, held
        minima.covariance[part], minima.runner_up[part] = found.covariance, found.runner_up
        minima.degenerate[part] = minima.absent[part] = absent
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
            x, held = minima.x[first], minima.held[first]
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
            if np.isfinite(minima.value[member]):
                found = refine(target, minima.x[member].copy())
            else:
                found = minimise(replace(target, start=self.start), trust_start=False).best
        except (NaNError, NoSupportError) as error:
            minima.failures[member] = None if target.guard_nan and not self.batched else error
            minima.x[member] = minima.value[member] = np.nan
            minima.converged[member] = False
            return
        curvature = curvature_at(target, found)
        for name in ("x", "value", "converged", "held"):
            getattr(minima, name)[member] = getattr(found, name)
        for name in ("covariance", "degenerate", "absent", "rough"):
            getattr(minima, name)[member] = getattr(curvature, name)


def _plan(
    target: Target,
    starts: list[tuple[np.ndarray, np.ndarray, float]],
    steps: np.ndarray,
    sides: int,
) -> Plan:
    """Padded to one size, so that every plan runs on one program."""
    padded = starts + starts[:1] * (1 + MOST_REPORTED + _SPREAD_STARTS - len(starts))
    points, inverses, margins = map(np.array, zip(*padded, strict=True))
    return Plan(
        np.int32(len(starts)), points, inverses, margins, np.float64(1),
        target.low, target.high, target.scale, steps, np.int32(sides),
    )  # fmt: skip
