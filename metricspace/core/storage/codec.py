"""Items and parameters as JSON and arrays. Only the types listed here are stored or made.

A string, number, boolean, None or list stands for itself; anything else is ``{tag: content}``.
"""

from __future__ import annotations

import datetime
import decimal
import fractions
import importlib
import uuid
import zoneinfo
from collections.abc import Callable
from typing import Any

import numpy as np

from metricspace.core.errors import require
from metricspace.core.frames import Frame, Row, SparseRows, named_row
from metricspace.core.metric import Metric
from metricspace.core.registry import restore_metric
from metricspace.core.rows import read_only

_ATOMS = frozenset({type(None), bool, float, str})
_CONTAINERS: dict[str, Any] = {"tuple": tuple, "set": set, "frozenset": frozenset}
_BINARY: dict[str, Any] = {"bytes": bytes, "bytearray": bytearray}
_TEXTUAL: dict[str, tuple[type, Callable[[str], Any]]] = {
    "complex": (complex, complex),
    "decimal": (decimal.Decimal, decimal.Decimal),
    "uuid": (uuid.UUID, uuid.UUID),
    "date": (datetime.date, datetime.date.fromisoformat),
}
_TAGS = {kind: tag for tag, kind in (_CONTAINERS | _BINARY).items()}
_TAGS |= {kind: tag for tag, (kind, _) in _TEXTUAL.items()}
_SMALL = 2**63


class Unstorable(Exception):
    """The value holds a type that a file cannot."""


def encode(value: Any, arrays: list[np.ndarray]) -> Any:
    """Return `value` in JSON's types, adding its arrays to `arrays`; or raise `Unstorable`."""
    before = len(arrays)
    try:
        return _encode(value, arrays)
    except (Unstorable, RecursionError) as error:
        del arrays[before:]
        raise Unstorable(str(error)) from None


def _encode(value: Any, arrays: list[np.ndarray]) -> Any:
    kind = type(value)
    if kind in _ATOMS:
        return value
    if kind is int:
        return value if abs(value) < _SMALL else {"int": hex(value)}
    if kind is list:
        plain = _ATOMS.issuperset(map(type, value))
        return value if plain else [_encode(part, arrays) for part in value]
    if kind is np.ndarray and not value.dtype.hasobject and value.dtype.itemsize:
        arrays.append(value)
        return {"array": len(arrays) - 1}
    tag = _TAGS.get(kind)
    if tag in _BINARY:
        return {tag: value.hex()}
    if tag in _TEXTUAL:
        return {tag: str(value)}
    tag, parts = (tag, value) if tag else _parts(value)
    return {tag: _encode(list(parts), arrays)}


def _parts(value: Any) -> tuple[str, Any]:
    kind = type(value)
    if kind is dict:
        return "dict", (list(value), list(value.values()))
    if kind is np.ndarray:
        return "objects", (list(value.shape), value.reshape(-1).tolist())
    if kind is Row or kind is Frame:
        return kind.__name__.lower(), (np.asarray(value), value.columns)
    if kind is SparseRows:
        return "sparse_rows", (value.matrix,)
    if kind is fractions.Fraction:
        return "fraction", value.as_integer_ratio()
    if kind is datetime.timedelta:
        return "timedelta", (value.days, value.seconds, value.microseconds)
    # A named time zone would come back as a fixed offset.
    if kind in (datetime.datetime, datetime.time) and value.tzinfo in (None, datetime.UTC):
        return kind.__name__, (value.isoformat(),)
    if kind.__module__.startswith("pandas") and kind.__name__ in _PANDAS:
        return _pandas_parts(value)
    if kind is Metric and value.origin is not None:
        return "metric", value.origin
    if isinstance(value, np.generic):
        return "scalar", (np.array([value]),)
    if kind.__module__.startswith("scipy.sparse") and kind.__name__ in _SPARSE:
        return kind.__name__, (value.data, value.indices, value.indptr, value.shape)
    raise Unstorable(f"an object of type {kind.__name__}")


def _pandas_parts(value: Any) -> tuple[str, Any]:
    name, zone = type(value).__name__, getattr(value, "tz", None)
    if name == "Timestamp" and zone is not None:
        # zoneinfo calls a zone's name its key, and pytz its zone.
        key = getattr(zone, "key", None) or getattr(zone, "zone", None)
        zone = "UTC" if zone == datetime.UTC else key
        if zone is None:
            raise Unstorable(f"a time in the zone {value.tz}")
        return name, (value.to_numpy(), zone)
    return name, (value.to_numpy(),) if name in ("Timestamp", "Timedelta") else ()


def _pandas() -> Any:
    return importlib.import_module("pandas")


def _timestamp(moment: np.datetime64, zone: str | None = None) -> Any:
    stamp = _pandas().Timestamp(moment)
    return stamp if zone is None else stamp.tz_localize("UTC").tz_convert(zoneinfo.ZoneInfo(zone))


def _sparse(name: str) -> Callable[..., Any]:
    def make(data: Any, indices: Any, indptr: Any, shape: Any) -> Any:
        kind = getattr(require("scipy.sparse", "sparse"), name)
        matrix = kind((data, indices, indptr), shape=shape, copy=True)
        # SciPy's own check subtracts, which can overflow.
        if (matrix.indptr[1:] < matrix.indptr[:-1]).any():
            raise ValueError("a sparse matrix's rows overlap")
        matrix.check_format(full_check=True)
        matrix.sum_duplicates()
        return matrix

    return make


def _objects(shape: list[int], values: list[Any]) -> np.ndarray:
    return read_only(np.fromiter(values, object, len(values)).reshape(shape))


def _frame(values: np.ndarray, columns: tuple[Any, ...]) -> Frame:
    return Frame(values.reshape(len(values), len(columns)), tuple(columns))


_SPARSE = {name: _sparse(name) for name in ("csr_array", "csr_matrix")}
_PANDAS: dict[str, Callable[..., Any]] = {
    "Timestamp": _timestamp,
    "Timedelta": lambda span: _pandas().Timedelta(span),
    "NaTType": lambda: _pandas().NaT,
    "NAType": lambda: _pandas().NA,
}
_MAKERS: dict[str, Callable[..., Any]] = {
    "dict": lambda keys, values: dict(zip(keys, values, strict=True)),
    "objects": _objects,
    "row": named_row,
    "frame": _frame,
    "sparse_rows": lambda matrix: SparseRows(matrix.tocsr()),
    "fraction": fractions.Fraction,
    "metric": restore_metric,
    "scalar": lambda array: array[0],
    "datetime": datetime.datetime.fromisoformat,
    "time": datetime.time.fromisoformat,
    "timedelta": datetime.timedelta,
    **_SPARSE,
    **_PANDAS,
}


def decode(value: Any, arrays: list[np.ndarray]) -> Any:
    """Undo `encode`. Nonsense raises some exception, and runs no code but the makers above."""
    if type(value) is list:
        plain = {list, dict}.isdisjoint(map(type, value))
        return value if plain else [decode(part, arrays) for part in value]
    if type(value) is not dict:
        return value
    ((tag, content),) = value.items()
    if tag in _CONTAINERS:
        return _CONTAINERS[tag](decode(content, arrays))
    if tag in _BINARY:
        return _BINARY[tag].fromhex(content)
    if tag in _TEXTUAL:
        return _TEXTUAL[tag][1](content)
    if tag == "int":
        return int(content, 16)
    return arrays[content] if tag == "array" else _MAKERS[tag](*decode(content, arrays))
