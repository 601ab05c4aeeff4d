"""Many targets that differ only in some of their arguments, such as one model on many datasets."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np

from samplers.runtime.batching import Tile, lanewise
from samplers.runtime.device import current_device
from samplers.target import Density, Program, Target

# From a density and what all lanes share, the function of one lane.
Kernel = Callable[..., Callable[[Any], Any]]

_NUMBERS_IN_A_CALL = 2**18


@dataclass(frozen=True)
class Family:
    """`target` has the shapes of one member. `varying` maps positions among its `leaves` to
    arrays with one more leading axis, of length `count`.
    """

    target: Target
    varying: dict[int, np.ndarray]
    count: int

    @classmethod
    def of(cls, target: Target, args: Any) -> "Family":
        """From arguments like the target's, in which the leaves that vary have one more axis."""
        pairs = enumerate(zip(target.leaves, jax.tree.leaves(args), strict=True))
        varying = {position: new for position, (old, new) in pairs if new.ndim > old.ndim}
        return cls(target, varying, min(map(len, varying.values()), default=1))

    def member(self, index: int) -> Target:
        """One member, which shares the compiled code of all."""
        own = {position: leaf[index] for position, leaf in self.varying.items()}
        leaves = [own.get(position, leaf) for position, leaf in enumerate(self.target.leaves)]
        args = jax.tree.unflatten(jax.tree.structure(self.target.args), leaves)
        guard_nan = self.target.guard_nan or bool(self.has_nan(np.array([index]))[0])
        return replace(self.target, args=jax.device_put(args), guard_nan=guard_nan)

    def has_nan(self, members: np.ndarray) -> np.ndarray:
        """Which of these members' own arguments hold NaN."""
        found = np.zeros(len(members), bool)
        for leaf in self.take(members):
            if leaf.dtype.kind == "f":
                found |= np.isnan(leaf.reshape(len(members), -1) @ np.ones(leaf[0].size))
        return found

    def compile(self, kernel: Kernel, lane: Any, *shared: Any) -> None:
        """Start compiling what `run` will need."""
        self._program(kernel, False).compile((self.take(np.arange(1)), lane), *shared)

    def run(
        self, kernel: Kernel, members: np.ndarray, lanes: np.ndarray, *shared: Any
    ) -> np.ndarray:
        """A row of results for each of these members, from its row of `lanes`."""
        with np.errstate(invalid="ignore", over="ignore"):
            guarded = self.has_nan(members)
        if guarded.all() or not guarded.any():
            program = self._program(kernel, bool(guarded[0]))
            return program((self.take(members), lanes), *shared, evaluations=20)
        parts = [
            self.run(kernel, members[part], lanes[part], *shared) for part in (~guarded, guarded)
        ]
        results = np.empty((len(members), *parts[0].shape[1:]))
        results[~guarded], results[guarded] = parts
        return results

    def take(self, members: np.ndarray) -> list[np.ndarray]:
        """The leaves that vary, of these members."""
        consecutive = members[-1] - members[0] + 1 == len(members) and (np.diff(members) == 1).all()
        part = slice(members[0], members[-1] + 1) if consecutive else members
        return [leaf[part] for leaf in self.varying.values()]

    def _program(self, kernel: Kernel, guard_nan: bool) -> Program:
        target = replace(self.target, guard_nan=self.target.guard_nan or guard_nan)
        device = current_device()
        each = sum(leaf[0].size for leaf in self.varying.values()) + target.size**2
        width = device.width(target.footprint + 4 * each, device.lanes_for_fits(target.work))
        capacity = (
            width
            if device.accelerator
            else min(_NUMBERS_IN_A_CALL // each, 2048, 2**25 // target.work)
        )
        return target.batched(
            _EachMember(kernel, tuple(self.varying)), width, capacity, quick=False
        )


@dataclass(frozen=True)
class _EachMember:
    kernel: Kernel
    positions: tuple[int, ...]

    def __call__(self, bind: Callable[[Any], Density], leaves: list[Any], *shared: Any) -> Tile:
        def lane(parts: tuple[list[Any], Any]) -> Any:
            own = dict(zip(self.positions, parts[0], strict=True))
            density = bind([own.get(position, leaf) for position, leaf in enumerate(leaves)])
            return self.kernel(density, *shared)(parts[1])

        return lanewise(lane)
