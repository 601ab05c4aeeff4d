import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import jaxstat as js
from tests.support import SIGMAS, assert_moments, normal, poisson

COUNT = 20_000


def counting(**parameters):
    parameters = {"s": js.Free(1, 0), "b": 3.2} | parameters
    return js.Model.from_distributions(
        lambda p, d: {"n": js.Poisson(p["s"] + p["b"])}, parameters, {"n": 4}
    )


def assert_drawn_from(toys, mean, sd):
    assert_moments(np.asarray(toys, float).reshape(4, -1, *np.shape(toys)[1:]), mean, sd)


def test_the_likelihood_and_the_toys_follow_from_the_distributions():
    def observe(p, d):
        return {
            "n": js.Poisson(p["a"] * d["x"]),
            "y": js.Normal(p["a"], 2),
            "k": js.Binomial(10, 1 / p["a"]),
            "t": js.Exponential(p["a"]),
        }

    data = {"x": [1.0, 2.0], "n": [[3, 9], [4, 7], [2, 8]], "y": [3.0, 5.5], "k": 2, "t": [0.1]}
    model = js.Model.from_distributions(observe, {"a": js.Uniform(1, 9)}, data)
    terms = (
        stats.poisson.logpmf(data["n"], [4, 8]),
        stats.norm.logpdf(data["y"], 4, 2),
        stats.binom.logpmf(2, 10, 0.25),
        stats.expon.logpdf(0.1, scale=0.25),
    )
    assert model.log_likelihood({"a": 4}) == pytest.approx(sum(map(np.sum, terms)))
    toys = model.simulate({"a": 4}, COUNT, seed=0)
    assert {key: toy.shape[1:] for key, toy in toys.items()} == {
        "n": (3, 2),
        "y": (2,),
        "k": (),
        "t": (1,),
    }
    expected = {
        "n": ([4, 8], np.sqrt([4, 8])),
        "y": (4, 2),
        "k": (2.5, 1.875**0.5),
        "t": (0.25, 0.25),
    }
    for key, (mean, sd) in expected.items():
        assert_drawn_from(toys[key], mean, sd)
        assert model.asimov({"a": 4})[key] == pytest.approx(
            np.broadcast_to(mean, toys[key].shape[1:])
        )
    assert np.array_equal(toys["k"], model.simulate({"a": 4}, COUNT, seed=0)["k"])
    assert not np.array_equal(toys["k"], model.simulate({"a": 4}, COUNT, seed=1)["k"])


@pytest.mark.parametrize("rate", [0.01, 9.9, 1e3, 1e6, 1e8, 1e12])
def test_poisson_toys_at_every_rate(rate):
    toys = counting(b=0).simulate({"s": rate}, 400_000, seed=0)["n"]
    assert_drawn_from(toys - rate, 0, rate**0.5)
    cut = np.ceil(rate + 3 * rate**0.5)
    tail = stats.poisson.sf(cut, rate)
    assert abs((toys > cut).sum() - tail * len(toys)) < SIGMAS * (tail * len(toys)) ** 0.5


def test_asimov_counts_are_not_integers():
    model = counting()
    asimov = model.with_data(model.asimov({"s": 2.3}))
    fit = js.fit(asimov)
    assert fit.values["s"] == pytest.approx(2.3)
    assert (2 * (fit.log_likelihood - asimov.log_likelihood({"s": 0}))) ** 0.5 == pytest.approx(
        1.165148
    )


@pytest.mark.parametrize(
    ("spec", "mean", "sd"),
    [(js.Measured(3, 0.5), 6, 0.5), (js.Measured(15, lambda b: js.Poisson(5 * b)), 30, 30**0.5)],
)
def test_measurements_are_drawn_again(spec, mean, sd):
    model, truth = counting(b=spec), {"s": 50, "b": 6}
    toys = model.simulate(truth, COUNT, seed=0)
    assert_drawn_from(toys["Measured"]["b"], mean, sd)
    assert js.fit_many(model, toys).values["b"] == pytest.approx(
        toys["Measured"]["b"] * 6 / mean, abs=1e-5
    )
    assert js.fit(model.with_data(model.asimov(truth))).values == pytest.approx(truth)


