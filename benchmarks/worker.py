"""The entry point of a contestant's process. It imports nothing heavy before the clock starts."""

import json
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

Record = dict[str, Any]

MARK = "@record "
CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1

_STARTED = time.perf_counter()


def age() -> float:
    """Seconds since this process started its work."""
    return time.perf_counter() - _STARTED


def timed(function: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    """What a call returns, and the seconds it took."""
    start = time.perf_counter()
    return function(*arguments), time.perf_counter() - start


def report(**record: Any) -> None:
    """Send one record to the harness now, so that it survives a cap."""
    print(MARK + json.dumps(record, default=lambda array: array.tolist()), flush=True)


@contextmanager
def deadline(seconds: float) -> Iterator[None]:
    """End the process after `seconds`, because a compiled run cannot be interrupted."""

    def give_up() -> None:
        report(note=f"dropped: its pilot was unfinished after {seconds:.0f} s")
        os._exit(0)

    timer = threading.Timer(min(seconds, threading.TIMEOUT_MAX), give_up)
    timer.start()
    try:
        yield
    finally:
        timer.cancel()


def resolve(entry: str) -> Any:
    """The object named by `module:attribute`, within this package."""
    module, attribute = entry.split(":")
    return getattr(import_module(f"benchmarks.{module}"), attribute)


def scratch(name: str) -> Path:
    """A file that all the processes of this run share."""
    return Path(os.environ["BENCHMARK_SCRATCH"]) / name


def prepared_data(problem: str) -> dict[str, Any]:
    """The problem's arrays, which every contestant gets alike."""
    import numpy as np

    with np.load(scratch(f"{problem}.npz")) as file:
        return dict(file)


def prepared_answer(problem: str) -> Record:
    """The problem's start and answer, which were worked out before any clock ran."""
    return json.loads(scratch(f"{problem}.json").read_text())


if __name__ == "__main__":
    resolve(f"tasks.{sys.argv[1]}")(**json.loads(sys.argv[2]))
