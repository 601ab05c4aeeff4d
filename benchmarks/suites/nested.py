"""Nested sampling: warm and cold time to an RMS error of 0.1 in ln Z, against the best peer."""

import time
from math import inf

from benchmarks import table
from benchmarks.bench import CORES_AS_DEVICES, ONE_BLAS_THREAD, Bench, Contestant, by_setting
from benchmarks.problems import COSTLY, EVIDENCES
from benchmarks.table import best, number
from benchmarks.tasks.nested import ERROR, at_target
from benchmarks.worker import Record

PROBLEMS = (*EVIDENCES, *COSTLY)
WIDE = "correlated_100"
# Without --problems, in this order; the others are run only by name.
DEFAULT = (
    WIDE,
    "crab_costly",
    "fermi_line",
    "regression",
    "crab_evidence",
    "sinusoid",
    "eggbox",
    "rosenbrock_2",
    "clusters",
    "bent_student",
    "correlated_10",
    "loggamma_10",
    "shells_10",
)
# JAXNS takes some 20 s to compile, so without --problems it enters only these.
WITH_JAXNS = ("crab_evidence", "sinusoid", "eggbox", "correlated_10")
WARM_TARGET, WARM_FLOOR, COLD_TARGET, WIDE_TARGET, MOST_EVALUATIONS = 5, 1.5, 2, 10, 3
CAP, LONG_CAP = 45, 180  # seconds for one process: a peer in the race, and any other
PATIENCE, OUR_PATIENCE = 8, 20  # seconds of warm runs
BUDGET, RESERVE = 840, 35  # seconds for a default run, and kept back for each problem to come


def _peer(name: str, entry: str) -> Contestant:
    if entry.startswith("blackjax"):
        return Contestant(name, f"peers.{entry}", variables=CORES_AS_DEVICES | ONE_BLAS_THREAD)
    return Contestant(name, f"peers.{entry}", "nested", ONE_BLAS_THREAD)


OURS = Contestant("jaxstat", "tasks.nested:jaxstat")
NSS = _peer("BlackJAX nss", "blackjax_nested:nss")
ROUGH_NSS = _peer("BlackJAX nss to ±1", "blackjax_nested:rough")
ULTRANEST = _peer("UltraNest", "numpy_nested:ultranest")
DYNESTY = _peer("dynesty", "numpy_nested:dynesty")
NAUTILUS = _peer("nautilus", "numpy_nested:nautilus")
JAXNS = _peer("JAXNS", "jaxns_nested:slices")
# The likely winners come first, so that the others can be dropped sooner.
PEERS = [NSS, ULTRANEST, NAUTILUS, DYNESTY, JAXNS]


def run(bench: Bench, problems: list[str]) -> Record:
    end = inf
    if not bench.options.problems:
        problems = [problem for problem in DEFAULT if problem in problems]
        for peer in [] if bench.options.saved_peers else bench.chosen(PEERS):
            bench.python(peer)  # installing is no part of the budget
        end = time.monotonic() + BUDGET
    results = {
        problem: _contest(bench, problem, end - RESERVE * (len(problems) - done))
        for done, problem in enumerate(problems, 1)
    }
    if race := {name: each for name, each in results.items() if name not in (WIDE, *COSTLY)}:
        _print_race(race)
    if costly := {name: each for name, each in results.items() if name in COSTLY}:
        _print_costly(costly)
    if WIDE in results:
        _print_wide(results[WIDE])
    table.footnotes(results, "the best peer" if bench.options.check else OURS.name)
    return results


def _entrants(bench: Bench, problem: str) -> list[Contestant]:
    if problem == WIDE:
        return [ROUGH_NSS]
    if problem in COSTLY:
        return [NAUTILUS]
    everyone = bench.options.problems or problem in WITH_JAXNS
    return [peer for peer in PEERS if everyone or peer is not JAXNS]


def _contest(bench: Bench, problem: str, end: float) -> Record:
    """Us, then the peers. All but the first of them stop at the time `end`."""
    entrants = _entrants(bench, problem)

    def enter(who: Contestant, cap: float, rivals: Record) -> Record:
        start = time.monotonic()
        if cap < 1:
            return {who.name: {"note": "not run, for lack of time"}}
        records = bench.call(
            "nested:contestant",
            who,
            cap,
            problem=problem,
            compiled=who not in (OURS, JAXNS),
            patience=OUR_PATIENCE if who is OURS else PATIENCE,
            leaders={key: best(rivals, key)[1].get(key) for key in ("warm", "cold")},
            growth=_growth(rivals) if who in (ULTRANEST, DYNESTY) else 1,
        )
        result = by_setting(who, records)[who.name]
        if "runs" in result:
            result |= at_target(result["runs"], result["first"])
        figures = ", ".join(f"{key} {number(result.get(key), ' s')}" for key in ("warm", "cold"))
        took = f"[{time.monotonic() - start:.0f} s]"
        table.progress(f"{problem}: {who.name}: {figures} {result.get('note') or ''} {took}")
        return {who.name: result}

    def measure_peers() -> Record:
        results: Record = {}
        for peer in bench.chosen(entrants):
            cap = CAP if len(entrants) > 1 else LONG_CAP
            results |= enter(peer, min(cap, end - time.monotonic()) if results else cap, results)
        return results

    ours = {} if bench.options.check else enter(OURS, LONG_CAP, {})
    peers = bench.peers(problem, measure_peers)
    if bench.options.check and peers:
        leader = next((who for who in entrants if who.name == best(peers, "warm")[0]), entrants[0])
        ours = enter(leader, LONG_CAP, {})
    return {"ours": ours, "peers": peers}


