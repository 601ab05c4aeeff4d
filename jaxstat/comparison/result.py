"""The result of a comparison."""

import math
from typing import Any

import numpy as np

from jaxstat.bayesian.joint import JointDensity
from jaxstat.bayesian.marginals import Marginal
from jaxstat.bayesian.posterior import Posterior
from jaxstat.comparison import verdict
from jaxstat.fitting import Profile
from jaxstat.model import Model
from jaxstat.model.names import Named, listing, read_only
from jaxstat.results import Result
from jaxstat.results.interval import worded
from jaxstat.results.table import Table, percent, rounded
from samplers.periodic import nearest_turn


class Comparison(Result):
    """Three curves on one grid, each as -2 Δln from its own peak.

    For a pair, `grid` is a pair, single numbers are arrays of two, and intervals are lists of
    (n, 2) curves.

    Attributes
    ----------
    profile : array
        The likelihood, maximised over the other parameters.
    penalised : array
        The likelihood times the priors, maximised likewise. NaN if that has no maximum.
    marginal : array
        The posterior, integrated over them. It is infinite where there are no draws.
    mle, map, mode : float
        The peaks of those three.
    mean, sd : float
        Of the posterior.
    prior_shift, volume_shift : float
        From `mle` to `map`, and from there to `mode`, in units of `sd`.
    profile_interval, credible_interval : Interval
        At `level`; the second is of highest density.
    agree : bool
        Whether those two are the same, within Monte Carlo error.
    """

    names: tuple[str, ...]
    level: float
    grid: Any
    profile: np.ndarray
    penalised: np.ndarray
    marginal: np.ndarray
    mle: Any
    map: Any
    mode: Any
    mean: Any
    sd: Any
    prior_shift: Any
    volume_shift: Any
    profile_interval: Any
    credible_interval: Any
    agree: bool
    posterior: Posterior
    _periods: tuple[float, ...]
    _sentences: list[str]
    _stored = (
        "names", "level", "grid", "profile", "penalised", "marginal", "mle", "map", "mode", "mean",
        "sd", "prior_shift", "volume_shift", "profile_interval", "credible_interval", "agree",
        "posterior", "_periods", "_sentences",
    )  # fmt: skip

    def __init__(
        self,
        model: Model,
        profile: Profile,
        penalised: Profile | None,
        posterior: Posterior,
        marginals: list[Marginal],
        level: float,
    ) -> None:
        compare = _compare_one if len(marginals) == 1 else _compare_pair
        marginal, mode, intervals, judgement = compare(profile, marginals, level)
        mle = _peak(profile)
        peak = _peak(penalised) if penalised else mle * np.nan
        mean, sd = np.transpose([(each.mean(), each.sd()) for each in marginals])
        periods = np.array(profile._periods)
        with np.errstate(invalid="ignore", divide="ignore"):
            shifts = nearest_turn(np.array([peak - mle, mode - peak]), periods) / sd
        numbers = {"mle": mle, "map": peak, "mode": mode, "mean": mean, "sd": sd}
        numbers |= {"prior_shift": shifts[0], "volume_shift": shifts[1]}
        problems = posterior.problem, profile.problem
        sentences = [judgement.sentence] if not any(problems) else []
        sentences += verdict.causes(shifts, marginals, model._elements.size, penalised is profile)
        sentences += verdict.gaps(profile, penalised, mle)
        if penalised and penalised.problem and penalised is not profile:
            sentences.append(f"The penalised curve is in doubt. {penalised.problem}")
        if not judgement.agree and penalised is profile:
            sentences += verdict.shape(profile, marginal, marginals)
        self._set(
            model=model,
            problem=problems[0] or problems[1],
            names=profile.names,
            level=level,
            grid=profile.grid,
            profile=profile.delta,
            penalised=penalised.delta if penalised else read_only(np.full(marginal.shape, np.nan)),
            marginal=read_only(marginal),
            profile_interval=intervals[0],
            credible_interval=intervals[1],
            agree=judgement.agree and not any(problems),
            posterior=posterior,
            _periods=profile._periods,
            _sentences=sentences,
            **{name: read_only(np.squeeze(value)) for name, value in numbers.items()},
        )

    def plot(self, ax: Any = None) -> Any:
        """The three curves over both intervals; for a pair, both regions. Returns the axes."""
        from jaxstat.plots.profiles import plot_comparison

        return plot_comparison(self, ax)

    @property
    def _anchor(self) -> Named:
        return self.posterior.best

    def _table(self) -> Table:
        positive = min(map(np.min, self.grid)) > 0

        def cells(values: Any) -> list[str]:
            pairs = zip(np.ravel(values), np.ravel(self.sd), strict=True)
            return [
                "none"
                if math.isnan(value)
                else rounded(value, min(sd / 5, abs(value) if positive else sd))
                for value, sd in pairs
            ]

        rows = [
            ["best fit (MLE)", *cells(self.mle)],
            ["with priors (MAP)", *cells(self.map)],
            ["marginal mode", *cells(self.mode)],
            ["posterior mean", *cells(self.mean)],
            ["posterior sd", *cells(self.sd)],
        ]
        if len(self.names) == 1:
            level = percent(self.level)
            rows.append([f"{level} profile interval", worded(self.profile_interval, self.sd / 5)])
            rows.append([f"{level} HPD interval", worded(self.credible_interval, self.sd / 5)])
        title = f"Profile against marginal for {listing(self.names)}"
        outcome = "they agree" if self.agree else "they differ"
        title = f"{title}: {outcome}" if self.valid else f"NOT VALID: {title}"
        return Table(title, self.problem, ["", *self.names], rows, len(rows), self._sentences)


def _peak(profile: Profile) -> np.ndarray:
    """NaN along an axis that makes no difference."""
    delta = np.where(np.isfinite(profile.delta), profile.delta, np.nan)
    lines = [
        np.fmin.reduce(np.moveaxis(delta, axis, 0).reshape(length, -1), axis=1)
        for axis, length in enumerate(delta.shape)
    ]
    return np.where(
        [len(line) > 2 and np.fmax.reduce(line) < 1e-6 for line in lines], np.nan, profile.best
    )


def _compare_one(profile: Profile, marginals: list[Marginal], level: float) -> tuple[Any, ...]:
    (marginal,) = marginals
    curve = 2 * (marginal.density.log_values.max() - marginal.log_density(profile.grid))
    intervals = profile.interval(level=level), marginal.interval(level, "hpd")
    return curve, np.array([marginal.mode()]), intervals, verdict.of_intervals(*intervals, marginal)


def _compare_pair(profile: Profile, marginals: list[Marginal], level: float) -> tuple[Any, ...]:
    joint, region = JointDensity(*marginals), profile._region(level)
    with np.errstate(divide="ignore"):
        relative = joint(*np.meshgrid(*profile.grid, indexing="ij")) / joint.values.max()
        surface = -2 * np.log(relative)
    mode = np.array([each.wrapped(at) for each, at in zip(marginals, joint.mode, strict=True)])
    middle, periods = np.mean([grid[[0, -1]] for grid in profile.grid], axis=1), profile._periods
    credible = [
        read_only(_near(curve, middle, np.array(periods))) for curve in joint.contour(level)
    ]
    inside = region.contains(np.transpose([each.draws for each in marginals]))
    regions = profile.contour(level=level), credible
    return surface, mode, regions, verdict.of_regions(inside, joint, level)


def _near(curve: np.ndarray, middle: np.ndarray, periods: np.ndarray) -> np.ndarray:
    offset = curve.mean(axis=0) - middle
    return curve + (nearest_turn(offset, periods) - offset)
