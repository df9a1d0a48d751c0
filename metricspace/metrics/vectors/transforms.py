"""What some metrics do once to each row, so that measuring is plain.

Each changes float64 `values` in place, where row ``i`` is ``values[offsets[i]:offsets[i + 1]]``,
and raises `BadItem` for a row that it cannot take. A row's result depends on that row alone.
"""

from __future__ import annotations

import math

import numpy as np

import metricspace as ms
from metricspace.kernels import compiled

NO_DIRECTION = "is a zero vector, which has no direction"


@compiled(inline=True)
def scale(row: np.ndarray, squared: bool) -> bool:
    """Divide a row by its length or by its sum, and tell whether it had one."""
    largest = total = lost = 0.0
    for at in range(len(row)):
        largest = max(largest, abs(row[at]))
    # Dividing by the largest first avoids overflow, and gives multiples of a row the same result.
    for at in range(len(row)):
        row[at] /= largest
    for at in range(len(row)):
        term = row[at] * row[at] if squared else row[at]
        grown = total + term
        lost += (total - grown) + term
        total = grown
    size = math.sqrt(total + lost) if squared else total + lost
    for at in range(len(row)):
        row[at] /= size
    return largest > 0.0


@compiled
def _first_unscalable(
    values: np.ndarray, offsets: np.ndarray, squared: bool, centered: bool
) -> int:
    for position in range(len(offsets) - 1):
        row = values[offsets[position] : offsets[position + 1]]
        if centered:
            # Taking the first value off beforehand keeps small gaps beside a large offset.
            first, total = row[0], 0.0
            for at in range(len(row)):
                total += row[at] - first
            for at in range(len(row)):
                row[at] = (row[at] - first) - total / len(row)
        if not scale(row, squared):
            return position
    return -1


def to_directions(values: np.ndarray, offsets: np.ndarray) -> None:
    if (position := _first_unscalable(values, offsets, True, False)) >= 0:
        raise ms.BadItem(position, NO_DIRECTION)


def to_centered_directions(values: np.ndarray, offsets: np.ndarray) -> None:
    if (position := _first_unscalable(values, offsets, True, True)) >= 0:
        raise ms.BadItem(position, "is constant, so its correlation is undefined")


def to_probabilities(values: np.ndarray, offsets: np.ndarray) -> None:
    if values.min(initial=0.0) < 0:
        position = int(np.searchsorted(offsets, (values < 0).argmax(), "right")) - 1
        raise ms.BadItem(position, "has a negative value; expected probabilities or counts")
    if (position := _first_unscalable(values, offsets, False, False)) >= 0:
        raise ms.BadItem(position, "is all zeros; expected probabilities or counts")


@compiled
def whiten(values: np.ndarray, offsets: np.ndarray, center: np.ndarray, root: np.ndarray) -> None:
    """Multiply by a square matrix. BLAS would round a row differently in each size of batch."""
    given = np.empty(len(root))
    for start in offsets[:-1]:
        row = values[start : start + len(root)]
        for at in range(len(row)):
            given[at], row[at] = row[at] - center[at], 0.0
        for source in range(len(row)):
            for at in range(len(row)):
                row[at] += given[source] * root[source, at]
