"""Items and parameters as JSON and arrays. Only the types listed here are stored or made.

A string, number, boolean, None or list stands for itself; anything else is ``{tag: content}``.
"""

from __future__ import annotations

import array
import collections
import datetime
import decimal
import fractions
import functools
import importlib
import itertools
import pathlib
import uuid
import zoneinfo
from collections.abc import Callable
from typing import Any

import numpy as np

from metricspace.core.contracts.metric import Metric
from metricspace.core.contracts.rows import read_only
from metricspace.core.errors import require
from metricspace.core.items.flat_sets import FlatSets
from metricspace.core.items.frames import Frame, Row, SparseRows, named_row
from metricspace.core.registry import restore_metric

_ATOMS = frozenset({type(None), bool, float, str})
_CONTAINERS: dict[str, Any] = {"tuple": tuple, "set": set, "frozenset": frozenset}
_BINARY: dict[str, Any] = {"bytes": bytes, "bytearray": bytearray}
_TEXTUAL: dict[str, tuple[type, Callable[[str], Any]]] = {
    "complex": (complex, complex),
    "decimal": (decimal.Decimal, decimal.Decimal),
    "uuid": (uuid.UUID, uuid.UUID),
    "date": (datetime.date, datetime.date.fromisoformat),
    "path": (type(pathlib.Path()), pathlib.Path),
}
_TAGS = {kind: tag for tag, kind in (_CONTAINERS | _BINARY).items()}
_TAGS |= {kind: tag for tag, (kind, _) in _TEXTUAL.items()}
_MAPPINGS: dict[type, str] = {
    dict: "dict",
    collections.Counter: "counter",
    collections.OrderedDict: "ordered_dict",
}
_FACTORIES = {kind.__name__: kind for kind in (int, float, str, list, set, dict)}
_SMALL = 2**63


class Unstorable(Exception):
    """The value holds an object of a type that a file cannot."""

    def __init__(self, kind: type) -> None:
        super().__init__(kind)
        self.kind = kind

    def __str__(self) -> str:
        return f"an object of type {self.kind.__name__}"


def encode(value: Any, arrays: list[np.ndarray]) -> Any:
    """Return `value` in JSON's types, adding its arrays to `arrays`; or raise `Unstorable`."""
    before = len(arrays)
    try:
        return _encode(value, arrays)
    except (Unstorable, RecursionError) as error:
        del arrays[before:]
        raise Unstorable(getattr(error, "kind", type(value))) from None


def _encode(value: Any, arrays: list[np.ndarray]) -> Any:
    kind = type(value)
    if kind in _ATOMS:
        return value
    if kind is int:
        return value if abs(value) < _SMALL else {"int": hex(value)}
    if kind is list:
        kinds = set(map(type, value))
        plain = kinds <= _ATOMS or (kinds == {int} and max(value) < _SMALL > -min(value))
        return value if plain else [_encode(part, arrays) for part in value]
    if kind in (np.memmap, np.matrix, np.recarray):
        return _encode(np.asarray(value), arrays)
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
    if kind in _MAPPINGS:
        return _MAPPINGS[kind], (list(value), list(value.values()))
    if kind is collections.defaultdict and value.default_factory in _FACTORIES.values():
        return "default_dict", (value.default_factory.__name__, dict(value))
    if isinstance(value, tuple) and hasattr(kind, "_fields") and not getattr(value, "__dict__", 0):
        return "named_tuple", (kind.__module__, kind.__qualname__, list(kind._fields), list(value))
    if kind is range:
        return "range", (value.start, value.stop, value.step)
    if kind is collections.deque:
        return "deque", (list(value), value.maxlen)
    if kind is array.array:
        return "typed_array", (value.typecode, value.tolist())
    if kind is np.ma.MaskedArray:
        return "masked", (value.data, np.ma.getmaskarray(value))
    if kind is np.ndarray:
        return "objects", (list(value.shape), value.reshape(-1).tolist())
    if kind is Row or kind is Frame:
        return kind.__name__.lower(), (np.asarray(value), value.columns)
    if kind is SparseRows:
        return "sparse_rows", (value.matrix,)
    if kind is FlatSets:
        return "flat_sets", (value.members, np.diff(value.offsets))
    if kind is fractions.Fraction:
        return "fraction", value.as_integer_ratio()
    if kind is datetime.timedelta:
        return "timedelta", (value.days, value.seconds, value.microseconds)
    if kind in (datetime.datetime, datetime.time):
        # The text holds the offset from UTC, so only a zone that has a name needs more.
        name = _zone_name(value.tzinfo)
        return kind.__name__, (value.isoformat(), *((name, value.fold) if name else ()))
    if kind.__module__.startswith("pandas") and kind.__name__ in _PANDAS:
        return _pandas_parts(value)
    if kind is Metric and value.origin is not None:
        return "metric", value.origin
    if isinstance(value, np.generic):
        return "scalar", (np.array([value]),)
    if kind.__module__.startswith("scipy.sparse") and kind.__name__ in _SPARSE:
        return kind.__name__, (value.data, value.indices, value.indptr, value.shape)
    if kind.__module__.startswith("scipy.sparse") and value.format in _SPARSE_FORMATS:
        return "sparse", (value.tocsr(), value.format)
    raise Unstorable(kind)


