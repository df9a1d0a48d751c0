"""`Engine`: answers one query, or a batch on many threads, against a given snapshot."""

from __future__ import annotations

import contextlib
import math
import threading
from collections.abc import Callable, Iterator
from typing import Any

import attrs
import numpy as np

from metricspace.core.cache.memory import DistanceCache
from metricspace.core.errors import PluginError
from metricspace.core.items.prepared import PreparedItems
from metricspace.core.native.jit import is_compiled
from metricspace.core.native.loops import answer_many, scatter
from metricspace.core.results import Batch, Neighbors
from metricspace.core.runtime.memory import SMALL_BYTES, require_room
from metricspace.core.runtime.progress import Progress
from metricspace.core.runtime.threads import Worker, spread
from metricspace.core.search.request import Request
from metricspace.core.search.searcher import Searcher
from metricspace.core.search.snapshot import Snapshot

_SMALLEST_PIECE, _LARGEST_PIECE = 1 << 12, 1 << 19
_TRIAL_QUERIES = 64


class TooMany(Exception):
    """A batch passed the `most` neighbors that its caller wants to hold at once."""


class _Answers:
    """Gathers a batch. Rows of a known `width` go straight to their place, others in pieces."""

    def __init__(self, count: int, width: int) -> None:
        require_room(count * width)
        self.width = width
        self.distances, self.ids = np.empty(count * width), np.empty(count * width, np.int64)
        self.offsets, self.calls = np.zeros(count + 1, np.int64), np.zeros(count, np.int64)
        self.pieces: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []
        self.held = self.answered = 0

    def fill(self, searcher: Searcher, start: int, stop: int, watch: Callable[[], None]) -> None:
        """Answer a block of queries, calling `watch` after each piece that takes new memory."""
        order, counts = searcher.begin_block(start, stop), self.offsets[1:]
        if self.width:
            out = self.distances, self.ids, counts, self.calls
            searcher.entry(answer_many)(searcher.probe, start, order, self.width, *out)
            return
        while len(order):
            typical = 1.5 * self.held / self.answered if self.answered else 8
            room = min(int(typical * len(order)) + _SMALLEST_PIECE, _LARGEST_PIECE)
            distances, ids = np.empty(room), np.empty(room, np.int64)
            done, used = searcher.entry(answer_many)(
                searcher.probe, start, order, 0, distances, ids, counts, self.calls
            )
            piece = distances[:used], ids[:used]
            self._keep(start + order[:done], *(map(np.copy, piece) if 2 * used < room else piece))
            if done < len(order):
                left_over = slice(counts[start + order[done]])
                found = searcher.distances[left_over].copy(), searcher.ids[left_over].copy()
                self._keep(start + order[done : done + 1], *found)
            order = order[done + 1 :]
            watch()

    def _keep(self, numbers: np.ndarray, distances: np.ndarray, ids: np.ndarray) -> None:
        self.pieces.append((numbers, distances, ids))
        self.held += len(ids)
        self.answered += len(numbers)

    def batch(self, snapshot: Snapshot) -> Batch[Any]:
        self.offsets.cumsum(out=self.offsets)
        if self.width and self.offsets[-1] != len(self.ids):
            # The rows' other places were never written, and must not pass for neighbors.
            raise PluginError(
                f"{snapshot.plan.algorithm.name} found fewer than {self.width} neighbors for a query "
                "that has them: its search is faulty, or its saved tables were altered"
            )
        if not self.width:
            self.distances = np.empty(self.offsets[-1])
            self.ids = np.empty(self.offsets[-1], np.int64)
        while self.pieces:
            numbers, distances, ids = self.pieces.pop()
            scatter(numbers, self.offsets, distances.view(np.int64), self.distances.view(np.int64))
            scatter(numbers, self.offsets, ids, self.ids)
        return Batch(
            self.ids, self.distances, self.offsets, self.calls, snapshot.next_id, snapshot.items_of
        )


