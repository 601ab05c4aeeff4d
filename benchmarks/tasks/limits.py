"""Time one contestant on toys, a limit, a search or a table, and check what it finds.

A contestant's entry takes the problem's name, data and answer, and gives `run(seed)`, which starts
afresh and gives its findings. Those of toys include `toys`, the number that it fitted.
"""

import math
from collections.abc import Callable
from statistics import median

import numpy as np

from benchmarks.problems import find
from benchmarks.worker import Record, age, prepared_answer, prepared_data, report, resolve, timed

Run = Callable[[int], Record]

SIGMAS = 5  # Monte Carlo errors
TOYS = {"two_bin": 50_000, "twenty_bin": 10_000}  # ours, for each hypothesis
SEARCH_TOYS = 1000
PATIENCE = 8  # seconds of warm runs, after which no more are begun


def contestant(entry: str, problem: str, work: str, repeats: int) -> None:
    """Report the cold time and the median warm one, or why a run missed the answer."""
    answer = prepared_answer(problem)
    run: Run = resolve(entry)(problem, prepared_data(problem), answer)
    (found, first), cold, runs = timed(run, 0), age(), list[tuple[Record, float]]()
    while len(runs) < repeats and sum(took for _, took in runs) < PATIENCE:
        runs.append(timed(run, len(runs) + 1))
    for each in (found, *(findings for findings, _ in runs)):
        if miss := _MISSES[work](each, answer):
            report(note=f"missed: {miss}")
            return
    record = {
        "first": first,
        "cold": cold,
        "warm": median(took for _, took in runs) if runs else None,
    }
    if "toys" in found:  # a peer leaves out of `seconds` what does not grow with the toys
        per_toy = median(each.get("seconds", took) / each["toys"] for each, took in runs)
        record |= {"toys": found["toys"], "per_toy": per_toy}
    if work == "search":
        rest = per_toy * (SEARCH_TOYS - found["toys"])
        record |= {"cold": cold + rest, "warm": median(took for _, took in runs) + rest}
    report(found=found, **record)


def toys(name: str, data: Record, answer: Record) -> Run:
    import jaxstat as js

    model, mu = find(name)(data).model(), answer["point"]["mu"]

    def run(seed: int) -> Record:
        found = js.cls(model, "mu", mu, method="toys", toys=TOYS[name], seed=seed, progress=False)
        assert found.valid
        return {"cls": found.observed, "error": found.observed_error, "toys": 2 * TOYS[name]}

    return run


def toy_limit(name: str, data: Record, answer: Record, method: str = "toys") -> Run:
    import jaxstat as js

    model = find(name)(data).model()

    def run(seed: int) -> Record:
        found = js.upper_limit(model, "mu", method=method, seed=seed, progress=False)  # type: ignore[arg-type]
        assert found.valid
        limits = np.r_[found.observed, found.expected]
        return {"limits": limits, "errors": np.r_[found.observed_error, found.expected_errors]}

    return run


def limit(name: str, data: Record, answer: Record) -> Run:
    return toy_limit(name, data, answer, "asymptotic")


def search(name: str, data: Record, answer: Record) -> Run:
    import jaxstat as js

    model, over = find(name)(data).model(), {"e_line": data["grid"]}

    def run(seed: int) -> Record:
        found = js.search(
            model, "ns", over, method="toys", toys=SEARCH_TOYS, seed=seed, progress=False
        )
        assert found.valid
        return {"ts": found.ts, "p": found.global_p_value, "toys": found.toys}

    return run


def table(name: str, data: Record, answer: Record) -> Run:
    from jaxstat.counting import feldman_cousins

    def run(seed: int) -> Record:
        found = feldman_cousins(data["n"][:, None], data["b"])
        ends = np.stack([found.low, found.high], axis=-1)
        return {"ends": [ends[r["n"], list(data["b"]).index(r["b"])] for r in answer["rows"]]}

    return run


def _toys_miss(found: Record, answer: Record) -> str | None:
    """A peer fits too few toys for its CLs to say much, so its statistic is checked too."""
    point = answer["point"]
    if abs(found.get("q_at_1", q := answer["exact"]["qtilde_mu1"]) - q) > 2e-3:
        return f"q̃(1) is {found['q_at_1']:.4f}, not {q:.4f}"
    if found["toys"] < 100:  # One toy in a tail would then be far beyond a normal error.
        return None
    error = found.get("error", math.sqrt(2 * point["clsb"] / found["toys"]) / point["clb"])
    if abs(found["cls"] - point["cls"]) > SIGMAS * math.hypot(error, point["cls_mc_error"]):
        return f"CLs is {found['cls']:.4f}, not {point['cls']:.4f}"
    return None


def _limit_miss(found: Record, answer: Record) -> str | None:
    exact = np.r_[answer["exact"]["ul95"], answer["exact"]["ul95_expected"]]
    gap = np.abs(found["limits"] / exact - 1).max()
    return None if gap < 1e-4 else f"a limit is off by {gap:.1g} of itself"


def _toy_limit_miss(found: Record, answer: Record) -> str | None:
    """No bands by toys are published, so they need only be near the asymptotic ones."""
    limits, errors, known = found["limits"], found["errors"], answer["toys"]
    if not (worst := (errors / limits).max()) <= 0.01:
        return f"an error is {worst:.2%}"
    if not abs(limits[0] - known["ul95"]) < SIGMAS * math.hypot(errors[0], known["ul95_mc_error"]):
        return f"the limit is {limits[0]:.4f}, not {known['ul95']:.4f}"
    gap = np.abs(limits[1:] / answer["exact"]["ul95_expected"] - 1).max()
    return None if gap < 0.1 else f"a band is {gap:.0%} from the asymptotic one"


def _search_miss(found: Record, answer: Record) -> str | None:
    if not abs(found["ts"] - answer["max_ts"]) < 2e-3:
        return f"the highest q0 is {found['ts']:.4f}, not {answer['max_ts']:.4f}"
    error = math.hypot(0.5 / math.sqrt(found["toys"]), answer["p_global_error"])
    return None if abs(found["p"] - answer["p_global"]) < SIGMAS * error else f"p is {found['p']}"


def _table_miss(found: Record, answer: Record) -> str | None:
    gap = np.abs(np.subtract(found["ends"], [row["adjusted"] for row in answer["rows"]])).max()
    return None if gap < 1e-4 else f"an end is off by {gap:.1g}"


_MISSES = {
    "toys": _toys_miss,
    "limit": _limit_miss,
    "toy_limit": _toy_limit_miss,
    "search": _search_miss,
    "table": _table_miss,
}
