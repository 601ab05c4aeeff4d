"""The distribution of an observation, given one of the parameter."""

from typing import Any

import numpy as np

from jaxstat.conjugate.curves import Curve
from jaxstat.conjugate.mixture import Mixture, stacked
from jaxstat.model.distributions import Distribution, Normal, Truncated, Uniform
from jaxstat.model.distributions._arguments import (
    POSITIVE,
    WHOLE,
    Argument,
    Values,
    checked,
    common_shape,
)
from jaxstat.model.distributions._compound import (
    NOT_NEGATIVE,
    BetaBinomial,
    Lomax,
    NegativeBinomial,
)

TRIALS = Argument("trials", WHOLE)
EXPOSURE = Argument("exposure", NOT_NEGATIVE)
SD = Argument("sd", POSITIVE)

_SETTINGS = {"beta_binomial": TRIALS, "gamma_poisson": EXPOSURE, "normal_normal": SD}
_NEGLIGIBLE = 1e-8  # A window that cuts off less than this is ignored.


def predictive(pair: str, belief: Any, setting: Any) -> Distribution:
    """`setting` is the trials, exposure, sd or likelihood of the observation."""
    if pair == "discrete":
        parts = setting if isinstance(setting, Distribution) else stacked(setting, belief.values)
        return Mixture(belief.probs, parts)
    if belief is None or isinstance(belief, Uniform) or _is_cut(belief):
        raise ValueError(
            f"{pair} has no exact prediction from {belief or 'a Free prior'}, which is flat or "
            "cut off by its bounds. Use js.Model.from_distributions, and the predict() of its "
            "posterior."
        )
    base = getattr(belief, "base", belief)
    if pair == "gamma_exponential":
        return Lomax(base.concentration, base.rate, size=base.size or None)
    setting = checked(pair, _SETTINGS[pair], setting)
    shape = common_shape(pair, prior=belief.shape, **{_SETTINGS[pair].name: setting.shape})
    return _observation(pair, base, np.broadcast_to(setting, shape))


def _observation(pair: str, base: Any, setting: Values) -> Distribution:
    if pair == "beta_binomial":
        return BetaBinomial(setting, base.a, base.b)
    if pair == "gamma_poisson":
        return NegativeBinomial(base.concentration, mean=base.mean * setting)
    return Normal(base.loc, np.hypot(base.scale, setting))


def _is_cut(belief: Any) -> bool:
    return isinstance(belief, Truncated) and bool(np.any(Curve(belief).log_mass < -_NEGLIGIBLE))
