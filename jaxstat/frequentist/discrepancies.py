"""How far datasets are from their own best fits, by statistics that are high when it is far."""

import functools
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import ndtri

from jaxstat.bayesian import replicas
from jaxstat.model import Model, measurements
from jaxstat.model.datasets import concatenated
from jaxstat.model.distributions import (
    Binomial,
    Categorical,
    Continuous,
    Distribution,
    Events,
    Normal,
    Poisson,
    Univariate,
    axis_edges,
)
from jaxstat.model.likelihoods import DistributionLikelihood, Likelihood
from jaxstat.model.likelihoods.combined import CombinedLikelihood, subset
from jaxstat.model.likelihoods.distributed import _POINTS_AT_ONCE, _plain
from jaxstat.model.snapshot import Snapshot, signature
from samplers.runtime import Batcher
from samplers.runtime.batching import lanewise

DEVIANCE, SHAPE, RESIDUALS = "deviance", "Anderson-Darling", "χ²"
Statistics = dict[tuple[str, str], np.ndarray]  # By dataset and kind, with a value for each row.

_NUMBERS_AT_ONCE = 2**20
_GROUPS, _LEVELS, _LEAST_SAMPLE = 256, 64, 5
_FEW_PARAMETERS = 8


class Rows(NamedTuple):
    """Datasets as `Model.simulate` gives them, and the best fit of each."""

    drawn: Any
    points: Mapping[str, np.ndarray]


def statistics(model: Model, best: Mapping[str, Any], batches: list[Rows]) -> Statistics:
    """Those of the data, whose fit is `best`, followed by those of each toy."""
    own = {name: np.asarray(value)[None] for name, value in best.items()}
    found: Statistics = {}
    for path, part, names in _parts(model._likelihood, (), tuple(best)):
        data = _at(model._data, path)
        points = [subset(each, names) for each in (own, *(rows.points for rows in batches))]
        drawn = [_at(rows.drawn, path) for rows in batches]
        if isinstance(part, DistributionLikelihood):
            found |= _described(part, path, data, points, drawn)
        else:
            found |= _simulated(model, path, points, drawn)
    measured = [name for name, entry in model._elements.entries.items() if entry.measurement]
    if terms := [_measured(model, name, own, batches) for name in measured]:
        found[measurements.KEY, DEVIANCE] = np.sum(terms, axis=0)
    return found


def deviance(distribution: Distribution, x: Any) -> jax.Array:
    """Twice the log-likelihood that a saturated model gains on each value. Where a family has no
    such model, the square of the normal deviate with the same tail, which is alike for a normal.
    """
    if isinstance(distribution, Normal):
        return jnp.square((x - distribution.loc) / distribution.scale)
    if isinstance(distribution, Poisson):
        saturated = Poisson(x).log_prob(x)
    elif isinstance(distribution, Binomial):
        trials = distribution.trials
        saturated = Binomial(trials, x / jnp.maximum(trials, 1)).log_prob(x)
    elif isinstance(distribution, Categorical):
        saturated = jnp.zeros(())
    elif isinstance(distribution, Univariate):
        half = jnp.exp(distribution.log_prob(x)) / 2 if distribution.discrete else 0
        tail = jnp.minimum(distribution.cdf(x) - half, distribution.sf(x) + half)
        return jnp.square(ndtri(tail.clip(1e-300)))
    else:
        saturated = distribution.log_prob(distribution.mean)
    return 2 * (saturated - distribution.log_prob(x))


def anderson_darling(ranks: np.ndarray) -> np.ndarray:
    """A² of each row of values that should be uniform."""
    u, count = np.sort(ranks.clip(1e-15, 1 - 1e-15), axis=1), ranks.shape[1]
    return -count - (np.log(u) + np.log1p(-u[:, ::-1])) @ (np.arange(1, 2 * count, 2) / count)


