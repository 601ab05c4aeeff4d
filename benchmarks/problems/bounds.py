"""The bounds of the small fits, kept apart for the peers that do not import JAX."""

BOUNDS = {
    "crab_joint": {"amplitude": (0, 2e-10), "alpha": (0, 5), "beta": (-1, 2)},
    "decay": {
        "fast": (0, 1e4),
        "fast_life": (0.05, 2),
        "slow": (0, 5e3),
        "slow_life": (2, 20),
        "background": (0, 100),
    },
}
