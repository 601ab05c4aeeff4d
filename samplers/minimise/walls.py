"""Minima against a wall of -inf that no bound declares.

Each wall that stops a descent is measured by bisection and replaced by its tangent plane, which a
shrinking logarithmic barrier then keeps the descent behind.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from samplers.minimise.descent import Descent, Status, descend
from samplers.minimise.hessian import standard_errors
from samplers.target import Target, check_defined, find_edge, is_usable

_FIRST_WEIGHT, _LAST_WEIGHT = 0.1, 1e-8  # The barrier costs about its weight, for each wall.


class _Plane(NamedTuple):
    """The points with ``normal @ x < offset``. The normal is 1 or -1 along `axis`."""

    normal: np.ndarray
    offset: float
    axis: int

    def slack(self, x: np.ndarray) -> float:
        return float(self.offset - self.normal @ x)

    def beyond(self, x: np.ndarray, distance: float) -> np.ndarray:
        point = x.copy()
        point[self.axis] += self.normal[self.axis] * (self.slack(x) + distance)
        return point


@np.errstate(all="ignore")
def slide(target: Target, blocked: Descent) -> tuple[np.ndarray, np.ndarray, bool]:
    """Carry on from a blocked descent.

    Returns the minimum, which coordinates a wall holds there, and whether it was reached.
    """
    free = target.low < target.high
    errors = _errors(target, blocked.x, 0.1 * target.scale)
    room = 32 + 2 * target.size
    planes: list[_Plane] = []
    found, weight = blocked, _FIRST_WEIGHT
    x = blocked.x
    for _ in range(8 * room):
        starts = found.x[None]
        if found.status == Status.BLOCKED and (plane := _tangent(target, found, errors)):
            planes = [*sorted(planes, key=lambda p: p.slack(x) / errors[p.axis])[: room - 1], plane]
            back = [plane.beyond(found.x, -errors[plane.axis] * 0.1**k) for k in range(13)]
            between = found.x + 0.1 ** np.arange(0.3, 8)[:, None] * (x - found.x)
            starts = np.clip([found.x, *back, *between], target.low, target.high)
        fenced = _fence(target, planes, weight, room)
        values, gradients = fenced.evaluate(starts)
        if not (usable := is_usable(values, gradients)).any():
            break
        x = starts[np.argmax(np.where(usable, values, -np.inf))]
        scaled = np.array([p.normal * errors / p.slack(x) for p in planes]).reshape(-1, x.size)
        _, singular, axes = np.linalg.svd(scaled * free)
        stiffness = 1 + weight * np.pad(singular, (0, x.size - singular.size)) ** 2
        root = (errors * free)[:, None] * axes.T / np.sqrt(stiffness)
        found = descend(fenced, x[None], root @ root.T).lane(0)
        if found.status not in (Status.CONVERGED, Status.STALLED):
            continue
        x, fall = found.x, -values[usable].max() - found.value
        if weight > _LAST_WEIGHT:
            weight, errors = weight / 30, _errors(target, x, errors)
        elif fall < 1e-7:
            touching = [p for p in planes if p.slack(x) < 1e-3 * errors[p.axis]]
            false = [p for p in touching if _is_open(target, p, x, errors, weight)]
            if not false:
                return _land(target, touching, x, errors)
            planes, weight = [p for p in planes if all(p is not q for q in false)], 1e-4
    return found.x, np.zeros(target.size, bool), False


def _errors(target: Target, x: np.ndarray, guess: np.ndarray) -> np.ndarray:
    return np.fmin(standard_errors(target, x, guess, tries=8), target.scale)


def _barrier(x: jax.Array, args: Any, fence: tuple[jax.Array, ...]) -> jax.Array:
    normals, offsets, weight = fence
    slack = offsets - normals @ x
    return jnp.where((slack > 0).all(), weight * jnp.log(jnp.abs(slack)).sum(), -jnp.inf)


def _fence(target: Target, planes: list[_Plane], weight: float, room: int) -> Target:
    normals, offsets = np.zeros((room, target.size)), np.ones(room)
    for row, plane in enumerate(planes):
        normals[row], offsets[row] = plane.normal, plane.offset
    return target.with_term(_barrier, (normals, offsets, np.float64(weight)))


def _tangent(target: Target, blocked: Descent, errors: np.ndarray) -> _Plane | None:
    """The plane that touches the wall between a descent's end and its obstacle, if there is one."""

    def clip(points: np.ndarray) -> np.ndarray:
        return np.clip(points, target.low, target.high)

    if is_usable(*target.evaluate(blocked.obstacle[None]))[0]:
        return None
    edge = find_edge(target.evaluate, blocked.x[None], blocked.obstacle[None], target.work)[0][0]
    travel = (blocked.obstacle - blocked.x) / errors
    nudges = np.maximum(1e-6 * errors, 1e3 * np.abs(np.spacing(edge)))
    crosses = ~is_usable(*target.evaluate(clip(edge + np.diag(np.sign(travel) * nudges))))
    if not crosses.any():
        return None
    axis = int(np.argmax(np.abs(travel) * crosses))
    across = np.zeros(edge.size)
    across[axis] = np.sign(travel[axis])

    # See how far the wall shifts along `axis` when each other coordinate is nudged.
    shifts = np.where(edge + nudges <= target.high, nudges, -nudges)
    shifts[axis] = 0
    points = clip(edge + np.diag(shifts))
    shifts = points.diagonal() - edge
    reach = 1e4 * nudges[axis] * across
    walls = (
        find_edge(target.evaluate, clip(points - reach), clip(points + reach), target.work)[0]
        @ across
    )
    normal = np.divide(walls[axis] - walls, shifts, out=across.copy(), where=shifts != 0)
    normal[np.abs(normal) * errors < 1e-5 * errors[axis]] = 0
    return _Plane(normal, float(normal @ edge), axis)