def _pooled_deviance(distribution: Distribution, x: jax.Array, choices: np.ndarray) -> jax.Array:
    """That of how often each choice was made. One by one, choices say nothing of the fit."""
    each = choices.reshape(-1, *[1] * x.ndim)
    chances = jnp.where(jnp.isnan(x), 0, jnp.exp(distribution.log_prob(each)))
    counts, means = (a.reshape(len(choices), -1).sum(1, x.dtype) for a in (x == each, chances))
    return deviance(Poisson(means), counts).sum()


def _lumpy_anderson_darling(top: jax.Array, step: jax.Array, seen: jax.Array) -> jax.Array:
    """A² of discrete values, each spread evenly over its step of the cdf."""
    u = (np.arange(_LEVELS) + 0.5) / _LEVELS
    below = (1 - (top - u[:, None]) / step.clip(1e-300)).clip(0, 1)
    excess = jnp.where(seen, below - u[:, None], 0).sum(axis=1)
    return jnp.mean(jnp.square(excess) / (u * (1 - u))) / seen.sum()


def _parts(likelihood: Likelihood, path: tuple[Any, ...], names: tuple[str, ...]) -> Iterator[Any]:
    """Each model that was combined: where its data are, its likelihood and its parameters."""
    if not isinstance(likelihood, CombinedLikelihood):
        yield path, likelihood, names
        return
    for name, (part, own) in likelihood._parts.items():
        yield from _parts(part, (*path, name), own)


def _described(
    part: DistributionLikelihood, path: tuple[Any, ...], data: Any, points: list[Any],
    drawn: list[Any],
) -> Statistics:  # fmt: skip
    p, found = jax.tree.map(lambda values: values[0], points[0]), Statistics()
    for (key,), _, expected in part.observations(p, data):
        name, toys = _label((*path, key)), [each[key] for each in drawn]
        if not isinstance(expected, Distribution):
            kinds = _events(part, key, expected, data, points, toys)
        else:
            first = np.asarray(_plain(data[key]), float)
            values = [first[None], *(np.ma.filled(np.ma.asarray(t, float), np.nan) for t in toys)]
            kinds = _elements(part, key, expected, data, points, values)
        found |= {(name, kind): value for kind, value in kinds.items()}
    return found


def _elements(
    part: DistributionLikelihood, key: Any, expected: Distribution, data: Any, points: list[Any],
    values: list[np.ndarray],
) -> dict[str, np.ndarray]:  # fmt: skip
    """The deviance; and a test of shape if the values are a sample, or their spread is fitted,
    since a fit can then make the deviance come out right whatever they are.
    """
    seen = ~np.isnan(values[0][0])
    enough, sample = seen.sum() >= _LEAST_SAMPLE, expected.shape != seen.shape
    shaped = enough and isinstance(expected, Continuous)
    binary = isinstance(expected, Binomial) and bool(np.max(expected.trials) == 1)
    choices = expected.values if isinstance(expected, Categorical) else np.arange(2.0 * binary)
    lumpy = enough and isinstance(expected, Univariate) and not shaped and (sample or binary)

    def lane(p: Any, x: Any, data: Any) -> Any:
        distribution = part._described(p, data)[key]
        if choices.size:
            total = _pooled_deviance(distribution, x, choices)
        else:
            terms = deviance(distribution, x)
            total = jnp.where(jnp.isnan(x).any(tuple(range(terms.ndim, x.ndim))), 0, terms).sum()
        if lumpy:
            step = jnp.exp(distribution.log_prob(x))
            top = jnp.where(x == 0, step, 1) if binary else distribution.cdf(x)
            return total, _lumpy_anderson_darling(top.ravel(), step.ravel(), ~jnp.isnan(x).ravel())
        return (total, distribution.cdf(x), distribution.sd) if shaped else (total,)

    run = _batcher(
        part._programs, (key, "elements", shaped, lumpy, binary), lane, points[0], data, seen.size
    )
    deviances, shapes, fitted, first = [], [], False, None
    for p, x in zip(points, values, strict=True):
        total, *rest = run((p, x), data)
        deviances.append(total)
        if lumpy:
            shapes.append(rest[0])
        if shaped:
            first = rest[1][0] if first is None else first
            fitted |= not np.allclose(rest[1], first, rtol=1e-6, atol=0, equal_nan=True)
            shapes.append(anderson_darling(rest[0][:, seen]))
    found = {DEVIANCE: np.concatenate(deviances)}
    if lumpy or (shaped and (fitted or sample)):
        found[SHAPE] = np.concatenate(shapes)
    return found


