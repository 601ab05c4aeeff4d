"""Errors for weighted events.

With weights, the inverse Hessian C is no longer the covariance. That is C J C, where J is the
variance of the score: Σ w² s sᵀ over the weighted events (Langenbruch, arXiv:1911.01303), and the
plain Hessian for all other terms.
"""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jaxstat.fitting.errors import ValueMap
from jaxstat.model.views import View
from samplers import Family
from samplers.minimise import Minimum, curvature_at
from samplers.minimise.hessian import measure
from samplers.target import Density


def sandwiched(
    view: View, family: Family | None, x: np.ndarray, covariance: np.ndarray
) -> np.ndarray:
    """The covariances at rows of `x`: one for each member of `family`, or one for the view."""
    if not view.model._notes.weighted:
        return covariance
    target = view.in_mode(sandwich=True).target
    members = Family(target, family.varying if family else {}, len(x))
    variance = members.run(_score_variance, np.arange(len(x)), x)
    used = np.diagonal(covariance, 0, 1, 2) != 0
    return covariance @ np.where(used[:, None] & used[..., None], variance, 0) @ covariance


def widening(view: View, minimum: Minimum, position: int) -> float:
    """The ratio of an element's sandwich variance to its plain one, as if it had no bound."""
    x, owned = minimum.x[None], view.model._coordinates.owner == position
    plain = curvature_at(view.target, minimum).covariance
    if (minimum.held & owned).any():
        plain = measure(view.target, minimum.x, ~minimum.held | owned, minimum.errors).covariance
    nothing = np.zeros_like(x, bool)
    mapping = ValueMap(view, x, nothing, minimum.errors)
    wide, narrow = (
        mapping.variances(c, nothing)[0, position]
        for c in (sandwiched(view, None, x, plain[None]), plain[None])
    )
    return float(wide / narrow) if narrow > 0 and wide > 0 else 1.0


def _score_variance(density: Density) -> Callable[[Any], jax.Array]:
    return jax.jacrev(jax.grad(lambda x: -density(x)[0]))
