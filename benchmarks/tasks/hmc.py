"""Time one sampler on one problem: the cold run first, then the warm seeds.

A peer's entry takes the problem's name and data, and gives `{setting: compile}`. Each `compile()`
does all the compiling and returns `run(seed, draws) -> Run`, with `draws` summed over the chains.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, partial
from statistics import median
from typing import Any, NamedTuple

from benchmarks.problems import find
from benchmarks.worker import Record, age, deadline, prepared_data, report, resolve, timed

COLD_ESS = 1000
MAX_VALUES = 10**8  # draws times parameters, which bounds the memory
TRUSTED_ESS = 100  # a pilot with less says too little to be scaled up
# Times the leading peer's warm time. A pilot gets more room, because a short run understates ESS.
BEHIND, FAR_BEHIND = 1.6, 2.5
CHEAP = 0.3  # seconds; a shorter pilot is too noisy to drop a setting by


class Effort(NamedTuple):
    """How much a peer is run."""

    pilot_draws: int = 1000
    max_draws: int = 100_000
    patience: float = 20  # seconds of warm runs after which it gets no more seeds
    longest: float = 1e6  # seconds of one run, which then stops short of our ESS and is scaled


@dataclass(frozen=True)
class Run:
    """A finished run. `chains()` names the draws, and is called outside the timing."""

    chains: Callable[[], Mapping[str, Any]]
    evaluations: int
    warmup_evaluations: int = 0
    converged: bool = True


def _jaxstat(method: str, problem: str, data: Record) -> Callable[[int], Run]:
    import jaxstat as js

    model = find(problem)(data).model()

    def run(seed: int) -> Run:
        posterior = getattr(js, method)(model, seed=seed, progress=False)
        return Run(lambda: posterior.chains, posterior.num_evaluations, 0, posterior.converged)

    return run


jaxstat_hmc, jaxstat_metropolis = partial(_jaxstat, "hmc"), partial(_jaxstat, "metropolis")


def ours(entry: str, problem: str, seeds: int) -> None:
    """Time a sampler that decides for itself when to stop."""
    _time_whole_runs(resolve(entry)(problem, prepared_data(problem)), problem, seeds)


def stand_in(entry: str, problem: str, seeds: int, setting: str, draws: int) -> None:
    """Time a peer just as we are timed, on seeds that it has not met."""
    run = resolve(entry)(problem, prepared_data(problem))[setting]()
    _time_whole_runs(lambda seed: run(100 + seed, draws), problem, seeds)


def _time_whole_runs(run: Callable[[int], Run], problem: str, seeds: int) -> None:
    outcome = run(0)
    cold = age()
    first = _judge(problem, outcome, cold)
    for seed in range(1, seeds + 1):
        warm = _judge(problem, *timed(run, seed))
        report(run=warm)
        if seed == 1 and first["miss"]:
            report(note=f"the cold run missed: {first['miss']}")
        elif seed == 1:  # a shortfall of ESS is made up at the warm rate
            report(cold=cold + warm["seconds"] * max(0, COLD_ESS / first["ess"] - 1))


def peer(
    entry: str, problem: str, seeds: int, target: float, leaders: Record, effort: list[Any]
) -> None:
    """Time each setting of a peer. `leaders` has the best `per_ess` and `cold` of peers so far."""
    settings = resolve(entry)(problem, prepared_data(problem))
    shared, limits = age(), Effort(*effort)
    per_ess, best_cold = (leaders[key] or float("inf") for key in ("per_ess", "cold"))
    for setting, compile_ in settings.items():
        report(setting=setting)
        run, compiling = timed(compile_)
        setup = shared + compiling
        with deadline(max(best_cold - setup, 1.5 * FAR_BEHIND * per_ess * target, 3)):
            outcome, seconds = timed(run, 0, limits.pilot_draws)
        pilot = _judge(problem, outcome, seconds)

        runs = [pilot]
        draws = _draws_for(target, runs)
        expected = _seconds_for(draws, runs)
        behind = expected / (per_ess * target)
        if (behind > FAR_BEHIND and expected > CHEAP) or draws > limits.max_draws:
            report(note=f"dropped after a pilot with ESS {pilot['ess']:.0f}, {behind:.1f}× behind")
        else:
            runs = _warm_runs(run, problem, seeds, target, pilot, per_ess, limits)
            per_ess = min(per_ess, 1 / max(median(map(_rate, runs)), 1e-9))

        # The pilot was the first call; lengthen or shorten its sampling to give COLD_ESS.
        if any(_rate(each) and each["ess"] >= TRUSTED_ESS for each in runs):
            change = _seconds_for(_draws_for(COLD_ESS, runs), runs) - _seconds_for(
                pilot["draws"], runs
            )
            report(cold=setup + seconds + change)
            best_cold = min(best_cold, setup + seconds + change)


def _warm_runs(
    run: Callable[[int, int], Run],
    problem: str,
    seeds: int,
    target: float,
    pilot: Record,
    lead: float,
    limits: Effort,
) -> list[Record]:
    """Runs to about ESS `target`; fewer if they are slow, or behind `lead` seconds per ESS."""
    most = min(limits.max_draws, MAX_VALUES // _referee(problem).start().size)
    most = min(most, round(pilot["draws"] * max(limits.longest / pilot["seconds"], 1)))
    runs: list[Record] = []
    for seed in range(1, seeds + 1):
        draws = min(_draws_for(target, runs or [pilot]), most)
        runs.append(_judge(problem, *timed(run, seed, draws)))
        report(run=runs[-1])
        spent = sum(each["seconds"] for each in runs)
        if spent > limits.patience or (spent > 2 and max(map(_rate, runs)) * lead * BEHIND < 1):
            break
    return runs


def _rate(run: Record) -> float:
    return 0.0 if run["miss"] else run["ess"] / run["seconds"]


def _draws_for(ess: float, runs: list[Record]) -> int:
    return round(ess / median(max(run["ess"], 1) / run["draws"] for run in runs))


def _seconds_for(draws: int, runs: list[Record]) -> float:
    """The time for a warm-up and `draws` draws, sharing out each run's time by evaluations."""

    def scaled(run: Record) -> float:
        warmup = run["warmup_evaluations"] / run["evaluations"]
        return run["seconds"] * (warmup + (1 - warmup) * draws / run["draws"])

    return median(map(scaled, runs))


@cache
def _referee(problem: str) -> Any:
    return find(problem)(prepared_data(problem))


def _judge(problem: str, run: Run, seconds: float) -> Record:
    from benchmarks.tasks.ess import smallest_ess

    chains = dict(run.chains())
    ess = smallest_ess(chains)
    shape = next(iter(chains.values())).shape
    if not run.converged or ess < 10:
        miss = "it did not converge"
    else:
        miss = _referee(problem).miss(chains, ess)
    return {
        "seconds": seconds,
        "ess": ess,
        "draws": shape[0] * shape[1],
        "evaluations": int(run.evaluations),
        "warmup_evaluations": int(run.warmup_evaluations),
        "miss": miss,
    }
