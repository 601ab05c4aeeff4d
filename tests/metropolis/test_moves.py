"""Every move, and mixtures and blocks of them, must leave one target as it is."""

import jax.numpy as jnp
import numpy as np
import pytest

import jaxstat as js
from jaxstat import moves
from tests.support import assert_mean, assert_moments, model_of, normal, poisson

# The rate is Gamma(6, rate 3), x is normal about it, and k is independent of both.
ODDS = np.array([0.2, 0.5, 0.3])
MODEL = model_of(
    lambda rate, x, k: poisson(4, 2 * rate) + normal(x, rate, 0.5) + jnp.log(jnp.asarray(ODDS)[k]),
    rate=js.Gamma(2, rate=1),
    x=js.Free(0.0),
    k=js.Categorical(np.ones(3) / 3),
)
SMOOTH = MODEL.fix(k=1)


def assert_target(posterior):
    chains = posterior.chains
    assert_moments(chains["rate"], 2, np.sqrt(6) / 3)
    assert_moments(chains["x"] - chains["rate"], 0, 0.5)
    if "k" in chains:
        assert_mean(chains["k"][..., None] == np.arange(3), ODDS)
    assert posterior.converged


class Scale(moves.Move):
    def propose(self, rng, x, tuning):
        logs = 0.5 * rng.standard_normal(x.shape)
        return x * np.exp(logs), logs.sum(axis=1)


class ScaleWithoutItsRatio(Scale):
    def propose(self, rng, x, tuning):
        return super().propose(rng, x, tuning)[0], 0


EXACT_X = {"x": lambda p: js.Normal(p["rate"], 0.5)}
ALONE = {
    "default": None,
    "walk": moves.RandomWalk(),
    "walk of a given scale": moves.RandomWalk(scale=[0.7, 0.9]),
    "adaptive": moves.Adaptive(),
    "jump": moves.Jump(),
    "stretch": moves.Stretch(),
    "differential evolution": moves.DifferentialEvolution(),
    "slice": moves.Slice(),
    "hamiltonian": moves.Hamiltonian(),
    "hastings": moves.Hastings(
        {"rate": lambda p: js.LogNormal(jnp.log(p["rate"]), 0.4), "x": lambda p: js.Normal(2, 1.2)}
    ),
    "gibbs, with one rough conditional": moves.Gibbs(
        EXACT_X | {"rate": lambda p: js.Normal(0.5 + 0.75 * p["x"], 0.6)}
    ),
    "mixture": [moves.Stretch(weight=3), moves.Slice(weight=0.5), moves.Adaptive()],
    "the user's own, with defaults for the rest": Scale("rate"),
}
BLOCKS = {
    "default": None,
    "discrete and hamiltonian": [moves.Discrete(), moves.Hamiltonian()],
    "three blocks": [moves.Gibbs(EXACT_X), Scale("rate"), moves.Discrete("k")],
    "discrete by gibbs": moves.Gibbs({"k": lambda p: js.Categorical(ODDS)}),
    "continuous moves on a discrete one": moves.DifferentialEvolution(),
}


@pytest.mark.parametrize(
    ("model", "chosen"),
    [pytest.param(SMOOTH, m, id=name) for name, m in ALONE.items()]
    + [pytest.param(MODEL, m, id=f"blocks: {name}") for name, m in BLOCKS.items()],
)
def test_moves_sample_the_target(model, chosen):
    assert_target(js.metropolis(model, moves=chosen, chains=128, seed=1))


def test_a_hastings_move_without_its_ratio_fails():
    posterior = js.metropolis(
        SMOOTH, moves=[ScaleWithoutItsRatio("rate"), moves.Gibbs(EXACT_X)], chains=128, seed=1
    )
    with pytest.raises(AssertionError):
        assert_moments(posterior.chains["rate"], 2, np.sqrt(6) / 3)


def test_an_exact_conditional_is_always_accepted_and_weights_set_the_shares():
    class Counting(moves.Adaptive):
        def propose(self, rng, x, tuning):
            self.calls.append(1)
            return super().propose(rng, x, tuning)

    often, seldom = Counting("rate", weight=4), Counting("rate")
    often.calls, seldom.calls = [], []
    posterior = js.metropolis(
        SMOOTH, moves=[often, seldom, moves.Gibbs(EXACT_X, weight=3)], chains=128, seed=2
    )
    assert list(posterior.acceptance) == ["Counting #1", "Counting #2", "Gibbs"]
    assert posterior.acceptance["Gibbs"] == 1
    total = len(often.calls) + len(seldom.calls)
    assert abs(len(seldom.calls) - total / 5) < 5 * np.sqrt(total * 0.16)


def test_gibbs_on_a_simplex_and_a_hierarchy():
    counts = np.array([7.0, 1, 3])
    model = model_of(
        lambda w, mu, theta: counts @ jnp.log(w) + normal(2.0, theta, 1),
        w=js.Dirichlet(np.ones(3)),
        mu=js.Normal(0, 1),
        theta=lambda p: js.Normal(p["mu"], 1),
    )
    conditionals = {
        "w": lambda p: js.Dirichlet(1 + counts),
        "mu": lambda p: js.Normal(p["theta"] / 2, 0.5**0.5),
        "theta": lambda p: js.Normal((p["mu"] + 2) / 2, 0.5**0.5),
    }
    posterior = js.metropolis(model, moves=moves.Gibbs(conditionals), chains=128, seed=0)
    assert posterior.acceptance == {"Gibbs": 1}
    assert_mean(posterior.chains["w"], (1 + counts) / 14)
    assert_moments(posterior.chains["mu"], 2 / 3, (2 / 3) ** 0.5)


def test_a_move_that_is_never_accepted_is_named():
    with pytest.warns(js.JaxstatWarning, match="stuck.*RandomWalk"):
        js.metropolis(SMOOTH, moves=moves.RandomWalk(scale=1e9), max_evaluations=1e5, seed=0)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: moves.Stretch, "Pass a move"),
        (list, "Pass a move"),
        (lambda: moves.Slice("rat"), "Did you mean 'rate'"),
        (lambda: moves.Slice(0), "parameter's name"),
        (lambda: moves.Slice(weight=0), "weight must be"),
        (lambda: moves.RandomWalk(scale=[1, 2]), "its block has 3"),
        (lambda: moves.RandomWalk(scale=-1), "scale must be positive"),
        (lambda: moves.Discrete("x"), "Categorical"),
        (lambda: moves.Hamiltonian("k"), "continuous"),
        (lambda: moves.Gibbs(lambda p: 1), "needs a dict"),
        (lambda: moves.Gibbs({"x": lambda p: p["rate"]}), "must return a distribution"),
        (lambda: moves.Hastings({"x": lambda p: js.Normal(0, 1, size=2)}), "has shape"),
        (lambda: moves.Hastings({"k": lambda p: js.Normal(p["k"], 1)}), "needs a discrete one"),
        (lambda: type("Odd", (moves.Move,), {"propose": lambda s, r, x, t: x})(), "Odd.propose"),
    ],
)
def test_bad_moves_are_refused(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        js.metropolis(MODEL, moves=make(), seed=0)
