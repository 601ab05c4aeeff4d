import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import optimize, stats

import jaxstat as js
from samplers.minimise import batch as engine
from tests.support import SIGMAS, normal, poisson, wall

X = np.linspace(0, 1, 30)
TRUTH = {"signal": 8.0, "background": 200.0, "slope": 1.5}


def rate(p, xp=jnp):
    return p["signal"] * xp.exp(-50 * (X - 0.4) ** 2) + p["background"] * xp.exp(-p["slope"] * X)


@pytest.fixture(scope="module")
def model():
    parameters = {
        "signal": js.Free(5, low=0),
        "background": js.Uniform(0, 1e3),
        "slope": js.Measured(1.5, 0.05),
    }
    counts = np.random.default_rng(0).poisson(rate(TRUTH, np))
    return js.Model.from_distributions(
        lambda p, d: {"n": js.Poisson(rate(p))}, parameters, {"n": counts, "x": X}
    )


def member(toys, index):
    return jax.tree.map(lambda leaf: leaf[index], toys)


def assert_same(fit, single):
    assert fit.valid
    assert fit.log_likelihood == pytest.approx(single.log_likelihood, abs=1e-6)
    assert fit.at_bound == single.at_bound
    for name in single.names:
        error = single.errors[name]
        assert fit.values[name] == pytest.approx(
            single.values[name], abs=np.nan_to_num(1e-4 * error)
        )
        assert fit.errors[name] == pytest.approx(error, rel=1e-3, nan_ok=True)


def test_toys_on_a_bound_reach_an_independent_minimum(model):
    toys = model.simulate(TRUTH | {"signal": 1}, 10_000, seed=0)
    batch = js.fit_many(model, toys)
    assert batch.valid.all()
    assert batch.at_bound["signal"].mean() > 1 / 3
    assert np.isnan(batch.errors["signal"][batch.at_bound["signal"]]).all()
    for i in range(0, 10_000, 100):

        def cost(x, toy=member(toys, i)):  # noqa: B008
            p = dict(zip(TRUTH, x * [5, 5, 0.05], strict=True))
            constraint = stats.norm.logpdf(toy["Measured"]["slope"], p["slope"], 0.05)
            return -stats.poisson.logpmf(toy["n"], rate(p, np)).sum() - constraint

        best = optimize.minimize(cost, [1, 40, 30], bounds=[(0, None)] * 3, tol=1e-12)
        assert batch.log_likelihood[i] == pytest.approx(-best.fun, abs=1e-5)


def test_pulls_are_standard_normal(model):
    truth, count = TRUTH | {"signal": 200}, 10_000
    batch = js.fit_many(model, model.simulate(truth, count, seed=1))
    for name, value in truth.items():
        pulls = (batch.values[name] - value) / batch.errors[name]
        assert abs(pulls.mean()) < SIGMAS / count**0.5
        assert abs(pulls.std() - 1) < SIGMAS / (2 * count) ** 0.5


def test_members_are_what_single_fits_give(model):
    toys = model.simulate(TRUTH | {"signal": 2}, 9, seed=2)
    batch = js.fit_many(model, toys)
    intervals = {
        kind: batch.interval("signal", level=0.95, kind=kind) for kind in ("two-sided", "upper")
    }
    assert (len(batch), batch.covariance.shape) == (9, (9, 3, 3))
    assert 0 < batch.at_bound["signal"].sum() < 9
    for i, fit in enumerate(batch):
        single = js.fit(model.with_data(member(toys, i)))
        assert_same(fit, single)
        assert batch.covariance[i] == pytest.approx(single.covariance, rel=1e-3, nan_ok=True)
        for kind, interval in intervals.items():
            one = single.interval("signal", level=0.95, kind=kind)
            assert interval.segments[i][0] == pytest.approx(tuple(one), abs=2e-3)
            assert interval.low_at_bound[i] == one.low_at_bound
    assert "9 maximum-likelihood fits: all valid" in repr(batch)


def test_a_bad_member_is_named_and_spoils_no_other(model):
    counts = model.simulate(TRUTH, 50, seed=3)["n"].astype(float)
    clean = js.fit_many(model, {"n": counts})
    counts[0, 4], counts[17, 2] = np.nan, -1
    with pytest.warns(
        js.JaxstatWarning, match=r"2 of 50.*index 0, 17.*data\['n'\]\[4\] is NaN.*-inf"
    ):
        batch = js.fit_many(model, {"n": counts})
    assert np.flatnonzero(~batch.valid).tolist() == [0, 17]
    assert np.array_equal(batch.values["signal"][batch.valid], clean.values["signal"][batch.valid])
    assert np.isnan(
        [batch.values["signal"][0], batch.errors["slope"][17], batch.interval("slope").low[0]]
    ).all()
    assert repr(batch).startswith("NOT ALL VALID")
    assert repr(batch[17]).startswith("NOT VALID")


