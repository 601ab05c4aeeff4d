"""What a likelihood can do, and the one that is given as a function."""

import math
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, Protocol

import jax
import numpy as np

from jaxstat.model.distributions import require_inside
from jaxstat.model.likelihoods.scatter import require_room
from jaxstat.model.snapshot import Snapshot, signature
from jaxstat.model.tracing import Mode, Notes
from samplers.runtime import Batcher, current_device
from samplers.runtime.batching import lanewise
from samplers.runtime.graph import Graph

_DRAWS_FOR_A_MEAN = 100_000


class Observation(NamedTuple):
    """An observed entry of the data, and what a model expects of it."""

    path: tuple[Any, ...]  # The names of any combined models, and then its key.
    data: Any  # Of its own model.
    expected: Any  # A distribution; for events, their window and a NumPy intensity.


class Likelihood(Protocol):
    """`p` holds every parameter. `simulate` and `predict` give the entries that vary."""

    is_density: bool  # Whether it is the normalised density of what `simulate` draws.

    def __call__(self, p: Any, data: Any, mode: Mode) -> jax.Array:
        """The log-likelihood, in JAX."""

    def inspect(self, p: Any, data: Any) -> Notes:
        """Trace every function on arguments of these shapes, and refuse what is unusable."""

    def check_events(self, p: Any, data: Any, events: Any, where: str) -> None:
        """Refuse events outside their window. `events` is `data`, or many datasets like it."""

    def fingerprint(self, p: Any, data: Any) -> Hashable:
        """Equal for likelihoods that do the same arithmetic."""

    def simulate(self, p: Any, data: Any, count: int, rng: np.random.Generator) -> Any:
        """Datasets drawn at one point."""

    def predict(self, points: Any, data: Any, rng: np.random.Generator) -> Any:
        """A dataset drawn at each point along the leading axis."""

    def asimov(self, p: Any, data: Any, mode: Mode) -> Any:
        """The expected data."""

    def observations(self, p: Any, data: Any) -> list[Observation]:
        """The entries that have a distribution."""

    def observed(self, p: Any, data: Any) -> Any:
        """Those entries alone, or None if they are not known. `p` may be shapes."""


class FunctionLikelihood:
    """A log-likelihood function, with functions for toys and Asimov data if the user has them."""

    is_density = False

    _otherwise = " Or keep the function as it is, and wrap it in js.external."

    def __init__(
        self,
        function: Any,
        simulate: Any = None,
        asimov: Any = None,
        title: str = "The log-likelihood",
    ) -> None:
        self._function = Snapshot(function, title, takes_data=True, otherwise=self._otherwise)
        self._asimov = None if asimov is None else Snapshot(asimov, "asimov", takes_data=True)
        self._simulate = None
        if simulate is not None:
            if not callable(simulate):
                raise TypeError(f"simulate must be a function of (key, p, data), not {simulate!r}.")
            self._simulate = Snapshot(
                lambda bits, p, data: simulate(
                    jax.random.wrap_key_data(bits, impl="threefry2x32"), p, data
                ),
                "simulate",
                takes_data=True,
            )
        self._programs: dict[Hashable, Any] = {}

    def __call__(self, p: Any, data: Any, mode: Mode) -> jax.Array:
        return self._function.graph(p, data, mode=mode)(p, data)

    def inspect(self, p: Any, data: Any) -> Notes:
        self._function.require_scalar(p, data)
        if self._simulate is not None:
            self._simulate.graph(np.zeros(2, np.uint32), p, data)
        if self._asimov is not None:
            self._asimov.graph(p, data)
        return self._function.notes(p, data)

    def check_events(self, p: Any, data: Any, events: Any, where: str) -> None:
        leaves = jax.tree.leaves_with_path(events)
        for window in self._function.notes(p, data).windows:
            path, values = leaves[window.values]
            weights = None if window.weights is None else leaves[window.weights][1]
            name = where + jax.tree_util.keystr(path if weights is None else path[:-1])
            require_inside(values, weights, window.low, window.high, name)

    def fingerprint(self, p: Any, data: Any) -> Hashable:
        notes = self._function.notes(p, data)
        if notes.external:  # It takes one dataset at a time, so it equals nothing.
            return object()
        return (
            self._function.fingerprint(p, data)
            if not (notes.integrates or notes.weighted)
            else self
        )

    def simulate(self, p: Any, data: Any, count: int, rng: np.random.Generator) -> Any:
        return self._draw(self._simulator(), {}, p, data, count, rng)

    def predict(self, points: Any, data: Any, rng: np.random.Generator) -> Any:
        count = len(jax.tree.leaves(points)[0])
        return self._draw(self._simulator(), points, {}, data, count, rng)

    def asimov(self, p: Any, data: Any, mode: Mode) -> Any:
        if self._asimov is not None:
            return self._evaluate(self._asimov, p, data)
        if self._simulate is None:
            raise ValueError(
                "This model has no Asimov data. Build it with Model.from_distributions, "
                "or give Model a function asimov=(p, data) or simulate=(key, p, data)."
            )
        rng = np.random.default_rng(0)
        size = sum(leaf.size for leaf in jax.tree.leaves(data)) + 1
        count = int(np.clip(2**24 // size, 1, _DRAWS_FOR_A_MEAN))
        means = [
            jax.tree.map(lambda toys: toys.mean(axis=0), self.simulate(p, data, count, rng))
            for _ in range(min(_DRAWS_FOR_A_MEAN // count, 100))
        ]
        return jax.tree.map(lambda *parts: np.mean(parts, axis=0), *means)

    def observations(self, p: Any, data: Any) -> list[Observation]:
        return []

    def observed(self, p: Any, data: Any) -> Any:
        return None

    def _evaluate(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """One compiled call, with NumPy arrays for results."""
        compiled = self._programs.setdefault(function, jax.jit(lambda *a: function(*a)))
        return jax.tree.map(np.array, compiled(*arguments))

    def _simulator(self) -> Snapshot:
        if self._simulate is None:
            raise ValueError(
                "This model cannot simulate. Build it with Model.from_distributions, "
                "or give Model a function simulate=(key, p, data)."
            )
        return self._simulate

    def _draw(
        self,
        draw: Callable[..., Any],
        points: Any,
        p: Any,
        data: Any,
        count: int,
        rng: np.random.Generator,
    ) -> Any:
        """Batch ``draw(key bits, p, data)``, at one `p` or at `points` along a leading axis."""
        one = jax.tree.map(lambda values: values[0], points)
        key = (draw, signature((one, p, data)))
        if key not in self._programs:
            lane = np.zeros(2, np.uint32), one
            graph = Graph(lambda lane, p, data: draw(lane[0], p or lane[1], data), lane, p, data)
            size = sum(math.prod(leaf.shape) for leaf in jax.tree.leaves((graph.result, one)))
            # Samplers loop until every lane is served, so on a CPU keep tiles narrow.
            device = current_device()
            width = device.width(
                graph.cost()[0], None if device.accelerator else 256 // (size + 1) + 1
            )
            batcher = Batcher(
                lambda *shared: lanewise(graph.bind({}, *shared)),
                width,
                2**16 // (size + 1),
                quick=False,
            )
            self._programs[key] = batcher, size
        require_room(count, self._programs[key][1])
        bits = rng.integers(2**32, size=(count, 2), dtype=np.uint32)
        return jax.tree.map(
            np.array, self._programs[key][0]((bits, points), *jax.device_put((p, data)))
        )
