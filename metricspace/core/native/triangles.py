"""The triangle inequality, tried on distances that were measured anyway. See `Landmarks`."""

from __future__ import annotations

import numpy as np

from metricspace.core.native.jit import Intrinsic, compiled, prefetch, trailing_zeros

SOUND, FRACTION = -1, -2
LANES = 8
"""A row of landmarks' distances has a multiple of this many columns."""

_AHEAD = 8
_load, _bits = Intrinsic("load", "simd"), Intrinsic("bits", "simd")


@compiled(inline=True, allocates=False)
def fetch_row(address: int, width: int) -> None:
    for column in range(0, width, LANES):
        prefetch(address + 8 * column)


@compiled(inline=True, allocates=False)
def first_breach(
    first: np.ndarray,
    second: np.ndarray,
    distance: float,
    tolerance: float,
    slack: float,
    integer: bool,
) -> int:
    """Check the `distance` between two items against the distance of each from the landmarks.

    Returns the column of a landmark that contradicts it, `FRACTION`, or `SOUND`. An unknown
    distance is NaN, which contradicts nothing.
    """
    if integer and distance != np.floor(distance):
        return FRACTION
    shrink = 1.0 - 2.0 * tolerance
    least, most = distance * shrink - slack, distance + slack
    for column in range(0, len(first), LANES):
        a, b = _load(first, column, LANES), _load(second, column, LANES)
        broken = _bits((a + b < least) | (a * shrink > b + most) | (b * shrink > a + most))
        if broken:
            return column + trailing_zeros(broken)
    return SOUND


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
) -> tuple[int, int]:
    """Enter the distances that landmarks are part of, then check every `stride`-th of all.

    Returns the first pair that fails, and what `first_breach` said of it.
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
        breach = first_breach(first, second, distances[pair], tolerance, slack, integer)
        if breach != SOUND:
            return pair, breach
    return 0, SOUND
