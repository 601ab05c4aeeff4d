"""A likelihood given as the distribution of each entry of the data."""

import functools
import math
from collections import OrderedDict
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxstat.model.distributions import Distribution, Events, PoissonProcess, quadrature
from jaxstat.model.likelihoods.base import FunctionLikelihood, Observation
from jaxstat.model.likelihoods.scatter import pad_events, require_room, scatter_events
from jaxstat.model.names import UnknownName
from jaxstat.model.snapshot import Snapshot, signature
from jaxstat.model.tracing import Masked, Mode, Notes
from samplers.runtime import Batcher
from samplers.runtime.device import parallel_map

_POINTS_AT_ONCE = 2**14
_DRAWS_AT_ONCE = 2**16


class _Bounds(NamedTuple):
    """Stands for a process, which holds a function and so cannot leave a trace."""

    low: Any
    high: Any
    total: Any  # If the user gave one.


class DistributionLikelihood(FunctionLikelihood):
    """`observe(p, data)` gives ``{key of data: distribution}``, and all else follows."""

    is_density = True

    _otherwise = ""

    def __init__(self, observe: Callable[[Any, Any], Mapping[Any, Any]]) -> None:
        if not callable(observe):
            raise TypeError(f"observe must be a function of (p, data), not {observe!r}.")
        self._observe = observe
        super().__init__(self._log_likelihood, title="observe")
        self._described = Snapshot(self._describe, "observe", takes_data=True)
        self._intensities: dict[Any, Snapshot] = {}

    def inspect(self, p: Any, data: Any) -> Notes:
        if not isinstance(data, dict):
            raise TypeError("from_distributions needs data as a dict, with an entry for each key.")
        notes = super().inspect(p, data)
        for key, described in self._described.result(p, data).items():
            if isinstance(described, _Bounds):
                self._intensity(key).graph(_points_like(described), p, data)
        return notes

    def simulate(self, p: Any, data: Any, count: int, rng: np.random.Generator) -> Any:
        toys: dict[Any, Any] = {}
        for key, distribution in self._distributions(p, data).items():
            if isinstance(distribution, _Bounds):
                toys[key] = self._scatter(key, distribution, p, data, count, rng)
            else:
                distribution = _filled(distribution, data[key])
                drawn = draw_many(
                    distribution, _plain(data[key]).shape, count, rng, f"data[{key!r}]"
                )
                toys[key] = _masked_like(data[key], drawn)
        return toys

    def predict(self, points: Any, data: Any, rng: np.random.Generator) -> Any:
        count = len(jax.tree.leaves(points)[0])
        each = [jax.tree.map(lambda values, i=i: values[i], points) for i in range(count)]
        described = self._distributions(each[0], data)
        binned = not all(isinstance(part, _Bounds) for part in described.values())
        drawn = self._draw(self._sample, points, {}, data, count, rng) if binned else {}
        toys: dict[Any, Any] = {}
        for key in described:
            if key in drawn:
                toys[key] = _masked_like(data[key], drawn[key])
                continue
            windows = (self._evaluate(self._described, p, data)[key] for p in each)
            parts = [
                self._scatter(key, w, p, data, 1, rng) for w, p in zip(windows, each, strict=True)
            ]
            sizes = np.array([part.weights.sum() for part in parts])
            toys[key] = pad_events(
                [(np.concatenate([e.values[e.weights] for e in parts]), sizes)], 1
            )
        return toys

    def asimov(self, p: Any, data: Any, mode: Mode) -> Any:
        expected: dict[Any, Any] = {}
        for key, distribution in self._distributions(p, data).items():
            if isinstance(distribution, _Bounds):
                _require_finite(key, distribution)
                nodes, weights = quadrature(distribution.low, distribution.high, mode.refinement)
                expected[key] = Events.unweighted(nodes, weights * self._rates(key, p, data)(nodes))
            else:
                mean = expectation(distribution, _plain(data[key]).shape)
                expected[key] = _masked_like(data[key], mean)
        return expected

    def observations(self, p: Any, data: Any) -> list[Observation]:
        found = []
        for key, expected in self._evaluate(self._described, p, data).items():
            if isinstance(expected, _Bounds):
                expected = expected.low, expected.high, self._rates(key, p, data)
            found.append(Observation((key,), data, expected))
        return found

    def observed(self, p: Any, data: Any) -> Any:
        return [data[key] for key in self._described.result(p, data)]

    def _checked(self, p: Any, data: Any) -> Mapping[Any, Any]:
        found = self._observe(p, data)
        if not isinstance(found, Mapping) or not found:
            raise TypeError(f"observe must return {{key of data: distribution}}, not {found!r}.")
        for key, distribution in found.items():
            if key not in data:
                raise UnknownName(key, data, "entry of data named")
            if isinstance(distribution, PoissonProcess):
                continue
            if not isinstance(distribution, Distribution):
                raise TypeError(
                    f"observe gives no distribution for {key!r}. Use js.Poisson or the like."
                )
            shape, wanted = getattr(data[key], "shape", None), distribution.shape
            pairs = zip(wanted[::-1], (shape or ())[::-1], strict=False)
            if shape is None or len(wanted) > len(shape) or any(a not in (1, b) for a, b in pairs):
                raise ValueError(
                    f"data[{key!r}] has shape {shape}, but its distribution has shape {wanted}. "
                    "Give each an entry for every bin."
                )
        return found

    def _log_likelihood(self, p: Any, data: Any) -> Any:
        return sum(d.log_prob(data[key]).sum() for key, d in self._checked(p, data).items())

    def _describe(self, p: Any, data: Any) -> OrderedDict[Any, Any]:
        return OrderedDict(
            (key, _Bounds(d.low, d.high, d.given_total) if isinstance(d, PoissonProcess) else d)
            for key, d in self._checked(p, data).items()
        )

    def _intensity(self, key: Any) -> Snapshot:
        def rates(x: jax.Array, p: Any, data: Any) -> jax.Array:
            return self._observe(p, data)[key].rates(x)

        return self._intensities.setdefault(key, Snapshot(rates, "intensity", takes_data=True))

    def _distributions(self, p: Any, data: Any) -> Mapping[Any, Any]:
        """The distributions at a point, which must not depend on what they describe."""
        described = self._described.result(p, data)
        used = self._described.data_in_use(p, data)
        for key, part in described.items():
            if isinstance(part, _Bounds):
                used |= self._intensity(key).data_in_use(_points_like(part), p, data)
        if circular := [key for key in described if key in used]:
            raise ValueError(
                f"A distribution depends on the observed data[{circular[0]!r}], so this model "
                "cannot simulate. Write it in terms of the parameters, or give it a copy of "
                "that entry under another key, which then stays as it is."
            )
        return self._evaluate(self._described, p, data)

    def _sample(self, bits: jax.Array, p: Any, data: Any) -> dict[Any, jax.Array]:
        described = self._described(p, data)
        keys = jax.random.split(jax.random.wrap_key_data(bits, impl="threefry2x32"), len(described))
        return OrderedDict(
            (name, part.sample_shaped(key, jnp.shape(_plain(data[name]))))
            for key, (name, part) in zip(keys, described.items(), strict=True)
            if not isinstance(part, _Bounds)
        )

    def _rates(self, key: Any, p: Any, data: Any) -> Callable[[np.ndarray], np.ndarray]:
        """The intensity of one entry, as a NumPy function of any number of points."""
        intensity, name = self._intensity(key), (key, signature((p, data)))
        if name not in self._programs:
            self._programs[name] = Batcher(
                lambda p, data: lambda x: intensity(x, p, data),
                _POINTS_AT_ONCE,
                _POINTS_AT_ONCE,
                quick=False,
            )
        shared = jax.device_put((p, data))
        return lambda x: self._programs[name](x, *shared, work=0) if len(x) else np.zeros(0)

    def _scatter(
        self, key: Any, window: _Bounds, p: Any, data: Any, count: int, rng: np.random.Generator
    ) -> Events:
        _require_finite(key, window)
        return scatter_events(self._rates(key, p, data), *window, count, rng, f"data[{key!r}]")


