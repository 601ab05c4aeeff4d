"""Names of parameters and of their elements, such as ``theta[3]``."""

import difflib
import math
import re
from collections.abc import Iterable, Mapping
from typing import Any, NoReturn

import jax
import numpy as np

Shape = tuple[int, ...]

_ELEMENT = re.compile(r"(.+)\[\s*(\d+(?:\s*,\s*\d+)*)\s*\]", re.DOTALL)


class UnknownName(ValueError, KeyError):
    """A name that is not among those on offer."""

    def __init__(self, name: Any, known: Iterable[Any], what: str = "parameter") -> None:
        super().__init__(f"There is no {what} {name!r}. {suggestion(name, known)}")

    __str__ = ValueError.__str__


def suggestion(name: Any, known: Iterable[Any]) -> str:
    """A sentence that offers the closest name, or else lists them."""
    names = [str(each) for each in known]
    if close := difflib.get_close_matches(str(name), names, n=1):
        return f"Did you mean {close[0]!r}?"
    return f"Choose from {listing(names)}."


def listing(names: Iterable[str], most: int = 8) -> str:
    """Names in quotes, cut short if there are many."""
    shown = [repr(name) for name in names]
    more = f" and {len(shown) - most} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + more


def label(name: str, shape: Shape, position: int) -> str:
    """The name of one element, by its position in C order."""
    return f"{name}[{','.join(map(str, np.unravel_index(position, shape)))}]" if shape else name


def parse(name: str, shapes: Mapping[str, Shape]) -> tuple[str, Shape]:
    """The parameter that a name refers to, and the index into it, which may be empty."""
    if name in shapes:
        return name, ()
    match = _ELEMENT.fullmatch(name) if isinstance(name, str) else None
    if match is None or match[1] not in shapes:
        raise UnknownName(name, shapes)
    index, shape = tuple(map(int, match[2].split(","))), shapes[match[1]]
    if len(index) > len(shape) or any(i >= n for i, n in zip(index, shape, strict=False)):
        last = label(match[1], shape, math.prod(shape) - 1)
        raise UnknownName(name, [last], f"element of {match[1]!r}, whose shape is {shape}, named")
    return match[1], index


class ReadOnlyDict(dict[Any, Any]):
    """A dict that is part of a result."""

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError("Results are read-only. Take a copy with dict(...) to change it.")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse


@jax.tree_util.register_pytree_node_class
class Named(ReadOnlyDict):
    """A read-only dict of arrays that also answers to the names of their elements.

    The first `leading` axes, such as chain and draw, come before an element's index.
    """

    def __init__(self, arrays: Mapping[str, Any], leading: int = 0) -> None:
        super().__init__({name: read_only(array) for name, array in arrays.items()})
        self._leading = leading

    def __missing__(self, name: str) -> Any:
        shapes = {key: np.shape(array)[self._leading :] for key, array in self.items()}
        key, index = parse(name, shapes)
        return read_only(self[key][(slice(None),) * self._leading + index])

    def __reduce__(self) -> tuple[Any, ...]:
        return Named, (dict(self), self._leading)

    def tree_flatten(self) -> tuple[list[Any], tuple[str, ...]]:
        return list(self.values()), tuple(self)

    @staticmethod
    def tree_unflatten(names: tuple[str, ...], arrays: Any) -> dict[str, Any]:
        return dict(zip(names, arrays, strict=True))


def read_only(array: Any) -> Any:
    """A view that cannot be written to; for a single number, a Python one."""
    view = np.asarray(array).view()
    view.flags.writeable = False
    return view if view.ndim else view.item()
