import math

import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize

import jaxstat as js
from tests.support import model_of, normal, poisson, published, two_modes, wall

COVARIANCE = np.array([[1, 0.6, -0.3], [0.6, 1, 0.2], [-0.3, 0.2, 1]])
UNITS, CENTRE = np.array([4e-11, 1, 1e6]), np.array([5, -1, 2])


def threshold(level):
    return -2 * math.log1p(-level)


def distances(curve, centre, covariance):
    offsets = curve - centre
    return np.einsum("ni,ij,nj->n", offsets, np.linalg.inv(covariance), offsets)


@pytest.fixture(scope="module")
def gaussian():
    density = js.MultivariateNormal(CENTRE, COVARIANCE)
    return model_of(
        lambda flux, w: density.log_prob(jnp.append(flux, w) / UNITS),
        flux=js.Free(1e-10),
        w=js.Free(np.array([1, 1e6])),
    )


def test_one_parameter(gaussian):
    found = js.profile(gaussian, "flux")
    z = found.grid / UNITS[0] - CENTRE[0]
    assert found.valid and len(z) == 100 and (np.diff(z) > 0).all() and z[0] < -3 < 3 < z[-1]
    assert_allclose(found.delta, z**2, atol=1e-5)
    assert list(found.nuisances) == ["w"]
    assert_allclose(found.nuisances["w[1]"] / UNITS[2], 2 - 0.3 * z, atol=1e-3)
    assert_allclose(tuple(found.interval()), UNITS[0] * np.array([4, 6]), rtol=1e-5)
    limit = found.interval(level=0.95, kind="upper")
    assert (limit.low, limit.high / UNITS[0]) == (-math.inf, pytest.approx(6.644854, abs=1e-4))
    assert "68.3% two-sided" in repr(found)


def test_a_users_grid_is_kept_and_does_not_limit_the_interval(gaussian):
    found = js.profile(gaussian, "w[0]", [3, 2, 3, 40])
    assert found.grid.tolist() == [3, 2, 3, 40]
    assert_allclose(found.delta, [16, 9, 16, 41**2], atol=1e-5)
    assert_allclose(tuple(found.interval(level=1 - 2e-9)), [-6.997807, 4.997807], atol=1e-4)
    assert len(js.profile(gaussian, "w[0]", 7).grid) == 7


def test_two_parameters(gaussian):
    found = js.profile(gaussian, ("flux", "w[1]"), (30, None))
    covariance, units = COVARIANCE[::2, ::2], UNITS[::2]
    points = np.stack(np.meshgrid(*found.grid, indexing="ij"), axis=-1).reshape(-1, 2) / units
    assert found.delta.shape == found.nuisances["w[0]"].shape == (30, 40)
    assert_allclose(found.delta.ravel(), distances(points, CENTRE[::2], covariance), atol=1e-5)
    for level in (js.ONE_SIGMA, 1 - 1e-7):
        (curve,) = found.contour(level=level)
        assert np.array_equal(curve[0], curve[-1])
        assert_allclose(distances(curve / units, CENTRE[::2], covariance), threshold(level), 1e-3)


def test_several_names(gaussian):
    assert list(js.profile(gaussian, grid=5)) == ["flux", "w[0]", "w[1]"]
    assert list(js.profile(gaussian, "w", 5)) == ["w[0]", "w[1]"]
    found = js.profile(gaussian, ["flux", ("flux", "w[0]")], 5)
    assert found.valid and found["flux", "w[0]"].delta.shape == (5, 5)


def test_derived_quantities(gaussian):
    def total(p):
        return p["flux"] / UNITS[0] + p["w"][0]

    found = js.profile(gaussian, total)
    assert found.names == ("total",)
    assert_allclose(found.delta, (found.grid - 4) ** 2 / 3.2, atol=1e-4)
    assert_allclose(tuple(js.fit(gaussian).interval(total)), 4 + 3.2**0.5 * np.array([-1, 1]), 1e-4)
    (curve,) = js.profile(gaussian, (total, "w[0]"), 6).contour(level=0.9)
    assert_allclose(distances(curve, [4, -1], [[3.2, 1.6], [1.6, 1]]), threshold(0.9), 1e-3)


@pytest.mark.parametrize("centre", [0, 0.5])
def test_a_derived_quantity_with_an_edge(centre):
    model = model_of(lambda x, y: normal(x, centre) + normal(y), x=js.Free(1), y=js.Free(1))
    found = js.profile(model, lambda p: p["x"] ** 2, [-1, 0.01, 1, 9])
    assert_allclose(found.delta, [np.inf, *(np.array([0.1, 1, 3]) - centre) ** 2], atol=1e-4)
    interval = found.interval()
    assert interval.low_at_bound
    assert tuple(interval) == pytest.approx((0, (1 + centre) ** 2), abs=1e-3)


