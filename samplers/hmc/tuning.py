"""Step, trajectory and metric, learnt from all chains at once."""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from samplers.hmc.kernel import Outcome, Rows
from samplers.hmc.metric import Metric, fit_metric

# A quarter of an orbit takes a standard normal to an independent point, in value and in square.
QUARTER_TURN = math.pi / 2
MOST_LEAPS = 1024
_ACCEPTANCE, _ACCEPTANCE_WITH_WALLS = 0.85, 0.5
_MOST_ROWS = 2048  # To fit a metric to.


class Tuning(NamedTuple):
    """What a kernel needs. Steps and durations are in the metric's standardised coordinates."""

    metric: Metric
    step: float = 1.0
    duration: float = 1.0
    longest_step: float = QUARTER_TURN
    nuts: bool = False


def after_climb(tuning: Tuning, before: Rows, rows: Rows, rank: int, leaps: int) -> Tuning:
    """Learn the local curvature from the moves that chains made on their way to the bulk."""
    size = rows.x.shape[-1]
    path = Rows(np.concatenate([before.array[:, None], rows.array], axis=1))
    moves = Rows(np.diff(path.array, axis=1).reshape(-1, path.array.shape[-1]))
    lengths = np.linalg.norm(tuning.metric.whiten(moves.x), axis=1)
    pulls = np.linalg.norm(tuning.metric.whiten_gradient(moves.gradient), axis=1)
    made = (lengths > 0) & np.isfinite(lengths * pulls)
    step = float(np.median(rows.step[:, -1]))
    if made.sum() < 4 or not moves.x[made].any(axis=0).all():
        return tuning._replace(step=step / 2, duration=step / 2)

    # Every move counts alike, except those through far steeper places than most chains see.
    steepness = pulls[made] / lengths[made]
    usual = 3 * np.median(steepness) + 1e-300
    weights = math.sqrt(size) / lengths[made] * (usual / np.maximum(steepness, usual))
    steps, changes = moves.x[made] * weights[:, None], moves.gradient[made] * weights[:, None]
    metric = fit_metric(steps, changes, rank, floor=1e-3)
    # The old step says nothing once the metric has changed much.
    step = 1.0 if metric_change(tuning.metric, metric) > 1 else min(1.0, 1.5 * step)
    return tuning._replace(metric=metric, step=step, duration=min(QUARTER_TURN, leaps * step))


def after_window(tuning: Tuning, window: Rows, latest: Rows, rank: int, leaps: int) -> Tuning:
    """Fit the metric to a window of draws, and the step and duration to its latest part."""
    step = min(_next_step(latest), tuning.longest_step)
    stride = -(-window.log_density.size // _MOST_ROWS)
    thinned = window.array[:, ::stride].reshape(-1, window.array.shape[-1])
    centred = Rows(thinned - thinned.mean(axis=0))
    x, gradient = centred.x, centred.gradient
    variances = np.einsum("ij,ij->j", x, x) / len(x)
    if not (
        np.isfinite(variances * np.einsum("ij,ij->j", gradient, gradient)) & (variances > 0)
    ).all():
        return tuning._replace(step=step, duration=min(tuning.duration, leaps * step))
    metric = fit_metric(x, gradient, rank, floor=0.5)

    # The step follows the stiffest directions, whose scale the new metric may have changed.
    old, new = (np.mean(m.whiten_gradient(gradient) ** 4) for m in (tuning.metric, metric))
    if new > 0:
        step = min(step * float(np.clip((old / new) ** 0.25, 0.25, 4)), tuning.longest_step)

    # The slowest coordinate sets the duration. Its variance over the metric's is noisy; over its
    # covariance with the force it has no noise for a Gaussian, but is blind to walls.
    restoring = -np.einsum("ij,ij->j", x, metric.precondition(gradient)) / len(x)
    slowness = variances / np.maximum(restoring, metric.variances)
    duration = QUARTER_TURN * math.sqrt(max(slowness.max(), 1))
    return tuning._replace(metric=metric, step=step, duration=min(duration, leaps * step))


def metric_change(old: Metric, new: Metric) -> float:
    """The largest change in the logarithm of a coordinate's scale."""
    return float(np.abs(np.log(new.variances / old.variances)).max() / 2)


def _next_step(rows: Rows) -> float:
    """The step that should give the wanted acceptance, if the energy error goes as its square."""
    free = (rows.outcome == Outcome.FINE) | (rows.outcome == Outcome.DIVERGENT)
    # The harmonic mean over chains lets one that is stuck be heard.
    each = ((rows.acceptance * free).sum(axis=1) + 0.5) / (free.sum(axis=1) + 0.5)
    acceptance = float(np.clip(1 / np.mean(1 / each), 0.01, 0.999))
    error, wanted = (-NormalDist().inv_cdf(a / 2) for a in (acceptance, _ACCEPTANCE))
    factor = min(math.sqrt(wanted / error), 2)
    if (rows.outcome == Outcome.DIVERGENT).mean() > 0.002:
        factor = min(factor, 0.7)
    # Walls call for a shorter trajectory, which a shorter step gives only once it is one leap.
    if rows.leaps.mean() < 2 and free.mean() < _ACCEPTANCE_WITH_WALLS:
        factor = min(factor, 0.5)
    return float(np.sqrt(np.mean(rows.step**2))) * factor
