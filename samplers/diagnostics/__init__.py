"""Convergence diagnostics for draws shaped (chain, draw, ...)."""

from samplers.diagnostics.convergence import (
    Summary,
    ess_bulk,
    ess_tail,
    rhat,
    rhat_limit,
    summarise,
)

__all__ = ["Summary", "ess_bulk", "ess_tail", "rhat", "rhat_limit", "summarise"]