def _zone_name(zone: Any) -> str | None:
    # zoneinfo calls a zone's name its key, and pytz its zone.
    return getattr(zone, "key", None) or getattr(zone, "zone", None)


def _pandas_parts(value: Any) -> tuple[str, Any]:
    name = type(value).__name__
    if name == "Timestamp" and value.tz is not None:
        return name, (value.to_numpy(), _zone_name(value.tz) or value.utcoffset())
    if name == "Series":
        plain = isinstance(value.dtype, np.dtype)
        return name, (value.to_numpy(None if plain else object), value.index.tolist(), value.name)
    if name == "Period":
        return name, (value.ordinal, value.freqstr)
    if name == "Interval":
        return name, (value.left, value.right, value.closed)
    return name, (value.to_numpy(),) if name in ("Timestamp", "Timedelta") else ()


def _pandas() -> Any:
    return importlib.import_module("pandas")


def _timestamp(moment: np.datetime64, zone: str | datetime.timedelta | None = None) -> Any:
    stamp = _pandas().Timestamp(moment)
    if zone is None:
        return stamp
    rules = zoneinfo.ZoneInfo(zone) if isinstance(zone, str) else datetime.timezone(zone)
    return stamp.tz_localize("UTC").tz_convert(rules)


def _moment(kind: Any, text: str, zone: str | None = None, fold: int = 0) -> Any:
    moment = kind.fromisoformat(text)
    if zone is None:
        return moment
    named = moment.replace(tzinfo=zoneinfo.ZoneInfo(zone), fold=fold)
    # The instant comes first, where this machine's rules for the zone would move it.
    return named if named.utcoffset() == moment.utcoffset() else moment


@functools.lru_cache(256)
def _named_tuple_type(module: str, name: str, fields: tuple[str, ...]) -> Any:
    """Make a class like the one that was saved, whose own module is never imported."""
    make: Any = collections.namedtuple
    kind = make(name.rpartition(".")[2], fields, rename=True, module=module)
    kind.__qualname__ = name
    kind.__reduce__ = lambda self: (_named_tuple, (module, name, fields, list(self)))
    return kind


def _named_tuple(module: str, name: str, fields: Any, values: list[Any]) -> Any:
    return _named_tuple_type(module, name, tuple(fields))(*values)


def _dict(keys: list[Any], values: list[Any]) -> dict[Any, Any]:
    return dict(zip(keys, values, strict=True))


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


def _flat_sets(members: list[Any], sizes: np.ndarray) -> FlatSets:
    if len(members) != sizes.sum():
        raise ValueError("its sets do not have the members that it lists")
    # A set may come back smaller, because all the NaNs of a file are read as one object.
    rest = iter(members)
    return FlatSets.of(set(itertools.islice(rest, size)) for size in sizes.tolist())


_SPARSE = {name: _sparse(name) for name in ("csr_array", "csr_matrix")}
_SPARSE_FORMATS = ("bsr", "coo", "csc", "dia", "dok", "lil")
_PANDAS: dict[str, Callable[..., Any]] = {
    "Timestamp": _timestamp,
    "Timedelta": lambda span: _pandas().Timedelta(span),
    "Series": lambda values, labels, name: _pandas().Series(values, labels, values.dtype, name),
    "Period": lambda ordinal, frequency: _pandas().Period(ordinal=ordinal, freq=frequency),
    "Interval": lambda left, right, closed: _pandas().Interval(left, right, closed),
    "NaTType": lambda: _pandas().NaT,
    "NAType": lambda: _pandas().NA,
}
_MAKERS: dict[str, Callable[..., Any]] = {
    "dict": _dict,
    "counter": lambda keys, values: collections.Counter(_dict(keys, values)),
    "ordered_dict": lambda keys, values: collections.OrderedDict(_dict(keys, values)),
    "default_dict": lambda factory, content: collections.defaultdict(_FACTORIES[factory], content),
    "named_tuple": _named_tuple,
    "range": range,
    "deque": collections.deque,
    "typed_array": array.array,
    "masked": lambda values, mask: np.ma.MaskedArray(values, mask),
    "sparse": lambda matrix, layout: matrix.asformat(layout),
    "objects": _objects,
    "row": named_row,
    "frame": _frame,
    "sparse_rows": lambda matrix: SparseRows(matrix.tocsr()),
    "flat_sets": _flat_sets,
    "fraction": fractions.Fraction,
    "metric": restore_metric,
    "scalar": lambda values: values[0],
    "datetime": functools.partial(_moment, datetime.datetime),
    "time": functools.partial(_moment, datetime.time),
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