def test_a_best_fit_on_a_bound():
    found = js.profile(model_of(lambda s: poisson(1, s + 3), s=js.Free(1, low=0)), "s")
    assert (found.best, found.grid[0], found.delta[0]) == (0, 0, 0)
    assert tuple(found.interval()) == pytest.approx((0, 0.71331), abs=1e-5)
    assert found.interval().low_at_bound


@pytest.mark.parametrize("low", [0, -math.inf])
def test_a_bound_or_wall_does_not_stall_the_others(low):
    model = model_of(
        lambda x, y: -((x + 1) ** 2) - (y - 2) ** 2 + wall(x >= 0), x=js.Free(1, low), y=js.Free(0)
    )
    found = js.profile(model, ["x", "y"], 12)
    assert_allclose(found["y"].delta, 2 * (found["y"].grid - 2) ** 2, atol=1e-4)
    assert_allclose(found["y"].nuisances["x"], 0, atol=1e-6)
    assert_allclose(found["x"].delta, 2 * (found["x"].grid + 1) ** 2 - 2, atol=1e-4)
    (curve,) = js.profile(model, ("x", "y"), 8).contour()
    x, y = curve[curve[:, 0] > 1e-3].T
    assert curve[:, 0].min() == pytest.approx(0, abs=1e-4)
    assert_allclose(2 * ((x + 1) ** 2 + (y - 2) ** 2 - 1), threshold(js.ONE_SIGMA), 1e-3)


def test_two_modes_give_two_segments():
    found = js.profile(model_of(two_modes, x=js.Uniform(-10, 10)), "x")
    assert found.best == pytest.approx(4)
    assert (np.abs(found.grid - 4) < 0.15).sum() > 8
    assert len(found.interval().segments) == 1
    broad, narrow = 0.5 * math.sqrt(3.841459 - 2 * math.log(2.5)), 0.05 * 1.959964
    expected = [-4 - broad, -4 + broad, 4 - narrow, 4 + narrow]
    assert_allclose(np.ravel(found.interval(level=0.95).segments), expected, atol=1e-4)


def test_many_equal_modes_are_all_in_the_interval():
    model = model_of(lambda x: 30 * jnp.cos(2 * np.pi * x) - 0.001 * x, x=js.Uniform(0.5, 20.5))
    assert len(js.profile(model, "x").interval().segments) == 20


def test_a_mode_on_a_periodic_seam():
    model = model_of(
        lambda phi: 20 * jnp.cos(phi - 0.05), phi=js.Uniform(0, 2 * np.pi, periodic=True)
    )
    for grid in (None, np.linspace(0, 2 * np.pi, 30)):
        found = js.profile(model, "phi", grid)
        assert_allclose(found.delta, 40 * (1 - np.cos(found.grid - 0.05)), atol=1e-5)
        expected = 2 * np.pi + 0.05 - 0.22408, 0.05 + 0.22408
        assert tuple(found.interval()) == pytest.approx(expected, abs=1e-4)


def branches(x, y):
    """Beyond x = 0.9 the branch at y = 3 is lower, though it holds no minimum of its own."""
    first = -0.5 * x**2 - 0.5 * (y / 0.5) ** 2
    second = -0.5 * ((y - 3) / 0.5) ** 2 - 0.3 - 0.13 * x**2 + wall(x > -50)
    return jnp.maximum(first, jnp.where(x > 0.2, second, second - 3e3 * (x - 0.2) ** 2))


def test_the_lowest_branch_is_followed():
    model = model_of(branches, x=js.Uniform(-10, 10), y=js.Uniform(-5, 5))
    found = js.profile(model, "x")
    positive = found.grid[found.grid > 0.2]
    assert found.grid[-1] > 5.5
    assert_allclose(
        found.delta[found.grid > 0.2], np.minimum(positive**2, 0.6 + 0.26 * positive**2), atol=1e-4
    )
    for interval in (found.interval(), js.fit(model).interval("x")):
        assert tuple(interval) == pytest.approx((-1, math.sqrt(0.4 / 0.26)), abs=1e-4)


def test_a_weak_line_matches_a_brute_force_scan():
    x = np.linspace(0, 10, 50)
    y = np.random.default_rng(2).normal(1.2 * np.exp(-0.5 * ((x - 4) / 0.25) ** 2), 1)
    model = model_of(
        lambda height, place: normal(y, height * jnp.exp(-0.5 * ((x - place) / 0.25) ** 2)),
        height=js.Uniform(0, 10),
        place=js.Uniform(0.5, 9.5),
    )
    found = js.profile(model, "height")
    shapes = np.exp(-0.5 * ((x - np.linspace(0.5, 9.5, 5001)[:, None]) / 0.25) ** 2)
    brute = np.array([((y - height * shapes) ** 2).sum(axis=1).min() for height in found.grid])
    assert_allclose(found.delta, brute - brute.min(), atol=1e-3)


