import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental.ode import odeint
from scipy import optimize, stats

import jaxstat as js
from tests.support import model_of, normal, poisson, two_modes, wall

BOTH_WAYS = pytest.mark.parametrize("starts", [1, "auto"])


def approx(expected, tolerance=1e-5):
    """Relative only: the default absolute tolerance would pass any flux."""
    return pytest.approx(expected, rel=tolerance, abs=0)


@BOTH_WAYS
def test_tiny_and_mixed_scales(starts):
    model = model_of(
        lambda F, index: poisson(30, 1e12 * F), F=js.Free(1e-10), index=js.Measured(2, 0.1)
    )
    fit = js.fit(model, {"index": 2.5}, starts=starts)
    assert fit.valid
    assert fit.values == approx({"F": 3e-11, "index": 2})
    assert fit.errors == approx({"F": 5.4772e-12, "index": 0.1})
    assert tuple(fit.interval("F")) == approx((2.48509e-11, 3.58155e-11))


@pytest.mark.parametrize("start", [0, 1])
def test_scales_that_the_start_does_not_hint_at(start):
    sd = np.array([1e-11, 1, 1e6])
    fit = js.fit(model_of(lambda x: normal(x, 5 * sd, sd), x=js.Free(np.full(3, start))), starts=1)
    assert fit.values["x"] == approx(5 * sd)
    assert fit.errors["x"] == approx(sd)


def test_a_value_far_larger_than_its_error():
    fit = js.fit(model_of(lambda t: normal(t, 1.2e9 + 0.3, 1e-3), t=js.Free(1.2e9)))
    assert fit.values["t"] == pytest.approx(1.2e9 + 0.3, abs=1e-6)
    assert fit.errors["t"] == approx(1e-3)


@pytest.mark.parametrize("prior", [js.Free(1, low=0), js.Uniform(0, 50)])
def test_the_map_has_no_jacobian(prior):
    assert js.fit_map(model_of(lambda rate: poisson(3, rate), rate=prior)).values["rate"] == approx(
        3
    )


def test_fit_ignores_priors_and_says_so():
    model = model_of(lambda x: normal(2, x), x=js.Normal(0, 1))
    fit, mode = js.fit(model), js.fit_map(model)
    assert (fit.values["x"], mode.values["x"], mode.errors["x"]) == approx((2, 1, 0.5**0.5))
    assert mode.log_likelihood == approx(stats.norm.logpdf(1))
    assert mode.log_posterior == approx(2 * stats.norm.logpdf(1))
    assert tuple(mode.interval("x")) == approx((1 - 0.5**0.5, 1 + 0.5**0.5))
    assert "js.Measured" in repr(fit)
    assert "js.Measured" not in repr(mode)


@BOTH_WAYS
def test_a_best_fit_on_a_bound(starts):
    fit = js.fit(model_of(lambda s: poisson(1, s + 3), s=js.Free(2, low=0)), starts=starts)
    assert fit.valid
    assert (fit.values["s"], fit.at_bound["s"]) == (0, True)
    assert np.isnan(fit.errors["s"])
    interval = fit.interval("s")
    assert (interval.low, interval.low_at_bound, interval.high_at_bound) == (0, True, False)
    assert interval.high == approx(0.71331)


def test_no_counts_and_no_background():
    fit = js.fit(model_of(lambda s: poisson(0, s), s=js.Uniform(0, 1e3)))
    assert fit.values["s"] == 0
    assert fit.interval("s", level=0.95, kind="upper").high == approx(2.705543 / 2)


@BOTH_WAYS
@pytest.mark.parametrize("kind", ["bound", "wall", "log_prior"])
def test_a_bound_does_not_stall_the_others(kind, starts):
    model = model_of(
        lambda x, y: -((x + 1) ** 2) - (y - 2) ** 2 + (wall(x >= 0) if kind == "wall" else 0),
        (lambda x, y: wall(x >= 0)) if kind == "log_prior" else None,
        x=js.Free(1, low=0 if kind == "bound" else -np.inf),
        y=js.Free(-30),
    )
    fit = js.fit(model, starts=starts)
    assert fit.valid
    assert (fit.values["x"], fit.at_bound) == (0, {"x": True, "y": False})
    assert (fit.values["y"], fit.errors["y"]) == approx((2, 0.5**0.5))
    assert tuple(fit.interval("y")) == approx((2 - 0.5**0.5, 2 + 0.5**0.5))
    assert tuple(fit.interval("x")) == pytest.approx((0, 1.5**0.5 - 1), abs=1e-5)


