"""Updating a finite list of hypotheses."""

from typing import Any

import jax
import numpy as np

from jaxstat.conjugate.mixture import first_part, stacked
from jaxstat.conjugate.priors import require_concrete, unmasked
from jaxstat.conjugate.update import Update
from jaxstat.model.distributions import Categorical
from jaxstat.model.distributions._arguments import (
    Argument,
    Values,
    as_real,
    checked,
    common_shape,
    require,
)

_MOST_TERMS = 2**22  # At one time, over hypotheses and observations.


def discrete(
    prior: Any, likelihood: Any = None, data: Values = None, *, log_likelihood: Values = None
) -> Update:
    """Learn which of a list of values is the true one.

    Parameters
    ----------
    prior : Categorical, array of probabilities, or Update
    likelihood : array or function
        The probability of the data under each value; or a function from one value to the
        distribution of an observation, which gives a `predictive` too.
    data : array_like
        With a function: one observation, or an array of independent ones.
    log_likelihood : array
        In place of `likelihood`, for probabilities that would underflow.
    """
    require_concrete("discrete", (prior, likelihood, data, log_likelihood))
    before, log_prior = _read(prior)
    if (likelihood is None) == (log_likelihood is None) or callable(likelihood) == (data is None):
        raise TypeError(
            "discrete needs exactly one of these: an array of likelihoods, log_likelihood=, or a "
            "function from a value to a distribution together with data."
        )
    parts = None
    if callable(likelihood):
        parts = stacked(likelihood, before.values)
        logs = _log_likelihoods(parts, data)
    else:
        logs = _given(likelihood, log_likelihood, len(log_prior))
    remedy = "It must be finite or −inf: check the likelihood there."
    require(logs < np.inf, "discrete", remedy, value=before.values, log_likelihood=logs)

    if not np.isfinite(log_prior + logs).any():
        raise ValueError(
            "discrete: the data are impossible under every value that the prior allows. Check "
            "them, or add values. For likelihoods that underflow, pass log_likelihood=."
        )
    top = logs[np.argmax(log_prior + logs)]  # Taken out first, or it would round off the prior.
    joint = log_prior + (logs - top)
    total = np.logaddexp.reduce(joint)
    after = Categorical(np.exp(joint - total), before.values)
    return Update("discrete", before, after, top + total, {"likelihood": parts}, joint - total)


def _read(prior: Any) -> tuple[Categorical, np.ndarray]:
    """The prior and its log probabilities, which an update keeps even where they underflow."""
    if isinstance(prior, Update) and prior._log_probs is not None:
        return prior.posterior, prior._log_probs
    prior = prior.posterior if isinstance(prior, Update) else prior
    prior = Categorical(prior) if np.ndim(prior) == 1 else prior
    if not isinstance(prior, Categorical) or prior.shape:
        raise TypeError(
            f"discrete: the prior is {prior!r}. Pass one js.Categorical(probs, values), a list of "
            "probabilities, or an earlier discrete update."
        )
    with np.errstate(divide="ignore"):
        return prior, np.log(prior.probs / prior.probs.sum())


def _given(likelihood: Values, log_likelihood: Values, count: int) -> np.ndarray:
    name = "log_likelihood" if likelihood is None else "likelihood"
    array = as_real(unmasked(log_likelihood if likelihood is None else likelihood), name)
    if array.shape[-1:] != (count,):
        raise ValueError(
            f"discrete: {name} has shape {array.shape}, but the prior has {count} values. Pass one "
            "number for each, or a row of them for each observation."
        )
    if likelihood is not None:
        require(array >= 0, "discrete", "For logarithms, pass log_likelihood=.", likelihood=array)
        with np.errstate(divide="ignore"):
            array = np.log(array)
    return array.reshape(-1, count).sum(0)


def _log_likelihoods(parts: Any, data: Values) -> np.ndarray:
    data = checked("discrete", Argument("data"), unmasked(data))
    shape = first_part(parts).shape
    if common_shape("discrete", data=data.shape, likelihood=shape) != data.shape:
        raise ValueError(
            f"discrete: data has shape {data.shape}, but the likelihood describes {shape}. Pass "
            "a number for each element of its distribution."
        )
    count, step = len(jax.tree.leaves(parts)[0]), max(_MOST_TERMS // max(data.size, 1), 1)
    chunks = (
        jax.tree.map(lambda x, at=at: x[at : at + step], parts) for at in range(0, count, step)
    )
    return np.concatenate([np.asarray(_summed(chunk, data), float) for chunk in chunks])


@jax.jit
def _summed(parts: Any, data: Values) -> Values:
    return jax.vmap(lambda part: part.log_prob(data).sum())(parts)
