"""Inference engines on flat arrays, usable without a model.

They know no names, print nothing and change no global setting: turn on JAX's 64-bit mode
yourself, or reach them as ``jaxstat.samplers``.
"""

from samplers import diagnostics, hmc, metropolis, minimise, nested, runtime
from samplers.family import Family
from samplers.target import NaNError, NoSupportError, Target

__all__ = [
    "Family",
    "NaNError",
    "NoSupportError",
    "Target",
    "diagnostics",
    "hmc",
    "metropolis",
    "minimise",
    "nested",
    "runtime",
]
