"""What a user asks to profile or compare, as axes for the minimiser."""

import functools
from collections import OrderedDict
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxstat.model import Model
from jaxstat.model.coordinates import flat_values
from jaxstat.model.entries import examples
from jaxstat.model.layout import Layout
from jaxstat.model.model import require_model
from jaxstat.model.snapshot import Snapshot
from jaxstat.model.views import Args
from samplers.minimise import Axis, Quantity


class Subject(NamedTuple):
    """One scalar: an element of a parameter, or a function of `p`."""

    label: str
    given: str | Callable[[Any], Any]
    axis: Axis


def subjects_of(
    model: Model, given: Any, label: str | None = None, free: bool = False
) -> np.ndarray:
    """An array of subjects, in the shape of a name or of what a function gives.

    With `free`, an array that is fixed in part gives its other elements, flat.
    """
    if callable(given):
        function = Snapshot(given, "The derived quantity")
        result = function.result(p := examples(model._elements.entries))
        if not isinstance(result, jax.ShapeDtypeStruct) or result.dtype.kind != "f" or result.shape:
            raise TypeError(f"A derived quantity must be one real number, but gives {result}.")
        value = functools.partial(_derived, model._layout, function)
        name = label or getattr(given, "__name__", "<").partition("<")[0] or "derived"
        found = [Subject(name, given, Axis(Quantity(value, function.fingerprint(p))))]
        shape = ()
    else:
        positions = model._elements.find(given, free)
        found, shape = [_element(model, int(p)) for p in positions.flat], positions.shape
    array = np.empty(len(found), object)
    for index, subject in enumerate(found):
        array[index] = subject
    return array.reshape(shape)


def read_names(model: Model, names: Any) -> tuple[dict[Any, tuple[Subject, ...]], bool]:
    """The subjects of each question that `names` asks, and whether it asks just one.

    One name or function is one question, and a tuple of two is a joint one. An array parameter, a
    list or None asks several, and so does a dict, whose keys label them.
    """
    require_model(model)
    alone = names is not None and (isinstance(names, str | tuple) or callable(names))
    if not isinstance(names, Mapping):
        try:
            listed = [names] if alone else list(model.names if names is None else names)
        except TypeError:
            raise TypeError(f"names is {names!r}. Pass a name, a pair, a list or None.") from None
    questions: dict[Any, tuple[Subject, ...]] = {}
    for label, item in names.items() if isinstance(names, Mapping) else [(None, i) for i in listed]:
        if isinstance(item, tuple) and len(item) != 1:
            pair = _pair(model, item)
            asked = {tuple(subject.label for subject in pair): pair}
        else:
            array = subjects_of(
                model, item[0] if isinstance(item, tuple) else item, label, free=True
            )
            asked = {subject.label: (subject,) for subject in array.flat}
            alone &= not array.shape
        for key, subjects in asked.items():
            key = label if label is not None and len(asked) == 1 else key
            if questions.setdefault(key, subjects)[0].given != subjects[0].given:
                raise ValueError(f"Two quantities are called {key!r}. Pass {{label: function}}.")
    if not questions:
        raise ValueError("names is empty. Pass a name, a pair, a list or None.")
    return questions, alone


def _pair(model: Model, items: tuple[Any, ...]) -> tuple[Subject, ...]:
    arrays = [subjects_of(model, item) for item in items]
    if len(arrays) != 2 or any(array.size != 1 for array in arrays):
        raise ValueError(
            f"names is {items!r}, but a tuple means a joint region of two scalars, such as "
            "('a', 'b[0]'). For each of several parameters, pass a list."
        )
    first, second = (array.flat[0] for array in arrays)
    if first.given == second.given:
        raise ValueError(f"names has {first.label!r} twice. Pass two different quantities.")
    if first.label == second.label:
        first, second = (
            s._replace(label=f"{s.label} {i + 1}") for i, s in enumerate((first, second))
        )
    return first, second


def _element(model: Model, position: int) -> Subject:
    elements = model._elements
    (matches,) = np.nonzero(model._coordinates.element == position)
    value = functools.partial(_value, model._layout, elements.positions)
    source = int(matches[0]) if matches.size else Quantity(value, "element", np.int32(position))
    axis = Axis(source, *elements.bounds(position), float(elements.period[position]))
    return Subject(elements.names[position], elements.names[position], axis)


def _value(
    layout: Layout, positions: dict[str, np.ndarray], x: jax.Array, args: Args, position: jax.Array
) -> jax.Array:
    return flat_values(layout.place(x, args.parameters)[0], positions)[position]


def _derived(layout: Layout, function: Snapshot, x: jax.Array, args: Args, _: None) -> jax.Array:
    return jnp.asarray(function(OrderedDict(layout.place(x, args.parameters)[0])), x.dtype)
