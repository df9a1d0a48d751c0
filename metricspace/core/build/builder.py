"""Makes snapshots: the first, and each that follows an update.

The oldest items are covered by a few segments of falling size, and the newest few are scanned. When
those grow too many they become a segment, together with any older segments not much larger, so that
an item is rebuilt a logarithmic number of times (Bentley and Saxe, 1980). Removed items are only
marked, until they are half of all.
"""

from __future__ import annotations

import functools
from typing import Any

import attrs
import numpy as np

from metricspace.core.build.planner import automatic_plan, named_plan
from metricspace.core.build.sample import refuse_a_similarity
from metricspace.core.cache.index_cache import IndexCache
from metricspace.core.contracts.algorithm import Algorithm
from metricspace.core.contracts.metric import reaches
from metricspace.core.errors import LimitError, TooLargeError
from metricspace.core.items.prepared import PreparedItems
from metricspace.core.items.preparer import ItemPreparer
from metricspace.core.measure.space import Space
from metricspace.core.runtime.progress import Progress
from metricspace.core.runtime.settings import Settings
from metricspace.core.search.plan import Plan
from metricspace.core.search.segment import Segment
from metricspace.core.search.snapshot import Snapshot

_MOST_UNINDEXED = 32
# Fewer segments are quicker to search and dearer to keep, which a compiled metric can afford.
_MERGE_RATIO, _COMPILED_MERGE_RATIO = 4, 8


def first_snapshot(
    settings: Settings, choice: Algorithm | None, preparer: ItemPreparer, items: Any
) -> Snapshot:
    """Prepare a collection, choose an algorithm for it unless there is a `choice`, and build."""
    preparer, prepared = preparer.first_items(items, None)
    cache = IndexCache.starting_with(settings.cache, preparer, prepared)
    space = Space(preparer, cache, prepared, settings)
    if choice is None:
        refuse_a_similarity(space)
    plan = _plan(choice, space, settings)
    unindexed = Snapshot(settings, choice, preparer, cache, prepared, plan, (), prepared.size)
    return _indexed(unindexed, space)


def with_items(snapshot: Snapshot, items: Any) -> Snapshot:
    """Return the snapshot with a collection added. `tidied` indexes it."""
    if not len(items):
        return snapshot
    next_id = snapshot.next_id + len(items)
    ids = np.arange(snapshot.next_id, next_id)
    if snapshot.items.size:
        more = snapshot.preparer.more_items(items, ids)
        snapshot.cache.tag_items(more)
        return snapshot.extended(more)
    preparer, prepared = snapshot.preparer.first_items(items, ids if snapshot.next_id else None)
    cache = IndexCache.starting_with(snapshot.settings.cache, preparer, prepared)
    snapshot = attrs.evolve(snapshot.unindexed(preparer, prepared), cache=cache, next_id=next_id)
    if snapshot.choice is None:
        refuse_a_similarity(snapshot.space())
    return _rebuilt(snapshot, otherwise=snapshot)


def tidied(snapshot: Snapshot) -> Snapshot:
    """Return the snapshot with removed items dropped and new ones indexed, if it is time."""
    size = snapshot.items.size
    if 2 * snapshot.removed > size:
        return compacted(snapshot)
    if size - snapshot.indexed <= _MOST_UNINDEXED:
        return snapshot
    kept, start = list(snapshot.segments), snapshot.indexed
    ratio = _COMPILED_MERGE_RATIO if snapshot.compiled else _MERGE_RATIO
    while kept and len(kept[-1]) <= ratio * (size - start):
        start = kept.pop().start
    if not kept:
        whole = _live(snapshot) if snapshot.removed else (snapshot.preparer, snapshot.items)
        return _rebuilt(snapshot.unindexed(*whole), otherwise=snapshot)
    try:
        return snapshot.covered_by(*kept, _segment(snapshot, snapshot.space(start)))
    except TooLargeError:
        raise
    except LimitError:
        return snapshot  # Once ``max_build_calls`` is spent, new items are left to be scanned.


def compacted(snapshot: Snapshot) -> Snapshot:
    """Return the snapshot as one segment, holding nothing of any removed item."""
    unindexed = snapshot.unindexed(*_live(snapshot))
    return _rebuilt(unindexed, otherwise=unindexed)


def _live(snapshot: Snapshot) -> tuple[ItemPreparer, PreparedItems]:
    return snapshot.preparer.repacked(snapshot.items.take(snapshot.live_slots()))


def _plan(choice: Algorithm | None, space: Space, settings: Settings) -> Plan:
    if choice is not None:
        return named_plan(choice, space)
    return automatic_plan(space, settings.seed)


def _rebuilt(unindexed: Snapshot, otherwise: Snapshot) -> Snapshot:
    """Plan and build again, or return `otherwise` if ``max_build_calls`` does not allow it."""
    space = unindexed.space()
    try:
        plan = _plan(unindexed.choice, space, unindexed.settings)
        return _indexed(attrs.evolve(unindexed, plan=plan), space)
    except TooLargeError:
        raise
    except LimitError:
        return otherwise


def _indexed(unindexed: Snapshot, space: Space) -> Snapshot:
    """Build the planned algorithm over all the items."""
    if not len(space):
        return unindexed
    try:
        return unindexed.covered_by(_segment(unindexed, space))
    except LimitError:
        if unindexed.choice is not None:
            raise
    # The build passed ``max_build_calls``. Plan again, among the algorithms that need no calls.
    spent = attrs.evolve(unindexed.settings, max_build_calls=space.calls_spent)
    plan = _plan(None, attrs.evolve(unindexed, settings=spent).space(), spent)
    unindexed = attrs.evolve(unindexed, plan=plan)
    return unindexed.covered_by(_segment(unindexed, space))


@functools.cache
def _idle_rng() -> np.random.Generator:
    return np.random.default_rng(0)


def _segment(snapshot: Snapshot, space: Space) -> Segment:
    """Build the planned algorithm over a space of the snapshot's newest items."""
    plan, settings, stop = snapshot.plan, snapshot.settings, snapshot.items.size
    algorithm, share = plan.algorithm, len(space) / stop
    if algorithm.search is None:  # A scan measures nothing yet, and makes no random choice.
        return Segment(algorithm, algorithm.build(space, _idle_rng()), stop - len(space), stop)
    algorithm.check(space)
    calls = plan.estimate.build_calls * share
    relies_on_geometry = reaches(algorithm.needs.geometry, "metric")
    with Progress(f"Building {algorithm.name}", calls, "calls", settings.progress) as progress:
        progress.announce(plan.build_seconds * share)
        with space.building(progress, check=relies_on_geometry) as landmarks:
            tables = algorithm.build(space, np.random.default_rng(settings.seed))
    # A search may meet a larger error than any that the build saw.
    rounding = 2 * landmarks.rounding if landmarks else 0.0
    if landmarks is not None and not landmarks.serves_searches:
        landmarks = None
    parcel = space.parcel if space.bulk else None
    return Segment(algorithm, tables, stop - len(space), stop, rounding, landmarks, parcel)
