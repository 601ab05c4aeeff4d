"""Whether a profile and a marginal agree, and plain sentences on why not."""

import math
from typing import NamedTuple

import numpy as np

from jaxstat.bayesian.joint import JointDensity
from jaxstat.bayesian.marginals import Marginal
from jaxstat.fitting import Profile
from jaxstat.results import Interval
from jaxstat.results.table import percent
from samplers.periodic import nearest_turn

_ERRORS = 4  # Monte Carlo errors that count as a difference.
# Measured on slightly skewed draws: the error of an end of an HPD interval, in errors of that
# quantile; and that of a mode, in errors of the mean.
_END_ERROR, _MODE_ERROR = 1.4, 4.0


class Judgement(NamedTuple):
    agree: bool
    sentence: str


def of_intervals(profile: Interval, credible: Interval, marginal: Marginal) -> Judgement:
    """They agree if they have the same pieces, with every end within its Monte Carlo error."""
    if (counts := (len(profile.segments), len(credible.segments)))[0] != counts[1]:
        return Judgement(
            False,
            "The intervals differ: the profile's is in {} and the posterior's in {}.".format(
                *(f"{count} piece{'s' * (count > 1)}" for count in counts)
            ),
        )
    ours, theirs = (np.ravel(sorted(interval.segments)) for interval in (profile, credible))
    if np.isinf(ours).any():
        return Judgement(False, "The intervals differ: the data alone leave the profile's open.")
    gaps = np.abs(nearest_turn(ours - theirs, np.array(marginal.period)))
    quantile_error = marginal.density.quantile_error
    errors = _END_ERROR * np.array([quantile_error(end) for end in marginal.on_opened(theirs)])
    errors += 1e-9 * marginal.sd() + 1e-300
    within = gaps <= _ERRORS * errors
    agree, worst = bool(within.all()), np.argmax(np.where(within & ~within.all(), 0, gaps))
    size, error = np.array([gaps[worst], errors[worst]]) / (marginal.sd() or 1)
    outcome = "agree within" if agree else "differ beyond"
    return Judgement(
        agree,
        f"The intervals {outcome} Monte Carlo error: the ends that differ most are "
        f"{size:.2f} ± {error:.2f} sd apart.",
    )


def of_regions(inside: np.ndarray, joint: JointDensity, level: float) -> Judgement:
    """They agree if no more draws lie in just one of them than chance allows."""
    mismatch = np.mean(inside != joint.members(level))
    noise = np.mean(joint.members(level, 0) != joint.members(level, 1)) / 2
    noise = max(noise, math.sqrt(level * (1 - level) / joint.ess))
    agree = bool(mismatch <= _ERRORS * noise)
    return Judgement(
        agree,
        f"The {percent(level)} regions {'agree within' if agree else 'differ beyond'} Monte Carlo "
        f"error: {mismatch:.1%} of the posterior lies in only one of them, where chance gives "
        f"about {noise:.1%}. The profile's region holds {inside.mean():.1%} of the posterior.",
    )


def causes(shifts: np.ndarray, marginals: list[Marginal], size: int, flat: bool) -> list[str]:
    """What the priors do to the peak, and what the volume of the other parameters does."""
    if np.isnan(shifts[1]).any():
        return []
    prior, volume = (" and ".join(f"{shift:+.2f}" for shift in row) for row in shifts)
    error = len(marginals) * _MODE_ERROR / math.sqrt(min(each.ess for each in marginals))
    first = f"The priors move the peak by {prior} sd."
    second = f"The volume of the other parameters moves it by {volume} ± {error:.2f} sd"
    if size <= len(marginals):
        second = f"With no other parameters, the marginal's peak is {volume} ± {error:.2f} sd away"
    elif np.abs(shifts[1]).max() > _ERRORS * error:
        second += ": they have more room where the fit is worse"
    first = "The priors are flat, and do not move the peak." if flat else first
    return [first] * bool(np.isfinite(shifts[0]).all()) + [f"{second}."]


def gaps(profile: Profile, penalised: Profile | None, mle: np.ndarray) -> list[str]:
    """Sentences on what cannot be compared."""
    weighted = profile.model._notes.weighted
    sentences = {
        "The likelihood alone has no peak here: only the priors constrain it.": np.isnan(mle).any(),
        "The likelihood times the priors has no maximum (a hierarchy, or a prior whose density is "
        "infinite at a bound, has none), so their effect cannot be told from that of "
        "volume.": not penalised,
        "Events are weighted. The profile is scaled to the sandwich errors, but the posterior "
        "takes the weights as counts, so its width is not to be trusted.": weighted,
    }
    return [sentence for sentence, applies in sentences.items() if applies]


def shape(profile: Profile, marginal: np.ndarray, marginals: list[Marginal]) -> list[str]:
    """A sentence for curves that match, though their intervals do not."""
    near = (profile.delta < 2) | (marginal < 2)
    differences = (marginal - np.where(near, profile.delta, 0))[near]
    noise = 6 * len(marginals) / math.sqrt(min(each.ess for each in marginals))
    if not (
        np.isfinite(differences).all() and near.any() and differences.std() < _ERRORS * noise / 2
    ):
        return []
    return [
        "The curves themselves match. They are far from one parabola, so a fixed rise in -2 ln L "
        "does not hold the stated share of the posterior."
    ]
