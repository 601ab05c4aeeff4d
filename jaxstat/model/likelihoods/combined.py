"""The likelihood of several datasets together."""

from collections import OrderedDict
from collections.abc import Hashable, Iterator, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxstat.model.likelihoods.base import Likelihood, Observation
from jaxstat.model.snapshot import signature
from jaxstat.model.tracing import Mode, Notes


class CombinedLikelihood:
    """Each part sees its own entry of the data, and the parameters that it names."""

    def __init__(self, parts: Mapping[Any, tuple[Likelihood, tuple[str, ...]]]) -> None:
        self._parts = dict(parts)
        self.is_density = all(part.is_density for part, _ in parts.values())

    def __call__(self, p: Any, data: Any, mode: Mode) -> jax.Array:
        """Parts that do the same arithmetic are stacked, and so compiled once."""
        groups: dict[Hashable, list[tuple[Likelihood, Any, Any]]] = {}
        for _, part, own, entry in self._each(p, data):
            key = (part.fingerprint(own, entry), signature((own, entry)))
            groups.setdefault(key, []).append((part, own, entry))
        total = jnp.zeros(())
        for (part, own, entry), *others in groups.values():
            if others and jax.tree.leaves(entry):
                stacked = jax.tree.map(
                    lambda *leaves: jnp.stack(leaves), entry, *(o[2] for o in others)
                )
                total += jax.vmap(part, (None, 0, None))(own, stacked, mode).sum()
            else:
                total += (1 + len(others)) * part(own, entry, mode)
        return total

    def inspect(self, p: Any, data: Any) -> Notes:
        notes = [part.inspect(own, entry) for _, part, own, entry in self._each(p, data)]
        return Notes(
            any(n.integrates for n in notes),
            any(n.weighted for n in notes),
            any(n.external for n in notes),
        )

    def check_events(self, p: Any, data: Any, events: Any, where: str) -> None:
        for name, part, own, entry in self._each(p, data):
            part.check_events(own, entry, events[name], f"{where}[{name!r}]")

    def fingerprint(self, p: Any, data: Any) -> Hashable:
        return object() if self.inspect(p, data).external else self

    def simulate(self, p: Any, data: Any, count: int, rng: np.random.Generator) -> Any:
        return {
            n: part.simulate(own, entry, count, rng) for n, part, own, entry in self._each(p, data)
        }

    def predict(self, points: Any, data: Any, rng: np.random.Generator) -> Any:
        return {
            n: part.predict(own, entry, rng) for n, part, own, entry in self._each(points, data)
        }

    def asimov(self, p: Any, data: Any, mode: Mode) -> Any:
        return {n: part.asimov(own, entry, mode) for n, part, own, entry in self._each(p, data)}

    def observations(self, p: Any, data: Any) -> list[Observation]:
        return [
            found._replace(path=(name, *found.path))
            for name, part, own, entry in self._each(p, data)
            for found in part.observations(own, entry)
        ]

    def observed(self, p: Any, data: Any) -> Any:
        parts = [part.observed(own, entry) for _, part, own, entry in self._each(p, data)]
        return None if any(part is None for part in parts) else parts

    def _each(self, p: Any, data: Any) -> Iterator[tuple[Any, Likelihood, Any, Any]]:
        for name, (part, names) in self._parts.items():
            yield name, part, subset(p, names), data[name]


def subset(p: Mapping[str, Any], names: tuple[str, ...]) -> OrderedDict[str, Any]:
    """The `p` of one part."""
    return OrderedDict((name, p[name]) for name in names)
