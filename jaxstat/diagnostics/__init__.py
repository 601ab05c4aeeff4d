"""Convergence diagnostics of any chains.

Each takes an array shaped (chain, draw, ...), a dict of such arrays, or a posterior with `chains`.
It answers with an array shaped (...), or a dict of them.
"""

from jaxstat.diagnostics.diagnosis import Diagnosis, diagnose
from jaxstat.diagnostics.functions import (
    autocorrelation,
    autocorrelation_time,
    ess_bulk,
    ess_tail,
    mcse_mean,
    mcse_quantile,
    mcse_sd,
    rhat,
    spectrum_test,
)
from samplers.diagnostics import Spectrum

__all__ = [
    "Diagnosis",
    "Spectrum",
    "autocorrelation",
    "autocorrelation_time",
    "diagnose",
    "ess_bulk",
    "ess_tail",
    "mcse_mean",
    "mcse_quantile",
    "mcse_sd",
    "rhat",
    "spectrum_test",
]
