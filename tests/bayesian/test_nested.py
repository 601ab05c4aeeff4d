import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

import jaxstat as js
from benchmarks import problems
from samplers.nested import evidence, settling, shrinking
from tests.support import SIGMAS, model_of, normal, poisson, published, two_modes, wall

UNIT = js.Uniform(0, 1)


def checked(model, logz, **options):
    """A run whose two estimates of the evidence are both right."""
    result = js.nested(model, seed=0, progress=False, **options)
    assert result.converged and result.logz_error <= options.get("logz_error", 0.1)
    assert abs(result.logz - logz) <= SIGMAS * result.logz_error + 1e-5
    assert abs(result.run.logz - logz) <= SIGMAS * result.run.logz_error + 1e-3
    return result


def assert_share(holds, expected, ess=1000):
    assert np.mean(holds) == pytest.approx(
        expected, abs=SIGMAS * math.sqrt(expected * (1 - expected) / ess)
    )


def assert_moments(result, name, mean, sd):
    assert_allclose((result.mean(name) - mean) / sd, 0, atol=SIGMAS / 1000**0.5)
    assert_allclose(result.sd(name), sd, rtol=SIGMAS / 1000**0.5)


def test_tiny_and_mixed_scales():
    model = model_of(
        lambda flux, index: poisson(30, 1e12 * flux) + normal(2, index, 0.1),
        flux=js.Uniform(0, 1e-9),
        index=js.Uniform(0, 5),
    )
    assert_moments(checked(model, -math.log(5000)), "flux", 3.1e-11, 5.5678e-12)


def test_a_plateau():
    model = model_of(lambda x, y: jnp.where(x < 0.1, math.log(100), 0.0), x=UNIT, y=UNIT)
    assert_share(checked(model, 2.38876).samples["x"] < 0.1, 0.91743)


def test_a_constant_likelihood():
    assert_moments(checked(model_of(lambda x: 0 * x + 2, x=js.Normal(1, 3)), 2), "x", 1, 3)


def test_an_excluded_region():
    model = model_of(
        lambda x, y: normal(x, 0.05, 0.02) + normal(y, 0.5, 0.02) + wall(x < 0.1), x=UNIT, y=UNIT
    )
    assert checked(model, -0.012497).run.excluded > 0


def test_a_tiny_allowed_region():
    checked(
        model_of(lambda x: wall((x < 0.02).all()), x=js.Uniform(0, 1, size=2)), 2 * math.log(0.02)
    )


def test_nan_in_the_prior_is_shown():
    with pytest.raises(ValueError, match=r"NaN or \+inf at v=-"):
        js.nested(model_of(lambda v: normal(1, 0, jnp.sqrt(v)), v=js.Uniform(-1, 3)))


def test_the_prior_counts_once_and_the_run_is_whole():
    result = checked(model_of(lambda x: normal(2, x), x=js.Normal(0, 1)), -2.26551)
    run = result.run
    assert_moments(result, "x", 1, 0.5**0.5)
    assert_allclose(run.death, stats.norm.logpdf(2, run.points["x"]))
    assert_allclose(result.log_likelihood, stats.norm.logpdf(2, result.samples["x"]))
    assert (run.birth < run.death).all() and np.exp(run.log_weights).sum() == pytest.approx(1)
    assert result.information == pytest.approx(0.596574, abs=SIGMAS * 0.03)
    assert not hasattr(result, "chains") and not hasattr(result, "rhat")


def test_modes_keep_their_weights():
    result = checked(model_of(two_modes, x=js.Uniform(-10, 10)), -math.log(20))
    assert_share(result.samples["x"] > 0, 0.2)
    assert [round(mode.values["x"]) for mode in result.modes] == [-4, 4]
    assert_share(result.modes[1].probability, 0.2)


def test_a_mode_on_a_periodic_seam():
    model = model_of(
        lambda phi: 20 * jnp.cos(phi - 0.05), phi=js.Uniform(0, 2 * np.pi, periodic=True)
    )
    result = checked(model, 17.58961)
    assert result.mean("phi") == pytest.approx(0.05, abs=SIGMAS * 0.23 / 1000**0.5)
    assert len(result.modes) == 1


def test_zero_prior_is_not_zero_likelihood():
    weighted = checked(
        model_of(lambda x, y: jnp.log(x), lambda x, y: wall(y < x), x=UNIT, y=UNIT), -0.405465
    )
    assert weighted.log_prior_norm == pytest.approx(math.log(0.5), abs=SIGMAS * weighted.logz_error)
    checked(model_of(lambda x, y: jnp.log(x) + wall(y < x), x=UNIT, y=UNIT), -1.098612)


def test_a_strong_log_prior():
    model = model_of(
        lambda x: normal(2.02, x, 0.01), lambda x: 7 + normal(x, 2, 0.01), x=js.Uniform(-50, 50)
    )
    result = checked(model, stats.norm.logpdf(2.02, 2, 0.02**0.5 / 10))
    assert result.log_prior_norm == pytest.approx(7 - math.log(100), abs=SIGMAS * result.logz_error)


