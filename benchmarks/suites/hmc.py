"""HMC: ESS per warm second, and cold time to ESS 1000, against the best peer on each problem."""

import time

from benchmarks import table
from benchmarks.bench import GPU_BUDGET, ONE_BLAS_THREAD, Bench, Contestant
from benchmarks.problems import POSTERIORS
from benchmarks.suites.chains import Contest, on_jax, show_cold, show_warm
from benchmarks.tasks.hmc import Effort
from benchmarks.worker import Record

PROBLEMS = tuple(POSTERIORS)
WARM_TARGET, WARM_FLOOR, COLD_TARGET = 3, 1, 2
CAP, OUR_CAP = 90, 300  # seconds for one process

OURS = Contestant("jaxstat", "tasks.hmc:jaxstat_hmc")
CHEES = on_jax("BlackJAX ChEES", "blackjax_hmc:chees")
NUMPYRO = on_jax("NumPyro NUTS", "numpyro_hmc:settings")
# The likely winners come first, so that the others can be dropped sooner.
PEERS = [
    on_jax("BlackJAX NUTS low-rank", "blackjax_hmc:low_rank"),
    CHEES,
    on_jax("BlackJAX NUTS dense", "blackjax_hmc:dense"),
    on_jax("BlackJAX NUTS diagonal", "blackjax_hmc:diagonal"),
    on_jax("BlackJAX adjusted MCLMC", "blackjax_hmc:mclmc"),
    NUMPYRO,
    Contestant("nutpie", "peers.nutpie_hmc:settings", "nutpie", ONE_BLAS_THREAD),
]


def run(bench: Bench, problems: list[str]) -> Record:
    entrants = PEERS
    if bench.options.gpu:
        installed = [peer for peer in PEERS if peer.name.split()[0].lower() in bench.machine]
        entrants = sorted(installed, key=lambda peer: peer not in (NUMPYRO, CHEES))
    contest = Contest("hmc", OURS, [entrants], Effort(), CAP, OUR_CAP)
    results = {}
    end = bench.started + GPU_BUDGET
    for done, problem in enumerate(problems):
        share = (end - time.monotonic()) / (len(problems) - done) if bench.options.gpu else None
        results[problem] = contest.run(bench, problem, share)
    show_warm("HMC", results, PEERS, WARM_TARGET, WARM_FLOOR)
    show_cold("HMC", results, PEERS, COLD_TARGET)
    table.footnotes(results, "the best peer" if bench.options.check else OURS.name)
    return results
