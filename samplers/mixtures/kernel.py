"""The compiled kernel: Metropolis steps whose proposals come from a mixture.

BlackJAX's slice sampler spends several evaluations on a step and some steps on each dimension, and
its lanes wait for the slowest. Here every lane makes one evaluation in each step, and where the
mixture fits, a few steps forget the start in any number of dimensions.

A step picks the component that holds the point. A *turn* then changes the whitened direction by an
angle, and may draw a new radius or move to another component; that leaves the mixture invariant. A
*walk* is a plain normal step in the component's shape. A *glide* follows the gradient, for many
dimensions where the mixture fits badly: on a posterior it is a leapfrog trajectory, and under a
constraint it bounces along the likelihood's contour (Ludkin and Sherlock's hug, arXiv:1907.13570).
"""

import enum
import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from samplers.mixtures.mixture import Mixture, radial_log_density
from samplers.runtime.batching import Tile, row_at
from samplers.target import Density

SCALARS = 4


class Move(enum.IntEnum):
    WALK = 0
    TURN = 1  # At the same radius.
    REDRAW = 2  # A turn with a new radius.
    JUMP = 3  # The same, into any component.
    PLACE = 4  # Go to the point that the noise gives, whatever its density.
    DRAW = 5  # Go to an independent draw from the mixture, likewise.


class Outcome(enum.IntEnum):
    SKIPPED = 0  # Rejected without an evaluation.
    REJECTED = 1
    ACCEPTED = 2


class Rows(NamedTuple):
    """Points and what is known of them, along the last axis of one array."""

    array: np.ndarray

    @property
    def x(self) -> np.ndarray:
        return self.array[..., :-SCALARS]

    @property
    def log_prior(self) -> np.ndarray:
        return self.array[..., -4]

    @property
    def log_likelihood(self) -> np.ndarray:
        return self.array[..., -3]

    @property
    def log_density(self) -> np.ndarray:
        return self.log_prior + self.log_likelihood

    @property
    def log_proposal(self) -> np.ndarray:
        return self.array[..., -2]

    @property
    def outcome(self) -> np.ndarray:
        return self.array[..., -1]

    def take(self, index: Any) -> "Rows":
        return Rows(self.array[index])

    def flat(self) -> "Rows":
        return Rows(self.array.reshape(-1, self.array.shape[-1]))


class Goal(NamedTuple):
    """The density is the prior times the likelihood to a `power`, where that is above `level`."""

    steps: Any
    components: Any
    level: Any
    power: Any
    leaps: Any  # For each step: if any, every lane's walk is a glide of that many.


