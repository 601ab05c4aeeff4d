"""Moves, which share one interface and can be mixed, and given blocks of parameters."""

from samplers.metropolis.moves.base import Move
from samplers.metropolis.moves.ensemble import DifferentialEvolution, Stretch
from samplers.metropolis.moves.jump import Jump
from samplers.metropolis.moves.searching import Discrete, Hamiltonian, Slice
from samplers.metropolis.moves.walks import Adaptive, RandomWalk

__all__ = [
    "Adaptive",
    "DifferentialEvolution",
    "Discrete",
    "Hamiltonian",
    "Jump",
    "Move",
    "RandomWalk",
    "Slice",
    "Stretch",
]
