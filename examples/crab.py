"""Fit the Crab Nebula's gamma-ray spectrum, then sample its posterior.

    python examples/crab.py path/to/crab_spectra.npz [--joint]

The spectrum is a log-parabola, folded through each telescope's response and compared with ON and
OFF counts. By default the four H.E.S.S. runs are used; `--joint` takes all ten datasets.

The data are not part of jaxstat. They come from Nigro et al. 2019, A&A 625, A10, and the
Fermi-LAT, MAGIC, VERITAS, FACT and H.E.S.S. collaborations (HESS DL3 DR1, 2018), by way of
https://github.com/gammapy/gammapy-data (Gammapy Coordination Committee, CC BY-NC-SA 4.0). They are
for testing software, not for new claims; use the joint set only to reproduce that paper.
"""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

import jaxstat as js

HESS = ("hess_23523", "hess_23526", "hess_23559", "hess_23592")
JOINT = (
    "fermi_0",
    "magic_5029747",
    "magic_5029748",
    "veritas_54809",
    "veritas_57993",
    "fact_stacked",
    *HESS,
)


def load(path: str | Path, names: Sequence[str]) -> dict[str, np.ndarray]:
    """Stack the fitted bins of the named datasets, with one response matrix for them all."""
    with np.load(path) as file:
        masks = {name: file[f"{name}__mask"] for name in names}
        data = {
            key: np.concatenate([file[f"{name}__{key}"][mask] for name, mask in masks.items()])
            for key in ("n_on", "n_off", "alpha")
        }
        edges = [file[f"{name}__e_true_edges"] for name in names]
        areas = [
            file[f"{name}__edisp"][:, mask].T * file[f"{name}__exposure"]
            for name, mask in masks.items()
        ]

    # Datasets share most true-energy bins, so each distinct bin is integrated only once.
    own_bins = [np.log(np.column_stack([e[:-1], e[1:]])) for e in edges]
    bins = np.unique(np.concatenate(own_bins), axis=0)
    places = [(own[:, None] == bins).all(axis=-1) for own in own_bins]
    response = np.concatenate([area @ place for area, place in zip(areas, places, strict=True)])
    seen = response.any(axis=0)

    # Four-point Gauss-Legendre in ln E, with dE = E d(ln E).
    nodes, weights = np.polynomial.legendre.leggauss(4)
    centre, half_width = bins[seen].mean(axis=1, keepdims=True), np.diff(bins[seen]) / 2
    log_energy = centre + half_width * nodes
    return data | {
        "log_energy": log_energy,
        "weight": half_width * weights * np.exp(log_energy),
        "response": np.ascontiguousarray(response[:, seen]),
    }


def log_likelihood(p: dict[str, jax.Array], data: dict[str, jax.Array]) -> jax.Array:
    """ON/OFF Poisson likelihood, with the background of each bin profiled out."""
    x = data["log_energy"]
    spectrum = p["amplitude"] * jnp.exp(-(p["alpha"] + p["beta"] * x) * x)
    signal = data["response"] @ (data["weight"] * spectrum).sum(axis=1)
    return -0.5 * js.wstat(data["n_on"], data["n_off"], data["alpha"], signal).sum()


def build_model(path: str | Path, joint: bool = False) -> js.Model:
    """The model of the H.E.S.S. runs, or of all ten datasets."""
    parameters = {
        "amplitude": js.Uniform(0, 2e-10),  # per cm², second and TeV, at 1 TeV
        "alpha": js.Uniform(0, 5),
        "beta": js.Uniform(-1, 2),
    }
    return js.Model(log_likelihood, parameters, load(path, JOINT if joint else HESS))


def main() -> None:
    parser = argparse.ArgumentParser(description="Fit and sample the Crab Nebula's spectrum.")
    parser.add_argument("path", type=Path, help="the file crab_spectra.npz")
    parser.add_argument("--joint", action="store_true", help="use all ten datasets")
    arguments = parser.parse_args()
    if not arguments.path.is_file():
        parser.error(f"there is no file {arguments.path}")

    model = build_model(arguments.path, arguments.joint)
    fit = js.fit(model)
    print(fit)
    for name in fit.names:
        print(f"{name}: {fit.interval(name)}")
    print(js.hmc(model))


if __name__ == "__main__":
    main()