def _is_open(
    target: Target, plane: _Plane, x: np.ndarray, errors: np.ndarray, weight: float
) -> bool:
    """Whether the wall has curved away, leaving room behind its plane that is worth having."""
    distance = min(1e-7 * plane.slack(x) / weight, 1e-2 * errors[plane.axis])
    point = np.clip(plane.beyond(x, distance), target.low, target.high)
    return plane.slack(point) < 0 and bool(is_usable(*target.evaluate(point[None]))[0])


def _land(
    target: Target, planes: list[_Plane], x: np.ndarray, errors: np.ndarray
) -> tuple[np.ndarray, np.ndarray, bool]:
    """Close the gap that the barrier left, and refuse walls of NaN."""
    held, bounded = np.zeros(x.size, bool), {}
    for plane in planes:
        axis = plane.axis
        far = np.clip(plane.beyond(x, 1e-2 * errors[axis]), target.low, target.high)
        (inside,), (outside,) = find_edge(target.evaluate, x[None], far[None], target.work)
        tidy = inside.copy()
        tidy[axis] = round(inside[axis], 12 - int(np.log10(errors[axis]))) + 0.0
        tidy = np.clip(tidy, target.low, target.high)
        values, gradients = target.evaluate(np.array([tidy, inside, outside, far, x]))
        if values[3] == np.inf:
            return x, held, False
        if abs(far[axis] - inside[axis]) < 1e-9 * errors[axis] and values[3] >= values[4] - 1e-7:
            held[axis] = True
            bounded[axis] = far[axis]  # Not a wall, but a bound on which the gradient is infinite.
            continue
        # Where the density falls away before the edge, the wall holds nothing.
        if values[1] >= values[4] - 1e-7:
            held |= plane.normal != 0
            check_defined(far, values[3], gradients[3])
            x = tidy if is_usable(values, gradients)[0] else inside
    x = x.copy()
    x[list(bounded)] = list(bounded.values())
    return x, held, True
