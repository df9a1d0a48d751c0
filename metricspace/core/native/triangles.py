"""The triangle inequality, tried on distances that were measured anyway. See `Landmarks`."""

from __future__ import annotations

import numpy as np

from metricspace.core.native.jit import Intrinsic, compiled, prefetch

LANES = 8
"""A row of landmarks' distances has a multiple of this many columns."""

_AHEAD = 8
_load, _bits = Intrinsic("load", "simd"), Intrinsic("bits", "simd")


@compiled(inline=True, allocates=False)
def fetch_row(address: int, width: int) -> None:
    for column in range(0, width, LANES):
        prefetch(address + 8 * column)


@compiled(inline=True, allocates=False)
def is_breach(
    first: np.ndarray,
    second: np.ndarray,
    distance: float,
    tolerance: float,
    slack: float,
    integer: bool,
) -> bool:
    """Tell whether the `distance` between two items is impossible, given those to the landmarks.

    An unknown distance is NaN, which contradicts nothing.
    """
    if integer and distance != np.floor(distance):
        return True
    shrink = 1.0 - 2.0 * tolerance
    least, most = distance * shrink - slack, distance + slack
    for column in range(0, len(first), LANES):
        a, b = _load(first, column, LANES), _load(second, column, LANES)
        if _bits((a + b < least) | (a * shrink > b + most) | (b * shrink > a + most)):
            return True
    return False


@compiled(allocates=False)
def record_and_check(
    table: np.ndarray,
    columns: np.ndarray,
    sources: np.ndarray,
    targets: np.ndarray,
    distances: np.ndarray,
    stride: int,
    tolerance: float,
    slack: float,
    integer: bool,
) -> int:
    """Enter the distances that landmarks are part of, then check every `stride`-th of all.

    Returns the first pair that fails, or -1.
    """
    for pair in range(len(sources)):
        source, target = np.uint64(sources[pair]), np.uint64(targets[pair])
        if columns[source] >= 0 and np.isnan(table[target, columns[source]]):
            table[target, columns[source]] = distances[pair]
        if columns[target] >= 0 and np.isnan(table[source, columns[target]]):
            table[source, columns[target]] = distances[pair]
    for pair in range(0, len(sources), stride):
        ahead = targets[min(pair + _AHEAD * stride, len(targets) - 1)]
        fetch_row(table.ctypes.data + ahead * table.strides[0], table.shape[1])
        first, second = table[sources[pair]], table[targets[pair]]
        if is_breach(first, second, distances[pair], tolerance, slack, integer):
            return pair
    return -1
