"""A model at many points at once: its terms at rows of values, and draws from its prior."""

import math
import numbers
from collections import OrderedDict
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxstat.model.distributions import Cauchy, Distribution
from jaxstat.model.entries import make_entry
from jaxstat.model.layout import Layout, LayoutArgs, _joined, make_layout
from jaxstat.model.model import Model, total_log_likelihood
from jaxstat.model.relay import relaying
from jaxstat.model.standard import Standard, standard_view
from samplers import NaNError, NoSupportError, Target, nested
from samplers.nested.evidence import Estimate
from samplers.nested.priors import prior_target
from samplers.rejection import EnvelopeError, Rejection
from samplers.runtime import Batcher, current_device
from samplers.runtime.batching import Tile, lanewise
from samplers.runtime.graph import Graph
from samplers.runtime.seeds import generator
from samplers.target import Density

_MOST_NUMBERS = 2**28


class PriorSample(NamedTuple):
    """Rows of values from the whole prior, and the log of its integral before normalising."""

    rows: np.ndarray
    norm: Estimate
    ess: float
    converged: bool = True


def log_priors(model: Model, rows: np.ndarray) -> np.ndarray:
    """The priors and `log_prior` at rows of values, not normalised. It is -inf out of bounds."""
    elements, layout, extra = model._elements, model._layout, model._prior

    def term(p: Any, args: LayoutArgs) -> jax.Array:
        total, factor = _priors(layout, p, args), 0.0 if extra is None else extra(p)
        return jnp.where((total == -jnp.inf) | (factor == -jnp.inf), -jnp.inf, total + factor)

    outside = ((rows < elements.low) | (rows > elements.high)).any(axis=1)
    for position in np.flatnonzero(elements.discrete).tolist():
        outside |= ~np.isin(rows[:, position], np.asarray(elements.choices(position)))
    found = _at_rows(model, ("prior", extra), term, rows, model._coordinates.args)
    return np.where(outside, -np.inf, found)


def log_likelihoods(model: Model, rows: np.ndarray, log_prior: np.ndarray) -> np.ndarray:
    """The log-likelihood at rows of values. Where their `log_prior` is -inf it is not evaluated."""
    parts = model._likelihood, model._layout, model._mode

    def term(p: Any, args: LayoutArgs, data: Any) -> jax.Array:
        return total_log_likelihood(*parts, p, args, data)

    found, allowed = np.full(len(rows), -np.inf), log_prior > -np.inf
    if allowed.any():
        shared = model._coordinates.args, model._device_data
        with relaying(model._notes.external):
            found[allowed] = _at_rows(model, model._mode, term, rows[allowed], *shared)
    return found


def log_posteriors(model: Model, rows: np.ndarray) -> np.ndarray:
    """The sum of the two."""
    log_prior = log_priors(model, rows)
    return log_prior + log_likelihoods(model, rows, log_prior)


