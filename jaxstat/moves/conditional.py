"""Moves that draw from the user's distributions, given the present point."""

from collections import OrderedDict
from collections.abc import Callable, Mapping
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np

from jaxstat.model.distributions import Distribution
from jaxstat.model.entries import Entry, examples
from jaxstat.model.snapshot import Snapshot
from samplers.metropolis.chains import Chains
from samplers.metropolis.moves import Move
from samplers.runtime import Batcher

Conditionals = Mapping[str, Callable[[Any], Distribution]]

_TURNS = 3  # A periodic parameter's proposal is wrapped from this many on each side.


class Hastings(Move):
    """Metropolis-Hastings with your proposal. Its ratio is worked out for you.

    `proposals` gives, for each parameter to move, a JAX function from `p` to a distribution of its
    next value. They are proposed together.
    """

    def __init__(self, proposals: Conditionals, *, weight: float = 1.0) -> None:
        title = type(self).__name__
        if not isinstance(proposals, Mapping) or not proposals:
            raise TypeError(
                f"{title} needs a dict such as {{'x': lambda p: js.Normal(p['y'], 1)}}, "
                f"not {proposals!r}."
            )
        super().__init__(list(proposals), weight=weight)
        self._functions = {n: Snapshot(f, f"{title}'s {n!r}") for n, f in proposals.items()}

    def bound(self, space: Any) -> Self:
        move, elements = super().bound(space), space.model._elements
        for name, function in self._functions.items():
            if name not in elements.entries:
                raise ValueError(f"{function.title} is an element. Name the whole parameter.")
            if elements.entries[name].pins is not None:
                raise ValueError(f"{function.title} is partly fixed. Use another move for it.")
            found, shape = function.result(examples(elements.entries)), elements.shapes[name]
            if not isinstance(found, Distribution):
                raise TypeError(f"{function.title} must return a distribution, such as js.Normal.")
            if found.discrete != (discrete := bool(elements.discrete[elements.find(name)].any())):
                kind = "a discrete one, such as js.Categorical" if discrete else "a continuous one"
                raise TypeError(
                    f"{function.title} returns {type(found).__name__}, but needs {kind}."
                )
            if found.shape not in ((), shape):
                raise ValueError(f"{function.title} has shape {found.shape}, but needs {shape}.")
        move._elements = elements
        move._proposers = [
            (names, _proposer(self._functions, names, elements.entries)) for names in self._turns()
        ]
        return move

    def step(self, rng: np.random.Generator, chains: Chains, tuning: Any) -> float:
        elements, accepted = self._elements, 0.0
        for names, proposer in self._proposers:
            values = chains.space.values(chains.rows.x)
            bits = rng.integers(2**32, size=(len(values), 2), dtype=np.uint32)
            new, log_ratio = proposer((bits, elements.points(values)), work=0)
            for name in names:
                values[:, elements.positions[name]] = new[name]
            accepted += chains.offer_values(values, log_ratio)
        return accepted / len(self._proposers)

    def _turns(self) -> list[tuple[str, ...]]:
        return [tuple(self._functions)]

    _elements: Any
    _proposers: list[tuple[tuple[str, ...], Batcher]]


class Gibbs(Hastings):
    """Draws each parameter in turn from its conditional, a JAX function from `p` to a distribution.

    Each draw is also put to the Metropolis test, so a conditional that is only approximate still
    gives the right posterior. An exact one is always accepted.
    """

    def _turns(self) -> list[tuple[str, ...]]:
        return [(name,) for name in self._functions]


def _proposer(
    functions: Mapping[str, Snapshot], names: tuple[str, ...], entries: Mapping[str, Entry]
) -> Batcher:
    def log_proposal(name: str, given: Any, value: jax.Array) -> jax.Array:
        distribution, entry = functions[name](given), entries[name]
        if not entry.periodic:
            return distribution.log_prob(value).sum()
        turns = np.arange(-_TURNS, _TURNS + 1).reshape(-1, *[1] * value.ndim)
        return jax.nn.logsumexp(
            distribution.log_prob(value + turns * (entry.high - entry.low)), 0
        ).sum()

    def lane(given: tuple[jax.Array, Any]) -> tuple[dict[str, jax.Array], jax.Array]:
        bits, p = given
        keys = jax.random.split(jax.random.wrap_key_data(bits, impl="threefry2x32"), len(names))
        new, counted = OrderedDict(p), jnp.ones((), bool)
        for name, key in zip(names, keys, strict=True):
            drawn, entry = functions[name](p).sample_shaped(key, p[name].shape), entries[name]
            if entry.periodic:
                turns, rest = jnp.divmod(drawn - entry.low, entry.high - entry.low)
                drawn, counted = entry.low + rest, counted & (abs(turns) <= _TURNS).all()
            new[name] = drawn.astype(p[name].dtype)
            counted &= (new[name] == drawn).all()
        log_ratio = sum(log_proposal(n, new, p[n]) - log_proposal(n, p, new[n]) for n in names)
        return {name: new[name] for name in names}, jnp.where(counted, log_ratio, -jnp.inf)

    return Batcher(lambda: jax.vmap(lane), 32, 128)
