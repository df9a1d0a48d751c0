"""`LoneSearcher`: answers queries one at a time, where each step in Python rivals the search."""

from __future__ import annotations

from typing import Any

import numpy as np

from metricspace.core.items.prepared import PreparedItems
from metricspace.core.native.layout import CALLS, STOPPED
from metricspace.core.native.loops import answer_alone
from metricspace.core.results import Neighbors
from metricspace.core.search.request import Request
from metricspace.core.search.searcher import Searcher
from metricspace.core.search.snapshot import Snapshot


class LoneSearcher(Searcher):
    """Settles all that it can once for a snapshot or a request, and not for each query."""

    def __init__(self, snapshot: Snapshot) -> None:
        super().__init__(snapshot)
        self._asked: list[Any] = [None]
        self._queries = self._as_asked = PreparedItems(1, self._asked, self._asked, noun="query")

    def _bind(self, snapshot: Snapshot) -> None:
        super()._bind(snapshot)
        self._items_of = snapshot.items_of
        kernel = self.preparer.kernel
        is_quick = not self.in_python and not snapshot.plan.is_slow
        is_plain = is_quick and self.preparer.passes_plain_queries
        plain_row = kernel.plain_row if kernel and is_plain else None
        answer = self.entry(answer_alone).specialized(self.probe, 0)
        self._steps = self.probe, plain_row, answer, snapshot.settings.counter.add_query

    def _resize(self, capacity: int) -> None:
        super()._resize(capacity)
        self._found = -1

    def answer(self, query: Any, request: Request) -> Neighbors[Any]:
        probe, plain_row, answer, count_query = self._steps
        if request is not self._request:
            self.ask(request)
            self._is_exact = request.is_exact_on(self.snapshot)
        row = plain_row(query) if plain_row else None
        if row is None:
            row = self._prepare(query)
        if row is not None and row.dtype is not self._query_dtype:
            self.set_query_rows(row[None])
        self._asked[0] = query
        try:
            found = answer(probe, 0 if row is None else id(row))
            if self.failures:
                self.raise_failure()
        finally:
            calls = probe[CALLS]
            count_query(calls)
            if self.in_python:
                self._settle_cache()
        if found != self._found:  # Slicing takes as long as copying.
            self._found, self._ids = found, self.ids[:found]
            self._distances = self.distances[:found]
        ids, distances = self._ids.copy(), self._distances.copy()
        self._asked[0], self._queries = None, self._as_asked
        if self._holds_much:
            self.rest()
        exact = self._is_exact and not probe[STOPPED]
        return Neighbors(ids, distances, calls, self._items_of, exact)

    def _prepare(self, query: Any) -> np.ndarray | None:
        """Take a query of any form, and return its row if the metric packs one."""
        self._queries = queries = self.preparer.queries([query])
        if self.in_python:
            self.cache.tag_queries(queries)
        if (plan := self.snapshot.plan).is_slow and not self._request.max_calls:
            self.snapshot.progress(1).announce(plan.query_seconds)
        return None if queries.packed is None else queries.packed[0]

    def _settle_cache(self) -> None:
        calls, hits = self.settle()
        if hits:
            self.snapshot.settings.counter.add(0, 0, hits, 0)
        if calls:
            self.cache.commit()
