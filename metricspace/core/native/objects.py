"""Reads and calls Python objects from compiled code, by their ``id``, with no unboxing."""

from __future__ import annotations

import numpy as np

from metricspace.core.errors import PluginError
from metricspace.core.native.jit import call_c, compiled, stack, view

# Places, in words, in the C structures of any object, of a float, of an array and of a dtype.
_HEAD = object.__basicsize__ // 8
CLASS, _FLOAT_VALUE = _HEAD - 1, _HEAD
_DATA, DIMENSIONS, _SHAPE, DTYPE, FLAGS = _HEAD, _HEAD + 1, _HEAD + 2, _HEAD + 5, _HEAD + 6
ITEM_SIZE = _HEAD + 3
C_ORDER, F_ORDER, WRITEABLE = 0x1, 0x2, 0x400
# Two arguments, and a flag that lets the callee write to the word before them.
_TWO_ARGUMENTS = np.int64(2 - 2**63)
_NULL = np.int64(0)
_CALLS_A_SIGNAL_CHECK = 16

NUMBER_CLASSES = np.array([id(float), id(np.float64), id(int)], np.int64)


@compiled(inline=True, allocates=False)
def word_at(address: int, place: int) -> int:
    return view(address, place + 1, np.int64)[np.uint64(place)]


@compiled(inline=True, allocates=False)
def locate_row(array: int) -> tuple[int, int]:
    """Return where a row's values start, and how many they are."""
    if np.int32(word_at(array, DIMENSIONS)) != 1 or not word_at(array, FLAGS) & C_ORDER:
        raise PluginError("a packed row must be a contiguous 1-D array")
    return word_at(array, _DATA), word_at(word_at(array, _SHAPE), 0)


@compiled(inline=True, allocates=False)
def _as_float(value: int, classes: int) -> float:
    """Return an object of one of the `NUMBER_CLASSES` as a float, and anything else as NaN."""
    kind = word_at(value, CLASS)
    if kind == word_at(classes, 0) or kind == word_at(classes, 1):
        return view(value, _FLOAT_VALUE + 1, np.float64)[_FLOAT_VALUE]
    if kind != word_at(classes, 2):
        return np.nan
    overflows = stack(1, np.int32)
    whole = call_c("PyLong_AsLongLongAndOverflow", (value, np.int64(overflows.ctypes.data)))
    return np.nan if overflows[0] else np.float64(whole)


@compiled(allocates=False)
def keep_exception(kept: int) -> None:
    """Move the exception that is being raised, with its traceback, to the end of a list."""
    lock, parts = call_c("PyGILState_Ensure", (_NULL,)), stack(3, np.int64)
    first = np.int64(parts.ctypes.data)
    call_c("PyErr_Fetch", (first, first + 8, first + 16))
    call_c("PyErr_NormalizeException", (first, first + 8, first + 16))
    if parts[2]:
        call_c("PyException_SetTraceback", (parts[1], parts[2]))
    call_c("PyList_Append", (kept, parts[1]))
    for place in range(3):
        call_c("Py_DecRef", (parts[place],))
    call_c("PyGILState_Release", (lock,))


@compiled(allocates=False, nogil=False)
def call_on_each(
    function: int, query: int, items: int, least: float, out: int, classes: int, odd: int, kept: int
) -> int:
    """Put ``function(query, item)`` in the floats at `out`, for a list of items; return how many.

    A result that is no plain number from `least` up leaves a NaN, and joins the list `odd`. An
    exception ends the calls, and joins the list `kept`. `classes` is where `NUMBER_CLASSES` is.
    """
    count, words = call_c("PyList_Size", (items,)), stack(3, np.int64)
    distances, arguments = view(out, count, np.float64), np.int64(words.ctypes.data) + 8
    for place in range(count):
        # A function in C leaves Ctrl-C to its caller.
        if place % _CALLS_A_SIGNAL_CHECK == 1 and np.int32(call_c("PyErr_CheckSignals", (_NULL,))):
            keep_exception(kept)
            return place
        words[1], words[2] = query, call_c("PyList_GetItem", (items, place))
        result = call_c("PyObject_Vectorcall", (function, arguments, _TWO_ARGUMENTS, _NULL))
        if not result:
            keep_exception(kept)
            return place
        distances[place] = _as_float(result, classes)
        if not distances[place] >= least:
            distances[place] = np.nan
            call_c("PyList_Append", (odd, result))
        call_c("Py_DecRef", (result,))
    return count
