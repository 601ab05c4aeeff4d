"""The Crab Nebula, against gammapy's answers."""

import json

import numpy as np
import pytest

import jaxstat as js
from benchmarks.paths import data_file
from examples import crab
from tests.support import published


@pytest.mark.parametrize(("name", "combined"), [("hess", False), ("joint", False), ("joint", True)])
def test_fit_and_intervals(name, combined):
    published("crab")
    reference = json.loads(data_file("references.json").read_text())["crab"][name]
    path = data_file("crab_spectra.npz")
    model = crab.build_model(path, joint=name == "joint")
    if combined:
        parts = {part: crab.load(path, [part]) for part in crab.JOINT}
        model = js.combine(
            {
                part: js.Model(crab.log_likelihood, model.parameters, data)
                for part, data in parts.items()
            }
        )
    fit = js.fit(model)
    assert fit.valid
    assert -2 * fit.log_likelihood == pytest.approx(reference["stat"], abs=1e-3)
    for parameter, best in reference["best_fit"].items():
        error = reference["hesse_error"][parameter]
        assert abs(fit.values[parameter] - best) < 0.01 * error
        assert fit.errors[parameter] / error == pytest.approx(1, abs=0.01)
        offsets = np.array(tuple(fit.interval(parameter))) - fit.values[parameter]
        assert offsets / reference["minos_68_offsets"][parameter] == pytest.approx(1, abs=0.01)
