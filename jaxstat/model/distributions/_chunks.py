"""Sums over very many events.

Reverse-mode differentiation stores several arrays as long as the data, and on a CPU their traffic
through memory costs more than the arithmetic. Taking value and gradient together, one cache-sized
chunk at a time, stores none.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

_CHUNK = 4096
_FEWEST_CHUNKS = 16


def sum_in_chunks(terms: Callable[..., Array], *columns: Array | None) -> Array:
    """``terms(*columns).sum()``, where each term depends on one row of the columns."""
    rows = len(jax.tree.leaves(columns)[0])
    if rows < _FEWEST_CHUNKS * _CHUNK or jax.default_backend() != "cpu":
        return terms(*columns).sum()
    whole = rows - rows % _CHUNK
    chunks = jax.tree.map(lambda c: jnp.reshape(c[:whole], (-1, _CHUNK, *c.shape[1:])), columns)
    example = jax.tree.map(lambda chunk: chunk[0], chunks)
    # What `terms` closes over, the parameters among it, must become arguments.
    traced = jax.make_jaxpr(lambda chunk: terms(*chunk).sum())(example)

    def one(closed: list[Any], chunk: Any) -> Array:
        return jax.core.eval_jaxpr(traced.jaxpr, closed, *jax.tree.leaves(chunk))[0]

    def add_up(function: Callable[[Any], Any], chunks: Any) -> Any:
        first = jax.eval_shape(function, jax.tree.map(lambda chunk: chunk[0], chunks))

        def add(sums: Any, chunk: Any) -> tuple[Any, None]:
            return jax.tree.map(jnp.add, sums, function(chunk)), None

        return jax.lax.scan(add, jax.tree.map(jnp.zeros_like, first), chunks)[0]

    @jax.custom_jvp
    def total(closed: list[Any], chunks: Any) -> Array:
        return add_up(lambda chunk: one(closed, chunk), chunks)

    def derivative(primals: Any, tangents: Any) -> tuple[Array, Array]:
        (closed, chunks), zero = primals, jax.custom_derivatives.SymbolicZero
        if not all(isinstance(tangent, zero) for tangent in jax.tree.leaves(tangents[1])):
            # The events themselves move with the parameters.
            dense = jax.tree.map(jax.custom_derivatives.zero_from_primal, primals)
            dense = jax.tree.map(
                lambda t, d: d if isinstance(t, zero) else t, tuple(tangents), tuple(dense)
            )
            return jax.jvp(total.fun, tuple(primals), dense)
        moving = {i: closed[i] for i, t in enumerate(tangents[0]) if not isinstance(t, zero)}
        both = jax.value_and_grad(
            lambda some, c: one([some.get(i, x) for i, x in enumerate(closed)], c)
        )
        value, gradients = add_up(lambda chunk: both(moving, chunk), chunks)
        return value, sum(((gradients[i] * tangents[0][i]).sum() for i in moving), jnp.zeros(()))

    total.defjvp(derivative, symbolic_zeros=True)
    rest = terms(*jax.tree.map(lambda c: c[whole:], columns)).sum() if whole < rows else 0
    return total(list(traced.consts), chunks) + rest
