"""What each kind of result adds to a corner plot."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from jaxstat.bayesian.joint import JointDensity
from jaxstat.bayesian.marginals import DiscreteMarginal, Marginal, marginal_of
from jaxstat.bayesian.posterior import Posterior
from jaxstat.fitting import Fit, FitBatch, Profile
from jaxstat.fitting.scans import profiles_of
from jaxstat.fitting.subjects import read_names
from jaxstat.model.elements import Elements
from jaxstat.plots import bars
from jaxstat.plots.panels import MOST_PANELS
from jaxstat.plots.style import turns

Limits = tuple[float, float]


def chosen_names(elements: Elements, names: Any) -> list[str]:
    """Names with arrays spelt out by element; by default the first twelve."""
    if names is None:
        return list(elements.names[:MOST_PANELS])
    listed = [names] if isinstance(names, str) else names
    return [
        elements.names[position]
        for name in listed
        for position in elements.find(name, free=True).flat
    ]


def layer_of(result: Any) -> "Draws | Profiles":
    if isinstance(result, Posterior | FitBatch):
        return Draws(result)
    if isinstance(result, Fit | Profile):
        return Profiles(result)
    raise TypeError(
        f"A corner plot shows posteriors, fits, batches and profiles, not {type(result).__name__}."
    )


class Draws:
    """A posterior's marginals, or those of a batch's best fits."""

    def __init__(self, result: Posterior | FitBatch) -> None:
        self.elements, self.names = result._elements, result._elements.names
        if isinstance(result, Posterior):
            self._rows, self._ess = result._rows, self.elements.flatten(result.ess)
        else:
            self._rows = result._rows[result.valid]
            self._ess = np.full(self.elements.size, len(self._rows))
        if len(self._rows) < 10:
            raise ValueError(f"A corner plot needs 10 or more points, not {len(self._rows)}.")
        self.logarithmic: set[str] = set()  # Names whose density is per logarithm.
        self._marginal = functools.cache(self._make_marginal)

    def spans_decades(self, name: str) -> bool:
        marginal = self._marginal(name, False)
        if isinstance(marginal, DiscreteMarginal):
            return False
        _, lower, upper, _ = marginal.landmarks
        positive = marginal.draws.min() > 0 and not marginal.periodic
        return bool(positive and upper > 100 * lower and np.median(marginal.draws) < upper / 12)

    def extent(self, name: str) -> Limits:
        marginal, back = self._shown(name)
        if isinstance(marginal, DiscreteMarginal):
            return bars.extent(marginal)
        (low, high), (_, lower, upper, _) = marginal.extent(0.001), marginal.landmarks
        return back(max(low, 2 * lower - upper)), back(min(high, 2 * upper - lower))

    def curve(self, name: str, limits: Limits) -> tuple[np.ndarray, np.ndarray]:
        marginal, back = self._shown(name)
        if isinstance(marginal, DiscreteMarginal):
            return bars.outline(marginal)
        low, high = np.log(limits) if name in self.logarithmic else limits
        nodes, even = marginal.density.nodes, np.linspace(low, high, 200)
        copies = [nodes + shift for shift in turns(marginal.period, nodes[0], nodes[-1], limits)]
        x = np.unique(np.clip(np.concatenate([even, *copies]), low, high))
        logs = marginal.log_density(x)
        # A spike on a bound runs off the top, and leaves the rest in view.
        top = marginal.log_density(x[(x > even[1]) & (x < even[-2])]).max() + 0.5
        top = min(logs.max(), top if np.isfinite(top) else np.inf)
        return back(x), np.exp(np.minimum(logs - top, 1))

    def regions(self, pair: tuple[str, str], levels: list[float]) -> list[tuple[Any, Any]]:
        """For each level, the lines and the closed outlines."""
        (first, across), (second, up) = map(self._shown, pair)
        discrete = any(isinstance(marginal, DiscreteMarginal) for marginal in (first, second))
        joint = (bars.JointBars if discrete else JointDensity)(first, second)

        def placed(curves: list[np.ndarray]) -> list[np.ndarray]:
            return [np.c_[across(curve[:, 0]), up(curve[:, 1])] for curve in curves]

        return [(placed(joint.contour(level)), placed(joint.area(level))) for level in levels]

    def _shown(self, name: str) -> tuple[Marginal, Callable[[Any], Any]]:
        """The marginal along its axis, and the map from there back to values."""
        logarithmic = name in self.logarithmic
        return self._marginal(name, logarithmic), np.exp if logarithmic else np.positive

    def _make_marginal(self, name: str, logarithmic: bool) -> Marginal:
        position = int(self.elements.find(name))
        draws = np.array(self._rows[:, position])
        marginal = marginal_of(self.elements, position, draws, self._ess[position])
        if not logarithmic:
            return marginal
        low, high = marginal.bounds
        bounds = math.log(low) if low > 0 else -math.inf, math.log(high)
        return Marginal(np.log(draws), marginal.ess, bounds)


class Profiles:
    """The profiles of a fit, which are worked out as needed; or one that has been."""

    def __init__(self, result: Fit | Profile) -> None:
        self._fit = result if isinstance(result, Fit) else None
        self._known = {} if isinstance(result, Fit) else {result.names: result}
        self.elements = (result if isinstance(result, Fit) else result.fit)._elements
        self.names = result.names

    def extent(self, name: str) -> Limits | None:
        if self._fit is not None:
            self._profile((name,))
        for names, found in self._known.items():
            if name in names:
                grid = found._grids[names.index(name)]
                return grid.min(), grid.max()
        return None

    def curve(self, name: str, limits: Limits) -> tuple[np.ndarray, np.ndarray] | None:
        if (found := self._profile((name,))) is None:
            return None
        order = np.argsort(found.grid)
        x, y = found.grid[order], np.exp(-found.delta[order] / 2)
        shifts = turns(found._periods[0], x[0], x[-1], limits)
        return np.ravel([np.r_[x + s, np.nan] for s in shifts]), np.tile(
            np.r_[y, np.nan], len(shifts)
        )

    def regions(self, pair: tuple[str, str], levels: list[float]) -> list[tuple[Any, Any]]:
        if (found := self._known.get(pair[::-1])) is not None:
            return [([c[:, ::-1] for c in found.contour(level=level)], []) for level in levels]
        found = self._profile(pair)
        return [(found.contour(level=level), []) for level in levels] if found else []

    def _profile(self, names: tuple[str, ...]) -> Profile | None:
        if names not in self._known and self._fit is not None:
            questions = read_names(self._fit._needed_model("A plot of profiles"), names)[0]
            grids = dict.fromkeys(questions, (100,) if len(names) == 1 else (10, 10))
            (self._known[names],) = profiles_of(self._fit, questions, grids, None).values()
        return self._known.get(names)
