"""Keys an item by its content, with its types at every depth, for the cache."""

from __future__ import annotations

import dataclasses
import enum
import hashlib
import inspect
import struct
import weakref
from collections.abc import Callable, Hashable
from typing import Any

import attrs
import numpy as np

from metricspace.core.items.frames import Row

# Types whose repr is their whole value, by name so that none has to be imported.
_PLAIN = frozenset({type(None), bool, float, complex, str})
_PLAIN_NAMES = frozenset(
    {
        "datetime.date",
        "datetime.datetime",
        "datetime.time",
        "datetime.timedelta",
        "decimal.Decimal",
        "fractions.Fraction",
        "builtins.range",
        "uuid.UUID",
    }
)
_PLAIN_IN_PANDAS = frozenset({"Timestamp", "Timedelta", "Period", "NaTType", "NAType"})
# Caches on disk hold keys that were made with this name, wherever the class is defined.
_ROW_NAME = "metricspace.core.frames.Row"
_MOST_OBJECTS = 1000
_POINTER_BYTES = struct.calcsize("P")


class Unkeyable(Exception):
    """The item holds something whose content cannot be read in full."""


def content_key(value: Any, salt: bytes = b"") -> bytes:
    """Return a digest that is the same in every process, or raise `Unkeyable`."""
    digest = hashlib.blake2b(salt, digest_size=20)
    try:
        _feed(value, digest.update)
    except RecursionError:
        raise Unkeyable("a structure that is nested too deeply") from None
    return digest.digest()


def identity_key(value: Any) -> Hashable | None:
    """Key a user's own object as this very object in its present state; or return None.

    Its state is all that its attributes hold, if its class and those of its parts are plain Python.
    """
    digest = hashlib.blake2b(digest_size=20)
    try:
        _feed(value, digest.update, {})
        return _Same(value), digest.digest()
    except (Unkeyable, RecursionError, TypeError):
        return None


class _Same:
    """Equal to another only while both refer to one living object."""

    def __init__(self, value: Any) -> None:
        self._id, self._value = id(value), weakref.ref(value)

    def __hash__(self) -> int:
        return self._id

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and self._value() is other._value() is not None


def _feed(value: Any, update: Callable[[bytes], None], seen: dict[int, Any] | None = None) -> None:
    """With `seen`, plain Python objects are read too, each once."""
    kind = type(value)
    if kind in _PLAIN:
        update(f"{value!a};".encode())
    elif kind is int:
        update(b"i%x;" % value)
    elif kind is tuple or kind is list:
        update(b"%b%d(" % (kind.__name__.encode(), len(value)))
        for part in value:
            _feed(part, update, seen)
    elif kind is np.ndarray or isinstance(value, np.generic):
        _feed_array(value, update)
    else:
        name = _ROW_NAME if kind is Row else f"{kind.__module__}.{kind.__qualname__}"
        update(f"<{name}>".encode())
        try:
            content = _content(value)
        except Unkeyable:
            if seen is None or len(seen) > _MOST_OBJECTS or not _is_plain_python(kind):
                raise
            content = id(value), None if id(value) in seen else attributes(value)
            seen[id(value)] = value
        _feed(content, update, seen)


def _is_plain_python(kind: type) -> bool:
    """Tell whether instances have no state in C, outside their ``__dict__`` and their slots."""
    # Any other state takes room in an instance, which is how pickle tells too.
    pointers = len(_slots(kind)) + (kind.__dictoffset__ > 0) + (kind.__weakrefoffset__ > 0)
    explained = object.__basicsize__ + pointers * _POINTER_BYTES
    return kind.__basicsize__ <= explained and not kind.__itemsize__


def _slots(kind: type) -> list[tuple[str, Any]]:
    return [
        (name, slot)
        for base in kind.__mro__
        if "__slots__" in vars(base)
        for name, slot in vars(base).items()
        if inspect.ismemberdescriptor(slot)
    ]


def _feed_array(array: Any, update: Callable[[bytes], None]) -> None:
    dtype = array.dtype
    update(f"<{type(array).__name__}{dtype.descr if dtype.names else dtype.str}".encode())
    update(f"{array.shape}>".encode())
    if dtype.hasobject or dtype.kind == "T":
        _feed(array.tolist(), update)
    else:
        update(array.tobytes())


def attributes(value: Any) -> dict[str, Any]:
    """Return what an object holds in its ``__dict__`` and its slots."""
    slots = {
        name: slot.__get__(value) for name, slot in _slots(type(value)) if hasattr(value, name)
    }
    return slots | getattr(value, "__dict__", {})


def _content(value: Any) -> Any:
    """Return all that `value` holds, in types that `_feed` knows."""
    kind = type(value)
    if kind is bytes or kind is bytearray:
        return np.frombuffer(value, np.uint8)
    if kind is set or kind is frozenset:
        return b"".join(sorted(map(content_key, value)))
    if kind is dict:
        return list(value.items())
    if kind is Row:
        return value.columns, np.asarray(value)
    if f"{kind.__module__}.{kind.__qualname__}" in _PLAIN_NAMES:
        return repr(value)
    if kind.__module__.partition(".")[0] == "pandas" and kind.__name__ in _PLAIN_IN_PANDAS:
        return repr(value)
    if kind.__module__.startswith("scipy.sparse") and value.format == "csr":
        return value.shape, value.indptr, value.indices, value.data
    if isinstance(value, enum.Enum):
        return value.name, value.value
    extra = attributes(value)
    if isinstance(value, tuple) and hasattr(kind, "_fields"):
        return kind._fields, tuple(value), extra
    # Fields are the whole state only if no base class keeps any of its own.
    bases = kind.__mro__[:-1]
    if bases and all(dataclasses.is_dataclass(base) or attrs.has(base) for base in bases):
        fields = attrs.fields(kind) if attrs.has(kind) else dataclasses.fields(kind)
        return {field.name: getattr(value, field.name, None) for field in fields} | extra
    raise Unkeyable(f"an object of type {kind.__name__}")
