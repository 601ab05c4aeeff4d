"""The bounds and constants of the small fits, kept apart for the peers that do not import JAX."""

WINDOW = 10.0  # unbinned events lie from 0 to here
LINE = {"centre": 5.0, "width": 0.3}

_CRAB = {"amplitude": (0, 2e-10), "alpha": (0, 5), "beta": (-1, 2)}

BOUNDS = {
    "crab_joint": _CRAB,
    "decay": {
        "fast": (0, 1e4),
        "fast_life": (0.05, 2),
        "slow": (0, 5e3),
        "slow_life": (2, 20),
        "background": (0, 100),
    },
    "peak": {
        "height": (0, 500),
        "centre": (3, 7),
        "width": (0.1, 1.5),
        "background": (0, 1000),
        "slope": (0.05, 2),
        "floor": (0, 100),
    },
    "triplet": {
        **{
            f"{name}{i}": ends
            for i, centre in enumerate((3, 4.6, 7), 1)
            for name, ends in (
                ("height", (0, 2000)),
                ("centre", (centre - 0.7, centre + 0.7)),
                ("width", (0.1, 1)),
            )
        },
        "background": (0, 5000),
        "slope": (0.05, 2),
        "floor": (0, 500),
    },
    "crab_toys": _CRAB,
    "counting": {"mu": (0, 10), "gamma": (1e-10, 10)},
    "line": {"signal": (0, 1000), "background": (0, 5000), "slope": (0.01, 2)},
    "ringdown": {
        "amplitude": (0, 10),
        "damping": (0, 2),
        "frequency": (2, 4),
        "phase": (-1.5, 2.5),
        "offset": (-2, 2),
    },
    "resonance": {"signal": (0, 1000), "background": (0, 1000), "mass": (2, 6), "width": (0.05, 2)},
    "million_events": {
        "signal": (0, 1e6),
        "background": (0, 5e6),
        "slope": (0.01, 2),
        "centre": (4, 6),
        "width": (0.05, 0.7),
    },
}
