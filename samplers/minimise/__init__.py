"""The minimiser of minus a target's log density."""

from samplers.minimise.batch import compile_many, minimise_many
from samplers.minimise.local import Minimum, curvature_at, refine
from samplers.minimise.minima import Minima
from samplers.minimise.profile import BetterMinimum, Quantity, profile_many, profile_range
from samplers.minimise.search import Search, minimise

__all__ = [
    "BetterMinimum",
    "Minima",
    "Minimum",
    "Quantity",
    "Search",
    "compile_many",
    "curvature_at",
    "minimise",
    "minimise_many",
    "profile_many",
    "profile_range",
    "refine",
]
