"""`js.diagnostics` and `js.diagnose`."""

import tracemalloc

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pytest

import jaxstat as js
from jaxstat import diagnostics
from jaxstat.plots.chains import plot_chains
from samplers.diagnostics import summarise
from samplers.runtime.device import CORES
from tests.engines.test_diagnostics import autoregressive
from tests.support import SIGMAS, model_of, normal

matplotlib.use("agg")

KINDS = ("trace", "rank", "autocorrelation", "spectrum")


def rejecting(shape, acceptance=0.3, seed=0):
    """Draws that repeat, as those of Metropolis do."""
    rng = np.random.default_rng(seed)
    latest = np.maximum.accumulate((rng.random(shape) < acceptance) * np.arange(shape[1]), axis=1)
    return np.take_along_axis(rng.normal(size=shape), latest, axis=1)


CASES = {
    "independent": lambda: autoregressive(0, (4, 500)),
    "odd": lambda: autoregressive(0.6, (3, 333)),
    # No quantile falls exactly on a draw, where ArviZ 0.23 and 1.3 round differently.
    "one chain": lambda: autoregressive(0.8, (1, 1004)),
    "slow": lambda: autoregressive(0.995, (4, 600)),
    "long": lambda: autoregressive(0.9, (4, 3001)),
    "long and slow": lambda: autoregressive(0.999, (4, 3000)),
    "antithetic": lambda: autoregressive(-0.9, (4, 300)),
    "four draws": lambda: autoregressive(0, (5, 4)),
    "nine draws": lambda: autoregressive(0.5, (2, 9)),
    "apart": lambda: autoregressive(0.3, (4, 200)) + np.arange(4)[:, None],
    "ties": lambda: rejecting((6, 401)),
    "integers": lambda: np.round(autoregressive(0.7, (4, 400))).astype(int),
    "booleans": lambda: autoregressive(0.5, (4, 401)) > 0.5,
    "cauchy": lambda: autoregressive(0.5, (4, 500)) / autoregressive(0.5, (4, 500), 1),
    "eighty decades": lambda: np.exp(30 * autoregressive(0.5, (4, 500))),
    "offset": lambda: 1e9 + 1e-2 * autoregressive(0.5, (8, 4000)),
}


@pytest.mark.parametrize("case", CASES)
def test_agreement_with_arviz(case):
    az = pytest.importorskip("arviz")
    draws = CASES[case]()
    x = draws.astype(float)
    pairs = [
        (diagnostics.ess_bulk(draws), az.ess(x, method="bulk")),
        (diagnostics.ess_tail(draws), az.ess(x, method="tail", prob=(0.05, 0.95))),
        (diagnostics.mcse_mean(draws), az.mcse(x, method="mean")),
        (diagnostics.mcse_sd(draws), az.mcse(x, method="sd")),
        *(
            (diagnostics.mcse_quantile(draws, level=p), az.mcse(x, method="quantile", prob=p))
            for p in (0.05, 0.5, 0.9)
        ),
    ]
    if len(draws) > 1:  # ArviZ has no R-hat for one chain.
        pairs.append((diagnostics.rhat(draws), az.rhat(x)))
    ours, theirs = np.array([(a, np.asarray(b).item()) for a, b in pairs]).T
    assert ours == pytest.approx(theirs, rel=1e-6, abs=0)


@pytest.mark.parametrize("shape", [(4, 301, 3, 2), (8, 5001, 19), (32, 16, 700)])
def test_agreement_with_the_samplers_own_checks(shape):
    # On a binary grid, rounding cannot decide which of the middle two is nearer the median.
    draws = np.round(autoregressive(0.6, shape) * 2**20)
    summary = summarise(draws, superchains=4)
    assert diagnostics.rhat(draws, superchains=4) == pytest.approx(summary.rhat, rel=1e-6)
    assert diagnostics.ess_bulk(draws) == pytest.approx(summary.ess_bulk, rel=1e-6)
    assert diagnostics.ess_tail(draws) == pytest.approx(summary.ess_tail, rel=1e-6)


def test_autocorrelation_and_its_time():
    draws = autoregressive(0.8, (4, 5000, 100))
    correlation = diagnostics.autocorrelation(draws, max_lag=10)
    assert correlation.shape == (11, 100)
    error = correlation.std(axis=1) / 10 + 9 / 20_000  # And the bias from the unknown mean.
    assert np.all(np.abs(correlation.mean(axis=1) - 0.8 ** np.arange(11)) < SIGMAS * error)
    time = diagnostics.autocorrelation_time(draws)
    assert abs(time.mean() - 9) < time.std()