def draw_many(
    distribution: Distribution,
    shape: tuple[int, ...],
    count: int,
    rng: np.random.Generator,
    name: str,
) -> np.ndarray:
    """`count` draws of a shape, on all cores."""
    require_room(count, math.prod(shape))
    rows = max(_DRAWS_AT_ONCE // max(math.prod(shape), 1), 1)
    streams = rng.spawn(-(-count // rows))
    draw = functools.partial(_draw, distribution, (min(rows, count), *shape), name)
    first = draw(streams[0])
    toys = np.empty((count, *shape), first.dtype)

    def fill(part: int) -> None:
        rest = toys[part * rows : (part + 1) * rows]
        rest[:] = (draw(streams[part]) if part else first)[: len(rest)]

    parallel_map(fill, range(len(streams)))
    return toys


def expectation(distribution: Distribution, shape: tuple[int, ...]) -> np.ndarray:
    """The mean of a distribution, in the shape of its data."""
    return np.array(np.broadcast_to(distribution.mean, shape), float)


def _draw(
    distribution: Distribution, shape: tuple[int, ...], name: str, rng: np.random.Generator
) -> np.ndarray:
    try:
        return distribution.draw(rng, shape)
    except ValueError:
        raise ValueError(
            f"{name} cannot be drawn from {distribution!r}. Choose values at which the "
            "model is defined."
        ) from None


def _points_like(window: _Bounds) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct((_POINTS_AT_ONCE, *window.low.shape), float)


def _require_finite(key: Any, window: _Bounds) -> None:
    if not np.isfinite(window.high - window.low).all() or window.low.size > 4:
        raise ValueError(
            f"To simulate data[{key!r}], give it a finite window of at most 4 dimensions."
        )


def _plain(entry: Any) -> Any:
    return entry.values if isinstance(entry, Masked) else entry


def _filled(distribution: Distribution, entry: Any) -> Distribution:
    """With a harmless number for each argument that is NaN where the entry is masked."""
    if not isinstance(entry, Masked):
        return distribution
    return jax.tree.map(
        lambda a: (
            np.where(entry.mask & np.isnan(a), 1.0, a) if np.shape(a) == entry.mask.shape else a
        ),
        distribution,
    )


def _masked_like(entry: Any, values: np.ndarray) -> np.ndarray:
    if isinstance(entry, Masked):
        return np.ma.array(values, mask=np.broadcast_to(entry.mask, values.shape).copy())
    return values
