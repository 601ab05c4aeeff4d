"""Plots of Markov chains: traces, rank histograms, and the kinds in `diagnostics`."""

from typing import Any

import numpy as np

from jaxstat.model.names import listing
from jaxstat.plots.diagnostics import draw_autocorrelation, draw_spectrum
from jaxstat.plots.layers import chosen_names
from jaxstat.plots.panels import panels
from jaxstat.plots.style import GREY, colour, label_axis, mark_invalid

_MOST_CHAINS, _MOST_DRAWS, _BINS = 16, 1000, 10


def plot_chains(posterior: Any, names: Any, kind: str, ax: Any) -> np.ndarray:
    """A panel for each name of a posterior or a diagnosis."""
    if kind not in KINDS:
        raise ValueError(f"kind is {kind!r}. Choose from {listing(KINDS)}.")
    names = chosen_names(posterior._elements, names)
    axes = panels(ax, len(names), (4.2, 2.2 if kind in ("trace", "rank") else 2.8))
    for panel, name in zip(axes, names, strict=True):
        chains = np.asarray(posterior.chains[name], float)
        if hasattr(posterior, "_marginals"):  # Cut a periodic parameter open where it is rare.
            chains = next(posterior._marginals(name)[1]).opened.draws.reshape(chains.shape)
        KINDS[kind](panel, name, chains)
    mark_invalid(axes[0], posterior)
    return axes


def _shown(chains: np.ndarray) -> np.ndarray:
    return chains[np.unique(np.linspace(0, len(chains) - 1, _MOST_CHAINS).astype(int))]


def _traces(ax: Any, name: str, chains: np.ndarray) -> None:
    draws = np.arange(0, chains.shape[1], chains.shape[1] // _MOST_DRAWS + 1)
    for index, chain in enumerate(_shown(chains)):
        ax.plot(draws, chain[draws], color=colour(index), lw=0.5, alpha=0.7)
    ax.set(xlabel="draw", xlim=(0, chains.shape[1]))
    label_axis(ax.yaxis, name, ax.get_ylim(), ticks=5, wrap=24)


def _ranks(ax: Any, name: str, chains: np.ndarray) -> None:
    """Chains that have mixed spread evenly over the ranks of all draws."""
    ordered, shown = np.sort(chains, axis=None), _shown(chains)
    first, last = (np.searchsorted(ordered, shown, side) for side in ("left", "right"))
    ranks = np.random.default_rng(0).uniform(first, last) / chains.size  # Ties share their ranks.
    for index, chain in enumerate(ranks):
        shares, edges = np.histogram(chain, _BINS, (0, 1), density=True)
        ax.stairs(shares, edges, baseline=None, color=colour(index), lw=0.8, alpha=0.8)
    ax.axhline(1, color=GREY, ls="--", lw=1)
    ax.set(xlim=(0, 1), ylim=(0, max(2, ax.get_ylim()[1])), ylabel="share of a chain")
    ax.set_xlabel(f"rank of {name}", parse_math=False)


KINDS = {
    "trace": _traces,
    "rank": _ranks,
    "autocorrelation": draw_autocorrelation,
    "spectrum": draw_spectrum,
}
