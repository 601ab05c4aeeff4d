"""Users' functions, traced once, with JAX's errors put in plain words."""

from collections.abc import Callable, Hashable
from typing import Any

import jax

from jaxstat.model.names import UnknownName, suggestion
from jaxstat.model.tracing import Mode, Notes, tracing
from samplers.runtime.graph import Graph

_CAUSES: dict[type[Exception], str] = {
    jax.errors.TracerArrayConversionError: (
        "hands a parameter or data to NumPy or SciPy, which JAX cannot follow. Use jax.numpy "
        "(jnp.exp, not np.exp) and jax.scipy, and index a NumPy array as jnp.asarray(array)[index]"
    ),
    jax.errors.TracerBoolConversionError: (
        "branches on a parameter or data with `if`, `while`, `and`, `or`, `min` or `max`. "
        "Use jnp.where(condition, a, b), with & and | to join conditions"
    ),
    jax.errors.NonConcreteBooleanIndexError: (
        "selects with a boolean mask, which makes an array of unknown length. "
        "Use jnp.where(mask, terms, 0), or select before building the model"
    ),
    jax.errors.TracerIntegerConversionError: (
        "uses a parameter or data as a length or a Python index. "
        "Take lengths from array shapes, or let the function close over the number"
    ),
    jax.errors.ConcretizationTypeError: (
        "needs a parameter or data as a plain Python number, as float(), int() and the math "
        "module do. Use jax.numpy functions, and take lengths from array shapes"
    ),
}
UNTRACEABLE = tuple(_CAUSES)
_PLAIN = Mode()
_MOST_TRACES = 64


def signature(tree: Any) -> tuple[Any, ...]:
    """What decides whether a trace, or compiled code, can be used again."""
    leaves, structure = jax.tree.flatten(tree)
    return structure, *((leaf.shape, leaf.dtype.kind) for leaf in leaves)


class Snapshot:
    """A function as it was when first called with arguments of these shapes.

    With `takes_data`, its last argument is a model's data. `otherwise` ends the message for a
    function that cannot be traced.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        title: str,
        takes_data: bool = False,
        otherwise: str = "",
    ) -> None:
        if not callable(function):
            raise TypeError(f"{title} must be a function, not {function!r}.")
        self._function, self.title, self._takes_data = function, title, takes_data
        self._otherwise = otherwise
        self._traces: dict[Hashable, tuple[Graph, Notes]] = {}

    def __call__(self, *arguments: Any) -> Any:
        return self.graph(*arguments)(*arguments)

    def result(self, *arguments: Any) -> Any:
        """The shapes of what the function returns."""
        return self.graph(*arguments).result

    def require_scalar(self, *arguments: Any) -> None:
        """Trace the function, and refuse it unless it returns one real number."""
        result = self.result(*arguments)
        if not isinstance(result, jax.ShapeDtypeStruct):
            got = "nothing" if result is None else f"a {type(result).__name__}"
            raise TypeError(f"{self.title} must return a scalar, but returns {got}.")
        if result.shape:
            raise ValueError(
                f"{self.title} must return a scalar, but returns an array of shape "
                f"{result.shape}. Add up its terms with .sum()."
            )
        if result.dtype.kind not in "fi":
            raise TypeError(
                f"{self.title} must return a real scalar, but returns {result.dtype}. "
                "For a condition, return jnp.where(allowed, 0.0, -jnp.inf)."
            )

    def graph(self, *arguments: Any, mode: Mode = _PLAIN) -> Graph:
        """The operations of the function on arguments of these shapes."""
        graph, notes = self._trace(arguments, _PLAIN)
        mode = Mode(mode.refinement * notes.integrates, mode.sandwich and notes.weighted)
        return graph if mode == _PLAIN else self._trace(arguments, mode)[0]

    def notes(self, *arguments: Any) -> Notes:
        """What the distributions inside the function reported."""
        return self._trace(arguments, _PLAIN)[1]

    def fingerprint(self, *arguments: Any) -> Hashable:
        """Equal for functions that do the same to the entries of the same names."""
        paths = [jax.tree_util.keystr(path) for path, _ in jax.tree.leaves_with_path(arguments)]
        return self.graph(*arguments).fingerprint(paths)

    def data_in_use(self, *arguments: Any) -> set[Any]:
        """The keys of the data whose values the result depends on."""
        keys = [path[0].key for path, _ in jax.tree.leaves_with_path(arguments[-1])]
        used = self.graph(*arguments).inputs_in_use()[::-1]
        return {key for key, is_used in zip(keys[::-1], used, strict=False) if is_used}

    def _trace(self, arguments: tuple[Any, ...], mode: Mode) -> tuple[Graph, Notes]:
        key = (signature(arguments), mode)
        if key not in self._traces:
            if len(self._traces) >= _MOST_TRACES:  # The first, made with the model, stays.
                del self._traces[list(self._traces)[1]]
            shapes = jax.tree.map(lambda a: jax.ShapeDtypeStruct(a.shape, a.dtype), arguments)
            try:
                with tracing(mode) as trace:

                    def function(*given: Any) -> Any:
                        last = trace.unmask(given[-1]) if self._takes_data else given[-1]
                        return self._function(*given[:-1], last)

                    self._traces[key] = Graph(function, *shapes, afresh=True), trace.notes
            except UNTRACEABLE as error:
                cause = next(text for kind, text in _CAUSES.items() if isinstance(error, kind))
                raise TypeError(f"{self.title} {cause}.{self._otherwise}") from error
            except TypeError as error:
                if "Indexer must have integer" in str(error):
                    error.add_note(
                        "Parameters are floats, fixed ones too, unless they are js.Categorical "
                        "with whole values. Put a constant index in the data."
                    )
                raise
            except UnknownName:
                raise
            except KeyError as error:
                raise self._unknown_key(error, arguments) from error
        return self._traces[key]

    def _unknown_key(self, error: KeyError, arguments: tuple[Any, ...]) -> ValueError:
        known = [key for argument in arguments if isinstance(argument, dict) for key in argument]
        key = error.args[0] if error.args else None
        return ValueError(
            f"{self.title} asks for {key!r}, which is not among the parameters"
            f"{' or data' if len(arguments) > 1 else ''} that it is given. {suggestion(key, known)}"
        )
