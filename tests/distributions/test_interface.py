"""What holds for all distributions: pytrees, shapes, input types and refusals."""

import os
import subprocess
import sys

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from jaxstat.model import distributions as d

PRIORS = [
    lambda a: d.Uniform(0, a, periodic=True),
    lambda a: d.LogUniform(0.1, a),
    lambda a: d.Normal(0, a),
    lambda a: d.TruncatedNormal(0, a, 0, np.inf),
    d.HalfNormal,
    lambda a: d.LogNormal(0, a),
    d.Exponential,
    lambda a: d.Gamma(a, rate=2),
    lambda a: d.Beta(a, 2),
    d.StudentT,
    lambda a: d.Cauchy(0, a),
    d.HalfCauchy,
]


@pytest.mark.parametrize("make", PRIORS, ids=lambda make: type(make(1)).__name__)
def test_like_priors_stack_and_trace(make):
    priors = [make(2), make(3)]
    stacked = jax.tree.map(lambda *leaves: np.stack(leaves), *priors)
    assert stacked.shape == (2,)
    assert_allclose(np.transpose(stacked.landmarks), [prior.landmarks for prior in priors])

    @jax.jit
    def evaluate(a):
        return make(a).log_prob(0.5), make(a).landmarks

    value, landmarks = jax.device_get(evaluate(np.array([2.0, 3.0, -1.0])))
    assert_array_equal(np.isnan(value), [False, False, True])
    assert_allclose(np.array(landmarks)[:, :2], stacked.landmarks)


def test_constant_ends_stay_floats_under_a_trace():
    def check(prior):
        assert prior.support[0] == 0.0
        assert prior.support[1] == np.inf

    jax.eval_shape(check, d.Gamma(2, rate=1).truncate(-1, np.inf))


@pytest.mark.parametrize("a", [1e-3, 0.1, 1, 1e9])
@pytest.mark.parametrize("b", [1e-3, 1e9])
def test_landmarks_stay_inside_for_extreme_arguments(a, b):
    for prior in (d.Gamma(a, rate=b), d.Beta(a, b), d.StudentT(a, 0, b)):
        assert (np.diff([prior.support[0], *prior.landmarks, prior.support[1]]) > 0).all()


def test_size():
    normal = d.Normal([0, 1], 1, size=(3, 2))
    assert (
        normal.shape == normal.mean.shape == normal.sd.shape == normal.log_prob(0).shape == (3, 2)
    )
    assert len(np.unique(normal.sample(jax.random.key(0), 4).reshape(4, 3, 2))) == 24
    assert repr(normal) == "Normal(mean=[0, 1], sd=1, size=(3, 2))"


@pytest.mark.parametrize(
    "convert",
    [list, pd.Series, lambda x: pd.Series(x, dtype="Float64")]
    + [lambda x, t=t: np.array(x, t) for t in ("u1", ">i4", "f4", ">f8")],
)
def test_input_types_do_not_matter(convert):
    counts = convert([3, 7, 20])
    assert_allclose(np.sum(d.Poisson([4.5, 6.5, 16.5]).log_prob(counts)), -6.470482, atol=1e-6)
    assert_array_equal(
        d.Poisson(counts).log_prob([1, 2, 3]), d.Poisson([3.0, 7, 20]).log_prob([1, 2, 3])
    )


def test_arguments_are_copied():
    mean = np.zeros(2)
    normal = d.Normal(mean, 1)
    mean += 1
    assert_array_equal(normal.mean, 0)


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: d.Uniform(2, 1), ValueError, "low is 2 and high is 1. Pass"),
        (lambda: d.Uniform(0, np.inf), ValueError, "high is inf"),
        (lambda: d.LogUniform(0, 1), ValueError, "low is 0.*positive"),
        (lambda: d.Normal(0, [1, -2]), ValueError, r"sd is -2 at index \[1\]"),
        (lambda: d.Normal(np.nan, 1), ValueError, "mean is nan"),
        (lambda: d.Normal("0", 1), TypeError, "mean is '0'"),
        (lambda: d.Normal([0, 1], [1, 2, 3]), ValueError, r"mean \(2,\), sd \(3,\)"),
        (lambda: d.Normal([0, 1], 1, size=1), ValueError, r"size is \(1,\)"),
        (lambda: d.Normal(0, 1, size=2.5), TypeError, "size is 2.5"),
        (lambda: d.Normal([0, 1], 1).log_prob([1, 2, 3]), ValueError, r"x \(3,\)"),
        (lambda: d.TruncatedNormal(0, 0, 0, 1), ValueError, "scale is 0"),
        (lambda: d.Normal(0, 1).truncate(np.nan, 1), ValueError, "low is nan"),
        (lambda: d.Gamma(1, rate=1, scale=1), TypeError, "exactly one"),
        (lambda: d.Gamma(1, scale=-1), ValueError, "scale is -1"),
        (lambda: d.Binomial(2.5, 0.5), ValueError, "trials is 2.5"),
        (lambda: d.Binomial(2, 1.5), ValueError, "p is 1.5"),
        (lambda: d.Dirichlet(1), ValueError, "Pass a vector"),
        (lambda: d.MultivariateNormal([0, 0], [[1, 2], [2, 1]]), ValueError, "positive definite"),
        (lambda: d.MultivariateNormal([0, 0], [[1, 0], [0.5, 1]]), ValueError, "symmetric"),
        (lambda: d.MultivariateNormal([0, 0], np.eye(3)), ValueError, "2 by 2"),
        (lambda: d.wstat(1, 1, 0, 1), ValueError, "alpha is 0"),
        (lambda: d.wstat(-1, 1, 1, 1), ValueError, "n_on is -1"),
    ],
)
def test_bad_arguments_are_named(make, error, message):
    with pytest.raises(error, match=message):
        make()


def test_building_priors_needs_no_backend_and_no_scipy():
    script = """
import sys, jax
jax.config.update("jax_platforms", "none")  # Any operation would fail.
from jaxstat.model.distributions import *
priors = [Uniform(0, 1), LogUniform(1, 2), Normal(0, 1), HalfNormal(1), LogNormal(0, 1),
          Exponential(1), Gamma(2, scale=1), Beta(1, 2), StudentT(3), Cauchy(0, 1), HalfCauchy(1)]
priors += [prior.truncate(0.5, 1.5) for prior in priors]
for prior in [*priors, Dirichlet([1, 2]), MultivariateNormal([0], [[1]])]:
    prior.shape, prior.support, prior.landmarks, repr(prior)
assert not {"scipy", "jax.scipy.special"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_float32_mode():
    script = """
import math
from jaxstat.model.distributions import *
assert Poisson(0).log_prob(1) == -math.inf
assert abs(Density(lambda x: -x * x / 2, -math.inf, math.inf).sd - 1) < 1e-5
"""
    environment = os.environ | {"JAX_ENABLE_X64": "0"}
    subprocess.run([sys.executable, "-W", "error", "-c", script], check=True, env=environment)
