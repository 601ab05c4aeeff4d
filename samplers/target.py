"""The one thing that engines know about a problem."""

from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from samplers.runtime.batching import Batcher, Tile, lanewise
from samplers.runtime.device import current_device, float_type
from samplers.runtime.graph import Graph

_WORK_OF_A_STEP = 1000  # What an engine does around each evaluation.

LogTerm = Callable[[jax.Array, Any], jax.Array]
# The log density of a point, and the likelihood's part of it.
Density = Callable[[jax.Array], tuple[jax.Array, jax.Array]]


class NaNError(ValueError):
    """The density, or its gradient in the coordinates `gradient`, is NaN where it matters."""

    def __init__(self, position: np.ndarray, gradient: np.ndarray | None = None) -> None:
        what = "log density" if gradient is None else "gradient of the log density"
        super().__init__(f"The {what} is NaN at {position}. Return -inf to exclude a point.")
        self.position = position
        self.gradient = gradient


class NoSupportError(ValueError):
    """The density is zero at every point tried."""

    def __init__(self, tried: int) -> None:
        super().__init__(f"The log density is -inf at all {tried} points tried. Give a start.")
        self.tried = tried


class Program(NamedTuple):
    """A compiled kernel with a target's arguments filled in."""

    batcher: Batcher
    arguments: Any
    work: int  # Of one evaluation.

    def compile(self, lanes: Any, *shared: Any) -> None:
        """Start compiling in the background."""
        self.batcher.compile(lanes, self.arguments, *shared)

    def __call__(self, lanes: Any, *shared: Any, evaluations: float = 1) -> Any:
        """Run the lanes, each of which makes about that many evaluations."""
        return self.batcher(lanes, self.arguments, *shared, work=evaluations * self.work)


