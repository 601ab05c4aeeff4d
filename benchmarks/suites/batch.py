"""Batches of fits to toys against a loop of iminuit, how they scale, and one very large fit."""

import time
from statistics import median

from benchmarks import table
from benchmarks.bench import GPU_BUDGET, ONE_BLAS_THREAD, Bench, Contestant, by_setting
from benchmarks.problems import BATCHES
from benchmarks.suites import fit
from benchmarks.table import best, number
from benchmarks.tasks.fit import LOG_L_TOLERANCE
from benchmarks.worker import Record

PROBLEMS = tuple(BATCHES)
LARGE, SCALING = "million_events", "peak_scaling"
CAP = 90  # seconds for one process

# A held-out problem has the target of the tuning problem that is most like it.
TARGETS = {"peak": 50, "crab_toys": 10, "counting": 20, "line": 5, "ringdown": 50, "resonance": 5}
LARGE_TARGET = 2
MOST_SIMULATING = 0.5  # of the time to fit

OURS = Contestant("jaxstat", "tasks.batch:Batches")
LOOP = Contestant("iminuit", "peers.iminuit_fit:loops", variables=ONE_BLAS_THREAD)


def run(bench: Bench, problems: list[str]) -> Record:
    results = {problem: _contest(bench, problem) for problem in problems if problem in TARGETS}
    if results:
        _print_batches(results)
    if LARGE in problems:
        results[LARGE] = _large(bench)
        _print_large(**results[LARGE])
    table.footnotes(results, "the peer" if bench.options.check else OURS.name)
    if SCALING in problems and not bench.options.check:
        table.progress(f"{SCALING}: {OURS.name}")
        results[SCALING] = bench.call("batch:scaling", cap=_cap(bench), problem=SCALING)
        _print_scaling(results[SCALING])
    return results


def _cap(bench: Bench) -> float:
    """Seconds for the next process. On a GPU, a suite that follows is left half of the time."""
    if not bench.options.gpu:
        return CAP
    budget = GPU_BUDGET if bench.options.suites == ["batch"] else GPU_BUDGET / 2
    return max(0, min(CAP, bench.started + budget - time.monotonic()))


def _peers(bench: Bench, peer: Contestant) -> list[Contestant]:
    return [] if bench.options.gpu else bench.chosen([peer])


def _contest(bench: Bench, problem: str) -> Record:
    common = {"problem": problem, "seeds": bench.options.seeds}

    def enter(task: str, contestants: list[Contestant], **arguments: bool) -> Record:
        results: Record = {}
        for who in contestants:
            table.progress(f"{problem}: {who.name}")
            results |= by_setting(who, bench.call(task, who, _cap(bench), **common, **arguments))
        return results

    entrants = _peers(bench, LOOP)
    if bench.options.check:
        size = bench.call("batch:only_toys", cap=CAP, **common)[-1].get("size")
        ours = enter("batch:peer", [LOOP])
    else:
        ours = enter("batch:ours", [OURS], singles=not entrants)
        size = ours[OURS.name].get("size")
    drawn = all(len(result.get("runs", [])) == common["seeds"] for result in ours.values())
    peers = bench.peers(problem, lambda: enter("batch:peer", entrants)) if drawn else {}
    rivals = [run for peer in peers.values() for run in peer.get("runs", [])]
    ours = {name: _summary(result, size, rivals) for name, result in ours.items()}
    peers = {name: _summary(result, size, rivals) for name, result in peers.items()}
    for result in [] if bench.options.check else ours.values():
        if miss := _miss(result):
            result |= {"per_fit": None, "cold": None, "note": f"missed: {miss}"}
    return {"size": size, "ours": ours, "peers": peers}


def _summary(result: Record, size: int, rivals: list[Record]) -> Record:
    """Medians over seeds, and counts over all of them."""
    if not (runs := result.get("runs")):
        return result
    figures = {key: value for key, value in result.items() if key != "runs"}
    for key in runs[0].keys() & {"per_fit", "evaluations", "simulating"}:
        figures[key] = median(run[key] for run in runs)
    if "ready" in result:  # a peer, which fitted only some of the toys
        figures["cold"] = result["ready"] + size * figures["per_fit"]
        figures["invalid"] = sum(run["valid"].count(False) for run in runs)
        figures["fitted"] = sum(len(run["valid"]) for run in runs)
    else:
        figures |= {"invalid": sum(run["invalid"] for run in runs), "fitted": size * len(runs)}
    gaps = [gap for run in runs for gap in _shortfalls(run, rivals)]
    worse = sum(not gap <= LOG_L_TOLERANCE for gap in gaps)
    return figures | {"compared": len(gaps), "worse": worse, "gap": median(gaps or [0])}


