"""A query as the string kernels read it: for each symbol, a bit mask of the places that hold it.

The *pattern* is one uint64 array: a header, a table for each block of 64 places, then scratch.
A table lists the masks of the first 256 symbols, and hashes any others, so a pattern's size is
linear in the query's length whatever its alphabet. A query that fits in one vector has a padded
copy of itself instead, since one comparison gives any mask and there is nothing to clear.
"""

from __future__ import annotations

import numpy as np

from metricspace import lanes
from metricspace.kernels import compiled, popcount, view
from metricspace.views.bounds import least_distance

ONE, NONE, ALL = np.uint64(1), np.uint64(0), np.uint64(2**64 - 1)

_CONSTANTS, _CONSTANT_COUNT, _STRIDE, _HEADER = range(4)
_LISTED = 256
_SLOTS = 128
# The padding keeps the tables of a long query from competing for the same lines of the cache.
_NARROW = _LISTED + 8
_WIDE = _NARROW + 2 * _SLOTS
_VECTOR = 16
_COPIED = _VECTOR // 2
_SCRATCH_ROWS = 4

NEVER_STORED = 2**32 - 1
"""A symbol that no item holds."""


@compiled(inline=True, allocates=False)
def block_count(length: int) -> int:
    return max((length + 63) >> 6, 1)


@compiled(inline=True, allocates=False)
def _hashed(pattern: np.ndarray, table: int, symbol: int) -> np.uint64:
    """Return where a symbol's mask is, or would go. The symbol itself is in the next word."""
    slot = (np.int64(symbol) * 0x9E3779B1) >> 25
    while True:
        place = np.uint64(table + _LISTED + 2 * (slot & (_SLOTS - 1)))
        if (pattern[place] == NONE) | (pattern[place + ONE] == symbol):
            return place
        slot += 1


@compiled(inline=True)
def _copy(pattern: np.ndarray) -> np.ndarray:
    return view(np.int64(pattern.ctypes.data) + 8 * _HEADER, _VECTOR, np.uint32)


@compiled
def focus(query: np.ndarray, constants: np.ndarray) -> np.ndarray:
    """Return the pattern of a query."""
    stride = _COPIED
    if len(query) > _VECTOR:
        stride = _NARROW
        for place in range(len(query)):
            if query[place] >= _LISTED:
                stride = _WIDE
    tables_end = _HEADER + block_count(len(query)) * stride
    pattern = np.empty(tables_end + _SCRATCH_ROWS * (len(query) + 2), np.uint64)
    # The kernel outlives its queries, and a table of costs is too large to copy for each.
    pattern[_CONSTANTS], pattern[_CONSTANT_COUNT] = constants.ctypes.data, len(constants)
    pattern[_STRIDE] = stride
    if stride == _COPIED:
        copy = _copy(pattern)
        for place in range(_VECTOR):
            copy[place] = query[place] if place < len(query) else NEVER_STORED
        return pattern
    for word in range(_HEADER, tables_end):
        pattern[word] = 0
    for place in range(len(query)):
        symbol, table = query[place], _HEADER + (place >> 6) * stride
        entry = np.uint64(table + symbol)
        if symbol >= _LISTED:
            entry = _hashed(pattern, table, symbol)
            pattern[entry + ONE] = symbol
        pattern[entry] |= ONE << np.uint64(place & 63)
    return pattern


@compiled(inline=True, allocates=False)
def places(pattern: np.ndarray, block: int, symbol: int) -> np.uint64:
    """Return the mask of the places in one block of the query that hold `symbol`."""
    stride = np.int64(pattern[_STRIDE])
    if stride == _COPIED:
        return lanes.bits(lanes.load(_copy(pattern), 0, _VECTOR) == symbol)
    table = _HEADER + block * stride
    if symbol < _LISTED:
        return pattern[np.uint64(table + symbol)]
    return pattern[_hashed(pattern, table, symbol)] if stride == _WIDE else NONE


@compiled(inline=True)
def constants_of(pattern: np.ndarray) -> np.ndarray:
    """Return the kernel's constants, which start with its rule."""
    return view(pattern[_CONSTANTS], pattern[_CONSTANT_COUNT], np.float64)


@compiled(inline=True)
def scratch(pattern: np.ndarray, query_length: int, row: int, dtype: type) -> np.ndarray:
    """Return one of four rows of ``query_length + 2`` words, holding anything."""
    width = query_length + 2
    start = len(pattern) - (row + 1) * width
    return view(np.int64(pattern.ctypes.data) + 8 * start, width, dtype)


@compiled(allocates=False)
def lower_bound(query: np.ndarray, item: np.ndarray, pattern: np.ndarray) -> float:
    """Bound a distance by the symbols that two sequences share, in any order."""
    common = min(len(query), len(item))
    if len(query) <= 64:
        unused = ALL
        for column in range(len(item)):
            free = places(pattern, 0, item[column]) & unused
            unused ^= free & (NONE - free)
        common = popcount(~unused)
    return least_distance(constants_of(pattern), len(query), len(item), common, 0)