@pytest.mark.parametrize(
    ("allowed", "centre", "best"),
    [
        (lambda x, y: x + y < 1, (2, 1), (1, 0)),
        (lambda x, y: x**2 + y**2 < 1, (3, 4), (0.6, 0.8)),
        (lambda x, y: (x - 3) ** 2 + (y - 3) ** 2 > 4, (3.3, 2.6), (4.2, 1.4)),
        (lambda x, y: (x + y < 1) & (x - 2 * y < 1), (4, 0), (1, 0)),
    ],
    ids=["slanted", "convex", "concave", "corner"],
)
def test_walls_of_any_shape(allowed, centre, best):
    model = model_of(
        lambda x, y, z: normal(x, centre[0]) + normal(y, centre[1]) + normal(z, x),
        lambda x, y, z: wall(allowed(x, y)),
        x=js.Free(-0.3),
        y=js.Free(0.2),
        z=js.Free(5),
    )
    fit = js.fit(model, starts=1)
    assert fit.valid
    assert list(fit.values.values()) == pytest.approx([*best, best[0]], abs=0.01)
    assert fit.log_likelihood == pytest.approx(
        model.log_likelihood({"x": best[0], "y": best[1], "z": best[0]}), abs=1e-4
    )
    assert fit.at_bound == {"x": True, "y": True, "z": False}


def test_a_profile_along_a_slanted_wall():
    model = model_of(
        lambda x, y: normal(x, 2) + normal(y, 1),
        lambda x, y: wall(x + y < 1),
        x=js.Free(0),
        y=js.Free(0),
    )
    assert tuple(js.fit(model).interval("x")) == approx((1 - 0.5**0.5, 1 + 0.5**0.5), 1e-3)


def test_an_infinite_gradient_on_a_bound():
    fit = js.fit(
        model_of(lambda v, y: normal(-1, jnp.sqrt(v)) + normal(y, 2), v=js.Free(1, 0), y=js.Free(0))
    )
    assert fit.valid
    assert (fit.values["v"], fit.values["y"]) == pytest.approx((0, 2), abs=1e-5)


def test_an_empty_bin_with_zero_rate():
    model = model_of(lambda s: poisson(np.array([0, 3]), s * np.array([0, 1])), s=js.Free(2, 0))
    assert js.fit(model).values["s"] == approx(3)


def test_counts_that_are_not_integers():
    model = model_of(lambda s, b: poisson(5.5, s + b), s=js.Free(1, 0), b=3.2)
    fit = js.fit(model)
    assert (2 * (fit.log_likelihood - model.log_likelihood({"s": 0}))) ** 0.5 == approx(1.165148)


def test_no_off_counts():
    model = model_of(lambda s: -0.5 * js.wstat(5, 0, 0.2, s), s=js.Free(0, 0))
    fit = js.fit(model, starts=1)
    assert fit.values["s"] == approx(5)
    assert 2 * (fit.log_likelihood - model.log_likelihood({"s": 0})) == approx(17.91759)


def test_large_counts():
    fit = js.fit(model_of(lambda rate: poisson(1e7, rate), rate=js.Free(1, 0)))
    for k, delta in enumerate([0.999789, 3.998314, 8.994312], start=1):
        high = fit.interval("rate", level=stats.chi2.cdf(delta, 1)).high
        assert (high - 1e7) / 1e7**0.5 == approx(k)


@pytest.mark.parametrize("constant", [-4, 1e6, 1e11])
def test_a_constant_does_not_change_the_stopping_rule(constant):
    fit = js.fit(model_of(lambda x: -((x - 3) ** 2) - constant, x=js.Free(1)), starts=1)
    assert (fit.values["x"], fit.errors["x"]) == approx((3, 0.5**0.5))


