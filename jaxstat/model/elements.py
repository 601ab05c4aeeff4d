"""The flat order of a model's free elements, which results use."""

import functools
from collections import OrderedDict
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxstat.model.entries import Entry, fixed_value
from jaxstat.model.names import Named, UnknownName, label, listing, parse


class Elements:
    """The free elements of all parameters, in the order given and arrays in C order."""

    def __init__(self, entries: Mapping[str, Entry]) -> None:
        self.entries = entries
        self.shapes = {name: entry.shape for name, entry in entries.items()}
        # The flat position of each element; -1 for one that is fixed.
        self.positions: dict[str, np.ndarray] = {}
        self.size = 0
        for name, entry in entries.items():
            free = entry.free
            self.positions[name] = np.where(
                free, self.size + free.cumsum().reshape(free.shape) - 1, -1
            )
            self.size += int(free.sum())
        self.varying = [name for name, entry in entries.items() if entry.free.any()]
        self.low = self.flatten({name: entry.low for name, entry in entries.items()})
        self.high = self.flatten({name: entry.high for name, entry in entries.items()})
        periodic = self.flatten({name: entry.periodic for name, entry in entries.items()})
        self.period = np.where(periodic, self.high - self.low, 0)
        self.discrete = self.flatten({n: e.choices is not None for n, e in entries.items()}) == 1

    @functools.cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(
            label(name, self.shapes[name], position)
            for name in self.varying
            for position in np.flatnonzero(self.positions[name] >= 0).tolist()
        )

    def flatten(self, values: Mapping[str, Any]) -> np.ndarray:
        """Values by name as one flat array, with NaN for those not given."""
        flat = np.full(self.size + 1, np.nan)  # Fixed elements land on the spare one.
        for name, value in values.items():
            flat[self.positions[name]] = value
        return flat[:-1]

    def unflatten(self, flat: np.ndarray, fill: Any = None) -> Named:
        """Arrays by name from the last axis of `flat`, for the parameters that vary.

        Fixed elements of those arrays hold `fill`. Without one `flat` holds values: fixed elements
        get theirs, and whole choices become integers.
        """
        arrays = {}
        for name in self.varying:
            positions, pins = self.positions[name], self.entries[name].pins
            if pins is None:
                first = positions.flat[0]
                part = flat[..., first : first + positions.size]
                arrays[name] = part.reshape(flat.shape[:-1] + positions.shape)
            else:
                arrays[name] = np.where(
                    positions < 0, pins if fill is None else fill, flat[..., positions]
                )
            if fill is None and self.entries[name].dtype is int:
                arrays[name] = arrays[name].astype(int)
        return Named(arrays, flat.ndim - 1)

    def point(self, flat: np.ndarray) -> Named:
        """Every parameter at one point, the fixed ones too."""
        values = {
            n: None if e.pins is None or e.free.any() else e.fixed for n, e in self.entries.items()
        }
        return Named(values | self.unflatten(flat))

    def read(self, values: Mapping[str, Any], what: str) -> dict[str, np.ndarray]:
        """Whole arrays from a user's dict of names or elements' names; NaN where it is silent."""
        if not isinstance(values, Mapping):
            raise TypeError(f"{what} must be a dict by parameter name, not {values!r}.")
        arrays: dict[str, np.ndarray] = {}
        for key, value in values.items():
            name, index = parse(key, self.shapes)
            array = arrays.setdefault(name, np.full(self.shapes[name], np.nan))
            number = fixed_value(key, value)
            if number.shape not in ((), array[index].shape):
                raise ValueError(
                    f"{what} gives {key!r} the shape {number.shape}, not {array[index].shape}."
                )
            choices = self.entries[name].choices
            if choices is not None and not np.isin(number, choices).all():
                raise ValueError(
                    f"{what} gives {key!r} the value {np.setdiff1d(number, choices)[0]:.17g}, "
                    f"which is not on offer. Choose from {_offer(choices)}."
                )
            array[index] = number
        return arrays

    def complete(self, values: Mapping[str, Any]) -> OrderedDict[str, Any]:
        """A whole `p` from a user's values, which may be traced and must hold all that is free."""
        traced = any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(values))
        given: dict[str, Any] = dict(values) if traced else self.read(values, "values")
        p: OrderedDict[str, Any] = OrderedDict()
        for name, entry in self.entries.items():
            pins = np.full(entry.shape, np.nan) if entry.pins is None else entry.pins
            value = given.pop(name, pins)
            if traced and value is not pins:
                p[name] = jnp.broadcast_to(jnp.asarray(value, entry.dtype), entry.shape)
                continue
            p[name] = np.where(np.isnan(value), pins, value)
            if np.isnan(p[name]).any():
                raise ValueError(f"values lacks {name!r}. Give all of {listing(self.varying)}.")
            p[name] = p[name].astype(entry.dtype)
        if given:
            raise UnknownName(next(iter(given)), self.entries)
        return p

    def points(self, flat: np.ndarray) -> OrderedDict[str, np.ndarray]:
        """Every parameter along the leading axis of rows, the fixed ones too."""
        varying = self.unflatten(flat)
        return OrderedDict(
            (n, np.broadcast_to(np.asarray(varying.get(n, e.pins), e.dtype), (len(flat), *e.shape)))
            for n, e in self.entries.items()
        )

    def find(self, name: str, free: bool = False) -> np.ndarray:
        """The flat positions of a name, in its shape; with `free`, of its elements that vary."""
        key, index = parse(name, self.shapes)
        positions = self.positions[key][index]
        if free and 0 < (positions >= 0).sum() < positions.size:
            return positions[positions >= 0]
        if (positions < 0).any():
            raise ValueError(
                f"{name!r} is fixed, in whole or in part. Ask for one of {listing(self.names)}."
            )
        return positions

    def bounds(self, position: int, kind: str = "") -> tuple[float, float]:
        """The fixed bounds of an element, for an interval of some kind."""
        if self.period[position] and kind in ("upper", "lower"):
            name = self.names[position]
            raise ValueError(f"{name!r} is periodic, so it has no {kind} limit. Ask for both ends.")
        low, high = self.low[position], self.high[position]
        return float(np.fmax(low, -np.inf)), float(np.fmin(high, np.inf))

    def choices(self, position: int) -> np.ndarray | None:
        """The values that an element can take, if it is discrete: as integers if they are whole."""
        if not self.discrete[position]:
            return None
        entry = self.entries[parse(self.names[position], self.shapes)[0]]
        return np.asarray(entry.choices, entry.dtype)

    def wrap(self, flat: np.ndarray) -> np.ndarray:
        """Bring periodic values back between their bounds."""
        columns = np.flatnonzero(self.period)
        if columns.size:
            flat, low = flat.copy(), self.low[columns]
            flat[..., columns] = low + (flat[..., columns] - low) % self.period[columns]
        return flat

    def describe(self, flat: np.ndarray, most: int = 12) -> str:
        """A point, for an error message."""
        pairs = [
            f"{name}={value:.6g}" for name, value in zip(self.names[:most], flat, strict=False)
        ]
        return ", ".join(pairs) + (", ..." if flat.size > most else "")


def _offer(choices: np.ndarray) -> str:
    shown = [f"{choice:.0f}" if choice % 1 == 0 else str(choice) for choice in choices]
    return ", ".join(shown if len(shown) <= 8 else [*shown[:3], "...", shown[-1]])
