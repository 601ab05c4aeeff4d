"""Conversion and checking of arguments. Concrete values stay in NumPy, so nothing compiles."""

import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

Values: TypeAlias = Any  # Array-like on the way in; a NumPy or JAX array once converted.
Shape: TypeAlias = tuple[int, ...]
Size: TypeAlias = int | Sequence[int] | None


class Rule(NamedTuple):
    """A condition on an argument, in words and as a test for NumPy or JAX arrays."""

    wording: str
    holds: Callable[[Values], Values]


POSITIVE = Rule("positive", lambda x: x > 0)
PROBABILITY = Rule("between 0 and 1", lambda x: (x >= 0) & (x <= 1))
WHOLE = Rule("a whole number, 0 or more", lambda x: (x >= 0) & (x == x.round()))


class Argument(NamedTuple):
    """A numeric argument: its name in the signature, its rule and its count of core axes."""

    name: str
    rule: Rule | None = None
    ndim: int = 0


def is_traced(*values: Any) -> bool:
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(values))


def namespace(*values: Any) -> Any:
    """Return NumPy, unless a tracer among the values calls for ``jax.numpy``."""
    return jnp if is_traced(*values) else np


def precision() -> Any:
    """Return the limits of the float type that JAX now uses, which ``finfo(float)`` ignores."""
    return np.finfo(jax.dtypes.canonicalize_dtype(float))


def as_real(value: Values, name: str) -> Values:
    """Copy an array-like to native float64, or cast a tracer to JAX's default float."""
    if is_traced(value):
        if jnp.iscomplexobj(jnp.asarray(value)):
            raise TypeError(f"{name} is complex. Pass its real and imaginary parts separately.")
        return jnp.asarray(value, dtype=float)
    try:
        array = np.asarray(value)
        if value is not None and array.dtype.kind not in "cmMSU":
            return array.astype(np.float64)
    except (TypeError, ValueError):
        pass
    raise TypeError(f"{name} is {value!r}. Pass a real number or a rectangular array of them.")


def as_shape(size: Size) -> Shape:
    if size is None:
        return ()
    lengths: Any = size if np.ndim(size) else [size]
    try:
        shape = tuple(map(operator.index, lengths))
    except TypeError:
        raise TypeError(f"size is {size!r}. Pass an integer or a tuple of integers.") from None
    if min(shape, default=0) < 0:
        raise ValueError(f"size is {size!r}. Pass lengths of 0 or more.")
    return shape


def common_shape(owner: str, **shapes: Shape) -> Shape:
    """Broadcast named shapes, or say which ones clash."""
    try:
        return np.broadcast_shapes(*shapes.values())
    except ValueError:
        listing = ", ".join(f"{name} {shape}" for name, shape in shapes.items())
        raise ValueError(
            f"{owner}: the shapes do not broadcast: {listing}. "
            "Give the arrays matching lengths, or use scalars."
        ) from None


def require(holds: Values, owner: str, remedy: str, **values: Values) -> None:
    """Raise a ValueError that shows the first element of the values for which a test fails."""
    if np.all(holds):
        return
    shape = np.shape(holds)
    index = np.unravel_index(np.argmin(holds), shape)
    place = f" at index {list(map(int, index))}" if shape else ""
    shown = (f"{name} is {np.broadcast_to(x, shape)[index]:.15g}" for name, x in values.items())
    raise ValueError(f"{owner}: {' and '.join(shown)}{place}. {remedy}")


def checked(owner: str, argument: Argument, value: Values) -> Values:
    """Convert an argument and, unless it is traced, hold it to its rule."""
    name, rule, ndim = argument
    value = as_real(value, f"{owner}: {name}")
    if value.ndim < ndim:
        kind = "vector" if ndim == 1 else "matrix"
        raise ValueError(f"{owner}: {name} has shape {value.shape}. Pass a {kind}.")
    if not is_traced(value):
        holds = np.isfinite(value) & (rule.holds(value) if rule else True)
        wording = f"finite and {rule.wording}" if rule else "finite"
        require(holds, owner, f"Pass a value that is {wording}.", **{name: value})
        value.flags.writeable = False
    return value


def require_order(owner: str, low: Values, high: Values) -> None:
    common_shape(owner, low=np.shape(low), high=np.shape(high))
    if not is_traced(low, high):
        require(low < high, owner, "Pass numbers with low below high.", low=low, high=high)


def show(value: Values) -> str:
    """Format an argument briefly."""
    if not isinstance(value, np.ndarray | float):
        return "<traced>" if is_traced(value) else str(value)
    array = np.asarray(value)
    if array.size > 6:
        return f"<array {array.shape}>"
    return f"[{', '.join(map(show, array))}]" if array.ndim else f"{array:g}"