def test_members_far_from_the_models_own_data():
    model = js.Model(
        lambda p, d: poisson(d["n"], p["flux"] * 1e12), {"flux": js.Free(1e-10, 0)}, {"n": 0}
    )
    counts = np.array([0, 1, 30, 1e4, 1e9, 1e12])
    batch = js.fit_many(model, {"n": counts})
    assert batch.values["flux"] * 1e12 == pytest.approx(counts, rel=1e-6)
    assert batch.errors["flux"][1:] * 1e12 == pytest.approx(counts[1:] ** 0.5, rel=1e-3)


def test_a_best_fit_on_a_bound_and_asimov_counts():
    model = js.Model(
        lambda p, d: poisson(d["n"], p["s"] + d["b"]), {"s": js.Free(1, 0)}, {"n": 5, "b": 3}
    )
    batch = js.fit_many(model, {"n": [1, 5.5, 2.5], "b": [3, 3.2, 0]})
    assert batch.values["s"] == pytest.approx([0, 2.3, 2.5])
    assert batch.at_bound["s"].tolist() == [True, False, False]
    assert batch.log_likelihood[2] == pytest.approx(-1.410247)
    assert batch.interval("s").high[0] == pytest.approx(0.71331, abs=1e-4)


@pytest.mark.parametrize("kind", ["bound", "wall", "moving wall"])
def test_a_bound_does_not_stall_the_others(kind):
    def log_likelihood(p, d):
        fence = 0 if kind == "bound" else wall(p["x"] >= d["edge"])
        return fence - (p["x"] - d["centre"]) ** 2 - (p["y"] - 2) ** 2

    parameters = {"x": js.Free(1, low=0 if kind == "bound" else -np.inf), "y": js.Free(0)}
    model = js.Model(log_likelihood, parameters, {"centre": 1.0, "edge": 0.0})
    centres = np.linspace(-1, 1, 10 if kind == "moving wall" else 1000)
    edges = -0.05 * np.arange(len(centres)) * (kind == "moving wall")
    batch = js.fit_many(model, {"centre": centres, "edge": edges})
    assert batch.values["x"] == pytest.approx(np.maximum(centres, edges), abs=1e-7)
    assert np.array_equal(batch.at_bound["x"], centres < edges)
    assert batch.values["y"] == pytest.approx(2, abs=1e-4)
    assert batch.errors["y"] == pytest.approx(0.5**0.5, rel=1e-4)


def test_each_member_finds_its_own_best_mode():
    def log_likelihood(p, d):
        return jnp.logaddexp(
            jnp.log(1 - d) + normal(p["x"], -4, 0.5), jnp.log(d) + normal(p["x"], 4, 0.05)
        )

    for own in (0.2, 0.01):
        batch = js.fit_many(
            js.Model(log_likelihood, {"x": js.Uniform(-10, 10)}, own), [0.2, 0.01, 0.9]
        )
        assert batch.values["x"] == pytest.approx([4, -4, 4])
    assert list(map(len, batch.interval("x", level=0.95).segments)) == [2, 1, 1]


def test_a_parameter_that_drops_out_on_a_bound_is_no_fault():
    def observe(p, d):
        return {"y": js.Normal(p["height"] * jnp.exp(-0.5 * (d["x"] - p["place"]) ** 2), 1)}

    x = np.linspace(-4, 4, 9)
    model = js.Model.from_distributions(
        observe,
        {"height": js.Free(1, 0), "place": js.Uniform(-3, 3)},
        {"x": x, "y": 5 * np.exp(-0.5 * x**2)},
    )
    toys = np.array([-np.ones(9), 4 * np.exp(-0.5 * (x - 2.5) ** 2) - 2 * (abs(x) < 1.5)])
    batch = js.fit_many(model, {"y": toys})
    single = js.fit(model.with_data({"y": toys[0]}))
    assert (batch.values["height"][0], single.values["height"]) == (0, 0)
    assert np.isnan([batch.errors["place"][0], single.errors["place"]]).all()
    assert "nothing depends on 'place'" in repr(single)
    assert_same(batch[1], js.fit(model.with_data({"y": toys[1]})))


def test_degenerate_members_are_not_valid():
    model = js.Model(
        lambda p, d: normal(d["y"], p["a"] + p["b"] * d["x"]),
        {"a": js.Free(0), "b": js.Free(0)},
        {"x": [0, 1], "y": [1, 2]},
    )
    with pytest.warns(js.JaxstatWarning, match="Member 1: The Hessian is singular.*'a', 'b'"):
        batch = js.fit_many(model, {"x": [[0, 2], [3, 3], [1, 0]]})
    assert batch.valid.tolist() == [True, False, True]


