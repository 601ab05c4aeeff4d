"""`search`: a signal of unknown position, with its local and global significance."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxstat.frequentist.assessment import PRECISION, Assessment
from jaxstat.frequentist.experiment import Experiment
from jaxstat.frequentist.methods import Inquiry, Method, with_error
from jaxstat.frequentist.positions import MOST_PLACES, Grid, first_grid, places_of, refined
from jaxstat.frequentist.scanner import Scan, Scanner
from jaxstat.frequentist.trials import Tail
from jaxstat.model import Model
from jaxstat.model.model import require_model
from jaxstat.model.names import Named, ReadOnlyDict, listing, read_only
from jaxstat.model.views import with_checked_quadrature
from jaxstat.results import Result
from jaxstat.results.base import warned
from jaxstat.results.progress import progress_bar
from jaxstat.results.table import Table
from samplers.runtime.seeds import generator


class Search(Result):
    """The most significant excess in a scan.

    Attributes
    ----------
    position : dict
        Where it lies, on the grid.
    values : dict
        The best fit there.
    ts : float
        q0 there.
    local_p_value, local_sigma, global_p_value, global_sigma : float
        Of so large an excess at that position, and at any.
    local_p_value_error, global_p_value_error, global_sigma_error : float
        Monte Carlo errors.
    upcrossing_p_value, upcrossing_p_value_error : float
        The global p-value by the formula, whatever the method; NaN where it does not apply.
    grid : dict
        The values of each position.
    scan, scan_p_values, scan_estimates : ndarray
        q0, the local p-value and the best signal, with an axis for each position.
    method, local_method : {"asymptotic", "toys"}
        What gave the global and the local figures.
    checked : bool
        Whether toys gave the global figures or confirmed them.
    toys, failed : int
        The toys that were scanned, and those in which any fit failed.
    """

    name: str
    position: ReadOnlyDict
    values: Named
    grid: ReadOnlyDict
    scan: np.ndarray
    scan_p_values: np.ndarray
    scan_estimates: np.ndarray
    local_p_value: float
    local_p_value_error: float
    global_p_value: float
    global_p_value_error: float
    upcrossing_p_value: float
    upcrossing_p_value_error: float
    method: str
    local_method: str
    checked: bool
    toys: int
    failed: int
    seed: int
    _note: str
    _stored = (
        "name", "position", "values", "grid", "scan", "scan_p_values", "scan_estimates",
        "local_p_value", "local_p_value_error", "global_p_value", "global_p_value_error",
        "upcrossing_p_value", "upcrossing_p_value_error", "method", "local_method", "checked",
        "toys", "failed", "seed", "_note",
    )  # fmt: skip

    def __init__(self, **fields: Any) -> None:
        self._set(**fields)

    @property
    def ts(self) -> float:
        return float(self.scan.max())

    @property
    def local_sigma(self) -> float:
        return float(self._local.sigma) if self.local_p_value else math.sqrt(self.ts)

    @property
    def global_sigma(self) -> float:
        return float(self._global.sigma) if self.global_p_value else math.sqrt(self.ts)

    @property
    def global_sigma_error(self) -> float:
        return self._global.sigma_error if self.global_p_value_error else 0.0

    @property
    def trials_factor(self) -> float:
        """The global p-value over the local one."""
        return self.global_p_value / self.local_p_value if self.local_p_value else math.nan

    def plot(self, ax: Any = None) -> Any:
        """The local p-value along the position; with several, a map of local σ over two."""
        from jaxstat.plots.searches import plot_search

        return plot_search(self, ax)

    @property
    def _anchor(self) -> Named:
        return self.values

    @property
    def _local(self) -> Tail:
        return Tail(self.local_p_value, self.local_p_value_error)

    @property
    def _global(self) -> Tail:
        return Tail(self.global_p_value, self.global_p_value_error)

    def _table(self) -> Table:
        rows = []
        for label, method, sigma, tail in (
            ("local", self.local_method, self.local_sigma, self._local),
            ("global", self.method, self.global_sigma, self._global),
        ):
            p = with_error(tail.p, tail.error) if tail.error else f"{tail.p:.3g}"
            error = f" ± {tail.sigma_error:.2f}" if tail.error else ""
            rows.append([label, p, f"{sigma:.2f}{error}", method])
        where = ", ".join(f"{name} = {value:.5g}" for name, value in self.position.items())
        title = f"Search for {self.name}: q0 = {self.ts:.4g} at {where}"
        toys = f"{self.toys:,} toys" + f" ({self.failed:,} with a failed fit)" * bool(self.failed)
        notes = [f"{self.scan.size:,} positions, {toys}, seed {self.seed}.", self._note.strip()]
        title = title if self.valid else f"NOT VALID: {title}"
        return Table(title, self.problem, ["", "p-value", "σ", "method"], rows, 2, notes)


def search(
    model: Model, name: str, over: Mapping[str, Any], *, null: float = 0, method: Method = "auto",
    toys: int | None = None, seed: Any = None, progress: bool | None = None,
) -> Search:  # fmt: skip
    """Scan for an excess of the signal `name` over `null`, and allow for looking elsewhere.

    Parameters
    ----------
    over : dict
        For each position, a parameter that may be free or fixed: a grid, a tuple ``(low, high)``,
        or None for its bounds. A range gets a grid as fine as the signal's width needs.
    method : {"auto", "asymptotic", "toys"}
        The formula counts upcrossings along one position, in toys if the model can simulate.
        ``"auto"`` keeps it where toys agree within 0.05σ.
    toys : int, optional
        How many to scan at the null; if few reach the data's q0, as many again are aimed at it.
        By default enough for 0.03σ, within a budget.
    seed : int or JAX key, optional
        By default a fresh one, which the result keeps.
    progress : bool, optional
        By default a bar appears after two seconds.
    """
    inquiry = Inquiry(method, toys, PRECISION, seed)
    count, seed = inquiry.toys, inquiry.seed
    grid, ranges = first_grid(require_model(model), name, over)
    scanner, grid, resolved, observed = with_checked_quadrature(
        model.fix(**{key: axis[len(axis) // 2] for key, axis in grid.items()}),
        lambda fixed: _scan_data(fixed, name, null, method, grid, ranges),
        _strongest,
    )
    places, q0, best = places_of(grid), observed.q0[0], int(observed.q0.argmax())
    with progress_bar("search", progress) as on_block, scanner.experiment.view.explaining():
        verdict = Assessment(scanner, places, q0, method, count, generator(seed, 0), on_block)
    problem = scanner.experiment.problem or verdict.problem
    ceiling = scanner.experiment.high[0]
    if verdict.problem and observed.x[0, best, scanner.column] >= ceiling:
        problem = f"The best {name!r} is on its upper bound, {ceiling:g}. Raise the bound."
    if not resolved:
        problem = (
            f"The signal is too narrow to scan {listing(ranges)} with {MOST_PLACES} positions, so "
            "a peak may have been missed. Pass a grid, or narrow the range."
        )
    if observed.failed.any():
        where = dict(zip(grid, places[observed.failed.argmax()], strict=True))
        problem = f"The fit at {where} did not converge. See what js.fit says of the model there."
    shape, x = tuple(map(len, grid.values())), observed.x[0]
    result = Search(
        model=model, name=name, seed=seed, problem=problem,
        grid=ReadOnlyDict((key, read_only(axis)) for key, axis in grid.items()),
        position=ReadOnlyDict(zip(grid, places[best], strict=True)),
        values=scanner.values(places[best], x[best]),
        scan=read_only(q0.reshape(shape)),
        scan_estimates=read_only(x[:, scanner.column].reshape(shape)),
        scan_p_values=read_only(verdict.local.p.reshape(shape)),
        local_p_value=float(verdict.local.p[best]),
        local_p_value_error=float(verdict.local.error[best]),
        global_p_value=verdict.overall.p, global_p_value_error=verdict.overall.error,
        upcrossing_p_value=verdict.formula.p, upcrossing_p_value_error=verdict.formula.error,
        method=verdict.method, local_method=verdict.local_method, checked=verdict.checked,
        toys=verdict.toys, failed=verdict.failed, _note=verdict.note,
    )  # fmt: skip
    return warned(result)


def _scan_data(
    model: Model, name: str, null: float, method: str, grid: Grid, ranges: list[str]
) -> tuple[Scanner, Grid, bool, Scan]:
    experiment = Experiment(model, [name], "js.search", null)
    with experiment.view.explaining():
        scanner = Scanner(experiment, list(grid), null)
        heights = scanner.evaluate(scanner.data, places_of(grid), scanner.null.x).value
        if not np.ptp(heights) < 1e-3:
            raise ValueError(
                f"With {name!r} at {null:g} the likelihood still depends on {listing(list(grid))}. "
                "In over, name only what has no effect without a signal, and set null= to the "
                "value that means none."
            )
        if len(grid) > 1 or scanner.idle:
            if method == "asymptotic" or experiment.obstacle:
                raise ValueError(
                    "Upcrossings serve one position, with nothing else that drops out under the "
                    "null. " + (experiment.obstacle or "Use method='toys', or fix the others.")
                )
        elif method == "toys" and experiment.obstacle:
            raise ValueError(experiment.obstacle)
        grid, resolved = refined(scanner, grid, ranges)
        return scanner, grid, resolved, scanner.scan(scanner.data, places_of(grid))


def _strongest(found: tuple[Scanner, Grid, bool, Scan]) -> list[tuple[Model, Named]]:
    """Fits along the whole scan that have a signal, where quadrature has to be good."""
    scanner, grid, _, scan = found
    places, q0 = places_of(grid), np.where(scan.failed[0], -1, scan.q0[0])
    parts = np.array_split(np.arange(len(places)), min(len(places), 16))
    chosen = [part[q0[part].argmax()] for part in parts if q0[part].max() > 0]
    return [(scanner.model_at(places[i]), scanner.values(places[i], scan.x[0, i])) for i in chosen]
