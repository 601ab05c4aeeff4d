import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxstat as js
from examples import model_selection as example
from tests.support import SIGMAS, model_of, normal

CHANCE = 3.269 / 4.269


@pytest.fixture(scope="module")
def results():
    return {
        name: js.nested(example.gravity(p), seed=0) for name, p in example.GRAVITY_PRIORS.items()
    }


def test_the_choice_of_a_prior(results):
    for result, logz in zip(results.values(), (-3.40120, -2.21683), strict=True):
        assert result.logz == pytest.approx(logz, abs=SIGMAS * result.logz_error)
    models = js.compare_models(results)
    factor, error = models.bayes_factor("known", "anything")
    assert factor == pytest.approx(3.269, abs=SIGMAS * error)
    assert models.log_bayes_factors == {"anything": pytest.approx(-math.log(factor)), "known": 0}
    assert models.probabilities["known"] == pytest.approx(
        CHANCE, abs=SIGMAS * models.probability_errors["known"]
    )
    assert models.probability_errors["known"] == pytest.approx(error / (1 + factor) ** 2)


def test_priors_wash_out_of_parameters_but_not_of_evidences():
    narrow, wide = (
        js.nested(example.gravity(js.Uniform(0, high), 100), seed=0) for high in (30, 3000)
    )
    assert narrow.mean("g") == pytest.approx(wide.mean("g"), abs=SIGMAS * 0.2 * (2 / 1000) ** 0.5)
    factor, error = js.compare_models({1: narrow, 2: wide}).log_bayes_factor(1, 2)
    assert factor == pytest.approx(math.log(100), abs=SIGMAS * error)


def test_prior_odds_and_averages(results):
    models = js.compare_models(results, {"known": 1, "anything": 3.269})
    assert_allclose(
        list(models.probabilities.values()), 0.5, atol=SIGMAS * models.probability_errors["known"]
    )
    average, error = models.posterior, SIGMAS / 1000**0.5
    assert average.mean("g") == pytest.approx((12 + 9.80549) / 2, abs=1.8 * error)
    assert np.array_equal(average.derive(lambda p: p["g"]), average.samples["g"])
    residuals = average.predict()["g"][:, 0] - average.samples["g"]
    assert (residuals.mean(), residuals.std()) == pytest.approx((0, 2), abs=2 * error)


def test_a_fixed_parameter_is_a_spike_in_the_average():
    free = model_of(lambda s, b: normal(3, s + b), s=js.Normal(0, 2), b=js.Normal(0, 1))
    models = js.compare_models(
        {"signal": js.nested(free, seed=0), "none": js.nested(free.fix(s=0), seed=0)}
    )
    assert np.mean(models.posterior.samples["s"] == 0) == pytest.approx(
        models.probabilities["none"], abs=1e-3
    )


def test_other_data_and_bad_input_are_refused(results):
    other = js.nested(example.gravity(js.Uniform(0, 30)).with_data({"g": [11.0]}), seed=0)
    with pytest.raises(ValueError, match="'anything' and 'other' are of different data"):
        js.compare_models(results | {"other": other})
    flat, counted = (js.Measured(2, 1, prior=prior) for prior in (None, js.Uniform(-9, 9)))
    with pytest.raises(ValueError, match="Measured counts as data"):
        js.compare_models({b: js.nested(model_of(normal, x=b), seed=0) for b in (flat, counted)})
    with pytest.raises(TypeError, match="no evidence"):
        js.compare_models(results | {"fit": js.fit(other.model)})
    for prior in ({"known": 1}, [1, -1], [0, 0]):
        with pytest.raises(ValueError, match="prior"):
            js.compare_models(results, prior)


def test_a_random_scan_misses_what_nested_sampling_finds():
    assert_allclose(
        [example.ball_share(size) for size in (5, 10, 20)], [0.164, 2.49e-3, 2.46e-8], 4e-3
    )
    corner, _ = example.random_scan(400, 10_000, np.random.default_rng(0))
    assert (corner.mean(), corner.var()) == pytest.approx((math.sqrt(400 / 3), 1 / 15), abs=0.02)
    _, middle = example.random_scan(20, 500_000, np.random.default_rng(0))
    result = js.nested(example.narrow_peak(), seed=0)
    assert abs(result.logz) < SIGMAS * result.logz_error
    assert np.linalg.norm(result.samples["x"] - 0.5, axis=1).max() < middle.min()
