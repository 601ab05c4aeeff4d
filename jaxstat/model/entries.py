"""Each entry of `parameters`, whatever its kind, in one form."""

import numbers
from collections import OrderedDict
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxstat.model.data import as_array
from jaxstat.model.distributions import Categorical, Dirichlet, Distribution
from jaxstat.model.distributions._categorical import are_whole
from jaxstat.model.names import Shape
from jaxstat.model.parameters import Free, Measured
from jaxstat.model.snapshot import Snapshot


class Entry(NamedTuple):
    """A parameter. Its arrays broadcast to its shape.

    Attributes
    ----------
    prior
        A distribution, a snapshot that gives one from earlier entries, or None for a flat one.
    low, high
        Bounds. NaN marks one that moves with earlier entries.
    landmarks
        Three points that span the values worth trying; None if they follow from earlier entries.
    start
        A start from the user.
    pins
        Fixed values, with NaN for elements that are free.
    measurement
        What was observed, and its sd or a snapshot that gives its distribution.
    choices
        The values that a discrete parameter can take, in rising order.
    """

    spec: Any
    shape: Shape
    prior: Distribution | Snapshot | None = None
    low: Any = -np.inf
    high: Any = np.inf
    landmarks: tuple[Any, ...] | None = None
    start: Any = None
    pins: np.ndarray | None = None
    measurement: tuple[np.ndarray, Any] | None = None
    periodic: bool = False
    simplex: bool = False
    choices: np.ndarray | None = None

    @property
    def dtype(self) -> type:
        """The type in which it reaches users: int if it chooses among whole numbers."""
        return int if self.choices is not None and are_whole(self.choices) else float

    @property
    def fixed(self) -> Any:
        """The value of one that is wholly fixed."""
        return np.asarray(self.pins, self.dtype)

    @property
    def free(self) -> np.ndarray:
        """Which elements vary."""
        return np.ones(self.shape, bool) if self.pins is None else np.isnan(self.pins)


def examples(entries: Mapping[str, Entry]) -> OrderedDict[str, jax.ShapeDtypeStruct]:
    """The shapes of a `p` that holds these entries."""
    return OrderedDict((n, jax.ShapeDtypeStruct(e.shape, e.dtype)) for n, e in entries.items())


def make_entries(parameters: Mapping[str, Any]) -> dict[str, Entry]:
    """The entries of a user's `parameters`."""
    if not isinstance(parameters, Mapping):
        raise TypeError(f"parameters must be a dict by name, not {parameters!r}.")
    entries: dict[str, Entry] = {}
    for name, spec in parameters.items():
        entries[name] = make_entry(name, spec, entries)
    return entries


def make_entry(name: str, spec: Any, earlier: Mapping[str, Entry]) -> Entry:
    """Check what the user gave for a parameter, and trace any function in it."""
    if not isinstance(name, str):
        raise TypeError(f"Parameter names must be strings, not {name!r}.")
    if isinstance(spec, Distribution):
        return _from_prior(name, spec)
    if isinstance(spec, Free):
        return _from_start(spec)
    if isinstance(spec, Measured):
        return _from_measurement(name, spec)
    if isinstance(spec, tuple | list):
        raise TypeError(
            f"Parameter {name!r} is the {type(spec).__name__} {spec!r}, which could mean bounds or "
            "values. Write js.Uniform(low, high), js.Free(start, low, high) or np.array([...])."
        )
    if callable(spec) and not isinstance(spec, type):
        return conditional_entry(name, spec, Snapshot(spec, f"The prior of {name!r}"), earlier)
    if isinstance(getattr(spec, "posterior", None), Distribution):
        raise TypeError(f"Parameter {name!r} is given a conjugate update. Pass its .posterior.")
    if not isinstance(spec, numbers.Real) and not hasattr(spec, "__array__"):
        raise TypeError(
            f"Parameter {name!r} is {spec!r}. Give a prior such as js.Normal(0, 1), "
            "js.Free(start), js.Measured(value, sd), or a number to fix it."
        )
    value = fixed_value(name, spec)
    return Entry(spec, value.shape, pins=value)


def fixed_value(name: str, value: Any) -> np.ndarray:
    """A parameter's value as floats, so that a new one never needs new compiled code."""
    array = as_array(value, f"The value of {name!r}").astype(float)
    if np.isnan(array).any():
        raise ValueError(f"The value of {name!r} is {value!r}. Give a number that is not NaN.")
    return array


def conditional_entry(name: str, spec: Any, prior: Snapshot, earlier: Mapping[str, Entry]) -> Entry:
    """The entry of a prior that is a function of earlier entries."""
    found = []

    def inspect(p: dict[str, jax.Array]) -> None:
        distribution = prior(p)
        _require_prior(name, distribution)
        moving = [isinstance(end, jax.core.Tracer) for end in distribution.support]
        ends = [
            np.nan if m else np.array(e) for m, e in zip(moving, distribution.support, strict=True)
        ]
        periodic, simplex = (
            distribution.periodic and not any(moving),
            isinstance(distribution, Dirichlet),
        )
        entry = Entry(spec, distribution.shape, prior, low=ends[0], high=ends[1])
        choices = _choices(distribution)
        found.append(entry._replace(periodic=periodic, simplex=simplex, choices=choices))

    try:
        jax.eval_shape(inspect, examples(earlier))
    except ValueError as error:
        if isinstance(error.__cause__, KeyError):
            raise ValueError(f"{error} A prior sees only the entries listed before it.") from None
        raise
    return found[0]


