"""The base of all results, and the warning that an invalid one gives."""

import sys
import warnings
from typing import Any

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


class Result:
    """An immutable answer with a verdict.

    Attributes
    ----------
    problem : str or None
        Why the result cannot be trusted, and what to do about it.
    """

    problem: str | None

    @property
    def valid(self) -> bool:
        """Whether every check passed."""
        return self.problem is None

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
