"""A model as an engine's `Target`: with true bounds for fits, and unbounded for HMC."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from jaxstat.model import data as datasets
from jaxstat.model.external import withheld
from jaxstat.model.layout import Layout, LayoutArgs
from jaxstat.model.likelihoods import Likelihood
from jaxstat.model.model import Model, require_model, total_log_likelihood
from jaxstat.model.names import listing
from jaxstat.model.relay import relaying
from jaxstat.model.snapshot import Snapshot
from jaxstat.model.tracing import FINEST, Mode
from samplers import NaNError, NoSupportError, Target

Answer = TypeVar("Answer")


class Args(NamedTuple):
    """What reaches a model's compiled code as arguments."""

    parameters: LayoutArgs
    data: Any
    weights: Any  # Of hierarchical coordinates; None where coordinates are bounded.


class _Terms(NamedTuple):
    """The functions of a target. They hold no data, so caching them keeps none alive."""

    layout: Layout
    likelihood: Likelihood
    mode: Mode
    prior: Snapshot | None
    use_priors: bool
    external: bool

    def log_likelihood(self, x: jax.Array, args: Args) -> jax.Array:
        p, _ = self.layout.place(x, args.parameters, args.weights)
        if self.external:
            p = withheld(p, self.log_prior(x, args))
        return total_log_likelihood(
            self.likelihood, self.layout, self.mode, p, args.parameters, args.data
        )

    def log_prior(self, x: jax.Array, args: Args) -> jax.Array:
        p, placed = self.layout.place(x, args.parameters, args.weights)
        extra = jnp.zeros(()) if self.prior is None else jnp.asarray(self.prior(p), float)
        if not self.use_priors:
            return jnp.where(extra > -jnp.inf, 0.0, jax.lax.stop_gradient(extra))
        total: Any = sum(part.log_prior for part in placed)
        if args.weights is not None:
            total += sum(part.log_jacobian for part in placed)
        return total + extra


@dataclass(frozen=True)
class View:
    """A target, and the way back from its coordinates to the user's values."""

    model: Model
    target: Target
    values: Callable[[np.ndarray], np.ndarray]  # From rows of coordinates to rows of values.
    trust_start: bool  # Whether the user chose all of the start.
    use_priors: bool = True

    @contextlib.contextmanager
    def explaining(self) -> Iterator[None]:
        """Restate an engine's errors in the user's names, and pass on an external function's."""
        try:
            with relaying(self.model._notes.external):
                yield
        except (NaNError, NoSupportError) as error:
            raise ValueError(self.explain(error)) from None

    def explain(self, error: ValueError) -> str:
        """The message for an engine's error."""
        if isinstance(error, NaNError):
            return self._explain_nan(error)
        return (
            f"The {self._culprit} is -inf everywhere it was tried: at "
            f"{self.describe(self.target.start)} and over the parameters' ranges. Check that the "
            "model can produce the data (no counts where the rate is zero, and nothing infinite), "
            "or give a start= that is allowed."
        )

    def in_mode(self, **changes: Any) -> "View":
        """The same view of a variant of the likelihood."""
        model = self.model._in_mode(**changes)
        other = _target(
            model, self.use_priors, self.target.args.weights, self.target.start, self.target.spread
        )
        terms = {name: getattr(other, name) for name in ("log_likelihood", "log_prior", "cache")}
        return replace(self, model=model, target=replace(self.target, **terms))

    def describe(self, x: np.ndarray) -> str:
        """A point of the target, for a message."""
        return self.model._elements.describe(self.values(x[None])[0])

    @property
    def _culprit(self) -> str:
        return "log-likelihood" if self.model._prior is None else "log-likelihood or log_prior"

    def _explain_nan(self, error: NaNError) -> str:
        where = self.describe(error.position)
        missing = list(datasets.nan_entries(self.model._data).values())
        hint = f" The data hold NaN too, first at {missing[0]}." if missing else ""
        hint += probabilities_hint(self.model)
        if error.gradient is None:
            return (
                f"The {self._culprit} is NaN at {where}. Bound the parameters to where it is "
                f"defined, or return -inf elsewhere with jnp.where(allowed, value, -jnp.inf).{hint}"
            )
        positions = self.model._coordinates.element[error.gradient]
        names = [self.model.names[position] for position in positions if position >= 0]
        along = f" with respect to {listing(names)}" if names else ""
        return (
            f"The gradient{along} is NaN at {where}, "
            "though the value is finite. The usual causes are sqrt, a norm or a power at 0, and a "
            "jnp.where whose unused branch is NaN or infinite: give that branch a safe argument "
            f"with a second jnp.where.{hint}"
        )


def probabilities_hint(model: Model) -> str:
    """A further cause of NaN, if the model has it."""
    names = [b.names[0] for b in model._layout.blocks if b.conditional and b.offered]
    return f" See also that the probs of {listing(names)} sum to 1 there." if names else ""


def require_gradient(model: Model, caller: str) -> None:
    """Refuse a model that has no gradient. `caller` names the method that needs one."""
    elements = require_model(model)._elements
    if model._notes.external:
        raise ValueError(
            f"{caller} needs the gradient of the log-likelihood, which a js.external function does "
            "not have. Use js.metropolis or js.nested, or write it in JAX."
        )
    if names := [n for n in elements.varying if elements.entries[n].choices is not None]:
        raise ValueError(
            f"{caller} needs a gradient, but {listing(names)} {'is' if len(names) == 1 else 'are'} "
            "discrete. Use js.metropolis or js.nested, or choose a value with model.fix."
        )


