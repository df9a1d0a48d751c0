"""Groups equal rows, so that an algorithm holds and measures each once.

Its table `copies` starts with where each group lies in it: the ids of a group, in rising order, are
``copies[copies[group]:copies[group + 1]]``.
"""

from __future__ import annotations

import math

import numpy as np

import metricspace as ms
from metricspace.kernels import compiled, view

NO_COPIES = np.zeros(0, np.uint32)

_SAMPLE_ROWS = 1024
_FEWEST_ROWS, _FEWEST_COPIES = 256, 8


@compiled(inline=True)
def members(copies: np.ndarray, group: int) -> np.ndarray:
    """Return the ids of a group."""
    start, stop = np.int64(copies[group]), np.int64(copies[np.int64(group) + 1])
    return view(np.int64(copies.ctypes.data) + 4 * start, stop - start, np.uint32)


@compiled
def _number_groups(rows: np.ndarray) -> np.ndarray:
    """Give equal rows of bytes one number. The numbers count up from 0 as they first appear."""
    bits = 1
    while 1 << bits < 2 * len(rows):
        bits += 1
    firsts, groups, count = np.full(1 << bits, -1, np.int64), np.empty(len(rows), np.uint32), 0
    for id in range(len(rows)):
        row, mixed = rows[id], np.uint64(0)
        for byte in row:
            mixed = (mixed ^ byte) * np.uint64(0x9E37_79B9_7F4A_7C15)
        place = np.int64(mixed >> np.uint64(64 - bits))
        while firsts[place] >= 0 and not _are_equal(row, rows[firsts[place]]):
            place = (place + 1) & (len(firsts) - 1)
        if firsts[place] < 0:
            firsts[place], groups[id], count = id, count, count + 1
        groups[id] = groups[firsts[place]]
    return groups


@compiled(inline=True, allocates=False)
def _are_equal(first: np.ndarray, second: np.ndarray) -> bool:
    equal = True
    for place in range(len(first)):
        equal &= first[place] == second[place]
    return equal


def _groups(rows: np.ndarray) -> np.ndarray:
    content = rows.view(np.uint8)
    content.setflags(write=False)
    return _number_groups(content)


def has_many_copies(rows: np.ndarray, rng: np.random.Generator) -> bool:
    """Tell from a sample whether a typical row has enough copies to repay grouping them."""
    if len(rows) < _FEWEST_ROWS:
        return False
    seen = min(_SAMPLE_ROWS, math.isqrt(2 * len(rows)))
    repeats = seen - 1 - int(_groups(rows[rng.integers(len(rows), size=seen)]).max())
    return repeats >= max(4, _FEWEST_COPIES * seen**2 / (2 * len(rows)))


def group_copies(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the first id of each group, and `copies`."""
    groups = _groups(rows)
    sizes = np.bincount(groups)
    starts = np.r_[len(sizes) + 1, sizes].cumsum()
    copies = np.r_[starts, np.argsort(groups, kind="stable")].astype(np.uint32)
    return copies[starts[:-1]], copies


def restore_copies(saved: ms.SavedTables, groups: int, size: int) -> np.ndarray:
    """Return the saved `copies` of `size` items, which is empty if each is its own group."""
    if groups == size:
        return NO_COPIES
    copies = saved.array("copies", np.uint32, (groups + 1 + size,))
    starts, ids = np.split(copies, [groups + 1])
    spans_all = starts[0] == len(starts) and starts[-1] == len(copies)
    is_sound = spans_all and (starts[:-1] < starts[1:]).all() and ids.max() < size
    saved.require(is_sound, "the groups of copies are misshapen")
    return copies
