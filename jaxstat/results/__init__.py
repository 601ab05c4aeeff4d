"""What all results share: intervals, verdicts, printing, files and progress."""

from jaxstat.results.base import JaxstatWarning, Result
from jaxstat.results.collection import Results
from jaxstat.results.interval import ONE_SIGMA, Interval
from jaxstat.results.storage import load

__all__ = ["ONE_SIGMA", "Interval", "JaxstatWarning", "Result", "Results", "load"]
