import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import jaxstat as js
from tests.support import SIGMAS, assert_moments

TRUTH = {"n": 50, "m": 1.0}


def bump(events, total=False, sd=1.0, window=(-10, 20)):
    def observe(p, d):
        def intensity(x):
            return p["n"] * jnp.exp(js.Normal(p["m"], sd).log_prob(x))

        return {"x": js.PoissonProcess(intensity, *window, total=p["n"] if total else None)}

    return js.Model.from_distributions(
        observe, {"n": js.Free(3, 0), "m": js.Free(2)}, {"x": events}
    )


@pytest.mark.parametrize("total", [False, True])
def test_weighted_events_get_sandwich_errors(total):
    model = bump(js.Events([1, 2, 4], [1, 2, 3]), total)
    fit = js.fit(model)
    assert fit.values == pytest.approx({"n": 6, "m": 2.833333})
    assert fit.errors == pytest.approx({"n": 3.741657, "m": 0.714704})
    assert tuple(fit.interval("m")) == pytest.approx((2.833333 - 0.714704, 2.833333 + 0.714704))
    batch = js.fit_many(
        model, {"x": js.Events([[1, 2, 4, 99], [2, 3, 5, np.nan]], [[1, 2, 3, 0], [2, 4, 6, 0]])}
    )
    assert batch.errors["n"] == pytest.approx([3.741657, 2 * 3.741657], rel=1e-5)
    assert batch.errors["m"] == pytest.approx(0.714704, rel=1e-5)
    assert batch.interval("m").high == pytest.approx(batch.values["m"] + 0.714704)


def test_padding_changes_nothing():
    plain = js.fit(bump([1, 2, 4]))
    for events in (
        js.Events([np.nan, 1, 2, 1e9, 4], [0, 1, 1, 0, 1]),
        np.ma.masked_invalid([1, 2, np.nan, 4]),
    ):
        fit = js.fit(bump(events))
        assert fit.log_likelihood == pytest.approx(plain.log_likelihood)
        assert fit.errors == pytest.approx({"n": 3**0.5, "m": 3**-0.5})


def test_no_events():
    fit = js.fit(bump([]))
    assert (fit.valid, fit.values["n"]) == (True, 0)


def test_an_event_outside_the_window():
    with pytest.raises(ValueError, match=r"data\['x'\]\[1\] is 25.0, outside the window"):
        bump([1.0, 25.0])
    with pytest.raises(ValueError, match=r"datasets\['x'\]\[1, 0\] is -11.0, outside"):
        js.fit_many(bump([1.0, 2.0]), {"x": js.Events([[1, 2], [-11, 2]], np.ones((2, 2)))})


def test_toys_vary_in_number_and_lose_no_event():
    model = bump([1, 2, 4])
    toys = model.simulate(TRUTH, 20_000, seed=0)["x"]
    sizes = toys.weights.sum(axis=1)
    assert_moments(sizes.reshape(4, -1), 50, 50**0.5)
    assert stats.kstest(toys.values[toys.weights], stats.norm(1).cdf).pvalue > 1e-5
    batch = js.fit_many(model, {"x": toys})
    assert batch.values["n"] == pytest.approx(sizes)
    assert batch.errors["m"] == pytest.approx(sizes**-0.5, rel=1e-4)


def test_toys_with_no_events_are_valid():
    model = bump([1, 2, 4])
    toys = model.simulate(TRUTH | {"n": 1}, 200, seed=0)
    assert js.fit_many(model, toys).values["n"] == pytest.approx(toys["x"].weights.sum(axis=1))


def test_asimov_events_give_the_truth_and_the_expected_errors():
    model = bump([1, 2, 4])
    fit = js.fit(model.with_data(model.asimov(TRUTH)))
    assert fit.values == pytest.approx(TRUTH)
    assert fit.errors == pytest.approx({"n": 50**0.5, "m": 50**-0.5}, rel=1e-5)


def test_quadrature_is_refined_for_a_narrow_line():
    events = np.random.default_rng(0).normal(2, 0.02, 100)
    model = bump(events, sd=0.02)
    assert js.fit(model).values == pytest.approx({"n": 100, "m": events.mean()}, rel=1e-5)
    assert js.fit_many(model, {"x": events[None]}).values["n"] == pytest.approx(100, rel=1e-5)
    assert_moments(js.hmc(model, seed=0).chains["n"], 101, 101**0.5)


@pytest.mark.parametrize("style", ["one event", "all events"])
def test_two_dimensions(style):
    def observe(p, d):
        def intensity(x):
            a, b = (x[0], x[1]) if style == "one event" else (x[:, 0], x[:, 1])
            return p["n"] * jnp.exp(js.Normal(p["m"], 0.3).log_prob(a)) * 2 * b

        return {"x": js.PoissonProcess(intensity, [-5, 0], [5, 1])}

    model = js.Model.from_distributions(
        observe, {"n": js.Free(3, 0), "m": js.Free(0)}, {"x": [[1, 0.5], [0, 0.2]]}
    )
    assert js.fit(model).values == pytest.approx({"n": 2, "m": 0.5}, rel=1e-4)
    toys = model.simulate(TRUTH, 4000, seed=0)["x"]
    events = toys.values[toys.weights]
    assert abs(len(events) - 200_000) < SIGMAS * 200_000**0.5
    assert stats.kstest(events[:, 0], stats.norm(1, 0.3).cdf).pvalue > 1e-5
    assert stats.kstest(events[:, 1], stats.beta(2, 1).cdf).pvalue > 1e-5


def test_predicted_events():
    posterior = js.hmc(bump([1, 2, 4], total=True).fix(m=2), seed=0)
    sizes = posterior.predict()["x"].weights.sum(axis=1)
    assert_moments(sizes.reshape(posterior.chains["n"].shape), 4, 8**0.5)


@pytest.mark.parametrize("shifted", [False, True], ids=["fixed events", "events that move"])
def test_very_many_events(shifted):
    rng = np.random.default_rng(0)
    x, weights = rng.normal(1, 1, 100_003), rng.integers(2, size=100_003)

    def log_likelihood(p, events):
        def intensity(x):
            return p["n"] * jnp.exp(js.Normal(0 if shifted else p["m"], 1).log_prob(x))

        moved = js.Events.unweighted(events.values - p["m"], events.weights) if shifted else events
        return js.PoissonProcess(intensity, -np.inf, np.inf, total=p["n"]).log_prob(moved)

    fit = js.fit(
        js.Model(log_likelihood, {"n": js.Free(10, 0), "m": js.Free(0)}, js.Events(x, weights)),
        starts=1,
    )
    count = weights.sum()
    assert fit.values == pytest.approx({"n": count, "m": np.average(x, weights=weights)})
    assert fit.errors == pytest.approx({"n": count**0.5, "m": count**-0.5}, rel=1e-5)


def test_a_line_between_all_nodes_is_an_error():
    def build(total):
        def observe(p, d):
            def intensity(x):
                return p["n"] * jnp.exp(js.Normal(3.3, 1e-6).log_prob(x)) + 7

            return {"x": js.PoissonProcess(intensity, 0, 10, total=p["n"] + 70 if total else None)}

        return js.Model.from_distributions(observe, {"n": js.Uniform(0, 1000)}, {"x": [3.3, 5]})

    with pytest.raises(ValueError, match="too sharp"):
        js.fit(build(total=False))
    with pytest.raises(ValueError, match="its total is 100"):
        build(total=True).simulate({"n": 30}, 1)
