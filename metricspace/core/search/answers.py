"""`Answers`: gathers the rows of a batch, as threads find them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from metricspace.core.errors import PluginError
from metricspace.core.native.loops import answer_many, scatter
from metricspace.core.results import Batch
from metricspace.core.runtime.limits import require_room
from metricspace.core.search.batches import BatchSearcher
from metricspace.core.search.snapshot import Snapshot

_SMALLEST_PIECE, _LARGEST_PIECE = 1 << 12, 1 << 19


class Answers:
    """Rows of a known `width` go straight to their place, others in pieces."""

    def __init__(self, count: int, width: int, exact: bool) -> None:
        require_room(count * width)
        self.width = width
        self.distances, self.ids = np.empty(count * width), np.empty(count * width, np.int64)
        self.offsets, self.calls = np.zeros(count + 1, np.int64), np.zeros(count, np.int64)
        self.exact = np.empty(count, bool)
        self.exact.fill(exact)
        self.pieces: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []
        self.held = self.answered = 0

    def fill(
        self, searcher: BatchSearcher, start: int, stop: int, watch: Callable[[], None]
    ) -> None:
        """Answer a block of queries, calling `watch` after each piece that takes new memory."""
        order, counts = searcher.begin_block(start, stop), self.offsets[1:]
        if self.width:
            out = self.distances, self.ids, counts, self.calls, self.exact
            searcher.entry(answer_many)(searcher.probe, start, order, self.width, *out)
            searcher.raise_failure()
            return
        while len(order):
            typical = 1.5 * self.held / self.answered if self.answered else 8
            room = min(int(typical * len(order)) + _SMALLEST_PIECE, _LARGEST_PIECE)
            distances, ids = np.empty(room), np.empty(room, np.int64)
            done, used = searcher.entry(answer_many)(
                searcher.probe, start, order, 0, distances, ids, counts, self.calls, self.exact
            )
            searcher.raise_failure()
            piece = distances[:used], ids[:used]
            self._keep(start + order[:done], *(map(np.copy, piece) if 2 * used < room else piece))
            if done < len(order):
                left_over = slice(counts[start + order[done]])
                found = searcher.distances[left_over].copy(), searcher.ids[left_over].copy()
                self._keep(start + order[done : done + 1], *found)
            order = order[done + 1 :]
            watch()

    def put(self, number: int, ids: np.ndarray, distances: np.ndarray) -> None:
        """Take one query's neighbors, where there is no `width`."""
        self.offsets[number + 1] = len(ids)
        self._keep(np.array([number]), distances, ids)

    def _keep(self, numbers: np.ndarray, distances: np.ndarray, ids: np.ndarray) -> None:
        self.pieces.append((numbers, distances, ids))
        self.held += len(ids)
        self.answered += len(numbers)

    def batch(self, snapshot: Snapshot) -> Batch[Any]:
        np.add.accumulate(self.offsets, out=self.offsets)
        if self.width and self.offsets[-1] != len(self.ids):
            # The rows' other places were never written, and must not pass for neighbors.
            raise PluginError(
                f"{snapshot.plan.algorithm.name} found fewer than {self.width} neighbors for a "
                "query that has them: its search is faulty, or its saved tables were altered"
            )
        if not self.width:
            self.distances = np.empty(self.offsets[-1])
            self.ids = np.empty(self.offsets[-1], np.int64)
        while self.pieces:
            numbers, distances, ids = self.pieces.pop()
            scatter(numbers, self.offsets, distances.view(np.int64), self.distances.view(np.int64))
            scatter(numbers, self.offsets, ids, self.ids)
        flat = self.ids, self.distances, self.offsets
        return Batch(*flat, self.calls, snapshot.next_id, snapshot.items_of, self.exact)