def test_a_users_own_simulator():
    def simulate(key, p, data):
        return {"y": p["m"] * data["x"] + jax.random.normal(key, (2,))}

    def build(**functions):
        return js.Model(
            lambda p, d: normal(d["y"], p["m"] * d["x"]),
            {"m": js.Free(0)},
            {"x": [1, 2], "y": [0, 0]},
            **functions,
        )

    model = build(simulate=simulate)
    assert_drawn_from(model.simulate({"m": 3}, COUNT, seed=0)["y"], [3, 6], 1)
    assert model.asimov({"m": 3})["y"] == pytest.approx([3, 6], abs=SIGMAS / 100_000**0.5)
    assert build(asimov=lambda p, d: {"y": p["m"] * d["x"]}).asimov({"m": 3})["y"].tolist() == [
        3,
        6,
    ]
    with pytest.raises(ValueError, match=r"cannot simulate.*from_distributions"):
        build().simulate({"m": 3}, 1)
    with pytest.raises(ValueError, match="no Asimov data"):
        build().asimov({"m": 3})


def test_a_distribution_that_depends_on_what_it_describes():
    model = js.Model.from_distributions(
        lambda p, d: {"y": js.Normal(p["m"], jnp.sqrt(d["y"]))}, {"m": js.Free(0)}, {"y": [1, 4]}
    )
    assert js.fit(model).values["m"] == pytest.approx(1.6)
    with pytest.raises(ValueError, match=r"depends on the observed data\['y'\]"):
        model.simulate({"m": 1}, 3)


@pytest.mark.parametrize(
    ("observe", "message"),
    [
        (lambda p, d: js.Normal(p["m"], 1), "must return"),
        (lambda p, d: {"z": js.Normal(p["m"], 1)}, "no entry of data named 'z'"),
        (lambda p, d: {"y": p["m"]}, "no distribution for 'y'"),
        (
            lambda p, d: {"y": js.Normal(p["m"] * jnp.ones((2, 1)), 1)},
            r"data\['y'\] has shape \(2,\)",
        ),
    ],
)
def test_a_bad_observe(observe, message):
    with pytest.raises((TypeError, ValueError), match=message):
        js.Model.from_distributions(observe, {"m": js.Free(0)}, {"y": [1, 4]})


def test_toys_where_the_model_is_undefined():
    with pytest.raises(ValueError, match=r"data\['n'\] cannot be drawn"):
        counting().simulate({"s": -9}, 3)
    with pytest.raises(ValueError, match="need 8,000 GB"):
        counting().simulate({"s": 1}, 10**12)
    with pytest.raises(ValueError, match="n is 0"):
        counting().simulate({"s": 1}, 0)


def test_predictions():
    posterior = js.hmc(counting(b=0), seed=0, target_ess=4000)
    predicted = posterior.predict()["n"]
    assert_moments(predicted.reshape(posterior.chains["s"].shape), 5, 10**0.5)
    assert np.array_equal(predicted, posterior.predict()["n"])
    assert not np.array_equal(predicted, posterior.predict(seed=1)["n"])


MASKED = {
    "distributions": lambda y: js.Model.from_distributions(
        lambda p, d: {"y": js.Normal(p["m"] * d["x"], 1)},
        {"m": js.Free(0)},
        {"y": np.ma.masked_invalid(y), "x": y * 0 + 1},
    ),
    "log_prob": lambda y: js.Model(
        lambda p, d: normal(d["y"], p["m"]), {"m": js.Free(0)}, {"y": np.ma.masked_invalid(y)}
    ),
    "where": lambda y: js.Model(
        lambda p, d: -jnp.where(d["ok"], (d["y"] - p["m"]) ** 2, 0).sum() / 2,
        {"m": js.Free(0)},
        {"y": y, "ok": np.isfinite(y)},
    ),
    "nansum": lambda y: js.Model(
        lambda p, d: -jnp.nansum((d["y"] - p["m"]) ** 2) / 2, {"m": js.Free(0)}, {"y": y}
    ),
}