@dataclass(frozen=True, eq=False)
class Target:
    """A density on flat coordinates.

    Attributes
    ----------
    log_likelihood, log_prior
        Pure JAX functions of ``(x, args)``. Where the prior is -inf the likelihood is ignored.
    args
        A tree of arrays. It reaches compiled code as an argument.
    start
        The best guess at a good point.
    scale
        A rough size for each coordinate, right to some orders of magnitude.
    spread
        Maps rows of the unit cube to points spread about as widely as the prior.
    low, high
        Bounds, which may be infinite. HMC needs them all to be.
    period
        The period of each coordinate, or 0.
    cache
        Traces and compiled programs. Targets may share one if they have the same functions, and
        `args` of the same shapes.
    tally
        Counts the minimiser's ``"evaluations"`` of this target and those derived from it.
    levels
        For each coordinate, its number of discrete values, or 0; None if none is discrete. Such a
        coordinate stands for the whole number nearest to it, from 0 to ``levels - 1``. The density
        is constant across each unit cell, and -inf outside them.
    guard_nan
        Whether `args` hold NaN that must be kept out of the gradient, at some cost in speed.
    """

    log_likelihood: LogTerm
    log_prior: LogTerm
    args: Any
    start: np.ndarray
    scale: np.ndarray
    spread: Callable[[np.ndarray], np.ndarray]
    low: np.ndarray
    high: np.ndarray
    period: np.ndarray
    cache: dict[Hashable, Any] = field(default_factory=dict)
    tally: Counter[str] = field(default_factory=Counter)
    guard_nan: bool = False
    levels: np.ndarray | None = None

    @classmethod
    def from_log_density(
        cls,
        log_density: Callable[[jax.Array], jax.Array],
        start: ArrayLike,
        *,
        low: ArrayLike = -np.inf,
        high: ArrayLike = np.inf,
    ) -> "Target":
        """A target from a function of one flat array, and a point near where it is large."""
        centre = np.array(start, dtype=float, ndmin=1)
        if centre.ndim != 1 or not np.isfinite(centre).all():
            raise ValueError(f"start must be a flat array of finite numbers, not {start!r}.")
        lows, highs = (np.broadcast_to(end, centre.shape).astype(float) for end in (low, high))
        if not ((lows <= centre) & (centre <= highs)).all():
            raise ValueError(f"start {centre} must lie between low {lows} and high {highs}.")
        graph = Graph(log_density, centre, afresh=True)
        if getattr(graph.result, "shape", None) != ():
            raise ValueError(f"log_density must return a scalar, not {graph.result}. Sum it.")
        scale = np.where(centre == 0, 1, np.abs(centre))

        def spread(unit: np.ndarray) -> np.ndarray:
            return np.clip(centre + scale * (2 * unit - 1), lows, highs)

        def flat(x: jax.Array, args: Any) -> jax.Array:
            return jnp.zeros(())

        periods = np.zeros(centre.size)
        return cls(lambda x, _: graph(x), flat, (), centre, scale, spread, lows, highs, periods)

    @classmethod
    def given(cls, target: "Target | Callable[[Any], Any]", start: ArrayLike | None) -> "Target":
        """A target as it is, or that of a log density around a start."""
        if isinstance(target, Target):
            return target
        if start is None:
            raise TypeError("A log density needs a start: a flat array, which gives its size.")
        return cls.from_log_density(target, start)

    @property
    def size(self) -> int:
        """The number of coordinates."""
        return self.start.size

    @property
    def discrete(self) -> np.ndarray:
        """Which coordinates have `levels`."""
        return np.zeros(self.size, bool) if self.levels is None else self.levels > 0

    @property
    def footprint(self) -> int:
        """About how many numbers one evaluation holds in memory."""
        return int(self._traced.written)

    @property
    def work(self) -> int:
        """About how many numbers one evaluation reads: its cost, without consulting a clock."""
        return int(self._traced.read) + _WORK_OF_A_STEP

    @property
    def calls_out(self) -> bool:
        """Whether it calls Python, which is best done for many points at once."""
        return self._traced.graph.calls_out

    def with_term(self, term: Callable[[jax.Array, Any, Any], jax.Array], extra: Any) -> "Target":
        """This target with ``term(x, args, extra)`` added to its log prior."""
        log_likelihood, log_prior = self.log_likelihood, self.log_prior
        return replace(
            self,
            log_likelihood=lambda x, args: log_likelihood(x, args[0]),
            log_prior=lambda x, args: log_prior(x, args[0]) + term(x, *args),
            args=(self.args, extra),
            cache=self.cache.setdefault(term, {}),
        )

    def program(
        self, kernel: Callable[..., Tile], width: int, capacity: int, quick: bool = True
    ) -> Program:
        """Batch ``kernel(density, *shared)``, which returns the function of one tile."""
        return self.batched(_Bound(kernel), width, capacity, quick)

    def batched(
        self, prepare: Callable[..., Tile], width: int, capacity: int, quick: bool
    ) -> Program:
        """Batch ``prepare(bind, leaves, *shared)``; ``bind(leaves)`` gives a density from args."""
        graph, constants, *_ = self._traced
        guard_nan = self.guard_nan
        key = (prepare, width, capacity, guard_nan)
        if key not in self.cache:

            def bound(arguments: Any, *shared: Any) -> Tile:
                bind = partial(graph.bind, arguments[0], guard_nan=guard_nan)
                return prepare(bind, arguments[1], *shared)

            self.cache[key] = Batcher(bound, width, capacity, quick)
        return Program(self.cache[key], (constants, self.leaves), self.work)

    def evaluate(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The log density and its gradient at each row of `points`."""
        device = current_device()
        # On a CPU, spare lanes cost time, and only cheap likelihoods gain much from sharing.
        most = device.lanes if device.accelerator else min(64, 2**20 // self.work + 1)
        width = device.width(self.footprint, most)
        self.tally["evaluations"] += len(points)
        return self.program(_evaluate, width, width)(points)

    @cached_property
    def leaves(self) -> list[Any]:
        """The arrays of `args`."""
        return jax.tree.leaves(self.args)

    @property
    def _traced(self) -> "_Traced":
        if "traced" not in self.cache:
            graph = Graph(self._log_density, np.zeros(self.size, float_type()), self.args)
            written, read = graph.cost()
            constants = jax.device_put(graph.large_constants())
            self.cache["traced"] = _Traced(graph, constants, written + self.size, read + self.size)
        return self.cache["traced"]

    def _log_density(self, x: jax.Array, args: Any) -> tuple[jax.Array, jax.Array]:
        prior = self.log_prior(x, args)
        likelihood = jnp.asarray(self.log_likelihood(x, args), x.dtype)
        # Behind the prior's walls the gradient carries on, which brings trajectories back.
        ignored = (prior == -jnp.inf) & ~(likelihood < jnp.inf)
        return jnp.where(ignored, -jnp.inf, prior + likelihood), likelihood


@dataclass(frozen=True)
class _Bound:
    """Binds a kernel to a target's own arguments. Equal kernels make equal cache keys."""

    kernel: Callable[..., Tile]

    def __call__(self, bind: Callable[[Any], Density], leaves: Any, *shared: Any) -> Tile:
        return self.kernel(bind(leaves), *shared)


class _Traced(NamedTuple):
    graph: Graph
    constants: dict[int, jax.Array]
    written: int
    read: int


def _evaluate(density: Density) -> Tile:
    return lanewise(jax.value_and_grad(lambda x: density(x)[0]))


def check_defined(position: np.ndarray, value: float, gradient: np.ndarray) -> None:
    """Raise `NaNError` if the density, or its gradient where it is finite, is NaN."""
    if np.isnan(value):
        raise NaNError(position)
    if np.isfinite(value) and np.isnan(gradient).any():
        raise NaNError(position, np.flatnonzero(np.isnan(gradient)))


def is_usable(values: np.ndarray, gradients: np.ndarray) -> np.ndarray:
    """Which points have a finite value and gradient."""
    return np.isfinite(values) & np.isfinite(gradients).all(axis=-1)


def find_edge(
    evaluate: Callable[[np.ndarray], tuple[np.ndarray, ...]],
    inside: np.ndarray,
    outside: np.ndarray,
    cost: float = np.inf,
    halvings: int = 48,
) -> tuple[np.ndarray, np.ndarray]:
    """Close in, row by row, on where usable points end. Returns the points on each side.

    `cost` is the work of one evaluation.
    """
    count, size = inside.shape
    bits = 4 if 15 * count * cost < 2**20 else 1  # A call is dearer than a few small points.
    fractions = np.arange(2**bits + 1)[:, None, None] / 2**bits
    for _ in range(halvings // bits):
        points = inside + fractions * (outside - inside)
        points[-1] = outside
        usable = is_usable(*evaluate(points[1:-1].reshape(-1, size))[:2]).reshape(-1, count)
        last = np.logical_and.accumulate(usable).sum(axis=0)
        inside, outside = points[last, np.arange(count)], points[last + 1, np.arange(count)]
    return inside, outside