def test_every_kind_of_prior():
    cov, counts, alpha = np.array([[2, 1], [1, 2]]), np.array([3, 0, 9]), np.array([0.5, 2, 1])
    model = model_of(
        lambda rate, share, far, pair, parts: (
            poisson(7, 4 * rate)
            + js.Binomial(10, share).log_prob(8)
            + normal(30, far)
            + normal(1, pair)
            + counts @ jnp.log(parts)
        ),
        rate=js.Gamma(2, scale=3),
        share=js.Beta(2, 3),
        far=js.Cauchy(0, 1),
        pair=js.MultivariateNormal([0, 0], cov),
        parts=js.Dirichlet(alpha),
    )
    terms = [
        math.log(0.027031),
        stats.betabinom.logpmf(8, 10, 2, 3),
        math.log(special.voigt_profile(30, 1, 1)),
        stats.multivariate_normal.logpdf([1, 1], cov=cov + np.eye(2)),
        (special.gammaln(alpha + counts) - special.gammaln(alpha)).sum()
        + special.gammaln(3.5)
        - special.gammaln(15.5),
    ]
    assert_moments(
        checked(model, sum(terms)),
        "parts",
        *(
            f(alpha + counts)
            for f in (stats.dirichlet.mean, lambda a: stats.dirichlet.var(a) ** 0.5)
        ),
    )


def test_hierarchies_and_their_fixed_members():
    y = np.array([1.0, -0.5, 2.5])
    model = model_of(
        lambda mu, theta: normal(y, theta),
        mu=js.Normal(0, 2),
        theta=lambda p: js.Normal(p["mu"], 1, size=3),
    )
    checked(model, stats.multivariate_normal.logpdf(y, cov=4 + 2 * np.eye(3)))
    given = stats.multivariate_normal.logpdf(y[1:], [2.4, 2.4], 0.8 + 2 * np.eye(2))
    checked(model.fix(**{"theta[0]": 3}), given + stats.norm.logpdf(1, 3))


def test_measurements():
    def model(background):
        return model_of(lambda b: normal(5, b), b=background)

    flat = checked(model(js.Measured(3, 1)), stats.norm.logpdf(5, 3, 2**0.5))
    assert flat.log_likelihood[0] == pytest.approx(
        flat.model.log_likelihood({"b": flat.samples["b"][0]})
    )
    checked(
        model(js.Measured(3, 1, prior=js.Uniform(-10, 10))),
        stats.norm.logpdf(5, 3, 2**0.5) - math.log(20),
    )
    exact = integrate.quad(
        lambda b: stats.norm.pdf(5, b) * stats.gamma.pdf(b, 5, scale=0.5), 0, 20
    )[0]
    assert (
        checked(model(js.Measured(4, lambda b: js.Poisson(2 * b))), math.log(exact)).log_prior_norm
        == 0
    )


def test_likelihoods_with_no_usable_gradient():
    def looped(x):
        return jax.lax.while_loop(
            lambda s: s[0] < 1, lambda s: (s[0] + 1, normal(x, 0.3, 0.05)), (0, 0.0)
        )[1]

    checked(model_of(looped, x=js.Uniform(0, 1, size=3)), 0)
    steps = (np.arange(50) + 0.5) / 50
    stairs = model_of(
        lambda x: normal((jnp.floor(50 * x) + 0.5) / 50, 0.3, 0.03), x=js.Uniform(0, 1, size=2)
    )
    checked(stairs, 2 * math.log(stats.norm.pdf(steps, 0.3, 0.03).mean()))


def test_a_narrow_mode_is_kept_without_a_gradient():
    def modes(x):
        return jax.lax.stop_gradient(jnp.logaddexp(normal(x, -2, 0.5), normal(x, 2, 0.1)))

    assert_share(
        checked(model_of(modes, x=js.Uniform(-5, 5, size=4)), math.log(2e-4)).samples["x[0]"] > 0,
        0.5,
    )


def test_a_staircase():
    model = model_of(lambda x: -2 * jnp.floor(3 * jnp.abs(x)), x=js.Uniform(-5, 5))
    checked(model, math.log(np.exp(-2.0 * np.arange(15)).mean()))


def test_a_ring_is_one_mode():
    model = model_of(lambda x: normal(jnp.linalg.norm(x), 2, 0.02), x=js.Uniform(-3, 3, size=2))
    assert len(checked(model, math.log(4 * math.pi / 36)).modes) == 1


@pytest.mark.parametrize("name", ["eggbox", "shells_10", "spike_slab", "loggamma_10"])
def test_known_evidences(name):
    problem = problems.load(name)
    checked(problem.model(), problem.answer()["logz"])


