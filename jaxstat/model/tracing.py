"""What a model and the distributions in a user's function tell each other during a trace."""

import contextlib
import dataclasses
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any, NamedTuple

import jax
import numpy as np

FINEST = 4  # The refinement that quadrature is checked against.


class Mode(NamedTuple):
    """A variant of a likelihood.

    `refinement` sets the fineness of quadrature. With `sandwich`, weighted events give a term
    whose Hessian is the variance of their score.
    """

    refinement: int = 0
    sandwich: bool = False


class Masked(NamedTuple):
    """A masked array in a model's data. Its masked values are NaN."""

    values: Any
    mask: Any


class Window(NamedTuple):
    """The bounds of some events, and their position and that of any weights among the leaves."""

    values: int
    weights: int | None
    low: np.ndarray
    high: np.ndarray


@dataclasses.dataclass
class Notes:
    """What was seen in a trace."""

    integrates: bool = False
    weighted: bool = False
    external: bool = False  # Whether it calls a function that is not JAX.
    windows: list[Window] = dataclasses.field(default_factory=list)


@dataclasses.dataclass
class Tracing:
    """The trace in progress. It knows the arrays of the data by their identity."""

    mode: Mode
    notes: Notes = dataclasses.field(default_factory=Notes)
    masks: dict[int, Any] = dataclasses.field(default_factory=dict)
    positions: dict[int, int] = dataclasses.field(default_factory=dict)

    def unmask(self, data: Any) -> Any:
        """The data as a user's function gets them, with plain arrays for masked ones."""
        self.positions = {id(leaf): i for i, leaf in enumerate(jax.tree.leaves(data))}

        def plain(node: Any) -> Any:
            if isinstance(node, Masked):
                self.masks[id(node.values)] = node.mask
                return node.values
            return node

        return jax.tree.map(plain, data, is_leaf=lambda node: isinstance(node, Masked))


_current: ContextVar[Tracing | None] = ContextVar("tracing", default=None)


def current() -> Tracing:
    """The trace in progress. Outside a model nothing checks quadrature, so it is the finest."""
    return _current.get() or Tracing(Mode(FINEST))


@contextlib.contextmanager
def tracing(mode: Mode) -> Iterator[Tracing]:
    """Begin a trace."""
    token = _current.set(Tracing(mode))
    try:
        yield current()
    finally:
        _current.reset(token)
