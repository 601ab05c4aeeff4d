"""Problems with known answers, shared by the benchmarks and the tests.

    problem = load("eight_schools")  # raises MissingData where its file is absent
    posterior = js.hmc(problem.model())
    assert problem.miss(posterior.chains, ess=1000) is None

Never tune on the held-out problems. Importing this package imports neither JAX nor jaxstat, so
that no contestant pays for another's imports.
"""

from importlib import import_module
from typing import Any

from benchmarks.paths import MissingData

__all__ = [
    "BATCHES",
    "COSTLY",
    "CURVED",
    "EVIDENCES",
    "FITS",
    "HELD_OUT",
    "LIMITS",
    "POSTERIORS",
    "SCANS",
    "TUNING",
    "MissingData",
    "find",
    "load",
]

POSTERIORS = {
    "crab": "crab:Hess",
    "eight_schools": "posteriordb:EightSchools",
    "kilpisjarvi_mod": "posteriordb:Kilpisjarvi",
    "garch": "posteriordb:Garch",
    "diamonds": "posteriordb:Diamonds",
    "logistic": "synthetic:Logistic",
    "gaussian": "synthetic:Gaussian",
    "field": "synthetic:Field",
    "gp_pois_regr": "posteriordb:GaussianProcess",
    "low_dim_gauss_mix": "posteriordb:Mixture",
    "item_response": "synthetic:ItemResponse",
    "spectrum": "synthetic:Spectrum",
}
CURVED = {"banana": "synthetic:Banana"}
DRAWS = {"diagnostics": "draws:Autoregressive"}
FITS = {
    "crab_joint": "fits:JointCrab",
    "decay": "fits:Decay",
    "field_map": "fits:FieldMap",
    "ratings_map": "fits:RatingsMap",
}
BATCHES = {
    "peak": "batches:Peak",
    "crab_toys": "batches:Crab",
    "counting": "batches:Counting",
    "line": "batches:Line",
    "ringdown": "batches:Ringdown",
    "resonance": "batches:Resonance",
    "million_events": "batches:MillionEvents",
    "peak_scaling": "batches:Peak",
}
SCANS = {
    "peak_profile": "scans:PeakProfile",
    "crab_profile": "scans:CrabProfile",
    "ringdown_profile": "scans:RingdownProfile",
    "triplet_surface": "scans:TripletSurface",
    "ringdown_surface": "scans:RingdownSurface",
    "peak_comparison": "scans:PeakComparison",
    "ringdown_comparison": "scans:RingdownComparison",
    "triplet_corner": "scans:TripletCorner",
}
EVIDENCES = {
    "eggbox": "evidences:EggBox",
    "shells_2": "evidences:Shells2",
    "shells_10": "evidences:Shells10",
    "shells_30": "evidences:Shells30",
    "loggamma_2": "evidences:LogGamma2",
    "loggamma_10": "evidences:LogGamma10",
    "loggamma_30": "evidences:LogGamma30",
    "rosenbrock_2": "evidences:Rosenbrock2",
    "rosenbrock_10": "evidences:Rosenbrock10",
    "spike_slab": "evidences:SpikeAndSlab",
    "correlated_10": "evidences:Correlated10",
    "correlated_30": "evidences:Correlated30",
    "correlated_100": "evidences:Correlated100",
    "crab_evidence": "evidences:Crab",
    "fermi_line": "evidences:FermiLine",
    "sinusoid": "evidences:Sinusoid",
    "clusters": "evidences:Clusters",
    "regression": "evidences:Regression",
    "bent_student": "evidences:BentStudent",
}
COSTLY = {
    "crab_costly": "evidences:CostlyCrab",
    "correlated_10_costly": "evidences:CostlyCorrelated10",
}
LIMITS = {
    "two_bin": "limits:TwoBin",
    "twenty_bin": "limits:TwentyBin",
    "fermi_search": "limits:FermiSearch",
    "unified_table": "limits:UnifiedTable",
}
_CLASSES = POSTERIORS | CURVED | DRAWS | FITS | BATCHES | SCANS | EVIDENCES | COSTLY | LIMITS
HELD_OUT = (
    "gp_pois_regr",
    "low_dim_gauss_mix",
    "item_response",
    "spectrum",
    "decay",
    "ratings_map",
    "ringdown",
    "resonance",
    "ringdown_profile",
    "ringdown_surface",
    "ringdown_comparison",
    "sinusoid",
    "clusters",
    "regression",
    "bent_student",
)
TUNING = tuple(name for name in _CLASSES if name not in HELD_OUT)


def find(name: str) -> Any:
    """The class of the named problem."""
    module, attribute = _CLASSES[name].split(":")
    return getattr(import_module(f"{__name__}.{module}"), attribute)


def load(name: str) -> Any:
    """The named problem, with its data read or simulated."""
    problem = find(name)
    return problem(problem.read())
