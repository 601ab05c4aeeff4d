"""The sampling problems in PyMC, for nutpie: one function for each, under the problem's name.

Variables have the names of the `js.Model`; those that start with an underscore are not judged.
"""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt

Data = dict[str, np.ndarray]

# The guesses that the JAX peers start from, where they differ from PyMC's own. Some are moved
# off zero, because nutpie refuses a start where any component of the gradient vanishes.
STARTS = {
    "crab": {"amplitude": 3e-11, "alpha": 2.3, "beta": 0.1},
    "kilpisjarvi_mod": {"sigma": 1.0},
    "garch": {"mu": 5.0},
    "diamonds": {"sigma": 1.0},
    "gaussian": {"x": np.ones(100)},
    "low_dim_gauss_mix": {"mu": np.array([-1.0, 1.0]), "sigma": np.ones(2)},
    "field": {"z": np.full((64, 64), 0.01)},
    "gp_pois_regr": {"alpha": 2.0, "z": np.full(11, 0.1)},
    "item_response": {
        "mean": 0.1,
        "spread": np.full(2, 1.1),
        "ability": np.full(100, 0.1),
        "difficulty": np.full(20, 0.05),
    },
    "spectrum": {"norm": 540, "absorption": 1.3, "line": 270, "width": 0.3, "background": 5.4},
}


def _bernoulli_logit(outcome: np.ndarray, logit: pt.TensorVariable) -> None:
    pm.Potential("likelihood", (outcome * logit - pt.softplus(logit)).sum())


def _poisson_log(counts: np.ndarray, log_rate: pt.TensorVariable) -> None:
    pm.Potential("likelihood", (counts * log_rate - pt.exp(log_rate)).sum())


def crab(data: Data) -> None:
    amplitude = pm.Uniform("amplitude", 0, 2e-10)
    alpha, beta = pm.Uniform("alpha", 0, 5), pm.Uniform("beta", -1, 2)
    x, on, off, a = (data[key] for key in ("log_energy", "n_on", "n_off", "alpha"))
    flux = amplitude * (data["weight"] * pt.exp(-(alpha + beta * x) * x)).sum(axis=1)
    s = pt.dot(data["response"], flux)
    c = a * (on + off) - (1 + a) * s
    b = (c + pt.sqrt(c**2 + 4 * a * (1 + a) * off * s)) / (2 * a * (1 + a))
    logs = on * pt.log(s + a * b) + off * pt.log(b + (off == 0))
    pm.Potential("likelihood", (logs - s - (1 + a) * b).sum())


def eight_schools(data: Data) -> None:
    theta = pm.Normal("mu", 0, 5) + pm.HalfCauchy("tau", 5) * pm.Normal("z", shape=8)
    pm.Normal("y", theta, data["sigma"], observed=data["y"])


def kilpisjarvi_mod(data: Data) -> None:
    alpha = pm.Normal("alpha", data["pmualpha"], data["psalpha"])
    beta = pm.Normal("beta", data["pmubeta"], data["psbeta"])
    pm.Normal("y", alpha + beta * data["x"], pm.HalfFlat("sigma"), observed=data["y"])


def garch(data: Data) -> None:
    mu, alpha0, alpha1 = pm.Flat("mu"), pm.HalfFlat("alpha0"), pm.Uniform("alpha1", 0, 1)
    beta1 = pm.Deterministic("beta1", (1 - alpha1) * pm.Uniform("_share", 0, 1))
    pm.Potential("jacobian", pt.log1p(-alpha1))
    first = pt.as_tensor(data["sigma1"] ** 2, dtype="float64")
    later = pytensor.scan(
        lambda shock, variance, beta1: shock + beta1 * variance,
        sequences=alpha0 + alpha1 * (data["y"][:-1] - mu) ** 2,
        outputs_info=first,
        non_sequences=beta1,
        return_updates=False,
    )
    pm.Normal("y", mu, pt.sqrt(pt.concatenate([first[None], later])), observed=data["y"])


def diamonds(data: Data) -> None:
    b, intercept = pm.Normal("b", shape=24), pm.StudentT("Intercept", nu=3, mu=8, sigma=10)
    sigma = pm.HalfStudentT("sigma", nu=3, sigma=10)
    pm.Normal("Y", intercept + pt.dot(data["X"], b), sigma, observed=data["Y"])


def logistic(data: Data) -> None:
    _bernoulli_logit(data["y"], pt.dot(data["X"], pm.Normal("b", 0, 2.5, shape=25)))


def gaussian(data: Data) -> None:
    pm.Normal("x", 0, data["width"], shape=100)


def field(data: Data) -> None:
    z = pm.Normal("z", shape=data["counts"].shape)
    _poisson_log(data["counts"], pt.dot(pt.dot(data["root"], z), data["root"].T))


def gp_pois_regr(data: Data) -> None:
    rho, alpha = pm.Gamma("rho", 25, 4), pm.HalfNormal("alpha", 2)
    distance = (data["x"][:, None] - data["x"]) / rho
    covariance = alpha**2 * pt.exp(-0.5 * distance**2) + 1e-10 * np.eye(11)
    _poisson_log(data["k"], pt.linalg.cholesky(covariance) @ pm.Normal("z", shape=11))


def low_dim_gauss_mix(data: Data) -> None:
    mu = pm.Normal("mu", 0, 2, shape=2, transform=pm.distributions.transforms.ordered)
    sigma, theta = pm.HalfNormal("sigma", 2, shape=2), pm.Beta("theta", 5, 5)
    first, second = (pm.logp(pm.Normal.dist(mu[i], sigma[i]), data["y"]) for i in range(2))
    mixed = pt.logaddexp(pt.log(theta) + first, pt.log1p(-theta) + second)
    pm.Potential("likelihood", mixed.sum())


def item_response(data: Data) -> None:
    mean, spread = pm.Normal("mean", 0, 3), pm.HalfNormal("spread", 2, shape=2)
    ability = pm.Normal("ability", 0, spread[0], shape=100)
    difficulty = pm.Normal("difficulty", mean, spread[1], shape=20)
    _bernoulli_logit(data["correct"], ability[:, None] - difficulty)


def spectrum(data: Data) -> None:
    energy = data["energy"]
    norm, index = pm.Uniform("norm", 0, 2000), pm.Uniform("index", 0, 4)
    absorption, line = pm.Uniform("absorption", 0, 5), pm.Uniform("line", 0, 1000)
    centre, width = pm.Uniform("centre", 5.5, 7.5), pm.Uniform("width", 0.05, 1)
    continuum = norm * pt.exp(-index * np.log(energy) - absorption / energy**3)
    profile = pt.exp(-0.5 * ((energy - centre) / width) ** 2) / width
    rate = continuum + 0.02 * line * profile + pm.Uniform("background", 0, 20)
    pm.Potential("likelihood", (data["counts"] * pt.log(rate) - rate).sum())
