"""The autocorrelation and the power spectrum of one parameter's chains."""

from typing import Any

import numpy as np

from jaxstat.plots.style import GREY, colour, legend
from samplers.diagnostics import spectrum, statistics
from samplers.diagnostics.columns import measure

_TIMES_SHOWN, _FEWEST_LAGS = 4, 10


def draw_autocorrelation(ax: Any, name: str, chains: np.ndarray) -> None:
    """Out to a few autocorrelation times."""
    correlation, (_, time) = measure(
        chains, statistics.autocorrelation_to(None), statistics.MCSE_MEAN_AND_TIME
    )
    last = int(min(max(_TIMES_SHOWN * time, _FEWEST_LAGS), len(correlation) - 1))
    (line,) = ax.plot(correlation[: last + 1], color=colour(0), marker="." if last < 40 else "")
    ax.axhline(0, color=GREY, ls="--", lw=1)
    ax.set(xlim=(0, last), ylabel="autocorrelation")
    ax.locator_params(axis="x", integer=True, nbins=6)
    ax.set_xlabel(f"lag of {name}", parse_math=False)
    legend(ax, [(line, f"τ = {time:.1f}" if np.isfinite(time) else "stuck")], loc="upper right")


def draw_spectrum(ax: Any, name: str, chains: np.ndarray) -> None:
    """The binned power and its fit. It should be flat well beyond the shaded modes."""
    (log_power,), modes = measure(chains, spectrum.LOG_POWER), spectrum.bins(chains.size)[0]
    fit = spectrum.fit_spectrum(log_power, chains.size)
    ax.set(xscale="log", yscale="log", xlim=(0.8, chains.size / 2), ylabel="power / variance")
    ax.set_xlabel(f"Fourier mode j of {name}", parse_math=False)
    ax.axvspan(0.8, spectrum.LEAST_J_STAR, color=GREY, alpha=0.15, lw=0)
    if not np.isfinite(fit.p0):
        ax.text(0.5, 0.5, "stuck", ha="center", transform=ax.transAxes)
        return
    ax.plot(modes, np.exp(log_power), ".", color=colour(0), ms=4)
    template = fit.p0 * np.exp(spectrum.log_template(modes, fit.alpha, fit.j_star))
    (line,) = ax.plot(modes, template, color=colour(1))
    low, high = ax.get_ylim()
    ax.set_ylim(max(min(low, fit.p0 / 100), 1e-12), max(high, 5 * fit.p0))
    verdict = "passes" if fit.passed else "fails"
    legend(ax, [(line, f"j* = {fit.j_star:.0f}, r = {fit.r:.2g}: {verdict}")], loc="lower left")
