"""Draws from the ellipsoids at the peaks, and whether those account for the whole posterior."""

import math

import numpy as np

from samplers.metropolis.steppers import Stepper
from samplers.metropolis.tempering import effective_count
from samplers.mixtures.kernel import Rows
from samplers.mixtures.mixture import Mixture, log_sum
from samplers.runtime.seeds import resampled

_LEAST_SHARE = 0.1  # Of the draws that must be effective.
_PROBES = 384


class Laplace:
    def __init__(self, stepper: Stepper, peaks: Mixture, rng: np.random.Generator) -> None:
        self.stepper, self.peaks, self.rng = stepper, peaks, rng
        weights = peaks.weights + 0.3 / len(peaks.weights)
        self.mixture = peaks._replace(weights=weights / weights.sum()).with_long_tails()
        self.rows = stepper.evaluate(
            self.mixture.draw(max(8 * stepper.crowd, 40 * len(weights)), rng)
        )
        self.terms = self.mixture.log_terms(self.rows.x)
        self.logs = self.rows.log_density - log_sum(self.terms)
        self.weights = np.nan_to_num(np.exp(self.logs - self.logs.max()))

    def resampled(self) -> Rows:
        return self.rows.take(np.sort(resampled(self.weights, len(self.weights), self.rng)))

    def seeds(self) -> Rows:
        """Points in every peak, with more than its share for a small one: masses are rough."""
        if not self.weights.any():
            return self.rows.take(slice(0))
        owners = self.terms.argmax(axis=0)
        tops = np.full(len(self.peaks.weights), -np.inf)
        np.maximum.at(tops, owners, self.logs)
        weights = np.nan_to_num(np.exp(0.7 * (self.logs - tops[owners])))
        shares = np.sqrt(self.peaks.weights) / np.bincount(owners, weights, len(tops)).clip(1)
        chosen = resampled(weights * shares[owners], 4 * self.stepper.crowd, self.rng)
        return self.rows.take(np.sort(chosen))

    def is_enough(self, pool: Rows, ends: Rows) -> bool:
        """Whether the weights are even, and no other point shows a sign of more mass."""
        least = max(_LEAST_SHARE * len(self.weights), 2 * self.stepper.target.size)
        if not self.weights.any() or effective_count(self.weights) < least:
            return False
        depths = self.resampled().log_density
        witnesses = Rows(np.concatenate([pool.array, ends.array]))
        high = witnesses.take(witnesses.log_density > depths.min() - 3)
        excess = high.log_density - log_sum(self.mixture.log_terms(high.x)) - self.logs.max()
        return not (excess > math.log(3)).any() and not self._has_halo(pool)

    def _has_halo(self, pool: Rows) -> bool:
        """Whether a shell round a peak, in its shape or the prior's, could hold some mass.

        A halo has no peak of its own, and is too low for any draw to show.
        """
        peaks, rng, size = self.peaks, self.rng, self.stepper.target.size
        chosen, sds = rng.integers(len(peaks.weights), size=_PROBES), pool.x.std(axis=0) + 1e-300
        noise = rng.standard_normal((_PROBES, size))
        noise *= math.sqrt(size) / np.linalg.norm(noise, axis=1, keepdims=True)
        own = np.einsum("nij,nj->ni", peaks.roots[chosen], noise)
        like_prior = np.arange(_PROBES) % 2 == 1
        ways = np.where(like_prior[:, None], noise * sds, own)
        log_volumes = np.where(like_prior, np.log(sds).sum(), peaks.log_volumes[chosen])
        # From a few of the peak's sds out to the size of the prior.
        first = 3 / np.sqrt(
            np.square(np.einsum("nij,nj->ni", peaks.whiteners[chosen], ways)).mean(axis=1)
        )
        last = np.maximum(1 / np.sqrt(np.square(ways / sds).mean(axis=1)), 3 * first)
        factors = first * (last / first) ** rng.random(_PROBES)
        probes = self.stepper.evaluate(peaks.means[chosen] + factors[:, None] * ways)
        masses = (
            probes.log_density
            + log_volumes
            + size * (np.log(factors) + 0.5 * math.log(2 * math.pi * math.e))
        )
        total = self.logs.max() + math.log(self.weights.mean())
        uncovered = probes.log_density - log_sum(self.mixture.log_terms(probes.x)) > total + 3
        return bool((uncovered & (masses > total - 6)).any())
