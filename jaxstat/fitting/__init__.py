"""Best fits, their errors and their profile intervals."""

from jaxstat.fitting.calls import fit, fit_map
from jaxstat.fitting.result import Fit

__all__ = ["Fit", "fit", "fit_map"]
