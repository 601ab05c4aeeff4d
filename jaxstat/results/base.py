"""The base of all results, and the warning that an invalid one gives."""

import os
import sys
import warnings
from collections.abc import Mapping
from functools import cached_property
from typing import Any, ClassVar, Self

from jaxstat.model import Model
from jaxstat.model.fingerprint import Fingerprint, fingerprint
from jaxstat.results.table import Table


class JaxstatWarning(UserWarning):
    """A result cannot be trusted. The message names the cause and the remedy."""


def warn(message: str) -> None:
    """Warn from the user's own line, however deep in the library this is called."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(
        ("jaxstat.", "functools")
    ):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, JaxstatWarning, stacklevel=level)


def warned(result: Any) -> Any:
    """The result, after the one warning that it gives if it is not valid."""
    if result.problem:
        warn(result.problem)
    return result


class Result:
    """An immutable answer with a verdict.

    Attributes
    ----------
    problem : str or None
        Why the result cannot be trusted, and what to do about it.
    model : Model or None
        None if the result was loaded without one.
    """

    problem: str | None
    model: Any
    # The attributes that a file holds, where they are named without any leading underscore.
    _stored: ClassVar[tuple[str, ...]] = ("problem", "_fingerprint")

    def __init_subclass__(cls) -> None:
        cls._stored = tuple(
            dict.fromkeys(name for base in cls.__mro__ for name in vars(base).get("_stored", ()))
        )

    @property
    def valid(self) -> bool:
        """Whether every check passed."""
        return self.problem is None

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the result to exactly this path, for `js.load`. The file is a NumPy `.npz`."""
        from jaxstat.results.storage import save

        save(self, path)

    def plot(self, ax: Any = None) -> Any:
        """Draw the result, and return the matplotlib axes."""
        raise NotImplementedError

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"A {type(self).__name__} is read-only.")

    def __repr__(self) -> str:
        return self._table().text()

    def _repr_html_(self) -> str:
        return self._table().html()

    def _set(self, **fields: Any) -> None:
        vars(self).update(fields)

    def _table(self) -> Table:
        raise NotImplementedError

    def _needed_model(self, purpose: str) -> Model:
        if self.model is None:
            raise ValueError(
                f"{purpose} needs the model, which a file does not hold. Use js.load(path, model)."
            )
        return self.model

    @property
    def _anchor(self) -> Mapping[str, Any] | None:
        """A point that is typical of the answer."""
        return None

    @cached_property
    def _fingerprint(self) -> Fingerprint:
        return fingerprint(self.model, self._anchor)

    def _fields(self) -> dict[str, Any]:
        return {name.lstrip("_"): getattr(self, name) for name in self._stored}

    @classmethod
    def _restored(cls, fields: dict[str, Any]) -> Self:
        result = cls.__new__(cls)
        result._set(model=None, **{name: fields[name.lstrip("_")] for name in cls._stored})
        return result
