"""Metropolis against emcee, NumPyro and BlackJAX, and the diagnostics against ArviZ."""

from benchmarks import table
from benchmarks.bench import ONE_BLAS_THREAD, Bench, Contestant
from benchmarks.suites.chains import Contest, on_jax, show_cold, show_warm
from benchmarks.tasks.hmc import Effort
from benchmarks.worker import Record

PROBLEMS = (
    "banana",
    "crab",
    "kilpisjarvi_mod",
    "eight_schools",
    "logistic",
    "low_dim_gauss_mix",
    "spectrum",
    "gp_pois_regr",
    "diagnostics",
)
EMCEE_TARGET, EMCEE_FLOOR, JAX_TARGET, COLD_TARGET, DIAGNOSTICS_TARGET = 10, 3, 2, 2, 3
CAP, OUR_CAP = 15, 120  # seconds for one process

OURS = Contestant("jaxstat", "tasks.hmc:jaxstat_metropolis")
JITTED = Contestant("emcee, jitted", "peers.emcee_ensemble:jitted", variables=ONE_BLAS_THREAD)
NUMPY = Contestant("emcee, NumPy", "peers.emcee_ensemble:with_numpy")
ON_JAX = [
    on_jax("BlackJAX random walk", "jax_metropolis:random_walk"),
    on_jax("NumPyro AIES", "jax_metropolis:affine_invariant"),
    on_jax("NumPyro ESS", "jax_metropolis:ensemble_slice"),
]
EFFORT = Effort(pilot_draws=10_000, max_draws=10**7, patience=3, longest=2.5)
CONTEST = Contest("metropolis", OURS, [[JITTED], [NUMPY], ON_JAX], EFFORT, CAP, OUR_CAP, [NUMPY])


def run(bench: Bench, problems: list[str]) -> Record:
    results = {}
    for problem in problems:
        if problem != "diagnostics":
            bench.call("setup:prepare_spread", problem=problem)
            results[problem] = CONTEST.run(bench, problem)
    if results:
        show_warm("Metropolis against emcee", results, [JITTED], EMCEE_TARGET, EMCEE_FLOOR)
        show_warm("Metropolis against NumPyro and BlackJAX", results, ON_JAX, JAX_TARGET)
        show_cold("Metropolis against emcee", results, [JITTED, NUMPY], COLD_TARGET)
        print(f"Peers start within the posterior, for free, and are capped at {CAP} s a process.")
        table.footnotes(results, "the best peer" if bench.options.check else OURS.name)
    if "diagnostics" in problems:
        results["diagnostics"] = _diagnostics(bench)
    return results


def _diagnostics(bench: Bench) -> Record:
    def measure(task: str) -> Record:
        records = bench.call(f"diagnostics:{task}", problem="diagnostics")
        if "stopped" in records[-1]:
            print(f"diagnostics, {task}: {records.pop()['stopped']}")
        return {record["work"]: record for record in records}

    ours, theirs = measure("jaxstat"), bench.peers("diagnostics", lambda: measure("arviz"))
    rows = []
    for work, peer in theirs.items():
        mine = ours.get(work, {})
        agree = mine and abs(mine["first"] / peer["first"] - 1) < 1e-6
        seconds = mine["seconds"] if agree else None
        ratio = table.against(table.ratio(peer["seconds"], seconds), DIAGNOSTICS_TARGET)
        rows.append([work, ratio, table.number(seconds, " s"), table.number(peer["seconds"], " s")])
    title = "Diagnostics of 64 chains × 2000 draws × 1000 parameters"
    table.show(title, ["work", "ratio", "ours", "ArviZ"], rows)
    print("ArviZ takes one parameter at a time, so it is timed on a part of them and scaled.")
    return {"ours": ours, "peers": theirs}
