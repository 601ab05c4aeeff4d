"""Models: a likelihood, its parameters and its data, and the views of them that engines take."""

from jaxstat.model.combining import combine
from jaxstat.model.model import Model
from jaxstat.model.parameters import Free, Measured

__all__ = ["Free", "Measured", "Model", "combine"]
