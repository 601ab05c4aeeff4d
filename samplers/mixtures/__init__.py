"""Chains whose proposals come from a fitted mixture: nested sampling and Metropolis share them."""
