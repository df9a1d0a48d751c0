"""Serves functions that refuse read-only arrays, as Cython's do unless they are declared const.

They get copies, so none can change a stored item. Other functions never pay for those.
"""

from __future__ import annotations

import copy
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from metricspace.core.items.frames import Frame

_COMPLAINT = re.compile("read-?only|not write?able")


def is_about_writing(error: Exception) -> bool:
    """Tell whether an error says that an array should have been writable."""
    is_refusal = isinstance(error, (ValueError, TypeError, BufferError))
    return is_refusal and _COMPLAINT.search(str(error)) is not None


def is_read_only(value: Any) -> bool:
    if isinstance(value, Frame):
        return True
    if type(value) in (list, tuple):
        return any(map(is_read_only, value))
    return isinstance(value, np.ndarray) and not value.flags.writeable


def writable(value: Any) -> Any:
    """Return a value with copies in place of the read-only arrays that it is or lists."""
    if isinstance(value, np.ndarray):
        return value if value.flags.writeable else copy.copy(value)
    if isinstance(value, Frame):
        return Frame(value.values.copy(), value.columns)
    is_list = type(value) in (list, tuple) and value and isinstance(value[0], np.ndarray)
    return type(value)(map(writable, value)) if is_list else value


def on_copies(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *arguments: function(*map(writable, arguments))


def call(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a function, and again with copies if it refuses a read-only array."""
    try:
        return function(*arguments)
    except Exception as error:
        if not is_about_writing(error) or not is_read_only(arguments):
            raise
    return on_copies(function)(*arguments)


def applied(function: Callable[[Any], Any], items: Any) -> list[Any]:
    """Apply a function to each item, or to its copy once it has refused a read-only array."""
    results: list[Any] = []
    try:
        # Not ``map``, which would take the function's StopIteration for the end of the items.
        for item in items:
            results.append(function(item))
    except Exception as error:
        if not is_about_writing(error) or not is_read_only(item):
            raise
    results += [function(writable(items[at])) for at in range(len(results), len(items))]
    return results
