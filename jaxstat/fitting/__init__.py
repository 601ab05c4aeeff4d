"""Best fits, their errors and their profile intervals."""

from jaxstat.fitting.batch import FitBatch
from jaxstat.fitting.calls import fit, fit_map
from jaxstat.fitting.many import fit_many
from jaxstat.fitting.result import Fit

__all__ = ["Fit", "FitBatch", "fit", "fit_many", "fit_map"]
