"""`Rehearser`: lets any algorithm's searches measure their distances in bulk.

An algorithm asks for one distance at a time. So its search is *rehearsed*: run with the distances
that are known so far, and a guess for each other, which the probe lists. What is listed both when
the guess is far and when it is near is wanted whatever the truth is: a query's pivots, say, or a
whole scan. Those are measured in one trip, for all the queries at once, with some of the likeliest
candidates. The first rehearsal that needs no guess is the search itself.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

import attrs
import numpy as np

from metricspace.core.items.prepared import PreparedItems
from metricspace.core.measure.bulk import PAIRS_A_TRIP, BulkEvaluator
from metricspace.core.measure.parcels import Parcel
from metricspace.core.native import layout, loops
from metricspace.core.native.jit import address_of
from metricspace.core.search.request import Filter, Request
from metricspace.core.search.searcher import Searcher
from metricspace.core.search.snapshot import Snapshot

_NEAR = 1e-300
"""The near guess. It is not 0, which would end a search as if a copy of the query were found."""
# To save trips, a query also measures likely candidates: alone, as many as it has measured so far.
# Where many queries share each trip it adds a quarter as many, and on an executor, whose trips are
# cheap beside its calls, a sixteenth.
_MANY_QUERIES, _SHARED_GROWTH, _EXECUTOR_GROWTH = 16, 4, 16
# A block of queries is rehearsed together. Its distances are held until each query is answered.
_MOST_QUERIES, _MOST_PAIRS = 1024, 1 << 22
_SCANS_A_TRIP = 4
# When every guess leads to so many of the same pivots, the algorithm has chosen them beforehand.
_FEW_PIVOTS, _A_FIXED_GROUP = 3, 16
_TYPICAL_OF = 64


@attrs.define
class Rehearsed:
    """One query's distances so far, and at last its neighbors."""

    number: int
    slots: np.ndarray = attrs.field(factory=lambda: np.zeros(0, np.int64))
    known: np.ndarray = attrs.field(factory=lambda: np.zeros(0))
    bounds: dict[int, float] = attrs.field(factory=dict)
    calls: int = 0
    exact: bool = True
    neighbors: tuple[np.ndarray, np.ndarray] | None = None


