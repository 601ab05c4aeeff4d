"""Start contestants, one process at a time, in float64 and with empty compilation caches."""

import json
import os
import subprocess
import sys
import tempfile
import time
from argparse import Namespace
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from benchmarks.environments import interpreter
from benchmarks.paths import RESULTS, ROOT
from benchmarks.worker import CORES, MARK, Record

GPU_BUDGET = 560  # seconds for the whole command, shared among the problems
ONE_BLAS_THREAD = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
CORES_AS_DEVICES = {"XLA_FLAGS": f"--xla_force_host_platform_device_count={CORES}"}


@dataclass(frozen=True)
class Contestant:
    """A name, the `module:function` that sets it up, and what its process needs."""

    name: str
    entry: str
    environment: str = "main"
    variables: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Bench:
    """The command line's options, and a folder through which the processes share data."""

    options: Namespace
    scratch: Path
    started: float = field(default_factory=time.monotonic)

    def call(
        self, task: str, who: Contestant | None = None, cap: float = 900, **arguments: Any
    ) -> list[Record]:
        """Run a function of `benchmarks.tasks` in a new process, and return what it reported.

        If it fails or passes `cap` seconds, the last record is `{"stopped": why}`.
        """
        if who:
            arguments["entry"] = who.entry
        command = [self.python(who), "-m", "benchmarks.worker", task, json.dumps(arguments)]
        # It works in a temporary folder too, since JAXNS writes a log wherever it is imported.
        with tempfile.TemporaryDirectory() as cache:
            variables = self._variables(cache) | (who.variables if who else {})
            try:
                done = subprocess.run(
                    command, cwd=cache, env=variables, capture_output=True, timeout=cap
                )
                output, why = done.stdout, _failure(done)
            except subprocess.TimeoutExpired as expired:
                output, why = expired.stdout or b"", f"capped at {cap:.0f} s"
        lines = [line for line in output.decode().splitlines() if line.startswith(MARK)]
        records = [json.loads(line.removeprefix(MARK)) for line in lines]
        return [*records, {"stopped": why}] if why else records

    def python(self, who: Contestant | None = None) -> str:
        if self.options.gpu:
            return sys.executable
        return interpreter(who.environment if who else "main", self.options.python)

    @cached_property
    def machine(self) -> Record:
        """The device and the versions in use."""
        return self._required("setup:describe")[0]

    def prepare(self, names: list[str]) -> list[str]:
        """Write the problems' data and answers for the contestants; return those that have data."""
        skipped = {}
        for record in self._required("setup:prepare", names=names) if names else []:
            skipped[record["problem"]] = record["skipped"]
            print(f"Skipping {record['problem']}: {record['skipped']}")
        return [name for name in names if name not in skipped]

    def chosen(self, peers: list[Contestant]) -> list[Contestant]:
        """The peers that `--peers` allows."""
        words = [word.lower() for word in self.options.peers or [""]]
        return [peer for peer in peers if any(word in peer.name.lower() for word in words)]

    def peers(self, problem: str, measure: Callable[[], Record]) -> Record:
        """Measure the peers and save the result; with `--saved-peers`, read the last one back."""
        path = RESULTS / "peers" / f"{problem}.json"
        if self.options.saved_peers and path.exists():
            saved = json.loads(path.read_text())
            return {name: result | {"saved": saved["date"]} for name, result in saved["by"].items()}
        results = measure()
        if not (self.options.gpu or self.options.peers):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps({"date": time.strftime("%Y-%m-%d %H:%M"), "by": results}))
        return results

    def _required(self, task: str, **arguments: Any) -> list[Record]:
        records = self.call(task, **arguments)
        if records and "stopped" in records[-1]:
            raise SystemExit(f"{task} {records[-1]['stopped']}")
        return records

    def _variables(self, cache: str) -> dict[str, str]:
        return {
            **os.environ,
            **({} if self.options.gpu else {"JAX_PLATFORMS": "cpu"}),
            "PYTHONPATH": os.pathsep.join(filter(None, [str(ROOT), os.getenv("PYTHONPATH")])),
            "BENCHMARK_SCRATCH": str(self.scratch),
            "JAX_ENABLE_X64": "1",
            "JAX_ENABLE_COMPILATION_CACHE": "0",
            "NUMBA_CACHE_DIR": cache,
            "RUST_BACKTRACE": "0",
            "PYTENSOR_FLAGS": f"base_compiledir={cache}",
        }


def by_setting(who: Contestant, records: list[Record]) -> Record:
    """Merge one process's records into one for each setting, collecting each `run` in `runs`."""
    results: Record = {}
    setting = ""
    for record in records:
        setting = record.get("setting", setting)
        name = f"{who.name}, {setting}" if setting else who.name
        result = results.setdefault(name, {"contestant": who.name})
        if "run" in record:
            result.setdefault("runs", []).append(record["run"])
        elif "stopped" in record:
            result["note"] = record["stopped"]
        else:
            result |= record
    return results


def _failure(done: subprocess.CompletedProcess[bytes]) -> str | None:
    if done.returncode == 0:
        return None
    lines = done.stderr.decode().strip().splitlines() or [f"exit status {done.returncode}"]
    print(*lines[-15:], sep="\n", file=sys.stderr)
    return f"failed: {lines[-1][:120]}"
