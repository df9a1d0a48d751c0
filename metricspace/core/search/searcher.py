"""`Searcher`: an `Evaluator` that also walks an index's segments and collects neighbors."""

from __future__ import annotations

import struct
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from metricspace.core.contracts.algorithm import Sifting
from metricspace.core.contracts.rows import Rows, locations, read_only_rows
from metricspace.core.errors import PluginError
from metricspace.core.items.prepared import PreparedItems
from metricspace.core.measure.evaluator import Evaluator
from metricspace.core.measure.landmarks import Landmarks
from metricspace.core.measure.values import are_plain_numbers, as_float
from metricspace.core.native import layout
from metricspace.core.native.collector import MAX_RANKED
from metricspace.core.native.jit import address_of, is_refusal
from metricspace.core.native.loops import answer
from metricspace.core.runtime.locks import lazy
from metricspace.core.runtime.progress import Progress
from metricspace.core.search.removals import Removals
from metricspace.core.search.request import Request
from metricspace.core.search.segment import Segment
from metricspace.core.search.snapshot import Snapshot

_FIRST_CAPACITY = 2 * MAX_RANKED
_KEPT_CAPACITY = 1 << 16
_WORTH_SCHEDULING = 128
_NO_REQUEST = Request(0)
_LONGEST_RUN, _RUN_SECONDS = 4096, 2e-3


