"""The Hessian at a minimum, and what it says about errors.

It comes from central differences of the exact gradient, a small fraction of a standard error
apart. That is good to about 1e-8, needs no second program compiled, and works for functions, such
as ODE solvers, that JAX can differentiate only once.
"""

from typing import NamedTuple

import numpy as np

from samplers.target import Target, is_usable

_STEP = 1e-4  # In standard errors.
_SOFT = 1e-3  # Eigenvalues of the unit-diagonal Hessian below this must be measured twice.
_NOTHING = 1e-14  # Those below this are rounding.
_NUMBERS_AT_ONCE = 2**21


class Curvature(NamedTuple):
    """The shape of minus the log density at a point. Held coordinates have zero rows."""

    covariance: np.ndarray  # The inverse Hessian, over the directions that have one.
    degenerate: np.ndarray  # Coordinates that take part in a direction that has none.
    absent: np.ndarray  # Those of them that have no effect at all.
    downhill: np.ndarray | None  # A direction of negative curvature.
    rough: bool  # Whether the minimum is a kink, or flatter than a parabola.


class _Columns(NamedTuple):
    matrix: np.ndarray  # Row i is the change of the gradient along coordinate i.
    rises: np.ndarray  # Of the value, below and above; NaN where that side is out of reach.
    uneven: np.ndarray  # Whether the two sides disagree about the curvature.


