"""What all distributions share: pytree behaviour, shapes, and the guards around each formula.

A family declares its arguments and supplies bare formulas as underscore methods. The public
methods convert the input, deal with points outside the support and with invalid arguments, and
are compiled whole, so that a call outside ``jit`` costs one compilation.
"""

import math
from functools import partial
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxstat.model import tracing

from . import _special as special
from ._arguments import (
    Argument,
    Shape,
    Size,
    Values,
    as_real,
    as_shape,
    checked,
    common_shape,
    namespace,
    show,
)


class Distribution:
    """A probability distribution, and a pytree whose leaves are its numeric arguments.

    Attributes
    ----------
    event_ndim : int
        The number of trailing axes that make up one event: 1 if multivariate, otherwise 0.
    discrete, periodic, flat : bool
        Whether it describes counts, wraps round at its bounds, or has a constant density.
    """

    event_ndim: ClassVar[int] = 0
    discrete: ClassVar[bool] = False
    flat: ClassVar[bool] = False
    periodic: bool = False
    size: Shape

    _arguments: ClassVar[dict[str, Argument]] = {}  # By the attribute that holds each.
    _derived: ClassVar[tuple[str, ...]] = ()  # Further attributes that hold leaves.
    _static: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls) -> None:
        jax.tree_util.register_pytree_node(cls, cls._flatten, cls._unflatten)

    def __init__(self, *values: Values, size: Size = None) -> None:
        for (attribute, argument), value in zip(self._arguments.items(), values, strict=True):
            setattr(self, attribute, checked(type(self).__name__, argument, value))
        self._set_size(size)

    def _set_size(self, size: Size) -> None:
        self.size = as_shape(size)
        shape = common_shape(type(self).__name__, **self._batch_shapes())
        if self.size and shape != self.size:
            raise ValueError(
                f"{type(self).__name__}: size is {self.size}, too small for the arguments. "
                f"Leave size out, or pass size={shape}."
            )

    def _flatten(self) -> tuple[list[Any], tuple[Any, ...]]:
        leaves = [getattr(self, name) for name in (*self._arguments, *self._derived)]
        return leaves, tuple(getattr(self, name) for name in ("size", *self._static))

    @classmethod
    def _unflatten(cls, static: tuple[Any, ...], leaves: Any) -> Self:
        self = object.__new__(cls)
        names = (*cls._arguments, *cls._derived, "size", *cls._static)
        vars(self).update(zip(names, (*leaves, *static), strict=True))
        return self

    def _batch_shapes(self) -> dict[str, Shape]:
        shapes = {}
        for attribute, (name, _, ndim) in self._arguments.items():
            shape = np.shape(getattr(self, attribute))
            shapes[name] = shape[: len(shape) - ndim]
        return shapes | ({"size": self.size} if self.size else {})

    @property
    def _batch_shape(self) -> Shape:
        return np.broadcast_shapes(*self._batch_shapes().values())

    @property
    def shape(self) -> Shape:
        """The shape of one draw."""
        return self._batch_shape

    @property
    def support(self) -> tuple[Values, Values]:
        """The least and greatest values, both included. A constant end is a Python float."""
        return -math.inf, math.inf

    @property
    def landmarks(self) -> tuple[Values, Values, Values]:
        """Rough 16%, 50% and 84% points, strictly inside the support. Not defined for counts."""
        lower, middle, upper = map(self._full, self._landmarks())
        return lower, middle, upper

    @property
    def mean(self) -> Values:
        """The expected value: infinite or NaN if the tails are too heavy for one."""
        return self._full(self._moments()[0])

    @property
    def sd(self) -> Values:
        """The standard deviation of each element."""
        return self._full(self._moments()[1])

    @property
    def mode(self) -> Values:
        """A point of highest density."""
        return self._full(self._mode())

    def log_prob(self, x: Values) -> Array:
        """Return the log density or log probability of each event in `x`.

        It is −inf outside the support, and NaN where `x` is NaN or an argument is invalid.
        It is 0 for the masked entries of a model's data.
        """
        mask, x = tracing.current().masks.get(id(x)), self._input(x, "x")
        if mask is None:
            return self._guarded_log_prob(x)
        terms = self._guarded_log_prob(jnp.where(mask, self._placeholder(), x))
        if self.event_ndim:  # Part of a vector cannot be left out.
            terms, mask = jnp.where(mask.any(axis=-1), jnp.nan, terms), mask.all(axis=-1)
        return jnp.where(mask, 0.0, terms)

    def sample(self, key: Array, size: Size = ()) -> Array:
        """Draw with a JAX key. The result holds floats and has shape ``size + self.shape``."""
        return self._guarded_sample(key, as_shape(size) + self.shape)

    def sample_shaped(self, key: Array, shape: Shape) -> Array:
        """Draw an array of a shape to which this distribution's broadcasts."""
        return self._guarded_sample(key, shape)

    def draw(self, rng: np.random.Generator, shape: Shape) -> np.ndarray:
        """`sample_shaped` with a NumPy generator. Families that NumPy draws faster use its own."""
        draws = np.asarray(self.sample_shaped(jax.random.key(rng.integers(2**31)), shape))
        if np.isnan(draws).all():
            raise ValueError("its arguments are invalid")
        return draws

    def __repr__(self) -> str:
        parts = [f"{name}={show(value)}" for name, value in self._shown().items()]
        parts += [f"size={self.size}"] if self.size else []
        return f"{type(self).__name__}({', '.join(parts)})"

    def _shown(self) -> dict[str, Any]:
        return {arg.name: getattr(self, attribute) for attribute, arg in self._arguments.items()}

    def _input(self, x: Values, name: str) -> Values:
        x = as_real(x, f"{type(self).__name__}: {name}")
        common_shape(type(self).__name__, **{name: x.shape}, distribution=self.shape)
        return x

    def _full(self, value: Values) -> Values:
        if np.shape(value) != self.shape:
            value = namespace(value).broadcast_to(value, self.shape)
        return value if isinstance(value, Array) else np.array(value, dtype=float)[()]

    def _conditions(self) -> list[Values]:
        """Return the tests that valid arguments pass, each broadcastable to the batch shape."""
        return [
            rule.holds(getattr(self, attribute)).all(tuple(range(-ndim, 0)))
            for attribute, (_, rule, ndim) in self._arguments.items()
            if rule
        ]

    def _finish(self, value: Array, event_ndim: int = 0) -> Array:
        """Put NaN where the arguments are invalid, and broadcast against the batch shape."""
        event = (1,) * event_ndim
        for holds in self._conditions():
            value = jnp.where(holds.reshape(holds.shape + event), value, jnp.nan)
        return jnp.broadcast_to(value, np.broadcast_shapes(value.shape, self._batch_shape + event))

    @jax.jit
    def _guarded_log_prob(self, x: Array) -> Array:
        outside = self._outside(x)
        if outside is None:
            return self._finish(self._log_prob(x))
        hidden = outside[..., None] if self.event_ndim else outside
        value = self._log_prob(jnp.where(hidden, self._placeholder(), x))
        return self._finish(jnp.where(outside, -jnp.inf, value))

    @partial(jax.jit, static_argnums=2)
    def _guarded_sample(self, key: Array, shape: Shape) -> Array:
        return self._finish(self._sample(key, shape), self.event_ndim)

    def _outside(self, x: Array) -> Array | None:
        """Mark the events that `_log_prob` must not see; None if it can take them all."""
        low, high = self.support
        if isinstance(high, float) and high == math.inf:
            if isinstance(low, float) and low == -math.inf:
                return None
            return (x < low) | (x == high)
        return (x < low) | (x > high)

    def _placeholder(self) -> Values:
        """Return a point where `_log_prob` has finite gradients, to stand in for others."""
        return 0.5

    def _log_prob(self, x: Array) -> Array:
        raise NotImplementedError

    def _sample(self, key: Array, shape: Shape) -> Array:
        raise NotImplementedError

    def _landmarks(self) -> tuple[Values, ...]:
        raise TypeError(f"{self!r} has no landmarks. Use a continuous distribution.")

    def _moments(self) -> tuple[Values, Values]:
        raise NotImplementedError

    def _mode(self) -> Values:
        raise NotImplementedError


