"""A traced function as a flat list of operations.

Holding the operations, not the function, makes a snapshot that later changes to globals cannot
touch. It also lets work that depends on the data alone be done once, outside an engine's loop,
which XLA does not do by itself.
"""

import itertools
import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

if TYPE_CHECKING:
    from jax.extend.core import JaxprEqn

# These cost nothing where they are used, but memory traffic if stored.
_FREE = frozenset({"broadcast_in_dim", "iota"})
# Their derivatives multiply by their operands, so a NaN there survives a weight of zero.
_NONLINEAR = frozenset(
    [
        "abs",
        "acos",
        "asin",
        "asinh",
        "atan",
        "atan2",
        "cbrt",
        "cos",
        "cosh",
        "custom_jvp_call",
        "digamma",
        "div",
        "dot_general",
        "erf",
        "erfc",
        "exp",
        "exp2",
        "expm1",
        "integer_pow",
        "lgamma",
        "log",
        "log1p",
        "logistic",
        "mul",
        "pow",
        "rsqrt",
        "sin",
        "sinh",
        "sqrt",
        "square",
        "tan",
        "tanh",
    ]
)
# Larger constants are passed as arguments: XLA would copy and fold them while compiling.
_LARGEST_EMBEDDED = 64

# JAX keeps the trace of any jitted function or loop body that it has met, with the old values of
# the globals that it read. A new value of this context misses all those caches.
_generation = jax.make_user_context(default_value=None)
_generations = itertools.count()


class _Step(NamedTuple):
    equation: "JaxprEqn"
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]


class Graph:
    """The operations of `function` on arguments shaped like `examples`.

    Values live in numbered slots. Nested `jit` calls are inlined, and repeated and unused
    operations dropped. With `afresh`, no earlier trace of anything that it calls is reused.
    """

    def __init__(self, function: Callable[..., Any], *examples: Any, afresh: bool = False) -> None:
        with _generation(next(_generations) if afresh else None):
            traced, self.result = jax.make_jaxpr(lambda *a: function(*a), return_shape=True)(
                *examples
            )
        self._slots = itertools.count()
        self._known: dict[Any, tuple[int, ...]] = {}
        self._constants: dict[int, Any] = {}
        self._steps: list[_Step] = []
        self._inputs = [next(self._slots) for _ in traced.in_avals]
        self._first = self._inputs[: len(jax.tree.leaves(examples[0]))]
        self._outputs = self._inline(traced, self._inputs)
        self._steps = _needed(self._steps, set(self._outputs))
        del self._known

    def __call__(self, *arguments: Any) -> Any:
        """Replay the operations."""
        values = self._constants | dict(zip(self._inputs, jax.tree.leaves(arguments), strict=True))
        return self._finish(self._steps, values)

    def large_constants(self) -> dict[int, Any]:
        """The arrays that the function closed over, for `bind`."""
        return {slot: c for slot, c in self._constants.items() if np.size(c) > _LARGEST_EMBEDDED}

    def inputs_in_use(self) -> list[bool]:
        """For each leaf of the arguments, whether the result depends on its values."""
        used = set(self._outputs).union(*(step.inputs for step in self._steps))
        return [slot in used for slot in self._inputs]

    def fingerprint(self, labels: Sequence[Hashable]) -> Hashable:
        """Equal for graphs that do the same to the leaves of the same labels."""
        names: dict[int, Hashable] = dict(zip(self._inputs, labels, strict=True))
        for slot, constant in self._constants.items():
            array = np.asarray(constant)
            names[slot] = (array.dtype, array.shape, array.tobytes())
        steps = []
        for number, (equation, inputs, outputs) in enumerate(self._steps):
            steps.append((equation.primitive, str(equation.params), *(names[s] for s in inputs)))
            names.update((slot, (number, i)) for i, slot in enumerate(outputs))
        return tuple(steps), jax.tree.structure(self.result), *(names[s] for s in self._outputs)

    def bind(
        self, constants: dict[int, Any], *rest: Any, guard_nan: bool = False
    ) -> Callable[[Any], Any]:
        """Do all that does not depend on the first argument; return the function of it.

        With `guard_nan`, NaN that does not reach the value does not reach the gradient either.
        """
        others = self._inputs[len(self._first) :]
        ready = self._constants | constants | dict(zip(others, jax.tree.leaves(rest), strict=True))
        fixed, varying = self._split()
        _run(fixed, ready)
        steps = _needed(
            [s for s in fixed if s.equation.primitive.name in _FREE] + varying, set(self._outputs)
        )
        return lambda x: self._finish(
            steps, ready | dict(zip(self._first, jax.tree.leaves(x), strict=True)), guard_nan
        )

    def cost(self) -> tuple[int, int]:
        """Numbers written, and numbers read, by the work that depends on the first argument."""
        return _cost(step.equation for step in self._split()[1])

    @property
    def calls_out(self) -> bool:
        """Whether it has a callback that declares its work, and so takes whole batches."""
        return any(_declared_work(step.equation) for step in self._steps)

    def _split(self) -> tuple[list[_Step], list[_Step]]:
        dependent = set(self._first)
        fixed, varying = [], []
        for step in self._steps:
            if step.equation.effects or not dependent.isdisjoint(step.inputs):
                dependent.update(step.outputs)
                varying.append(step)
            else:
                fixed.append(step)
        return fixed, varying

    def _finish(self, steps: list[_Step], values: dict[int, Any], guard_nan: bool = False) -> Any:
        _run(steps, values, guard_nan)
        return jax.tree.unflatten(
            jax.tree.structure(self.result), [values[s] for s in self._outputs]
        )

    def _constant(self, value: Any) -> int:
        slot = next(self._slots)
        mutable = isinstance(value, np.ndarray) and value.ndim > 0
        self._constants[slot] = np.array(value) if mutable else value
        return slot

    def _inline(self, traced: Any, inputs: Sequence[int]) -> tuple[int, ...]:
        from jax.extend.core import Literal

        jaxpr = traced.jaxpr
        slots = dict(zip(jaxpr.invars, inputs, strict=True))
        slots.update(zip(jaxpr.constvars, map(self._constant, traced.consts), strict=True))

        def read(atom: Any) -> int:
            if not isinstance(atom, Literal):
                return slots[atom]
            key = (atom.aval, np.asarray(atom.val).tobytes())
            return self._known.setdefault(key, (self._constant(atom.val),))[0]

        for equation in jaxpr.eqns:
            operands = tuple(map(read, equation.invars))
            if equation.primitive.name == "jit":
                results = self._inline(equation.params["jaxpr"], operands)
            else:
                results = self._append(equation, operands)
            slots.update(zip(equation.outvars, results, strict=True))
        return tuple(map(read, jaxpr.outvars))

    def _append(self, equation: "JaxprEqn", operands: tuple[int, ...]) -> tuple[int, ...]:
        key = (equation.primitive, operands, _hashable(tuple(equation.params.items())))
        if equation.effects or key not in self._known:
            self._known[key] = tuple(next(self._slots) for _ in equation.outvars)
            self._steps.append(_Step(equation, operands, self._known[key]))
        return self._known[key]


