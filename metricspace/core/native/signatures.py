"""Tells, without numba, which machine code a call's arguments need.

Each call takes a quick hash of its arguments' types, which holds addresses and so is valid only in
one process. The first call with each hash describes the types in a text that names stored code.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from metricspace.core.native import layout
from metricspace.core.native.jit import call_c, compiled, view
from metricspace.core.native.objects import (
    C_ORDER,
    CLASS,
    DIMENSIONS,
    DTYPE,
    F_ORDER,
    FLAGS,
    ITEM_SIZE,
    WRITEABLE,
    word_at,
)

_PYTHON_NUMBERS = {bool: "bool", int: "int64", float: "float64", complex: "complex128"}
_ARRAY_TYPES = (np.ndarray, np.memmap)
_PROBE = f"probe{layout.PROBE.descr}"


class Unusual(Exception):
    """An argument is of a kind whose type only numba can tell, such as a list or a function."""


def describe(value: Any) -> str:
    """Return a text that two values share, in any process, only if numba types them alike."""
    kind = type(value)
    if kind in _ARRAY_TYPES and _holds_numbers(value.dtype):
        flags = value.flags
        order = "C" if flags.c_contiguous else "F" if flags.f_contiguous else "A"
        access = "" if flags.writeable else "readonly "
        element = str(value.dtype) if value.dtype.names else value.dtype.str[1:]
        return f"{access}{element}[{value.ndim}d, {order}]"
    if kind in _PYTHON_NUMBERS:
        return _PYTHON_NUMBERS[kind]
    if isinstance(value, np.generic) and _is_number(value.dtype):
        return value.dtype.name
    if isinstance(value, tuple):
        name = "" if kind is tuple else f"{kind.__module__}.{kind.__qualname__}"
        return f"{name}{getattr(kind, '_fields', '')}({', '.join(map(describe, value))})"
    if value is None or kind is str:
        return kind.__name__
    if isinstance(value, np.dtype) and _holds_numbers(value):
        return f"dtype({value})"
    if kind is type and issubclass(value, (np.number, np.bool_)):
        return f"class({value.__name__})"
    if kind is layout.ProbeMemory:
        return _PROBE
    raise Unusual(kind.__name__)


def are_usual(values: tuple[Any, ...]) -> bool:
    """Tell whether `describe` knows all of these."""
    try:
        describe(values)
    except Unusual:
        return False
    return True


def _is_number(dtype: np.dtype) -> bool:
    return dtype.kind in "biufc" and dtype.isnative


def _holds_numbers(dtype: np.dtype) -> bool:
    """Tell whether a dtype is a number's, or that of a record of numbers."""
    if dtype.names is None:
        return _is_number(dtype)
    return all(_holds_numbers(dtype[name].base) for name in dtype.names)


def classes_in(value: Any) -> set[type]:
    """Return the classes whose addresses are in the hash of `value`."""
    parts = value if isinstance(value, tuple) else ()
    return {value if type(value) is type else type(value)}.union(*map(classes_in, parts))


CLASSES = np.array([id(np.ndarray), id(tuple), id(np.dtype), id(type)], np.int64)


@compiled(inline=True, allocates=False)
def _is_subclass(kind: int, base: int) -> bool:
    return kind == base or call_c("PyType_IsSubtype", (kind, base)) & 1 == 1


@compiled(inline=True, allocates=False)
def _mix(hashed: int, word: int) -> np.int64:
    mixed = np.uint64(hashed ^ word) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ mixed >> np.uint64(32)) * np.uint64(0x94D049BB133111EB)
    return np.int64(mixed ^ mixed >> np.uint64(29))


@compiled(inline=True, allocates=False)
def _mix_dtype(hashed: int, dtype: int) -> np.int64:
    # NumPy keeps a dtype's hash, which covers all but the padding at the end of a record.
    return _mix(_mix(hashed, call_c("PyObject_Hash", (dtype,))), word_at(dtype, ITEM_SIZE))


@compiled(allocates=False, nogil=False)
def hash_types(classes: int, values: int) -> int:
    """Hash all that `describe` looks at, given the address of `CLASSES` and the id of a tuple."""
    array_class, tuple_class, dtype_class, class_class = view(classes, 4, np.int64)
    hashed = 1
    for place in range(call_c("PyTuple_Size", (values,))):
        value = call_c("PyTuple_GetItem", (values, place))
        kind = word_at(value, CLASS)
        hashed = _mix(hashed, kind)
        if _is_subclass(kind, array_class):
            flags = word_at(value, FLAGS) & (C_ORDER | F_ORDER | WRITEABLE)
            hashed = _mix(hashed, word_at(value, DIMENSIONS) << 32 | flags)
            hashed = _mix_dtype(hashed, word_at(value, DTYPE))
        elif _is_subclass(kind, tuple_class):
            hashed = _mix(hashed, hash_types(classes, value))
        elif _is_subclass(kind, dtype_class):
            hashed = _mix_dtype(hashed, value)
        elif kind == class_class:
            hashed = _mix(hashed, value)
    return hashed
