"""`StringFilter`: what the string algorithms do alike."""

from __future__ import annotations

from typing import Any

import numpy as np

import metricspace as ms
from metricspace.algorithms.strings import lookup
from metricspace.algorithms.strings.buckets import Buckets, by_length, rows_of
from metricspace.algorithms.strings.deletions import one_edit_apart


def built(kind: Any, fill: Any, space: ms.Space, buckets: Buckets, *blank: np.ndarray) -> Any:
    """Return tables that end in a `lookup.Table`, made while `fill` sees to the `blank` ones."""
    (table, jobs), rows = lookup.planned(space, buckets), rows_of(space)
    tables = kind(*buckets, *blank, *table)
    jobs.insert(0, lambda: fill(tables, rows.values, rows.offsets))
    space.in_parallel(lambda job: jobs[job](), len(jobs))
    return tables


class StringFilter(ms.Algorithm):
    def schedule(self, tables: Any, queries: Any) -> np.ndarray:
        """Queries of one length read the same buckets."""
        return by_length(queries)

    def candidate_pairs(
        self, space: ms.Space, radius: float, most: int
    ) -> tuple[np.ndarray, np.ndarray] | None:
        fields = lookup.Table._fields
        table = space.tables and lookup.Table(*(getattr(space.tables, name) for name in fields))
        return one_edit_apart(space, radius, most, table)
