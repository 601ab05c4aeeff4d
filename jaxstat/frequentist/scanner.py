"""q0 of many datasets at many positions of a signal.

A position is a fixed value, so that a line's shape is worked out once for each fit. Each fit starts
from its dataset's null fit, with the curvature that is expected at its position, and ends at once
if the likelihood falls with the signal. That is right only if there is a single maximum. So the
data and a sample of toys are searched broadly too, and if that ever finds more, all toys are.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxstat.frequentist.experiment import Experiment, Point
from jaxstat.model import Model
from jaxstat.model.datasets import Datasets, concatenated
from jaxstat.model.names import Named
from jaxstat.model.views import bounded_view
from samplers import Family
from samplers.minimise import compile_many, minimise_many
from samplers.minimise.descent import Descent, Status, unpack
from samplers.minimise.lanes import descent_kernel
from samplers.minimise.scaling import MOST_DENSE

Place = tuple[float, ...]  # A value for each position.

_NUMBERS_AT_ONCE = 2**22
_AUDITED, _FOR_CURVATURE = 256, 16
_FAR_STARTS = (3.0, 10.0)  # In errors of the signal.


class Fits(NamedTuple):
    """-ln L at each minimum, where it lies, and whether the fit failed."""

    value: np.ndarray
    x: np.ndarray
    failed: np.ndarray

    def take(self, rows: Any) -> "Fits":
        return Fits(*(field[rows] for field in self))

    def improve(self, rows: Any, other: "Fits") -> bool:
        """Adopt the better of other fits to some rows. Returns whether a sound one was beaten."""
        own = self.take(rows)
        beaten = other.value < own.value - 1e-3
        better = beaten | own.failed & ~(other.value > own.value + 1e-3)
        for field, new in zip(self, other, strict=True):
            field[np.arange(len(field))[rows][better]] = new[better]
        return bool((beaten & ~own.failed).any())


class Scan(NamedTuple):
    """Shaped (dataset, place). Where a fit has no value, q0 is infinite."""

    q0: np.ndarray
    x: np.ndarray
    failed: np.ndarray


class Scanner:
    """`experiment` has the positions `names` fixed, and the signal as its parameter of interest.

    Attributes
    ----------
    data : Family
        The observed data, as a family of one.
    idle : bool
        Whether parameters besides the positions drop out under the null.
    dense : bool
        Whether the parameters are few enough for Hessians.
    broad : bool
        Whether every fit needs the broad search.
    """

    def __init__(self, experiment: Experiment, names: Sequence[str], null: float) -> None:
        self.experiment, self.names, self.null = experiment, tuple(names), experiment.at(null)
        if self.null.search is None:
            raise ValueError(
                f"The data are impossible with {experiment.names[0]!r} at {null:g}, so there is no "
                "background to search on. Allow for one."
            )
        self.column, self.data = int(experiment.columns[0]), Family(experiment.view.target, {}, 1)
        idle, target = experiment.dropped_out(null), self.null.target
        low, high = (np.where(idle, self.null.x, end) for end in (target.low, target.high))
        self._held = self.null._replace(target=replace(target, low=low, high=high))
        self._free, self.idle = experiment.best, bool((idle & (target.low < target.high)).any())
        self.dense = target.size <= MOST_DENSE
        self.broad = self.idle or bool(self.null.search.others) or not self.dense
        self.on_fits: Callable[[int], None] = lambda count: None
        self._models: dict[Place, Model] = {}
        self._moving: dict[tuple[Place, ...], dict[int, np.ndarray]] = {}
        if self.dense:
            inverse = self.null.search.best.inverse
            vague = np.where(inverse.diagonal() > 0, 0, (0.1 * target.scale) ** 2)
            self._inverse = (inverse + np.diag(vague)) * np.outer(low < high, low < high)

    def model_at(self, place: Place) -> Model:
        """The model with the signal at a place."""
        if place not in self._models:
            values = dict(zip(self.names, place, strict=True))
            self._models[place] = self.experiment.model.fix(**values)
        return self._models[place]

    def values(self, place: Place, x: np.ndarray) -> Named:
        """Every parameter, by name."""
        model = self.model_at(place)
        return model._elements.point(model._coordinates.values(x[None])[0])

    def simulate(
        self, truths: Sequence[Mapping[str, Any]], counts: Any, rng: np.random.Generator
    ) -> Family:
        """Toys, in the order of their truths."""
        model = self.experiment.model
        pairs = zip(truths, counts, strict=True)
        drawn = [model.simulate(p, n, seed=int(rng.integers(2**62))) for p, n in pairs if n]
        datasets = Datasets(model, concatenated(drawn))
        view = bounded_view(datasets.template(model), None, use_priors=False)
        return Family.of(view.target, datasets.args(view))

    def scan(self, datasets: Family, places: Sequence[Place], own: Any = None) -> Scan:
        """q0 of each dataset at every place, or only at that whose index is its `own`."""
        pairs, everyone = self._pairs(datasets, places), np.arange(datasets.count)
        members = everyone if own is not None else np.repeat(everyone, len(places))
        where = own if own is not None else np.tile(np.arange(len(places)), datasets.count)
        inverses = self.inverses(datasets, places) if self.dense else None
        while True:
            broad = self.broad
            null = self._fit_null(pairs, everyone, audit=own is None)
            starts = null.x[members]
            starts = np.where(np.isnan(starts), self.null.x, starts)
            fits = self._fit_free(pairs, members, where, starts, inverses, audit=own is None)
            if self.broad == broad:
                break
        with np.errstate(invalid="ignore"):
            q0 = np.maximum(2 * (null.value[members] - fits.value), 0)
        q0[fits.x[:, self.column] <= self.null.x[self.column]] = 0
        shape = (datasets.count, -1)
        return Scan(
            np.where(np.isnan(q0), np.inf, q0).reshape(shape),
            fits.x.reshape(*shape, fits.x.shape[1]),
            (fits.failed | null.failed[members]).reshape(shape),
        )

    def evaluate(
        self, datasets: Family, places: Sequence[Place], x: np.ndarray, most: int | None = None
    ) -> Descent:
        """-ln L and its gradient, shaped (dataset, place), at one point or one for each place."""
        count, size = min(datasets.count, most or datasets.count), self.null.x.size
        members, where = np.divmod(np.arange(count * len(places)), len(places))
        starts = np.broadcast_to(x, (len(places), size))[where]
        still = np.zeros((len(places), size, size))
        ends = self._descend(
            self._pairs(datasets, places), members, where, starts, self._free, still, budget=1
        )
        return Descent(*(part.reshape(count, len(places), *part.shape[1:]) for part in ends))

    def inverses(self, datasets: Family, places: Sequence[Place]) -> np.ndarray:
        """For each place, the inverse Hessian at the null, from its mean over a few datasets."""
        assert self._free.search is not None
        axis = np.arange(self.null.x.size) == self.column
        guess = self._free.search.best.errors[self.column] or self.null.target.scale[self.column]
        here, there = (
            self.evaluate(datasets, places, self.null.x + step * axis, _FOR_CURVATURE).gradient
            for step in (0, 1e-4 * guess)
        )
        with np.errstate(all="ignore"):
            rows = np.nan_to_num((there - here).mean(axis=0) / (1e-4 * guess))
            directions = axis - rows @ self._inverse
            variances = 1 / np.vecdot(rows, directions)
        usable = (variances > 0) & (variances < 1e16 * guess**2)
        directions = np.where(usable[:, None], directions, axis)
        variances = np.where(usable, variances, guess**2)[:, None, None]
        return self._inverse + variances * directions[:, :, None] * directions[:, None]

    def _fit_null(self, pairs: "_Pairs", members: np.ndarray, audit: bool) -> Fits:
        where, held = np.zeros_like(members), self._held
        starts = np.tile(held.x, (len(members), 1))
        if not self.dense:
            return self._search(pairs, members, where, held)
        fits = _fits(self._descend(pairs, members, where, starts, held, self._inverse[None]))
        if (held.target.low == held.target.high).all():
            return fits._replace(failed=np.isnan(fits.value))
        rows = self._doubtful(fits, 16 * audit)
        if rows.size:
            self.broad |= fits.improve(rows, self._search(pairs, members[rows], where[rows], held))
        return fits

    def _fit_free(
        self, pairs: "_Pairs", members: np.ndarray, where: np.ndarray, starts: np.ndarray,
        inverses: np.ndarray | None, audit: bool,
    ) -> Fits:  # fmt: skip
        free = self._free
        if inverses is None:
            return self._search(pairs, members, where, free, report=True)
        ends = self._descend(pairs, members, where, starts, free, inverses, report=not self.broad)
        fits = _fits(ends)
        rows = self._doubtful(fits, len(members) if pairs.observed else _AUDITED * audit)
        if not rows.size:
            return fits
        members, where = members[rows], where[rows]
        beaten = fits.improve(rows, self._search(pairs, members, where, free, report=self.broad))
        shifts = inverses[:, self.column] / np.sqrt(inverses[:, self.column, self.column, None])
        for far in _FAR_STARTS:
            moved = np.clip(starts[rows] + far * shifts[where], free.target.low, free.target.high)
            other = _fits(self._descend(pairs, members, where, moved, free, inverses))
            beaten |= fits.improve(rows[~other.failed], other.take(~other.failed))
        self.broad |= beaten
        return fits

    def _doubtful(self, fits: Fits, audited: int) -> np.ndarray:
        """The fits to search broadly: those that failed, and a sample."""
        count = len(fits.value)
        chosen = fits.failed | self.broad
        chosen[np.random.default_rng(0).choice(count, min(audited, count), replace=False)] = True
        return np.flatnonzero(chosen)

    def _descend(
        self, pairs: "_Pairs", members: np.ndarray, where: np.ndarray, starts: np.ndarray,
        within: Point, inverses: np.ndarray, budget: float | None = None, report: bool = False,
    ) -> Descent:  # fmt: skip
        target, parts = within.target, []
        steps = np.float64(budget or 200 + 40 * target.size)
        for rows, family in pairs.families(members, where):
            lanes = np.empty((family.count, 3 + target.size, target.size))
            lanes[:, 0], lanes[:, 1], lanes[:, 2] = starts[rows], target.low, target.high
            lanes[:, 3:] = inverses[where[rows]]
            everyone = np.arange(family.count)
            parts.append(family.run(descent_kernel, everyone, lanes, target.scale, steps))
            self.on_fits(family.count * report)
        return unpack(np.concatenate(parts))

    def _search(
        self, pairs: "_Pairs", members: np.ndarray, where: np.ndarray, within: Point,
        report: bool = False,
    ) -> Fits:  # fmt: skip
        assert within.search is not None
        guide, parts = within.target, []
        for _, family in pairs.families(members, where):
            target = replace(family.target, low=guide.low, high=guide.high, start=within.x)
            minima, reached = minimise_many(replace(family, target=target), guide, within.search)
            if reached < family.count:
                raise KeyboardInterrupt
            parts.append((minima.value, minima.x, ~minima.converged))
            self.on_fits(family.count * report)
        return Fits(*map(np.concatenate, zip(*parts, strict=True)))

    def _pairs(self, datasets: Family, places: Sequence[Place]) -> "_Pairs":
        """A position reaches compiled code in whichever arguments differ from place to place."""
        if (key := tuple(places)) not in self._moving:
            models = (self.experiment.model, *map(self.model_at, places))
            each = (jax.tree.leaves(model._coordinates.args) for model in models)
            leaves = map(np.array, zip(*each, strict=True))
            self._moving[key] = {at: leaf[1:] for at, leaf in enumerate(leaves) if _varies(leaf)}
        pairs = _Pairs(datasets, self._moving[key], datasets is self.data)
        compile_many(next(pairs.families(*np.zeros((2, 1), int)))[1])
        return pairs


class _Pairs(NamedTuple):
    datasets: Family
    moving: dict[int, np.ndarray]
    observed: bool

    def families(self, members: np.ndarray, where: np.ndarray) -> Iterator[tuple[slice, Family]]:
        """Some datasets, each at the place of some index, in parts that fit in memory."""
        target, varying = self.datasets.target, self.datasets.varying
        each = sum(leaf[0].size for leaf in varying.values()) + (target.size + 8) ** 2
        step = max(_NUMBERS_AT_ONCE // each, 16)
        for first in range(0, len(members), step):
            rows = slice(first, first + step)
            leaves = {at: leaf[members[rows]] for at, leaf in varying.items()}
            leaves |= {at: leaf[where[rows]] for at, leaf in self.moving.items()}
            yield rows, Family(target, leaves, len(members[rows]))


def _varies(leaf: np.ndarray) -> bool:
    return not np.array_equal(leaf[1:], leaf[:-1], equal_nan=True)


def _fits(ends: Descent) -> Fits:
    return Fits(ends.value, ends.x, ends.status != Status.CONVERGED)
