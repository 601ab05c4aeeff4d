"""The user's chains, in whichever form they came."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from jaxstat.model.elements import Elements
from jaxstat.model.entries import Entry
from jaxstat.model.names import Named, read_only
from jaxstat.results import Result
from samplers.diagnostics.columns import Statistic, measure

UNNAMED = "x"
_FORMS = "Give an array shaped (chain, draw, ...), a dict of them, or a posterior that has chains."


class Source(NamedTuple):
    """Chains by name, their elements, and whether they came as one bare array."""

    chains: Named
    elements: Elements
    bare: bool

    @classmethod
    def of(cls, given: Any) -> "Source":
        if isinstance(given, Result) and not hasattr(given, "chains"):
            raise TypeError(f"A {type(given).__name__} has no chains. {_FORMS}")
        chains = getattr(given, "chains", given) if not hasattr(given, "columns") else dict(given)
        bare = not isinstance(chains, Mapping)
        named = {UNNAMED: chains} if bare else chains
        arrays = {str(k): _array(v, "chains" if bare else repr(k)) for k, v in named.items()}
        if not arrays:
            raise ValueError(f"There are no chains in the dict. {_FORMS}")
        if len(shapes := {array.shape[:2]: name for name, array in arrays.items()}) > 1:
            found = " but ".join(f"{shape} for {name!r}" for shape, name in shapes.items())
            raise ValueError(f"(chain, draw) is {found}. Cut them to one shape.")
        elements = getattr(given, "_elements", None) or Elements(
            {name: Entry(None, array.shape[2:]) for name, array in arrays.items()}
        )
        return cls(Named(arrays, 2), elements, bare)

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of chains and of draws."""
        return next(iter(self.chains.values())).shape[:2]

    def measure(self, *statistics: Statistic) -> list[np.ndarray]:
        """Each statistic, with the free elements along its last axis."""
        parts = [
            [values[..., self.elements.positions[name] >= 0] for values in measure(x, *statistics)]
            for name, x in self.chains.items()
        ]
        return [np.concatenate(values, axis=-1) for values in zip(*parts, strict=True)]

    def answer(self, flat: np.ndarray) -> Any:
        """Values of the free elements, in the form that the chains came in."""
        named = self.elements.unflatten(flat, fill=True if flat.dtype == bool else np.nan)
        return read_only(named[UNNAMED]) if self.bare else named


def _array(values: Any, what: str) -> np.ndarray:
    if np.ma.is_masked(values):
        raise ValueError(f"Some draws of {what} are masked. Cut every chain to the draws it has.")
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ValueError(f"The lengths in {what} differ. Cut the chains to one length.") from error
    if array.dtype.kind not in "biuf" or not array.ndim:
        kind = array.dtype if array.ndim else type(values).__name__
        raise TypeError(f"The draws of {what} must be real numbers, not {kind}. {_FORMS}")
    array = np.atleast_2d(array)
    if array.shape[1] < 4 or not array.size:
        raise ValueError(
            f"The shape of {what} is {array.shape}, but must be (chain, draw, ...) with 4 or more "
            "draws. For one chain of several parameters, give draws[None]."
        )
    return array
