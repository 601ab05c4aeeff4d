"""Data as people have it, copied into trees of plain arrays."""

import numbers
from collections import OrderedDict
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from jaxstat.model.names import UnknownName, read_only
from jaxstat.model.tracing import Masked


def clean(data: Any, where: str = "data") -> Any:
    """A copy with native float64, int64 and bool arrays for leaves. Masked arrays become `Masked`.

    Tables become dicts of columns. Dicts keep their order, which JAX would sort.
    """
    if data is None:
        return None
    if isinstance(data, Mapping):
        columns = list(data)
    elif getattr(getattr(data, "dtype", None), "names", None):
        columns = list(data.dtype.names)
    else:
        columns = list(getattr(data, "columns", ()))
    if columns or isinstance(data, Mapping):
        return OrderedDict((key, clean(data[key], f"{where}[{key!r}]")) for key in columns)
    if isinstance(data, np.ma.MaskedArray) and data.mask.any():
        return Masked(as_array(data, where), np.array(data.mask))
    if type(data) in (list, tuple):
        return _clean_sequence(data, where)
    children, structure = jax.tree.flatten(data, is_leaf=lambda node: node is not data)
    if not jax.tree_util.treedef_is_leaf(structure):
        return jax.tree.unflatten(
            structure, [clean(c, f"{where}[{i}]") for i, c in enumerate(children)]
        )
    return as_array(data, where)


def _clean_sequence(items: list[Any] | tuple[Any, ...], where: str) -> Any:
    """Numbers make an array, and so does a list of like arrays. All else stays a container."""
    if all(item is None or isinstance(item, numbers.Number | np.generic) for item in items):
        return as_array(items, where)
    masked = isinstance(items, list) and any(map(np.ma.is_masked, items))
    if masked and all(isinstance(i, np.ndarray) and i.shape == items[0].shape for i in items):
        return clean(np.ma.stack(items), where)
    parts = [clean(item, f"{where}[{index}]") for index, item in enumerate(items)]
    if all(isinstance(part, np.ndarray) and part.shape == parts[0].shape for part in parts):
        alike = len({part.dtype for part in parts}) == 1
        nested = all(type(item) in (list, tuple) for item in items)
        if (alike or nested) if isinstance(items, list) else (alike and nested):
            return np.stack(parts)
    return type(items)(parts)


def as_array(value: Any, where: str) -> np.ndarray:
    """A copy of one array-like, in the type that keeps its arithmetic exact."""
    if isinstance(value, np.ma.MaskedArray) and value.mask.any():
        value = np.ma.filled(value.astype(float), np.nan)
    array = np.asarray(value)
    if array.dtype == object and hasattr(value, "to_numpy") and hasattr(value, "isna"):
        array = value.to_numpy(object, na_value=np.nan)
    if array.dtype == object and all(isinstance(x, numbers.Number | None) for x in array.flat):
        array = array.astype(float)
    kind = array.dtype.kind
    if kind == "u" and array.size and array.max() > np.iinfo(np.int64).max:
        kind = "f"
    types = {"b": bool, "i": np.int64, "u": np.int64, "f": np.float64, "c": np.complex128}
    if kind not in types:
        example = array.ravel()[:1].tolist()[0] if array.size else value
        raise TypeError(
            f"{where} holds {example!r}, which is not a number. Convert it to numbers, "
            "or leave it out and let your function close over it."
        )
    return np.array(array, dtype=types[kind], order="C")


def replaced(old: Any, new: Any, where: str = "data") -> Any:
    """Cleaned data `old` with the entries of `new` in place of its own."""
    if isinstance(old, dict) and isinstance(new, dict):
        if unknown := [key for key in new if key not in old]:
            raise UnknownName(unknown[0], old, f"entry of {where} named")
        return OrderedDict(
            (key, replaced(part, new[key], f"{where}[{key!r}]") if key in new else part)
            for key, part in old.items()
        )
    if isinstance(old, dict):
        raise TypeError(f"{where} is a dict, so give its new entries as a dict too.")
    if isinstance(old, tuple) and type(new) is tuple and len(old) == len(new):
        new = getattr(old, "_make", tuple)(new) if not isinstance(old, Masked) else new
    if len({jax.tree.structure(old), jax.tree.structure(new)}) > 1:
        return new
    # Whole numbers in place of floats must not need new compiled code.
    return jax.tree.map(
        lambda a, b: b.astype(float) if (a.dtype.kind, b.dtype.kind) == ("f", "i") else b, old, new
    )


def shown(data: Any) -> Any:
    """Cleaned data as a user would give them, but read-only."""

    def show(node: Any) -> Any:
        return (
            np.ma.array(node.values, mask=node.mask, copy=True)
            if isinstance(node, Masked)
            else read_only(node)
        )

    return jax.tree.map(show, data, is_leaf=lambda node: isinstance(node, Masked))


def nan_entries(data: Any) -> dict[int, str]:
    """For each leaf that holds NaN, by its position among the leaves: the first such place."""
    found = {}
    for position, (path, leaf) in enumerate(jax.tree.leaves_with_path(data)):
        if leaf.dtype.kind == "f" and (missing := np.isnan(leaf)).any():
            index = ", ".join(map(str, np.argwhere(missing)[0]))
            found[position] = f"data{jax.tree_util.keystr(path).removesuffix('.values')}" + (
                f"[{index}]" if index else ""
            )
    return found