class Proposal:
    """Draws from a model's priors, or from distributions `given` in place of some.

    A parameter whose only prior is a measurement that is not normal gets a heavy-tailed one.
    """

    def __init__(self, model: Model, given: Mapping[str, Distribution]) -> None:
        entries, given = dict(model._elements.entries), _for_measurements(model) | dict(given)
        for name, distribution in given.items():
            old, new = entries[name], make_entry(name, distribution, {})
            entries[name] = new._replace(pins=old.pins, measurement=old.measurement)
        self._model = model
        self._standard = standard_view(model._derived(entries) if given else model)
        self.view = self._standard.view

    def __call__(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The values at standard normal rows, and the log of their prior over their proposal."""
        rows, ratio = self.view.values(z), _log_factors(self._standard, z)
        with np.errstate(invalid="ignore"):
            if self.view.model is not self._model:
                own = log_priors(self._model, rows)
                ratio += own - log_priors(self.view.model, rows)
                ratio[own == -np.inf] = -np.inf
            if measurements := self._standard.measurements:  # They are part of the proposal.
                ratio = np.where(ratio == -np.inf, ratio, ratio - measurements(z))
        return rows, ratio


def without_prior(model: Model) -> list[str]:
    """The parameters that are `Free`."""
    entries = model._elements.entries
    flat = [name for name in model._elements.varying if entries[name].prior is None]
    return [name for name in flat if not entries[name].measurement]


def draw_prior(model: Model, count: int, seed: int) -> PriorSample:
    """Directly if the prior has no further factor; else by rejection, or by nested sampling."""
    standard = standard_view(model)
    view, size = standard.view, standard.view.target.size
    if standard.normal:
        z = generator(seed, 0).standard_normal((count, size))
        return PriorSample(view.values(z), Estimate(0.0, 0.0), count)
    proposal, measured = Proposal(model, {}), _measured_priors(model)

    def log_ratio(z: np.ndarray) -> np.ndarray:
        rows, ratio = proposal(z)
        return np.where(ratio == -np.inf, ratio, ratio + measured(rows))

    try:
        view = proposal.view
        budget = 1e6 + 1e3 * count
        engine = Rejection(log_ratio, size, count, 2**16, budget, seed)
        try:
            state, interrupted = engine.sample()
            if interrupted:
                raise KeyboardInterrupt
            if len(state.accepted) == count:
                norm = Estimate(state.logz, state.logz_error)
                return PriorSample(view.values(state.accepted), norm, count)
        except (NoSupportError, EnvelopeError):
            pass
        view = standard.view
        drawn = _draw_nested(prior_target(view.target), count, seed)
        return drawn._replace(rows=view.values(drawn.rows))
    except NaNError as error:
        raise ValueError(
            f"The prior is NaN or +inf at {view.describe(error.position)}. Narrow the priors to "
            "where log_prior is defined, or return -inf there with jnp.where."
        ) from None
    except NoSupportError as error:
        raise ValueError(
            f"log_prior is -inf at nearly all of {error.tried:,} draws from the priors. Narrow "
            "them to what it allows."
        ) from None


def prior_norm(model: Model, seed: int) -> Estimate:
    """The log of the prior's integral, by which an evidence is divided; NaN if there is none."""
    if not without_prior(model):
        if standard_view(model).normal:
            return Estimate(0.0, 0.0)
        if (drawn := draw_prior(model, 1000, seed)).converged:
            return drawn.norm
    return Estimate(math.nan, math.nan)


def checked_count(name: str, count: Any, size: int, least: int = 4) -> int:
    """A number of draws, of `size` numbers each, that is usable and fits in memory."""
    if not isinstance(count, numbers.Real) or not least <= float(count) < math.inf:
        raise ValueError(f"{name} is {count!r}. Pass a number, {least} or more.")
    if float(count) * size > _MOST_NUMBERS:
        raise ValueError(f"{name}={count:g} needs {float(count) * size * 8e-9:,.0f} GB. Lower it.")
    return math.ceil(float(count))


def _draw_nested(target: Target, count: int, seed: int) -> PriorSample:
    result = nested.sample(target, target_ess=max(count, 1000), seed=seed)
    z = result.draws.reshape(-1, target.size)
    chosen = generator(seed, 0).choice(len(z), count, replace=len(z) < count)
    norm = Estimate(result.logz, result.logz_error)
    return PriorSample(z[chosen], norm, count / 2, result.converged)


def _for_measurements(model: Model) -> dict[str, Distribution]:
    found: dict[str, Distribution] = {}
    for name in model._elements.varying:
        entry = model._elements.entries[name]
        if entry.prior is None and entry.measurement and callable(entry.spec.sd):
            assert entry.landmarks is not None
            lower, middle, upper = entry.landmarks
            wide = Cauchy(middle, (upper - lower) / 2, size=entry.shape)
            found[name] = wide.truncate(entry.low, entry.high)
    return found


def _measured_priors(model: Model) -> Callable[[np.ndarray], np.ndarray]:
    """From rows of values to the terms of the measurements that count as priors."""
    layout, args = make_layout(
        {
            name: entry
            if entry.prior is None and entry.free.any()
            else entry._replace(measurement=None)
            for name, entry in model._elements.entries.items()
        }
    )
    if not layout.measurements:
        return lambda rows: np.zeros(len(rows))
    return lambda rows: _at_rows(model, layout, layout.log_measurements, rows, args)


def _log_factors(standard: Standard, z: np.ndarray) -> np.ndarray:
    """The log of the factor by which the prior of rows of coordinates is not standard normal."""
    if standard.normal:
        return np.zeros(len(z))
    target = prior_target(standard.view.target)
    width = current_device().width(target.footprint, 256)
    return np.array(target.program(_factor, width, 16 * width)(z), float)


def _factor(density: Density) -> Tile:
    return lanewise(lambda z: density(z)[1])


def _priors(layout: Layout, p: Any, args: LayoutArgs) -> Any:
    """Once a parameter is excluded, the priors that depend on it may be NaN."""
    total: Any = 0.0
    for block, given in zip(layout.blocks, args.blocks, strict=True):
        term = block._log_prior(_joined(p, block.names), given, block.prior_at(given, p))
        total = jnp.where(total == -jnp.inf, total, total + term)
    return total


def _at_rows(
    model: Model, purpose: Any, term: Callable[..., jax.Array], rows: np.ndarray, *shared: Any
) -> np.ndarray:
    """Batch ``term(p, *shared)``. Related models share the compiled code."""
    points, varying = model._elements.points(rows), model._elements.varying
    lanes = {name: points[name] for name in varying}
    fixed = {name: values[0] for name, values in points.items() if name not in lanes}
    cache = model._cache(("rows", purpose), (fixed, shared))
    if not cache:
        names = list(points)

        def lane(some: Any, rest: Any, *shared: Any) -> jax.Array:
            p = some | rest
            return jnp.asarray(term(OrderedDict((n, p[n]) for n in names), *shared), float)

        graph = Graph(lane, {name: values[0] for name, values in lanes.items()}, fixed, *shared)
        (written, read), device = graph.cost(), current_device()
        # Costly lanes gain nothing from each other, unless they share a call to Python.
        most = 512 if model._notes.external else min(2**17 // (read + 1) + 1, 128)
        width = device.width(written, None if device.accelerator else most)
        capacity = min(2**17 // rows.shape[1], 2**13)
        batcher = Batcher(lambda *given: lanewise(graph.bind(*given)), width, capacity, False)
        cache["program"] = batcher, jax.device_put(graph.large_constants()), read + 100
    batcher, constants, work = cache["program"]
    return np.asarray(batcher(lanes, constants, fixed, *shared, work=work), float)