def test_a_mode_on_a_periodic_seam():
    model = model_of(
        lambda phi: 20 * jnp.cos(phi - 0.05), phi=js.Uniform(0, 2 * np.pi, periodic=True)
    )
    fit = js.fit(model, {"phi": 6}, starts=1)
    assert fit.values["phi"] == pytest.approx(0.05, abs=1e-5)
    assert tuple(fit.interval("phi")) == approx((2 * np.pi + 0.05 - 0.22408, 0.05 + 0.22408), 1e-4)
    assert not js.fit(model).other_minima


def test_a_narrow_better_mode_is_found():
    model = model_of(two_modes, x=js.Uniform(-10, 10))
    fit = js.fit(model)
    assert fit.values["x"] == approx(4)
    (other,) = fit.other_minima
    assert (other.values["x"], other.delta) == approx((-4, 2 * np.log(2.5)), 1e-4)
    assert len(fit.interval("x").segments) == 1
    assert len(fit.interval("x", level=0.95).segments) == 2
    assert js.fit(model, starts=1).values["x"] == approx(-4)


def test_a_start_on_a_saddle():
    fit = js.fit(model_of(lambda a: normal(4, a * a), a=js.Free(0)), starts=1)
    assert abs(fit.values["a"]) == approx(2)


@pytest.mark.parametrize(
    "mean",
    [lambda a, b: a + 3e4 * b, lambda a, b: a * b, lambda a, b: jnp.hypot(a, b)],
    ids=["sum", "product", "ring"],
)
@pytest.mark.parametrize("sd", [1, 1e-4])
def test_a_singular_hessian_names_the_degenerate_parameters(mean, sd):
    model = model_of(
        lambda a, b, c: normal(7, mean(a, b), sd) + normal(c, 1, 2),
        a=js.Free(1),
        b=js.Free(2),
        c=js.Free(0),
    )
    with pytest.warns(js.JaxstatWarning, match="determine 'a', 'b' separately") as caught:
        fit = js.fit(model)
    assert [warning.filename for warning in caught] == [__file__]
    assert not fit.valid
    assert repr(fit).startswith("NOT VALID")
    assert np.isnan([fit.errors["a"], fit.errors["b"]]).all()
    assert fit.errors["c"] == approx(2)


def test_an_unused_parameter():
    with pytest.warns(js.JaxstatWarning, match="determine 'b'"):
        fit = js.fit(model_of(lambda a, b: normal(a), a=js.Free(1), b=js.Free(2)))
    assert tuple(fit.interval("b")) == (-np.inf, np.inf)


@pytest.mark.parametrize(
    "function", [lambda x: -jnp.exp(-x), lambda x: x, lambda x: -jnp.log(x * x + 1e-300)]
)
def test_a_likelihood_with_no_maximum(function):
    with pytest.warns(js.JaxstatWarning):
        assert not js.fit(model_of(function, x=js.Free(1))).valid


@pytest.mark.parametrize("degree", [1, 2])
def test_strong_correlation_is_not_degeneracy(degree):
    rng = np.random.default_rng(0)
    design = np.vander(np.arange(1950.0, 2020), degree + 1)
    y = rng.normal(size=70)
    fit = js.fit(model_of(lambda c: normal(y, design @ c), c=js.Free(np.zeros(degree + 1))))
    inverse = np.linalg.pinv(design, rcond=1e-18)
    assert fit.valid
    assert fit.errors["c"] == approx(np.linalg.norm(inverse, axis=1), 1e-3)
    assert np.abs((fit.values["c"] - inverse @ y) / fit.errors["c"]).max() < 1e-3


def test_a_kink_gives_no_false_precision():
    y = np.random.default_rng(0).laplace(size=101)
    fit = js.fit(model_of(lambda m: -jnp.abs(y - m).sum(), m=js.Free(1)))
    assert fit.valid
    assert fit.values["m"] == pytest.approx(np.median(y), abs=1e-5)
    low, high = fit.interval("m")
    assert 0.9 * min(high - np.median(y), np.median(y) - low) < fit.errors["m"] < high - low


