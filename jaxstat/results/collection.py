"""Several results of one call, by name."""

import html
from collections.abc import Mapping
from typing import Any

from jaxstat.model import Model
from jaxstat.model.names import ReadOnlyDict, UnknownName
from jaxstat.results.base import Result


class Results(ReadOnlyDict, Result):
    """A read-only dict of results, which prints, plots and saves as one."""

    def __init__(self, model: Model, results: Mapping[Any, Result]) -> None:
        super().__init__(results)
        problems = [(key, result.problem) for key, result in self.items() if result.problem]
        shared = len(problems) == len(self) and len({problem for _, problem in problems}) == 1
        problem = problems and (problems[0][1] if shared else "For {!r}: {}".format(*problems[0]))
        self._set(model=model, problem=problem or None)

    def __missing__(self, key: Any) -> Any:
        raise UnknownName(key, self, "result for")

    def __repr__(self) -> str:
        return "\n\n".join(f"[{key}] {result!r}" for key, result in self.items())

    def _repr_html_(self) -> str:
        heading = '<h4 class="tex2jax_ignore mathjax_ignore">{}</h4>'
        return "".join(
            heading.format(html.escape(str(key))) + result._repr_html_()
            for key, result in self.items()
        )

    def plot(self, ax: Any = None) -> Any:
        """Each result in a panel of its own. Returns the array of axes."""
        from jaxstat.plots.panels import plot_each

        return plot_each(self, ax)

    def _fields(self) -> dict[str, Any]:
        return super()._fields() | {"members": dict(self)}

    @classmethod
    def _restored(cls, fields: dict[str, Any]) -> "Results":
        members, results = fields.pop("members"), super()._restored(fields)
        dict.update(results, members)
        return results
