"""Step, trajectory and metric, learnt from all chains at once."""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from samplers.hmc.kernel import Outcome, Rows
from samplers.hmc.metric import MOST_DENSE, Metric, Ranks, fit_metric

# A quarter of an orbit takes a standard normal to an independent point, in value and in square.
QUARTER_TURN = math.pi / 2
MOST_LEAPS = 1024
_LEAST_ACCEPTANCE = 0.8
_MOST_ROWS = 2048  # To fit a dense metric to.


class Tuning(NamedTuple):
    """What a kernel needs. Steps and durations are in the metric's standardised coordinates."""

    metric: Metric
    step: float = 1.0
    duration: float = 1.0
    longest_step: float = 1.1 * QUARTER_TURN
    heavy_tails: bool = False
    nuts: bool = False


def after_climb(tuning: Tuning, before: Rows, rows: Rows, ranks: Ranks, leaps: int) -> Tuning:
    """Learn the local curvature from the moves that chains made on their way to the bulk."""
    size = rows.x.shape[-1]
    path = Rows(np.concatenate([before.array[:, None], rows.array], axis=1))
    moves = Rows(np.diff(path.array, axis=1).reshape(-1, path.array.shape[-1]))
    lengths = np.linalg.norm(tuning.metric.whiten(moves.x), axis=1)
    pulls = np.linalg.norm(tuning.metric.whiten_gradient(moves.gradient), axis=1)
    made = (lengths > 0) & np.isfinite(lengths * pulls)
    step = _middle(rows.step[:, -1])
    if made.sum() < 4 or not moves.x[made].any(axis=0).all():
        return tuning._replace(step=step / 2, duration=step / 2)

    # Every move counts alike, except those through far steeper places than most chains see.
    steepness = pulls[made] / lengths[made]
    usual = 3 * _middle(steepness) + 1e-300
    weights = math.sqrt(size) / lengths[made] * (usual / np.maximum(steepness, usual))
    steps, changes = moves.x[made] * weights[:, None], moves.gradient[made] * weights[:, None]
    metric = fit_metric(steps, changes, ranks, floor=1e-3)
    # The old step says nothing once the metric has changed much.
    step = 1.0 if metric_change(tuning.metric, metric) > 1 else min(1.0, 1.5 * step)
    return tuning._replace(metric=metric, step=step, duration=min(QUARTER_TURN, leaps * step))


