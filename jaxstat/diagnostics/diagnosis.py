"""All the diagnostics of some chains, with a verdict."""

import numbers
from functools import cached_property
from typing import Any

import numpy as np

from jaxstat.diagnostics.functions import check_count, mcse_quantile
from jaxstat.diagnostics.source import Source
from jaxstat.model.elements import Elements
from jaxstat.model.names import Named, listing
from jaxstat.results.base import Result, warned
from jaxstat.results.table import MOST_ROWS, Table
from samplers.diagnostics import Spectrum, rhat_limit, statistics
from samplers.diagnostics.spectrum import LEAST_J_STAR, LOG_POWER, MOST_R, fit_spectrum
from samplers.markov import superchains_of

_MOST_COPIED = 2**24  # Values. Larger chains are referred to, so that memory stays bounded.
_FIGURES = ("rhat", "ess_bulk", "ess_tail", "mcse_mean", "autocorrelation_time", "mcse_sd")
_COLUMNS = {
    "R-hat": ("rhat", ".3f"),
    "bulk ESS": ("ess_bulk", ".0f"),
    "tail ESS": ("ess_tail", ".0f"),
    "error of mean": ("mcse_mean", ".2g"),
    "of sd": ("mcse_sd", ".2g"),
    "tau": ("autocorrelation_time", ".1f"),
    "j*": ("j_star", ".0f"),
    "r": ("r", ".2g"),
}


def diagnose(
    chains: Any, *, target_ess: float = 400, superchains: int | None = None
) -> "Diagnosis":
    """Check chains from any sampler. Drop their burn-in first.

    Parameters
    ----------
    chains
        An array shaped (chain, draw, ...), a dict of them, or a posterior that has chains.
    target_ess
        The effective sample size that the bulk and the tails of every parameter must reach.
    superchains
        For many short chains: use nested R-hat, with this many groups of consecutive chains.
        A posterior of more than 32 chains gets 16 by default.
    """
    check_count("superchains", superchains, 2)
    if not (isinstance(target_ess, numbers.Real) and float(target_ess) > 0):
        raise ValueError(f"target_ess is {target_ess!r}, but must be a positive number.")
    source = Source.of(chains)
    count, ours = source.shape[0], isinstance(chains, Result)
    if ours and (groups := superchains_of(count)) and not count % groups:
        superchains = superchains or groups
    if not ours and sum(x.size for x in source.chains.values()) <= _MOST_COPIED:
        source = source._replace(chains=Named({k: x.copy() for k, x in source.chains.items()}, 2))
    return warned(Diagnosis(source, float(target_ess), superchains))


def _figure(name: str) -> Any:
    return property(lambda self: self._source.answer(self._figures[name]))


