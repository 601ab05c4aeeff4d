"""HMC: ESS per warm second, and cold time to ESS 1000, against the best peer on each problem."""

import time
from statistics import median

from benchmarks import table
from benchmarks.bench import (
    CORES_AS_DEVICES,
    GPU_BUDGET,
    ONE_BLAS_THREAD,
    Bench,
    Contestant,
    by_setting,
)
from benchmarks.problems import POSTERIORS
from benchmarks.table import best, number
from benchmarks.worker import Record

PROBLEMS = tuple(POSTERIORS)
WARM_TARGET, WARM_FLOOR, COLD_TARGET = 3, 1, 2
ESS = 1000
CAP, OUR_CAP = 90, 300  # seconds for one process
SAME_ESS = 1.3  # a peer further than this factor from our ESS is scaled to it


def _on_jax(name: str, entry: str) -> Contestant:
    return Contestant(name, f"peers.{entry}", variables=CORES_AS_DEVICES | ONE_BLAS_THREAD)


OURS = Contestant("jaxstat", "tasks.hmc:jaxstat")
CHEES = _on_jax("BlackJAX ChEES", "blackjax_hmc:chees")
NUMPYRO = _on_jax("NumPyro NUTS", "numpyro_hmc:settings")
# The likely winners come first, so that the others can be dropped sooner.
PEERS = [
    _on_jax("BlackJAX NUTS low-rank", "blackjax_hmc:low_rank"),
    CHEES,
    _on_jax("BlackJAX NUTS dense", "blackjax_hmc:dense"),
    _on_jax("BlackJAX NUTS diagonal", "blackjax_hmc:diagonal"),
    _on_jax("BlackJAX adjusted MCLMC", "blackjax_hmc:mclmc"),
    NUMPYRO,
    Contestant("nutpie", "peers.nutpie_hmc:settings", "nutpie", ONE_BLAS_THREAD),
]


def run(bench: Bench, problems: list[str]) -> Record:
    results = {}
    end = bench.started + GPU_BUDGET
    for done, problem in enumerate(problems):
        share = (end - time.monotonic()) / (len(problems) - done) if bench.options.gpu else None
        results[problem] = _contest(bench, problem, share)
    _print(results)
    table.footnotes(results, "the best peer" if bench.options.check else OURS.name)
    return results


def _contest(bench: Bench, problem: str, seconds: float | None) -> Record:
    """Us, then the peers to the ESS that we reached, all within `seconds` if that is given."""
    end = time.monotonic() + (seconds or float("inf"))
    common = {"problem": problem, "seeds": bench.options.seeds}
    entrants = bench.chosen(PEERS)
    if bench.options.gpu:
        installed = [peer for peer in entrants if peer.name.split()[0].lower() in bench.machine]
        entrants = sorted(installed, key=lambda peer: peer not in (NUMPYRO, CHEES))

    def enter(task: str, who: Contestant, cap: float, **arguments: object) -> Record:
        start = time.monotonic()
        if start > end:
            return {who.name: {"note": "not run, for lack of time"}}
        records = bench.call(task, who, min(cap, end - start), **common, **arguments)
        results = by_setting(who, records)
        for name, result in results.items():
            result |= _medians(result.get("runs", []))
            figures = f"{number(result.get('rate'))} ESS/s, cold {number(result.get('cold'), ' s')}"
            took = f"[{time.monotonic() - start:.0f} s]"
            table.progress(f"{problem}: {name}: {figures} {result.get('note') or ''} {took}")
        return results

    def measure_peers() -> Record:
        results: Record = {}
        for peer in entrants:
            leaders = {key: best(results, key)[1].get(key) for key in ("per_ess", "cold")}
            results |= enter("hmc:peer", peer, CAP, target=target, leaders=leaders)
        return results

    ours = {} if bench.options.check else enter("hmc:ours", OURS, OUR_CAP)
    target = max(ESS, ours.get(OURS.name, {}).get("ess", 0))
    measured = bench.peers(problem, measure_peers)
    peers = {name: _at_ess(result, target) for name, result in measured.items()}
    leader = best(peers, "per_ess")[1]
    if bench.options.check and leader:
        who = next(peer for peer in PEERS if peer.name == leader["contestant"])
        ours = enter(
            "hmc:stand_in", who, CAP, setting=leader["setting"], draws=round(leader["draws"])
        )
    return {"ours": ours, "peers": peers}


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


def _print(results: Record) -> None:
    def warm(result: Record) -> list[str]:
        cost = result["evaluations"] / result["ess"] if result.get("ess") else None
        return [*(number(result.get(key)) for key in ("rate", "seconds", "ess")), number(cost)]

    def cold(result: Record) -> list[str]:
        return [number(result.get("cold"))]

    columns = ["ESS/s", "seconds", "ESS", "evals/ESS"]
    for title, key, header, cells, targets in (
        ("HMC, warm (medians over seeds)", "per_ess", columns, warm, (WARM_TARGET, WARM_FLOOR)),
        (f"HMC, cold time to ESS {ESS}", "cold", ["seconds"], cold, (COLD_TARGET,)),
    ):
        rows, ratios = [], {}
        for problem, result in results.items():
            ours = next(iter(result["ours"].values()), {})
            name, peer = best(result["peers"], key)
            ratios[problem] = table.ratio(peer.get(key), ours.get(key))
            name += "".join(f" ({mark})" for mark in ("saved", "scaled") if mark in peer)
            figure = number(ratios[problem], "×")
            rows.append([table.label(problem), figure, *cells(ours), name, *cells(peer)])
        ours_header = [f"our {header[0]}", *header[1:]]
        table.show(title, ["problem", "ratio", *ours_header, "best peer", *header], rows)
        table.summarise(ratios, *targets)