def test_monte_carlo_errors_match_the_scatter():
    draws = autoregressive(0.7, (4, 1000, 400))
    for estimates, errors in (
        (draws.mean(axis=(0, 1)), diagnostics.mcse_mean(draws)),
        (draws.std(axis=(0, 1)), diagnostics.mcse_sd(draws)),
        (np.quantile(draws, 0.9, axis=(0, 1)), diagnostics.mcse_quantile(draws, level=0.9)),
    ):
        assert estimates.std() / errors.mean() == pytest.approx(1, abs=SIGMAS / np.sqrt(800))


@pytest.mark.parametrize("chains", [1, 4])
def test_the_spectrum_of_a_known_process(chains):
    size, rho = 40_000, 0.97
    fit = diagnostics.spectrum_test(autoregressive(rho, (chains, size // chains, 60)))
    j_star = size * (1 - rho) / np.sqrt(rho) / (2 * np.pi)
    for found, expected in ((fit.p0, (1 + rho) / (1 - rho)), (fit.alpha, 2), (fit.j_star, j_star)):
        assert abs(found.mean() - expected) < SIGMAS * found.std() / np.sqrt(60)
    assert fit.r == pytest.approx(fit.p0 / size)
    assert fit.passed.all()


def test_what_the_spectrum_test_passes():
    def passed(draws):
        return diagnostics.spectrum_test(draws).passed

    assert passed(autoregressive(0, (1, 1000, 200))).all()
    assert passed(autoregressive(-0.5, (4, 500, 200))).all()
    assert not passed(autoregressive(0, (1, 30, 200))).any()  # White, but r is too large.
    assert not passed(autoregressive(0.99, (1, 3000, 200))).any()
    assert not passed(autoregressive(0, (1, 5000, 200)).cumsum(axis=1)).any()


def stalled(draws, chains, part=slice(None)):
    draws[chains, part] = np.median(draws)
    return draws


BROKEN = {
    "constant": lambda: np.full((4, 500), 0.1),
    "constant integers": lambda: np.ones((4, 500), int),
    "each constant": lambda: np.arange(4.0)[:, None] * np.ones(500),
    "one of many": lambda: stalled(autoregressive(0, (256, 400)), 7),
    "one of many, short": lambda: stalled(rejecting((256, 30), 0.6), 7),
    "most": lambda: stalled(autoregressive(0, (8, 400)), slice(7)),
    "one, of integers": lambda: stalled(np.round(autoregressive(0, (64, 400))).astype(int), 7),
    "from half way": lambda: stalled(rejecting((64, 1000)), 7, slice(500, None)),
    "NaN": lambda: np.where(np.arange(501) == 250, np.nan, autoregressive(0, (4, 501))),
    "infinite": lambda: np.where(np.arange(500) == 9, np.inf, autoregressive(0, (4, 500))),
}


@pytest.mark.parametrize("case", BROKEN)
def test_stuck_chains_never_pass(case):
    draws = BROKEN[case]()
    chains = {"good": autoregressive(0, draws.shape), "bad": draws}
    cause = "NaN or infinite" if case in ("NaN", "infinite") else "stuck"
    with pytest.warns(js.JaxstatWarning, match=cause) as caught:
        found = js.diagnose(chains)
    assert len(caught) == 1 and "'bad'" in found.problem and "'good'" not in found.problem
    assert found.ess_bulk["bad"] == found.ess_tail["bad"] == 0 < found.ess_bulk["good"]
    assert found.rhat["bad"] == found.mcse_mean["bad"] == found.mcse_sd["bad"] == np.inf
    assert found.autocorrelation_time["bad"] == found.mcse_quantile()["bad"] == np.inf
    assert not found.spectrum.passed["bad"]
    assert "NOT CONVERGED" in repr(found)


def test_a_rare_value_is_not_a_stuck_chain():
    draws = np.random.default_rng(0).random((64, 1000)) < 0.002
    assert not draws.any(axis=1).all()
    assert js.diagnose(draws).valid


def test_each_check_can_fail_the_verdict():
    draws = autoregressive(0.5, (4, 2000))
    assert js.diagnose(draws).converged
    with pytest.warns(js.JaxstatWarning, match="disagree"):
        js.diagnose(draws + 20 * np.exp(-np.arange(2000) / 100))
    with pytest.warns(js.JaxstatWarning, match="too few effective"):
        js.diagnose(draws, target_ess=10_000)
    with pytest.warns(js.JaxstatWarning, match="power spectrum"):
        js.diagnose(np.tile([0.0, 1, 3, 2, 5, 4], 8) + draws[0, :48] / 100, target_ess=1)
    short = autoregressive(0.5, (512, 40))
    with pytest.warns(js.JaxstatWarning, match="superchains"):
        js.diagnose(short)
    assert js.diagnose(short, superchains=16).valid


@pytest.mark.parametrize("unit", [1e-150, 4e-11, 1e150])
def test_units_do_not_matter(unit):
    draws = autoregressive(0.5, (4, 2000))
    plain, scaled = js.diagnose(draws), js.diagnose(draws * unit)
    assert scaled.mcse_sd / unit == pytest.approx(plain.mcse_sd)
    assert scaled.mcse_mean / unit == pytest.approx(plain.mcse_mean)
    assert scaled.spectrum == pytest.approx(plain.spectrum)


def test_forms_of_input():
    pandas = pytest.importorskip("pandas")
    draws = np.round(100 * autoregressive(0.5, (1, 400)))
    expected = diagnostics.ess_bulk(draws)
    forms = draws.tolist(), draws.astype(">f4"), draws.astype(int), pandas.Series(draws[0])
    assert [diagnostics.ess_bulk(form) for form in forms] == [expected] * 4
    assert diagnostics.ess_bulk(pandas.DataFrame({"a": draws[0]})) == {"a": expected}
    named = diagnostics.ess_bulk({"v": np.stack([draws**2, draws], axis=-1)})
    assert named["v[1]"] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: js.diagnose(x[:, :3]), "4 or more"),
        (lambda x: js.diagnose(x[:0]), "4 or more"),
        (lambda x: js.diagnose({}), "no chains"),
        (lambda x: js.diagnose(None), "real numbers"),
        (lambda x: js.diagnose(x + 1j), "real numbers"),
        (lambda x: js.diagnose([x[0], x[1, 1:]]), "one length"),
        (lambda x: js.diagnose({"a": x, "b": x[1:]}), "one shape"),
        (lambda x: js.diagnose(np.ma.masked_less(x, 0)), "masked"),
        (lambda x: js.diagnose(x, target_ess=0), "target_ess"),
        (lambda x: js.diagnose(x, superchains=3), "divide 4"),
        (lambda x: js.diagnose(x).plot(kind="corner"), "Choose from"),
        (lambda x: diagnostics.rhat(x, superchains=2.0), "integer"),
        (lambda x: diagnostics.mcse_quantile(x, level=95), "probability"),
        (lambda x: diagnostics.autocorrelation(x, max_lag=-1), "max_lag"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(autoregressive(0, (4, 1000)))


def test_memory_is_bounded():
    draws = np.random.default_rng(0).standard_normal((8, 1000, 2000), np.float32)
    tracemalloc.start()
    diagnostics.mcse_mean(draws)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 12e6 * CORES


def test_a_diagnosis_is_a_snapshot_that_saves_and_plots(tmp_path):
    draws = autoregressive(0.5, (4, 1000, 2))
    found = js.diagnose(draws)
    draws[:] = 0
    found.save(tmp_path / "d.npz")
    loaded = js.load(tmp_path / "d.npz")
    assert repr(loaded) == repr(found) and "x[1]" in loaded._repr_html_()
    assert np.array_equal(loaded.rhat, diagnostics.rhat(found.chains["x"]))
    assert np.array_equal(loaded.spectrum, found.spectrum)
    with pytest.warns(js.JaxstatWarning):
        stuck = js.diagnose({"$a": np.ones((2, 50)), "b": np.full((2, 50), np.nan)})
    for kind in KINDS:
        assert all(panel.lines or panel.patches for panel in loaded.plot(kind=kind))
        stuck.plot(kind=kind)[0].figure.canvas.draw()
        plt.close("all")


def test_a_posterior_with_a_fixed_element():
    model = model_of(lambda v: normal(v), v=js.Normal(0, 3, size=3)).fix(**{"v[1]": 0.5})
    posterior = js.hmc(model, seed=0)
    found = js.diagnose(posterior)
    assert found.valid and "v[1]" not in repr(found)
    assert found.rhat["v"] == pytest.approx(posterior.rhat["v"], nan_ok=True)
    assert np.isnan(diagnostics.autocorrelation(posterior)["v[1]"]).all()
    assert found.mcse_quantile()["v[2]"] == diagnostics.mcse_quantile(posterior.chains["v[2]"])
    for kind in KINDS:
        assert len(plot_chains(posterior, None, kind, None)) == 2
        plt.close("all")
