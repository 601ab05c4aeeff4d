"""Small fits with their profile intervals, and modes of 10,000 parameters."""

from benchmarks import table
from benchmarks.bench import ONE_BLAS_THREAD, Bench, Contestant, by_setting
from benchmarks.problems import FITS
from benchmarks.problems.bounds import BOUNDS
from benchmarks.table import best, number
from benchmarks.worker import Record

PROBLEMS = tuple(FITS)
CAP = 120  # seconds for one process
REPEATS = 3  # the fewest warm fits

ONE_START = Contestant("jaxstat", "tasks.fit:one_start")
DEFAULT = Contestant("jaxstat", "tasks.fit:default")
IMINUIT = Contestant("iminuit", "peers.iminuit_fit:settings", variables=ONE_BLAS_THREAD)
GAMMAPY = Contestant("gammapy", "peers.gammapy_fit:settings", "gammapy", ONE_BLAS_THREAD)
SCIPY = Contestant("scipy L-BFGS-B", "peers.scipy_map:settings", variables=ONE_BLAS_THREAD)

# The comparisons with each peer, and their targets.
TARGETS = {
    IMINUIT.name: {"warm": 2, "cold": 1},
    GAMMAPY.name: {"cold": 2},
    SCIPY.name: {"warm": 2, "cold": None},
}


def run(bench: Bench, problems: list[str]) -> Record:
    results = {problem: _contest(bench, problem) for problem in problems}
    rows = [row for problem, result in results.items() for row in _rows(problem, **result)]
    header = ["problem", "call", "ratio", "ours", "evals", "peer", "time", "evals", "our default"]
    table.show("Fits, against starts=1 on the small ones (* held out)", header, rows)
    table.footnotes(results, "the first peer" if bench.options.check else DEFAULT.name)
    return results


def enter(bench: Bench, who: Contestant, cap: float, problem: str, repeats: int) -> Record:
    """One contestant's times for a single fit, by setting."""
    table.progress(f"{problem}: {who.name}")
    return by_setting(who, bench.call("fit:contestant", who, cap, problem=problem, repeats=repeats))


def _contest(bench: Bench, problem: str) -> Record:
    def measure(contestants: list[Contestant]) -> Record:
        results: Record = {}
        for who in contestants:
            results |= enter(bench, who, CAP, problem, repeats=0 if who is GAMMAPY else REPEATS)
        return results

    ours, peers = ([ONE_START, DEFAULT], [IMINUIT]) if problem in BOUNDS else ([DEFAULT], [SCIPY])
    if bench.options.check:
        ours = peers
    elif problem == "crab_joint":
        peers.append(GAMMAPY)
    entrants = bench.chosen(peers)
    return {"ours": measure(ours), "peers": bench.peers(problem, lambda: measure(entrants))}


def _rows(problem: str, ours: Record, peers: Record) -> list[list[str]]:
    def cells(result: Record, call: str) -> list[str]:
        seconds = result.get(call)
        time = (
            number(seconds and 1000 * seconds, " ms") if call == "warm" else number(seconds, " s")
        )
        return [time, number(result.get("evaluations"))]

    default = ours.get("jaxstat, default", {})
    local = {name: result for name, result in ours.items() if result is not default} or ours
    rows = []
    for contestant in dict.fromkeys(peer["contestant"] for peer in peers.values()):
        settings = {name: peer for name, peer in peers.items() if peer["contestant"] == contestant}
        for call, target in TARGETS[contestant].items():
            (name, peer), (_, us) = best(settings, call), best(local, call)
            ratio = table.ratio(peer.get(call), us.get(call))
            beside = table.ratio(peer.get(call), default.get(call))
            rows.append(
                [
                    table.label(problem),
                    call,
                    table.against(ratio, target) if target else number(ratio, "×"),
                    *cells(us, call),
                    name + (" (saved)" if "saved" in peer else ""),
                    *cells(peer, call),
                    f"{cells(default, call)[0]}, {number(beside, '×')}" if default else "-",
                ]
            )
    return rows