class Searcher(Evaluator):
    """Belongs to one thread at a time. After a failure it must not be used again."""

    def __init__(self, snapshot: Snapshot, joining: bool = False) -> None:
        """It serves any snapshot that has the same preparer and cache."""
        super().__init__(snapshot.preparer, snapshot.cache, joining)
        hooks = Searcher._on_admit, Searcher._on_breach, Searcher._on_search, Searcher._on_grow
        scanning = 0, 0
        if self._is_plain and not self._looks_further:
            self._scanned, self._run = np.empty(_LONGEST_RUN), 1
            scanning = id(Searcher._on_scan), address_of(self._scanned)
        layout.SEARCH_HOST.writer(self.probe)(*map(id, hooks), *scanning)
        self._set_segments = layout.SEGMENTS.writer(self.probe)
        self._set_request = layout.REQUEST.writer(self.probe)
        self._set_filter = layout.FILTER.writer(self.probe)
        self.batch: Progress | None = None
        """The progress of the batch that this serves, if any."""
        self._snapshot: Snapshot | None = None
        self._segments: tuple[Segment, ...] = ()
        self._removals: tuple[Removals, int] | None = None
        self._block: Rows | None = None
        self._hints: list[Rows | None] = []
        self._table = np.zeros((0, layout.SEGMENT_WIDTH), np.int64)
        self._seen = np.zeros(0, np.int64)
        self._request, self._holds_arrays, self._was_filtered = _NO_REQUEST, False, False
        self._landmarks: Landmarks | None = None
        self._progress: Progress | None = None
        self._resize(_FIRST_CAPACITY)

    @lazy
    def _answer(self) -> Callable[[layout.ProbeMemory, int], int]:
        return self.entry(answer).specialized(self.probe, 0)

    def _resize(self, capacity: int) -> None:
        self._workspace, self._capacity = np.empty((4, capacity), np.int64), capacity
        self._first_found = 0, self._workspace[1, :0], self._workspace[0, :0].view(np.float64)
        self.distances, self.ids = self._workspace[0].view(np.float64), self._workspace[1]
        layout.WORKSPACE.writer(self.probe)(*map(address_of, self._workspace), capacity)

    def _bind(self, snapshot: Snapshot) -> None:
        self.set_items(snapshot.items)
        self._snapshot = snapshot
        size, removals = snapshot.items.size, (snapshot.removals, snapshot.removed)
        if snapshot.segments is not self._segments:
            self._table = np.array([each.row for each in snapshot.segments], np.int64)
            for row in self._table:
                row[layout.WORDS + row[layout.WORD_COUNT] - 1] = self.probe.buffer_info()[0]
            self._segments = snapshot.segments
            self._watch_geometry(snapshot.rounding)
        elif removals == self._removals and size < 64 * len(self._seen):
            return  # A few items were added, and nothing else changed.
        self._removals = removals
        if 64 * len(self._seen) <= size:
            self._seen = np.zeros(size // 48 + 1, np.int64)
        stamps = snapshot.removals.stamps
        self._set_segments(
            *(address_of(self._table), len(self._table), snapshot.indexed),
            *(address_of(stamps), len(stamps) if snapshot.removed else 0, snapshot.removed),
            address_of(self._seen),
        )

    def _watch_geometry(self, rounding: float) -> None:
        """Have distances to the largest segment's items checked against its landmarks."""
        self._landmarks = marks = self._segments[0].landmarks if self._segments else None
        set_landmarks = layout.LANDMARKS.writer(self.probe)
        if marks is None:
            set_landmarks(0, 0, 0, 0, rounding, 0)
            return
        size, width = marks.table.shape
        self._to_landmarks = np.empty(width)
        self.probe[layout.TO_LANDMARKS] = address_of(self._to_landmarks)
        addresses = address_of(marks.table), address_of(marks.columns)
        set_landmarks(*addresses, width, size, rounding, marks.integer)

    def prepare(
        self, snapshot: Snapshot, queries: PreparedItems, request: Request, in_blocks: bool = False
    ) -> None:
        """Get ready to answer these queries. With `in_blocks`, `begin_block` reads their rows."""
        if snapshot is not self._snapshot:
            self._bind(snapshot)
        self._queries = queries
        if queries.packed is not None and not in_blocks:
            self.set_query_rows(queries.packed)
        if request is self._request:
            return
        self._request = request
        limit, own, where = request.max_distance, request.own_slots, request.filter
        limits = 0 if isinstance(limit, float) else address_of(limit)
        self._holds_arrays = bool(limits) or own is not None or where is not None
        own_slots = 0 if own is None else address_of(own)
        self._set_request(
            request.k,
            request.ties,
            0.0 if limits else limit,
            limits,
            own_slots,
            request.later_only,
            request.max_calls,
        )
        if where is not None:
            count = 0 if where.scan is None else len(where.scan)
            self._set_filter(*map(address_of, (where.mask, where.verdicts, where.scan)), count)
            self._was_filtered = True
        elif self._was_filtered:
            self._set_filter(0, 0, 0, 0)
            self._was_filtered = False

    def rest(self) -> None:
        """Let go of what the last search held, before waiting for the next."""
        del self._queries
        self._block = None
        if self._holds_arrays:
            self._request = _NO_REQUEST
        if self._hints:
            self._hints = []
            self._table[:, layout.HINTS : layout.WORDS] = 0
        if self._capacity > _KEPT_CAPACITY:
            self._resize(_FIRST_CAPACITY)

    def settle(self) -> tuple[int, int]:
        if self._progress is not None:
            self._progress.close()
            self._progress = None
        return Evaluator.settle(self)

    def answer_one(self, number: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the ids and distances for a single query."""
        count = self._answer(self.probe, number)
        if self.failures:
            self.raise_failure()
        if count != self._first_found[0]:  # Slicing takes as long as copying.
            self._first_found = count, self.ids[:count], self.distances[:count]
        _, ids, distances = self._first_found
        return ids.copy(), distances.copy()

    def begin_block(self, start: int, stop: int) -> np.ndarray:
        """Let the algorithms see a block of queries; return the order to answer them in."""
        packed, where, order = self._queries.packed, self._request.filter, None
        if packed is not None and (kernel := self.preparer.kernel) is not None:
            packed = packed[start:stop]
            if self.preparer.are_narrow(packed):
                packed = kernel.as_queries(packed)
            self._block = packed = read_only_rows(packed)
            self.set_query_rows(packed, start)
        if packed is not None and self._segments and (where is None or where.scan is None):
            self._hints = [self._sift(i, packed, start, stop) for i in range(len(self._segments))]
            self._table[:, layout.HINTS : layout.WORDS] = list(map(locations, self._hints))
            if stop - start >= _WORTH_SCHEDULING:
                largest = self._segments[0]
                order = largest.algorithm.schedule(largest.tables, packed)
        if order is None:
            return np.arange(stop - start)
        if len(order) != stop - start or not np.bincount(order, minlength=len(order)).all():
            raise PluginError("an algorithm's schedule must list each query once")
        return np.ascontiguousarray(order, np.int64)

    def _sift(self, index: int, packed: Rows, start: int, stop: int) -> Rows | None:
        segment, snapshot, request = self._segments[index], self._snapshot, self._request
        assert snapshot is not None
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

    def _on_pulse(self, number: int, value: float) -> float:
        """Follow the calls of a Python function, where one query alone may take hours."""
        snapshot = self._snapshot
        if self.in_python and snapshot is not None and not snapshot.plan.is_slow:
            if self._progress is None:
                calls = snapshot.plan.estimate.query_calls * self._queries.size
                show = False if self.batch or snapshot.settings.progress is False else None
                self._progress = Progress("Searching", calls, "calls", show, part_of=self.batch)
            self._progress.advance(self.probe[layout.CALLS] - self._progress.done)
        return super()._on_pulse(number, value)

    def _on_scan(self, start: int, most: float) -> float:
        """Measure a run of slots in one Python loop; return how many, or 0 to go one by one."""
        row, distance, query = self._row, self._distance, self._query
        if row:
            return 0.0
        stop, values, began = start + min(self._run, int(most)), [], time.perf_counter()
        try:
            for item in self._values[start:stop]:
                values.append(distance(query, item))
        except BaseException as error:
            self.probe[layout.CALLS] += 1
            if not isinstance(error, Exception):
                raise
            if not self._wants_copies(error, start + len(values)):
                self._pair(start + len(values)).note_on(error)
                raise
            self._use_copies()
        finally:
            self.probe[layout.CALLS] += len(values)
            self._keep_run(start, values)
        # Runs stay short enough for a progress bar, and for another thread's failure to be seen.
        fitting = _RUN_SECONDS * len(values) / (time.perf_counter() - began + 1e-9)
        self._run = int(min(max(fitting, 1), 16 * self._run, _LONGEST_RUN))
        return float(len(values))

    def _keep_run(self, start: int, values: list[Any]) -> None:
        """Put what the function returned in the buffer that the probe reads, and in the cache."""
        distances = self._scanned[: len(values)]
        if are_plain_numbers(values):
            struct.pack_into(f"{len(values)}d", distances.data, 0, *values)
        else:
            numbers = list(map(as_float, values))
            if None in numbers:
                self._pair(start + numbers.index(None)).accepted(values[numbers.index(None)])
            distances[:] = numbers
        row, store = self._row, self.cache.store
        if row is None or store is None or self._tags is None:
            return
        if start + len(values) <= store.max_pairs and distances.min(initial=0) >= self._least:
            row.runs.append((self._tags[start : start + len(values)], distances.copy()))

    def _on_admit(self, slot: int, _: float) -> float:
        where = self._request.filter
        assert where is not None and where.verdicts is not None
        where.verdicts[slot] = where.verdict(self._items.originals[slot])
        return 0.0

    def _on_search(self, index: int, _: float) -> float:
        segment = self._segments[index]
        try:
            segment.algorithm.search(segment.tables, self.probe)
        except Exception as error:
            if not is_refusal(error):
                raise
            raise PluginError(
                f"{segment.algorithm.name} passed a compiled function what it cannot take; the "
                "probe's operations take one id at a time, and only gap and shell_gap take arrays"
            ) from error
        return 0.0

    def _on_breach(self, slot: int, distance: float) -> float:
        assert self._landmarks is not None
        query = self._queries.name(self.probe[layout.NUMBER])
        return self._landmarks.judge(query, self._to_landmarks, slot, distance)

    def _on_grow(self, _: int, __: float) -> float:
        full = self._workspace
        self._resize(4 * full.shape[1])
        self._workspace[:, : full.shape[1]] = full
        return 0.0
