"""The coordinates in which chains sample a hierarchy."""

from dataclasses import replace

import numpy as np

from jaxstat.model.views import View, unbounded_view


def recentred(view: View, pilot: np.ndarray) -> tuple[View, np.ndarray]:
    """Choose how far to measure each member of a hierarchy from its prior, given pilot draws.

    Where the prior rules a member, doing so removes a funnel; where the data do, it makes one.
    For normal terms the best weight is the posterior's variance over the prior's (Gorinova et al.
    2020, arXiv:1906.03028). Also returns the draws in the new coordinates.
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
    starts = coordinates.convert(pilot, weights, points.values).unbounded
    starts = np.where(view.target.discrete, pilot, starts)
    starts = starts[np.isfinite(starts).all(axis=1)]
    if not len(starts):
        return view, pilot
    moved = unbounded_view(view.model, None, weights)
    target = replace(
        moved.target,
        start=starts[-1],
        spread=lambda unit: starts[(unit[:, 0] * len(starts)).astype(int)],
    )
    return replace(moved, target=target, trust_start=False), starts
