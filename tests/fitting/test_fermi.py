"""A search for a line in Fermi-LAT photons from the Galactic centre, against iminuit's answers."""

import json

import jax.numpy as jnp
import numpy as np
import pytest

import jaxstat as js
from benchmarks.paths import data_file
from tests.support import published

LOW, HIGH = 20, 500


@pytest.mark.parametrize("quadrature", [False, True])
def test_every_line_energy(quadrature):
    published("crab")  # The files come together.
    lines = json.loads(data_file("references.json").read_text())["fermi_line"]["lines"]
    expected = {key: np.array([line[key] for line in lines]) for key in lines[0]}

    def observe(p, data):
        line = js.TruncatedNormal(data["at"], 0.1 * data["at"], LOW, HIGH)
        power = 1 - p["gamma"]

        def intensity(energy):
            continuum = power * energy ** -p["gamma"] / (HIGH**power - LOW**power)
            return p["ns"] * jnp.exp(line.log_prob(energy)) + p["nb"] * continuum

        total = None if quadrature else p["ns"] + p["nb"]
        return {"energy": js.PoissonProcess(intensity, LOW, HIGH, total=total)}

    photons = np.loadtxt(data_file("fermi_gc_energies.csv"), skiprows=1)
    parameters = {"ns": js.Free(10, low=0), "nb": js.Free(2000), "gamma": js.Free(2)}
    model = js.Model.from_distributions(observe, parameters, {"energy": photons, "at": 130.0})
    null = js.fit(model.fix(ns=0)).log_likelihood

    batch = js.fit_many(model, {"at": expected["e_line"]})
    assert 2 * (batch.log_likelihood - null) == pytest.approx(expected["ts"], abs=1e-3)
    limits = batch.interval("ns", level=0.95, kind="upper").high
    assert limits == pytest.approx(expected["ul95"], rel=1e-3)
    assert batch.interval("ns", level=0.95).high == pytest.approx(
        expected["ul_delta_3p84"], rel=1e-3
    )
    for energy, ts, limit in zip(expected["e_line"], expected["ts"], expected["ul95"], strict=True):
        fit = js.fit(model.with_data({"at": energy}), starts=1)
        assert 2 * (fit.log_likelihood - null) == pytest.approx(ts, abs=1e-3)
        assert fit.interval("ns", level=0.95, kind="upper").high == pytest.approx(limit, rel=1e-3)
