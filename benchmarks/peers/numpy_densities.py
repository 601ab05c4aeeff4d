"""The problems' `log_density` in NumPy, for rows of points. Each is named after its problem."""

import numpy as np

from benchmarks.worker import Record

_CRAB_BOUNDS = np.array([[0, 0, -1.0], [2e-10, 5, 2]])
_SPECTRUM_BOUNDS = np.array([[0, 0, 0, 0, 5.5, 0.05, 0], [2000, 4, 5, 1000, 7.5, 1, 20]])


def banana(d: Record, x: np.ndarray) -> np.ndarray:
    return -0.5 * (x[:, 0] ** 2 + ((x[:, 1] - x[:, 0] ** 2 + 1) / d["width"]) ** 2)


def crab(d: Record, x: np.ndarray) -> np.ndarray:
    (amplitude, alpha, beta), jacobian = _bounded(x, _CRAB_BOUNDS)
    energy, on, off, a = d["log_energy"], d["n_on"], d["n_off"], d["alpha"]
    shape = np.exp(-(alpha[..., None] + beta[..., None] * energy) * energy)
    s = amplitude * np.einsum("wij,ij->wi", shape, d["weight"]) @ d["response"].T
    c = a * (on + off) - (1 + a) * s
    b = (c + np.sqrt(c**2 + 4 * a * (1 + a) * off * s)) / (2 * a * (1 + a))
    logs = np.log(s + a * b) @ on + np.log(np.where(off > 0, b, 1)) @ off
    return logs - (s + (1 + a) * b).sum(axis=1) + jacobian


def kilpisjarvi_mod(d: Record, x: np.ndarray) -> np.ndarray:
    prior = _normal((x[:, :2] - [d["pmualpha"], d["pmubeta"]]) / [d["psalpha"], d["psbeta"]])
    misfit = _normal(d["y"] - x[:, :1] - x[:, 1:2] * d["x"]) * np.exp(-2 * x[:, 2])
    return prior + misfit + (1 - d["y"].size) * x[:, 2]


def eight_schools(d: Record, x: np.ndarray) -> np.ndarray:
    mu, tau, z = x[:, :1], np.exp(x[:, 1:2]), x[:, 2:]
    prior = _normal(mu / 5) - np.log1p((tau[:, 0] / 5) ** 2) + x[:, 1] + _normal(z)
    return prior + _normal((d["y"] - mu - tau * z) / d["sigma"])


def logistic(d: Record, x: np.ndarray) -> np.ndarray:
    logit = x @ d["X"].T
    return _normal(x / 2.5) + logit @ d["y"] - np.log1p(np.exp(logit)).sum(axis=1)


def low_dim_gauss_mix(d: Record, x: np.ndarray) -> np.ndarray:
    mu = np.stack([x[:, 0], x[:, 0] + np.exp(x[:, 1])], axis=1)
    sigma = np.exp(x[:, 2:4])
    (theta,), jacobian = _bounded(x[:, 4:], np.array([0, 1]))
    shapes = np.exp(-0.5 * ((d["y"] - mu[..., None]) / sigma[..., None]) ** 2)
    density = np.einsum("wk,wkn->wn", np.hstack([theta, 1 - theta]) / sigma, shapes)
    prior = _normal(mu / 2) + _normal(sigma / 2) + 5 * jacobian + x[:, 1:4].sum(axis=1)
    return prior + np.log(density).sum(axis=1)


def spectrum(d: Record, x: np.ndarray) -> np.ndarray:
    values, jacobian = _bounded(x, _SPECTRUM_BOUNDS)
    norm, index, absorption, line, centre, width, background = values
    energy = d["energy"]
    rate = norm * np.exp(-index * np.log(energy) - absorption / energy**3) + background
    rate += 0.02 * line / width * np.exp(-0.5 * ((energy - centre) / width) ** 2)
    return np.log(rate) @ d["counts"] - rate.sum(axis=1) + jacobian


def gp_pois_regr(d: Record, x: np.ndarray) -> np.ndarray:
    rho, alpha = np.exp(x[:, :2]).T[..., None, None]
    covariance = alpha**2 * np.exp(-0.5 * ((d["x"][:, None] - d["x"]) / rho) ** 2)
    # NumPy refuses a whole batch for one matrix. Those that need more jitter are never accepted.
    jitter = np.maximum(1e-10, 1e-13 * alpha**2) * np.eye(11)
    f = np.einsum("wij,wj->wi", np.linalg.cholesky(covariance + jitter), x[:, 2:])
    prior = 25 * x[:, 0] - 4 * rho.ravel() - alpha.ravel() ** 2 / 8 + x[:, 1] + _normal(x[:, 2:])
    return prior + f @ d["k"] - np.exp(f).sum(axis=1)


def _normal(z: np.ndarray) -> np.ndarray:
    return -0.5 * np.einsum("wi,wi->w", z, z)


def _bounded(x: np.ndarray, bounds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A column for each parameter, between its bounds, and the log Jacobian."""
    share = 1 / (1 + np.exp(-x))
    values = bounds[0] + (bounds[1] - bounds[0]) * share
    return values.T[..., None], np.log(share * (1 - share)).sum(axis=1)