class Engine:
    """Lends searchers to threads, and sees that their calls are counted whatever happens."""

    def __init__(self) -> None:
        self._idle: list[Searcher] = []

    def forget(self) -> None:
        """Drop the idle searchers, and with them the last references to an old snapshot."""
        self._idle.clear()

    def _borrow(self, snapshot: Snapshot) -> Searcher:
        try:
            searcher = self._idle.pop()
        except IndexError:
            return Searcher(snapshot.preparer)
        return searcher if searcher.preparer is snapshot.preparer else Searcher(snapshot.preparer)

    def one(self, snapshot: Snapshot, query: Any, request: Request) -> Neighbors[Any]:
        counter = snapshot.settings.counter
        if not snapshot.items.size:
            counter.add(0, 0, 0, 1)
            return Neighbors(np.zeros(0, np.int64), np.zeros(0), 0, snapshot.items_of)
        queries = snapshot.preparer.queries([query])
        if snapshot.plan.is_slow:
            _progress(snapshot, 1).announce(snapshot.plan.query_seconds)
        searcher = self._borrow(snapshot)
        try:
            searcher.prepare(snapshot, queries, request)
            ids, distances = searcher.answer_only()
        finally:
            calls, hits = searcher.settle()
            counter.add(0, calls, hits, 1)
            if calls and snapshot.preparer.cache_option:
                snapshot.preparer.commit()
        searcher.rest()
        self._idle.append(searcher)
        return Neighbors(ids, distances, calls, snapshot.items_of)

    def many(
        self,
        snapshot: Snapshot,
        queries: PreparedItems,
        request: Request,
        *,
        most: float = math.inf,
        memo: DistanceCache | None = None,
        progress: Progress | None = None,
    ) -> Batch[Any]:
        """Answer a batch, or raise `TooMany` once it holds more than `most` neighbors."""
        count, counter = queries.size, snapshot.settings.counter
        answers = _Answers(count, _known_width(snapshot, request))
        if not count or not snapshot.items.size:
            counter.add(0, 0, 0, count)
            return answers.batch(snapshot)
        tried = threading.Lock()

        def watch_memory() -> None:
            if answers.held > most:
                raise TooMany
            require_room(answers.held, answers.held)
            if 16 * answers.held > SMALL_BYTES and tried.acquire(blocking=False):
                self._refuse_if_hopeless(snapshot, queries, request, answers)

        @contextlib.contextmanager
        def open_worker(cancel: threading.Event) -> Iterator[Worker]:
            searcher = self._borrow(snapshot) if memo is None else Searcher(snapshot.preparer, memo)
            searcher.cancel, searcher.batch, answered = cancel, bar, 0

            def work(start: int, stop: int) -> None:
                nonlocal answered
                answers.fill(searcher, start, stop, watch_memory)
                answered += stop - start
                bar.calls_each = int(answers.calls[start:stop].sum()) / (stop - start)

            try:
                searcher.prepare(snapshot, queries, request)
                yield work
            finally:
                counter.add(0, *searcher.settle(), answered)
                snapshot.preparer.commit()
            if memo is None:
                searcher.cancel = searcher.batch = None
                searcher.rest()
                self._idle.append(searcher)

        algorithm, where = snapshot.plan.algorithm, request.filter
        compiled = snapshot.preparer.compiled and is_compiled(algorithm.search)
        asks_python = snapshot.preparer.metric.calls_python or (where and where.predicate)
        workers = snapshot.settings.threads(compiled and not asks_python)
        block = snapshot.segments[0].sift_block if snapshot.segments else 0
        with contextlib.nullcontext(progress) if progress else _progress(snapshot, count) as bar:
            bar.announce(count * snapshot.plan.query_seconds / workers)
            first = block or (16 if compiled else 1)
            spread(count, open_worker, workers, bar.advance, first=first, fixed=bool(block))
        return answers.batch(snapshot)

    def _refuse_if_hopeless(
        self, snapshot: Snapshot, queries: PreparedItems, request: Request, answers: _Answers
    ) -> None:
        """Refuse early a batch that is on course to exhaust memory, if its later queries agree."""
        try:
            require_room(answers.held / answers.answered * queries.size, answers.held)
        except MemoryError:
            some = np.arange(0, queries.size, queries.size // _TRIAL_QUERIES + 1)
            limit, own = request.max_distance, request.own_slots
            trial = attrs.evolve(
                request,
                max_distance=limit if isinstance(limit, float) else limit[some],
                own_slots=None if own is None else own[some],
            )
            found = len(self.many(snapshot, queries.select(some), trial).ids)
            require_room(found / len(some) * queries.size, answers.held)


def _known_width(snapshot: Snapshot, request: Request) -> int:
    """Return how many neighbors every query will have, or 0 if that may vary."""
    unlimited = isinstance(request.max_distance, float) and request.max_distance == math.inf
    if request.ties or request.filter is not None or request.later_only or not unlimited:
        return 0
    return max(min(request.k, len(snapshot) - (request.own_slots is not None)), 0)


def _progress(snapshot: Snapshot, queries: int) -> Progress:
    calls = snapshot.plan.estimate.query_calls
    return Progress("Searching", queries, "queries", snapshot.settings.progress, calls)
