"""Reads Python objects from compiled code, by their ``id``, far quicker than unboxing."""

from __future__ import annotations

import numpy as np

from metricspace.core.errors import PluginError
from metricspace.core.native.jit import compiled, view

# Places, in words, in the C structures of any object and of an array.
_HEAD = object.__basicsize__ // 8
_DATA, _DIMENSIONS, _SHAPE, _FLAGS = _HEAD, _HEAD + 1, _HEAD + 2, _HEAD + 6
_C_ORDER = 0x1


@compiled(inline=True, allocates=False)
def _word(address: int, place: int) -> int:
    return view(address, place + 1, np.int64)[place]


@compiled(inline=True, allocates=False)
def locate_row(array: int) -> tuple[int, int]:
    """Return where a row's values start, and how many they are."""
    if np.int32(_word(array, _DIMENSIONS)) != 1 or not _word(array, _FLAGS) & _C_ORDER:
        raise PluginError("a packed row must be a contiguous 1-D array")
    return _word(array, _DATA), _word(_word(array, _SHAPE), 0)
