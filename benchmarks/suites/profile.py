"""Profiles in one and two parameters, comparisons with the posterior, and a corner plot."""

from benchmarks import table
from benchmarks.bench import Bench, Contestant, by_setting
from benchmarks.problems import SCANS
from benchmarks.table import best, number
from benchmarks.worker import Record

PROBLEMS = tuple(SCANS)
CAP = 180  # seconds for one process
DELTA_TOLERANCE = 2e-3  # in −2 ln L

# By the last word of a problem's name: the entry, the peer, and the targets.
KINDS = {
    "profile": ("profiles", "iminuit", {"warm": 10}),
    "surface": ("profiles", "iminuit", {"warm": 20}),
    "comparison": ("comparisons", "iminuit and emcee", {"warm": 10, "cold": 2}),
    "corner": ("corners", "corner", {"warm": 2}),
}


def run(bench: Bench, problems: list[str]) -> Record:
    results = {problem: _contest(bench, problem) for problem in problems}
    rows = [row for problem, result in results.items() for row in _rows(problem, **result)]
    header = ["problem", "call", "ratio", "ours", "peer", "time", "our default", "accuracy"]
    table.show("Profiles, against starts=1; comparisons; corner plots (* held out)", header, rows)
    table.footnotes(results, "the peer" if bench.options.check else "jaxstat")
    return results


def _contest(bench: Bench, problem: str) -> Record:
    entry, name, _ = KINDS[problem.rpartition("_")[2]]
    peer = Contestant(name, f"peers.scans:{entry}", variables={"MPLBACKEND": "agg"})
    ours = Contestant("jaxstat", f"tasks.profile:{entry}", variables=peer.variables)

    def measure(contestants: list[Contestant]) -> Record:
        results: Record = {}
        for who in contestants:
            table.progress(f"{problem}: {who.name}")
            arguments = {"problem": problem, "repeats": bench.options.seeds}
            results |= by_setting(who, bench.call("profile:contestant", who, CAP, **arguments))
        return results

    return {
        "ours": measure([peer if bench.options.check else ours]),
        "peers": bench.peers(problem, lambda: measure(bench.chosen([peer]))),
    }


def _rows(problem: str, ours: Record, peers: Record) -> list[list[str]]:
    default, rows = ours.get("jaxstat, default", {}), []
    local = {name: result for name, result in ours.items() if result is not default} or ours
    for call, target in KINDS[problem.rpartition("_")[2]][2].items():
        (name, peer), (_, us) = best(peers, call), best(local, call)
        seconds, accuracy = us.get(call), ""
        if us.get("delta") and peer.get("delta"):
            excess = max(
                a - b for a, b in zip(_flat(us["delta"]), _flat(peer["delta"]), strict=True)
            )
            accuracy = f"at most {excess:.1g} above the peer's"
            seconds = seconds if excess < DELTA_TOLERANCE else None
        if us.get("ess") and peer.get("ess"):
            accuracy = f"ESS {number(us['ess'])}; the peer's {number(peer['ess'])}"
        beside = table.ratio(peer.get(call), default.get(call))
        rows.append(
            [
                table.label(problem),
                call,
                table.against(table.ratio(peer.get(call), seconds), target),
                number(seconds and 1000 * seconds, " ms"),
                name,
                number(peer.get(call) and 1000 * peer[call], " ms"),
                f"{number(1000 * default[call], ' ms')}, {number(beside, '×')}"
                if default.get(call) and default is not us
                else "-",
                accuracy,
            ]
        )
    return rows


def _flat(values: list) -> list[float]:
    return [x for row in values for x in row] if isinstance(values[0], list) else values
