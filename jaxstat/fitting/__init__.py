"""Best fits, their errors and their profiles."""

from jaxstat.fitting.batch import FitBatch
from jaxstat.fitting.calls import fit, fit_map
from jaxstat.fitting.many import fit_many
from jaxstat.fitting.profiles import Profile
from jaxstat.fitting.result import Fit
from jaxstat.fitting.scans import profile

__all__ = ["Fit", "FitBatch", "Profile", "fit", "fit_many", "fit_map", "profile"]
