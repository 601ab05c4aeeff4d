"""The result of an exact update."""

import math
from typing import Any, Self

import numpy as np

from jaxstat.conjugate.curves import Curve
from jaxstat.conjugate.intervals import credible_interval
from jaxstat.conjugate.predictives import predictive
from jaxstat.conjugate.records import rebuilt, recorded
from jaxstat.model.distributions import Distribution
from jaxstat.model.distributions._arguments import Values
from jaxstat.model.names import read_only
from jaxstat.results import ONE_SIGMA, Interval, Result
from jaxstat.results.interval import bracketed, check_request
from jaxstat.results.table import MOST_ROWS, Table, percent, rounded

_PARAMETERS = {
    "beta_binomial": "chance",
    "gamma_poisson": "rate",
    "gamma_exponential": "rate",
    "normal_normal": "mean",
    "discrete": "value",
}


class Update(Result):
    """An exact posterior, with its evidence and predictions. It can be the prior of the next.

    Attributes
    ----------
    prior, posterior : Distribution
        The prior is None if it was `Free`.
    """

    prior: Any
    posterior: Any
    _pair: str
    _logz: Any
    _setting: dict[str, Any]  # How the last observation was made, by keyword.
    _log_probs: np.ndarray | None  # Of a discrete posterior.
    _stored = ("_pair", "prior", "posterior", "_logz", "_setting", "_log_probs")

    def __init__(
        self,
        pair: str,
        prior: Any,
        posterior: Any,
        logz: Values,
        setting: dict[str, Any],
        log_probs: np.ndarray | None = None,
    ) -> None:
        self._set(model=None, problem=None, _fingerprint=None, prior=prior, posterior=posterior)
        logz = None if logz is None else read_only(logz)
        self._set(_pair=pair, _logz=logz, _setting=setting, _log_probs=log_probs)

    @property
    def logz(self) -> Any:
        """The log evidence of this update's data, given all earlier ones. Shaped like the prior."""
        if self._logz is None:
            raise ValueError(
                "A Free prior is not normalised, so there is no evidence. Use a js.Uniform, or "
                "any other prior."
            )
        return self._logz

    @property
    def predictive(self) -> Distribution:
        """The distribution of one more observation, made in the same way as the last."""
        return self._predictive(self.posterior, self._setting)

    @property
    def prior_predictive(self) -> Distribution:
        """The distribution of such an observation before the data."""
        return self._predictive(self.prior, self._setting)

    def predictive_for(self, **setting: Any) -> Distribution:
        """`predictive` for other ``trials=``, ``exposure=``, ``sd=`` or ``likelihood=``."""
        if setting.keys() != self._setting.keys():
            wanted = "".join(f"{name}=" for name in self._setting) or "no argument"
            raise TypeError(f"After {self._pair}, predictive_for takes {wanted}.")
        return self._predictive(self.posterior, setting)

    def interval(self, *, level: float = ONE_SIGMA, kind: str = "central") -> Interval:
        """A credible interval: ``"central"``, ``"hpd"``, or an ``"upper"`` or ``"lower"`` limit."""
        check_request(level, kind, ("central", "hpd", "upper", "lower"))
        return credible_interval(self.posterior, float(level), kind)

    def plot(self, ax: Any = None) -> Any:
        """The prior, the posterior and its central interval. Returns the axes."""
        from jaxstat.plots.updates import plot_update

        return plot_update(self, ax)

    @property
    def _names(self) -> list[str]:
        """Of the first elements."""
        name, shape = _PARAMETERS[self._pair], self.posterior.shape
        places = zip(np.ndindex(shape), range(MOST_ROWS), strict=False)
        return [f"{name}{list(index) or ''}" for index, _ in places]

    def _predictive(self, belief: Any, setting: dict[str, Any]) -> Distribution:
        for name, value in setting.items():
            if value is None:
                raise ValueError(
                    f"The next observation is not described. Use predictive_for({name}=...)."
                )
        return predictive(self._pair, belief, next(iter(setting.values()), None))

    def _table(self) -> Table:
        few = self._log_probs is not None and len(self._log_probs) <= MOST_ROWS
        header, rows = self._value_rows() if few else self._moment_rows()
        total = len(rows) if few else math.prod(self.posterior.shape)
        change = f"From {self.prior or 'a flat prior'} to {self.posterior}."
        notes = [change] if self._log_probs is None else []
        if self._logz is not None:
            notes.append(f"ln Z = {np.sum(self._logz):.6g}" + " in all" * bool(np.ndim(self._logz)))
        return Table(f"Exact update: {self._pair}", None, header, rows, total, notes)

    def _moment_rows(self) -> tuple[list[str], list[list[str]]]:
        columns = np.broadcast(*Curve(self.posterior).moments(), *self.interval())
        rows = [
            [name, rounded(mean, sd), rounded(sd, sd), bracketed((low, high), sd)]
            for name, (mean, sd, low, high) in zip(self._names, columns, strict=False)
        ]
        return ["parameter", "mean", "sd", f"{percent(ONE_SIGMA)} central"], rows

    def _value_rows(self) -> tuple[list[str], list[list[str]]]:
        columns = zip(self.prior.values, self.prior.probs, self.posterior.probs, strict=True)
        rows = [[f"{x:.12g}", f"{before:.4g}", f"{after:.4g}"] for x, before, after in columns]
        return ["value", "prior", "posterior"], rows

    def _fields(self) -> dict[str, Any]:
        setting = {name: recorded(value) for name, value in self._setting.items()}
        return {name: recorded(x) for name, x in super()._fields().items()} | {"setting": setting}

    @classmethod
    def _restored(cls, fields: dict[str, Any]) -> Self:
        beliefs = {name: rebuilt(fields[name]) for name in ("prior", "posterior")}
        setting = {name: rebuilt(value) for name, value in fields["setting"].items()}
        return super()._restored(fields | beliefs | {"setting": setting})
