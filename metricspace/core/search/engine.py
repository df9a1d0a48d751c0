"""`Engine`: answers one query, or a batch on many threads, against a given snapshot."""

from __future__ import annotations

import math
from typing import Any

from metricspace.core.items.prepared import PreparedItems
from metricspace.core.results import Batch, Neighbors
from metricspace.core.runtime.progress import Progress
from metricspace.core.search.batches import BatchSearcher
from metricspace.core.search.jobs import Job
from metricspace.core.search.lone import LoneSearcher
from metricspace.core.search.request import Request
from metricspace.core.search.snapshot import Snapshot


class Engine:
    """Keeps the searchers that no thread is using, since making one outlasts many a search."""

    def __init__(self) -> None:
        self._idle: list[BatchSearcher] = []
        self._idle_lone: list[LoneSearcher] = []

    def forget(self) -> None:
        """Drop the idle searchers, and with them the last references to an old snapshot."""
        self._idle.clear()
        self._idle_lone.clear()

    def one(self, snapshot: Snapshot, query: Any, request: Request) -> Neighbors[Any]:
        try:
            searcher = self._idle_lone.pop()
        except IndexError:
            searcher = None
        if searcher is None or searcher.snapshot is not snapshot:
            if not snapshot.items.size or snapshot.rehearses:
                return self.many(snapshot, snapshot.prepared_queries([query]), request)[0]
            if searcher is None or not searcher.turn_to(snapshot):
                searcher = LoneSearcher(snapshot)
        neighbors = searcher.answer(query, request)
        self._idle_lone.append(searcher)
        return neighbors

    def many(
        self,
        snapshot: Snapshot,
        queries: PreparedItems,
        request: Request,
        *,
        most: float = math.inf,
        progress: Progress | None = None,
    ) -> Batch[Any]:
        """Answer a batch, or raise `TooMany` once it holds more than `most` neighbors."""
        return Job(snapshot, queries, request, self._idle, most, progress).run()