@dataclass(frozen=True)
class Kernel:
    """`together` lanes share a call to the likelihood. One alone skips what it need not evaluate,
    which it can tell if the prior is known to be `normal`. NaN is reported within `farthest`.
    """

    together: int
    normal: bool
    glides: bool
    farthest: float

    def __call__(self, density: Density, mixture: Mixture, goal: Goal) -> Tile:
        """`density` gives the log prior and the log likelihood. Inside, lanes are the last axis."""
        size = mixture.means.shape[1]
        edges = jnp.cumsum(mixture.weights)[:, None]

        def each(body: Callable[[Mixture, jax.Array, Any], Any], first: Any) -> Any:
            def step(k: jax.Array, carry: Any) -> Any:
                return body(jax.tree.map(lambda field: row_at(field, k), mixture), k, carry)

            return jax.lax.fori_loop(0, goal.components, step, first)

        def whiten(part: Mixture, x: jax.Array) -> jax.Array:
            return _product(part.whiteners, x - part.means[:, None])

        def log_terms(x: jax.Array) -> jax.Array:
            def put(part: Mixture, k: jax.Array, terms: jax.Array) -> jax.Array:
                term = radial_log_density(
                    jnp, jnp.square(whiten(part, x)).sum(axis=0), part.radii, size
                )
                return _put(terms, term + (jnp.log(part.weights) - part.log_volumes), k)

            return each(put, jnp.full((len(edges), x.shape[1]), -jnp.inf))

        def shares(terms: jax.Array) -> tuple[jax.Array, jax.Array]:
            """The log density of the mixture, and the running sum of the components' shares."""
            top = terms.max(axis=0)

            def add(_: Mixture, k: jax.Array, carry: Any) -> Any:
                total = carry[0] + jnp.exp(row_at(terms, k) - top)
                return total, _put(carry[1], total, k)

            total, sums = each(add, (jnp.zeros_like(top), jnp.full_like(terms, jnp.inf)))
            return top + jnp.log(total), sums / total

        def propose(
            x: jax.Array, own: jax.Array, noise: jax.Array, numbers: jax.Array
        ) -> jax.Array:
            move, scale, _, lot, side, fall, _ = numbers
            y = each(lambda part, k, y: jnp.where(own == k, whiten(part, x), y), x)
            drawn = jnp.minimum((edges < lot).sum(axis=0), goal.components - 1)
            chosen = jnp.where(move >= Move.JUMP, drawn, own)
            mode, inner, outer = mixture.radii[chosen].T
            length = jnp.sqrt(jnp.square(y).sum(axis=0)) + 1e-30
            radius = jnp.exp(mode + fall * jnp.where(side * (inner + outer) < inner, -inner, outer))
            turned = y * (jnp.sqrt(size * jnp.maximum(1 - scale**2, 0)) / length) + scale * noise
            turned *= jnp.where(move == Move.TURN, length, radius) * jax.lax.rsqrt(
                jnp.square(turned).sum(axis=0)
            )
            y = jnp.where(move == Move.WALK, y + scale * noise, turned)
            x = each(
                lambda part, k, x: jnp.where(
                    chosen == k, part.means[:, None] + _product(part.roots, y), x
                ),
                x,
            )
            return jnp.where(move == Move.PLACE, noise, x)

        def in_lanes(function: Callable[[jax.Array], Any], x: jax.Array) -> Any:
            if self.together < x.shape[1]:
                return jax.lax.map(function, x.T, batch_size=self.together)
            return jax.vmap(function, 1)(x)

        def glide(
            x: jax.Array, own: jax.Array, velocity: jax.Array, step: jax.Array, leaps: jax.Array
        ) -> Any:
            """The end, and the log of the factor by which the velocity has become likelier."""

            def by_root(columns: jax.Array, transposed: bool) -> jax.Array:
                def body(part: Mixture, k: jax.Array, done: jax.Array) -> jax.Array:
                    return jnp.where(
                        own == k, (part.roots.T if transposed else part.roots) @ columns, done
                    )

                return each(body, columns)

            def gradients(x: jax.Array) -> tuple[jax.Array, jax.Array]:
                return (
                    (-x, jax.grad(lambda x: density(x)[1])(x))
                    if self.normal
                    else jax.jacrev(density)(x)
                )

            def leap(index: jax.Array, carry: Any) -> Any:
                x, velocity = carry
                prior, pull = (
                    jnp.nan_to_num(g.T, posinf=0, neginf=0) for g in in_lanes(gradients, x)
                )
                kick, pull = (
                    step / 2 * by_root(prior + goal.power * pull, True),
                    by_root(pull, True),
                )
                across = ((velocity + kick) * pull).sum(axis=0) / (
                    jnp.square(pull).sum(axis=0) + 1e-30
                )
                velocity += 2 * kick - jnp.where(goal.power > 0, 0, 2 * across) * pull
                return x + jnp.where(index + 1 < leaps, step, step / 2) * by_root(
                    velocity, False
                ), velocity

            x, last = jax.lax.fori_loop(
                0, leaps, leap, (x + step / 2 * by_root(velocity, False), velocity)
            )
            return x, 0.5 * (jnp.square(velocity) - jnp.square(last)).sum(axis=0)

        def evaluate(x: jax.Array, needed: jax.Array) -> tuple[jax.Array, jax.Array]:
            def one(lane: tuple[jax.Array, jax.Array]) -> Any:
                return jax.lax.cond(lane[1], density, lambda x: (-jnp.inf + x[0] * 0,) * 2, lane[0])

            return jax.lax.map(one, (x.T, needed)) if self.together == 1 else in_lanes(density, x)

        def tile(lanes: tuple[jax.Array, jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
            first, noises, numbers = lanes[0].T, *(jnp.moveaxis(a, 0, -1) for a in lanes[1:])

            def step(index: jax.Array, carry: Any) -> Any:
                (x, prior, likelihood, terms, total, sums), history, suspect = carry
                move, _, lot, *_, threshold = row = row_at(numbers, index)
                own = jnp.minimum((sums < lot).sum(axis=0), goal.components - 1)
                noise, leaps = row_at(noises, index), row_at(goal.leaps, index)
                trial, ratio = jax.lax.cond(
                    leaps > 0,
                    lambda: glide(x, own, noise, row[1], leaps) if self.glides else (x, 0 * lot),
                    lambda: (propose(x, own, noise, row), 0 * lot),
                )
                new_terms = log_terms(trial)
                new_total, new_sums = shares(new_terms)
                mine = jnp.arange(len(edges))[:, None] == own
                ratio += total - new_total
                ratio += jnp.where(mine & (move == Move.WALK), new_terms - terms, 0).sum(axis=0)
                forced, needed = move >= Move.PLACE, jnp.ones_like(lot, bool)
                if self.normal and self.together == 1:
                    change = 0.5 * (jnp.square(x) - jnp.square(trial)).sum(axis=0)
                    needed = forced | (goal.power > 0) | (ratio + change > threshold)
                new_prior, new_likelihood = evaluate(trial, needed)
                ratio += new_prior - prior
                ratio += jnp.where(goal.power > 0, goal.power * (new_likelihood - likelihood), 0)
                sound = (new_likelihood < jnp.inf) & (new_prior < jnp.inf)
                odd = (
                    ~sound & (new_prior != -jnp.inf) & (jnp.abs(trial).max(axis=0) < self.farthest)
                )
                new_likelihood = jnp.where(sound & (new_prior > -jnp.inf), new_likelihood, -jnp.inf)
                new_prior = jnp.where(sound, new_prior, -jnp.inf)
                accepted = forced | ((ratio > threshold) & (new_likelihood > goal.level))
                now = jax.tree.map(
                    lambda new, old: jnp.where(accepted, new, old),
                    (trial, new_prior, new_likelihood, new_terms, new_total, new_sums),
                    (x, prior, likelihood, terms, total, sums),
                )
                scalars = jnp.stack([now[1], now[2], now[4], 1.0 * needed + accepted])
                history = _put(history, jnp.concatenate([now[0], scalars]), index)
                return now, history, jnp.where(odd, trial, suspect)

            x, terms = first[:size], log_terms(first[:size])
            start = (x, first[size], first[size + 1], terms, *shares(terms))
            history = jnp.zeros((len(noises), *first.shape))
            _, history, suspect = jax.lax.fori_loop(
                0, goal.steps, step, (start, history, x * jnp.nan)
            )
            return jnp.moveaxis(history, -1, 0), suspect.T

        return tile


def _product(matrix: Any, columns: jax.Array) -> jax.Array:
    """A call to a matrix library costs more than a few fused products."""
    if len(matrix) > 4:
        return matrix @ columns
    return functools.reduce(jnp.add, (matrix[:, [i]] * columns[i] for i in range(len(matrix))))


def _put(array: jax.Array, row: jax.Array, index: jax.Array) -> jax.Array:
    return jax.lax.dynamic_update_index_in_dim(array, row, index, 0, allow_negative_indices=False)
