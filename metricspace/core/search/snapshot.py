"""`Snapshot`: all that an index holds at one moment. An update makes a new one.

Items are kept in slots, in the order of their ids. The oldest are covered by a few segments of
falling size, and the newest few are scanned. When those grow too many they become a segment,
together with any older segments not much larger, so that an item is rebuilt a logarithmic number
of times (Bentley and Saxe, 1980). Removed items are only marked, until they are half of all.
"""

from __future__ import annotations

from typing import Any

import attrs
import numpy as np

from metricspace.core.build.planner import Plan, automatic_plan, named_plan
from metricspace.core.contracts.algorithm import Algorithm
from metricspace.core.errors import InvalidTypeError, LimitError, UnknownIdError, brief
from metricspace.core.items.prepared import PreparedItems
from metricspace.core.items.preparer import ItemPreparer
from metricspace.core.measure.space import Settings, Space
from metricspace.core.runtime.arguments import as_array
from metricspace.core.runtime.progress import Progress
from metricspace.core.search.removals import Removals
from metricspace.core.search.segment import Segment

_MOST_UNINDEXED = 32
# Fewer segments are quicker to search and dearer to keep, which a compiled metric can afford.
_MERGE_RATIO, _COMPILED_MERGE_RATIO = 4, 8
_NO_SLOTS = np.zeros(0, np.int64)


@attrs.define(eq=False)
class Snapshot:
    """Never changed once made, so a search that holds one needs no lock."""

    settings: Settings
    choice: Algorithm | None
    """The algorithm that the user named; None for ``auto``."""
    preparer: ItemPreparer
    items: PreparedItems
    plan: Plan
    segments: tuple[Segment, ...]
    next_id: int
    removals: Removals = attrs.field(factory=Removals)
    removed: int = 0

    @classmethod
    def built(
        cls,
        settings: Settings,
        choice: Algorithm | None,
        preparer: ItemPreparer,
        prepared: PreparedItems,
        next_id: int,
    ) -> Snapshot:
        """Plan and build one segment over all of `prepared`."""
        space = Space(preparer, prepared, 0, settings)
        if choice is None:
            plan = automatic_plan(space, np.random.default_rng([settings.seed, 1]))
        else:
            plan = named_plan(choice, space)
        snapshot = cls(settings, choice, preparer, prepared, plan, (), next_id)
        try:
            return (
                attrs.evolve(snapshot, segments=(snapshot.segment_from(0),))
                if prepared.size
                else snapshot
            )
        except LimitError:
            if choice is not None:
                raise
            # The estimate was too low. With no calls left, planning again picks what needs none.
            spent = attrs.evolve(settings, max_build_calls=space.calls_spent)
            plan = automatic_plan(Space(preparer, prepared, 0, spent), np.random.default_rng(0))
            snapshot = attrs.evolve(snapshot, plan=plan)
            return attrs.evolve(snapshot, segments=(snapshot.segment_from(0),))

    def __len__(self) -> int:
        return self.items.size - self.removed

    @property
    def indexed(self) -> int:
        """How many slots the segments cover."""
        return self.segments[-1].stop if self.segments else 0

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
        # What a kernel measures is packed again from these, so they must not get out.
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

    def segment_from(self, start: int) -> Segment:
        """Build the planned algorithm over the slots from `start`."""
        algorithm, stop = self.plan.algorithm, self.items.size
        space = self.space(start, stop)
        algorithm.check(space)
        share = len(space) / self.items.size
        calls = self.plan.estimate.build_calls * share
        with Progress(f"Building {algorithm.name}", calls, "calls", self.settings.progress) as bar:
            bar.announce(self.plan.build_seconds * share)
            space.progress = bar
            try:
                tables = algorithm.build(space, np.random.default_rng(self.settings.seed))
            finally:
                self.preparer.commit()
        return Segment(algorithm, tables, start, stop)

    def space(self, start: int, stop: int) -> Space:
        return Space(self.preparer, attrs.evolve(self.items, size=stop), start, self.settings)

    def without(self, slots: np.ndarray) -> Snapshot:
        if not len(slots):
            return self
        removals = self.removals.marked(slots, self.removed, self.items.size)
        return attrs.evolve(self, removals=removals, removed=self.removed + len(np.unique(slots)))

    def with_items(self, items: Any) -> Snapshot:
        if not len(items):
            return self
        next_id = self.next_id + len(items)
        ids = np.arange(self.next_id, next_id)
        if not self.items.size:
            preparer, prepared = self.preparer.first_items(items, ids if self.next_id else None)
            return self._rebuilt(preparer, prepared, next_id)
        prepared = self.items.extended(self.preparer.more_items(items, ids))
        return attrs.evolve(self, items=prepared, next_id=next_id)

    def tidied(self) -> Snapshot:
        """Return this snapshot with removed items dropped and new ones indexed, if it is time."""
        if 2 * self.removed > self.items.size:
            return self.compacted()
        if self.items.size - self.indexed <= _MOST_UNINDEXED:
            return self
        kept, start = list(self.segments), self.indexed
        ratio = _COMPILED_MERGE_RATIO if self.preparer.compiled else _MERGE_RATIO
        while kept and len(kept[-1]) <= ratio * (self.items.size - start):
            start = kept.pop().start
        try:
            if kept:
                return attrs.evolve(self, segments=(*kept, self.segment_from(start)))
            preparer, prepared = self._live() if self.removed else (self.preparer, self.items)
            return Snapshot.built(self.settings, self.choice, preparer, prepared, self.next_id)
        except LimitError as error:
            return self._if_out_of_calls(error)

    def compacted(self) -> Snapshot:
        """Return this snapshot as one segment, holding nothing of any removed item."""
        return self._rebuilt(*self._live(), self.next_id)

    def _live(self) -> tuple[ItemPreparer, PreparedItems]:
        return self.preparer.repacked(self.items.take(self.live_slots()))

    def _rebuilt(self, preparer: ItemPreparer, prepared: PreparedItems, next_id: int) -> Snapshot:
        try:
            return Snapshot.built(self.settings, self.choice, preparer, prepared, next_id)
        except LimitError as error:
            unindexed = Snapshot(
                self.settings, self.choice, preparer, prepared, self.plan, (), next_id
            )
            return unindexed._if_out_of_calls(error)

    def _if_out_of_calls(self, error: LimitError) -> Snapshot:
        """Once ``max_build_calls`` is spent, items are left to be scanned."""
        if isinstance(error, MemoryError):
            raise error
        return self
