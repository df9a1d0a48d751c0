"""`Searcher`: an `Evaluator` that also walks an index's segments and collects neighbors."""

from __future__ import annotations

import numpy as np

from metricspace.core.errors import PluginError
from metricspace.core.measure.evaluator import Evaluator
from metricspace.core.measure.landmarks import Landmarks
from metricspace.core.measure.scanner import Scanner
from metricspace.core.measure.values import as_float
from metricspace.core.native import layout
from metricspace.core.native.collector import MAX_RANKED
from metricspace.core.native.jit import address_of, is_refusal
from metricspace.core.runtime.progress import Progress
from metricspace.core.search.removals import Removals
from metricspace.core.search.request import Request
from metricspace.core.search.segment import Segment
from metricspace.core.search.snapshot import Snapshot

_FIRST_CAPACITY = 2 * MAX_RANKED
_KEPT_CAPACITY = 1 << 16
_NO_REQUEST, _NONE = Request(0), (0, 0, 0)
_NO_TABLE, _NONE_SEEN = np.zeros((0, layout.SEGMENT_WIDTH), np.int64), np.zeros(0, np.int64)


class Searcher(Evaluator):
    """Belongs to one thread at a time. After a failure it must not be used again."""

    def __init__(self, snapshot: Snapshot, joining: bool = False) -> None:
        super().__init__(snapshot.preparer, snapshot.cache, joining)
        hooks = Searcher._on_admit, Searcher._on_breach, Searcher._on_search, Searcher._on_grow
        scanning = 0, 0
        if self._is_plain and not self._looks_further:
            self._scanner = Scanner(self._least)
            scanning = id(Searcher._on_scan), address_of(self._scanner.distances)
        layout.SEARCH_HOST.write(self.probe, *map(id, hooks), *scanning)
        self.batch: Progress | None = None
        """The progress of the batch that this serves, if any."""
        self._segments: tuple[Segment, ...] = ()
        self._landmarks: Landmarks | None = None
        self._removals: tuple[Removals, int] | None = None
        self._table, self._seen = _NO_TABLE, _NONE_SEEN
        self._request, self._holds_much = _NO_REQUEST, False
        """Whether it holds a filter or a large workspace, until it `rest`s."""
        self._progress: Progress | None = None
        self._resize(_FIRST_CAPACITY)
        self._bind(snapshot)

    def _resize(self, capacity: int) -> None:
        self._workspace, self._capacity = np.empty((4, capacity), np.int64), capacity
        self.distances, self.ids = self._workspace[0].view(np.float64), self._workspace[1]
        first, step = address_of(self._workspace), 8 * capacity
        layout.WORKSPACE.write(self.probe, *range(first, first + 4 * step, step), capacity)

    def turn_to(self, snapshot: Snapshot) -> bool:
        """Serve another snapshot from now on, or return False if only a new searcher can."""
        if snapshot.preparer is not self.preparer:
            return False
        if snapshot is not self.snapshot:
            self._bind(snapshot)
        return True

    def _bind(self, snapshot: Snapshot) -> None:
        self.set_items(snapshot.items)
        self.snapshot = snapshot
        size, removals = snapshot.items.size, (snapshot.removals, snapshot.removed)
        # A scan is what the core does with any items that no segment covers.
        segments = () if snapshot.plan.algorithm.search is None else snapshot.segments
        if segments is not self._segments:
            self._table = np.zeros((len(segments), layout.SEGMENT_WIDTH), np.int64)
            for place, segment in enumerate(segments):
                row = [*segment.row, self.probe.buffer_info()[0]]
                self._table[place, : len(row)] = row
            self._segments = segments
            self._watch_geometry(snapshot)
        elif removals == self._removals and size < 64 * len(self._seen):
            return  # A few items were added, and nothing else changed.
        self._removals = removals
        if 64 * len(self._seen) <= size:
            self._seen = np.zeros(size // 48 + 1, np.int64)
        covered = (address_of(self._table), len(segments), segments[-1].stop) if segments else _NONE
        stamps = snapshot.removals.stamps
        gone = (address_of(stamps), len(stamps), snapshot.removed) if snapshot.removed else _NONE
        layout.SEGMENTS.write(self.probe, *covered, *gone, address_of(self._seen))

    def _watch_geometry(self, snapshot: Snapshot) -> None:
        """Have distances to the largest segment's items checked against its landmarks."""
        self._landmarks = marks = snapshot.segments[0].landmarks if snapshot.segments else None
        if marks is None:
            layout.LANDMARKS.write(self.probe, 0, 0, 0, 0, snapshot.rounding, 0)
            return
        size, width = marks.table.shape
        self._to_landmarks = np.empty(width)
        self.probe[layout.TO_LANDMARKS] = address_of(self._to_landmarks)
        places = address_of(marks.table), address_of(marks.columns), width, size
        layout.LANDMARKS.write(self.probe, *places, snapshot.rounding, marks.integer)

    def ask(self, request: Request) -> None:
        """Say what the next queries ask for."""
        self._request = request
        limit, own, where = request.max_distance, request.own_slots, request.filter
        one_limit, limits = (limit, 0) if isinstance(limit, float) else (0.0, address_of(limit))
        self._holds_much = where is not None
        layout.REQUEST.write(
            self.probe,
            request.k,
            request.ties,
            one_limit,
            limits,
            address_of(own),
            request.later_only,
            request.max_calls,
        )
        if where is None:
            layout.FILTER.write(self.probe, 0, 0, 0, 0)
        else:
            addresses = map(address_of, (where.mask, where.verdicts, where.scan))
            layout.FILTER.write(
                self.probe, *addresses, 0 if where.scan is None else len(where.scan)
            )

    def rest(self) -> None:
        """Let go of what the last search held, before waiting for the next."""
        self._request, self._holds_much = _NO_REQUEST, False
        if self._capacity > _KEPT_CAPACITY:
            self._resize(_FIRST_CAPACITY)

    def settle(self) -> tuple[int, int]:
        if self._progress is not None:
            self._progress.close()
            self._progress = None
        return Evaluator.settle(self)

    def _on_pulse(self, number: int, value: float) -> float:
        """Follow the calls of a Python function, where one query alone may take hours."""
        snapshot = self.snapshot
        if self.in_python and not snapshot.plan.is_slow:
            if self._progress is None:
                calls = snapshot.plan.estimate.query_calls * self._queries.size
                show = False if self.batch or snapshot.settings.progress is False else None
                self._progress = Progress("Searching", calls, "calls", show, part_of=self.batch)
            self._progress.advance(self.probe[layout.CALLS] - self._progress.done)
        return super()._on_pulse(number, value)

    def _on_scan(self, start: int, most: float) -> float:
        """Measure a run of slots in one loop; return how many, or 0 to go one by one."""
        if self._row:
            return 0.0
        scanner = self._scanner
        items = self._values[start : start + min(scanner.run, int(most))]
        count = scanner.measure(self._distance, self._query, items)
        self.probe[layout.CALLS] += count + len(scanner.failures)
        if not scanner.odd or self._convert_odd(start, count):
            self._remember(start, count)
        if scanner.failures:
            error, slot = scanner.failures.pop(), start + count
            if not isinstance(error, Exception):
                raise error
            if not self._wants_copies(error, slot):
                self._pair(slot).note_on(error)
                raise error
            self._use_copies()
        return float(count)

    def _convert_odd(self, start: int, count: int) -> bool:
        """Fill in the results that were no plain numbers; return whether all are in range."""
        distances, odd = self._scanner.distances[:count], self._scanner.odd
        places, numbers = np.flatnonzero(np.isnan(distances)), list(map(as_float, odd))
        if None in numbers:
            first = numbers.index(None)
            self._pair(start + int(places[first])).accepted(odd[first])
        distances[places] = numbers
        odd.clear()
        return bool(distances.min() >= self._least)

    def _remember(self, start: int, count: int) -> None:
        row, store, stop = self._row, self.cache.store, start + count
        if row is not None and store is not None and self._tags and stop <= store.max_pairs:
            row.runs.append((self._tags[start:stop], self._scanner.distances[:count].copy()))

    def _on_admit(self, slot: int, _: float) -> float:
        where = self._request.filter
        assert where is not None and where.verdicts is not None
        where.verdicts[slot] = where.verdict(self._items.originals[slot])
        return 0.0

    def _on_search(self, index: int, _: float) -> float:
        segment = self.snapshot.segments[index]
        assert segment.algorithm.search is not None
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
        self._holds_much |= self._capacity > _KEPT_CAPACITY
        return 0.0
