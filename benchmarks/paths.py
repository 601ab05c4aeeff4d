"""Where the benchmarks read and write."""

import os
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent
CACHE = HERE / ".cache"
RESULTS = HERE / "results"


def data_folder() -> Path:
    """The folder of reference data, which is not part of the repository."""
    return Path(os.environ.get("JAXSTAT_DATA", ROOT.parent / "shared" / "data"))


class MissingData(FileNotFoundError):
    """A problem's data file is absent, so the problem is skipped."""


def data_file(name: str) -> Path:
    """The path of one file of reference data."""
    path = data_folder() / name
    if not path.is_file():
        raise MissingData(f"there is no {path}; name its folder with --data or JAXSTAT_DATA")
    return path
