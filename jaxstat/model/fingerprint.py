"""What tells one model from another, on any machine and in any later version.

It holds no trace and no hash, which rounding would change: only the parameters' names, sums over
the data, and the log-likelihood and log prior at a few points.
"""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from jaxstat.model.entries import examples
from jaxstat.model.model import Model, require_model
from jaxstat.model.names import listing
from jaxstat.model.relay import relaying
from jaxstat.model.tracing import FINEST
from jaxstat.model.views import bounded_view
from samplers.minimise.search import spread_starts
from samplers.runtime.device import float_type

Fingerprint = dict[str, Any]
Observed = tuple[bool, np.ndarray, np.ndarray]


def fingerprint(model: Model, point: Mapping[str, Any] | None) -> Fingerprint:
    """With the terms at `point`, where they matter most, and at some others."""
    view, elements = bounded_view(model, None, use_priors=True), model._elements
    points = view.values(np.array([view.target.start, *spread_starts(view.target, 2)]))
    if point is not None and np.isfinite(flat := elements.flatten(point)).all():
        points[0] = flat
    return {
        "parameters": [(name, *shape) for name, shape in elements.shapes.items()],
        "bounds": np.array([elements.low, elements.high, elements.period]),
        "data": _sums(model._data),
        "points": points,
        "terms": _terms(model, points),
        "precision": float(np.finfo(float_type()).eps),
    }


def difference(known: Fingerprint | None, model: Model) -> str | None:
    """How a model differs from the one that was fingerprinted, if it does."""
    elements = require_model(model)._elements
    if known is None:
        return "the result was saved without a model"
    if known["parameters"] != [(name, *shape) for name, shape in elements.shapes.items()]:
        names = listing(name for name, *_ in known["parameters"])
        return f"its parameters are not {names}, in that order and in the same shapes"
    if known["points"].shape[1] != elements.size:
        return "it fixes other parameters"
    if not _close(known["bounds"], np.array([elements.low, elements.high, elements.period])):
        return "its parameters have other bounds"
    if not _same(known["data"], _sums(model._data)):
        return "its data differ"
    rounding = 1e3 * max(known["precision"], np.finfo(float_type()).eps)
    terms = _terms(model, known["points"])
    for column, what in enumerate(("log-likelihood, a fixed value or a measurement", "prior")):
        if not _close(known["terms"][:, column], terms[:, column], max(rounding, 1e-10), 1e-6):
            return f"its {what} differs"
    return None


def observed_sums(model: Model) -> Observed:
    """Whether a model says which of its data were observed; sums over those, or else over all; and
    sums over the measurements that count as data in its evidence.
    """
    entries = model._elements.entries
    observed = model._likelihood.observed(examples(entries), model._data)
    counted = [
        e.measurement[0]
        for e in entries.values()
        if e.measurement and (e.prior or not e.free.any())
    ]
    return (
        observed is not None,
        _sums(model._data if observed is None else observed),
        _sums(counted),
    )


def same_observations(first: Observed, second: Observed) -> bool:
    """Whether two results of `observed_sums` could be of one experiment.

    A model that does not say what was observed may hold further arrays, such as templates.
    """

    def within(some: np.ndarray, whole: np.ndarray) -> bool:
        return all(any(_close(row, other) for other in whole) for row in some)

    if not _same(first[2], second[2]):
        return False
    if first[0] and second[0]:
        return _same(first[1], second[1])
    pairs = (first, second), (second, first)
    return any(within(some[1], whole[1]) for some, whole in pairs if not whole[0])


def _sums(data: Any) -> np.ndarray:
    """A row for each array of the data, in an order that their names do not affect."""
    rows = []
    for leaf in jax.tree.leaves(data):
        flat = np.nan_to_num(np.ravel(leaf.real + leaf.imag), posinf=0, neginf=0)
        weights = 2 + np.cos(np.arange(flat.size))
        rows.append((flat.size, np.maximum(flat, 0) @ weights, np.minimum(flat, 0) @ weights))
    return np.array(sorted(rows), float).reshape(-1, 3)


def _same(first: np.ndarray, second: np.ndarray) -> bool:
    return first.shape == second.shape and _close(first, second)


def _close(first: np.ndarray, second: np.ndarray, rtol: float = 1e-11, atol: float = 0) -> bool:
    return bool(np.allclose(first, second, rtol, atol, equal_nan=True))


def _terms(model: Model, points: np.ndarray) -> np.ndarray:
    """The log-likelihood and the log prior at rows of values."""
    model = model._in_mode(refinement=FINEST * model._notes.integrates)
    target, coordinates = bounded_view(model, None, use_priors=True).target, model._coordinates
    terms = target.log_likelihood, target.log_prior
    both = target.cache.setdefault("terms", jax.jit(lambda *at: [term(*at) for term in terms]))
    boxes = coordinates.convert(np.tile(coordinates.centre, (len(points), 1)), wanted=points).box
    with relaying(model._notes.external):
        return np.array([both(box, target.args) for box in boxes], float)
