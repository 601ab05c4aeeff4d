"""Set up a virtual environment in this checkout, if need be, and run a task in it.

python3 run.py example      the main example
python3 run.py test [...]   the tests; further arguments go to pytest
python3 run.py lint         ruff and mypy
"""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent

# The extras that each task needs, and its commands.
TASKS = {
    "example": ("", [["examples/spectral_line.py"]]),
    "test": ("[test]", [["-m", "pytest", "-n", "auto", "--maxprocesses", "4"]]),
    "lint": (
        "[lint]",
        [["-m", "ruff", "check"], ["-m", "ruff", "format", "--check"], ["-m", "mypy"]],
    ),
}


def environment(extras: str) -> Path:
    """The Python of an environment in which the checkout is installed with these extras."""
    folder = ROOT / f".venv-{sys.version_info.major}.{sys.version_info.minor}"
    python = folder / ("Scripts" if os.name == "nt" else "bin") / "python"
    stamp, wanted = folder / f"installed{extras}", (ROOT / "pyproject.toml").read_bytes()
    if not stamp.exists() or stamp.read_bytes() != wanted:
        print(f"Setting up {folder.name}", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run(
            [python, "-m", "pip", "install", "-q", "-e", f".{extras}"], cwd=ROOT, check=True
        )
        stamp.write_bytes(wanted)
    return python


def main() -> int:
    if len(sys.argv) < 2 or sys.argv[1] not in TASKS:
        sys.exit(__doc__)
    extras, commands = TASKS[sys.argv[1]]
    python = environment(extras)
    return max(
        subprocess.call([python, *command, *sys.argv[2:]], cwd=ROOT) != 0 for command in commands
    )


if __name__ == "__main__":
    sys.exit(main())
