"""Small experiments with known answers."""

import json

import numpy as np
import pytest

import jaxstat as js
from benchmarks.paths import MissingData, data_file

COUNT = js.Model.from_distributions(
    lambda p, d: {"n": js.Poisson(d["k"] * p["s"] + d["b"])},
    {"s": js.Uniform(0, 200)},
    {"n": 3, "b": 3.0, "k": 1.0},
)
ON_OFF = js.Model.from_distributions(
    lambda p, d: {"on": js.Poisson(p["s"] + p["b"]), "off": js.Poisson(p["b"])},
    {"s": js.Free(1.0, low=0), "b": js.Free(1.0, low=0)},
    {"on": 12, "off": 4},
)
GAUSSIAN = js.Model.from_distributions(
    lambda p, d: {"x": js.Normal(p["mu"], d["sd"])}, {"mu": js.Free(1.0)}, {"x": 0.0, "sd": 1.0}
)


def count(n, b, k=1):
    return COUNT.with_data({"n": n, "b": b, "k": k})


def reference(name):
    """A counting model of the reference data, and its answers."""
    try:
        answers = json.loads(data_file("references.json").read_text())["counting"][name]
    except MissingData as missing:
        pytest.skip(str(missing))
    data = {key: np.array(value) for key, value in answers["model"].items()}
    tau = (data["background"] / data["background_uncertainty"]) ** 2
    scales = js.Measured(
        tau, lambda g: js.Poisson(g * tau), prior=js.Uniform(1e-10, 10, size=len(tau))
    )
    model = js.Model.from_distributions(
        lambda p, d: {"observed": js.Poisson(p["mu"] * d["signal"] + p["g"] * d["background"])},
        {"mu": js.Uniform(0, 10), "g": scales},
        data,
    )
    return model, answers


def assert_within(value, error, expected, other_error=0.0):
    assert np.all(np.abs(np.subtract(value, expected)) <= 5 * np.hypot(error, other_error))


def on_off(on, off, alpha):
    return _SCALED.with_data({"on": on, "off": off, "alpha": alpha})


_SCALED = js.Model.from_distributions(
    lambda p, d: {"on": js.Poisson(p["s"] + d["alpha"] * p["b"]), "off": js.Poisson(p["b"])},
    {"s": js.Free(1.0, low=0), "b": js.Free(1.0, low=0)},
    {"on": 1, "off": 1, "alpha": 1.0},
)
