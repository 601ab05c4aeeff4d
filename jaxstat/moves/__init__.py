"""The moves of `js.metropolis`. Each takes a block of parameters by name, and a weight."""

from jaxstat.moves.conditional import Gibbs, Hastings
from samplers.metropolis.moves import (
    Adaptive,
    DifferentialEvolution,
    Discrete,
    Hamiltonian,
    Jump,
    Move,
    RandomWalk,
    Slice,
    Stretch,
)

__all__ = [
    "Adaptive",
    "DifferentialEvolution",
    "Discrete",
    "Gibbs",
    "Hamiltonian",
    "Hastings",
    "Jump",
    "Move",
    "RandomWalk",
    "Slice",
    "Stretch",
]
