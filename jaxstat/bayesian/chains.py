"""Posteriors that Markov chains have sampled."""

from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from jaxstat.bayesian.posterior import Posterior
from jaxstat.model import Model
from jaxstat.model.names import Named, ReadOnlyDict
from jaxstat.results.table import MOST_ROWS
from samplers import hmc, metropolis

Run = hmc.Result | metropolis.Result


class ChainPosterior(Posterior):
    """A `Posterior` with its chains.

    Attributes
    ----------
    chains : dict
        The draws of each free parameter, shaped (chain, draw, ...).
    rhat : dict
        Rank-normalised.
    """

    rhat: Named
    _nans: int
    _stored: ClassVar[tuple[str, ...]] = ("rhat", "_nans")

    def __init__(self, model: Model, run: Run, problem: str | None) -> None:
        ess = np.minimum(run.ess_bulk, run.ess_tail)
        super().__init__(
            model._elements, run.draws, run.log_likelihood, ess, run.evaluations, run.seed
        )
        rhat = model._elements.unflatten(run.rhat, fill=np.nan)
        self._set(model=model, problem=problem, rhat=rhat, _nans=run.nans)

    @cached_property
    def chains(self) -> Named:
        return self._elements.unflatten(self._draws)

    def plot(
        self, ax: Any = None, *, kind: str = "corner", names: Any = None, **options: Any
    ) -> Any:
        """A ``"corner"`` plot, with the options of `js.corner`; or the chains' ``"trace"``,
        ``"rank"``, ``"autocorrelation"`` or ``"spectrum"``. Returns the array of axes.
        """
        from jaxstat.plots.chains import plot_chains

        if kind in ("trace", "rank", "autocorrelation", "spectrum"):
            return plot_chains(self, names, kind, ax, **options)
        return super().plot(ax, kind=kind, names=names, **options)

    def _checks(self) -> dict[str, list[str]]:
        rhat = self._elements.flatten(self.rhat)[:MOST_ROWS]
        return super()._checks() | {"R-hat": [f"{value:.3f}" for value in rhat]}

    def _headline(self) -> str:
        return "{} chains of {} draws".format(*self._draws.shape)

    def _notes(self) -> list[str]:
        notes = []
        if self._elements.size > MOST_ROWS:
            notes.append(
                f"The worst R-hat of all is {self._elements.flatten(self.rhat).max():.3f}."
            )
        if self._nans:
            notes.append(f"{self._nans} proposals met NaN far from the bulk, and were rejected.")
        return notes


class HMCPosterior(ChainPosterior):
    """What `hmc` gives.

    Attributes
    ----------
    divergences : int
        Divergent trajectories among those kept.
    kernel, metric : str
        What made the draws.
    """

    divergences: int
    kernel: str
    metric: str
    _stored = ("divergences", "kernel", "metric")

    def __init__(self, model: Model, run: hmc.Result, problem: str | None) -> None:
        super().__init__(model, run, problem)
        self._set(divergences=run.divergences, kernel=run.kernel, metric=run.metric)

    def _notes(self) -> list[str]:
        return [
            f"HMC ({self.kernel}, {self.metric} metric): {self.num_evaluations:,} evaluations, "
            f"{self.divergences} divergences, seed {self.seed}.",
            *super()._notes(),
        ]


class MetropolisPosterior(ChainPosterior):
    """What `metropolis` gives.

    Attributes
    ----------
    acceptance : dict
        For each move, the share of its proposals that were accepted after warm-up.
    thinning : int
        The steps from one draw to the next.
    """

    acceptance: ReadOnlyDict
    thinning: int
    _stored = ("acceptance", "thinning")

    def __init__(self, model: Model, run: metropolis.Result, problem: str | None) -> None:
        super().__init__(model, run, problem)
        self._set(acceptance=ReadOnlyDict(run.acceptance), thinning=run.thinning)

    def _notes(self) -> list[str]:
        rates = ", ".join(f"{move} {rate:.0%}" for move, rate in self.acceptance.items())
        return [
            f"Metropolis: {self.num_evaluations:,} evaluations, thinned by {self.thinning}, "
            f"seed {self.seed}. Accepted: {rates}.",
            *super()._notes(),
        ]
