"""Likelihoods that are not JAX."""

import os
import signal
import threading
import time

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import jaxstat as js
from jaxstat.model.views import unbounded_view
from tests.support import SIGMAS, wall

Y = np.array([0.3, 1.9, 1.1, 0.8])
LOGZ = stats.multivariate_normal(np.zeros(4), np.eye(4) + 4).logpdf(Y)


def log_likelihood(p, data):
    """For one point or many."""
    residuals = np.asarray(data["y"]) - np.asarray(p["mu"])[..., None]
    return -0.5 * (residuals**2 + np.log(2 * np.pi)).sum(axis=-1)


def model_from(function=log_likelihood, vectorised=True, **options):
    wrapped = js.external(function, vectorised=vectorised)
    return js.Model(wrapped, {"mu": js.Normal(0, 2)}, {"y": Y}, **options)


class Rigged:
    """A likelihood that does something once it has seen so many points."""

    def __init__(self):
        self.points, self.largest, self.when, self.action = 0, 0, np.inf, None
        self.model = model_from(self)

    def __call__(self, p, data):
        self.points += len(p["mu"])
        self.largest = max(self.largest, len(p["mu"]))
        if self.points >= self.when:
            self.when = np.inf
            self.action()
        return log_likelihood(p, data)

    def run(self, when=np.inf, action=None):
        self.points, self.when, self.action = 0, when, action
        return js.nested(self.model, seed=0)


@pytest.fixture(scope="module")
def rigged():
    rigged = Rigged()
    rigged.posterior = rigged.run()
    rigged.total = rigged.points
    return rigged


def test_vectorised_function_gives_the_evidence_in_batches(rigged, tmp_path):
    found = rigged.posterior
    assert abs(found.logz - LOGZ) < SIGMAS * found.logz_error
    assert rigged.largest >= 64
    found.save(tmp_path / "run.npz")
    loaded = js.load(tmp_path / "run.npz", model_from(vectorised=False))
    assert js.compare_models({"a": found, "b": loaded}).probabilities["a"] == pytest.approx(0.5)
    with pytest.raises(ValueError, match="log-likelihood"):
        js.load(tmp_path / "run.npz", model_from(lambda p, d: 2 * log_likelihood(p, d)))


@pytest.mark.slow
def test_scalar_function_is_never_called_twice_at_once():
    busy = threading.Lock()

    def legacy(p, data):
        assert busy.acquire(blocking=False)
        time.sleep(0)
        busy.release()
        return log_likelihood(p, data)

    found = js.nested(model_from(legacy, vectorised=False), seed=0)
    assert abs(found.logz - LOGZ) < SIGMAS * found.logz_error


@pytest.mark.parametrize("vectorised", [False, True])
def test_what_the_function_is_given(vectorised):
    seen = []

    def record(p, data):
        seen.append((p, data))
        return p["x"].sum(axis=-1) + p["k"]

    parameters = {"x": js.Uniform(0, 1, size=2), "k": js.Categorical([0.5, 0.5]), "c": np.eye(3)}
    model = js.Model(
        js.external(record, vectorised=vectorised),
        parameters,
        {"n": [2**60 + 1, 2], "more": {"on": [True], "t": 1.5}},
        log_prior=lambda p: wall(p["x"][0] < 0.9),
    )
    view = unbounded_view(model, None)
    rows = np.array([[0, 1, 0], [0, 0, 5], [9, 0, 0], [-1, 0, 1], [-1, 0, 1], [-1, 0, 1.0]])
    seen.clear()
    found = jax.vmap(view.target.log_likelihood, (0, None))(rows, view.target.args)
    expected = np.where([1, 0, 0, 1, 1, 1], view.values(rows).sum(axis=1), -np.inf)
    np.testing.assert_allclose(found, expected)

    # Excluded points and repeats are spared.
    lead, (p, data) = (2,) * vectorised, seen[0]
    assert len(seen) == (1 if vectorised else 2)
    assert [p[name].shape for name in p] == [(*lead, 2), lead, (*lead, 3, 3)]
    assert p["k"].dtype == int and isinstance(p["k"], np.ndarray | np.generic)
    assert data["n"].tolist() == [2**60 + 1, 2] and data["more"]["on"].dtype == bool
    assert data["more"]["t"] == 1.5


def test_derived_models():
    first = model_from(vectorised=False)
    parts = {"a": first, "b": first.with_data({"y": 2 * Y})}
    offset = js.Model(lambda p, _: -jnp.square(p["z"]), {"z": js.Normal(0, 1)})
    joint = js.combine(parts | {"c": offset})
    twice = js.combine({1: joint, 2: joint.with_data({"a": {"y": Y}})}).fix(z=3)
    expected = stats.norm.logpdf([Y, 2 * Y], 0.7).sum() - 9
    assert twice.log_likelihood({"mu": 0.7}) == pytest.approx(2 * expected)
    with pytest.raises(ValueError, match=r"js\.fit needs the gradient.*js\.external.*js\.nested"):
        js.fit(twice)


@pytest.mark.parametrize(
    ("function", "vectorised", "message"),
    [
        (lambda p, d: d["y"] - p["mu"], False, r"scalar, but returned shape \(4,\)"),
        (lambda p, d: np.sum(p["mu"]), True, r"must return shape \(1,\).*returned shape \(\)"),
        (lambda p, d: None, False, "real numbers, but returned None"),
        (lambda p, d: 1j, False, "real numbers"),
        (3, False, "needs a function"),
    ],
)
def test_wrong_functions_are_refused_at_once(function, vectorised, message):
    with pytest.raises((TypeError, ValueError), match=message):
        model_from(function, vectorised)


def test_numpy_likelihood_is_pointed_here():
    with pytest.raises(TypeError, match=r"js\.external"):
        js.Model(log_likelihood, {"mu": js.Normal(0, 2)}, {"y": Y})


def test_exception_arrives_as_itself(rigged, caplog):
    with pytest.raises(ZeroDivisionError) as caught:
        rigged.run(rigged.total // 2, lambda: 1 / 0)
    assert "mu=" in caught.value.__notes__[0] and not caplog.records
    assert rigged.points < 0.6 * rigged.total
    assert rigged.run().logz == rigged.posterior.logz


def test_ctrl_c_returns_the_run_so_far(rigged):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    with pytest.warns(js.JaxstatWarning, match="interrupted"):
        found = rigged.run(rigged.total // 2, lambda: os.kill(os.getpid(), signal.SIGINT))
    assert not found.valid and rigged.points < 0.6 * rigged.total
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
