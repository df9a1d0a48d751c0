"""An inverted index for bags of weighted terms, such as ``tfidf`` makes of text.

Each term has a list of the items that hold it. A query adds up its lists, a window of ids at a
time, and skips the longest, after Turtle and Flood's MaxScore: if the skipped terms have the length
``r``, they add at most ``r`` to a cosine (Cauchy-Schwarz). For the items that could still be near
enough, a *sketch* tightens that: terms are hashed into buckets, and the inequality holds in each.
Weights are rounded up to bytes, so the sums only filter. Where many items are equal, the lists
hold each distinct one once.
"""

from __future__ import annotations

import attrs
import numpy as np

import metricspace as ms
from metricspace import costs
from metricspace.algorithms.terms.search import search
from metricspace.algorithms.terms.tables import BUCKETS, Tables, tables_without_copies
from metricspace.views import Terms


def _rows(space: ms.Space) -> ms.Ragged:
    Terms.of(space)
    assert isinstance(space.rows, ms.Ragged)
    return space.rows


@attrs.frozen
class TermIndex(ms.Algorithm):
    """Lists the items that hold each term, and skips the common terms; for ``tfidf``."""

    name = "terms"
    needs = ms.Needs(view=Terms.name)
    search = search
    table_version = 2

    def check(self, space: ms.Space) -> None:
        super().check(space)
        if len(space) >= 2**31:
            raise ms.LimitError("terms takes fewer than 2**31 items")

    def build(self, space: ms.Space, rng: np.random.Generator) -> Tables:
        rows = _rows(space)
        return tables_without_copies(rows.values, rows.offsets)

    def estimate(self, space: ms.Space, sample: ms.Sample) -> ms.Estimate:
        size, length = len(space), float(_rows(space).lengths.mean())
        return ms.Estimate(
            build_seconds=10 * costs.PYTHON + size * length * costs.JUMP,
            query_calls=min(size, 8),
            query_seconds=length * 4 * costs.JUMP + size * length / 100 * costs.STEP,
        )

    def restore(self, saved: ms.SavedTables, space: ms.Space) -> Tables:
        Terms.of(space)
        terms = saved.array("terms", np.int64, (None,))
        is_table = len(terms).bit_count() == 1 and not terms.all()
        saved.require(is_table, "the terms are not a hash table with room in it")
        size = len(space)
        member_starts = saved.array("member_starts", np.int64, (None,), (0, size + 1))
        is_grouped = len(member_starts) > 0
        rows = len(member_starts) - 1 if is_grouped else size
        ids = saved.array("ids", np.uint32, (None,), (0, rows))
        return Tables(
            terms=terms,
            starts=saved.array("starts", np.int64, (len(terms) + 1,), (0, len(ids) + 1)),
            ids=ids,
            weights=saved.array("weights", np.uint8, ids.shape),
            sketches=saved.array("sketches", np.uint8, (rows * BUCKETS,)),
            member_starts=member_starts,
            members=saved.array("members", np.int32, (size * is_grouped,), (0, size)),
        )
