"""Metropolis and its relatives, which tune themselves and stop when they have converged."""

from samplers.metropolis import moves
from samplers.metropolis.calls import explore, sample
from samplers.metropolis.engine import Result

__all__ = ["Result", "explore", "moves", "sample"]