def test_measurements_of_any_kind_and_in_any_units():
    model = model_of(
        lambda a, b, c, e: 0.0,
        a=js.Measured(25, lambda a: js.Poisson(5e12 * a)),
        b=js.Measured(0, lambda b: js.Poisson(b)),
        c=js.Measured([1, 2], 0.5, prior=js.Uniform(0, 1.5)),
        e=js.Measured(30, lambda e: js.Binomial(40, e)),
    )
    fit = js.fit(model)
    assert (fit.values["a"], fit.errors["a"], fit.values["e"]) == approx((5e-12, 1e-12, 0.75))
    assert (fit.values["b"], fit.values["c[1]"]) == (0, 1.5)


def test_fractions_that_sum_to_one():
    counts = np.array([10, 30, 60])
    fit = js.fit(model_of(lambda f: (counts * jnp.log(f)).sum(), f=js.Dirichlet([1, 1, 1])))
    f = counts / 100
    assert fit.values["f"] == approx(f)
    assert fit.covariance == approx((np.diag(f) - np.outer(f, f)) / 100, 1e-4)
    rise = lambda x: stats.binom.logpmf(60, 100, 0.6) - stats.binom.logpmf(60, 100, x) - 0.5  # noqa: E731
    ends = optimize.brentq(rise, 0.1, 0.6), optimize.brentq(rise, 0.6, 0.9)
    assert tuple(fit.interval("f[2]")) == approx(ends)


def test_a_fraction_of_zero():
    fit = js.fit(
        model_of(lambda f: poisson(np.array([0, 5, 5]), 10 * f), f=js.Dirichlet([1, 1, 1]))
    )
    assert fit.at_bound["f"].tolist() == [True, False, False]
    interval = fit.interval("f[0]")
    assert tuple(interval) == pytest.approx((0, 1 - np.exp(-0.05)), abs=1e-5)
    assert interval.low_at_bound


def test_bounds_that_move():
    def build(centre):
        return model_of(
            lambda a, b: normal(a, 3) + normal(b, centre),
            a=js.Uniform(0, 10),
            b=lambda p: js.Uniform(0, p["a"]),
        )

    fit = js.fit(build(1), {"b": 2})
    assert fit.errors == approx({"a": 1, "b": 1})
    assert tuple(fit.interval("b", level=0.5)) == approx((1 - 0.67449, 1.67449))
    fit = js.fit(build(5))
    assert fit.values == approx({"a": 4, "b": 4})
    assert fit.at_bound == {"a": False, "b": True}


@pytest.mark.parametrize("size", [150, 2000])
def test_many_parameters_with_bounds_and_mixed_units(size):
    rng = np.random.default_rng(size)
    units, y = 10.0 ** rng.integers(-9, 9, size), rng.normal(size=size)

    def log_likelihood(x):
        return normal(y, x / units) + normal(jnp.diff(x / units))

    fit = js.fit(model_of(log_likelihood, x=js.Free(np.zeros(size), low=0)))
    design = np.vstack([np.eye(size), np.diff(np.eye(size), axis=0)])
    best = optimize.nnls(design, np.r_[y, np.zeros(size - 1)])[0]
    free = best > 0
    assert fit.valid
    assert fit.values["x"] / units == pytest.approx(best, abs=0.01)
    assert (fit.at_bound["x"] != free).mean() > 0.99
    free = ~fit.at_bound["x"]
    errors = np.linalg.inv(design[:, free].T @ design[:, free]).diagonal() ** 0.5
    assert (fit.errors["x"] / units)[free] == approx(errors)
    name = f"x[{np.argmax(best)}]"
    assert fit.interval(name, level=0.01).high - fit.values[name] == approx(
        0.012533 * fit.errors[name], 0.05
    )


