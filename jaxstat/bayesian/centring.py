"""The coordinates in which chains sample a hierarchy."""

from dataclasses import replace

import numpy as np

from jaxstat.model.views import View, unbounded_view


def recentred(view: View, pilot: np.ndarray) -> View:
    """Choose how far to measure each member of a hierarchy from its prior, given pilot draws.

    Where the prior rules a member, doing so removes a funnel; where the data do, it makes one.
    For normal terms the best weight is the posterior's variance over the prior's (Gorinova et al.
    2020, arXiv:1906.03028).
    """
    coordinates = view.model._coordinates
    with np.errstate(all="ignore"):
        points = coordinates.convert(pilot)
        # The funnel's neck, where the prior is narrowest, is what matters.
        narrow = np.quantile(points.width, 0.1, axis=0)
        absolute = coordinates.from_box(points.box).var(axis=0) / narrow**2
        share = np.fmin(pilot.var(axis=0), absolute)
    # Both ends are exact in their limits, and the estimate is noisy, so lean towards them.
    weights = np.clip(3 * share - 0.3, 0, 1)
    starts = reweighted(view, weights, pilot)
    starts = starts[np.isfinite(starts).all(axis=1)]
    if not len(starts):
        return view
    moved = unbounded_view(view.model, None, weights)
    target = replace(
        moved.target,
        start=starts[-1],
        spread=lambda unit: starts[(unit[:, 0] * len(starts)).astype(int)],
    )
    return replace(moved, target=target, trust_start=False)


def reweighted(view: View, weights: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Rows of a view's coordinates, as they are with other weights."""
    with np.errstate(all="ignore"):
        moved = view.model._coordinates.convert(x, weights, view.values(x)).unbounded
    return np.where(view.model._coordinates.hierarchical & ~view.target.discrete, moved, x)
