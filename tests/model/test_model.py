import gc
import pickle
import weakref

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import jaxstat as js
from tests.support import model_of, normal, poisson

OFFSET = 0.0


def mean_model(y):
    return js.Model(lambda p, d: normal(d["y"], p["m"]), {"m": js.Free(0)}, {"y": y})


@pytest.fixture
def compilations():
    """The programs that JAX compiles from here on."""
    seen = []

    def listen(event, seconds, **_):
        if event.endswith("backend_compile_duration"):
            seen.append(event)

    jax.monitoring.register_event_duration_secs_listener(listen)
    yield seen
    jax.monitoring.unregister_event_duration_listener(listen)


def test_model_copies_its_data():
    y = np.array([1.0, 2, 3])
    old = mean_model(y)
    y += 10
    assert js.fit(old).values["m"] == pytest.approx(2)
    assert js.fit(mean_model(y)).values["m"] == pytest.approx(12)


@pytest.mark.parametrize("wrap", [lambda f: f, jax.jit], ids=["plain", "jitted"])
def test_a_new_model_never_meets_an_old_trace(wrap, monkeypatch):
    y = np.array([1.0, 2, 3])

    def term(total, index):
        return total, OFFSET + index

    @wrap
    def log_likelihood(p, _):
        return normal(y + jax.lax.scan(term, 0.0, jnp.zeros(3))[1], p["m"])

    old = js.Model(log_likelihood, {"m": js.Free(0)})
    y += 4
    monkeypatch.setitem(globals(), "OFFSET", 6.0)
    assert js.fit(js.Model(log_likelihood, {"m": js.Free(0)})).values["m"] == pytest.approx(12)
    assert js.fit(old).values["m"] == pytest.approx(2)


def test_new_numbers_of_the_same_shapes_compile_nothing(compilations):
    def log_likelihood(p, data):
        return normal(data["y"], p["m"] + p["shift"] + p["t"], p["s"])

    def ask(model):
        fit = js.fit(model)
        assert js.hmc(model, seed=0, target_ess=100).converged
        return fit.values["m"], fit.interval("m"), model.log_likelihood(fit.values)

    parameters = {"m": js.Uniform(-50, 50), "s": js.Free(1, 0), "t": js.Measured(0, 1), "shift": 0}
    model = js.Model(log_likelihood, parameters, {"y": [1.0, 2.0, 3.0]})
    ask(model.fix(s=1))
    assert compilations
    compilations.clear()
    other = model.with_data({"y": [11, 12, 13]}).with_parameters(m=js.Uniform(-9, 40), shift=0.5)
    assert ask(other.fix(s=2.5))[0] == pytest.approx(11.5)
    assert not compilations


def test_derived_models_leave_the_old_one_alone():
    model = js.Model(
        lambda p, d: normal(d["y"], p["a"] * d["x"] + p["b"]),
        {"a": js.Free(1), "b": js.Free(0)},
        {"x": [0, 1, 2], "y": [1, 3, 5]},
    )
    assert js.fit(model.with_data({"y": [0, 3, 6]})).values == pytest.approx(
        {"a": 3, "b": 0}, abs=1e-6
    )
    assert js.fit(model.with_data({"x": [0, 1], "y": [4, 5]})).values["b"] == pytest.approx(4)
    assert js.fit(model.fix(b=0)).values == pytest.approx({"a": 2.6, "b": 0})
    assert js.fit(model.with_parameters(a=js.Uniform(0, 1))).values == pytest.approx(
        {"a": 1, "b": 2}
    )
    assert js.fit(model).values == pytest.approx({"a": 2, "b": 1})
    assert model.fix(b=0).with_parameters(b=js.Free(0)).names == ("a", "b")


def test_elements_have_names_and_can_be_fixed():
    centre = np.arange(4.0).reshape(2, 2)
    model = model_of(
        lambda w, a: normal(w, centre) + normal(a, w[1, 0]),
        w=js.Normal(0, 9, size=(2, 2)),
        a=js.Free(1),
    )
    assert model.names == ("w[0,0]", "w[0,1]", "w[1,0]", "w[1,1]", "a")
    fit = js.fit(model.fix(**{"w[1, 0]": 7}))
    assert fit.names == ("w[0,0]", "w[0,1]", "w[1,1]", "a")
    assert fit.values["w"] == pytest.approx(np.array([[0, 1], [7, 3]]), abs=1e-6)
    assert (fit.values["a"], fit.errors["w[1,1]"]) == pytest.approx((7, 1))
    assert np.isnan(fit.errors["w[1,0]"])


