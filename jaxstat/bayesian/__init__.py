"""Posteriors and evidences, and the calls that sample them."""
