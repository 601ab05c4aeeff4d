"""The result of many fits."""

import operator
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from jaxstat.fitting.errors import ValueMap, undetermined
from jaxstat.fitting.intervals import SIDES, read_request
from jaxstat.fitting.result import Fit
from jaxstat.fitting.sandwich import sandwiched
from jaxstat.model import Model
from jaxstat.model.datasets import Datasets
from jaxstat.model.elements import Elements
from jaxstat.model.names import Named, read_only
from jaxstat.model.views import View, bounded_view
from jaxstat.results import ONE_SIGMA, Interval, Result
from jaxstat.results.base import warn
from jaxstat.results.table import MOST_ROWS, Table, rounded
from samplers import Family
from samplers.minimise import Minima, Search, minimise, profile_many
from samplers.minimise.profile import NEAR
from samplers.minimise.scaling import MOST_DENSE

_MEMBERS_AT_ONCE = 2**14


class FitBatch(Result):
    """The fields of a `Fit`, with a leading axis. An index gives that member's `Fit`.

    Attributes
    ----------
    problem : str or None
        Names the members that are not valid.
    num_evaluations : int
        Over all members.
    """

    num_evaluations: int
    _elements: Elements
    _datasets: Datasets
    _view: View
    _family: Family
    _minima: Minima
    _reached: int
    _valid: np.ndarray
    _stored = (
        "_elements", "_valid", "_rows", "log_likelihood", "_on_bound", "covariance",
        "num_evaluations", "_problems", "_given",
    )  # fmt: skip

    def __init__(
        self,
        model: Model,
        datasets: Datasets,
        view: View,
        family: Family,
        minima: Minima,
        reached: int,
    ) -> None:
        valid = minima.converged & ~undetermined(minima, minima.held).any(axis=1)
        valid[reached:] = False
        self._set(
            model=model,
            num_evaluations=view.target.tally["evaluations"],
            _elements=model._elements,
            _datasets=datasets,
            _view=view,
            _family=family,
            _minima=minima,
            _reached=reached,
            _valid=read_only(valid),
        )
        self._set(problem=self._diagnose())

    @property
    def valid(self) -> np.ndarray:  # type: ignore[override]
        """Whether each member passed every check."""
        return self._valid

    @property
    def names(self) -> tuple[str, ...]:
        return self._elements.names

    @cached_property
    def values(self) -> Named:
        return Named(self._elements.points(self._rows), leading=1)

    @cached_property
    def log_likelihood(self) -> np.ndarray:
        return read_only(-self._minima.value)

    @cached_property
    def at_bound(self) -> Named:
        return self._elements.unflatten(self._on_bound, fill=False)

    @cached_property
    def errors(self) -> Named:
        if "covariance" in vars(self):
            variances = np.diagonal(self.covariance, 0, 1, 2)
        else:
            variances = self._map.variances(self._covariance, self._minima.degenerate)
        return self._elements.unflatten(np.sqrt(variances), fill=np.nan)

    @cached_property
    def covariance(self) -> np.ndarray:
        return read_only(self._map.covariance(self._covariance, self._minima.degenerate))

    def interval(self, name: str, *, level: float = ONE_SIGMA, kind: str = "two-sided") -> Interval:
        """Each member's profile interval, with arrays for ends; NaN where it is not valid."""
        if self._loaded:
            return self._refitted.interval(name, level=level, kind=kind)
        rise, positions = read_request(level, kind), self.model._elements.find(name)
        parts = [self._interval(int(position), rise, level, kind) for position in positions.flat]
        low, high, *flags = (
            read_only(np.stack(field, axis=1).reshape(len(self), *positions.shape))
            for field in zip(*(part[:4] for part in parts), strict=True)
        )
        pieces = {i * len(parts) + k: s for k, part in enumerate(parts) for i, s in part[4].items()}
        return Interval(low, high, level, kind, _Segments(low, high, pieces), *flags)

    def plot(self, ax: Any = None, *, names: Any = None, truths: Any = None) -> Any:
        """A corner plot of the valid members' best fits. See `js.corner`."""
        from jaxstat.plots.corner import corner

        return corner(self, names, truths=truths, ax=ax)

    def __len__(self) -> int:
        return len(self._valid)

    def __iter__(self) -> Iterator[Fit]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, index: int) -> Fit:
        try:
            index = range(len(self))[operator.index(index)]
        except TypeError:
            raise TypeError(
                f"Index a FitBatch with one integer, not {index!r}; for more, index its arrays."
            ) from None
        if self._loaded:
            return self._stored_member(index)
        view = bounded_view(self._datasets.member(self.model, index), None, use_priors=False)
        return Fit(view, Search(self._minima[index], [], 1), False, self._failure(index, view))

    @cached_property
    def _rows(self) -> np.ndarray:
        return self._view.values(self._minima.x)

    @cached_property
    def _on_bound(self) -> np.ndarray:
        return self._map.on_bound

    @cached_property
    def _given(self) -> Any:
        return self._datasets.given

    @cached_property
    def _problems(self) -> dict[int, str | None]:
        """Why each of the first members that are not valid is so."""
        return {i: self[i].problem for i in np.flatnonzero(~self.valid)[:100].tolist()}

    @property
    def _loaded(self) -> bool:
        return "_minima" not in vars(self)

    @cached_property
    def _refitted(self) -> "FitBatch":
        """A file holds the datasets, but not the minimiser's state."""
        from jaxstat.fitting.many import batch_of

        model = self._needed_model("An interval")
        return batch_of(model, Datasets(model, self._given), None)

    def _stored_member(self, index: int) -> Fit:
        height = float(self.log_likelihood[index])
        problem = self._problems.get(index, "This member of the batch failed a check.")
        member = Fit._restored(
            {
                "problem": None if self.valid[index] else problem,
                "fingerprint": None,
                "elements": self._elements,
                "values": self._elements.point(self._rows[index]),
                "log_likelihood": height,
                "height": height,
                "is_map": False,
                "on_bound": self._on_bound[index],
                "covariance": self.covariance[index],
                "others": (),
                "starts": 1,
                "num_evaluations": 0,
                "intervals": {},
                "remarks": [],
            }
        )
        if self.model is not None:
            if "_datasets" not in vars(self):
                self._set(_datasets=Datasets(self.model, self._given))
            member._set(model=self._datasets.member(self.model, index))
            del vars(member)["_fingerprint"]
        return member

    @cached_property
    def _map(self) -> ValueMap:
        return ValueMap(self._view, self._minima.x, self._minima.held, self._minima.errors)

    @cached_property
    def _covariance(self) -> np.ndarray:
        return sandwiched(self._view, self._family, self._minima.x, self._minima.covariance)

    def _interval(self, position: int, rise: float, level: float, kind: str) -> tuple:
        """Both ends, both flags, and the segments of members that have several."""
        elements, minima = self.model._elements, self._minima
        bounds = elements.bounds(position, kind)
        ends = np.where(self.valid, np.array(bounds)[:, None], np.nan)
        flags = np.tile(self.valid, (2, 1))
        (matches,) = np.nonzero(self.model._coordinates.element == position)
        batched = (
            matches.size and not self.model._notes.weighted and len(minima.errors) <= MOST_DENSE
        )
        rivalled = (minima.runner_up < minima.value + rise + NEAR) | minima.absent.any(axis=1)
        alone = self.valid & (rivalled | (not batched))
        members = np.flatnonzero(self.valid & ~alone)
        for first in range(0, len(members), _MEMBERS_AT_ONCE):
            some = members[first : first + _MEMBERS_AT_ONCE]
            for side in SIDES[kind]:
                found = profile_many(self._family, minima, some, int(matches[0]), rise, side)
                ends[int(side > 0), some], flags[int(side > 0), some] = found[:2]
                alone[some] |= ~found.converged
        if period := elements.period[position]:
            alone |= ends[1] - ends[0] >= period
            ends = bounds[0] + (ends - bounds[0]) % period

        pieces, failures = {}, {}
        for member in np.flatnonzero(alone).tolist():
            fit = self[member]
            try:
                if rivalled[member]:
                    target = replace(fit._view.target, start=minima.x[member])
                    fit = Fit(fit._view, minimise(target, trust_start=False), False)
                one = fit.interval(elements.names[position], level=level, kind=kind)
            except ValueError as error:
                ends[:, member], flags[:, member], failures[member] = np.nan, False, error
                continue
            ends[:, member], flags[:, member] = tuple(one), (one.low_at_bound, one.high_at_bound)
            pieces[member] = one.segments
        if failures:
            first, cause = next(iter(failures.items()))
            warn(f"{len(failures)} members have no interval, and get NaN. Member {first}: {cause}")
        return *ends, *flags, pieces

    def _failure(self, index: int, view: View) -> str | None:
        """Why a member has no minimum at all."""
        if index >= self._reached:
            return "The fits were interrupted before this one."
        if index not in self._minima.failures:
            return None
        if (error := self._minima.failures[index]) is not None:
            return view.explain(error)
        return f"Its {self._datasets.nan_place(index)} is NaN, and reaches the likelihood."

    def _diagnose(self) -> str | None:
        invalid = np.flatnonzero(~self.valid)
        if not invalid.size:
            return None
        shown = ", ".join(map(str, invalid[:10])) + (", ..." if invalid.size > 10 else "")
        reasons = {self[i].problem: i for i in invalid[:3][::-1].tolist()}
        details = " ".join(f"Member {i}: {reason}" for reason, i in reversed(reasons.items()))
        return f"{invalid.size:,} of {len(self):,} fits are not valid (index {shown}). {details}"

    def _table(self) -> Table:
        elements, rows = self._elements, []
        for name in self.names[:MOST_ROWS] if self.valid.any() else ():
            values, errors = self.values[name][self.valid], self.errors[name][self.valid]
            errors = errors[np.isfinite(errors)]
            error, spread = float(np.median(errors)) if errors.size else np.nan, float(values.std())
            cells = (
                rounded(float(np.median(values)), spread),
                rounded(spread, spread),
                rounded(error, error),
            )
            rows.append([name, *cells, f"{self.at_bound[name][self.valid].mean():.1%}"])
        count = f"{len(self):,} maximum-likelihood fits"
        title = f"NOT ALL VALID: {count}" if self.problem else f"{count}: all valid"
        header = ["parameter", "median", "sd", "median error", "at bound"]
        return Table(title, self.problem, header, rows, elements.size if rows else 0, [])


class _Segments:
    """The segments of each member's interval, made when asked for."""

    def __init__(self, low: np.ndarray, high: np.ndarray, pieces: dict[int, tuple]) -> None:
        self._low, self._high, self._pieces = low.ravel(), high.ravel(), pieces

    def __len__(self) -> int:
        return len(self._low)

    def __getitem__(self, index: int) -> tuple:
        index = range(len(self))[index]
        ends = float(self._low[index]), float(self._high[index])
        return self._pieces.get(index, () if np.isnan(ends[0]) else (ends,))
