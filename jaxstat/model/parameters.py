"""The ways to specify a parameter, other than by a prior or a number."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from jaxstat.model.distributions import Distribution
from jaxstat.model.distributions._arguments import (
    POSITIVE,
    Argument,
    as_real,
    checked,
    common_shape,
    require,
    require_order,
    show,
)


class Free:
    """A parameter with no prior. Samplers take it as flat.

    Parameters
    ----------
    start : array_like
        A first guess. Its size is also the first guess at the parameter's scale.
    low, high : array_like
        Bounds, on which a best fit may lie.
    """

    def __init__(
        self, start: ArrayLike, low: ArrayLike = -math.inf, high: ArrayLike = math.inf
    ) -> None:
        self.start = checked("Free", Argument("start"), start)
        self.low, self.high = as_real(low, "Free: low"), as_real(high, "Free: high")
        ends = {"low": self.low, "high": self.high}
        self.shape = common_shape(
            "Free", start=self.start.shape, low=self.low.shape, high=self.high.shape
        )
        require_order("Free", self.low, self.high)
        inside = (self.low <= self.start) & (self.start <= self.high)
        remedy = "The start is outside its bounds: move it between low and high."
        require(inside, "Free", remedy, start=self.start, **ends)

    def __repr__(self) -> str:
        ends = {"low": self.low, "high": self.high}
        bounds = [f", {name}={show(end)}" for name, end in ends.items() if np.isfinite(end).any()]
        return f"Free({show(self.start)}{''.join(bounds)})"


class Measured:
    """A nuisance parameter with an auxiliary measurement, which is part of the likelihood.

    ``Measured(300, 30)`` is a normal measurement, and
    ``Measured(25, lambda b: Poisson(5 * b))`` one of any other kind.

    Parameters
    ----------
    value : array_like
        What was observed.
    sd : array_like or callable
        Its standard deviation, or a function that gives its distribution at a parameter value.
    prior : Distribution, optional
        A prior, whose support bounds the parameter. Without one it is flat.
    """

    def __init__(
        self,
        value: ArrayLike,
        sd: ArrayLike | Callable[[Any], Distribution],
        *,
        prior: Distribution | None = None,
    ) -> None:
        if prior is not None and not isinstance(prior, Distribution):
            raise TypeError(f"Measured: prior is {prior!r}. Pass a distribution, such as Uniform.")
        self.value = checked("Measured", Argument("value"), value)
        self.sd: Any = sd if callable(sd) else checked("Measured", Argument("sd", POSITIVE), sd)
        self.prior = prior
        if callable(sd):
            self.shape = prior.shape if prior and prior.shape else self.value.shape
        else:
            shapes = {"value": self.value.shape, "sd": np.asarray(self.sd).shape}
            self.shape = common_shape("Measured", **shapes, prior=prior.shape if prior else ())

    def __repr__(self) -> str:
        sd = "<function>" if callable(self.sd) else show(self.sd)
        return f"Measured({show(self.value)}, {sd}{f', prior={self.prior}' if self.prior else ''})"
