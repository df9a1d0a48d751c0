"""`Job`: one batch of queries, spread over threads or measured in bulk, within the memory."""

from __future__ import annotations

import contextlib
import math
import threading
from collections.abc import Iterator
from typing import Any

import attrs
import numpy as np

from metricspace.core.items.prepared import PreparedItems
from metricspace.core.native.jit import is_compiled
from metricspace.core.results import Batch
from metricspace.core.runtime.limits import require_room
from metricspace.core.runtime.progress import Progress
from metricspace.core.runtime.threads import TELLING_SECONDS, Worker, spread
from metricspace.core.search.answers import Answers
from metricspace.core.search.batches import BatchSearcher
from metricspace.core.search.rehearser import Rehearser
from metricspace.core.search.request import Request
from metricspace.core.search.snapshot import Snapshot

# Once a batch holds this many neighbors, its size is forecast from a trial of its other queries.
_WORTH_A_FORECAST = 1 << 19
_TRIAL_QUERIES, _LEAST_TRIAL_QUERIES = 64, 2
_SHORT_SCAN_SECONDS, _LEAST_CHUNK = 4e-4, 16
# So many more neighbors take about as long as finding the first.
_NEIGHBORS_A_SEARCH = 8


class TooMany(Exception):
    """A batch passed the `most` neighbors that its caller wants to hold at once."""


