"""The suites, which start the contestants and print their tables. Standard library only.

A suite is a module with `PROBLEMS`, the names it accepts, and `run(bench, problems)`, which prints
a table and returns its measurements for the JSON file. List it in `SUITES`.
"""

from benchmarks.suites import batch, fit, hmc, imports, limits, metropolis, nested, profile

SUITES = {
    "hmc": hmc,
    "metropolis": metropolis,
    "fit": fit,
    "batch": batch,
    "profile": profile,
    "nested": nested,
    "limits": limits,
    "import": imports,
}
ON_GPU = ["batch", "hmc"]  # in the order that they run: the last takes the time that is left
