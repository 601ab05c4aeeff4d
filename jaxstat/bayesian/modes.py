"""The separate modes of a set of draws."""

import numpy as np

from jaxstat.bayesian.density import valleys
from jaxstat.bayesian.marginals import Marginal


def separate(marginals: list[Marginal]) -> list[np.ndarray]:
    """The indexes of each part that valleys cut off, along any parameter or principal axis."""
    draws = np.transpose([marginal.opened.draws for marginal in marginals])
    share = min(min(marginal.ess for marginal in marginals) / len(draws), 1)
    parts, waiting = [], [np.arange(len(draws))]
    while waiting:
        members = waiting.pop()
        scaled = draws[members] - draws[members].mean(axis=0)
        scaled /= np.where(np.ptp(scaled, axis=0) > 0, scaled.std(axis=0), np.inf)
        axes = np.linalg.eigh(scaled.T @ scaled)[1][:, -2:]
        for line in (*scaled.T, *(scaled @ axes).T):
            order = np.argsort(line)
            if cuts := valleys(line[order], share * len(line), strictness=1.5):
                waiting += np.split(members[order], cuts)
                break
        else:
            parts.append(np.sort(members))
    return parts
