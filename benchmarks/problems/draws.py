"""Chains to time the diagnostics on."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Autoregressive:
    """64 chains × 2000 draws × 1000 parameters: independent, and with a correlation time of 19."""

    data: dict[str, Any]

    @classmethod
    def read(cls) -> dict[str, Any]:
        return {"shape": np.array([64, 2000, 1000]), "correlation": np.array(0.9)}

    def answer(self) -> dict[str, Any]:
        return {}

    def cases(self) -> Iterator[tuple[str, np.ndarray]]:
        """Each case overwrites the one before, which takes a gigabyte."""
        draws, rho = (
            np.random.default_rng(0).normal(size=self.data["shape"]),
            self.data["correlation"],
        )
        yield "independent", draws
        draws[:, 0] /= np.sqrt(1 - rho**2)
        for step in range(1, draws.shape[1]):
            draws[:, step] += rho * draws[:, step - 1]
        yield "autocorrelated", draws
