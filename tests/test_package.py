"""Importing the package, and the code that the docs and examples show."""

import os
import re
import subprocess
import sys
from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pytest

from benchmarks.paths import data_file
from jaxstat.results import Result
from tests.support import published

ROOT = Path(__file__).parent.parent


def python(*arguments, **variables):
    environment = {k: v for k, v in os.environ.items() if k != "JAX_ENABLE_X64"} | variables
    environment["PYTHONPATH"] = str(ROOT)
    done = subprocess.run(
        [sys.executable, *arguments], cwd=ROOT, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_importing_starts_no_backend_and_loads_nothing_heavy():
    # JAX refuses to change the number of devices once a backend has started.
    code = """
import sys, jax
from jaxstat import *
jax.config.update("jax_num_cpu_devices", 3)
heavy = {"blackjax", "matplotlib", "optax", "scipy", "tqdm"}
print(len(jax.devices("cpu")), heavy & set(sys.modules))
"""
    assert python("-c", code) == "3 set()"


def test_who_turns_on_64_bit_mode():
    code = "import jax, {}; print(jax.numpy.zeros(1).dtype)"
    assert python("-c", code.format("jaxstat")) == "float64"
    assert python("-c", code.format("jaxstat"), JAX_ENABLE_X64="0") == "float32"
    assert python("-c", code.format("samplers")) == "float32"


def test_the_engines_have_a_public_name():
    import jaxstat.samplers.hmc.engine
    from jaxstat.samplers.diagnostics import rhat

    import samplers

    assert jaxstat.samplers.hmc.engine is samplers.hmc.engine
    assert rhat is samplers.diagnostics.rhat


def test_the_main_example():
    output = python("-W", "error", "examples/spectral_line.py")
    assert "fit: valid" in output
    assert "Posterior: converged" in output


def test_the_crab_example():
    published("crab")
    output = python("-W", "error", "examples/crab.py", data_file("crab_spectra.npz"))
    assert "amplitude  4.47e-11  2.9e-12" in output
    assert "Posterior: converged" in output


def test_the_comparison_example(tmp_path):
    output = python("-W", "error", "examples/profile_or_marginal.py", tmp_path, MPLBACKEND="agg")
    assert "for 'slope': they agree" in output
    assert "for 'x': they differ" in output
    assert len(list(tmp_path.glob("*.png"))) == 5


def test_the_model_selection_example():
    output = python("-W", "error", "examples/model_selection.py")
    assert "Comparison of 2 models: valid" in output
    assert "HMC converged: False" in output


def test_the_samplers_example(tmp_path):
    output = python("-W", "error", "examples/sampling_methods.py", tmp_path, MPLBACKEND="agg")
    means = np.array(re.findall(r"(\d\.\d{3}) ± (\d\.\d{3})", output)[:10], float)
    assert len(means) == 10
    assert (abs(means[:, 0] - 5.4) < 5 * means[:, 1]).all()
    assert "0 chains changed mode. Converged: False" in output
    assert len(list(tmp_path.glob("*.png"))) == 4


def test_the_line_search_example(tmp_path):
    output = python("-W", "error", "examples/line_search.py", tmp_path, MPLBACKEND="agg")
    assert "Search for signal: q0 = 8.236" in output
    assert len(list(tmp_path.glob("*.png"))) == 2


PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
CODE = {
    page.name: re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL)
    for page in PAGES
}


@pytest.mark.parametrize("page", [page for page, blocks in CODE.items() if blocks])
def test_the_code_in_the_docs_runs_without_warnings(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")
    names = {}
    exec("\n".join(CODE[page]), names)
    plt.close("all")
    assert all(np.all(result.valid) for result in names.values() if isinstance(result, Result))
