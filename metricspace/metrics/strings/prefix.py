"""The fewest edits that turn the query into some beginning of the item, for autocompletion.

It is the least cell in the last row of the usual table. No column's least cell is below that of
the column before, so the columns stop as soon as that cannot improve on the best so far.
"""

from __future__ import annotations

import numpy as np

from metricspace.kernels import compiled
from metricspace.metrics.strings.bitparallel import whole_limit
from metricspace.metrics.strings.pattern import scratch
from metricspace.views.prefixes import next_column


@compiled(inline=True, allocates=False)
def _prefix_edits(
    query: np.ndarray, item: np.ndarray, pattern: np.ndarray, limit: float, transposes: bool
) -> float:
    length = len(query)
    older, old = scratch(pattern, length, 0, np.int64), scratch(pattern, length, 1, np.int64)
    new = scratch(pattern, length, 2, np.int64)
    for row in range(length + 1):
        old[row] = row
    best, before = min(length, whole_limit(limit, query, item) + 1), -1
    for symbol in item:
        least = next_column(query, older, old, new, before, symbol)
        best = min(best, new[length])
        if least >= best:
            break
        older, old, new, before = old, new, older, int(symbol) if transposes else -1
    return float(best)


@compiled(allocates=False)
def prefix_levenshtein(
    query: np.ndarray, item: np.ndarray, pattern: np.ndarray, limit: float
) -> float:
    return _prefix_edits(query, item, pattern, limit, False)


@compiled(allocates=False)
def prefix_osa(query: np.ndarray, item: np.ndarray, pattern: np.ndarray, limit: float) -> float:
    return _prefix_edits(query, item, pattern, limit, True)
