"""`js.metropolis` on its default settings."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special, stats

import jaxstat as js
from samplers import metropolis
from tests.support import (
    assert_mean,
    assert_moments,
    model_of,
    normal,
    poisson,
    published,
    two_modes,
    wall,
)

U = js.Uniform
TWO_MODES = model_of(two_modes, x=U(-10, 10))


def sampled(model, **options):
    posterior = js.metropolis(model, **{"seed": 0} | options)
    assert posterior.converged
    return posterior


def test_tiny_and_mixed_scales():
    model = model_of(
        lambda flux, index: poisson(30, 1e12 * flux) + normal(2.0, index, 0.1),
        flux=js.Free(1e-10, low=0),
        index=js.Free(2.5),
    )
    chains = sampled(model).chains
    assert_moments(chains["flux"], 3.1e-11, 5.5678e-12)
    assert_moments(chains["index"], 2, 0.1)


@pytest.mark.parametrize("sds", [[1e-11, 1, 1e6], [1e-11], [1e6]])
def test_no_parameter_is_frozen(sds):
    model = model_of(lambda x: normal(x, 0, np.array(sds)), x=js.Free(np.zeros(len(sds))))
    assert_moments(sampled(model).chains["x"], 0, np.array(sds))


def test_an_excluded_region():
    model = model_of(
        lambda x, y: normal(x, 0.05, 0.02) + normal(y, 0.5, 0.02) + wall(x < 0.1),
        x=U(0, 1),
        y=U(0, 1),
    )
    assert_moments(sampled(model).chains["x"], 0.05, stats.truncnorm(-2.5, 2.5, scale=0.02).std())


def test_a_plateau():
    model = model_of(lambda x, y: jnp.where(x < 0.1, np.log(100), 0), x=U(0, 1), y=U(0, 1))
    assert_mean(sampled(model).chains["x"] < 0.1, 0.91743)


def test_a_narrow_staircase_with_no_gradient():
    model = model_of(lambda x: -(jnp.round(100 * x) ** 2).sum() / 8, x=U(-10, 10, size=4))
    assert_moments(sampled(model).chains["x"], 0, np.sqrt(4 + 1 / 12) / 100)


@pytest.mark.parametrize("seed", range(3))
def test_two_modes_get_their_weights(seed):
    assert_mean(sampled(TWO_MODES, seed=seed).chains["x"] > 0, 0.2)


def halves(x, sds=(0.5, 0.05)):
    """Two modes, the basin of each being half the prior. The upper holds a fifth of the mass."""
    lower, upper = np.log(0.8) + normal(x, -4, sds[0]), np.log(0.2) + normal(x, 4, sds[1])
    return jnp.where(x[0] < 0, lower, upper)


def box(size):
    return U(-10, 10, size=size)


HIERARCHY = {
    "mu": js.Normal(0, 5),
    "tau": js.HalfCauchy(5),
    "t": lambda p: js.Normal(p["mu"], p["tau"], size=3),
}
HIDDEN_MODES = {
    "steep, in many dimensions": lambda: model_of(lambda x: halves(x, (0.01, 1)), x=box(12)),
    "in steps": lambda: model_of(lambda x: halves(jnp.round(200 * x) / 200), x=box(3)),
    "beside switches": lambda: model_of(
        lambda x, z: halves(x) + 0.3 * z.sum(), x=box(3), z=js.Categorical([0.5, 0.5], size=4)
    ),
    "beside a hierarchy": lambda: model_of(
        lambda x, mu, tau, t: halves(x) + normal(np.array([28, 8, -3.0]), t, 0.5),
        x=box(2),
        **HIERARCHY,
    ),
}


@pytest.mark.parametrize("kind", HIDDEN_MODES)
def test_modes_that_tempering_would_lose(kind):
    model = HIDDEN_MODES[kind]()
    for seed in range(2):
        assert_mean(sampled(model, seed=seed).chains["x"][..., 0] > 0, 0.2)


def test_a_fit_finds_the_steep_mode_too():
    assert js.fit(HIDDEN_MODES["steep, in many dimensions"]()).values["x"] == pytest.approx(-4)


def test_a_halo_that_has_no_peak():
    model = model_of(lambda x: jnp.logaddexp(normal(x), normal(x, 0, 0.02)), x=box(6))
    assert_mean(np.linalg.norm(sampled(model).chains["x"], axis=2) < 0.13, 0.5)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_a_funnel_written_in_the_likelihood(seed):
    model = model_of(
        lambda v, x: normal(x, 0, jnp.exp(v / 2)), v=js.Normal(0, 3), x=js.Free(np.zeros(9))
    )
    assert_mean(sampled(model, seed=seed).chains["v"] < -4.935, 0.05)


def test_labels_that_switch_together():
    y = np.random.default_rng(0).normal(np.repeat([-3, 3], 4), 0.5)
    model = model_of(
        lambda m, z: normal(y, m[z], 0.5),
        m=js.Normal(0, 5, size=2),
        z=js.Categorical([0.5, 0.5], size=8),
    )
    assert_mean(sampled(model).chains["z"][..., 0], 0.5)


def test_moves_that_cannot_weigh_the_modes_do_not_converge():
    with pytest.warns(js.JaxstatWarning, match="Jump"):
        js.metropolis(TWO_MODES, moves=js.moves.RandomWalk(scale=0.1), max_evaluations=3e5, seed=0)


@pytest.mark.parametrize(
    "moves",
    [
        None,
        js.moves.RandomWalk(scale=0.5),
        js.moves.Hastings({"phi": lambda p: js.Normal(p["phi"], 0.5)}),
    ],
)
def test_a_mode_on_a_periodic_seam(moves):
    model = model_of(lambda phi: 20 * jnp.cos(phi - 0.05), phi=U(0, 2 * np.pi, periodic=True))
    offsets = sampled(model, moves=moves).chains["phi"] - 0.05
    assert_mean(np.sin(offsets), 0)
    assert_mean(np.cos(offsets), special.i1e(20) / special.i0e(20))


def test_a_region_in_two_pieces():
    model = model_of(lambda x: jnp.logaddexp(normal(x, -3, 0.5), normal(x, 3, 0.5)), x=U(-10, 10))
    posterior = sampled(model, target_ess=10_000)
    error = 0.5 * np.sqrt(0.05 * 0.95 / (posterior.ess["x"] / 2)) / stats.norm.pdf(1.645)
    ends = np.ravel(posterior.interval("x", level=0.9, kind="hpd").segments)
    assert ends == pytest.approx([-3.822427, -2.177573, 2.177573, 3.822427], abs=5 * error)


def test_a_curved_posterior():
    model = model_of(lambda x, y: normal(x) + normal(y, x**2, 0.1), x=js.Free(0.0), y=js.Free(0.0))
    assert_moments(sampled(model).chains["x"], 0, 1)


def test_a_change_point_matches_the_exact_sum():
    years = np.arange(60)
    counts = np.random.default_rng(1).poisson(np.where(years < 25, 3, 1.5))
    model = model_of(
        lambda k, early, late: poisson(counts, jnp.where(years < k, early, late)),
        k=js.Categorical(np.ones(60) / 60),
        early=js.Exponential(0.5),
        late=js.Exponential(0.5),
    )
    before = np.r_[0, counts.cumsum()[:-1]]
    parts = (before + 1, years + 0.5), (counts.sum() - before + 1, 60.5 - years)
    exact = special.softmax(sum(special.gammaln(a) - a * np.log(b) for a, b in parts))
    chains = sampled(model).chains
    assert_mean(chains["k"][..., None] == years[exact > 0.02], exact[exact > 0.02])
    assert_mean(chains["k"], exact @ years)
    assert_mean(chains["early"], exact @ np.divide(*parts[0]))


def test_labels_some_of_which_are_certain():
    y, means = np.array([-9, -0.3, 0.2, 0.8, 9.0]), jnp.array([-1.0, 1.0])
    model = model_of(lambda z: normal(y, means[z], 0.8), z=js.Categorical([0.5, 0.5], size=5))
    z = sampled(model).chains["z"]
    assert_mean(z[..., 1:4], special.expit(2 * y[1:4] / 0.64))
    assert (z[..., [0, 4]] == [0, 1]).all()


@pytest.mark.parametrize("vectorised", [False, True])
def test_a_numpy_likelihood(vectorised):
    def log_likelihood(p, data):
        return np.logaddexp(
            np.log(0.8) + stats.norm._logpdf((p["x"] + 4) / 0.5) - np.log(0.5),
            np.log(0.2) + stats.norm._logpdf((p["x"] - 4) / 0.05) - np.log(0.05),
        )

    model = js.Model(js.external(log_likelihood, vectorised=vectorised), {"x": U(-10, 10)})
    assert_mean(sampled(model).chains["x"] > 0, 0.2)
    for ask in (js.hmc, lambda model: js.metropolis(model, moves=js.moves.Hamiltonian())):
        with pytest.raises(ValueError, match=r"js\.external"):
            ask(model)


@pytest.mark.parametrize(
    "name",
    ["eight_schools", "kilpisjarvi_mod"]
    + [
        pytest.param(n, marks=pytest.mark.slow)
        for n in ("garch", "gp_pois_regr", "low_dim_gauss_mix")
    ],
)
def test_reference_posteriors(name):
    problem = published(name)
    posterior = sampled(problem.model())
    assert problem.miss(posterior.chains, min(map(np.min, posterior.ess.values()))) is None


def test_a_hierarchy_that_the_data_rule():
    y = np.array([-1.0, 0.3, 2.0, 0.9])
    model = model_of(
        lambda mu, theta: normal(y, theta, 1e-3),
        mu=js.Normal(0, 10),
        theta=lambda p: js.Normal(p["mu"], 1, size=4),
    )
    assert_moments(sampled(model).chains["mu"], y.sum() / 4.01, 4.01**-0.5)


def test_random_gaussians():
    model = js.Model(
        lambda p, d: normal(d["whitener"] @ (p["x"] - d["mean"])),
        {"x": js.Free(np.ones(4))},
        {"whitener": np.eye(4), "mean": np.zeros(4)},
    )
    rng = np.random.default_rng(0)
    for seed in range(6):
        root = rng.normal(size=(4, 4)) * 10.0 ** rng.uniform(-6, 6, (4, 1))
        mean = root @ rng.normal(0, 30, 4)
        data = {"whitener": np.linalg.inv(root), "mean": mean}
        x = sampled(model.with_data(data), seed=seed).chains["x"]
        assert_moments((x - mean) @ data["whitener"].T, 0, 1)


@pytest.mark.parametrize("log_likelihood", [lambda x, y: normal(x), lambda x, y: normal(x + y)])
def test_an_improper_posterior_does_not_converge(log_likelihood):
    with pytest.warns(js.JaxstatWarning, match="improper"):
        js.metropolis(model_of(log_likelihood, x=js.Free(0.0), y=js.Free(0.0)), seed=0)


def test_nan_is_an_error_beside_the_bulk_and_is_counted_far_from_it():
    model = js.Model(lambda p, d: normal(jnp.sqrt(p["v"]), d, 0.3), {"v": U(-1, 30)}, 0.2)
    with pytest.raises(ValueError, match="NaN at v=-"):
        js.metropolis(model, seed=0)
    assert "met NaN" in str(sampled(model.with_data(4.0)))
    with pytest.raises(ValueError, match=r"NaN at v=-0\.5"):
        js.metropolis(model.with_data(4.0), start={"v": -0.5}, seed=0)
    with pytest.raises(ValueError, match="-inf everywhere"):
        js.metropolis(model_of(lambda x: wall(x > 2), x=U(0, 1)), seed=0)


def test_options_change_what_they_should(tmp_path):
    first = sampled(TWO_MODES)
    assert np.array_equal(first.samples["x"], sampled(TWO_MODES, seed=first.seed).samples["x"])
    assert first.mean("x") != sampled(TWO_MODES, seed=jax.random.key(5)).mean("x")
    assert first.ess["x"] < 30_000 <= sampled(TWO_MODES, target_ess=30_000).ess["x"]
    for chains in (4, 128):
        posterior = sampled(TWO_MODES, chains=chains)
        assert len(posterior.chains["x"]) == chains
        assert_mean(posterior.chains["x"] > 0, 0.2)
    with pytest.warns(js.JaxstatWarning, match="max_evaluations"):
        short = js.metropolis(TWO_MODES, target_ess=1e5, max_evaluations=2e4, seed=0)
    assert short.num_evaluations < 2.2e4
    for name in ("chains", "target_ess", "max_evaluations"):
        with pytest.raises(ValueError, match=name):
            js.metropolis(TWO_MODES, **{name: -1})
    first.save(tmp_path / "run.npz")
    assert str(js.load(tmp_path / "run.npz", TWO_MODES)) == str(first)


def test_the_engine_alone_and_ctrl_c():
    def log_density(x):
        return normal(x, jnp.array([1.0, 2.0]), 3.0)

    run = metropolis.sample(log_density, [0.0, 0.0], moves=metropolis.moves.Slice([0]), seed=0)
    assert run.converged
    assert_moments(run.draws, [1, 2], 3)

    def press(verdict):
        if verdict.progress > 0.3:
            raise KeyboardInterrupt

    run = metropolis.sample(log_density, [0.0, 0.0], target_ess=1e6, seed=0, on_block=press)
    assert not run.converged
    assert_moments(run.draws, [1, 2], 3)
