"""Simulated datasets, and their fits under any hypothesis."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxstat.frequentist.experiment import Experiment, Hypothesis, Point
from jaxstat.model.datasets import Datasets, concatenated
from jaxstat.model.distributions import Events
from jaxstat.model.views import bounded_view
from samplers import Family, NoSupportError
from samplers.minimise import compile_many, minimise_many
from samplers.runtime import Verdict
from samplers.target import Density

_NUMBERS_AT_ONCE = 2**24  # Of the covariances, which are not kept.


class Fits(NamedTuple):
    """One fit for each distinct toy. One that is impossible has -inf, and has not failed."""

    log_likelihood: np.ndarray
    estimates: np.ndarray  # Shaped (toy, parameter of interest).
    failed: np.ndarray
    x: np.ndarray  # All coordinates, for the free fit; none for the others.


class Toys:
    """Datasets drawn at some truths. Equal ones, common at low counts, are kept and fitted once.

    Attributes
    ----------
    index
        For each toy in the order drawn, its place among the distinct ones.
    codes
        If they are counts, a hash of each distinct one.
    """

    def __init__(
        self, experiment: Experiment, truths: Sequence[Point], counts: Sequence[int],
        rng: np.random.Generator, on_block: Callable[[Verdict], None] | None = None,
    ) -> None:  # fmt: skip
        self.experiment, self.truths, self.counts = experiment, list(truths), list(counts)
        model, self._on_block = experiment.model, on_block
        drawn = concatenated(
            [
                model.simulate(truth.values, count, seed=int(rng.integers(2**62)))
                for truth, count in zip(truths, counts, strict=True)
            ]
        )
        self.codes, self.index = _codes(drawn), np.arange(sum(counts))
        if self.codes is not None:
            self.codes, firsts, self.index = np.unique(self.codes, True, True)
            drawn = jax.tree.map(lambda leaf: leaf[firsts], drawn)
        self.datasets = Datasets(model, drawn)
        view = bounded_view(self.datasets.template(model), None, use_priors=False)
        self.family = Family.of(view.target, self.datasets.args(view))
        compile_many(self.family)
        self._fits: dict[Any, tuple[Fits, np.ndarray]] = {}
        self._heights: dict[bytes, np.ndarray] = {}

    def fit(self, hypothesis: Hypothesis, wanted: np.ndarray | None = None) -> Fits:
        """Fit the distinct toys, from each minimum that the data have under the hypothesis.

        Those that are not `wanted` may be left as NaN.
        """
        key = None if hypothesis is None else tuple(np.ravel(hypothesis).tolist())
        count, size = self.family.count, len(self.experiment.names)
        if key not in self._fits:
            blank = Fits(
                np.full(count, np.nan),
                np.full((count, size), np.nan),
                np.zeros(count, bool),
                np.full((count, self.family.target.size * (key is None)), np.nan),
            )
            self._fits[key] = blank, np.ones(count, bool)
        fits, waiting = self._fits[key]
        members = np.flatnonzero(waiting if wanted is None else waiting & wanted)
        step = max(_NUMBERS_AT_ONCE // self.family.target.size**2, 1)
        for some in np.split(members, range(step, len(members), step)) if members.size else ():
            for whole, part in zip(fits, self._fit(hypothesis, some), strict=True):
                whole[some] = part
            waiting[some] = False
        return fits

    def log_likelihood(self, point: Point) -> np.ndarray:
        """That of every distinct toy at one point."""
        if (key := point.x.tobytes()) not in self._heights:
            if len(self._heights) * self.family.count > _NUMBERS_AT_ONCE / 2:
                del self._heights[next(iter(self._heights))]
            # A toy's constants cost more than a point does, so take in truths that will be wanted.
            waiting = [t.x for t in self.truths if t.x.tobytes() not in (key, *self._heights)]
            x, members = np.array([point.x, *waiting, point.x][:2]), np.arange(self.family.count)
            heights = self.family.run(_value_kernel, members, np.zeros(len(members)), x)
            self._heights.update(zip((row.tobytes() for row in x), heights.T, strict=True))
        return self._heights[key]

    def _fit(self, hypothesis: Hypothesis, members: np.ndarray) -> Fits:
        experiment, whole = self.experiment, self.family
        point = experiment.at(hypothesis)
        low, high = point.target.low, point.target.high
        if hypothesis is not None:
            idle = experiment.dropped_out(hypothesis)
            low, high = np.where(idle, point.x, low), np.where(idle, point.x, high)
        if (low == high).all():
            values = self.log_likelihood(point)[members]
            return Fits(values, point.x[experiment.columns], np.isnan(values), point.x[:0])
        search = point.search or experiment.best.search
        assert search is not None
        target = replace(whole.target, low=low, high=high, start=point.x)
        family = Family(
            target, dict(zip(whole.varying, whole.take(members), strict=True)), len(members)
        )
        guide = replace(point.target, low=low, high=high)
        minima, reached = minimise_many(family, guide, search, self._on_block)
        if reached < family.count:
            raise KeyboardInterrupt
        values, failed = -minima.value, ~minima.converged
        if hypothesis is not None:
            impossible = [i for i, e in minima.failures.items() if isinstance(e, NoSupportError)]
            values[impossible], failed[impossible] = -math.inf, False
        return Fits(
            values,
            minima.x[:, experiment.columns],
            failed,
            minima.x[:, : None if hypothesis is None else 0],
        )


def _value_kernel(density: Density, x: jax.Array) -> Callable[[Any], jax.Array]:
    return lambda _: jax.lax.map(density, x)[0]


def _codes(drawn: Any) -> np.ndarray | None:
    """A hash of each toy, if all that was drawn is whole numbers."""
    entries = jax.tree.leaves(drawn, is_leaf=lambda node: isinstance(node, Events))
    if any(isinstance(entry, Events) for entry in entries):
        return None
    leaves = [np.ma.filled(entry, 0).reshape(len(entry), -1) for entry in entries]
    for part in (slice(16), slice(None)):  # A glance rules out most.
        if not all(
            a.dtype.kind != "f" or ((a[part] % 1 == 0) & (abs(a[part]) < 1e15)).all()
            for a in leaves
        ):
            return None
    rows = np.concatenate([leaf.astype(np.int64) for leaf in leaves], axis=1)
    return rows @ np.random.default_rng(0).integers(2**62, size=rows.shape[1])
