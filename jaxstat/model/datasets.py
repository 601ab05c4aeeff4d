"""Many datasets for one model: the entries that vary, with one more leading axis."""

from typing import Any

import jax
import numpy as np

from jaxstat.model import measurements
from jaxstat.model.data import clean, nan_entries, replaced
from jaxstat.model.distributions import Events
from jaxstat.model.entries import examples
from jaxstat.model.model import Model, require_model
from jaxstat.model.tracing import Masked
from jaxstat.model.views import Args, View


class Datasets:
    """A checked copy of some datasets."""

    def __init__(self, model: Model, datasets: Any) -> None:
        entries = require_model(model)._elements.entries
        varying, self._observed = measurements.split(
            clean(datasets, "datasets"), entries, model._data
        )
        own = {name: entries[name].measurement[0] for name in self._observed}  # type: ignore[index]
        self.count = _common_length(
            _lengths(model._data, varying, "datasets")
            + _lengths(own, self._observed, f"datasets[{measurements.KEY!r}]")
        )
        self._varying = varying
        self._whole = replaced(model._data, varying)
        template = self.template(model)
        template._likelihood.check_events(
            examples(entries), template._data, self._whole, "datasets"
        )

    @property
    def given(self) -> Any:
        """The datasets as they were given, but cleaned."""
        return (
            {**(self._varying or {}), measurements.KEY: self._observed}
            if self._observed
            else self._varying
        )

    def member(self, model: Model, index: int) -> Model:
        """The model of one dataset."""
        observed = {name: values[index] for name, values in self._observed.items()}
        member = model._with_unchecked(replaced(model._data, self._slice(index)))
        member._has_nan = bool(nan_entries(member._data))
        if observed and np.isfinite(np.concatenate([np.ravel(v) for v in observed.values()])).all():
            member._set_parameters(measurements.remeasured(model._elements.entries, observed))
        return member

    def template(self, model: Model) -> Model:
        """A model with the shapes of one dataset, and with NaN only if all of them have it."""
        first = jax.tree.map(np.nan_to_num, self._slice(0))
        template = model._with_unchecked(replaced(model._data, first))
        template._has_nan = bool(nan_entries(template._data))
        return template

    def args(self, view: View) -> Args:
        """The arguments of the template's view, with all datasets in place of its one."""
        args, model = view.target.args, view.model
        terms = []
        for (names, _), (observed, sd) in zip(
            model._layout.measurements, args.parameters.measurements, strict=True
        ):
            if any(name in self._observed for name in names):
                own = [model._elements.entries[name].measurement[0] for name in names]  # type: ignore[index]
                parts = [
                    np.broadcast_to(self._observed.get(name, value), (self.count, *value.shape))
                    for name, value in zip(names, own, strict=True)
                ]
                observed = np.asarray(
                    np.stack(parts, axis=1) if len(names) > 1 else parts[0], float
                )
            terms.append((observed, sd))
        return Args(args.parameters._replace(measurements=tuple(terms)), self._whole, None)

    def nan_place(self, index: int) -> str:
        """Where one dataset first has NaN."""
        observed = {
            measurements.KEY: {name: values[index] for name, values in self._observed.items()}
        }
        places = [*nan_entries(self._slice(index)).values(), *nan_entries(observed).values()]
        return places[0] if places else "data"

    def _slice(self, index: int) -> Any:
        return jax.tree.map(lambda leaf: np.asarray(leaf[index]), self._varying)


def concatenated(parts: list[Any]) -> Any:
    """Sets of toys as one. Events are padded to one of a few lengths, which share compiled code."""

    def join(*entries: Any) -> Any:
        if not isinstance(entries[0], Events):
            if len(entries) == 1:
                return entries[0]
            module: Any = np.ma if np.ma.isMaskedArray(entries[0]) else np
            return module.concatenate(entries)
        longest = max(events.weights.shape[1] for events in entries)
        unit = max(2 ** (longest.bit_length() - 3), 16)
        length = -(-longest // unit) * unit
        fields = zip(*((events.values, events.weights) for events in entries), strict=True)
        leaves = [np.concatenate([_padded(a, length) for a in arrays]) for arrays in fields]
        return Events.tree_unflatten(any(events.weighted for events in entries), leaves)

    return jax.tree.map(join, *parts, is_leaf=lambda node: isinstance(node, Events))


def _padded(array: np.ndarray, length: int) -> np.ndarray:
    return np.pad(array, [(0, 0), (0, length - array.shape[1])] + [(0, 0)] * (array.ndim - 2))


def _lengths(own: Any, given: Any, where: str) -> list[tuple[str, int]]:
    """The number of datasets in each entry, which must have one more axis than the model's."""
    if isinstance(own, dict) and isinstance(given, dict):
        replaced(dict.fromkeys(own), dict.fromkeys(given))  # Refuses entries that the model lacks.
        return [
            pair for key in given for pair in _lengths(own[key], given[key], f"{where}[{key!r}]")
        ]
    if given is None:
        return []
    own, given = (
        part.values if isinstance(part, Events | Masked) else part for part in (own, given)
    )
    if isinstance(own, list | tuple) and isinstance(given, list | tuple) and len(own) == len(given):
        return [
            pair for i, part in enumerate(given) for pair in _lengths(own[i], part, f"{where}[{i}]")
        ]
    if not isinstance(own, np.ndarray):
        raise TypeError(
            f"{where} must be laid out like the model's data: stack the datasets, entry by entry."
        )
    if isinstance(given, dict):
        raise TypeError(
            f"{where} is a table, whose rows or columns could be the datasets. "
            "Pass .to_numpy(), with a row for each."
        )
    if not isinstance(given, np.ndarray):
        raise ValueError(
            f"{where} must be one array, but its datasets are of unequal length. Pad them: "
            "bins in a masked array, or events with weight 0 in js.Events(values, weights)."
        )
    if given.ndim != own.ndim + 1:
        raise ValueError(
            f"{where} has shape {given.shape}, but needs one more leading axis than the model's "
            f"{own.shape}, which counts the datasets."
        )
    return [(where, len(given))]


def _common_length(lengths: list[tuple[str, int]]) -> int:
    if not lengths or not lengths[0][1]:
        raise ValueError("datasets is empty. Give the entries that vary, with a leading axis.")
    for where, length in lengths:
        if length != lengths[0][1]:
            raise ValueError(
                f"{where} holds {length} datasets, but {lengths[0][0]} holds {lengths[0][1]}. "
                "Give every entry the same number."
            )
    return lengths[0][1]