class Rehearser(Searcher):
    """A `Searcher` for one job, whose metric is ``batched`` or has an executor."""

    def __init__(self, snapshot: Snapshot, queries: PreparedItems, request: Request) -> None:
        super().__init__(snapshot, request.later_only)
        self.set_queries(queries)
        self.ask(request)
        items = snapshot.items
        parcels = [Parcel.of(queries, 0, queries.size)], snapshot.parcels()
        joining = request.own_slots if request.later_only else None
        self._bulk = BulkEvaluator(
            snapshot.preparer, snapshot.cache, snapshot.settings, queries, items, parcels, joining
        )
        self._known, self._wanted = np.full(items.size, np.nan), np.empty(items.size, np.int64)
        self._marks = np.zeros(items.size, bool)
        self._growth = _SHARED_GROWTH if snapshot.settings.executor is None else _EXECUTOR_GROWTH
        self._answer = self.entry(loops.answer).specialized(self.probe, 0)

    def settle(self) -> tuple[int, int]:
        super().settle()
        return self._bulk.calls, self._bulk.hits

    def answers(self) -> Iterator[Rehearsed]:
        """Yield each query's answer, as soon as it is complete."""
        count, size = self._queries.size, self._items.size
        block = max(1, min(_MOST_QUERIES, _MOST_PAIRS // size))
        for start in range(0, count, block):
            waiting = [Rehearsed(number) for number in range(start, min(start + block, count))]
            while waiting:
                is_shared = len(waiting) >= _MANY_QUERIES
                wishes = [(answer, self._next_slots(answer, is_shared)) for answer in waiting]
                yield from (answer for answer in waiting if answer.neighbors is not None)
                wishes = [(answer, slots) for answer, slots in wishes if answer.neighbors is None]
                waiting = [answer for answer, _ in wishes]
                if wishes:
                    self._measure(wishes)

    def _search(self, number: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the ids and distances for one of the queries."""
        found = self._answer(self.probe, number)
        self.raise_failure()
        return self.ids[:found].copy(), self.distances[:found].copy()

    def _next_slots(self, answer: Rehearsed, is_shared: bool) -> np.ndarray:
        """Return the slots to measure next; or none, having given `answer` its neighbors."""
        calls_left = (self._request.max_calls or layout.UNLIMITED) - answer.calls
        self._bounds, self._known[answer.slots] = answer.bounds, answer.known
        slots = self._rehearse(answer, math.inf, may_guess=calls_left > 0)
        if len(slots) > 1 and self.probe[layout.GUESSED_PIVOT] != layout.WHOLE_GROUP:
            slots = self._worth_measuring(answer, slots, is_shared)
        if not answer.exact:
            answer.neighbors = self._best_measured(answer)
        self._known[answer.slots] = np.nan
        return slots[:calls_left]

    def _best_measured(self, answer: Rehearsed) -> tuple[np.ndarray, np.ndarray]:
        """Rank all that was paid for: a search that ran out of calls may not have reached it."""
        request = self._request
        measured = Filter(request.filter.mask if request.filter else None, scan=answer.slots)
        self.ask(attrs.evolve(request, filter=measured))
        neighbors = self._search(answer.number)
        self.ask(request)
        return neighbors

    def _worth_measuring(
        self, answer: Rehearsed, listed: np.ndarray, is_shared: bool
    ) -> np.ndarray:
        """Choose among the slots that far guesses `listed`: the sure ones, and some likely ones."""
        extra = len(answer.slots) // (self._growth if is_shared else 1)
        began_with_pivot, likely = self.probe[layout.GUESSED_PIVOT], listed
        near = -1 / _NEAR if self.metric.signed else float(self.metric.integer) or _NEAR
        sure = listed[self._among(listed, self._rehearse(answer, near, may_guess=True))]
        if began_with_pivot:
            # The next step depends on the pivot's distance. A far and a near guess may both lead
            # to the same wrong step, so a slot is sure only if a typical guess wants it too.
            likely = self._rehearse(answer, self._typical(answer), may_guess=True)
            sure = sure[self._among(sure, likely)]
            if is_shared and len(sure) < _A_FIXED_GROUP:
                return sure[: max(extra, 2)]  # A few may agree by chance, and trips are cheap.
            if len(sure) > _FEW_PIVOTS:
                return sure
        return np.append(sure, likely[:extra][~self._among(likely[:extra], sure)])

    def _among(self, slots: np.ndarray, others: np.ndarray) -> np.ndarray:
        self._marks[others] = True
        found = self._marks[slots]
        self._marks[others] = False
        return found

    def _typical(self, answer: Rehearsed) -> float:
        """Return a distance of the usual size: this query's, or one that the build measured."""
        marks = self._landmarks
        seen = answer.known if len(answer.known) or marks is None else marks.table[:_TYPICAL_OF, 0]
        seen = np.sort(seen[np.isfinite(seen)])
        return float(seen[len(seen) // 2]) if len(seen) else 1.0

    def _rehearse(self, answer: Rehearsed, guess: float, may_guess: bool) -> np.ndarray:
        """Search, and return the slots whose distances had to be guessed, in order."""
        wanted = address_of(self._wanted) if may_guess else 0
        layout.REHEARSAL.write(self.probe, address_of(self._known), wanted, guess)
        self.probe[layout.WANTED_COUNT] = 0
        ids, distances = self._search(answer.number)
        slots = self._wanted[: self.probe[layout.WANTED_COUNT]].copy()
        self._known[slots] = np.nan
        if not len(slots):
            answer.neighbors, answer.exact = (ids, distances), not self.probe[layout.STOPPED]
        return slots

    def _measure(self, wishes: list[tuple[Rehearsed, np.ndarray]]) -> None:
        lengths = [len(slots) for _, slots in wishes]
        sources = np.repeat([answer.number for answer, _ in wishes], lengths)
        targets = np.concatenate([slots for _, slots in wishes])
        most = max(PAIRS_A_TRIP, _SCANS_A_TRIP * self._items.size)
        distances, were_calls = self._bulk.between(sources, targets, most)
        for (answer, slots), stop in zip(wishes, np.cumsum(lengths).tolist(), strict=True):
            own = slice(stop - len(slots), stop)
            answer.slots = np.append(answer.slots, slots)
            answer.known = np.append(answer.known, distances[own])
            answer.calls += int(np.count_nonzero(were_calls[own]))

    def _on_bound(self, slot: int, value: float) -> float:
        if slot not in self._bounds:
            self._bounds[slot] = super()._on_bound(slot, value)
        return self._bounds[slot]