@pytest.mark.parametrize(
    "counts",
    [
        [3, 7, 20],
        (3, 7, 20),
        np.array([3, 7, 20], np.uint8),
        np.array([3, 7, 20], ">i4"),
        np.array([3, 7, 20], ">f4"),
        jnp.array([3, 7, 20]),
        pd.Series([3, 7, 20], index=[5, 2, 9]),
        pd.Series([3, 7, 20], dtype="Int64"),
        np.ma.array([3, 7, 20]),
    ],
    ids=lambda counts: f"{type(counts).__name__}-{getattr(counts, 'dtype', '')}",
)
def test_the_type_of_counts_does_not_matter(counts):
    def log_likelihood(p, data):  # The arithmetic would overflow in eight bits.
        return poisson((data["n"] * 100 - 2100) / 100 + 21, p["k"] * data["rate"])

    model = js.Model(log_likelihood, {"k": js.Free(1, 0)}, {"n": counts, "rate": [4.5, 6.5, 16.5]})
    assert model.log_likelihood({"k": 1}) == pytest.approx(-6.470482, abs=1e-6)


def test_tables_and_containers_keep_their_meaning():
    columns = {"z": [1, 2], "a": [0.5, 0.25]}
    record = np.array([(1, 0.5), (2, 0.25)], [("z", ">i2"), ("a", ">f8")])
    for table in (columns, pd.DataFrame(columns), record):
        model = js.Model(
            lambda p, d: p["k"] * next(iter(d.values())).sum() + d["a"][0], {"k": js.Free(1)}, table
        )
        assert model.log_likelihood({"k": 2}) == 6.5
    data = (np.array([5.0, 6.0]), np.array([1, 1]), [[1, 2], [3, 4.5]], [np.ones(2), np.ones(3)])
    model = js.Model(
        lambda p, d: d[0][d[1]].sum() + d[2][1, 1] + d[3][1].sum() + p["k"], {"k": js.Free(1)}, data
    )
    assert model.log_likelihood({"k": 0}) == 19.5


def test_p_keeps_the_order_of_the_parameters():
    model = js.Model(
        lambda p, _: jnp.array(list(p.values())) @ jnp.array([1, 10]),
        {"z": js.Free(0), "a": js.Free(0)},
    )
    assert model.log_likelihood({"a": 2, "z": 1}) == 21


def test_log_likelihood_counts_measurements_and_can_be_differentiated():
    model = model_of(
        lambda s, b, c: poisson(np.array([0, 3]), s * np.array([0, 1])),
        s=js.Free(1, 0),
        b=js.Measured(3, 2),
        c=js.Measured(25, lambda c: js.Poisson(5 * c)),
    )
    extra = stats.norm.logpdf(3, 4, 2) + stats.poisson.logpmf(25, 30)
    point = {"s": 2.0, "b": 4.0, "c": 6.0}
    assert model.log_likelihood(point) == pytest.approx(-1.712318 + extra, abs=1e-6)
    assert model.fix(b=4, c=6).log_likelihood({"s": 2}) == pytest.approx(
        -1.712318 + extra, abs=1e-6
    )
    assert jax.grad(model.log_likelihood)(point)["s"] == pytest.approx(0.5)


def test_results_are_read_only_but_can_be_copied():
    fit = js.fit(model_of(lambda x: normal(x, 1), x=js.Free(np.zeros(2))))
    with pytest.raises(TypeError, match="read-only"):
        fit.values["x"] = 0
    with pytest.raises(ValueError, match="read-only"):
        fit.values["x"][0] = 0
    with pytest.raises(AttributeError, match="read-only"):
        fit.values = {}
    assert pickle.loads(pickle.dumps(fit.values))["x[1]"] == pytest.approx(1)


def test_a_dropped_model_frees_its_compiled_code():
    model = mean_model([1, 2, 3])
    program = weakref.ref(
        next(v for k, v in js.fit(model)._view.target.cache.items() if k != "traced")
    )
    del model
    gc.collect()
    assert program() is None
