"""The profile likelihood beside the marginal posterior."""

from jaxstat.comparison.calls import compare
from jaxstat.comparison.result import Comparison

__all__ = ["Comparison", "compare"]
