"""The minimiser of minus a target's log density, and the profiles that rest on it."""

from samplers.minimise.batch import compile_many, minimise_many
from samplers.minimise.grids import Span, profile_span
from samplers.minimise.local import Minimum, curvature_at, refine
from samplers.minimise.minima import Minima
from samplers.minimise.profile import merged, profile_many, profile_pieces
from samplers.minimise.region import Region, find_region
from samplers.minimise.scan import Scan, scan
from samplers.minimise.search import Search, adopt, include, minimise
from samplers.minimise.slices import Axis, BetterMinimum, Quantity
from samplers.minimise.tethers import slices_at

__all__ = [
    "Axis",
    "BetterMinimum",
    "Minima",
    "Minimum",
    "Quantity",
    "Region",
    "Scan",
    "Search",
    "Span",
    "adopt",
    "compile_many",
    "curvature_at",
    "find_region",
    "include",
    "merged",
    "minimise",
    "minimise_many",
    "profile_many",
    "profile_pieces",
    "profile_span",
    "refine",
    "scan",
    "slices_at",
]
