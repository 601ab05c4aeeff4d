"""What `import jaxstat` costs beyond `import jax`."""

from statistics import median

from benchmarks.bench import Bench
from benchmarks.table import number, show
from benchmarks.worker import Record

PROBLEMS = ()
TARGET = 0.2  # seconds
REPEATS = 7


def run(bench: Bench, problems: list[str]) -> Record:
    times: dict[str, list[float]] = {"jax": [], "jaxstat": []}
    for _ in range(REPEATS):
        for module, seconds in times.items():
            record = bench.call("setup:time_import", module=module)[-1]
            if "stopped" in record:
                print(f"import {module} {record['stopped']}")
                return record
            seconds.append(record["seconds"])
    theirs, ours = map(median, times.values())
    verdict = f"at most {TARGET} s{'' if ours - theirs <= TARGET else ', MISSED'}"
    row = [number(theirs, " s"), number(ours, " s"), f"{ours - theirs:+.3f} s", verdict]
    show(f"Import, median of {REPEATS}", ["jax", "jaxstat", "extra", "target"], [row])
    return times