class Job:
    """Sees that its calls are counted whatever happens. It borrows searchers from `idle`."""

    def __init__(
        self,
        snapshot: Snapshot,
        queries: PreparedItems,
        request: Request,
        idle: list[BatchSearcher],
        most: float = math.inf,
        progress: Progress | None = None,
    ) -> None:
        self._snapshot, self._queries, self._request = snapshot, queries, request
        self._idle, self._most, self._rehearses = idle, most, snapshot.rehearses
        self._bar, self._owns_bar = progress or snapshot.progress(queries.size), progress is None
        width = 0 if self._rehearses else _known_width(snapshot, request)
        self._answers = Answers(queries.size, width, request.is_exact_on(snapshot))
        self._forecasting = threading.Lock()
        self._is_forecast = queries.size <= _LEAST_TRIAL_QUERIES

    def run(self) -> Batch[Any]:
        snapshot, count = self._snapshot, self._queries.size
        try:
            if not count or not snapshot.items.size:
                snapshot.settings.counter.add(0, 0, 0, count)
            elif self._rehearses:
                self._run_in_bulk()
            else:
                self._run_on_threads()
        finally:
            if self._owns_bar:
                self._bar.close()
        return self._answers.batch(snapshot)

    def _run_on_threads(self) -> None:
        snapshot, count, where = self._snapshot, self._queries.size, self._request.filter
        search = snapshot.plan.algorithm.search
        compiled = snapshot.compiled and (search is None or is_compiled(search))
        block = snapshot.segments[0].sift_block if snapshot.segments else 0
        first, workers, pace = block or 1, 1, 0.0
        if compiled and not block:
            pace = _forecast_pace(snapshot, self._request)
            first = _first_chunk(snapshot, pace)
        if count > first:
            asks_python = snapshot.preparer.metric.calls_python or (where and where.predicate)
            workers = snapshot.settings.threads(compiled and not asks_python)
        if not self._request.max_calls:
            self._bar.announce(count * snapshot.plan.query_seconds / workers)
        # What a radius holds cannot be forecast, and may be too much for every thread to hold.
        seconds = count * pace if self._request.k < snapshot.items.size else 0.0
        advance, fixed = self._bar.advance, bool(block)
        spread(count, self._worker, workers, advance, first=first, fixed=fixed, seconds=seconds)

    @contextlib.contextmanager
    def _worker(self, cancel: threading.Event) -> Iterator[Worker]:
        snapshot, answers, bar, answered = self._snapshot, self._answers, self._bar, 0
        # A join has its own rules for the cache, so its searchers serve nothing else.
        joining = self._request.later_only and not snapshot.compiled
        searcher = BatchSearcher(snapshot, joining) if joining else self._borrow()
        searcher.cancel, searcher.batch = cancel, bar

        def work(start: int, stop: int) -> None:
            nonlocal answered
            answers.fill(searcher, start, stop, self._watch_memory)
            answered += stop - start
            bar.calls_each = searcher.calls / answered

        try:
            searcher.prepare(self._queries, self._request)
            yield work
        finally:
            snapshot.settings.counter.add(0, *searcher.settle(), answered)
            snapshot.cache.commit()
        if not joining:
            searcher.rest()
            self._idle.append(searcher)

    def _borrow(self) -> BatchSearcher:
        try:
            searcher = self._idle.pop()
        except IndexError:
            return BatchSearcher(self._snapshot)
        return searcher if searcher.turn_to(self._snapshot) else BatchSearcher(self._snapshot)

    def _run_in_bulk(self) -> None:
        snapshot, answers = self._snapshot, self._answers
        rehearser = Rehearser(snapshot, self._queries, self._request)
        rehearser.batch = self._bar
        try:
            for answer in rehearser.answers():
                assert answer.neighbors is not None
                answers.put(answer.number, *answer.neighbors)
                answers.calls[answer.number] = answer.calls
                answers.exact[answer.number] &= answer.exact
                self._bar.advance(1)
                self._watch_memory()
        finally:
            snapshot.settings.counter.add(0, *rehearser.settle(), answers.answered)
            snapshot.cache.commit()

    def _watch_memory(self) -> None:
        held = self._answers.held
        if held > self._most:
            raise TooMany
        require_room(held, held)
        if held > _WORTH_A_FORECAST:
            with self._forecasting:  # The other threads wait, and so take no more memory.
                if not self._is_forecast:
                    self._is_forecast = True
                    self._refuse_if_hopeless()

    def _refuse_if_hopeless(self) -> None:
        """Refuse early a batch that is on course to exhaust memory, if its other queries agree."""
        queries, request, answers = self._queries, self._request, self._answers
        with contextlib.suppress(MemoryError):
            return require_room(answers.held / answers.answered * queries.size, answers.held)
        trials = np.random.default_rng(0).permutation(queries.size)[:_TRIAL_QUERIES]
        limit, own, found = request.max_distance, request.own_slots, 0
        for tried, one in enumerate(trials[:, None], 1):
            trial = attrs.evolve(
                request,
                max_distance=limit if isinstance(limit, float) else limit[one],
                own_slots=None if own is None else own[one],
            )
            found += len(Job(self._snapshot, queries.select(one), trial, self._idle).run().ids)
            if tried >= _LEAST_TRIAL_QUERIES:
                # Refuse now if it would not fit even were the other trials to find nothing.
                require_room(found / tried * queries.size, answers.held, tried / len(trials))


def _forecast_pace(snapshot: Snapshot, request: Request) -> float:
    """Return roughly the seconds for a query; a plan's are for one neighbor. 0 means unknown."""
    plan = snapshot.plan
    ranks = request.k < snapshot.items.size and plan.algorithm.search is not None
    return plan.query_seconds * (1 + (request.k - 1) / _NEIGHBORS_A_SEARCH if ranks else 1)


def _first_chunk(snapshot: Snapshot, pace: float) -> int:
    """Return how many queries are enough to be timed. A tiny job takes one chunk."""
    scan_seconds = snapshot.items.size * snapshot.plan.call_seconds
    if not scan_seconds or not pace:
        return _LEAST_CHUNK
    return int(max(_SHORT_SCAN_SECONDS / scan_seconds, 1.5 * TELLING_SECONDS / pace, _LEAST_CHUNK))


def _known_width(snapshot: Snapshot, request: Request) -> int:
    """Return how many neighbors every query will have, or 0 if that may vary."""
    unlimited = isinstance(request.max_distance, float) and request.max_distance == math.inf
    varies = request.ties or request.filter is not None or request.later_only or request.max_calls
    if varies or not unlimited:
        return 0
    return max(min(request.k, len(snapshot) - (request.own_slots is not None)), 0)