class Diagnosis(Result):
    """What `js.diagnose` found. Each figure is an array, or a dict if the chains have names.

    Attributes
    ----------
    rhat, ess_bulk, ess_tail, mcse_mean, mcse_sd, autocorrelation_time
        As the functions of `js.diagnostics` give them.
    spectrum : Spectrum
        The power-spectrum test.
    chains : dict
        What was checked. A bare array is named ``"x"``.
    """

    chains: Named
    _elements: Elements
    _bare: bool
    _figures: Named
    _superchains: int | None
    _stored = ("chains", "_elements", "_bare", "_figures", "_superchains")

    rhat, ess_bulk, ess_tail, mcse_mean, autocorrelation_time, mcse_sd = map(_figure, _FIGURES)

    def __init__(self, source: Source, target_ess: float, superchains: int | None) -> None:
        rhat, bulk, tail, mean_and_time, sd, log_power = source.measure(
            statistics.rhat_of(superchains),
            statistics.ESS_BULK,
            statistics.ESS_TAIL,
            statistics.MCSE_MEAN_AND_TIME,
            statistics.MCSE_SD,
            LOG_POWER,
        )
        figures = dict(zip(_FIGURES, (rhat, bulk, tail, *mean_and_time, sd), strict=True))
        figures |= fit_spectrum(log_power, source.shape[0] * source.shape[1])._asdict()
        self._set(
            model=None,
            chains=source.chains,
            _fingerprint=None,
            _elements=source.elements,
            _bare=source.bare,
            _figures=Named(figures),
            _superchains=superchains,
        )
        self._set(problem=self._problem(target_ess))

    @property
    def converged(self) -> bool:
        """The same as `valid`."""
        return self.valid

    @property
    def spectrum(self) -> Spectrum:
        return Spectrum(*(self._source.answer(self._figures[name]) for name in Spectrum._fields))

    def mcse_quantile(self, *, level: float = 0.5) -> Any:
        """The Monte Carlo standard error of a quantile."""
        errors = mcse_quantile(self, level=level)
        return self._source.answer(self._elements.flatten(errors))

    def plot(self, ax: Any = None, *, kind: str = "trace", names: Any = None) -> Any:
        """A panel for each name, of the kind ``"trace"``, ``"rank"``, ``"autocorrelation"`` or
        ``"spectrum"``. Returns the array of axes.
        """
        from jaxstat.plots.chains import plot_chains

        return plot_chains(self, names, kind, ax)

    @cached_property
    def _source(self) -> Source:
        return Source(self.chains, self._elements, self._bare)

    def _problem(self, target_ess: float) -> str | None:
        """The first check that fails, for the parameter that fails it worst."""
        figures, names = self._figures, self._elements.names
        count, length = self._source.shape
        rhat, ess = figures["rhat"], np.minimum(figures["ess_bulk"], figures["ess_tail"])
        limit = rhat_limit(len(names), self._superchains or 2 * count)
        if broken := [names[position] for position in np.flatnonzero(ess == 0)]:
            if not np.isfinite(self.chains[broken[0]]).all():
                return f"Some draws of {broken[0]!r} are NaN or infinite. Check the sampler."
            return (
                f"A chain is stuck: it stands still in {listing(broken)}. Shorten the sampler's "
                "steps or start it elsewhere, and leave out any parameter that is fixed."
            )
        if not rhat.max() <= limit:
            many = bool(superchains_of(count)) and not self._superchains
            return (
                f"The chains or their halves disagree: R-hat of {names[rhat.argmax()]!r} is "
                f"{rhat.max():.3f}, above {limit:.3f}. Look at plot(kind='trace'), then drop more "
                "burn-in or sample for longer."
                + " For many short chains, give superchains." * many
                + " Check that the axes are (chain, draw, ...)." * (count > length)
            )
        if ess.min() < target_ess:
            return (
                f"There are too few effective draws: {ess.min():.0f} of {names[ess.argmin()]!r}, "
                f"where {target_ess:g} are wanted. Sample for longer."
            )
        if not figures["passed"].all():
            worst = np.maximum(LEAST_J_STAR / figures["j_star"], figures["r"] / MOST_R).argmax()
            return (
                f"The power spectrum of {names[worst]!r} has j* = {figures['j_star'][worst]:.0f} "
                f"and r = {figures['r'][worst]:.2g}, but needs j* > {LEAST_J_STAR} and "
                f"r < {MOST_R}. Sample for longer."
            )
        return None

    def _table(self) -> Table:
        figures, names = self._figures, self._elements.names
        rows = [
            [name, *(format(figures[key][row], form) for key, form in _COLUMNS.values())]
            for row, name in enumerate(names[:MOST_ROWS])
        ]
        notes = ["tau is the autocorrelation time; j* and r are from the power spectrum."]
        if self._superchains:
            notes.append(f"R-hat is nested, with {self._superchains} superchains.")
        if len(names) > MOST_ROWS:
            ess = min(figures["ess_bulk"].min(), figures["ess_tail"].min())
            notes.append(f"The worst of all are R-hat {figures['rhat'].max():.3f}, ESS {ess:.0f}.")
        count, length = self._source.shape
        verdict = "converged" if self.valid else "NOT CONVERGED"
        title = f"Diagnosis: {verdict}, {count} chain{'s' * (count > 1)} of {length} draws"
        return Table(title, self.problem, ["", *_COLUMNS], rows, len(names), notes)
