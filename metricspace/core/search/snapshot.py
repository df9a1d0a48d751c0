"""`Snapshot`: all that an index holds at one moment. An update makes a new one."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import attrs
import numpy as np

from metricspace.core.cache.index_cache import IndexCache
from metricspace.core.contracts.algorithm import Algorithm
from metricspace.core.errors import InvalidTypeError, UnknownIdError, brief
from metricspace.core.items.prepared import PreparedItems
from metricspace.core.items.preparer import ItemPreparer
from metricspace.core.measure.bulk import measures_in_bulk
from metricspace.core.measure.evaluator import measures_without_python
from metricspace.core.measure.parcels import Parcel
from metricspace.core.measure.space import Space
from metricspace.core.runtime.arguments import as_array
from metricspace.core.runtime.progress import Progress
from metricspace.core.runtime.settings import Settings
from metricspace.core.runtime.stats import Counter, Stats
from metricspace.core.search.plan import Plan
from metricspace.core.search.removals import Removals
from metricspace.core.search.segment import Segment

_NO_SLOTS = np.zeros(0, np.int64)


@attrs.define(eq=False)
class Snapshot:
    """Never changed once made, so a search that holds one needs no lock.

    Items are kept in *slots*, in the order of their ids. Segments cover the first slots, and any
    after those are scanned.
    """

    settings: Settings
    choice: Algorithm | None
    """The algorithm that the user named; None for ``auto``."""
    preparer: ItemPreparer
    cache: IndexCache
    items: PreparedItems
    plan: Plan
    segments: tuple[Segment, ...]
    next_id: int
    removals: Removals = attrs.field(factory=Removals)
    removed: int = 0
    last_request: Any = attrs.field(default=(object(), None, None), init=False)
    """The k and the limit of the latest lone query that had no other option, and its `Request`."""

    @property
    def compiled(self) -> bool:
        """Whether distances are measured without Python."""
        return measures_without_python(self.preparer, self.cache)

    @property
    def rehearses(self) -> bool:
        """Whether searches measure in bulk. A ``vectorized`` metric has its own way to."""
        preparer = self.preparer
        return measures_in_bulk(preparer, self.settings) and preparer.metric.vectorized is None

    def __len__(self) -> int:
        return self.items.size - self.removed

    @property
    def indexed(self) -> int:
        """How many slots the segments cover."""
        return self.segments[-1].stop if self.segments else 0

    @property
    def rounding(self) -> float:
        """What searches add to their radius, because builds have met that much rounding."""
        return max([0.0, *[segment.rounding for segment in self.segments]])

    def live_slots(self) -> np.ndarray:
        return np.flatnonzero(self.live_mask()) if self.removed else np.arange(self.items.size)

    def live_mask(self) -> np.ndarray:
        return self.removals.live_mask(self.items.size, self.removed)

    def ids_of(self, slots: np.ndarray) -> np.ndarray:
        return slots if self.items.ids is None else self.items.ids[slots]

    def slots_of(self, ids: np.ndarray) -> np.ndarray:
        """Return the slots of ids that are known to be stored."""
        return (
            ids
            if self.items.ids is None
            else np.searchsorted(self.items.ids[: self.items.size], ids)
        )

    def items_of(self, ids: np.ndarray) -> list[Any]:
        originals, slots = self.items.originals, self.slots_of(ids)
        items = [originals[slot] for slot in slots.tolist()]
        # A rebuild reads these objects again, so a user who changes a result must get a copy.
        preparer, is_list = self.preparer, isinstance(originals, list)
        return (
            preparer.copied(items)
            if is_list and preparer.kernel and preparer.key is None
            else items
        )

    def find(self, ids: Any) -> np.ndarray:
        """Return the slots of one id or several from a user, or raise for any not stored."""
        if type(ids) is tuple and not ids:
            return _NO_SLOTS
        several = hasattr(ids, "__iter__") and not hasattr(ids, "__array__")
        wanted = np.atleast_1d(as_array(list(ids) if several else ids))
        if not wanted.size:
            return _NO_SLOTS
        if wanted.ndim != 1 or wanted.dtype.kind not in "iu":
            raise InvalidTypeError(f"ids must be whole numbers, not {brief(ids)}")
        slots = self.slots_of(wanted.astype(np.int64))
        known = (slots >= 0) & (slots < self.items.size)
        known[known] = self.ids_of(slots[known]) == wanted[known]
        if self.removed:
            known &= self.removals.are_live(slots, self.removed)
        if not known.all():
            raise UnknownIdError(f"no stored item has the id {wanted[~known][0]}")
        return slots

    def prepared_queries(self, collection: Any) -> PreparedItems:
        """Return a batch's queries, ready to be searched for."""
        if not len(collection) or not self.items.size:
            return PreparedItems(len(collection), [], [])
        prepared = self.preparer.queries(collection, in_blocks=True)
        self.cache.tag_queries(prepared)
        return prepared

    def progress(self, queries: int) -> Progress:
        """Return what follows a search for this many queries."""
        calls = self.plan.estimate.query_calls
        return Progress("Searching", queries, "queries", self.settings.progress, calls)

    def space(self, start: int = 0, stop: int | None = None) -> Space:
        items = self.items if stop is None else attrs.evolve(self.items, size=stop)
        return Space(self.preparer, self.cache, items, self.settings, start)

    @contextlib.contextmanager
    def query_space(self) -> Iterator[Space]:
        """Lend a space of all the items, whose calls count as a query's and not as a build's."""
        counter = Counter(Stats())
        settings = attrs.evolve(self.settings, max_build_calls=None, counter=counter)
        try:
            yield Space(self.preparer, self.cache, self.items, settings)
        finally:
            self.settings.counter.add(0, counter.build_calls, counter.cache_hits, 0)

    def parcels(self) -> list[Parcel]:
        """Return the items for an executor. A segment keeps its parcel, so that it travels once."""
        for segment in self.segments:
            segment.parcel = segment.parcel or Parcel.of(self.items, segment.start, segment.stop)
        parcels = [segment.parcel for segment in self.segments if segment.parcel]
        if self.indexed < self.items.size:
            parcels.append(Parcel.of(self.items, self.indexed, self.items.size))
        return parcels

    def unindexed(self, preparer: ItemPreparer, items: PreparedItems) -> Snapshot:
        """Return a snapshot of other items, with no segments and none removed."""
        return Snapshot(
            self.settings, self.choice, preparer, self.cache, items, self.plan, (), self.next_id
        )

    def covered_by(self, *segments: Segment) -> Snapshot:
        return Snapshot(
            *(self.settings, self.choice, self.preparer, self.cache, self.items),
            *(self.plan, segments, self.next_id, self.removals, self.removed),
        )

    def extended(self, more: PreparedItems) -> Snapshot:
        """Return the snapshot with more items, which no segment covers yet."""
        return Snapshot(
            *(self.settings, self.choice, self.preparer, self.cache, self.items.extended(more)),
            *(self.plan, self.segments, self.next_id + more.size, self.removals, self.removed),
        )

    def without(self, slots: np.ndarray) -> Snapshot:
        if not len(slots):
            return self
        removals = self.removals.marked(slots, self.removed, self.items.size)
        return attrs.evolve(self, removals=removals, removed=self.removed + len(np.unique(slots)))
