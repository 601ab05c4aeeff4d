"""Plain-text tables and summaries of ratios."""

import sys
from collections.abc import Iterable, Sequence
from statistics import geometric_mean

from benchmarks.problems import HELD_OUT
from benchmarks.worker import Record


def progress(text: str) -> None:
    print(f"  {text}", file=sys.stderr, flush=True)


def number(value: float | None, unit: str = "") -> str:
    """Three digits or so; a dash where there is no figure."""
    if value is None:
        return "-"
    return f"{value:,.0f}{unit}" if value >= 100 else f"{value:.3g}{unit}"


def ratio(theirs: float | None, ours: float | None) -> float | None:
    """Their time over ours: 0 where we have no time, and None where only they have none."""
    if ours is None:
        return 0.0
    return None if theirs is None else theirs / ours


def against(value: float | None, target: float) -> str:
    """A ratio beside its target."""
    if value is None:
        return "-"
    return f"{value:.2f}× (target {target:g}×{'' if value >= target else ', MISSED'})"


def label(problem: str) -> str:
    return f"{problem}*" if problem in HELD_OUT else problem


def best(results: Record, key: str) -> tuple[str, Record]:
    """The contestant with the smallest time under `key`, and its results."""
    timed = [item for item in results.items() if item[1].get(key) is not None]
    return min(timed, key=lambda item: item[1][key], default=("-", {}))


def show(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    lines = [header, *rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    print(f"\n{title}")
    for line in lines:
        print("  ".join(map(str.ljust, line, widths)).rstrip())


def summarise(ratios: dict[str, float | None], target: float, floor: float | None = None) -> None:
    """Print the geometric mean of each set of problems, and the worst problem."""
    known = {name: value for name, value in ratios.items() if value is not None}
    sets = {
        "all": list(known.values()),
        "tuning": [value for name, value in known.items() if name not in HELD_OUT],
        "held-out (*)": [value for name, value in known.items() if name in HELD_OUT],
    }
    for name, values in sets.items():
        if values:
            mean = geometric_mean(values) if all(values) else 0.0
            print(f"Geometric mean of {len(values)}, {name}: {against(mean, target)}")
    if known:
        worst = min(known, key=known.__getitem__)
        figure = against(known[worst], floor) if floor else f"{known[worst]:.2f}×"
        print(f"Worst: {worst}, {figure}")


def footnotes(results: Record, ours: str) -> None:
    """Say which peers were not run beside us, and why any of our runs has no time."""
    peers = [peer for result in results.values() for peer in result["peers"].values()]
    if dates := sorted({peer["saved"] for peer in peers if "saved" in peer}):
        print(f"NOT SIDE BY SIDE: peers' figures were saved by a run of {dates[0]} or later.")
    if ours != "jaxstat":
        print(f"HARNESS CHECK: 'ours' is {ours}, so the ratios should be about 1×.")
    for problem, result in results.items():
        for name, figures in (result["ours"] | result["peers"]).items():
            note = figures.get("note")
            if note and (name in result["ours"] or not note.startswith("dropped")):
                print(f"{problem}, {name}: {note}")
