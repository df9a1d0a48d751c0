"""`BatchSearcher`: a `Searcher` that shows the algorithms a block of queries before it answers."""

from __future__ import annotations

import numpy as np

from metricspace.core.contracts.algorithm import Sifting
from metricspace.core.contracts.rows import Rows, locations, read_only_rows
from metricspace.core.errors import PluginError
from metricspace.core.items.prepared import PreparedItems
from metricspace.core.native import layout
from metricspace.core.search.request import Request
from metricspace.core.search.searcher import Searcher
from metricspace.core.search.segment import Segment

_WORTH_SCHEDULING = 128


class BatchSearcher(Searcher):
    """Takes one thread's share of a batch, in blocks."""

    _block: Rows | None = None
    _hints: list[Rows | None] | None = None

    @property
    def calls(self) -> int:
        """The distance calls since it last settled."""
        return self.probe[layout.CALLS]

    def prepare(self, queries: PreparedItems, request: Request) -> None:
        self._queries = queries
        self.ask(request)

    def rest(self) -> None:
        super().rest()
        del self._queries
        if self._hints:
            self._table[:, layout.HINTS : layout.WORDS] = 0
        self.cancel = self.batch = self._block = self._hints = None

    def begin_block(self, start: int, stop: int) -> np.ndarray:
        """Let the algorithms see a block of queries; return the order to answer them in."""
        packed, where, order = self._queries.packed, self._request.filter, None
        segments = self._segments
        if packed is not None and (kernel := self.preparer.kernel) is not None:
            packed = packed[start:stop]
            if self.preparer.are_narrow(packed):
                packed = kernel.as_queries(packed)
            self._block = packed = read_only_rows(packed)
            self.set_query_rows(packed, start)
        if packed is not None and segments and (where is None or where.scan is None):
            if any(segment.sift_block for segment in segments):
                self._hints = [self._sift(segment, packed, start, stop) for segment in segments]
                self._table[:, layout.HINTS : layout.WORDS] = list(map(locations, self._hints))
            if stop - start >= _WORTH_SCHEDULING:
                order = segments[0].algorithm.schedule(segments[0].tables, packed)
        if order is None:
            return np.arange(stop - start)
        if len(order) != stop - start or not np.bincount(order, minlength=len(order)).all():
            raise PluginError("an algorithm's schedule must list each query once")
        return np.ascontiguousarray(order, np.int64)

    def _sift(self, segment: Segment, packed: Rows, start: int, stop: int) -> Rows | None:
        snapshot, request = self.snapshot, self._request
        if not segment.sift_block:
            return None
        eligible, mask = None, None if request.filter is None else request.filter.mask
        if snapshot.removed or mask is not None:
            eligible = snapshot.live_mask()[segment.start : segment.stop]
        if eligible is not None and mask is not None:
            eligible &= mask[snapshot.ids_of(np.arange(segment.start, segment.stop))]
        limits = request.max_distance
        radii = np.full(stop - start, limits) if isinstance(limits, float) else limits[start:stop]
        radii = self.metric.reach(radii)
        # The query's own item may be among the k nearest, and is not wanted.
        k = min(request.k + (request.own_slots is not None), len(segment))
        hints = segment.algorithm.sift(segment.tables, packed, Sifting(k, radii, eligible))
        if hints is not None and len(hints) != stop - start:
            raise PluginError("an algorithm's sift must return a row for each query")
        return hints
