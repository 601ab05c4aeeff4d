"""Virtual environments, made on first use. jaxstat itself is imported from the checkout."""

import os
import subprocess
import sys
import tomllib

from benchmarks.paths import HERE, ROOT

_OURS = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]

REQUIREMENTS = {
    "main": [*_OURS, "numpyro", "arviz-stats", "iminuit", "numba", "emcee", "corner"],
    "nutpie": ["nutpie", "pymc", "numba", "arviz-stats", "jax"],  # JAX only checks the answers
    "nested": ["jaxns>=3", "nautilus-sampler", "ultranest", "dynesty"],
    "gammapy": ["gammapy", "regions<0.12"],  # gammapy 2.1 fails to import with regions 0.13
    "pyhf": ["pyhf", "numpy<2.3", "jax"],  # pyhf 0.7.6 crashes in its toys with numpy 2.6
}


def interpreter(name: str, base_python: str) -> str:
    """The Python of the named environment, which is made or completed if need be."""
    folder = HERE / f".venv-{name}"
    python = str(folder / ("Scripts" if os.name == "nt" else "bin") / "python")
    stamp, wanted = folder / "requirements.txt", "\n".join(REQUIREMENTS[name])
    if not stamp.exists() or stamp.read_text() != wanted:
        print(f"Setting up {folder.relative_to(ROOT)}", file=sys.stderr)
        if not folder.exists():
            subprocess.run([base_python, "-m", "venv", folder], check=True)
        subprocess.run([python, "-m", "pip", "install", "-q", *REQUIREMENTS[name]], check=True)
        stamp.write_text(wanted)
    return python
