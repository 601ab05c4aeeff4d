"""The separate modes of a set of draws."""

import numpy as np

from jaxstat.bayesian.density import valleys
from jaxstat.bayesian.marginals import DiscreteMarginal, Marginal


def separate(marginals: list[Marginal]) -> list[np.ndarray]:
    """The indexes of each part that valleys cut off, along any parameter or principal axis.

    The gaps between the values of a discrete parameter are not valleys.
    """
    everything = np.arange(len(marginals[0].draws))
    marginals = [each for each in marginals if not isinstance(each, DiscreteMarginal)]
    if not marginals:
        return [everything]
    draws = np.transpose([marginal.opened.draws for marginal in marginals])
    share = min(min(marginal.ess for marginal in marginals) / len(draws), 1)
    parts, waiting = [], [everything]
    while waiting:
        members = waiting.pop()
        scaled = draws[members] - draws[members].mean(axis=0)
        scaled /= np.where(np.ptp(scaled, axis=0) > 0, scaled.std(axis=0), np.inf)
        axes = np.linalg.eigh(scaled.T @ scaled)[1][:, -2:]
        for line in (*scaled.T, *(scaled @ axes).T):
            order = np.argsort(line)
            ordered, reach = line[order], line.std() / 40
            # The two horns of a ring have a valley between them too, but not an empty one.
            cuts = [
                cut
                for cut in valleys(ordered, share * len(line), strictness=1.5)
                if np.mean(np.abs(line - ordered[cut - 1 : cut + 1].mean()) < reach) < 0.006
            ]
            if cuts:
                waiting += np.split(members[order], cuts)
                break
        else:
            parts.append(np.sort(members))
    return parts