def with_checked_quadrature(
    model: Model,
    ask: Callable[[Model], Answer],
    where: Callable[[Answer], Iterable[tuple[Model, Mapping[str, Any]]]],
) -> Answer:
    """Ask again, with finer quadrature, until it is good enough `where` the answer lies."""
    while True:
        with relaying(require_model(model)._notes.external):
            answer = ask(model)
        if not model._notes.integrates:
            return answer
        points = ((part, part._elements.complete(values)) for part, values in where(answer))
        needed = max((part._refinement_for(p) for part, p in points), default=0)
        if needed <= model._mode.refinement:
            return answer
        if model._mode.refinement == FINEST - 1:
            raise ValueError(
                "The intensity of a PoissonProcess is too sharp or rough for quadrature at the "
                "answer. Pass its integral as total=, or bound the widths in it."
            )
        model = model._in_mode(refinement=min(needed, FINEST - 1))


def bounded_view(model: Model, start: Mapping[str, Any] | None, use_priors: bool) -> View:
    """The view for fits. With `use_priors` they count, but with no Jacobian."""
    coordinates = require_model(model)._coordinates
    wanted = _wanted(model, start)
    rows = coordinates.centre + np.outer([0, 0, -1, 1], coordinates.width)
    overruled = np.where(np.c_[[True, False, False, False]], wanted, np.nan)
    first, _, lower, upper = coordinates.convert(rows, wanted=overruled).box
    _require_inside(model, first, wanted)

    def spread(unit: np.ndarray) -> np.ndarray:
        return coordinates.convert(coordinates.spread(unit)).box

    target = _target(model, use_priors, None, first, spread)
    scale = np.where(upper != lower, np.abs(upper - lower) / 2, 1)
    target = replace(target, scale=scale, low=coordinates.low, high=coordinates.high)
    return View(model, target, coordinates.values, not np.isnan(wanted).any(), use_priors)


def unbounded_view(
    model: Model, start: Mapping[str, Any] | None, weights: np.ndarray | None = None
) -> View:
    """The view for Markov chains: the posterior on the real line, with its Jacobian."""
    coordinates = require_model(model)._coordinates
    wanted = _wanted(model, start)
    weights = np.ones(coordinates.size) if weights is None else weights
    first = coordinates.convert(coordinates.centre[None], weights, wanted[None])
    _require_inside(model, first.box[0], wanted)
    inside = np.isfinite(first.unbounded[0])
    centre = np.where(inside, first.unbounded[0], coordinates.centre)
    guessed = inside & (first.unbounded[0] != coordinates.centre) | _guessed(model, wanted)

    def spread(unit: np.ndarray) -> np.ndarray:
        """A guess may be right to a factor of two or to many digits, so try both."""
        points = coordinates.spread(unit)
        nearness = np.minimum(np.geomspace(1e2, 1e-10, len(unit)), 1)[:, None]
        near = centre + nearness * (points - coordinates.centre) * (coordinates.levels == 0)
        return np.where(guessed & (np.arange(len(unit)) % 4 == 0)[:, None], near, points)

    def values(rows: np.ndarray) -> np.ndarray:
        return coordinates.convert(rows, weights).values

    target = _target(model, True, weights, centre, spread)
    if coordinates.levels.any():
        target = replace(target, levels=coordinates.levels)
    return View(model, target, values, bool(inside.all()) and not np.isnan(wanted).any())


def _guessed(model: Model, wanted: np.ndarray) -> np.ndarray:
    return ~np.isnan(np.append(wanted, np.nan)[model._coordinates.element])


def _target(
    model: Model,
    use_priors: bool,
    weights: np.ndarray | None,
    start: np.ndarray,
    spread: Callable[[np.ndarray], np.ndarray],
) -> Target:
    coordinates = model._coordinates
    terms = _Terms(
        model._layout,
        model._likelihood,
        model._mode,
        model._prior,
        use_priors,
        model._notes.external,
    )
    args = Args(coordinates.args, model._device_data, weights)
    everywhere = np.full(coordinates.size, np.inf)
    return Target(
        terms.log_likelihood,
        terms.log_prior,
        args,
        start,
        coordinates.width,
        spread,
        -everywhere,
        everywhere,
        coordinates.period,
        model._cache((use_priors, model._mode), args),
        guard_nan=model._has_nan,
    )


def _wanted(model: Model, start: Mapping[str, Any] | None) -> np.ndarray:
    """The values that the user asked to start from, flat, with NaN for the rest."""
    elements, given = model._elements, model._coordinates.given
    if start is None:
        return given
    asked = elements.flatten(elements.read(start, "start"))
    outside = ((asked < elements.low) | (asked > elements.high)) & (elements.period == 0)
    for position in np.flatnonzero(outside | np.isinf(asked)):
        raise ValueError(
            f"The start of {elements.names[position]!r} is {asked[position]:g}, outside its bounds "
            f"[{elements.low[position]:g}, {elements.high[position]:g}]. Move it between them."
        )
    return np.where(np.isnan(asked), given, asked)


def _require_inside(model: Model, box: np.ndarray, wanted: np.ndarray) -> None:
    coordinates = model._coordinates
    if ((box < coordinates.low) | (box > coordinates.high)).any():
        raise ValueError(
            f"The start {model._elements.describe(wanted)} is outside the bounds that its "
            "parameters set for each other. Move it inside them."
        )