def after_window(
    tuning: Tuning,
    window: Rows,
    latest: Rows,
    ranks: Ranks,
    leaps: int,
    overhead: float,
    periodic: bool,
) -> Tuning:
    """Fit the metric to a window of draws, and the step and duration to its latest part.

    `overhead` is the cost of making and checking a draw, in gradients; `leaps` the most to take.
    """
    most = (
        min(max(4 * ranks.tiers[-1], 256), _MOST_ROWS)
        if window.x.shape[-1] > MOST_DENSE
        else _MOST_ROWS
    )
    stride = -(-window.log_density.size // most)
    thinned = window.array[:, ::stride].reshape(-1, window.array.shape[-1])
    centred = Rows(thinned - thinned.mean(axis=0))
    x, gradient = centred.x, centred.gradient
    variances = np.einsum("ij,ij->j", x, x) / len(x)
    moved = window.acceptance.mean() > 0.1
    if not (moved and variances.min() > 0 and np.isfinite(np.square(centred.array).sum())):
        return _with_step(tuning, latest, 1.0, leaps, overhead)
    # Draws can be narrower than the curvature implies only between walls, or before they spread.
    confined = periodic or (window.outcome != Outcome.FINE).any()
    metric = fit_metric(x, gradient, ranks, floor=0.5 if confined else 0.01)

    # The slowest coordinate sets the duration. Its variance over the metric's is noisy; over its
    # covariance with the force it has no noise for a Gaussian, but is blind to walls.
    restoring = -np.einsum("ij,ij->j", x, metric.precondition(gradient)) / len(x)
    slowest = (variances / np.maximum(restoring, metric.variances)).max()
    slowest = max(slowest / (1 + math.log(len(variances)) / math.sqrt(len(x))), 1)
    duration = QUARTER_TURN * math.sqrt(slowest) * min(slowest, 1.15)

    # The step follows the stiffest directions, whose scale the new metric may have changed.
    old, new = (_stiffness(m.whiten_gradient(gradient)) for m in (tuning.metric, metric))
    easing = float(np.clip((old / new) ** 0.25, 0.25, 4)) if new > 0 else 1.0
    tuning = tuning._replace(metric=metric, duration=duration, heavy_tails=False)
    return _with_step(tuning, latest, easing, leaps, overhead)


def after_first_draws(tuning: Tuning, rows: Rows, overhead: float) -> tuple[Tuning, float]:
    """Trim the duration and step by how the chains really moved; and their autocorrelation time.

    A longer trajectory decorrelates values, but brings their sizes back into step. The best one
    leaves the worst of each equally correlated.
    """
    x = rows.x[..., :: -(-rows.x.shape[-1] // 64)]
    x = np.concatenate([x, tuning.metric.thinnest(rows.x)], axis=-1)
    x = x - x.mean(axis=(0, 1))
    both = np.concatenate([x, np.abs(x)], axis=-1)
    both -= both.mean(axis=(0, 1))
    lagged = np.einsum("cij,cij->j", both[:, 1:], both[:, :-1]) / (x.shape[1] - 1)
    correlations = np.nan_to_num(lagged / np.einsum("cij,cij->j", both, both) * x.shape[1], nan=1)
    of_values, of_sizes = correlations.reshape(2, -1).max(axis=1).clip(-0.9, 0.95)
    wanted = max((of_values + 2 * of_sizes) / 3, 0)
    if of_sizes > of_values > 0.1:  # Heavy tails, which a shorter trajectory would not help.
        wanted = of_values
    worst = max(of_values, of_sizes, 0)
    if not tuning.nuts:
        squares = np.square(x).reshape(-1, x.shape[-1])
        kurtosis = np.square(squares).mean(axis=0) / np.square(squares.mean(axis=0))
        lingering = of_sizes > 1.45 - rows.acceptance.mean()
        tuning = tuning._replace(heavy_tails=bool(lingering and kurtosis.max() > 9))
        trim = min(math.acos(wanted) / math.acos(of_values), 1.5)
        duration = tuning.duration * (trim if abs(trim - 1) > 0.1 else 1)
        tuning = _with_step(tuning._replace(duration=duration), rows, 1.0, MOST_LEAPS, overhead)
    return tuning, float((1 + worst) / (1 - worst))


def metric_change(old: Metric, new: Metric) -> float:
    """The largest change in the logarithm of a coordinate's scale, or half that of an axis's."""
    axes = old.basis.T * old.stretch[:, None] * old.scale
    along_axes = np.abs(np.log(np.square(new.whiten(axes)).sum(axis=1))).max(initial=0) / 4
    return float(max(np.abs(np.log(new.variances / old.variances)).max() / 2, along_axes))


def _middle(values: np.ndarray) -> float:
    """A median, without `np.median`'s overhead, which shows in a run of milliseconds."""
    return float(np.sort(values)[len(values) // 2])


def _stiffness(gradients: np.ndarray) -> float:
    """The sum of the fourth powers of the frequencies, from rows of different chains."""
    half = len(gradients) // 2
    return float(np.mean((gradients[:half][:128] @ gradients[half:][:128].T) ** 2))


def _with_step(tuning: Tuning, rows: Rows, easing: float, leaps: int, overhead: float) -> Tuning:
    """Choose the step that makes an effective draw cheapest, from the acceptance in `rows`.

    The energy error goes as the square of the step, and `easing` lengthens the step for a given
    error. Walls say nothing about it.
    """
    free = (rows.outcome == Outcome.FINE) | (rows.outcome == Outcome.DIVERGENT)
    # The harmonic mean over chains lets one that is stuck be heard.
    each = ((rows.acceptance * free).sum(axis=1) + 0.5) / (free.sum(axis=1) + 0.5)
    error = -NormalDist().inv_cdf(min(max(1 / np.mean(1 / each), 0.01), 0.999) / 2)
    tried = easing * math.sqrt(np.square(rows.step).mean())
    growth = 0.7 if (rows.outcome == Outcome.DIVERGENT).mean() > 0.002 else max(2.3, 0.2 / tried)
    allowed = -NormalDist().inv_cdf((0.9 if tuning.nuts else _LEAST_ACCEPTANCE) / 2)
    longest = min(tried * min(math.sqrt(allowed / error), growth), tuning.longest_step)

    duration = min(tuning.duration, leaps * longest)
    if free.mean() < 0.4:  # Only a shorter trajectory keeps clear of walls.
        duration = min(duration, 0.6 * easing * float(np.mean(rows.step * rows.leaps)))
    if tuning.nuts:
        return tuning._replace(step=min(longest, 1.0))

    fewest = math.ceil(duration / longest - 1e-9)
    # Rejections come in runs, most of all where a few coordinates are far from Gaussian.
    stickiness = 1.5 if fewest == 1 or rows.x.shape[-1] > 100 else 2.5

    def cost(count: int) -> float:
        acceptance = 2 * NormalDist().cdf(-error * (duration / count / tried) ** 2)
        return (count + overhead) * (2 / acceptance - 1) ** stickiness

    count = min({fewest, fewest + 1, *(round(fewest * f) for f in (1.15, 1.3, 1.5, 2))}, key=cost)
    return tuning._replace(step=duration / count, duration=duration)