def test_the_crab_is_curved_as_quadrature_says():
    model = published("crab_evidence").model()
    curved = checked(model, published("crab_evidence").answer()["logz"])
    fit = js.fit(straight := model.fix(beta=0))
    axes = [fit.values[n] + fit.errors[n] * np.linspace(-7, 7, 61) for n in fit.names]
    heights = jax.vmap(
        jax.vmap(lambda a, b: straight.log_likelihood({"amplitude": a, "alpha": b}))
    )(*np.meshgrid(*axes))
    exact = special.logsumexp(heights) + math.log(
        np.prod([a[1] - a[0] for a in axes]) / (2e-10 * 5)
    )
    models = js.compare_models({"log-parabola": curved, "power law": checked(straight, exact)})
    factor, error = models.log_bayes_factor("log-parabola", "power law")
    assert factor == pytest.approx(
        published("crab_evidence").answer()["logz"] - exact, abs=SIGMAS * error
    )


def test_the_energy_of_the_fermi_line():
    answer = published("fermi_line").answer()
    energies = checked(published("fermi_line").model(), answer["logz"]).samples["e_line"]
    for share in (0.1, 0.3, 0.5, 0.7, 0.9):
        assert_share(energies < np.interp(share, answer["cdf"], answer["e_line"]), share)


@pytest.fixture(scope="module")
def simple():
    return model_of(lambda x: normal(x, 0.5, 0.02), x=js.Uniform(0, 1, size=4))


def test_options_and_seeds(simple):
    first, again = checked(simple, 0), js.nested(simple, seed=0)
    assert first.logz == again.logz and np.array_equal(first.samples["x"], again.samples["x"])
    assert js.nested(simple, seed=1).logz != first.logz
    assert checked(simple, 0, logz_error=0.004).run.live > first.run.live
    assert checked(simple, 0, target_ess=20_000).ess["x"].min() >= 20_000
    with pytest.warns(js.JaxstatWarning, match="budget"):
        assert "NOT CONVERGED" in repr(js.nested(simple, max_evaluations=8000, seed=0))


@pytest.mark.parametrize("stage", [shrinking.Shrinking, settling.Settling])
def test_ctrl_c_keeps_what_was_found(simple, monkeypatch, stage):
    def interrupt(self, state):
        raise KeyboardInterrupt

    monkeypatch.setattr(stage, "adapt", interrupt)
    with pytest.warns(js.JaxstatWarning, match="interrupted"):
        result = js.nested(simple, seed=0)
    assert not result.converged and len(result.samples["x"]) and "NOT CONVERGED" in repr(result)


def test_a_sampler_that_is_wrong_is_caught(simple, monkeypatch):
    advance = shrinking.Walkers.advance

    def greedy(self, starts, *arguments, level=-np.inf, power=0.0):
        return advance(self, starts, *arguments, level=level, power=power or 5 / (12.1 - level))

    monkeypatch.setattr(shrinking.Walkers, "advance", greedy)
    with pytest.warns(js.JaxstatWarning, match="rank evenly"):
        js.nested(simple, max_evaluations=2e5, seed=0)


def test_bad_input(simple):
    with pytest.raises(ValueError, match=r"'y' is js\.Free"):
        js.nested(model_of(lambda x, y: x + y, x=UNIT, y=js.Free(0, -1, 1)))
    with pytest.raises(ValueError, match="-inf at nearly all"):
        js.nested(model_of(lambda x: wall(x > 2), x=UNIT), max_evaluations=1e5)
    with pytest.raises(ValueError, match="logz_error is 0"):
        js.nested(simple, logz_error=0)


def test_the_engine_alone():
    result = js.samplers.nested.sample(lambda z: normal(2, z), 3, seed=0)
    assert result.converged and abs(result.logz + 3 * 2.26551) < SIGMAS * result.logz_error


def test_the_count_and_its_error_on_perfect_runs():
    # With ln L = -100 X, Z is 1/100. Each of 50 threads shrinks the volume by uniform factors.
    volumes = np.cumprod(np.random.default_rng(0).random((400, 40, 50)), axis=1)
    pulls = []
    for deaths in -100 * volumes:
        order = np.argsort(deaths, axis=None)
        found = evidence.count(
            np.r_[np.full((1, 50), -np.inf), deaths[:-1]].ravel()[order], deaths.ravel()[order], 0
        )
        pulls.append((found.logz + math.log(100)) / found.error)
    assert np.std(pulls) == pytest.approx(1, abs=SIGMAS / 800**0.5)
    assert abs(np.mean(pulls)) < 0.15 + SIGMAS / 20  # The mean shrinkage leaves ln Z a little high.


@pytest.mark.slow
def test_pulls_on_every_known_evidence():
    pooled = []
    for name in problems.EVIDENCES:
        problem = published(name)
        model, exact = problem.model(), problem.answer()["logz"]
        results = [
            js.nested(model, seed=seed, progress=False)
            for seed in range(5 if "100" in name else 20)
        ]
        misses = np.array([result.logz - exact for result in results])
        assert abs(misses.mean()) < 4 * misses.std(ddof=1) / len(misses) ** 0.5, name
        pooled += list(misses / [result.logz_error for result in results])
    assert 0.6 < np.sqrt(np.mean(np.square(pooled))) < 1.25
