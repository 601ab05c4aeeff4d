"""The result of nested sampling."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from jaxstat.bayesian.modes import separate
from jaxstat.bayesian.posterior import Posterior
from jaxstat.model.fingerprint import Observed, observed_sums
from jaxstat.model.names import Named, read_only
from jaxstat.model.standard import Standard
from jaxstat.results.table import percent, rounded
from samplers.diagnostics import summarise
from samplers.nested import Result
from samplers.periodic import unwrap


class Run(NamedTuple):
    """The classical run. Arrays are in the order of death.

    Attributes
    ----------
    points : dict
    log_weights : array
        Posterior weights, which sum to one.
    birth, death : array
        The log-likelihood above which each point was drawn, and its own. The terms of `Measured`
        parameters without a prior are not in them, since they count as priors here.
    log_volume : array
        The share of the prior that was left at each death.
    logz, logz_error : float
        From these alone.
    live : int
    excluded : int
        The draws from the prior whose likelihood was zero. They are not among the points.
    insertion : float
        The insertion-rank statistic, which is standard normal if all is well.
    """

    points: Named
    log_weights: np.ndarray
    birth: np.ndarray
    death: np.ndarray
    log_volume: np.ndarray
    logz: float
    logz_error: float
    live: int
    excluded: int
    insertion: float


class Mode(NamedTuple):
    """A separate part of the posterior: its share, its best sample, and which samples it holds."""

    probability: float
    values: Named
    members: np.ndarray


class NestedPosterior(Posterior):
    """A `Posterior` with its evidence.

    Attributes
    ----------
    logz, logz_error : float
        The log of the evidence: a bridge estimate that agrees with the run's, or else the run's.
    information : float
        From the prior to the posterior, in nats.
    log_prior_norm : float
        The log of the mean of exp(`log_prior`) under the priors, by which the evidence is divided.
    """

    logz: float
    logz_error: float
    information: float
    log_prior_norm: float
    _bridged: bool
    _stored = (
        "logz",
        "logz_error",
        "information",
        "log_prior_norm",
        "_bridged",
        "_run",
        "_observed",
    )

    def __init__(
        self, standard: Standard, result: Result, norm: float, problem: str | None
    ) -> None:
        model, shape = standard.view.model, result.draws.shape[:2]
        rows, elements = result.draws.reshape(-1, result.draws.shape[-1]), model._elements
        draws = standard.view.values(rows).reshape(*shape, -1)
        measured = standard.measurements(rows) if standard.measurements else 0
        log_likelihood = result.log_likelihood.ravel() + measured
        ess = result.ess
        if not model._coordinates.plain or elements.period.any() or ess is None:
            summary = summarise(unwrap(draws, elements.period))
            ess = np.minimum(summary.ess_bulk, summary.ess_tail)
            if result.ess is not None:  # A discrete value may be certain, while its chains move.
                certain = elements.discrete & (np.ptp(draws, axis=(0, 1)) == 0)
                ess = np.where(certain, result.ess.min(), ess)
        else:  # Ranks survive the map from coordinates to values.
            ess = ess[np.argsort(model._coordinates.element)]
        super().__init__(elements, draws, log_likelihood, ess, result.evaluations, result.seed)
        self._set(
            model=model,
            problem=problem,
            logz=float(result.logz),
            logz_error=float(result.logz_error),
            information=result.run.information,
            log_prior_norm=float(norm),
            _bridged=bool(result.bridged),
            _unmapped=(standard.view, result.run),
        )

    @property
    def run(self) -> Run:
        """The weighted points, their birth and death likelihoods, and the classical ln Z."""
        return Run(**self._run)

    @cached_property
    def modes(self) -> tuple[Mode, ...]:
        """The parts of the posterior that valleys separate, the heaviest first."""
        ess = self._elements.flatten(self.ess)
        marginals = [self._marginal(position, size) for position, size in enumerate(ess)]
        modes = []
        for members in sorted(separate(marginals), key=len, reverse=True):
            best = members[np.argmax(self.log_likelihood[members])]
            values = self._elements.point(self._rows[best])
            modes.append(Mode(len(members) / len(self._rows), values, read_only(members)))
        return tuple(modes)

    def plot(
        self, ax: Any = None, *, kind: str = "corner", names: Any = None, **options: Any
    ) -> Any:
        """A ``"corner"`` plot, with the options of `js.corner`; or the likelihood, the weights and
        the parameters along the ``"run"``. Returns the array of axes.
        """
        from jaxstat.plots.runs import plot_run

        if kind == "run":
            return plot_run(self, names, ax, **options)
        return super().plot(ax, kind=kind, names=names, **options)

    @cached_property
    def _run(self) -> dict[str, Any]:
        view, run = vars(self).pop("_unmapped")
        fields = {name: read_only(getattr(run, name)) for name in Run._fields[1:]}
        return {"points": self._elements.unflatten(view.values(run.points))} | fields

    @cached_property
    def _observed(self) -> Observed:
        return observed_sums(self.model)

    def _headline(self) -> str:
        error = self.logz_error
        return f"ln Z = {rounded(self.logz, error)} ± {rounded(error, error)}"

    def _notes(self) -> list[str]:
        run = self.run
        classical = (
            f"{rounded(run.logz, run.logz_error)} ± {rounded(run.logz_error, run.logz_error)}"
        )
        notes = [
            f"Nested sampling with {run.live} live points: {self.num_evaluations:,} evaluations, "
            f"{len(self._rows):,} samples, information {self.information:.1f} nats, "
            f"seed {self.seed}."
        ]
        if self._bridged:
            notes.append(f"ln Z is a bridge estimate; the run alone gives {classical}.")
        if self.log_prior_norm:
            notes.append(f"log_prior was normalised by subtracting {self.log_prior_norm:.3f}.")
        if self._elements.size <= 100 and len(modes := self.modes) > 1:
            shares = ", ".join(percent(round(mode.probability, 3)) for mode in modes[:6])
            notes.append(
                f"There are {len(modes)} modes, of {shares}{', ...' * (len(modes) > 6)}; see modes."
            )
        return notes
