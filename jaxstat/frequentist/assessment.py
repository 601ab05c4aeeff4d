"""The local and global p-values of a scan: how many toys, and whether the formulae may stand."""

import math
from typing import Any

import numpy as np

from jaxstat.frequentist.methods import SIGMA_TOLERANCE
from jaxstat.frequentist.scanner import Place, Scanner
from jaxstat.frequentist.tails import TIE
from jaxstat.frequentist.trials import Tail, Trials, crossings, global_formula, local_formula
from samplers.runtime import Verdict

_FIRST_TOYS, _FOR_CROSSINGS, _MOST_TOYS, _WORK = 1000, 200, 2**16, 1e10
PRECISION = 0.03  # In σ.
_HIGHEST = 600  # The q0 beyond which the squares of weights underflow.
_FEW, _TOO_FEW = 30, 4  # Toys in a tail.


class Assessment:
    """Runs the toys that a method needs, and chooses between them and the formulae."""

    def __init__(
        self, scanner: Scanner, places: list[Place], q0: np.ndarray, method: str,
        count: int | None, rng: np.random.Generator, on_block: Any,
    ) -> None:  # fmt: skip
        self._scanner, self._places, self._q0, self._rng = scanner, places, q0, rng
        self._on_block, self._ts = on_block, float(q0.max())
        self._regular = len(scanner.names) == 1 and not scanner.idle
        self.toys = self.failed = 0
        self.method = self.local_method = "asymptotic"
        self.checked = False
        self.problem: str | None = None
        self.local = Tail(local_formula(q0), np.zeros(len(q0)))
        if scanner.experiment.obstacle:
            self.overall = self.formula = global_formula(self._ts, crossings(q0[None]), rng)
            self.note = "Unchecked: the model cannot simulate, so crossings are the data's own."
            return
        plain = Trials(scanner, places, q0, rng)
        if method == "asymptotic":
            self._add(plain, _FOR_CROSSINGS)
            self.overall = self.formula = global_formula(self._ts, plain.crossings, rng)
            self.note = "Unchecked: toys only counted upcrossings."
            return
        trials = self._run(plain, count)
        self.formula = Tail(math.nan, math.nan)
        if self._regular:
            self.formula = global_formula(self._ts, plain.crossings, rng)
        self.overall = trials.globally(self._ts)
        self.note = "" if trials is plain else "Toys with a signal were weighted to reach the tail."
        trusting = method == "auto" and self._regular
        if self.overall.support < _TOO_FEW:
            self._beyond(plain, trusting)
        else:
            self._choose(trials, method, trusting)

    def _add(self, trials: Trials, count: int) -> None:
        done, total = 0, count * len(self._places)

        def on_fits(fits: int) -> None:
            nonlocal done
            done += fits
            self._on_block(Verdict(False, min(done / total, 1), done))

        before, self._scanner.on_fits = int(trials.failed.sum()), on_fits
        trials.add(count)
        self._scanner.on_fits = lambda fits: None
        self.toys, self.failed = self.toys + count, self.failed + int(trials.failed.sum()) - before

    def _run(self, trials: Trials, count: int | None) -> Trials:
        """Toys at the null, or aimed ones where those would be too many, to the precision."""
        scanner, size = self._scanner, len(self._places)
        target = scanner.data.target
        work = size * target.work * (1 + target.size / 10) * (10 if scanner.broad else 1)
        budget = count or int(np.clip(_WORK / work, _FIRST_TOYS, _MOST_TOYS))
        self._add(trials, count or _FIRST_TOYS)
        can_aim = scanner.experiment.model._likelihood.is_density and not scanner.broad
        if can_aim and trials.globally(self._ts).support < _FEW and 0 < self._ts < _HIGHEST:
            trials = Trials(scanner, self._places, self._q0, self._rng)
            trials.aim()
            self._add(trials, count or _FIRST_TOYS)
        while trials.size < budget:
            if (excess := trials.globally(self._ts).sigma_error / PRECISION) <= 1:
                break
            self._add(trials, int(min(trials.size * min(1.1 * excess**2, 8), budget)) - trials.size)
        return trials

    def _choose(self, trials: Trials, method: str, trusting: bool) -> None:
        found, local, best = self.overall, trials.locally, self._q0.argmax()
        self.checked = True
        if trusting and abs(found.sigma - self.formula.sigma) <= SIGMA_TOLERANCE:
            self.overall = self.formula._replace(error=max(found.error, self.formula.error))
            self.note = f"Toys confirm the formula. {self.note}"
        else:
            self.method = "toys"
        there = Tail(*(field[best] for field in local))
        gap = abs(there.sigma - math.sqrt(self._ts)) - max(SIGMA_TOLERANCE, 2.5 * there.sigma_error)
        wanted = method == "toys" or self._scanner.idle or gap > 0
        if wanted and there.support >= _TOO_FEW:
            self.local_method, seen = "toys", local.support > 0
            self.local = Tail(np.where(seen, local.p, self.local.p), local.error)
        elif self._scanner.idle:
            self.note += " Too few toys reach the local figures, which ignore what drops out."
        elif there.support < _TOO_FEW:
            self.note += " Too few toys reach the local figures to check them."
        doubt = trials.weights @ trials.failed / trials.size
        if doubt > max(found.error, 1e-3 * found.p):
            self.problem = (
                f"Fits failed in {self.failed:,} of {self.toys:,} toys, enough to move the "
                "p-value. Bound the parameters to where the model is defined."
            )

    def _beyond(self, plain: Trials, trusting: bool) -> None:
        """No toys reach the data. The formula stands if it holds as far as they do reach."""
        level = float(np.sort(plain.maxima)[-min(_FEW, plain.size // 2)])
        if trusting and level > TIE:
            found, formula = (
                plain.globally(level),
                global_formula(level, plain.crossings, self._rng),
            )
            if abs(found.sigma - formula.sigma) < SIGMA_TOLERANCE + 3 * found.sigma_error:
                self.overall = self.formula
                self.note = f"Unchecked: toys confirm the formula only to {found.sigma:.1f}σ."
                return
        if self._ts >= _HIGHEST:
            self.overall = Tail(float(local_formula(self._ts)) * len(self._places), 0.0)
            self.note = "Unchecked: so far out, the local p-value is multiplied by the positions."
            return
        bound = (plain.globally(self._ts).support + 1) / (plain.size + 1)
        self.method, self.overall = "toys", Tail(bound, bound)
        self.problem = (
            f"Too few of {plain.size:,} toys reach the data, so the global p-value is only known "
            "to be about this or less. Raise toys=."
        )