def test_fractions_angles_and_fixed_elements():
    def log_likelihood(p, d):
        return (
            poisson(d["n"], 100 * p["f"])
            + 20 * jnp.cos(p["phi"] - d["phi"])
            + normal(p["w"], d["phi"])
        )

    parameters = {
        "f": js.Dirichlet([1, 1, 1]),
        "phi": js.Uniform(0, 2 * np.pi, periodic=True),
        "w": js.Free(np.zeros(2)),
    }
    model = js.Model(log_likelihood, parameters, {"n": [10, 30, 60], "phi": 6.0}).fix(**{"w[0]": 3})
    toys = {"n": np.array([[20, 20, 60], [0, 50, 50]]), "phi": np.array([0.05, 5.0])}
    batch = js.fit_many(model, toys)
    assert batch.values["f"] == pytest.approx(toys["n"] / 100)
    assert batch.errors["f[2]"] == pytest.approx([0.0024**0.5, 0.05], rel=1e-4)
    assert batch.values["w"] == pytest.approx(np.array([[3, 0.05], [3, 5]]))
    assert batch.interval("phi").segments[0][0] == pytest.approx(
        (2 * np.pi - 0.17408, 0.27408), abs=1e-4
    )
    assert batch.interval("f").high[1, 0] == pytest.approx(1 - np.exp(-0.005), abs=1e-5)


def test_more_parameters_than_a_batch_takes():
    model = js.Model(
        lambda p, y: normal(y, p["x"], 2), {"x": js.Free(np.zeros(120))}, np.zeros(120)
    )
    toys = np.random.default_rng(0).normal(size=(3, 120))
    batch = js.fit_many(model, toys)
    assert batch.values["x"] == pytest.approx(toys, abs=1e-4)
    assert batch.errors["x"] == pytest.approx(2)


@pytest.mark.parametrize(
    ("datasets", "message"),
    [
        (
            {"n": np.ones((3, 30)), "x": np.ones((4, 30))},
            r"datasets\['x'\] holds 4.*\['n'\] holds 3",
        ),
        ({"counts": np.ones((3, 30))}, "no entry of data named 'counts'"),
        ({"n": np.ones(30)}, r"datasets\['n'\] has shape \(30,\).*leading axis"),
        ({"n": np.ones((3, 29))}, r"data\['n'\] has shape \(29,\)"),
        ({"n": [[1, 2], [1, 2, 3]]}, r"datasets\['n'\].*unequal length"),
        ({"Measured": {"signal": [1, 2]}}, "no Measured parameter 'signal'"),
        ({}, "empty"),
    ],
)
def test_bad_datasets(model, datasets, message):
    with pytest.raises(ValueError, match=message):
        js.fit_many(model, datasets)


def test_ctrl_c_keeps_the_fits_made(model, monkeypatch, capsys):
    block = engine._Batch.block

    def interrupted(self, done):
        if done:
            raise KeyboardInterrupt
        return block(self, done)

    monkeypatch.setattr(engine._Batch, "block", interrupted)
    with pytest.warns(js.JaxstatWarning, match="interrupted"):
        batch = js.fit_many(model, model.simulate(TRUTH, 50_000, seed=0), progress=True)
    assert batch.valid[:1000].all()
    assert not batch.valid[-1000:].any()
    assert "fit_many" in capsys.readouterr().err


def test_weak_peaks_are_fitted_globally():
    x = np.linspace(0, 10, 50)

    def expected(p, xp=jnp):
        return p["b"] + p["s"] * xp.exp(-0.5 * ((x - p["m"]) / 0.3) ** 2)

    truth = {"b": 20.0, "s": 4.0, "m": 5.0}
    parameters = {"b": js.Free(10, 0), "s": js.Free(1, 0), "m": js.Uniform(0, 10)}
    own = {"n": expected(truth | {"s": 40}, np)}
    model = js.Model.from_distributions(
        lambda p, d: {"n": js.Poisson(expected(p))}, parameters, own
    )
    toys = model.simulate(truth, 300, seed=0)
    batch = js.fit_many(model, toys)
    singles = [js.fit(model.with_data(member(toys, i))) for i in range(300)]
    assert batch.log_likelihood == pytest.approx([fit.log_likelihood for fit in singles], abs=1e-3)
    limits = js.fit_many(model, {"n": toys["n"][:20]}).interval("s", level=0.95, kind="upper").high
    for i, limit in enumerate(limits):
        held = js.fit(model.with_data(member(toys, i)).fix(s=limit))
        assert 2 * (singles[i].log_likelihood - held.log_likelihood) == pytest.approx(
            2.7055, abs=5e-3
        )


def test_members_leave_the_bound_that_placeholder_data_lie_on():
    model = js.Model(
        lambda p, d: normal(d["y"], p["f"], d["e"]), {"f": js.Free(1, 0)}, {"y": -1.0, "e": 1.0}
    )
    units = 10.0 ** np.arange(-12, 13, 3)
    batch = js.fit_many(model, {"y": 15 * units, "e": units})
    assert batch.values["f"] / units == pytest.approx(15, rel=1e-5)
    assert batch.errors["f"] / units == pytest.approx(1, rel=1e-3)
