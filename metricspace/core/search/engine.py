"""`Engine`: answers one query, or a batch on many threads, against a given snapshot."""

from __future__ import annotations

import contextlib
import math
import threading
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import attrs
import numpy as np

from metricspace.core.items.prepared import PreparedItems
from metricspace.core.measure.bulk import measures_in_bulk
from metricspace.core.native.jit import is_compiled
from metricspace.core.results import Batch, Neighbors
from metricspace.core.runtime.limits import require_room
from metricspace.core.runtime.progress import Progress
from metricspace.core.runtime.threads import Worker, spread
from metricspace.core.search.answers import Answers
from metricspace.core.search.batches import BatchSearcher
from metricspace.core.search.lone import LoneSearcher
from metricspace.core.search.rehearser import Rehearser
from metricspace.core.search.request import Request
from metricspace.core.search.searcher import Searcher
from metricspace.core.search.snapshot import Snapshot

# Once a batch holds this many neighbors, its size is forecast from a trial of its other queries.
_WORTH_A_FORECAST = 1 << 19
_FIRST_CHUNK_SECONDS = 4e-4
_TRIAL_QUERIES, _LEAST_TRIAL_QUERIES = 64, 2

SomeSearcher = TypeVar("SomeSearcher", bound=Searcher)


class TooMany(Exception):
    """A batch passed the `most` neighbors that its caller wants to hold at once."""


class Engine:
    """Lends searchers to threads, and sees that their calls are counted whatever happens."""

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
            if not snapshot.items.size or _rehearses(snapshot):
                return self.many(snapshot, snapshot.prepared_queries([query]), request)[0]
            searcher = _turned_to(snapshot, searcher) or LoneSearcher(snapshot)
        neighbors = searcher.answer(query, request)
        self._idle_lone.append(searcher)
        return neighbors

    def _borrow(self, snapshot: Snapshot) -> BatchSearcher:
        try:
            searcher = self._idle.pop()
        except IndexError:
            searcher = None
        return _turned_to(snapshot, searcher) or BatchSearcher(snapshot)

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
        count, rehearses = queries.size, _rehearses(snapshot)
        exact = request.is_exact_on(snapshot)
        answers = Answers(count, 0 if rehearses else _known_width(snapshot, request), exact)
        if not count or not snapshot.items.size:
            snapshot.settings.counter.add(0, 0, 0, count)
            return answers.batch(snapshot)
        forecasting, is_forecast = threading.Lock(), count <= _LEAST_TRIAL_QUERIES

        def watch_memory() -> None:
            nonlocal is_forecast
            if answers.held > most:
                raise TooMany
            require_room(answers.held, answers.held)
            if answers.held > _WORTH_A_FORECAST:
                with forecasting:  # The other threads wait, and so take no more memory.
                    if not is_forecast:
                        is_forecast = True
                        self._refuse_if_hopeless(snapshot, queries, request, answers)

        fill = _fill_in_bulk if rehearses else self._fill
        with contextlib.nullcontext(progress) if progress else snapshot.progress(count) as bar:
            fill(snapshot, queries, request, answers, bar, watch_memory)
        return answers.batch(snapshot)

    def _fill(
        self,
        snapshot: Snapshot,
        queries: PreparedItems,
        request: Request,
        answers: Answers,
        bar: Progress,
        watch_memory: Callable[[], None],
    ) -> None:
        # A join has its own rules for the cache, so its searchers serve nothing else.
        joining = request.later_only and not snapshot.compiled

        @contextlib.contextmanager
        def open_worker(cancel: threading.Event) -> Iterator[Worker]:
            searcher = BatchSearcher(snapshot, joining) if joining else self._borrow(snapshot)
            searcher.cancel, searcher.batch, answered = cancel, bar, 0

            def work(start: int, stop: int) -> None:
                nonlocal answered
                answers.fill(searcher, start, stop, watch_memory)
                answered += stop - start
                bar.calls_each = int(answers.calls[start:stop].sum()) / (stop - start)

            try:
                searcher.prepare(queries, request)
                yield work
            finally:
                snapshot.settings.counter.add(0, *searcher.settle(), answered)
                snapshot.cache.commit()
            if not joining:
                searcher.rest()
                self._idle.append(searcher)

        algorithm, where = snapshot.plan.algorithm, request.filter
        compiled = snapshot.compiled and (algorithm.search is None or is_compiled(algorithm.search))
        asks_python = snapshot.preparer.metric.calls_python or (where and where.predicate)
        workers = snapshot.settings.threads(compiled and not asks_python)
        block = snapshot.segments[0].sift_block if snapshot.segments else 0
        if not request.max_calls:
            bar.announce(queries.size * snapshot.plan.query_seconds / workers)
        first = block or (_first_chunk(snapshot) if compiled else 1)
        spread(queries.size, open_worker, workers, bar.advance, first=first, fixed=bool(block))

    def _refuse_if_hopeless(
        self, snapshot: Snapshot, queries: PreparedItems, request: Request, answers: Answers
    ) -> None:
        """Refuse early a batch that is on course to exhaust memory, if its other queries agree."""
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
            found += len(self.many(snapshot, queries.select(one), trial).ids)
            if tried >= _LEAST_TRIAL_QUERIES:
                # Refuse now if it would not fit even were the other trials to find nothing.
                require_room(found / tried * queries.size, answers.held, tried / len(trials))


def _turned_to(snapshot: Snapshot, searcher: SomeSearcher | None) -> SomeSearcher | None:
    """Return an idle searcher, bound to `snapshot`; or None if it cannot serve that."""
    if searcher is None or searcher.preparer is not snapshot.preparer:
        return None
    if searcher.snapshot is not snapshot:
        searcher.bind(snapshot)
    return searcher


def _fill_in_bulk(
    snapshot: Snapshot,
    queries: PreparedItems,
    request: Request,
    answers: Answers,
    bar: Progress,
    watch_memory: Callable[[], None],
) -> None:
    rehearser = Rehearser(snapshot, queries, request)
    rehearser.batch = bar
    try:
        for answer in rehearser.answers():
            assert answer.neighbors is not None
            answers.put(answer.number, *answer.neighbors)
            answers.calls[answer.number] = answer.calls
            answers.exact[answer.number] &= answer.exact
            bar.advance(1)
            watch_memory()
    finally:
        snapshot.settings.counter.add(0, *rehearser.settle(), answers.answered)
        snapshot.cache.commit()


def _first_chunk(snapshot: Snapshot) -> int:
    """Return how many queries to time before any thread is started. A tiny job takes one chunk."""
    scan_seconds = snapshot.items.size * snapshot.plan.call_seconds
    return max(int(_FIRST_CHUNK_SECONDS / scan_seconds), 16) if scan_seconds else 16


def _rehearses(snapshot: Snapshot) -> bool:
    """Tell whether searches measure in bulk. A ``vectorized`` metric has its own way to."""
    preparer = snapshot.preparer
    return measures_in_bulk(preparer, snapshot.settings) and preparer.metric.vectorized is None


def _known_width(snapshot: Snapshot, request: Request) -> int:
    """Return how many neighbors every query will have, or 0 if that may vary."""
    unlimited = isinstance(request.max_distance, float) and request.max_distance == math.inf
    varies = request.ties or request.filter is not None or request.later_only or request.max_calls
    if varies or not unlimited:
        return 0
    return max(min(request.k, len(snapshot) - (request.own_slots is not None)), 0)
