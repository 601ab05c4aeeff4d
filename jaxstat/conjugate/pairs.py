"""The conjugate pairs.

In each, an array of data lists independent observations of one parameter. If the prior is an
array, the last axes of the data go with it, and each element is updated on its own.

Every evidence is likelihood × prior / posterior at the posterior's mean. Any point would do, but
there the three terms are smallest, and no digits are lost between them.
"""

from typing import Any

import numpy as np

from jaxstat.conjugate.densities import log_beta, log_binomial, log_gamma, log_normal, log_poisson
from jaxstat.conjugate.predictives import EXPOSURE, SD, TRIALS
from jaxstat.conjugate.priors import Prior
from jaxstat.conjugate.update import Update
from jaxstat.model.distributions import Beta, Gamma, Normal
from jaxstat.model.distributions._arguments import Argument, Rule, Values, as_real, require
from jaxstat.model.distributions._compound import NOT_NEGATIVE

_FLAG = Rule("True or False", lambda x: (x == 0) | (x == 1))


def beta_binomial(prior: Any, successes: Values, trials: Values) -> Update:
    """Learn a chance from `successes` out of `trials`. The prior is a `Beta` or `Uniform`.

    The evidence is of the counts, in any order. For that of one sequence of outcomes, pass them as
    ones and zeros, with ``trials=1``.
    """
    known = Prior("beta_binomial", prior, Beta)
    k, n = known.observations((Argument("successes", NOT_NEGATIVE), successes), (TRIALS, trials))
    remedy = "Pass the number of successes first, and then that of all the trials."
    shown = {"successes": k, "trials": n} if len(k) != 1 else {"successes": k[0], "trials": n[0]}
    require(np.less_equal(*shown.values()), "beta_binomial", remedy, **shown)

    first, second = (1.0, 1.0) if known.base is None else (known.base.a, known.base.b)
    a, b = first + k.sum(0), second + (n - k).sum(0)
    at = a / (a + b), b / (a + b)
    logz = log_binomial(k, n - k, *at).sum(0) + log_beta(first, second, *at) - log_beta(a, b, *at)
    return known.updated(Beta(a, b), logz, _last("trials", trials, n))


def gamma_poisson(prior: Any, counts: Values, exposure: Values = 1.0) -> Update:
    """Learn a rate from ``counts ~ Poisson(rate * exposure)``.

    The prior is a `Gamma`, `Exponential`, `Uniform` or `Free`. The evidence is the probability of
    all the counts, not of their sum.
    """
    known = Prior("gamma_poisson", prior, Gamma)
    n, t = known.observations((Argument("counts", NOT_NEGATIVE), counts), (EXPOSURE, exposure))
    remedy = "No rate gives counts without exposure: correct that observation, or leave it out."
    require((t > 0) | (n == 0), "gamma_poisson", remedy, counts=n, exposure=t)

    posterior, rate, log_ratio = _gamma_step(known, n.sum(0), t.sum(0))
    logz = log_poisson(n, rate * t).sum(0) + log_ratio
    return known.updated(posterior, logz, _last("exposure", exposure, t))


def gamma_exponential(prior: Any, times: Values, *, censored: Values = False) -> Update:
    """Learn a rate from waiting times, ``times ~ Exponential(rate)``.

    The prior is a `Gamma`, `Exponential`, `Uniform` or `Free`. Where `censored` is true, the wait
    was given up at that time, before the event. The evidence is a density in the other times.
    """
    known = Prior("gamma_exponential", prior, Gamma)
    t, unseen = known.observations(
        (Argument("times", NOT_NEGATIVE), times), (Argument("censored", _FLAG), censored)
    )
    events, total = (1 - unseen).sum(0), t.sum(0)
    posterior, rate, log_ratio = _gamma_step(known, events, total)
    return known.updated(posterior, events * np.log(rate) - rate * total + log_ratio, {})


def normal_normal(prior: Any, values: Values, sd: Values) -> Update:
    """Learn a mean from ``values ~ Normal(mean, sd)``, where `sd` is known.

    The prior is a `Normal`, `TruncatedNormal`, `HalfNormal`, `Uniform` or `Free`. The evidence is
    the density of all the values, not of their average.
    """
    known = Prior("normal_normal", prior, Normal)
    x, errors = known.observations((Argument("values"), values), (SD, sd))
    known.require_data(len(x))
    setting = _last("sd", sd, errors)
    if known.base is not None:  # It acts as one more measurement.
        x, errors = (
            np.concatenate([column, np.broadcast_to(extra, (1, *known.shape))])
            for column, extra in [(x, known.base.loc), (errors, known.base.scale)]
        )
    # Working from the best measurement keeps all digits, whatever the offset and the units.
    origin, unit = np.take_along_axis(x, errors.argmin(0)[None], 0)[0], errors.min(0)
    weights = (unit / errors) ** 2
    shift, width = (weights * (x - origin)).sum(0) / weights.sum(0), unit / weights.sum(0) ** 0.5
    logz = log_normal(shift, errors, x - origin).sum(0) - log_normal(0, width, 0)
    return known.updated(Normal(origin + shift, width), logz, setting)


def _gamma_step(known: Prior, events: Values, exposure: Values) -> tuple[Gamma, Values, Values]:
    """The posterior, its mean, and the log of prior over posterior there."""
    known.require_data(exposure > 0)
    base = known.base
    shape, rate = (1.0, 0.0) if base is None else (base.concentration, base.rate)
    posterior = Gamma(shape + events, rate=rate + exposure)
    mean = posterior.mean
    before = 0.0 if base is None else log_gamma(shape, rate, mean)
    return posterior, mean, before - log_gamma(posterior.concentration, posterior.rate, mean)


def _last(name: str, given: Values, column: np.ndarray) -> dict[str, Values]:
    """How the last observation was made; None if there is none to tell."""
    if len(column):
        return {name: column[-1].copy()}
    return {name: as_real(given, name) if np.ndim(given) < column.ndim else None}
