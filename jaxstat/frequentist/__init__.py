"""Tests, limits and confidence regions, by formulae and by toys."""
