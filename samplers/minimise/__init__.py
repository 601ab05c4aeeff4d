"""The minimiser of minus a target's log density."""

from samplers.minimise.local import Minimum, curvature_at, refine
from samplers.minimise.profile import BetterMinimum, Quantity, profile_range
from samplers.minimise.search import Search, minimise

__all__ = [
    "BetterMinimum",
    "Minimum",
    "Quantity",
    "Search",
    "curvature_at",
    "minimise",
    "profile_range",
    "refine",
]
