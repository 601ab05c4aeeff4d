"""The batcher: any number of lanes through one compiled program, in bounded memory."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from samplers.runtime.device import (
    compiler_options,
    current_device,
    float_type,
    parallel_map,
)

Tile = Callable[[Any], Any]

# Numbers read: about half a millisecond, of which handing over to another thread takes a third.
_WORK_WORTH_A_THREAD = 4e6


class Batcher:
    """Run a function over the leading axis of a tree of arrays.

    Lanes go through in tiles of `width`, which bounds the memory, and a call to the device takes
    up to `capacity` of them. Only the tiles that hold lanes are run, so one program serves every
    number of lanes. Calls are spread over the cores; that never changes a result.

    Parameters
    ----------
    prepare
        Takes the arguments that all lanes share, and returns the function of one tile: of a tree
        whose leading axis is `width`, giving another.
    quick
        Whether to favour quick compiling over the last of the speed.
    """

    def __init__(
        self, prepare: Callable[..., Tile], width: int, capacity: int, quick: bool = True
    ) -> None:
        self._prepare = prepare
        self._width, self._quick = width, quick
        self._capacity = max(capacity // width, 1) * width
        self._compiled: Future[Any] | None = None

    def compile(self, lanes: Any, *shared: Any) -> "Future[Any]":
        """Start compiling in the background, so that the caller can trace something else."""
        if self._compiled is None:
            padded = jax.tree.map(lambda leaf: self._pad(leaf[:1]), lanes)
            lowered = jax.jit(self._program).lower(np.int32(0), padded, *shared)
            compiler = ThreadPoolExecutor(1)
            self._compiled = compiler.submit(lowered.compile, compiler_options(self._quick))
            compiler.shutdown(wait=False)
        return self._compiled

    def __call__(self, lanes: Any, *shared: Any, work: float = np.inf) -> Any:
        """The results of all lanes, as NumPy arrays. `work` is the numbers read for one lane."""
        leaves, structure = jax.tree.flatten(lanes)
        total = len(leaves[0])
        compiled = (self._compiled or self.compile(lanes, *shared)).result()
        workers = current_device().workers if total * work > _WORK_WORTH_A_THREAD else 1
        size = min(self._capacity, -(-total // (self._width * workers)) * self._width)

        def launch(start: int) -> Any:
            count = min(size, total - start)
            part = jax.tree.unflatten(
                structure, [self._pad(leaf[start : start + count]) for leaf in leaves]
            )
            return compiled(np.int32(-(-count // self._width)), part, *shared), count

        def collect(result: Any, count: int) -> Any:
            return jax.tree.map(lambda array: np.asarray(array)[:count], result)

        starts = range(0, total, size)
        if len(starts) == 1:
            return collect(*launch(0))
        if workers > 1:
            parts = parallel_map(lambda start: collect(*launch(start)), starts, workers)
        else:  # Each call runs while the next is prepared.
            parts = [collect(*launched) for launched in list(map(launch, starts))]
        return jax.tree.map(lambda *arrays: np.concatenate(arrays), *parts)

    def _pad(self, leaf: Any) -> Any:
        """Fill a tile's spare lanes with copies of a real one, which are sure to behave."""
        if len(leaf) == self._capacity:
            return leaf
        dtype = float_type() if leaf.dtype.kind == "f" else leaf.dtype
        padded = np.empty((self._capacity, *leaf.shape[1:]), dtype)
        padded[: len(leaf)] = leaf
        padded[len(leaf) : -(-len(leaf) // self._width) * self._width] = leaf[-1]
        return padded

    def _program(self, tiles: jax.Array, lanes: Any, *shared: Any) -> Any:
        # On a GPU, float32 products would otherwise be taken in TF32.
        with jax.default_matmul_precision("highest" if float_type() == np.float32 else None):
            tile = self._prepare(*shared)
            if self._capacity == self._width:
                return tile(lanes)
            tile = jax.jit(tile)  # So that it is traced once, for its shapes and for the loop.

            def take(index: Any) -> Any:
                start = index * self._width
                return jax.tree.map(
                    lambda leaf: jax.lax.dynamic_slice_in_dim(
                        leaf, start, self._width, allow_negative_indices=False
                    ),
                    lanes,
                )

            def fill(index: jax.Array, results: Any) -> Any:
                return jax.tree.map(
                    lambda whole, part: jax.lax.dynamic_update_slice_in_dim(
                        whole, part, index * self._width, 0, allow_negative_indices=False
                    ),
                    results,
                    tile(take(index)),
                )

            empty = jax.tree.map(
                lambda part: jnp.zeros((self._capacity, *part.shape[1:]), part.dtype),
                tile.eval_shape(take(0)),
            )
            return jax.lax.fori_loop(0, tiles, fill, empty)


def lanewise(function: Callable[[Any], Any]) -> Tile:
    """The tile function of a function of one lane. A lone lane is spared `vmap`'s masking."""

    def tile(lanes: Any) -> Any:
        if len(jax.tree.leaves(lanes)[0]) > 1:
            return jax.vmap(function)(lanes)
        result = function(jax.tree.map(lambda leaf: jnp.squeeze(leaf, 0), lanes))
        return jax.tree.map(lambda leaf: jnp.expand_dims(leaf, 0), result)

    return tile


def row_at(array: jax.Array, index: jax.Array) -> jax.Array:
    """``array[index]``, without the test for a negative index that slows a small loop."""
    return jax.lax.dynamic_index_in_dim(array, index, 0, False, allow_negative_indices=False)
