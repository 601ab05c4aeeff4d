"""Toys, CLs limits, the global p-value of a line search, and the Feldman-Cousins table."""

from typing import NamedTuple

from benchmarks import table
from benchmarks.bench import ONE_BLAS_THREAD, Bench, Contestant, by_setting
from benchmarks.problems import LIMITS
from benchmarks.table import best, number
from benchmarks.worker import Record

PROBLEMS = tuple(LIMITS)
CAP = 90  # seconds for one process
TABLE_TARGET = 1  # second


class Contest(NamedTuple):
    """What the peers do beside us, and the target for each kind of peer and time."""

    problem: str
    work: str
    title: str
    targets: dict[tuple[str, str], float]
    theirs: str = ""  # if it is not our work


_TOYS = {("pyhf", "per_toy"): 500.0, ("iminuit", "per_toy"): 30.0}
CONTESTS = [
    Contest("two_bin", "toys", "toys", _TOYS),
    Contest("twenty_bin", "toys", "toys", _TOYS),
    Contest("two_bin", "toy_limit", "toy limit to 1%", {("pyhf", "cold"): 1 / 5}, "limit"),
    Contest("twenty_bin", "limit", "asymptotic limit", {("pyhf", "cold"): 2, ("pyhf", "warm"): 50}),
    Contest(
        "fermi_search", "search", "1000 toys", {("iminuit", "cold"): 5, ("iminuit", "warm"): 5}
    ),
    Contest("unified_table", "table", "21 × 20 intervals", {}),
]


def run(bench: Bench, problems: list[str]) -> Record:
    contests = {_name(c): c for c in CONTESTS if c.problem in problems}
    results = {name: _measure(bench, name, contest) for name, contest in contests.items()}
    rows = [row for name, contest in contests.items() for row in _rows(contest, **results[name])]
    header = ["problem", "work", "call", "ratio", "ours", "peer", "its figure"]
    table.show(
        "Limits with bands, and toys. Peers use one core, and fit only a few toys", header, rows
    )
    print("A toy is drawn and then fitted twice. The toy limit is against pyhf's asymptotic one.")
    print("The peer's search is scaled up from its toys to 1000. First: cold, less imports.")
    table.footnotes(results, "the peer" if bench.options.check else "jaxstat")
    return results


def _name(contest: Contest) -> str:
    return contest.problem.removesuffix(f"_{contest.work}") + f"_{contest.work}"


def _peers(kind: str, work: str) -> list[Contestant]:
    if kind == "iminuit":
        return [Contestant(kind, f"peers.iminuit_limits:{work}", variables=ONE_BLAS_THREAD)]
    return [
        Contestant(
            f"pyhf ({backend})",
            f"peers.pyhf_limits:{work}",
            "pyhf",
            ONE_BLAS_THREAD | {"PYHF_BACKEND": backend},
        )
        for backend in ("numpy", "jax")
    ]


def _measure(bench: Bench, name: str, contest: Contest) -> Record:
    theirs, kinds = contest.theirs or contest.work, dict.fromkeys(k for k, _ in contest.targets)
    peers = [peer for kind in kinds for peer in _peers(kind, theirs)]
    cold_only = {call for _, call in contest.targets} == {"cold"}

    def enter(contestants: list[Contestant], work: str) -> Record:
        results: Record = {}
        for who in contestants:
            table.progress(f"{name}: {who.name}")
            arguments = {"problem": contest.problem, "work": work}
            repeats = 0 if cold_only else bench.options.seeds
            records = bench.call("limits:contestant", who, CAP, repeats=repeats, **arguments)
            results |= by_setting(who, records)
        return results

    if bench.options.check and peers:
        ours = enter(peers[-1:], theirs)
    else:
        ours = enter([Contestant("jaxstat", f"tasks.limits:{contest.work}")], contest.work)
    rivals = bench.peers(name, lambda: enter(bench.chosen(peers), theirs)) if peers else {}
    return {"ours": ours, "peers": rivals}


def _rows(contest: Contest, ours: Record, peers: Record) -> list[list[str]]:
    (us,), rows = ours.values(), []
    for (kind, call), target in contest.targets.items():
        name, peer = best({n: each for n, each in peers.items() if n.startswith(kind)}, call)
        ratio = table.against(table.ratio(peer.get(call), us.get(call)), target)
        shown = "warm" if call == "per_toy" else call
        rows.append([shown, ratio, _figure(us, call), name, _figure(peer, call)])
    for call in () if contest.targets else ("first", "warm"):
        missed = "" if us.get(call, TABLE_TARGET) < TABLE_TARGET else ", MISSED"
        rows.append([call, f"(under {TABLE_TARGET} s{missed})", _figure(us, call), "-", "-"])
    return [[contest.problem, contest.title, *row] for row in rows]


def _figure(result: Record, call: str) -> str:
    if call == "per_toy" and call in result:
        return f"{number(1 / result[call])} toys/s, from {result['toys']:,}"
    return number(result.get(call), " s")