@pytest.mark.parametrize("way", MASKED)
def test_masked_entries_reach_no_gradient(way):
    model = MASKED[way](np.array([1, np.nan, 3]))
    fit = js.fit(model)
    assert (fit.values["m"], fit.errors["m"]) == pytest.approx((2, 0.707107))
    assert_moments(js.hmc(model, seed=0).chains["m"], 2, 0.707107)
    rows = [
        MASKED[way](np.array(y)).data for y in ([1, np.nan, 3], [np.nan, np.nan, 7], [1, 2, 6.0])
    ]
    stacked = {
        key: (np.ma if way in ("distributions", "log_prob") and key == "y" else np).stack(
            [row[key] for row in rows]
        )
        for key in rows[0]
    }
    batch = js.fit_many(model, stacked)
    assert batch.values["m"] == pytest.approx([2, 7, 3])
    assert batch.errors["m"] == pytest.approx(np.array([2, 1, 3]) ** -0.5)


def test_toys_keep_the_mask():
    model = MASKED["distributions"](np.array([1, np.nan, 3]))
    toys = model.simulate({"m": 0}, 5, seed=0)
    assert toys["y"].mask.tolist() == [[False, True, False]] * 5
    assert js.fit_many(model, toys).values["m"] == pytest.approx(toys["y"].mean(axis=1).data)


def measuring(y, **parameters):
    parameters = {"mu": js.Free(0), "t": js.Measured(0, 1)} | parameters
    return js.Model.from_distributions(
        lambda p, d: {"y": js.Normal(p["mu"] + p["t"], 1)}, parameters, {"y": y}
    )


def test_a_shared_constraint_counts_once():
    joint = js.combine({"a": measuring(1.0), "b": measuring(1.0)})
    fit = js.fit(joint)
    assert (fit.values["mu"], fit.errors["mu"]) == pytest.approx((1, 1.224745))
    batch = js.fit_many(joint, joint.simulate({"mu": 1, "t": 0}, COUNT, seed=0))
    assert batch.errors["mu"] == pytest.approx(1.224745, rel=1e-5)
    assert_drawn_from(batch.values["mu"], 1, 1.224745)
    assert js.fit(joint.with_data({"b": {"y": 3}})).values["mu"] == pytest.approx(2)
    assert js.fit_many(joint, {"b": {"y": [3, 5]}}).values["mu"] == pytest.approx([2, 3])


def test_parts_that_only_look_alike_stay_apart():
    def part(slope, **own):
        parameters = own | {"m": js.Normal(0, 1), "x": lambda p: js.Normal(p["m"], 1)}
        return js.Model(
            lambda p, y: normal(y, slope * p["x"]),
            parameters,
            2.0,
            log_prior=lambda p: -(p["m"] ** 2) / 2,
        )

    joint = js.combine({"a": part(1.0), "b": part(2.0), "c": part(2.0, unused=1.0)})
    assert joint.log_likelihood({"m": 0, "x": 3}) == pytest.approx(
        stats.norm.logpdf(2, [3, 6, 6]).sum()
    )
    assert list(js.fit_map(joint).values.values())[:2] == pytest.approx(
        np.linalg.solve([[3, -1], [-1, 10]], [0, 10])
    )


@pytest.mark.parametrize(
    "other", [js.Measured(0, 2), js.Normal(0, 1), 0.0, js.Measured(0, lambda t: js.Normal(t, 2))]
)
def test_shared_parameters_must_be_alike(other):
    with pytest.raises(ValueError, match=r"'t' is Measured\(0, 1\) in 'a' but .* in 'b'"):
        js.combine({"a": measuring(1.0), "b": measuring(1.0, t=other)})


def test_many_like_parts_are_traced_as_one():
    def part(n):
        return js.Model(lambda p, d: poisson(d, p["s"]), {"s": js.Free(1, 0)}, [n, n])

    joint = js.combine({str(n): part(n) for n in range(50)})
    assert js.fit(joint).values["s"] == pytest.approx(24.5)
    assert str(jax.make_jaxpr(joint.log_likelihood)({"s": 1.0})).count("lgamma") == 1