def _events(
    part: DistributionLikelihood, key: Any, expected: Any, data: Any,
    points: list[Any], toys: list[Events],
) -> dict[str, np.ndarray]:  # fmt: skip
    """The deviance in cells of about equal expectation, which sees bumps, correlations and the
    total; and Anderson-Darling along each axis, which sees broad trends and tails.
    """
    low, high, rates = expected
    size = low.size
    side = int(_POINTS_AT_ONCE ** (1 / size) + 1e-9)
    edges = [axis_edges(a, b, side) for a, b in zip(low.ravel(), high.ravel(), strict=True)]
    centres = np.meshgrid(*((e[1:] + e[:-1]) / 2 for e in edges), indexing="ij")
    nodes = np.resize(np.stack(centres, axis=-1), (_POINTS_AT_ONCE, *low.shape))
    volumes = functools.reduce(np.multiply.outer, map(np.diff, edges))

    def masses(found: np.ndarray) -> np.ndarray:
        return found[:, : volumes.size].reshape(-1, *volumes.shape).clip(0) * volumes

    fitted = masses(rates(nodes)[None])
    cells = max(round(np.clip(2 * fitted.sum() ** 0.4, 4, 200) ** (1 / size)), 3)
    fine = [_cuts(_margin(fitted, axis)[0], _GROUPS) for axis in range(size)]
    coarse = [_cuts(_margin(fitted, axis)[0], cells) for axis in range(size)]

    def lane(p: Any, shared: Any) -> Any:
        return part._intensity(key)(shared[0], p, shared[1])

    run = _batcher(part._programs, (key, "events"), lane, points[0], data, 4 * _POINTS_AT_ONCE)
    own = data[key]
    own = replicas._real(own if isinstance(own, Events) else np.ma.masked_invalid(_plain(own)))
    deviances, shapes, step = [], [], _NUMBERS_AT_ONCE // _POINTS_AT_ONCE
    for p, events in zip(points, [own[None], *toys], strict=True):
        for rows in (slice(first, first + step) for first in range(0, len(events), step)):
            mass = masses(run(({n: v[rows] for n, v in p.items()},), (nodes, data)))
            shape = np.zeros(len(mass))
            for axis in range(size):
                counts = _histogram(events[rows], size, {axis: edges[axis][fine[axis][1:]]})
                shape += _grouped(counts, np.add.reduceat(_margin(mass, axis), fine[axis], 1))
            for axis in range(size):
                mass = np.add.reduceat(mass, coarse[axis], axis + 1)
            inner = {axis: edges[axis][coarse[axis][1:]] for axis in range(size)}
            counts, mass = _histogram(events[rows], size, inner), mass.reshape(len(mass), -1)
            logs = np.log(counts.clip(1e-300)) - np.log(mass.clip(1e-300))
            deviances.append(2 * (mass - counts + counts * logs).sum(axis=1))
            shapes.append(shape)
    return {DEVIANCE: np.concatenate(deviances), SHAPE: np.concatenate(shapes)}


def _margin(mass: np.ndarray, axis: int) -> np.ndarray:
    return mass.sum(tuple(other for other in range(1, mass.ndim) if other != axis + 1))


def _cuts(mass: np.ndarray, groups: int) -> np.ndarray:
    """The first cell of each of some groups of about equal mass."""
    below = np.cumsum(mass) - mass / 2
    cuts = np.searchsorted(below, mass.sum() * np.arange(groups) / groups)
    return np.unique(cuts.clip(0, len(mass) - 1))


