"""All of matplotlib, which is imported when the first figure is made."""

from jaxstat.plots.corner import corner

__all__ = ["corner"]
