"""The view of metrics that compare a query with the beginnings of an item."""

from __future__ import annotations

from typing import ClassVar

import attrs
import numpy as np

from metricspace.kernels import compiled
from metricspace.views.strings import Symbols


@attrs.frozen(kw_only=True)
class Prefixes(Symbols):
    """The distance is at least the fewest edits from the query to any beginning of the item.

    It enables ``trie``. It is also the `Symbols` view in which the item's own symbols are free.

    Parameters
    ----------
    transposes
        Swapping two neighboring symbols is one edit, as long as neither is edited again.
    """

    transposes: bool = False
    insertion: float = attrs.field(default=0.0, init=False)
    exact: bool = attrs.field(default=True, init=False)

    name: ClassVar[str] = "prefixes"


@compiled(inline=True, allocates=False)
def next_column(
    query: np.ndarray, older: np.ndarray, old: np.ndarray, new: np.ndarray, before: int, symbol: int
) -> int:
    """Fill in the edits from each beginning of `query` to a string that has grown by `symbol`.

    `old` and `older` are the two columns before, and `before` is the string's previous symbol, or
    -1 for no swaps. Returns the least of the new cells.
    """
    least = cell = new[0] = old[0] + 1
    for place in range(len(query)):
        row, next_row = np.uint64(place), np.uint64(place + 1)
        cell = min(old[row] + (query[row] != symbol), min(old[next_row], cell) + 1)
        if query[row] == before and place and query[place - 1] == symbol:
            cell = min(cell, older[place - 1] + 1)
        new[next_row], least = cell, min(least, cell)
    return least
