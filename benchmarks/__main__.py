"""Time jaxstat beside its peers, and print the ratios beside the targets."""

import argparse
import json
import os
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.bench import Bench
from benchmarks.paths import RESULTS, data_folder
from benchmarks.problems import HELD_OUT, TUNING
from benchmarks.suites import ON_GPU, SUITES

SETS = {"all": TUNING + HELD_OUT, "tuning": TUNING, "held-out": HELD_OUT}


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("suites", nargs="*", metavar="suite", help=f"of {', '.join(SUITES)} (default: all)")
    add("--problems", nargs="+", choices=SETS["all"], metavar="NAME", help="of %(choices)s")
    add("--set", choices=SETS, default="all", help="which problems (default: all)")
    add("--seeds", type=int, default=3, help="warm runs, except in nested (default: 3)")
    add("--peers", nargs="+", metavar="WORD", help="only peers with such a word in their name")
    add("--data", type=Path, default=data_folder(), help="the folder of reference data")
    add("--python", default=sys.executable, help="the Python that new environments are made from")
    add("--output", type=Path, default=RESULTS / "latest.json", help="where to write the JSON")
    mode = parser.add_mutually_exclusive_group().add_argument
    mode("--saved-peers", action="store_true", help="run only jaxstat, against the peers' last run")
    mode("--check", action="store_true", help="enter the best peer in our place: expect about 1×")
    mode(
        "--gpu",
        action="store_true",
        help="batch and hmc on JAX's default device, installing nothing",
    )
    options = parser.parse_args()
    if unknown := set(options.suites) - set(SUITES):
        parser.error(f"there is no suite {unknown.pop()!r}; choose from {', '.join(SUITES)}")
    if options.seeds < 1:
        parser.error("--seeds must be at least 1")
    if options.gpu:
        if set(options.suites) - set(ON_GPU):
            parser.error(f"--gpu runs only the suites {' and '.join(ON_GPU)}")
        options.suites = [name for name in ON_GPU if name in (options.suites or ON_GPU)]
    return options


def main() -> None:
    options = parse()
    os.environ["JAXSTAT_DATA"] = str(options.data.resolve())
    wanted = [name for name in options.problems or SETS["all"] if name in SETS[options.set]]
    results = {"date": time.strftime("%Y-%m-%d %H:%M"), "command": sys.argv[1:]}
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(options, Path(scratch))
        results["machine"] = bench.machine
        print(", ".join(f"{key} {value}" for key, value in results["machine"].items()))
        for name in options.suites or SUITES:
            suite = SUITES[name]
            problems = [problem for problem in wanted if problem in suite.PROBLEMS]
            if suite.PROBLEMS and not problems:
                print(f"{name}: none of the chosen problems belongs to this suite")
                continue
            results[name] = suite.run(bench, bench.prepare(problems))
            options.output.parent.mkdir(parents=True, exist_ok=True)
            options.output.write_text(json.dumps(results, indent=1))
            print(f"Measurements are in {options.output}")


if __name__ == "__main__":
    main()
