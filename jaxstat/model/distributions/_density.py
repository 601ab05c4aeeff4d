"""A distribution given by the user's own density."""

from ._base import Continuous


class Density(Continuous):
    pass
