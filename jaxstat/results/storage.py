"""Results in files: one `.npz` of plain arrays, with versioned JSON that says what they are.

The format is described in docs/files.md.
"""

import json
import math
import os
import secrets
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

import jaxstat
from jaxstat.model.distributions import Events
from jaxstat.model.elements import Elements
from jaxstat.model.entries import Entry
from jaxstat.model.fingerprint import difference
from jaxstat.model.model import Model
from jaxstat.model.names import Named, ReadOnlyDict, read_only
from jaxstat.model.tracing import Masked
from jaxstat.results.base import Result
from jaxstat.results.interval import Interval

FORMAT_VERSION = 1
_HEADER = "jaxstat"


def _elements(*rows: Any) -> Elements:
    return Elements(
        {
            name: Entry(
                None, shape, low=low, high=high, periodic=periodic,
                pins=None if pins is None else np.array(pins, float),
                choices=choices[0] if choices else None,
            )
            for name, shape, low, high, pins, periodic, *choices in rows
        }
    )  # fmt: skip


def _rows(elements: Elements) -> list[Any]:
    return [
        (n, e.shape, e.low, e.high, e.pins, e.periodic, *[e.choices] * (e.choices is not None))
        for n, e in elements.entries.items()
    ]


# By tag, the first that fits: the type, its parts, and how to make it from them.
_CONTAINERS: dict[str, tuple[type, Any, Any]] = {
    "parameters": (Elements, _rows, _elements),
    "interval": (Interval, lambda interval: vars(interval).values(), Interval),
    "events": (
        Events,
        lambda events: (events.weighted, events.values, events.weights),
        lambda weighted, *leaves: Events.tree_unflatten(weighted, leaves),
    ),
    "masked": (Masked, tuple, Masked),
    "named": (Named, lambda named: (dict(named), named._leading), Named),
    "frozen": (ReadOnlyDict, lambda items: items.items(), lambda *pairs: ReadOnlyDict(pairs)),
    "dict": (dict, lambda items: items.items(), lambda *pairs: dict(pairs)),
    "tuple": (tuple, tuple, lambda *items: items),
    "list": (list, tuple, lambda *items: list(items)),
}


def save(result: Result, path: str | os.PathLike[str]) -> None:
    """Write under a temporary name and rename, so that `path` is never half written."""
    writer, final = _Writer(), Path(path).expanduser().resolve()
    writer.encode(result)
    header = {
        "format_version": FORMAT_VERSION,
        "writer": jaxstat.__version__,
        "results": writer.results,
    }
    arrays: dict[str, Any] = writer.arrays | {_HEADER: np.array(json.dumps(header).encode())}
    temporary = final.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        with open(temporary, "xb") as file:
            if final.exists():
                os.chmod(temporary, final.stat().st_mode & 0o777)
            np.savez(file, **arrays)
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary, final)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        temporary.unlink(missing_ok=True)


def load(path: str | os.PathLike[str], model: Model | None = None) -> Any:
    """Read a result that was saved. A `model` is checked against the file, and attached.

    Without one the result has all that was computed, and methods that need more say so.
    """
    results: list[Result] = []
    name = os.fspath(path)
    with open(Path(path).expanduser(), "rb") as file:
        if file.read(2) != b"PK":
            raise ValueError(f"{name!r} is empty, or is not a jaxstat result.")
        try:
            arrays = np.lib.npyio.NpzFile(file, allow_pickle=False)
            header: Any = json.loads(arrays[_HEADER].item()) if _HEADER in arrays else None
            known = header and header["format_version"] <= FORMAT_VERSION
            known = known and all(_kind(record) for record in header["results"])
            for record in header["results"] if known else ():
                fields = {k: _decode(v, arrays, results) for k, v in record["fields"].items()}
                results.append(_kind(record)._restored(fields))
        except (zipfile.BadZipFile, EOFError, LookupError, OSError, TypeError, ValueError) as error:
            raise ValueError(f"{name!r} is cut off or damaged ({error}). Copy it again.") from error
    if header is None:
        raise ValueError(f"{name!r} is a NumPy or zip archive, but not a jaxstat result.")
    if not results:
        raise ValueError(
            f"{name!r} was written by a newer jaxstat, {header.get('writer')}, in format version "
            f"{header['format_version']}; this one reads up to {FORMAT_VERSION}. Upgrade jaxstat."
        )
    if model is not None:
        if reason := difference(results[-1]._fingerprint, model):
            raise ValueError(
                f"{name!r} was not made with this model: {reason}. Pass the same model, or none."
            )
        for result in results:  # Parts may have been made with other priors.
            if result is results[-1] or not difference(result._fingerprint, model):
                result._set(model=model)
    return results[-1]


def _kind(record: dict[str, Any]) -> Any:
    """The class of a result, which a file gives by its public name; None if there is none."""
    kind = getattr(jaxstat, record["kind"], None)
    return kind if isinstance(kind, type) and issubclass(kind, Result) else None


class _Writer:
    """Turns results into JSON and arrays. Each result is listed once, after its parts."""

    def __init__(self) -> None:
        self.results: list[Any] = []
        self.arrays: dict[str, np.ndarray] = {}
        self._seen: dict[int, Any] = {}

    def encode(self, value: Any) -> Any:
        if isinstance(value, Result):
            if id(value) not in self._seen:
                fields = {name: self.encode(field) for name, field in value._fields().items()}
                self._seen[id(value)] = {"result": len(self.results)}
                self.results.append({"kind": type(value).__name__, "fields": fields})
            return self._seen[id(value)]
        if hasattr(value, "__array__"):
            if np.ndim(value):
                self.arrays[key := str(len(self.arrays))] = np.asarray(value)
                return {"array": key}
            value = np.asarray(value).item()
        if isinstance(value, float) and not math.isfinite(value):
            return {"float": str(value)}
        if value is None or isinstance(value, str | int | float):
            return value
        for tag, (kind, parts, _) in _CONTAINERS.items():
            if isinstance(value, kind):
                return {tag: [self.encode(part) for part in parts(value)]}
        raise TypeError(f"{value!r} cannot be saved. Use strings or numbers as labels and keys.")


def _decode(value: Any, arrays: Any, results: list[Result]) -> Any:
    if not isinstance(value, dict):
        return value
    ((tag, content),) = value.items()
    if tag in _CONTAINERS:
        return _CONTAINERS[tag][2](*(_decode(part, arrays, results) for part in content))
    if tag == "array":
        return read_only(arrays[content])
    return results[content] if tag == "result" else float(content)