def _require_prior(name: str, prior: Any) -> None:
    if not isinstance(prior, Distribution):
        raise TypeError(
            f"The function given for {name!r} must return a distribution, as in "
            "lambda p: js.Normal(p['mu'], 1). Compute derived values in the likelihood."
        )
    if prior.discrete and not isinstance(prior, Categorical):
        raise TypeError(
            f"Parameter {name!r} is given {type(prior).__name__}, which describes counts. Use a "
            "continuous prior, js.Categorical(probs, values) for a discrete parameter, or "
            "js.Measured(observed, lambda x: ...) for a counted nuisance."
        )


def _choices(prior: Distribution) -> np.ndarray | None:
    return np.sort(prior.values) if isinstance(prior, Categorical) else None


def _from_prior(name: str, prior: Distribution) -> Entry:
    _require_prior(name, prior)
    low, high = prior.support
    simplex = isinstance(prior, Dirichlet)
    return Entry(
        prior,
        prior.shape,
        prior,
        low,
        high,
        prior.landmarks,
        periodic=prior.periodic,
        simplex=simplex,
        choices=_choices(prior),
    )


def _from_start(spec: Free) -> Entry:
    start, low, high = spec.start, spec.low, spec.high
    lower, middle, upper = _around(start, np.where(start == 0, 1, np.abs(start) / 2), low, high)
    boxed = np.isfinite(low) & np.isfinite(high)
    with np.errstate(invalid="ignore"):
        landmarks = tuple(
            np.where(boxed, low + fraction * (high - low), near)
            for fraction, near in ((0.16, lower), (0.5, middle), (0.84, upper))
        )
    return Entry(spec, spec.shape, None, low, high, landmarks, start)


def _around(centre: Any, width: Any, low: Any, high: Any) -> tuple[Any, ...]:
    """Landmarks near a centre, moved to lie strictly between the bounds."""
    width = np.minimum(width, (high - low) / 4)
    middle = np.clip(centre, low + width / 2, high - width / 2)
    return (
        middle - np.minimum(width, (middle - low) / 2),
        middle,
        middle + np.minimum(width, (high - middle) / 2),
    )


def _from_measurement(name: str, spec: Measured) -> Entry:
    entry = Entry(spec, spec.shape)
    if spec.prior is not None:
        entry = _from_prior(name, spec.prior)._replace(spec=spec, shape=spec.shape)
    sd, centre, width = spec.sd, spec.value, spec.sd
    if callable(sd):
        sd = Snapshot(sd, f"The measurement of {name!r}")
        if not isinstance(sd.result(jax.ShapeDtypeStruct(spec.shape, entry.dtype)), Distribution):
            raise TypeError(
                f"{sd.title} must return a distribution, as in lambda x: js.Poisson(x)."
            )
        entry = entry._replace(measurement=(spec.value, sd))
        if entry.simplex or entry.choices is not None:
            return entry
        entry, centre, width = _scan(entry, sd, spec.value)
    landmarks = entry.landmarks
    if entry.choices is None:
        landmarks = _around(centre, width, entry.low, entry.high)
    observed = np.broadcast_to(spec.value, np.broadcast_shapes(spec.value.shape, spec.shape))
    return entry._replace(landmarks=landmarks, measurement=entry.measurement or (observed, sd))


def _scan(entry: Entry, measurement: Snapshot, observed: np.ndarray) -> tuple[Entry, Any, Any]:
    """Find where a measurement puts its parameter, in any units, and whether 0 or 1 bounds it."""

    def log_prob(x: jax.Array) -> jax.Array:
        terms = measurement(x).log_prob(observed)
        return terms if terms.shape == x.shape else jnp.broadcast_to(terms.sum(), x.shape)

    def best_of(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        values = np.nan_to_num(evaluate(points), nan=-np.inf, neginf=-np.inf, posinf=-np.inf)
        return np.take_along_axis(points, values.argmax(axis=0)[None], axis=0)[0], values

    evaluate = jax.jit(jax.vmap(log_prob))
    sizes = 10.0 ** (np.arange(-240, 241) / 4)
    column = np.concatenate([[0], sizes, -sizes]).reshape(-1, *[1] * len(entry.shape))
    grid = np.clip(column * np.ones(entry.shape), entry.low, entry.high)
    centre, values = best_of(grid)
    possible = np.isfinite(values)
    if not possible.any(axis=0).all():
        raise ValueError(f"{measurement.title} makes its observed value {observed} impossible.")
    if entry.prior is None:
        entry = entry._replace(
            low=np.where((possible & (grid < 0)).any(axis=0), -np.inf, 0),
            high=np.where((possible & (grid > 1)).any(axis=0), np.inf, 1),
        )
    steps = np.linspace(-1, 1, len(column)).reshape(column.shape)
    for reach in (0.8, 4e-3, 2e-5):
        centre, values = best_of(np.clip(centre * (1 + reach * steps), entry.low, entry.high))
    peak = values.max(axis=0)
    offsets = np.clip(centre + column, entry.low, entry.high)
    within = best_of(offsets)[1] > peak - 0.5
    width = np.where(within, np.abs(offsets - centre), 0).max(axis=0)
    return entry, centre, np.where((width > 0) & (width < 1e59), width, np.abs(centre) + 1)
