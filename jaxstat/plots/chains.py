"""Traces and rank histograms of Markov chains."""

from typing import Any

import numpy as np

from jaxstat.plots.layers import chosen_names
from jaxstat.plots.panels import panels
from jaxstat.plots.style import GREY, colour, label_axis, mark_invalid

_MOST_CHAINS, _MOST_DRAWS, _BINS = 16, 1000, 10


def plot_chains(posterior: Any, names: Any, kind: str, ax: Any) -> np.ndarray:
    names = chosen_names(posterior._elements, names)
    axes = panels(ax, len(names), (4.2, 2.2))
    count, length = posterior.chains[names[0]].shape
    shown = np.unique(np.linspace(0, count - 1, _MOST_CHAINS).astype(int))
    for panel, name in zip(axes, names, strict=True):
        chains = next(posterior._marginals(name)[1]).opened.draws.reshape(count, length)
        (_traces if kind == "trace" else _ranks)(panel, name, chains, shown)
    mark_invalid(axes[0], posterior)
    return axes


def _traces(ax: Any, name: str, chains: np.ndarray, shown: np.ndarray) -> None:
    draws = np.arange(0, chains.shape[1], chains.shape[1] // _MOST_DRAWS + 1)
    for index, chain in enumerate(chains[shown]):
        ax.plot(draws, chain[draws], color=colour(index), lw=0.5, alpha=0.7)
    ax.set(xlabel="draw", xlim=(0, chains.shape[1]))
    label_axis(ax.yaxis, name, ax.get_ylim(), ticks=5, wrap=24)


def _ranks(ax: Any, name: str, chains: np.ndarray, shown: np.ndarray) -> None:
    """Chains that have mixed spread evenly over the ranks of all draws."""
    ranks = np.searchsorted(np.sort(chains, axis=None), chains[shown]) / chains.size
    for index, chain in enumerate(ranks):
        shares, edges = np.histogram(chain, _BINS, (0, 1), density=True)
        ax.stairs(shares, edges, baseline=None, color=colour(index), lw=0.8, alpha=0.8)
    ax.axhline(1, color=GREY, ls="--", lw=1)
    ax.set(xlim=(0, 1), ylim=(0, max(2, ax.get_ylim()[1])), ylabel="share of a chain")
    ax.set_xlabel(f"rank of {name}", parse_math=False)
