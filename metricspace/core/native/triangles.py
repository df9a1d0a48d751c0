"""The triangle inequality, tried on distances that were measured anyway. See `Landmarks`."""

from __future__ import annotations

import numpy as np

from metricspace.core.native.jit import compiled

SOUND, FRACTION = -1, -2


@compiled(allocates=False)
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
    shrink, found = (1.0 - tolerance) / (1.0 + tolerance), SOUND
    for column in range(len(first)):
        a, b = first[column], second[column]
        too_long = distance * shrink > a + b + slack
        too_short = (a * shrink > b + distance + slack) | (b * shrink > a + distance + slack)
        found = max(found, column if too_long | too_short else SOUND)
    return found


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
        first, second = table[sources[pair]], table[targets[pair]]
        breach = first_breach(first, second, distances[pair], tolerance, slack, integer)
        if breach != SOUND:
            return pair, breach
    return 0, SOUND
