"""What all results share: intervals, verdicts, printing and progress."""

from jaxstat.results.base import JaxstatWarning, Result
from jaxstat.results.interval import ONE_SIGMA, Interval

__all__ = ["ONE_SIGMA", "Interval", "JaxstatWarning", "Result"]
