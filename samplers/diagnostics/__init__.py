"""Convergence diagnostics for draws shaped (chain, draw, ...)."""

from samplers.diagnostics.convergence import Summary, rhat_limit, summarise
from samplers.diagnostics.spectrum import Spectrum, spectrum_test
from samplers.diagnostics.statistics import ess_bulk, ess_tail, rhat

__all__ = [
    "Spectrum",
    "Summary",
    "ess_bulk",
    "ess_tail",
    "rhat",
    "rhat_limit",
    "spectrum_test",
    "summarise",
]
