"""Bad input fails at once, with the cause and the remedy."""

import math

import jax.numpy as jnp
import numpy as np
import pytest

import jaxstat as js
from tests.support import model_of, normal, poisson

METHODS = pytest.mark.parametrize("method", [js.fit, js.fit_map, js.hmc])


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda p, d: -((d["y"] - p["mean"]) ** 2), r"scalar.*shape \(3,\).*\.sum\(\)"),
        (lambda p, d: None, "scalar, but returns nothing"),
        (lambda p, d: (p["mean"], 1), "scalar, but returns a tuple"),
        (lambda p, d: p["mean"] > 0, "real scalar"),
        (lambda p, d: np.exp(p["mean"]), "NumPy.*jax.numpy"),
        (lambda p, d: math.exp(p["mean"]), "math module.*jax.numpy"),
        (lambda p, d: p["mean"] if p["mean"] > 0 else 0.0, "`if`.*jnp.where"),
        (lambda p, d: d["y"][d["y"] > 1].sum(), "boolean mask.*jnp.where"),
        (lambda p, d: p["maen"], "'maen'.*Did you mean 'mean'"),
    ],
)
def test_a_function_that_jax_cannot_use(function, message):
    with pytest.raises((TypeError, ValueError), match=message):
        js.Model(function, {"mean": js.Free(0)}, {"y": [1, 2, 3]})


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: (0, 1), "'x' is the tuple.*js.Uniform"),
        (lambda: [0, 1], "'x' is the list"),
        (lambda: "uniform", "'x' is 'uniform'"),
        (lambda: js.Normal, "'x' is <class"),
        (lambda: 3.0, "no free parameter"),
        (lambda: js.Poisson(3), "describes counts"),
        (lambda: js.Uniform(5, 1), "low is 5 and high is 1"),
        (lambda: js.Free(2, 5, 1), "low is 5 and high is 1"),
        (lambda: js.Free(7, 0, 1), "start is 7.*outside its bounds"),
        (lambda: js.Free(np.nan), "start is nan"),
        (lambda: js.Measured(1, 0), "sd is 0"),
        (lambda: js.Measured(1, lambda x: x), "must return a distribution"),
        (lambda: lambda p: 2.0, "must return a distribution"),
        (lambda: lambda p: js.Normal(p["later"], 1), "'later'.*listed before it"),
    ],
)
def test_a_bad_parameter(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        model_of(lambda x, later: normal(x), x=make(), later=1.0)


def test_a_misspelt_name():
    model = js.Model(
        lambda p, d: normal(d["counts"], p["signal"]),
        {"signal": js.Free(np.zeros(2))},
        {"counts": [1, 2]},
    )
    for call in (
        lambda: model.fix(singal=1),
        lambda: model.with_parameters(singal=js.Free(0)),
        lambda: model.log_likelihood({"singal": 1}),
        lambda: js.fit(model, {"singal": 1}),
        lambda: js.hmc(model, start={"singal": 1}),
        lambda: js.fit(model).interval("singal"),
        lambda: js.fit(model).errors["singal"],
    ):
        with pytest.raises(ValueError, match=r"'singal'. Did you mean 'signal'"):
            call()
    with pytest.raises(ValueError, match="Did you mean 'counts'"):
        model.with_data({"count": [1, 2]})
    with pytest.raises(ValueError, match=r"shape is \(2,\)"):
        model.fix(**{"signal[2]": 0})


@pytest.mark.parametrize("y", [[1, np.nan, 3], [1, None, 3]])
def test_nan_in_the_data(y):
    def build(y):
        data = {"unused": [np.nan], "y": y}
        return js.Model(lambda p, d: normal(d["y"], p["m"]), {"m": js.Free(0)}, data)

    with pytest.raises(ValueError, match=r"data\['y'\]\[1\] is NaN.*Remove"):
        build(y)
    model = build([1, 2, 3])
    assert js.fit(model).values["m"] == pytest.approx(2)
    with pytest.raises(ValueError, match=r"data\['y'\]\[1\] is NaN"):
        model.with_data({"y": y})


def test_masked_data_that_bypass_log_prob():
    y = np.ma.array([1, 2, 3], mask=[0, 1, 0])
    with pytest.raises(ValueError, match=r"data\['y'\]\[1\] is NaN or masked"):
        js.Model(lambda p, d: -((d["y"] - p["m"]) ** 2).sum(), {"m": js.Free(0)}, {"y": y})


def test_text_in_the_data():
    with pytest.raises(TypeError, match=r"data\['name'\]\[0\] holds 'Crab'"):
        js.Model(lambda p, d: p["m"], {"m": js.Free(0)}, {"name": ["Crab"]})


@METHODS
def test_a_start_outside_its_bounds(method):
    with pytest.raises(ValueError, match=r"start of 'x' is 7, outside its bounds \[0, 1\]"):
        method(model_of(normal, x=js.Uniform(0, 1)), start={"x": 7})


@METHODS
def test_a_likelihood_that_is_zero_everywhere(method):
    with pytest.raises(ValueError, match=r"-inf everywhere.*start="):
        method(model_of(lambda s: poisson(3, -s), s=js.Uniform(0, 1)))


@METHODS
@pytest.mark.parametrize("spec", [js.Free(1), js.Uniform(0, 2)], ids=["start", "prior"])
def test_a_nan_gradient(method, spec):
    model = model_of(
        lambda a, x: normal(a) + jnp.where(x > 0, -x * x, jnp.sqrt(-x)), a=js.Free(0), x=spec
    )
    with pytest.raises(ValueError, match=r"gradient with respect to 'x' is NaN at a=.*jnp.where"):
        method(model)


@METHODS
def test_nan_at_the_start(method):
    with pytest.raises(ValueError, match="NaN at x=-1"):
        method(model_of(lambda x: jnp.log(x) - x, x=js.Free(-1)))


@METHODS
def test_nan_that_borders_the_answer(method):
    model = model_of(lambda x: normal(x, -1) + jnp.where(x < -0.5, jnp.nan, 0), x=js.Uniform(-3, 9))
    with pytest.raises(ValueError, match=r"NaN at x=-0\.5"):
        method(model)


def test_nan_inside_an_interval():
    fit = js.fit(model_of(lambda x: normal(x) + jnp.where(x < -0.5, jnp.nan, 0), x=js.Free(1)))
    assert fit.interval("x", level=0.2).low == pytest.approx(-0.253347, abs=1e-5)
    with pytest.raises(ValueError, match=r"NaN at x=-0\.5"):
        fit.interval("x")


def test_nan_far_away_is_harmless():
    model = model_of(lambda rate: jnp.log(rate) - rate, rate=js.Uniform(-20, 30))
    assert js.fit(model).values["rate"] == pytest.approx(1)
    posterior = js.hmc(model, seed=0)
    assert posterior.converged
    assert "met NaN far from the bulk" in repr(posterior)


@pytest.mark.parametrize(
    ("method", "option"),
    [
        (js.fit, {"starts": 0}),
        (js.fit, {"start": [1]}),
        (js.hmc, {"target_ess": 0}),
        (js.hmc, {"target_ess": 1e12}),
        (js.hmc, {"max_evaluations": -1}),
        (js.hmc, {"chains": 1}),
        (js.hmc, {"kernel": "mala"}),
        (js.hmc, {"seed": 1.5}),
    ],
)
def test_a_bad_option(method, option):
    with pytest.raises((TypeError, ValueError), match=next(iter(option))):
        method(model_of(normal, x=js.Free(0)), **option)


@pytest.mark.parametrize("option", [{"level": 90}, {"level": 0}, {"kind": "both"}])
def test_a_bad_interval(option):
    with pytest.raises(ValueError, match=next(iter(option))):
        js.fit(model_of(normal, x=js.Free(0))).interval("x", **option)