def test_a_better_best_fit_is_adopted():
    model = model_of(two_modes, x=js.Uniform(-10, 10))
    found = js.profile(model, "x", np.linspace(-6, 6, 100), start={"x": -4}, starts=1)
    assert found.valid and found.fit.values["x"] == pytest.approx(4)
    assert found.delta.min() > 0


def test_an_interval_far_beyond_the_hessians_and_one_with_no_end():
    far = js.profile(model_of(lambda x: -0.02 * jnp.log1p(x**2), x=js.Free(0.1)), "x")
    assert_allclose(tuple(far.interval()), math.exp(12.5) * np.array([-1, 1]), rtol=1e-3)
    endless = js.profile(model_of(lambda x: -(jnp.tanh(x) ** 2), x=js.Free(0.1)), "x")
    assert np.isfinite(endless.grid).all()
    assert endless.interval().high == pytest.approx(math.atanh(0.5**0.5), abs=1e-4)
    assert tuple(endless.interval(level=0.95)) == (-math.inf, math.inf)
    assert "no upper end" in repr(endless)


@pytest.mark.parametrize(("bend", "width"), [(0, 1e-4), (1, 0.03)])
def test_contours_of_thin_and_bent_regions(bend, width):
    def delta(x, y):
        return x**2 + ((y - x - bend * x**2) / width) ** 2

    model = model_of(lambda x, y: -0.5 * delta(x, y), x=js.Free(0.1), y=js.Free(0.1))
    (curve,) = js.profile(model, ("x", "y")).contour(level=0.95)
    assert_allclose(delta(*curve.T), threshold(0.95), rtol=2e-3)
    assert_allclose(np.abs([curve[:, 0].min(), curve[:, 0].max()]), threshold(0.95) ** 0.5, 0.01)


def test_contours_around_separate_modes():
    model = model_of(lambda x, y: two_modes(x) + normal(y), x=js.Uniform(-10, 10), y=js.Free(0))
    curves = js.profile(model, ("x", "y")).contour(level=0.95)
    assert sorted(round(curve[:, 0].mean()) for curve in curves) == [-4, 4]


def test_a_map_fit_gives_the_profile_of_the_posterior():
    model = model_of(lambda g: normal(12, g, 2), g=js.Normal(9.8, 0.1))
    found = js.profile(js.fit_map(model), "g")
    assert_allclose(found.delta, ((found.grid - 9.805486) / 0.0998752) ** 2, atol=1e-3)


def test_weighted_events_scale_the_profile():
    def observe(p, data):
        def intensity(x):
            return p["n"] * jnp.exp(js.Normal(p["m"], 1).log_prob(x))

        return {"x": js.PoissonProcess(intensity, -50, 50, total=p["n"])}

    parameters, data = {"n": js.Free(5, low=0), "m": js.Free(2)}, js.Events([1, 2, 4], [1, 2, 3])
    found = js.profile(js.Model.from_distributions(observe, parameters, {"x": data}), "m")
    assert_allclose(found.delta, ((found.grid - 17 / 6) / 0.714704) ** 2, atol=1e-3)


