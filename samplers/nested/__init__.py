"""Nested sampling, with a bridge estimate of the evidence that is checked against the run."""

from samplers.nested.calls import sample
from samplers.nested.result import Problem, Result, Run

__all__ = ["Problem", "Result", "Run", "sample"]
