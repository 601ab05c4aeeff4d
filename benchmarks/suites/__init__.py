"""The suites, which start the contestants and print their tables. Standard library only.

A suite is a module with `PROBLEMS`, the names it accepts, and `run(bench, problems)`, which prints
a table and returns its measurements for the JSON file. List it in `SUITES`.
"""

from benchmarks.suites import fit, hmc, imports

SUITES = {"hmc": hmc, "fit": fit, "import": imports}