def _shortfalls(run: Record, rivals: list[Record]) -> list[float]:
    """How far each valid fit's ln L is below the best that others reached on the same toy."""
    same = [rival["log_likelihood"] for rival in rivals if rival["checksum"] == run["checksum"]]
    answers = run.get("singles") or map(max, zip(*same, strict=True))
    fits = zip(answers, run["log_likelihood"], run["valid"], strict=False)
    return [answer - found for answer, found, valid in fits if valid]


def _miss(result: Record) -> str | None:
    if "compared" not in result:
        return None
    if not result["compared"]:
        return "no valid fit could be compared with another's fit of the same toy"
    if result["worse"]:
        return f"{result['worse']} valid fits are worse by over {LOG_L_TOLERANCE:g} in ln L"
    if abs(result["gap"]) > LOG_L_TOLERANCE:
        return f"the likelihoods differ, typically by {result['gap']:.2g}"
    return None


def _large(bench: Bench) -> Record:
    def enter(contestants: list[Contestant]) -> Record:
        results: Record = {}
        for who in contestants:
            repeats = 1 if who is fit.DEFAULT else bench.options.seeds
            results |= fit.enter(bench, who, _cap(bench), LARGE, repeats=repeats)
        return results

    ours = enter([fit.IMINUIT] if bench.options.check else [fit.ONE_START, fit.DEFAULT])
    return {"ours": ours, "peers": bench.peers(LARGE, lambda: enter(_peers(bench, fit.IMINUIT)))}


def _print_batches(results: Record) -> None:
    def speed(result: Record) -> list[str]:
        rate = 1 / result["per_fit"] if result.get("per_fit") else None
        return [number(rate), number(result.get("evaluations")), number(result.get("cold"), " s")]

    def accuracy(result: Record) -> list[str]:
        pairs = (("worse", "compared"), ("invalid", "fitted"))
        return [f"{result[n]} of {result[of]:,}" if n in result else "-" for n, of in pairs]

    speeds, checks = [], []
    for problem, result in results.items():
        name, peer = best(result["peers"], "per_fit")
        us = best(result["ours"], "per_fit")[1] or next(iter(result["ours"].values()))
        warm, cold = (table.ratio(peer.get(key), us.get(key)) for key in ("per_fit", "cold"))
        ratios = [table.against(warm, TARGETS[problem]), number(cold, "×")]
        label = table.label(problem)
        speeds.append([label, number(result["size"]), *ratios, *speed(us), name, *speed(peer)])
        simulating = "-"
        if (share := us.get("simulating")) is not None:
            verdict = "" if share <= MOST_SIMULATING else ", MISSED"
            simulating = f"{share:.2f} (at most {MOST_SIMULATING}{verdict})"
        checks.append([label, simulating, *accuracy(us), *accuracy(peer)])
    columns = ["fits/s", "evals/fit", "cold"]
    header = ["problem", "toys", "warm ratio", "cold ratio", "our fits/s", *columns[1:]]
    title = "Batches with errors (* held out). The peer's loop uses one core, and is scaled up"
    table.show(f"{title} from a subset", [*header, "peer", *columns], speeds)
    header = ["problem", "simulating / fitting", "ours worse", "invalid", "peer worse", "invalid"]
    title = f"Toys. Worse: valid, but {LOG_L_TOLERANCE:g} in ln L below iminuit's best"
    table.show(f"{title} (with no peer, below js.fit)", header, checks)


def _print_large(ours: Record, peers: Record) -> None:
    theirs = best(peers, "warm")[1].get("warm")
    rows = []
    for name, result in [*ours.items(), *peers.items()]:
        ratio = table.ratio(theirs, result.get("warm"))
        figure = number(ratio, "×") if "default" in name else table.against(ratio, LARGE_TARGET)
        times = [number(result.get(key), " s") for key in ("warm", "cold")]
        is_ours = result is ours.get(name)
        rows.append([name, figure if is_ours else "", *times, number(result.get("evaluations"))])
    title = "One fit to 1e6 events, with errors. The peer's likelihood uses every core"
    table.show(title, ["contestant", "warm ratio", "warm", "cold", "evals"], rows)


def _print_scaling(records: list[Record]) -> None:
    sizes = [record for record in records if "size" in record]
    rows = [
        [
            number(record["size"]),
            number(1e6 * record["per_fit"], " µs"),
            number(record["per_fit"] / sizes[0]["per_fit"], "×"),
            number(record["peak"] / 1e6, " MB"),
            *(number((record[key] - sizes[0][key]) / 1e6, " MB") for key in ("peak", "held")),
        ]
        for record in sizes
    ]
    header = ["toys", "per fit", "to the first", "peak", "its growth", "that of inputs and results"]
    title = "Scaling of peak. Targets: a steady time per fit, and two growths that are alike"
    table.show(f"{title} (host memory, simulating included)", header, rows)
    for record in records[len(sizes) :]:
        print(f"{SCALING}: {record['stopped']}")