def _histogram(events: Events, size: int, inner: Mapping[int, np.ndarray]) -> np.ndarray:
    """Counts shaped (dataset, cell), from the inner edges along some axes."""
    values = events.values.reshape(*events.weights.shape, size)
    index, cells = np.arange(len(events))[:, None], 1
    for axis, edges in inner.items():
        index = index * (len(edges) + 1) + np.searchsorted(edges, values[..., axis], "right")
        cells *= len(edges) + 1
    counts = np.bincount(index.ravel(), events.weights.ravel(), len(events) * cells)
    return counts.reshape(-1, cells).astype(float)


def _grouped(counts: np.ndarray, mass: np.ndarray) -> np.ndarray:
    """A² of grouped events; 0 if there are none."""
    total = counts.sum(axis=1, keepdims=True)
    shares = mass / mass.sum(axis=1, keepdims=True).clip(1e-300)
    below = shares.cumsum(axis=1)[:, :-1].clip(1e-12, 1 - 1e-12)
    terms = np.square(counts.cumsum(axis=1)[:, :-1] - total * below) / (below * (1 - below))
    return np.vecdot(terms, shares[:, 1:] + shares[:, :-1]) / 2 / total[:, 0].clip(1)


def _simulated(
    model: Model, path: tuple[Any, ...], points: list[Any], drawn: list[Any]
) -> Statistics:
    """With no distributions to ask, what a fit expects is learnt from the toys, by regressing each
    bin on the fitted values. The data are treated as one more toy.
    """
    data = _at(model.data, path)
    x = np.vstack([np.hstack([v.reshape(len(v), -1) for v in p.values()]) for p in points])
    x = replicas.standardised(np.nan_to_num(x.astype(float)))
    x = x[:, x.any(axis=0)]
    if x.shape[1] <= _FEW_PARAMETERS and len(x) > 500:
        first, second = np.triu_indices(x.shape[1])
        products = x[:, first] * x[:, second]
        x = np.hstack([x, products])
    found = {}
    for series in replicas.binned(_joined(drawn), data, {}):
        y = replicas.standardised(series.values[:, ~np.isnan(series.values[0])])
        design = np.c_[np.ones(len(x)), x]
        residuals = y - design @ np.linalg.lstsq(design, y)[0]
        spread = residuals.std(axis=0)  # Bins that the fit all but fixes hold only its noise.
        squares = np.square(residuals / np.where(spread > 1e-2, spread, np.inf))
        found[_label((*path, series.name) if series.path else path), RESIDUALS] = squares.sum(1)
    return found


def _joined(drawn: list[Any]) -> Any:
    whole = concatenated(drawn)
    if isinstance(whole, dict):
        return {key: value for key, value in whole.items() if key != measurements.KEY}
    return whole


def _measured(model: Model, name: str, own: Any, batches: list[Rows]) -> np.ndarray:
    observed, sd = model._elements.entries[name].measurement  # type: ignore[misc]
    values = np.concatenate([own[name], *(rows.points[name] for rows in batches)])
    seen = np.concatenate([observed[None], *(r.drawn[measurements.KEY][name] for r in batches)])
    if not isinstance(sd, Snapshot):
        return np.square((seen - values) / sd).reshape(len(seen), -1).sum(axis=1)

    def lane(p: Any, x: Any, _: Any) -> Any:
        return deviance(sd(p[name]), x).sum()

    run = _batcher(model._cache("deviance", None), sd, lane, {name: own[name]}, (), observed.size)
    return run(({name: values}, seen.astype(float)), ())


def _batcher(store: Any, name: Any, lane: Any, points: Any, data: Any, size: int) -> Batcher:
    """``lane(*row, shared)`` over rows, compiled once for each shape of the data."""
    key, names = (name, signature((dict(points), data))), tuple(points)
    if key not in store:

        def prepare(shared: Any) -> Any:
            return lanewise(lambda row: lane(subset(row[0], names), *row[1:], shared))

        width = int(np.clip(2**14 // size, 1, 64))
        store[key] = Batcher(prepare, width, min(_NUMBERS_AT_ONCE // size, 1024))
    return store[key]


def _at(tree: Any, path: tuple[Any, ...]) -> Any:
    return functools.reduce(lambda node, key: node[key], path, tree)


def _label(path: tuple[Any, ...]) -> str:
    return " / ".join(map(str, path)) or "data"