class _Probe:
    """Differences of the gradient around one point, along the coordinates `index`."""

    def __init__(self, target: Target, x: np.ndarray, index: np.ndarray) -> None:
        self.target, self.x, self.index = target, x, index

    def __call__(self, steps: np.ndarray, rows: np.ndarray | None = None) -> _Columns:
        rows = np.arange(len(self.index)) if rows is None else rows
        size = max(_NUMBERS_AT_ONCE // self.x.size, 1)
        parts = [self._some(steps, rows[i : i + size]) for i in range(0, len(rows), size)]
        return (
            parts[0]
            if len(parts) == 1
            else _Columns(*map(np.concatenate, zip(*parts, strict=True)))
        )

    def _some(self, steps: np.ndarray, rows: np.ndarray) -> _Columns:
        x, axes, count = self.x, self.index[rows], len(rows)
        reach = np.maximum(steps[rows], 16 * np.abs(np.spacing(x[axes])))
        ends = np.clip(x[axes] + [[-1], [1]] * reach, self.target.low[axes], self.target.high[axes])
        points = np.tile(x, (2 * count + 1, 1))
        points[np.arange(2 * count), np.tile(axes, 2)] = ends.ravel()
        values, gradients = self.target.evaluate(points)
        gradients = gradients[:, self.index]
        usable = is_usable(values, gradients)[:-1].reshape(2, count)
        offsets = np.where(usable, ends - x[axes], 0)
        changes = (gradients[-1] - gradients[:-1]).reshape(2, count, -1)
        changes[~usable] = 0
        matrix = (changes[1] - changes[0]) / (offsets[1] - offsets[0])[:, None]
        below, above = changes[:, np.arange(count), rows] / offsets
        rises = np.where(offsets != 0, (values[-1] - values[:-1]).reshape(2, count), np.nan)
        # On a kink whose gradient is the mean of both sides, only the values give it away.
        excess = rises.sum(axis=0) - 0.5 * (below * offsets[0] ** 2 + above * offsets[1] ** 2)
        noise = 1e-13 * np.abs(values[-1]) + 0.4 * rises.sum(axis=0)
        kinked = (excess > noise) & (excess < 1.5 * noise)
        uneven = (np.abs(below - above) > 0.1 * np.abs(below + above)) | (kinked & (below > 0))
        return _Columns(matrix, rises.T, uneven)


def standard_errors(target: Target, x: np.ndarray, guess: np.ndarray, tries: int) -> np.ndarray:
    """Each coordinate's error with the others held, or `guess` where it has no curvature."""
    with np.errstate(all="ignore"):
        return _settle(_Probe(target, x, np.arange(x.size)), guess, tries)[0]


def measure(target: Target, x: np.ndarray, free: np.ndarray, guess: np.ndarray) -> Curvature:
    """The curvature over the `free` coordinates, given a rough `guess` at their errors."""
    index = np.flatnonzero(free)
    covariance, (degenerate, absent) = np.zeros((x.size, x.size)), np.zeros((2, x.size), bool)
    if not index.size:
        return Curvature(covariance, degenerate, absent, None, False)
    probe = _Probe(target, x, index)
    with np.errstate(all="ignore"):
        errors, columns = _settle(probe, guess[index], tries=8)
        absent[index] = ~(columns.matrix.any(axis=1) | columns.uneven)
        rough = bool(columns.uneven.any())
        matrix = columns.matrix
        if rough:
            errors, matrix = _widen(probe, errors, columns)
        matrix = _normalise(matrix, errors)
        inverse, downhill = _plain_inverse(matrix), None
        if inverse is None:
            values, vectors, real = _spectrum(probe, errors, matrix, confirm=not rough)
            inverse = (vectors[:, real] / np.abs(values[real])) @ vectors[:, real].T
            degenerate[index] = (np.abs(vectors[:, ~real | (values < 0)]) > 1e-3).any(axis=1)
            if values[0] < -1e-8:
                downhill = np.zeros(x.size)
                downhill[index] = vectors[:, 0] * errors
        covariance[np.ix_(index, index)] = inverse * errors * errors[:, None]
    return Curvature(covariance, degenerate, absent, downhill, rough)


def _settle(probe: _Probe, guess: np.ndarray, tries: int) -> tuple[np.ndarray, _Columns]:
    """Repeat until each step is near the right fraction of the error that it measures."""
    errors = guess.copy()
    columns = probe(_STEP * errors)
    rows = np.arange(len(errors))
    curved = np.zeros(len(errors), bool)
    for attempt in range(1, tries + 1):
        diagonal = np.abs(columns.matrix[rows, rows])
        curved[rows] |= diagonal > 0
        # No change at all may mean too short a step; nothing usable means too long a one.
        measured = np.where(np.isnan(diagonal), 1e-3 * errors[rows], diagonal**-0.5)
        ratio = np.where(diagonal == 0, 1e3 if attempt < 7 else 1, measured / errors[rows])
        errors[rows] *= ratio
        rows = rows[(ratio > 30) | (ratio < 1 / 30)]
        if not rows.size or attempt == tries:
            break
        for whole, part in zip(columns, probe(_STEP * errors, rows), strict=True):
            whole[rows] = part
    columns.uneven[rows] = True
    columns.uneven[curved & (columns.matrix.diagonal() == 0)] = True  # Straight, up to a kink.
    return np.where(columns.matrix.diagonal() == 0, guess, errors), columns


def _widen(probe: _Probe, errors: np.ndarray, narrow: _Columns) -> tuple[np.ndarray, np.ndarray]:
    """Where the minimum is no parabola, take differences over a rise of one half instead."""
    rows = np.flatnonzero(narrow.uneven)
    short, long = np.zeros(len(rows)), np.full(len(rows), np.inf)
    steps = errors.copy()
    for _ in range(40):
        wide = probe(steps, rows)
        rise = np.fmin(*wide.rises.T)
        found = np.abs(rise - 0.5) < 0.02
        if found.all():
            break
        short = np.where(rise < 0.5, steps[rows], short)
        long = np.where(rise < 0.5, long, steps[rows])
        middle = np.where(short == 0, long / 8, np.sqrt(short * long))
        steps[rows] = np.where(found, steps[rows], np.where(np.isinf(long), 8 * short, middle))
    # Widths come from the rise; correlations from gradients far enough apart to span many kinks.
    matrix, farther = narrow.matrix.copy(), probe(8 * steps, rows).matrix
    wide = wide._replace(matrix=np.where(np.isfinite(farther), farther, wide.matrix))
    matrix[:, rows], matrix[rows] = wide.matrix.T, wide.matrix
    factors = np.ones(len(steps))
    factors[rows] = np.nan_to_num(matrix[rows, rows] ** -0.5 / steps[rows], posinf=0)
    matrix *= factors * factors[:, None]
    matrix[rows, rows] = steps[rows] ** -2
    flat = rows[~found & ~(np.isfinite(long) & (short > 0))]
    matrix[flat] = matrix[:, flat] = 0
    steps[flat] = errors[flat]
    return steps, matrix


def _normalise(matrix: np.ndarray, errors: np.ndarray) -> np.ndarray:
    scaled = matrix * errors * errors[:, None]
    scaled[~np.isfinite(scaled)] = 0
    return (scaled + scaled.T) / 2


def _spectrum(
    probe: _Probe, errors: np.ndarray, matrix: np.ndarray, confirm: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Eigenvalues and eigenvectors, and which of them are real.

    Along a degenerate valley the measured curvature is small but not zero: it comes from rounding,
    from the step, and from standing a little off the floor. Real curvature, however small, is what
    stays the same when those change.
    """
    values, vectors = np.linalg.eigh(matrix)
    stiff = np.abs(values) >= _SOFT
    best = values, vectors, stiff
    for step in (3e-5, 1e-5, 1e-2, 1e-1) if confirm and not stiff.all() else ():
        gradient = probe.target.evaluate(probe.x[None])[1][0, probe.index] * errors
        to_floor = vectors[:, stiff] @ (gradient @ vectors[:, stiff] / values[stiff])
        if np.abs(to_floor).max() < 1e-2:
            x = probe.x.copy()
            x[probe.index] += to_floor * errors
            probe = _Probe(
                probe.target, np.clip(x, probe.target.low, probe.target.high), probe.index
            )
        previous = values
        values, vectors = np.linalg.eigh(_normalise(probe(step * errors).matrix, errors))
        change = np.where(values > _NOTHING, np.abs(values / previous - 1), np.inf)
        real = stiff | (change < 3e-3)
        if step < _STEP or real.all():
            best = values, vectors, real
        if (stiff | (change < 2e-4)).all():
            break
    return best


def _plain_inverse(matrix: np.ndarray) -> np.ndarray | None:
    """The inverse of a matrix that is safely positive definite."""
    try:
        np.linalg.cholesky(matrix)
        inverse = np.linalg.inv(matrix)
    except np.linalg.LinAlgError:
        return None
    return inverse if 0 < inverse.diagonal().min() <= inverse.max() < 0.3 / _SOFT else None
