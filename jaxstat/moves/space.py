"""A model's names and values, for moves."""

from typing import Any

import numpy as np

from jaxstat.model.views import View, require_gradient
from samplers.metropolis.chains import Space


class ModelSpace(Space):
    """Blocks are names, and values are the free elements in flat order."""

    def __init__(self, view: View) -> None:
        self.model, self.target = view.model, view.target
        self._coordinates, self._weights = view.model._coordinates, view.target.args.weights
        self.period, self.discrete = view.model._elements.period, view.model._elements.discrete

    def block(self, on: Any) -> tuple[np.ndarray, np.ndarray]:
        elements = self.model._elements
        names = elements.varying if on is None else [on] if isinstance(on, str) else on
        if not hasattr(names, "__iter__") or not all(isinstance(name, str) for name in names):
            raise TypeError(f"on is {on!r}. Pass a parameter's name, or a list of names.")
        found = [p for name in names for p in elements.find(name, free=True).ravel().tolist()]
        positions = np.array(list(dict.fromkeys(found)), int)
        return np.flatnonzero(np.isin(self._owners, positions)), positions

    def values(self, x: np.ndarray) -> np.ndarray:
        return np.array(self._coordinates.convert(x, self._weights).values, float)

    def place(self, x: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, Any]:
        coordinates, old = self._coordinates, self.values(x)
        values = self.model._elements.wrap(values)
        # In a hierarchy, a value that is to stay may need a new coordinate.
        wanted = np.where(coordinates.plain & (values == old), np.nan, values)
        placed = coordinates.convert(x, self._weights, wanted).unbounded
        # Values out of bounds, or off a simplex, do not come back as they went in.
        room = 1e-9 * (np.abs(values) + np.abs(old))
        faithful = (np.abs(self.values(placed) - values) <= room).all(axis=1)
        before, after = (coordinates.log_jacobian(rows, self._weights) for rows in (x, placed))
        return placed, np.where(faithful, before - after, -np.inf)

    def require_gradient(self, columns: np.ndarray) -> None:
        super().require_gradient(columns)
        if self.model._notes.external:
            require_gradient(self.model, "js.moves.Hamiltonian")

    @property
    def _owners(self) -> np.ndarray:
        """The value that each coordinate mainly sets; a simplex has one coordinate fewer."""
        owners, positions = [], self.model._elements.positions
        for block in self.model._layout.blocks:
            own = np.reshape([positions[name] for name in block.names], block.shape)
            owners.append((own[..., :-1] if block.simplex else own).ravel()[block.mask])
        return np.concatenate(owners)
