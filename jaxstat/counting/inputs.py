"""Checks of the arguments, each of which has one meaning throughout."""

from collections.abc import Collection
from typing import Any

import numpy as np

from jaxstat.model.distributions._arguments import Rule, Values, as_real, common_shape, require
from jaxstat.model.names import listing
from jaxstat.results.interval import check_request

_MOST = 1e15  # Floats skip whole numbers from 9e15. Counts need room above s + b.

COUNT = Rule(
    "a whole number of counts, from 0 to 3e15, with no background subtracted",
    lambda x: (x >= 0) & (x <= 3 * _MOST) & (x == x.round()),
)
RATE = Rule("a number of counts, from 0 to 1e15", lambda x: (x >= 0) & (x <= _MOST))
_FINITE = Rule("a finite number", np.isfinite)
_POSITIVE = Rule("a positive, finite number", lambda x: (x > 0) & (x < np.inf))
_RULES = {
    **dict.fromkeys(["n", "n_on"], COUNT),
    **dict.fromkeys(["b", "s", "n_off"], RATE),
    **dict.fromkeys(["x", "mean"], _FINITE),
    **dict.fromkeys(["alpha", "sd"], _POSITIVE),
    "p": Rule("a probability, from 0 to 1", lambda x: (x >= 0) & (x <= 1)),
    "power": Rule("a probability between 0 and 1: 0.9 for 90%", lambda x: (x > 0) & (x < 1)),
    "fraction": Rule("a share of the sensitivity, from 0 to 1", lambda x: (x >= 0) & (x <= 1)),
    "sigma": Rule("a threshold in σ, from 0 to 1000", lambda x: (x >= 0) & (x <= 1000)),
}


def arguments(
    owner: str, rules: dict[str, Rule] | None = None, **given: Values
) -> tuple[np.ndarray, ...]:
    """Floats of one shape, each held to the rule for its name unless `rules` has another."""
    arrays = {}
    for name, value in given.items():
        array = as_real(value, f"{owner}: {name}")
        if np.ma.is_masked(value):
            raise ValueError(f"{owner}: {name} has masked entries. Leave them out, or fill them.")
        rule = (_RULES | (rules or {}))[name]
        require(rule.holds(array), owner, f"Pass {rule.wording}.", **{name: array})
        arrays[name] = array
    common_shape(owner, **{name: array.shape for name, array in arrays.items()})
    return np.broadcast_arrays(*arrays.values())


def error_rate(level: float) -> float:
    """1 − `level`, which must be a probability."""
    check_request(level, "", [""])
    return 1 - float(level)


def check_choice(name: str, value: Any, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} is {value!r}. Choose from {listing(choices)}.")


def plain(array: Values) -> Any:
    """An array as it is, but one number as a Python one."""
    return array if np.ndim(array) else np.asarray(array).item()