def test_the_crab_contours_lie_where_an_independent_minimiser_puts_them():
    model = published("crab").model()
    found = js.profile(model, ("alpha", "beta"))
    for level in (js.ONE_SIGMA, 0.95):
        (curve,) = found.contour(level=level)
        for alpha, beta in curve[:: len(curve) // 8]:
            best = optimize.minimize_scalar(
                lambda a, p={"alpha": alpha, "beta": beta}: (
                    -model.log_likelihood(p | {"amplitude": a * 1e-11})
                ),
                (3, 6),
            )
            assert 2 * (best.fun + found.fit.log_likelihood) == pytest.approx(
                threshold(level), 2e-3
            )


def test_the_crab_contours_agree_with_minuit():
    from iminuit import Minuit

    model = published("crab").model()
    fit = js.fit(model)
    units = np.array([fit.errors[name] for name in fit.names])
    start = np.array([fit.values[name] for name in fit.names]) / units
    minuit = Minuit(
        lambda x: -model.log_likelihood(dict(zip(fit.names, x * units, strict=True))), start
    )
    minuit.errordef, minuit.errors, minuit.tol = Minuit.LIKELIHOOD, 1, 1e-3
    minuit.migrad()
    for pair in ([0, 1], [1, 2]):
        theirs = minuit.mncontour(*pair, cl=0.9, size=16) - start[pair]
        (ours,) = js.profile(fit, tuple(fit.names[i] for i in pair)).contour(level=0.9)
        whiten = np.linalg.inv(
            np.linalg.cholesky(np.array(minuit.covariance)[np.ix_(pair, pair)])
        ).T
        ours, theirs = ((c @ whiten) @ [1, 1j] for c in (ours / units[pair] - start[pair], theirs))
        radii = np.interp(np.angle(theirs), np.angle(ours), np.abs(ours), period=2 * np.pi)
        assert_allclose(radii, np.abs(theirs), rtol=0.01)


@pytest.mark.parametrize(
    ("names", "grid", "message"),
    [
        ("flx", None, "Did you mean 'flux'"),
        (("flux", "flux"), None, "twice"),
        (("flux", "w"), None, "two scalars"),
        (("flux", "w[0]", "w[1]"), None, "pass a list"),
        ([], None, "empty"),
        ("flux", [0, np.nan], "finite"),
        ("flux", 1, "3 or more"),
        (("flux", "w[0]"), [1, 2, 3], "pair"),
        (("flux", "w[0]"), 10**5, "GB"),
        (lambda p: p["w"], None, "one real number"),
        ([lambda p: p["flux"], lambda p: p["w"][0]], None, "Two quantities"),
    ],
)
def test_bad_requests(gaussian, names, grid, message):
    with pytest.raises((ValueError, TypeError), match=message):
        js.profile(gaussian, names, grid)


def test_a_grid_outside_the_bounds_is_refused():
    with pytest.raises(ValueError, match=r"'s' holds -1, outside its bounds"):
        js.profile(model_of(lambda s: poisson(1, s + 3), s=js.Free(1, low=0)), "s", [-1, 1])


def test_an_order_among_the_parameters_pushes_the_others_along():
    y = np.array([1, 0.8, 1.2, 1.1])
    model = model_of(
        lambda a: normal(y, a, 0.3),
        lambda a: wall((jnp.diff(a) > 0).all()),
        a=js.Free(np.arange(4.0)),
    )

    def excess(value):  # The others follow once it passes them.
        return (np.square(y - np.r_[y[0], value, np.maximum(y[2:], value)]).sum() - 0.025) / 0.09

    interval = js.fit(model, starts=8).interval("a[1]", level=0.95)
    assert excess(interval.high) == pytest.approx(3.841459, abs=1e-3) and not interval.high_at_bound


def test_a_curved_wall():
    model = model_of(
        lambda x, r: normal(1, x, 0.5) + normal(0.5, r, 0.5),
        lambda x, r: wall(x**2 + r @ r < 1),
        x=js.Free(0.1),
        r=js.Free(np.full(2, 0.1)),
    )
    x = np.array([0.8, 0.9, 0.97, 0.999])
    found = js.profile(model, "x", [*x, 1.1], starts=1)
    expected = 4 * ((x - 1) ** 2 + (0.5**0.5 - (1 - x**2) ** 0.5) ** 2 - (1.5**0.5 - 1) ** 2)
    assert_allclose(found.delta, [*expected, np.inf], atol=1e-3)


def test_a_piece_behind_a_wall():
    model = model_of(lambda x: normal(x, 2) + wall((x < 1) | (x > 2.5)), x=js.Uniform(0, 6))
    expected = [2 - 1.25**0.5, 1, 2.5, 2 + 1.25**0.5]
    for interval in (js.fit(model).interval("x"), js.profile(model, "x").interval()):
        assert_allclose(np.ravel(interval.segments), expected, atol=1e-4)


def test_a_derived_quantity_that_spans_decades():
    found = js.profile(
        model_of(lambda x: normal(x, -11, 2), x=js.Free(-10)), lambda p: 10 ** p["x"]
    )
    assert_allclose(found.delta, (np.log10(found.grid) + 11) ** 2 / 4, atol=1e-3)
    assert_allclose(np.log10(tuple(found.interval(level=0.95))), [-14.919928, -7.080072], atol=1e-3)


def test_derived_quantities_with_a_pole_or_a_cut():
    model = model_of(lambda x, y: normal(x, 5) + normal(y, 2.5), x=js.Free(1), y=js.Free(1))
    ratio = js.fit(model).interval(lambda p: p["x"] / p["y"], level=math.erf(3 / 2**0.5))
    roots = np.sort(np.roots([2.5**2 - 9, -25, 25 - 9]))  # Fieller's theorem.
    assert_allclose(np.ravel(ratio.segments), [-np.inf, *roots, np.inf], rtol=1e-3)
    angle = js.fit(model).interval(lambda p: jnp.arctan2(p["y"] - 2, -p["x"]))
    half = math.asin(25.25**-0.5)
    ends = [-np.pi, -np.pi + half - math.atan(0.1), np.pi - math.atan(0.1) - half, np.pi]
    assert_allclose(np.ravel(angle.segments), ends, atol=1e-3)