def _growth(rivals: Record) -> float:
    """The least that a run on 400 live points must be scaled by, going by BlackJAX's on 1000."""
    return max(2 * (rivals.get(NSS.name, {}).get("error", 0) / ERROR) ** 2, 0.5)


def _only(results: Record) -> Record:
    return next(iter(results.values()), {})


def _cells(result: Record, *keys: str) -> list[str]:
    return [number(result.get(key)) for key in keys]


def _print_race(results: Record) -> None:
    warm = {"seconds": "warm", "a run": "seconds", "RMS": "rms", "ESS": "ess"}
    warm |= {"evals": "needed", "seeds": "seeds"}
    for key, columns, targets in (
        ("warm", warm, (WARM_TARGET, WARM_FLOOR)),
        ("cold", {"seconds": "cold"}, (COLD_TARGET,)),
    ):
        rows, ratios = [], {}
        for problem, result in results.items():
            ours, (name, peer) = _only(result["ours"]), best(result["peers"], key)
            ratios[problem] = table.ratio(peer.get(key), ours.get(key))
            us, them = (_cells(each, *columns.values()) for each in (ours, peer))
            rows.append([table.label(problem), number(ratios[problem], "×"), *us, name, *them])
        header = ["problem", "ratio", "our seconds", *list(columns)[1:], "best peer", *columns]
        table.show(f"Nested sampling, {key} time to an RMS error of {ERROR}", header, rows)
        table.summarise(ratios, *targets)

    def outcome(peer: Record) -> str:
        if "warm" in peer:
            return f"{number(peer['warm'])} ({number(peer.get('cold'))})"
        note = peer.get("note", "not entered")
        if note.startswith("dropped"):
            return f"pilot cut at {note.rpartition('after ')[2]}"
        return "missed" if "runs" in peer else note[:14]

    rows = [
        [table.label(problem), *(outcome(result["peers"].get(peer.name, {})) for peer in PEERS)]
        for problem, result in results.items()
    ]
    title = "Every peer's warm (cold) seconds; a pilot is cut once it can lead in neither"
    table.show(title, ["problem", *(peer.name for peer in PEERS)], rows)


def _print_costly(results: Record) -> None:
    rows = []
    for problem, result in results.items():
        ours, peer = _only(result["ours"]), _only(result["peers"])
        spent = "-"
        if "needed" in ours and "needed" in peer:
            times = ours["needed"] / peer["needed"]
            missed = ", MISSED" if times > MOST_EVALUATIONS else ""
            spent = f"{times:.2f}× (at most {MOST_EVALUATIONS}×{missed})"
        speed = table.against(table.ratio(peer.get("warm"), ours.get("warm")), 1)
        us, them = (_cells(each, "needed", "warm", "rms") for each in (ours, peer))
        rows.append([problem, spent, speed, *us, *them])
    header = ["problem", "evaluations", "speed", "our evals", "seconds", "RMS"]
    header += ["its evals", "seconds", "RMS"]
    table.show("A likelihood of about 1 ms, against nautilus, warm", header, rows)


def _print_wide(result: Record) -> None:
    def scaled(figures: Record) -> float | None:
        """The rough run is scaled by the error that it quotes, whatever its miss."""
        if figures.get("contestant") == ROUGH_NSS.name and "runs" in figures:
            return figures["seconds"] * (figures["error"] / ERROR) ** 2
        return figures.get("warm")

    rows = [
        [
            name,
            number(scaled(figures)),
            *_cells(figures, "seconds", "error", "evaluations"),
            " ".join(f"{run['offset']:+.2f}" for run in figures.get("runs", [])),
        ]
        for name, figures in (*result["ours"].items(), *result["peers"].items())
    ]
    header = ["contestant", "seconds", "a run", "quoted error", "a run's evals", "misses"]
    table.show(f"{WIDE}, warm time to an error of {ERROR}", header, rows)
    ratio = table.ratio(scaled(_only(result["peers"])), scaled(_only(result["ours"])))
    print(f"Ratio: {table.against(ratio, WIDE_TARGET)}")