def _hashable(value: Any) -> Hashable:
    """The value, or something that equals nothing else."""
    try:
        hash(value)
    except TypeError:
        return object()
    return value


def _needed(steps: list[_Step], wanted: set[int]) -> list[_Step]:
    kept = []
    for step in reversed(steps):
        if step.equation.effects or not wanted.isdisjoint(step.outputs):
            wanted.update(step.inputs)
            kept.append(step)
    return kept[::-1]


def _run(steps: list[_Step], values: dict[int, Any], guard_nan: bool = False) -> None:
    for equation, inputs, outputs in steps:
        apply = _apply_guarded if guard_nan and equation.primitive.name in _NONLINEAR else _apply
        values.update(zip(outputs, apply(equation, [values[slot] for slot in inputs]), strict=True))


def _apply(equation: "JaxprEqn", operands: list[Any]) -> list[Any]:
    primitive = equation.primitive
    if primitive.name.startswith("custom_"):  # Their rules may index an operand with a tracer.
        operands = [jnp.asarray(o) if isinstance(o, np.ndarray) else o for o in operands]
    result = primitive.bind(*operands, **primitive.get_bind_params(equation.params))
    return result if primitive.multiple_results else [result]


def _apply_guarded(equation: "JaxprEqn", operands: list[Any]) -> list[Any]:
    """The same values, with derivatives taken where a harmless number stands for each NaN."""
    plain = _apply(equation, jax.lax.stop_gradient(operands))
    filled = [
        jnp.where(jnp.isnan(o), 0.5, o) if jnp.result_type(o).kind == "f" else o for o in operands
    ]
    return [
        jnp.where(jnp.isnan(a), a, b) for a, b in zip(plain, _apply(equation, filled), strict=True)
    ]


def _declared_work(equation: "JaxprEqn") -> int:
    """What a callback says, as its attribute `work`, that it reads for each number it returns."""
    return getattr(getattr(equation.params.get("callback"), "callback_func", None), "work", 0)


def _cost(equations: Iterable["JaxprEqn"]) -> tuple[int, int]:
    from jax.extend.core import jaxprs_in_params

    def size(variables: Iterable[Any]) -> int:
        return sum(math.prod(getattr(variable.aval, "shape", ())) for variable in variables)

    written = read = 0
    for equation in equations:
        written += size(equation.outvars)
        read += size(equation.invars) + size(equation.outvars) * _declared_work(equation)
        for inner in jaxprs_in_params(equation.params):
            inner_written, inner_read = _cost(inner.eqns)
            repeats = equation.params.get("length", 1)
            written += repeats * inner_written
            read += repeats * inner_read
    return written, read
