"""Errors for weighted events.

With weights, the inverse Hessian C is no longer the covariance. That is C J C, where J is the
variance of the score: Σ w² s sᵀ over the weighted events (Langenbruch, arXiv:1911.01303), and the
plain Hessian for all other terms.
"""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jaxstat.model.views import View
from samplers import Family
from samplers.minimise import Axis, Minimum, curvature_at, slices_at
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


def widening(view: View, minimum: Minimum, axes: tuple[Axis, ...]) -> float:
    """The factor on -2 Δln L that makes a region agree with the sandwich errors.

    It is the mean ratio of the axes' sandwich variances to their plain ones, as if unbounded.
    """
    if not view.model._notes.weighted:
        return 1.0
    jacobian = slices_at(view.target, minimum, axes).jacobian
    plain, moved = curvature_at(view.target, minimum).covariance, jacobian.any(axis=0)
    if (minimum.held & moved).any():
        plain = measure(view.target, minimum.x, ~minimum.held | moved, minimum.errors).covariance
    wide, narrow = (
        jacobian @ covariance @ jacobian.T
        for covariance in (sandwiched(view, None, minimum.x[None], plain[None])[0], plain)
    )
    if not np.linalg.det(narrow) > 0:
        return 1.0
    ratio = float(np.trace(np.linalg.solve(narrow, wide))) / len(axes)
    return ratio if ratio > 0 else 1.0


def _score_variance(density: Density) -> Callable[[Any], jax.Array]:
    return jax.jacrev(jax.grad(lambda x: -density(x)[0]))
