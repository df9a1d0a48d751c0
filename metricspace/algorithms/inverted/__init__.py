"""An inverted index for sets, bits and rows under Hamming distance.

Each member lists the items that have it: as a bitmap if it is common, and otherwise by place.
Adding up the query's members gives what every item shares with it, and so its distance. Items are
in order of size, and sets of ``a`` and ``b`` members share at most ``min(a, b)`` (for bits, the
popcount bound of Swamidass and Baldi, 2007), so only sizes near the query's are counted at all.
"""

from __future__ import annotations

import math

import attrs
import numpy as np

import metricspace as ms
from metricspace import costs
from metricspace.algorithms.inverted.build import build, kind_of
from metricspace.algorithms.inverted.search import search as search_tiles
from metricspace.algorithms.inverted.tables import BITS, NONZERO, TILE, Tables
from metricspace.views import Overlap

_ROWS_TO_JUDGE_BY = 256


def _mean_size(space: ms.Space) -> float:
    rows = space.rows
    if isinstance(rows, ms.Ragged):
        return float(rows.lengths.mean())
    rows = rows[:: max(len(rows) // _ROWS_TO_JUDGE_BY, 1)]
    kind = kind_of(Overlap.of(space).form, rows)
    if kind == BITS:
        return np.bitwise_count(rows.view(np.uint64)).sum() / len(rows)
    return np.count_nonzero(rows) / len(rows) if kind == NONZERO else rows.shape[1]


@attrs.frozen
class InvertedIndex(ms.Algorithm):
    """Counts shared members through lists and bitmaps; for sets, bits and Hamming distance."""

    name = "inverted"
    needs = ms.Needs(view=Overlap.name)
    search = search_tiles

    def check(self, space: ms.Space) -> None:
        super().check(space)
        if len(space) >= 2**31:
            raise ms.LimitError("an inverted index holds fewer than 2**31 items")

    def build(self, space: ms.Space, rng: np.random.Generator) -> Tables:
        return build(space)

    def restore(self, saved: ms.SavedTables, space: ms.Space) -> Tables:
        # Checking the tables against the rows would cost as much as this, which measures nothing.
        return build(space)

    def estimate(self, space: ms.Space, sample: ms.Sample) -> ms.Estimate:
        count, size = len(space), _mean_size(space)
        return ms.Estimate(
            build_seconds=150 * costs.PYTHON + count * (4 + size) * costs.JUMP,
            query_calls=min(count, 1 + math.log(count)),
            query_seconds=(80 + math.ceil(count / TILE) * (8 + 2 * size)) * costs.JUMP,
        )
