import itertools

import jax.numpy as jnp
import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxstat as js
from tests.support import model_of, normal

matplotlib.use("agg")
ODD = ["$\\frac$ <b>", "_α β"]


@pytest.fixture(autouse=True)
def render_and_close():
    yield
    for number in plt.get_fignums():
        plt.figure(number).canvas.draw()
    plt.close("all")


@pytest.fixture(scope="module")
def model():
    def observe(p, data):
        return {"$n_$": js.Poisson(1e12 * p[ODD[0]] * data["$x^$"] ** -p[ODD[1]])}

    data = {"$x^$": [1, 2, 3, 4, 5], "$n_$": np.ma.array([44, 9, 99, 4, 0], mask=[0, 0, 1, 0, 0])}
    parameters = {ODD[0]: js.Uniform(0, 2e-10), ODD[1]: js.Uniform(0, 5)}
    return js.Model.from_distributions(observe, parameters, data)


@pytest.fixture(scope="module")
def posterior(model):
    return js.hmc(model, seed=0)


def test_a_fit_with_residuals(model):
    fit = js.fit(model)
    ax = fit.plot(x="$x^$")
    expected = 1e12 * fit.values[ODD[0]] * np.arange(1, 6) ** -fit.values[ODD[1]]
    assert_allclose(ax.lines[0].get_ydata(), expected)
    assert_allclose(ax.lines[1].get_ydata(), [44, 9, np.nan, 4, 0])
    assert ax.figure.axes[1].lines[-1].get_ydata()[-1] == pytest.approx(
        -((2 * expected[-1]) ** 0.5)
    )
    joint = js.fit(js.combine({"$a^$": model, "b": model}))
    assert [ax.get_title() for ax in joint.plot()] == ["$a^$", "b"]
    assert joint.plot(entries="b").get_title() == "b"
    with pytest.raises(ValueError, match="x has 2 values"):
        fit.plot(x=[1, 2])


def test_unbinned_events_are_binned_along_each_axis():
    def observe(p, data):
        return {"xy": js.PoissonProcess(lambda e: p["n"] * 2 * e[0], [0, 0], [1, 1], total=p["n"])}

    events = np.random.default_rng(0).random((300, 2)) ** [0.5, 1]
    fit = js.fit(js.Model.from_distributions(observe, {"n": js.Free(99, low=0)}, {"xy": events}))
    for ax in fit.plot():
        assert [line.get_ydata().sum() for line in ax.lines] == pytest.approx([300, 300], 1e-4)


def test_profiles_and_comparisons_draw_into_the_users_axes(model, posterior):
    results = [js.profile(model, ODD[0]), js.profile(model, tuple(ODD))]
    results += [js.compare(model, names, posterior) for names in (ODD[0], tuple(ODD))]
    for result, ax in zip(results, plt.subplots(2, 2)[1].flat, strict=True):
        assert result.plot(ax=ax) is ax
        assert ax.get_xlabel().startswith(ODD[0]) and "10⁻¹¹" in ax.get_xlabel()
    assert_allclose(results[0].plot().lines[0].get_ydata(), results[0].delta)
    assert len(js.compare(model, None, posterior).plot()) == 2


def test_a_corner_with_overlays_and_truths(model, posterior):
    results = {"_$first^$": posterior, "profile": js.fit(model)}
    axes = js.corner(results, truths={ODD[1]: 2}, levels=0.9)
    texts = [text.get_text() for text in axes[0, 0].get_legend().get_texts()]
    assert texts == [*results, "truth", "contours: 90%"] and axes[0, 1] is None
    marginal, profile, truth = axes[1, 0].lines
    inside = matplotlib.path.Path(marginal.get_xydata()[:-1]).contains_points(
        np.transpose([posterior.samples[name] for name in ODD])
    )
    assert inside.mean() == pytest.approx(0.9, abs=5 * (0.09 / 1000) ** 0.5)
    (expected,) = js.profile(model, tuple(ODD)).contour(level=0.9)
    assert_allclose(np.nanmax(profile.get_xydata(), axis=0), expected.max(axis=0), rtol=0.01)
    assert truth.get_ydata() == [2, 2]
    with pytest.raises(ValueError, match="no parameter 'y'"):
        posterior.plot(truths={"y": 1})


def test_traces_ranks_and_batches(model, posterior):
    traces, ranks = (posterior.plot(kind=kind) for kind in ("trace", "rank"))
    assert_allclose(traces[1].lines[0].get_ydata(), posterior.chains[ODD[1]][0])
    assert len(ranks[0].patches) == 16
    batch = js.fit_many(model, model.simulate(posterior.best, 200, seed=0))
    assert batch.plot(ax=plt.subplots()[1]).shape == (2, 2)


def test_a_nested_run_and_model_probabilities(model):
    results = {
        ODD[0]: js.nested(model, seed=0),
        "fixed": js.nested(model.fix(**{ODD[1]: 2}), seed=0),
    }
    axes = results[ODD[0]].plot(kind="run")
    assert len(axes) == 3 and axes[0].lines[0].get_ydata()[-1] == 1
    models = js.compare_models(results)
    assert [bar.get_width() for bar in models.plot().patches] == list(models.probabilities.values())
    assert models.posterior.plot().shape == (2, 2)


def test_draws_that_span_decades_get_a_logarithmic_axis():
    posterior = js.hmc(model_of(lambda s: 0 * s, s=js.LogUniform(1e-50, 1e-40)), seed=0)
    ((ax,),) = posterior.plot()
    assert ax.get_xscale() == "log" and np.median(ax.lines[0].get_ydata()) > 0.7


def test_densities_respect_bounds_and_periods():
    model = model_of(
        lambda rate, phi: -rate + 20 * jnp.cos(phi - 0.05),
        rate=js.Free(1, low=0),
        phi=js.Uniform(0, 2 * np.pi, periodic=True),
    )
    axes = js.hmc(model, target_ess=10_000, seed=0).plot()
    (x, y), (phi, height) = (axes[i, i].lines[0].get_data() for i in (0, 1))
    assert x[0] == 0 == np.nanmin(axes[1, 0].lines[0].get_xdata())
    assert_allclose(y, np.exp(-x), atol=5 * 2 / 100)
    assert_allclose(height, np.exp(20 * np.cos(phi - 0.05) - 20), atol=5 * 2 / 100)
    assert np.ptp(phi) < 2


def test_labels_of_twelve_parameters_do_not_overlap():
    centres, sds = (
        np.array([4e-11, 58000.123, -1234.5, 0.015] * 3),
        np.array([3e-12, 1e-4, 90, 3e-3] * 3),
    )
    model = model_of(lambda amplitude: normal(amplitude, centres, sds), amplitude=js.Free(centres))
    axes = js.hmc(model, seed=0).plot()
    axes[0, 0].figure.canvas.draw()
    labels = [text for ax in axes[-1] for text in (*ax.get_xticklabels(), ax.xaxis.label)]
    assert all(len(ax.get_xticklabels()) >= 2 for ax in axes[-1])
    boxes = [label.get_window_extent() for label in labels]
    assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))
    assert min(box.y0 for box in boxes) > 0
