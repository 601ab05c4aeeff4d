"""`rejection`: independent draws from a posterior, and its evidence."""

import math
import numbers
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from jaxstat.bayesian.posterior import Posterior, extreme_draws
from jaxstat.model import Model
from jaxstat.model.distributions import Dirichlet, Distribution
from jaxstat.model.draws import (
    Proposal,
    checked_count,
    log_likelihoods,
    prior_norm,
    without_prior,
)
from jaxstat.model.entries import Entry, make_entry
from jaxstat.model.fingerprint import Observed, observed_sums
from jaxstat.model.model import require_model
from jaxstat.model.names import UnknownName, listing
from jaxstat.model.views import with_checked_quadrature
from jaxstat.results.base import warned
from jaxstat.results.progress import progress_bar
from jaxstat.results.table import rounded
from samplers import NoSupportError
from samplers.rejection import REACH, EnvelopeError, Rejection, State
from samplers.runtime.seeds import as_seed, generator

_FEWEST_DRAWS = 4


class RejectionPosterior(Posterior):
    """A `Posterior` of independent draws.

    Attributes
    ----------
    acceptance : float
        The share of the proposals that fall under the posterior.
    log_bound : float
        The envelope: the one given, or the one found.
    logz, logz_error : float
        The log of the evidence, as `nested` defines it. NaN if a parameter is `Free`.
    """

    acceptance: float
    log_bound: float
    logz: float
    logz_error: float
    _nans: int
    _stored = ("acceptance", "log_bound", "logz", "logz_error", "_nans", "_observed")

    def __init__(
        self, model: Model, rows: np.ndarray, log_likelihood: np.ndarray, state: State, seed: int,
        problem: str | None,
    ) -> None:  # fmt: skip
        ess, norm = np.full(rows.shape[1], float(len(rows))), prior_norm(model, seed + 1)
        super().__init__(model._elements, rows[None], log_likelihood, ess, state.evaluations, seed)
        self._set(
            model=model,
            problem=problem,
            acceptance=state.acceptance,
            log_bound=float(state.bound),
            logz=float(state.logz - norm.logz),
            logz_error=math.hypot(state.logz_error, norm.error),
            _nans=state.nans,
        )

    @cached_property
    def _observed(self) -> Observed:
        return observed_sums(self.model)

    def _headline(self) -> str:
        error = self.logz_error
        evidence = f", ln Z = {rounded(self.logz, error)} ± {rounded(error, error)}"
        return f"{len(self._rows):,} independent draws{evidence * math.isfinite(error)}"

    def _notes(self) -> list[str]:
        notes = [
            f"Rejection sampling: acceptance {self.acceptance:.2g} under log_bound "
            f"{self.log_bound:.6g}, {self.num_evaluations:,} evaluations, seed {self.seed}."
        ]
        if self._nans:
            notes.append(f"{self._nans:,} proposals met NaN far from the bulk, and were rejected.")
        return notes


def rejection(
    model: Model,
    *,
    proposal: Mapping[str, Distribution] | None = None,
    log_bound: float | None = None,
    target_ess: float = 1000,
    max_evaluations: float | None = None,
    seed: Any = None,
    progress: bool | None = None,
) -> RejectionPosterior:
    """Independent draws from the posterior, and the evidence, by rejection sampling.

    It suits a few parameters, and needs no gradient. Ctrl-C returns what has been accepted, marked
    as not converged.

    Parameters
    ----------
    proposal : dict, optional
        Distributions to draw these parameters from, in place of their priors. Each must cover its
        parameter's range. A `Free` parameter needs one.
    log_bound : float, optional
        The most that ln(likelihood × prior / proposal) can be. By default it is found.
    target_ess : float
        The number of draws.
    max_evaluations : float, optional
        The budget: by default 1e5 times `target_ess`, and less for a costly likelihood.
    seed : int or JAX key, optional
        By default a fresh one, which the result keeps.
    progress : bool, optional
        By default a bar appears after two seconds.
    """
    count = checked_count("target_ess", target_ess, require_model(model)._elements.size)
    if max_evaluations is not None:
        max_evaluations = checked_count("max_evaluations", max_evaluations, 0)
    if log_bound is not None:
        if not (np.ndim(log_bound) == 0 and isinstance(np.asarray(log_bound).item(), numbers.Real)):
            raise TypeError(f"log_bound is {log_bound!r}. Pass a number, or None to have it found.")
        if not math.isfinite(log_bound := float(log_bound)):
            raise ValueError(f"log_bound is {log_bound}. Pass a finite one, or None.")
    options = _checked(model, proposal), log_bound, count, max_evaluations, as_seed(seed), progress
    return warned(with_checked_quadrature(model, lambda m: _sample(m, *options), extreme_draws))


