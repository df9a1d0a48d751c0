"""The unrestricted Damerau-Levenshtein distance, in linear space (Zhao and Sahni, 2019)."""

from __future__ import annotations

import numpy as np

from metricspace.kernels import compiled
from metricspace.metrics.strings.bitparallel import band, osa, whole_limit
from metricspace.metrics.strings.pattern import scratch

_FAR = 1 << 40


@compiled(allocates=False)
def damerau_levenshtein(
    query: np.ndarray, item: np.ndarray, pattern: np.ndarray, limit: float
) -> float:
    most = whole_limit(limit, query, item)
    # OSA differs only where a transposition spans a gap. That costs 2 or more, and OSA can do
    # the same for one edit more, so it is never lower, nor more than half as high again.
    ceiling = most + most // 2
    restricted = np.int64(osa(query, item, pattern, float(ceiling)))
    if restricted <= 2 or restricted > ceiling:
        return float(restricted)
    return float(_banded(query, item, pattern, min(most, restricted)))


@compiled(allocates=False)
def _banded(query: np.ndarray, item: np.ndarray, pattern: np.ndarray, most: int) -> int:
    """Fill the table a column at a time; cell ``i`` is the distance from ``query[:i]``.

    A transposition with gaps on both sides never beats substitutions, so two kinds remain. For a
    gap in the item, `openings` keeps for each row the cost before its last match, less that
    match's column. `opening` does the same within a column, for a gap in the query.
    """
    length = len(query)
    if abs(length - len(item)) > most:
        return most + 1
    older, old = scratch(pattern, length, 0, np.int64), scratch(pattern, length, 1, np.int64)
    new, openings = scratch(pattern, length, 2, np.int64), scratch(pattern, length, 3, np.int64)
    for row in range(length + 1):
        older[row], old[row], new[row], openings[row] = _FAR, row, _FAR, _FAR
    # The match that opens a transposition lies one diagonal beyond the path.
    low, high = band(length, len(item), most + 2)
    for column in range(1, len(item) + 1):
        symbol, first, opening = item[column - 1], max(column + low, 1), _FAR
        new[first - 1] = column if first == 1 else _FAR
        for row in range(first, min(column + high, length) + 1):
            cost = min(old[row - 1] + (query[row - 1] != symbol), min(old[row], new[row - 1]) + 1)
            if query[row - 1] == symbol:
                opening = older[row - 1] - row
                if row > 1:
                    openings[row] = old[row - 2] - column
            else:
                if row > 1 and query[row - 2] == symbol:
                    cost = min(cost, openings[row] + column)
                if column > 1 and item[column - 2] == query[row - 1]:
                    cost = min(cost, opening + row)
            new[row] = cost
        older, old, new = old, new, older
    return old[length]
