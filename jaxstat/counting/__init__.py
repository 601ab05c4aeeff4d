"""Exact intervals, limits and significances for one count, in NumPy and SciPy.

`n` is the observed count, `b` its expected background and `s` the expected signal. They broadcast.
"""

from jaxstat.counting.belts import CountBelt, CountRanking, belt, ranking
from jaxstat.counting.covering import coverage, coverage_gaussian
from jaxstat.counting.discovery import (
    asimov_significance,
    critical_count,
    detection_potential,
    p_value,
    power,
    significance,
    size,
    to_p_value,
    to_sigma,
)
from jaxstat.counting.expectation import CountLimit, check_limit, expected_limits, sensitivity
from jaxstat.counting.intervals import classical, feldman_cousins, feldman_cousins_gaussian
from jaxstat.counting.limits import cls, cls_limit, flat_prior_limit
from jaxstat.counting.on_off import (
    as_on_off,
    li_ma,
    on_off_limit,
    on_off_p_value,
    on_off_significance,
)

__all__ = [
    "CountBelt",
    "CountLimit",
    "CountRanking",
    "as_on_off",
    "asimov_significance",
    "belt",
    "check_limit",
    "classical",
    "cls",
    "cls_limit",
    "coverage",
    "coverage_gaussian",
    "critical_count",
    "detection_potential",
    "expected_limits",
    "feldman_cousins",
    "feldman_cousins_gaussian",
    "flat_prior_limit",
    "li_ma",
    "on_off_limit",
    "on_off_p_value",
    "on_off_significance",
    "p_value",
    "power",
    "ranking",
    "sensitivity",
    "significance",
    "size",
    "to_p_value",
    "to_sigma",
]
