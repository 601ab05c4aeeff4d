"""What the peers without gradients share: where they start, and how they are thinned.

They are given the true mean for free, and start in a ball around it that has the posterior's shape
and a third of its size. That stands for the minimiser with which their users would begin.
"""

BALL = 1 / 3


def burn_in(size: int, slowness: float = 1) -> int:
    """Some five autocorrelation times of a well-tuned random walk, times `slowness`."""
    return round(slowness * (15 * size + 10))


def thinning(size: int, slowness: float = 1) -> int:
    """Steps for each kept draw: a sixth of an autocorrelation time, which costs 1% of the ESS."""
    return max(int(slowness * size / 2), 1)