class Univariate(Distribution):
    """A distribution of independent scalars, which therefore has tails and quantiles.

    Inside, a probability p travels as its logit ln(p / (1 − p)), which keeps both tails exact.
    """

    def cdf(self, x: Values) -> Array:
        """Return the probability of a value at or below `x`."""
        return self._tail(self._input(x, "x"), upper=False)

    def sf(self, x: Values) -> Array:
        """Return the probability of a value above `x`, without the rounding of ``1 - cdf(x)``."""
        return self._tail(self._input(x, "x"), upper=True)

    def icdf(self, p: Values) -> Array:
        """Return the least value whose `cdf` reaches `p`; NaN unless 0 ≤ p ≤ 1."""
        return self._inverse_tail(self._input(p, "p"), upper=False)

    def isf(self, p: Values) -> Array:
        """Return ``icdf(1 - p)``, accurately even for tiny `p`."""
        return self._inverse_tail(self._input(p, "p"), upper=True)

    @partial(jax.jit, static_argnames="upper")
    def _tail(self, x: Array, upper: bool) -> Array:
        return self._finish(jnp.exp(self._guarded_log_tails(x)[upper]))

    @partial(jax.jit, static_argnames="upper")
    def _inverse_tail(self, p: Array, upper: bool) -> Array:
        first, last = self.support[::-1] if upper else self.support
        inner = jnp.where((p == 0) | (p == 1), 0.5, p)
        logit = jnp.log(inner / (1 - inner))
        x = jnp.where(jnp.isnan(logit), jnp.nan, self._quantile(-logit if upper else logit))
        return self._finish(jnp.where(p == 0, first, jnp.where(p == 1, last, x)))

    @jax.jit
    def _guarded_log_tails(self, x: Array) -> tuple[Array, Array]:
        low, high = self.support
        below, above = (x < low) if self.discrete else (x <= low), x >= high
        inside = 0.0 if self.discrete else self._landmarks()[1]
        log_cdf, log_sf = self._log_tails(jnp.where(below | above, inside, x))
        return (
            jnp.where(below, -jnp.inf, jnp.where(above, 0.0, log_cdf)),
            jnp.where(below, 0.0, jnp.where(above, -jnp.inf, log_sf)),
        )

    def _log_tails(self, x: Array) -> tuple[Array, Array]:
        """Return ln cdf and ln sf at points strictly inside the support."""
        raise NotImplementedError

    def _quantile(self, logit: Array) -> Array:
        raise NotImplementedError


class Continuous(Univariate):
    """A scalar distribution with a density."""

    def from_normal(self, z: Values) -> Array:
        """Map standard normal values to this distribution: ``icdf(Φ(z))``, exact in both tails."""
        return self._guarded_from_normal(self._input(z, "z"))

    def truncate(self, low: Values = -math.inf, high: Values = math.inf) -> "Continuous":
        """Return this distribution restricted to ``low ≤ x ≤ high`` and normalised again."""
        from ._truncated import Truncated

        return Truncated(self, low, high)

    @jax.jit
    def _guarded_from_normal(self, z: Array) -> Array:
        return self._finish(self._from_normal(z))

    def _from_normal(self, z: Array) -> Array:
        log_cdf, log_sf = special.normal_log_tails(z)
        return self._quantile(log_cdf - log_sf)

    def _sample(self, key: Array, shape: Shape) -> Array:
        return self._from_normal(jax.random.normal(key, shape))

    def _spread(self, x: Values) -> Values:
        """Return roughly the distance over which the density falls off, going outward from `x`."""
        lower, _, upper = self._landmarks()
        return (upper - lower) / 2

    def _mode_within(self, low: Values, high: Values) -> Values:
        return namespace(self, low, high).clip(self._mode(), low, high)
