"""Fitting the mixture to points, as the region that they fill changes.

It has three kinds of component. One covers all the points, so that none is out of reach. Others are
learnt, by splitting whichever fits badly. The rest follow from known peaks, and so keep a mode
alive while it is too small to hold any points.
"""

from typing import NamedTuple

import numpy as np

from samplers.mixtures.mixture import Mixture, log_sum

_LEAST_OVERALL, _LEAST_FOR_PEAKS = 0.03, 0.1  # Of the weight.


class Proposal(NamedTuple):
    """The overall component is the first; those before `learnt` are fitted."""

    mixture: Mixture
    learnt: int = 1

    @classmethod
    def first(
        cls, x: np.ndarray, scale: np.ndarray, peaks: Mixture | None, rng: np.random.Generator
    ) -> "Proposal":
        """Fitted to rows in any units. `scale` stands in for a spread that they do not show."""
        centre, sds = x.mean(axis=0), x.std(axis=0)
        sds = np.where(sds > 1e-14 * np.abs(centre), sds, 1e-3 * scale)
        peaks = Mixture.empty(len(centre)) if peaks is None else peaks
        if len(peaks.weights) == 1:
            return cls(peaks).refitted(x, peaks, 0, rng)
        proposal = cls(Mixture.around(centre, np.diag(sds)))
        return proposal.refitted(x, peaks.take(slice(0)), 0, rng).refitted(x, peaks, 0, rng)

    def refitted(
        self, x: np.ndarray, peaks: Mixture, splits: int, rng: np.random.Generator
    ) -> "Proposal":
        """Fit to rows, which come chain by chain, and try up to `splits` more components."""
        count, size = x.shape
        if count < 8:
            return self
        own, most = self.mixture.take(slice(self.learnt)), capacity(size)
        peaks = peaks.take(np.argsort(-peaks.weights)[: most - max(self.learnt, most // 4)])
        overall = _fitted(own.take([0]), x, np.ones((1, count)))
        guesses = np.r_[own.weights.clip(0.2 / self.learnt), peaks.weights]
        mixture = overall.joined(own.take(slice(1, None)), peaks)._replace(weights=guesses)
        if len(guesses) == 1 and not splits:
            return Proposal(overall._replace(weights=np.ones(1)))

        shares = _shares(mixture, x)
        kinds = np.digitize(np.arange(len(guesses)), [1, self.learnt])
        keep = (kinds != 1) | (shares.sum(axis=1) > 6 + size / 2)
        mixture, shares, kinds = mixture.take(keep), shares[keep], kinds[keep]
        parts = [overall, _fitted(mixture.take(kinds == 1), x, shares[kinds == 1])]
        mixture = overall.joined(
            parts[1], peaks.resized(x, shares[kinds == 2]) if len(peaks.weights) else peaks
        )
        floors = np.zeros(len(kinds))
        floors[0], floors[kinds == 2] = (
            _LEAST_OVERALL,
            _LEAST_FOR_PEAKS / max(len(peaks.weights), 3),
        )
        mixture = mixture._replace(weights=np.maximum(shares.mean(axis=1), floors))

        owners, totals = shares.argmax(axis=0), shares.sum(axis=1)
        keep = np.ones(len(kinds), bool)
        children: list[Mixture] = []
        for parent in np.argsort(rng.exponential(size=len(kinds)) / (totals + 1e-9))[:splits]:
            if keep.sum() + 2 * len(children) + 2 > most:
                break
            if pair := _split(mixture.take([parent]), x[owners == parent], rng):
                children.append(pair)
                keep[parent], mixture.weights[parent] = kinds[parent] != 1, floors[parent]
        mixture = mixture.take(keep & (kinds < 2)).joined(*children, mixture.take(kinds == 2))
        weights = mixture.weights / mixture.weights.sum()
        return Proposal(mixture._replace(weights=weights), len(weights) - len(peaks.weights))

    def around(self, peaks: Mixture) -> "Proposal":
        """The peaks as they stand, with no fitting, and the old overall component."""
        peaks = peaks.take(np.argsort(-peaks.weights)[: capacity(peaks.means.shape[1]) - 1])
        weights = np.maximum(
            peaks.weights / peaks.weights.sum(), _LEAST_FOR_PEAKS / max(len(peaks.weights), 3)
        )
        weights = np.r_[_LEAST_OVERALL, weights]
        return Proposal(
            self.mixture.take([0]).joined(peaks)._replace(weights=weights / weights.sum())
        )


def capacity(size: int) -> int:
    """The most components."""
    return 48 if size <= 6 else 24 if size <= 40 else 8


def _shares(mixture: Mixture, x: np.ndarray) -> np.ndarray:
    """Each component's share of each point, with the weights fitted too."""
    terms = mixture.log_terms(x)
    shares = np.exp(terms - terms.max(axis=0))
    for _ in range(2):
        shares /= shares.sum(axis=0)
        weights = shares.mean(axis=1) + 1e-12
        shares *= (weights / mixture.weights)[:, None]
        mixture = mixture._replace(weights=weights)
    return shares / shares.sum(axis=0)


def _fitted(mixture: Mixture, x: np.ndarray, shares: np.ndarray) -> Mixture:
    """In many dimensions a shape flatters its own points, so others give the radii."""
    if not len(shares):
        return mixture
    if x.shape[1] <= 12:
        return mixture.reshaped(x, shares).resized(x, shares)
    cut = 3 * len(x) // 4
    return mixture.reshaped(x[:cut], shares[:, :cut] + 1e-9).resized(x[cut:], shares[:, cut:])


def _split(parent: Mixture, x: np.ndarray, rng: np.random.Generator) -> Mixture | None:
    """Two components, if they fit points that they were not shown better than one does."""
    count, size = x.shape
    if count < 30 + 3 * size:
        return None
    train, test = np.split(x, [2 * count // 3])
    side = _sides(parent, train, rng)
    shares = np.array([side, ~side], float)
    pair = parent.take([0, 0])._replace(weights=shares.mean(axis=1))
    pair = _fitted(pair, train, shares)
    pair = _fitted(pair, train, _shares(pair, train) + 1e-9)
    single = _fitted(parent._replace(weights=np.ones(1)), train, np.ones((1, len(train))))
    gains = np.clip(log_sum(pair.log_terms(test)) - single.log_terms(test)[0], -5, 5)
    if gains.mean() < 0.03 + 2 * gains.std() / np.sqrt(len(test)):
        return None
    return pair._replace(weights=pair.weights * parent.weights)


def _sides(parent: Mixture, x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A cut through a gap, if a coordinate or a long axis shows one; or else across a long axis."""
    count, size = x.shape
    centred = x - x.mean(axis=0)
    axes = np.linalg.eigh(centred.T @ centred)[1][:, :-4:-1]
    projections = np.c_[centred @ axes, centred]
    ordered = np.sort(projections, axis=0) / (np.sqrt(np.square(projections).mean(axis=0)) + 1e-300)
    left = np.arange(1, count)[:, None]
    sums, squares = np.cumsum(ordered, axis=0), np.cumsum(ordered**2, axis=0)
    gains = np.zeros((count - 1, projections.shape[1]))
    sides = (left, sums[:-1], squares[:-1]), (count - left, -sums[:-1], count - squares[:-1])
    for n, total, square in sides:
        gains += n * (
            np.log(n / count) - 0.5 * np.log(np.maximum(square / n - (total / n) ** 2, 1e-12))
        )
    least = max(count // 25, 6 + size // 2)
    cut, axis = np.unravel_index(np.argmax(gains[least:-least]), gains[least:-least].shape)
    if gains[least + cut, axis] < 0.05 * count:
        cut, axis = count // 2 - least, rng.integers(projections.shape[1]) * rng.integers(2)
    return np.argsort(np.argsort(projections[:, axis])) <= least + cut
