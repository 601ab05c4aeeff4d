"""`external`: a log-likelihood that is not JAX, called from compiled code a batch at a time."""

import math
import threading
from collections import OrderedDict
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxstat.model import tracing
from jaxstat.model.relay import call_out, interrupted, reporting

# The cost of a point, in numbers read. Called one at a time, any function counts as costly.
_SCALAR_WORK, _VECTORISED_WORK = 300_000, 50_000
_LOCK = threading.RLock()  # One for all, since two functions may share a library's state.


def external(
    function: Callable[[Any, Any], Any], *, vectorised: bool = False
) -> Callable[[Any, Any], jax.Array]:
    """Wrap a NumPy or compiled log-likelihood for `Model`, to use with `metropolis` or `nested`.

    It is never called from two threads at once, nor outside the parameters' bounds.

    Parameters
    ----------
    function : callable
        ``function(p, data)`` takes NumPy values and returns one real number.
    vectorised : bool
        If so, it takes n points at once and returns shape (n,). Every parameter, even a fixed one,
        then has a leading axis of n; the data have none.
    """
    if not callable(function):
        raise TypeError(f"external needs a function of (p, data), not {function!r}.")
    if not isinstance(vectorised, bool | np.bool_):
        raise TypeError(f"vectorised is {vectorised!r}. Pass True or False.")

    def log_likelihood(p: Mapping[str, Any], data: Any) -> jax.Array:
        tracing.current().notes.external = True
        p = {name: jnp.asarray(value) for name, value in p.items()}
        # Each operand of a callback costs as much as a small likelihood, so they travel packed.
        row = jnp.concatenate([value.ravel() for value in p.values()], dtype=float)
        packing = _Packing(data)
        callback = _Callback(function, vectorised, p, packing)
        result = jax.ShapeDtypeStruct((), row.dtype)
        return jax.pure_callback(
            callback, result, row, *packing.pack(data), vmap_method="expand_dims"
        )

    return log_likelihood


def withheld(p: Mapping[str, jax.Array], log_prior: jax.Array) -> OrderedDict[str, jax.Array]:
    """`p`, marked with NaN where the prior excludes it, so that an external function is spared."""
    return OrderedDict(
        (name, jnp.where(log_prior > -jnp.inf, v, jnp.nan) if v.dtype.kind == "f" else v)
        for name, v in p.items()
    )


class _Packing:
    """How a tree of arrays goes into one flat array for each type."""

    def __init__(self, tree: Any) -> None:
        leaves, self._structure = jax.tree.flatten(tree)
        self._sizes: dict[Any, int] = {}
        self._places = []
        for leaf in map(jnp.asarray, leaves):
            start = self._sizes.get(leaf.dtype, 0)
            self._sizes[leaf.dtype] = start + leaf.size
            self._places.append((leaf.dtype, slice(start, start + leaf.size), leaf.shape))

    def pack(self, tree: Any) -> list[jax.Array]:
        leaves = [jnp.asarray(leaf).ravel() for leaf in jax.tree.leaves(tree)]
        return [jnp.concatenate([a for a in leaves if a.dtype == dtype]) for dtype in self._sizes]

    def unpack(self, packed: tuple[Any, ...]) -> Any:
        """Read-only copies, which stay valid if the function keeps them."""
        flat = {}
        for (dtype, size), array in zip(self._sizes.items(), packed, strict=True):
            flat[dtype] = np.array(array).reshape(size)
            flat[dtype].flags.writeable = False
        leaves = (flat[dtype][part].reshape(shape)[()] for dtype, part, shape in self._places)
        return jax.tree.unflatten(self._structure, leaves)


class _Callback:
    """What compiled code calls, with rows of parameters along any leading axes."""

    def __init__(
        self, function: Any, vectorised: bool, p: Mapping[str, jax.Array], packing: _Packing
    ) -> None:
        self._function, self._vectorised, self._packing = function, vectorised, packing
        self.work = _VECTORISED_WORK if vectorised else _SCALAR_WORK
        ends = np.cumsum([value.size for value in p.values()]).tolist()
        self._columns = [
            (name, slice(end - value.size, end), value.shape, value.dtype)
            for (name, value), end in zip(p.items(), ends, strict=True)
        ]

    def __call__(self, points: Any, *packed: Any) -> np.ndarray:
        points = np.asarray(points)
        rows = points.reshape(-1, points.shape[-1])
        fresh = np.ones(len(rows), bool)  # A batch is padded with copies of its last row.
        fresh[1:] = (rows[1:] != rows[:-1]).any(axis=1)
        rows = rows[fresh]
        values, allowed = np.full(len(rows), -np.inf, rows.dtype), ~np.isnan(rows).any(axis=1)
        if allowed.any():
            with _LOCK, reporting():
                values[allowed] = self._evaluate(rows[allowed], self._packing.unpack(packed))
        return values[fresh.cumsum() - 1].reshape(points.shape[:-1])

    def _evaluate(self, rows: np.ndarray, data: Any) -> Any:
        p = self._named(rows)
        if self._vectorised:
            return self._call(p, data, rows, (len(rows),))
        return [
            self._call({name: value[i] for name, value in p.items()}, data, rows[i : i + 1], ())
            for i in range(len(rows))
        ]

    def _named(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        return {
            name: rows[:, part].astype(dtype).reshape(len(rows), *shape)
            for name, part, shape, dtype in self._columns
        }

    def _call(self, p: Any, data: Any, rows: np.ndarray, shape: tuple[int, ...]) -> Any:
        try:
            value = call_out(self._function, p, data)
        except Exception as error:
            error.add_note(f"The js.external function was called {self._describe(rows)}.")
            raise
        return -math.inf if interrupted() else _checked(value, shape)

    def _describe(self, rows: np.ndarray) -> str:
        def shown(array: np.ndarray) -> str:
            return np.array2string(array, separator=", ", threshold=12, floatmode="unique")

        p = self._named(rows).items()
        values = ", ".join(f"{n}={shown(v if self._vectorised else v[0, ...])}" for n, v in p)
        return f"with a batch of {len(rows)}: {values}" if self._vectorised else f"at {values}"


def _checked(value: Any, shape: tuple[int, ...]) -> Any:
    if not shape and isinstance(value, float):
        return value
    array = np.asarray(value)
    if array.dtype.kind not in "fiu":
        raise TypeError(
            f"A js.external function must return real numbers, but returned {value!r:.80}. "
            "Return the log-likelihood, or -np.inf to exclude a point."
        )
    if array.shape == shape:
        return array
    if shape:
        raise ValueError(
            f"A vectorised js.external function must return shape {shape}, one value for each "
            f"point, but returned shape {array.shape}. Sum over the data alone, as with "
            ".sum(axis=-1), or leave vectorised out."
        )
    raise ValueError(
        f"A js.external function must return a scalar, but returned shape {array.shape}. Add up "
        "its terms with .sum(), or pass vectorised=True if it takes many points at once."
    )
