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
from metricspace.core.native import layout
from metricspace.core.native.jit import address_of
from metricspace.core.search.request import Request
from metricspace.core.search.searcher import Searcher
from metricspace.core.search.snapshot import Snapshot

_NEAR = 1e-300
# A trip adds candidates up to this share of the distances known. Many queries share its cost.
_GROWTH, _SHARED_GROWTH, _MANY_QUERIES = 1.0, 0.25, 16
_MOST_QUERIES, _MOST_PAIRS = 1024, 1 << 22
_SCANS_A_TRIP = 4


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
        self.prepare(snapshot, queries, request)
        items = snapshot.items
        parcels = [Parcel.of(queries, 0, queries.size)], snapshot.parcels()
        joining = request.own_slots if request.later_only else None
        self._bulk = BulkEvaluator(
            snapshot.preparer, snapshot.cache, snapshot.settings, queries, items, parcels, joining
        )
        self._known, self._wanted = np.full(items.size, np.nan), np.empty(items.size, np.int64)
        self._set_rehearsal = layout.REHEARSAL.writer(self.probe)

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
                growth = _SHARED_GROWTH if len(waiting) >= _MANY_QUERIES else _GROWTH
                wishes = [(answer, self._next_slots(answer, growth)) for answer in waiting]
                yield from (answer for answer in waiting if answer.neighbors is not None)
                wishes = [(answer, slots) for answer, slots in wishes if answer.neighbors is None]
                waiting = [answer for answer, _ in wishes]
                if wishes:
                    self._measure(wishes)

    def _next_slots(self, answer: Rehearsed, growth: float) -> np.ndarray:
        """Return the slots to measure next; or none, having given `answer` its neighbors."""
        calls_left = (self._request.max_calls or layout.UNLIMITED) - answer.calls
        self._bounds, self._known[answer.slots] = answer.bounds, answer.known
        slots = self._rehearse(answer, math.inf, may_guess=calls_left > 0)
        if len(slots) > 1:
            began_with_pivot = self.probe[layout.GUESSED_PIVOT]
            near = -1 / _NEAR if self.metric.signed else float(self.metric.integer) or _NEAR
            wanted = np.isin(slots, self._rehearse(answer, near, may_guess=True), kind="table")
            # After a group of pivots, what follows depends on nothing but the guesses.
            if not began_with_pivot or np.count_nonzero(wanted) == 1:
                wanted[: int(growth * len(answer.slots))] = True
            slots = slots[wanted]
        self._known[answer.slots] = np.nan
        return slots[:calls_left]

    def _rehearse(self, answer: Rehearsed, guess: float, may_guess: bool) -> np.ndarray:
        """Search, and return the slots whose distances had to be guessed, in order."""
        wanted = address_of(self._wanted) if may_guess else 0
        self._set_rehearsal(address_of(self._known), wanted, guess)
        self.probe[layout.WANTED_COUNT] = 0
        ids, distances = self.answer_one(answer.number)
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