def test_random_bounded_quadratics_reach_the_exact_minimum():
    rng = np.random.default_rng(1)
    data = {"design": np.eye(12, 6), "y": np.zeros(12)}
    model = js.Model(
        lambda p, d: normal(d["y"], d["design"] @ p["x"]), {"x": js.Free(np.zeros(6), -1, 1)}, data
    )
    for _ in range(60):
        units = 10.0 ** rng.uniform(-12, 12, 6)
        design = rng.normal(size=(12, 6)) + 10 ** rng.uniform(-1, 2) * rng.normal(size=(12, 1))
        y = design @ rng.normal(0, 1.5, 6)
        best = optimize.lsq_linear(design, y, (-1, 1), "bvls", 1e-14).x
        scaled = model.with_parameters(x=js.Free(0 * units, -units, units))
        fit = js.fit(scaled.with_data({"design": design / units, "y": y}), starts=1)
        assert fit.valid
        assert fit.values["x"] / units == pytest.approx(best, abs=1e-4)


def test_names_stay_text():
    fit = js.fit(js.Model(lambda p, _: normal(p["<b>$μ 1$"]), {"<b>$μ 1$": js.Free(1)}))
    assert "<b>$μ 1$" in repr(fit)
    assert "&lt;b&gt;$μ 1$" in fit._repr_html_()


@pytest.mark.parametrize("spec", [js.Free(1), js.Free(1, low=0), js.Uniform(0, 1e9)], ids=repr)
def test_a_range_far_wider_than_the_answer_makes_no_false_bound(spec):
    energy = np.geomspace(1, 30, 20)
    counts = np.round(4e3 * energy**-2.5)

    def fit_with(flux):
        return js.fit(
            model_of(lambda F, g: poisson(counts, 1e14 * F * energy**-g), F=flux, g=js.Free(2))
        )

    wide, narrow = fit_with(spec), fit_with(js.Free(4e-11))
    assert not wide.at_bound["F"]
    assert wide.errors == approx(narrow.errors, 1e-4)


def test_intervals_of_a_weak_bump_match_a_grid():
    x, places, heights = np.linspace(0, 10, 40), np.linspace(0, 10, 501), np.linspace(0, 40, 801)
    shapes = np.exp(-0.5 * ((x - places[:, None]) / 0.3) ** 2)
    rates = 20 + heights[:, None, None] * shapes
    model = js.Model(
        lambda p, n: poisson(n, 20 + p["s"] * jnp.exp(-0.5 * ((x - p["m"]) / 0.3) ** 2)),
        {"s": js.Free(1, 0), "m": js.Uniform(0, 10)},
        np.ones(40, int),
    )
    for counts in np.random.default_rng(0).poisson(20, (12, 40)):
        grid = np.log(rates) @ counts - rates.sum(axis=-1)
        delta = 2 * (grid.max() - grid)
        fit = js.fit(model.with_data(counts))
        limit = heights[delta.min(axis=1) < 2.705543].max()
        assert fit.interval("s", level=0.95, kind="upper").high == pytest.approx(limit, abs=0.1)
        for level, height in ((js.ONE_SIGMA, 1), (0.95, 3.841459)):
            allowed = places[delta.min(axis=0) < height]
            assert tuple(fit.interval("m", level=level)) == pytest.approx(
                allowed[[0, -1]], abs=0.04
            )


def test_kinks_along_no_axis():
    x = np.linspace(0, 10, 101)
    y = 1 + 2 * x + np.random.default_rng(1).laplace(size=101)
    fit = js.fit(model_of(lambda a, b: -jnp.abs(y - a - b * x).sum(), a=js.Free(0), b=js.Free(0)))
    low, high = fit.interval("b")
    assert fit.valid
    assert 0.5 < fit.errors["b"] / ((high - low) / 2) < 2


def test_an_ode_in_the_likelihood():
    times = np.linspace(0, 3, 8)

    def log_likelihood(rate):
        return normal(np.exp(-0.7 * times), odeint(lambda y, t: -rate * y, 1.0, times), 0.1)

    fit = js.fit(model_of(log_likelihood, rate=js.Free(1, 0)), starts=1)
    error = 0.1 / np.linalg.norm(times * np.exp(-0.7 * times))
    assert (fit.values["rate"], fit.errors["rate"]) == approx((0.7, error), 1e-3)
