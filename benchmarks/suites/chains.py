"""What the suites of Markov chains share: one contest on one problem, and its tables."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import median

from benchmarks import table
from benchmarks.bench import CORES_AS_DEVICES, ONE_BLAS_THREAD, Bench, Contestant, by_setting
from benchmarks.table import best, number
from benchmarks.tasks.hmc import COLD_ESS, Effort
from benchmarks.worker import Record

SAME_ESS = 1.3  # a peer further than this factor from our ESS is scaled to it


def on_jax(name: str, entry: str) -> Contestant:
    return Contestant(name, f"peers.{entry}", variables=CORES_AS_DEVICES | ONE_BLAS_THREAD)


@dataclass(frozen=True)
class Contest:
    """Us against groups of peers. A peer that is far behind the best of its group is dropped."""

    name: str
    ours: Contestant
    groups: Sequence[Sequence[Contestant]]
    effort: Effort
    cap: float  # seconds for the process of a peer
    our_cap: float
    cold_only: Sequence[Contestant] = ()  # one short run is enough for these

    def run(self, bench: Bench, problem: str, seconds: float | None = None) -> Record:
        """Us, then the peers to the ESS that we reached, all within `seconds` if that is given."""
        end = time.monotonic() + (seconds or float("inf"))
        common = {"problem": problem, "seeds": bench.options.seeds}

        def enter(task: str, who: Contestant, cap: float, **arguments: object) -> Record:
            start = time.monotonic()
            if start > end:
                return {who.name: {"note": "not run, for lack of time"}}
            records = bench.call(task, who, min(cap, end - start), **common | arguments)
            results = by_setting(who, records)
            for name, result in results.items():
                result |= _medians(result.get("runs", []))
                figures = (
                    f"{number(result.get('rate'))} ESS/s, cold {number(result.get('cold'), ' s')}"
                )
                took = f"[{time.monotonic() - start:.0f} s]"
                table.progress(f"{problem}: {name}: {figures} {result.get('note') or ''} {took}")
            return results

        def measure_peers() -> Record:
            results: Record = {}
            for group in self.groups:
                for peer in bench.chosen(list(group)):
                    rivals = _among(results, group)
                    leaders = {key: best(rivals, key)[1].get(key) for key in ("per_ess", "cold")}
                    size = (
                        {"target": COLD_ESS, "seeds": 1}
                        if peer in self.cold_only
                        else {"target": target}
                    )
                    results |= enter(
                        "hmc:peer", peer, self.cap, leaders=leaders, effort=self.effort, **size
                    )
            return results

        ours = {} if bench.options.check else enter("hmc:ours", self.ours, self.our_cap)
        target = max(COLD_ESS, ours.get(self.ours.name, {}).get("ess", 0))
        measured = bench.peers(f"{self.name}_{problem}", measure_peers)
        peers = {name: _at_ess(result, target) for name, result in measured.items()}
        leader = best(peers, "per_ess")[1]
        if bench.options.check and leader:
            who = next(p for group in self.groups for p in group if p.name == leader["contestant"])
            draws = round(leader["draws"])
            ours = enter("hmc:stand_in", who, self.our_cap, setting=leader["setting"], draws=draws)
        return {"ours": ours, "peers": peers}


def show_warm(title: str, results: Record, peers: Sequence[Contestant], *targets: float) -> None:
    """ESS per warm second against the best of some peers, with a target and perhaps a floor."""

    def cells(result: Record) -> list[str]:
        cost = result["evaluations"] / result["ess"] if result.get("ess") else None
        return [*(number(result.get(key)) for key in ("rate", "seconds", "ess")), number(cost)]

    header = ["ESS/s", "seconds", "ESS", "evals/ESS"]
    ratios = _show(f"{title}, warm (medians over seeds)", results, peers, "per_ess", header, cells)
    table.summarise(ratios, *targets)


def show_cold(title: str, results: Record, peers: Sequence[Contestant], target: float) -> None:
    """The cold time against the best of some peers."""
    title = f"{title}, cold time to ESS {COLD_ESS}"
    ratios = _show(title, results, peers, "cold", ["seconds"], lambda r: [number(r.get("cold"))])
    table.summarise(ratios, target)


def _show(
    title: str,
    results: Record,
    peers: Sequence[Contestant],
    key: str,
    header: list[str],
    cells: Callable[[Record], list[str]],
) -> dict[str, float | None]:
    rows, ratios = [], {}
    for problem, result in results.items():
        ours = next(iter(result["ours"].values()), {})
        name, peer = best(_among(result["peers"], peers), key)
        ratios[problem] = table.ratio(peer.get(key), ours.get(key))
        name += "".join(f" ({mark})" for mark in ("saved", "scaled") if mark in peer)
        figure = number(ratios[problem], "×")
        rows.append([table.label(problem), figure, *cells(ours), name, *cells(peer)])
    ours_header = [f"our {header[0]}", *header[1:]]
    table.show(title, ["problem", "ratio", *ours_header, "best peer", *header], rows)
    return ratios


def _among(results: Record, peers: Sequence[Contestant]) -> Record:
    names = {peer.name for peer in peers}
    return {name: result for name, result in results.items() if result.get("contestant") in names}


def _medians(runs: list[Record]) -> Record:
    """Medians over seeds. A run that missed the answer has no time, so its rate counts as zero."""
    if not runs:
        return {}
    figures = {key: median(run[key] for run in runs) for key in runs[0] if key != "miss"}
    rate = median(0 if run["miss"] else run["ess"] / run["seconds"] for run in runs)
    if misses := [run["miss"] for run in runs if run["miss"]]:
        figures["note"] = f"{len(misses)} of {len(runs)} warm runs missed: {misses[0]}"
    return figures | ({"rate": rate, "per_ess": 1 / rate} if rate else {"cold": None})


def _at_ess(result: Record, ess: float) -> Record:
    """A peer's figures had it sampled to `ess` after the same warm-up, if it was far from that."""
    if "rate" not in result or 1 / SAME_ESS < result["ess"] / ess < SAME_ESS:
        return result
    share = result["warmup_evaluations"] / result["evaluations"]
    factor = share + (1 - share) * ess / result["ess"]
    per_ess = result["per_ess"] * result["ess"] * factor / ess
    scaled = {key: result[key] * factor for key in ("seconds", "evaluations")}
    scaled["draws"] = round(result["draws"] * ess / result["ess"])
    return result | scaled | {"ess": ess, "per_ess": per_ess, "rate": 1 / per_ess, "scaled": True}
