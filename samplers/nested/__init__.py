"""Nested sampling, with a bridge estimate of the evidence that is checked against the run."""

from samplers.nested.calls import Problem, Result, Run, sample

__all__ = ["Problem", "Result", "Run", "sample"]
