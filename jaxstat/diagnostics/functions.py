"""One diagnostic at a time. Chains that are stuck, or not finite, get the worst value of each."""

import numbers
from typing import Any

from jaxstat.diagnostics.source import Source
from jaxstat.results.interval import check_request
from samplers.diagnostics import Spectrum, statistics
from samplers.diagnostics.columns import Statistic
from samplers.diagnostics.spectrum import LOG_POWER, fit_spectrum


def rhat(chains: Any, *, superchains: int | None = None) -> Any:
    """Rank-normalised split R-hat, which is near 1 if the chains and their halves agree.

    Given `superchains`, it is nested R-hat, which compares that many groups of consecutive chains.
    That suits many short chains, if the chains of each group started from one point.
    """
    check_count("superchains", superchains, 2)
    return _one(chains, statistics.rhat_of(superchains))


def ess_bulk(chains: Any) -> Any:
    """The number of independent draws that would place the centre as well."""
    return _one(chains, statistics.ESS_BULK)


def ess_tail(chains: Any) -> Any:
    """The number of independent draws that would place the 5% and 95% quantiles as well."""
    return _one(chains, statistics.ESS_TAIL)


def mcse_mean(chains: Any) -> Any:
    """The Monte Carlo standard error of the mean of all draws."""
    return _one(chains, statistics.MCSE_MEAN_AND_TIME, 0)


def mcse_sd(chains: Any) -> Any:
    """The Monte Carlo standard error of their standard deviation."""
    return _one(chains, statistics.MCSE_SD)


def mcse_quantile(chains: Any, *, level: float = 0.5) -> Any:
    """The Monte Carlo standard error of the value below which a share `level` of them lie."""
    check_request(level, "", [""])
    return _one(chains, statistics.mcse_of_quantile(float(level)))


def autocorrelation(chains: Any, *, max_lag: int | None = None) -> Any:
    """The autocorrelation at lags 0 to `max_lag`, by default all, shaped (lag, ...).

    It is taken about the mean of all chains, so it stays above zero if they disagree.
    """
    check_count("max_lag", max_lag, 0)
    return _one(chains, statistics.autocorrelation_to(max_lag))


def autocorrelation_time(chains: Any) -> Any:
    """The integrated autocorrelation time, 1 + 2 Σ ρ: the draws that one independent draw costs."""
    return _one(chains, statistics.MCSE_MEAN_AND_TIME, 1)


def spectrum_test(chains: Any) -> Spectrum:
    """The power-spectrum test of Dunkley et al. (astro-ph/0405462), on the chains end to end."""
    source = Source.of(chains)
    count, length = source.shape
    fit = fit_spectrum(source.measure(LOG_POWER)[0], count * length)
    return Spectrum(*map(source.answer, fit))


def check_count(name: str, value: Any, least: int) -> None:
    """Refuse an option that is neither None nor a large enough integer."""
    if value is not None and not (isinstance(value, numbers.Integral) and int(value) >= least):
        raise ValueError(f"{name} is {value!r}, but must be an integer of {least} or more.")


def _one(chains: Any, statistic: Statistic, part: Any = ...) -> Any:
    source = Source.of(chains)
    return source.answer(source.measure(statistic)[0][part])
