"""The Crab Nebula, against gammapy's answers."""

import json

import numpy as np
import pytest

import jaxstat as js
from benchmarks.paths import data_file
from examples import crab
from tests.support import published


@pytest.mark.parametrize("name", ["hess", "joint"])
def test_fit_and_intervals(name):
    published("crab")
    reference = json.loads(data_file("references.json").read_text())["crab"][name]
    fit = js.fit(crab.build_model(data_file("crab_spectra.npz"), joint=name == "joint"))
    assert fit.valid
    assert -2 * fit.log_likelihood == pytest.approx(reference["stat"], abs=1e-3)
    for parameter, best in reference["best_fit"].items():
        error = reference["hesse_error"][parameter]
        assert abs(fit.values[parameter] - best) < 0.01 * error
        assert fit.errors[parameter] / error == pytest.approx(1, abs=0.01)
        offsets = np.array(tuple(fit.interval(parameter))) - fit.values[parameter]
        assert offsets / reference["minos_68_offsets"][parameter] == pytest.approx(1, abs=0.01)