def _sample(
    model: Model, given: Mapping[str, Distribution], log_bound: float | None, count: int,
    budget: float | None, seed: int, progress: bool | None,
) -> RejectionPosterior:  # fmt: skip
    proposal = Proposal(model, given)
    view = proposal.view

    def log_ratio(z: np.ndarray) -> np.ndarray:
        rows, prior = proposal(z)
        with np.errstate(invalid="ignore"):
            return prior + log_likelihoods(model, rows, prior)

    work = view.target.work
    survey = int(np.clip(2**29 // work, 2**12, 2**17))
    budget = budget or max(count, 1000) * float(np.clip(2e8 / work, 1e3, 1e5))
    survey = min(survey, math.ceil(budget / 2))
    engine = Rejection(log_ratio, view.target.size, count, survey, budget, seed, log_bound)
    with view.explaining(), progress_bar("rejection", progress) as on_block:
        try:
            state, interrupted = engine.sample(on_block)
        except EnvelopeError as error:
            raise ValueError(_breach(error, view.describe(error.position), log_bound)) from None
        except NoSupportError as error:
            raise ValueError(
                f"The posterior is zero at all of {error.tried:,} proposals. Check that the model "
                "can produce the data, give a closer proposal=, or use js.metropolis."
            ) from None
    gave_up = engine.hopeless(state) and state.evaluations < budget
    if len(state.accepted) < (count if gave_up else _FEWEST_DRAWS):
        if interrupted:
            raise KeyboardInterrupt
        raise ValueError(_hopeless(state, engine, view.describe(state.peak)))

    problem = None
    if interrupted:
        problem = "Sampling was interrupted; these are the draws so far. Run it again to the end."
    elif len(state.accepted) < count:
        problem = (
            f"Only {len(state.accepted):,} draws were accepted in {state.evaluations:,} "
            "evaluations. Raise max_evaluations, give a closer proposal=, or use js.metropolis."
        )
    rows, prior = proposal(state.accepted)
    log_likelihood = state.log_ratios[: len(rows)] - prior
    return RejectionPosterior(model, rows, log_likelihood, state, seed, problem)


def _checked(model: Model, proposal: Any) -> Mapping[str, Distribution]:
    proposal = {} if proposal is None else proposal
    if not isinstance(proposal, Mapping):
        raise TypeError(f"proposal must be a dict of distributions by name, not {proposal!r}.")
    for name, distribution in proposal.items():
        if name not in model._elements.varying:
            raise UnknownName(name, model._elements.varying, "free parameter")
        _require_cover(name, model._elements.entries[name], distribution)
    if free := [name for name in without_prior(model) if name not in proposal]:
        raise ValueError(
            f"There is no prior to draw {listing(free)} from. Give each js.Free a distribution "
            f"that covers its range, as in proposal={{{free[0]!r}: js.Cauchy(centre, width)}}."
        )
    return proposal


def _require_cover(name: str, entry: Entry, proposal: Any) -> None:
    """Refuse a proposal that cannot draw all that the parameter allows."""
    if not isinstance(proposal, Distribution):
        raise TypeError(f"The proposal of {name!r} is {proposal!r}. Pass a distribution.")
    if proposal.shape != entry.shape:
        raise ValueError(
            f"The proposal of {name!r} has shape {proposal.shape}, but the parameter has "
            f"{entry.shape}. Give it that size."
        )
    new = make_entry(name, proposal, {})
    low, high = np.fmax(entry.low, -np.inf), np.fmin(entry.high, np.inf)
    covers: Any = np.all((new.low <= low) & (new.high >= high))
    covers &= entry.simplex == isinstance(proposal, Dirichlet)
    covers &= (entry.choices is None) == (new.choices is None)
    if covers and entry.choices is not None:
        points = entry.choices.reshape(-1, *[1] * len(entry.shape))
        covers = np.isfinite(np.asarray(proposal.log_prob(points))).all()
    elif covers and isinstance(entry.prior, Distribution) and not proposal.event_ndim:
        points = entry.prior.draw(generator(0, 0), (4096, *entry.shape))  # It may have gaps.
        covers = not (
            np.isneginf(proposal.log_prob(points)) & (low < points) & (points < high)
        ).any()
    if not covers:
        raise ValueError(
            f"The proposal {proposal!r} does not cover {name!r}, which is {entry.spec!r}. Give "
            "one of its kind that can draw every value allowed, or narrow the parameter's range."
        )


def _breach(error: EnvelopeError, where: str, log_bound: float | None) -> str:
    ratio = "ln(likelihood × prior / proposal)"
    if error.log_ratio == math.inf:
        return f"{ratio} is infinite at {where}, so no envelope covers it. Use js.metropolis."
    needed = math.ceil(error.log_ratio * 1e4 + 1e-3) / 1e4
    return (
        f"log_bound={log_bound:.10g} is too low: {ratio} is {error.log_ratio:.10g} at {where}. "
        f"Pass log_bound={needed} or more, or leave it out to have it found."
    )


def _hopeless(state: State, engine: Rejection, where: str) -> str:
    remedy = "Give a proposal= closer to the posterior"
    if state.height < state.bound - 1:
        remedy = f"Lower log_bound, towards {state.height:.6g}"
    elif np.abs(state.peak).max() > REACH - 0.01:
        remedy = (
            f"The ratio of posterior to proposal is still rising at {where}, in the proposal's far "
            "tail, and may have no bound. Give a proposal= with heavier tails"
        )
    return (
        f"The acceptance is hopeless: about {state.acceptance:.1g}, so {engine.wanted:,} draws "
        f"need more than max_evaluations={engine.budget:,.0f}. {remedy}, or use js.metropolis."
    )
