"""Reading a prior as a member of a conjugate family, perhaps flat or cut to a window."""

import math
from typing import Any

import numpy as np

from jaxstat.conjugate.curves import Curve
from jaxstat.conjugate.update import Update
from jaxstat.model import Free
from jaxstat.model.distributions import (
    Beta,
    Exponential,
    Gamma,
    HalfNormal,
    Normal,
    Truncated,
    TruncatedNormal,
    Uniform,
)
from jaxstat.model.distributions._arguments import (
    Argument,
    Values,
    checked,
    common_shape,
    is_traced,
    require,
)

_DOMAINS = {Beta: (0.0, 1.0), Gamma: (0.0, math.inf), Normal: (-math.inf, math.inf)}


class Prior:
    """The prior of one update.

    Attributes
    ----------
    base
        The member of the family of which the prior is a part; None if the prior is flat.
    """

    def __init__(self, pair: str, given: Any, family: type) -> None:
        self._pair, self._domain = pair, _DOMAINS[family]
        self._given = given = given.posterior if isinstance(given, Update) else given
        require_concrete(pair, given)
        whole = _as_member(given, family)
        self.base: Any = whole.base if isinstance(whole, Truncated) else whole
        first, last = self._domain
        if isinstance(given, Free):
            self.base, low, high = None, np.fmax(given.low, first), np.fmin(given.high, last)
        elif isinstance(self.base, Uniform) and not given.periodic:
            self.base, (low, high) = None, given.support
        elif isinstance(self.base, family):
            low, high = whole.support
        else:
            raise TypeError(
                f"{pair}: the prior is {given!r}. Pass a js.{family.__name__}, a js.Uniform, "
                "js.Free, or an earlier update. For any other prior, use js.nested on a Model."
            )
        remedy = f"The parameter lies between {first:g} and {last:g}: keep the prior there."
        require((first <= low) & (low < high) & (high <= last), pair, remedy, low=low, high=high)
        self._whole, self._window, self.shape = whole, (low, high), given.shape

    def observations(self, *columns: tuple[Argument, Values]) -> list[np.ndarray]:
        """Checked data, each shaped (observation, *shape)."""
        require_concrete(self._pair, [value for _, value in columns])
        arrays = {arg.name: checked(self._pair, arg, unmasked(value)) for arg, value in columns}
        shapes = {name: array.shape for name, array in arrays.items()}
        shape = common_shape(self._pair, prior=self.shape, **shapes)
        leading = shape[: len(shape) - len(self.shape)]
        if leading + self.shape != shape:
            raise ValueError(
                f"{self._pair}: the prior has shape {self.shape}, but the data have {shape}. The "
                "last axes of the data must be the prior's; earlier ones list the observations."
            )
        rows = (math.prod(leading), *self.shape)
        return [np.broadcast_to(array, shape).reshape(rows) for array in arrays.values()]

    def require_data(self, informative: Values) -> None:
        if self.base is None and not np.all(informative):
            raise ValueError(
                f"{self._pair}: a flat prior needs data, and there are none. Pass an observation, "
                "or a prior that is not flat."
            )

    def updated(self, posterior: Any, log_integral: Values, setting: dict[str, Values]) -> Update:
        """The update, given that of `base` (or of a density of 1) over the whole domain."""
        low, high = self._window
        if np.any(low > self._domain[0]) or np.any(high < self._domain[1]):
            if isinstance(posterior, Normal):
                posterior = TruncatedNormal(posterior.loc, posterior.scale, low, high)
            else:
                posterior = posterior.truncate(low, high)
        if isinstance(self._given, Free):
            return Update(self._pair, None, posterior, None, setting)
        log_norm = np.log(high - low) if self.base is None else Curve(self._whole).log_mass
        logz = log_integral + Curve(posterior).log_mass - log_norm
        return Update(self._pair, self._whole, posterior, logz, setting)


def require_concrete(pair: str, values: Any) -> None:
    if is_traced(values):
        raise TypeError(
            f"{pair} takes plain numbers, so it cannot run inside a likelihood or jax.jit. There, "
            "use log_prob of js.BetaBinomial, js.NegativeBinomial, js.Lomax or js.Normal."
        )


def unmasked(value: Values) -> Values:
    """With NaN, which is refused, for entries that are masked."""
    return np.ma.filled(value.astype(float), np.nan) if np.ma.is_masked(value) else value


def _as_member(prior: Any, family: type) -> Any:
    """The same distribution, written as a member of the family if it is one."""
    if isinstance(prior, Truncated):
        return _as_member(prior.base, family).truncate(*prior.support)
    if isinstance(prior, Exponential):
        return Gamma(1, rate=prior.rate, size=prior.shape)
    if isinstance(prior, HalfNormal):
        return Normal(0, prior.scale, size=prior.shape).truncate(0)
    if family is Beta and isinstance(prior, Uniform) and not prior.periodic:
        low, high = prior.support
        if np.all((low >= 0) & (high <= 1)):
            flat = Beta(1, 1, size=prior.shape)
            return flat if np.all(high - low == 1) else flat.truncate(low, high)
    return prior
