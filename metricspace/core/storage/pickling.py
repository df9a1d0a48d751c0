"""A snapshot as plain parts, with no addresses, locks or spare room, for pickle and copy."""

from __future__ import annotations

from typing import Any

import attrs
import numpy as np

from metricspace.core.build import builder
from metricspace.core.cache.index_cache import IndexCache
from metricspace.core.items.collection import protected
from metricspace.core.runtime.stats import Counter
from metricspace.core.search.segment import Segment
from metricspace.core.search.snapshot import Snapshot
from metricspace.core.storage import witness


def to_parts(snapshot: Snapshot) -> dict[str, Any]:
    preparer, prepared = snapshot.preparer, snapshot.items
    return {
        "settings": attrs.evolve(snapshot.settings, counter=None, executor=None),  # type: ignore[arg-type]
        "stats": snapshot.settings.counter.read(),
        "preparer": attrs.evolve(preparer, kernel=None),
        "items": prepared.originals[: prepared.size],
        "ids": None if prepared.ids is None else prepared.ids[: prepared.size],
        "choice": snapshot.choice,
        "plan": snapshot.plan,
        "segments": [(s.tables, s.start, s.stop, s.rounding) for s in snapshot.segments],
        "landmarks": witness.landmarks(snapshot),
        "rows_digest": witness.rows_digest(snapshot),
        "next_id": snapshot.next_id,
        "removed": np.flatnonzero(~snapshot.live_mask()),
    }


def from_parts(parts: dict[str, Any]) -> Snapshot:
    settings = attrs.evolve(parts["settings"], counter=Counter(parts["stats"]))
    preparer, items = parts["preparer"].first_items(protected(parts["items"]), parts["ids"])
    cache, plan = IndexCache.starting_with(settings.cache, preparer, items), parts["plan"]
    segments = tuple(Segment(plan.algorithm, *each) for each in parts["segments"])
    snapshot = Snapshot(
        settings, parts["choice"], preparer, cache, items, plan, segments, parts["next_id"]
    ).without(parts["removed"])
    if not witness.has_rows(snapshot, parts["rows_digest"]):
        return builder.compacted(snapshot)
    return witness.with_landmarks(snapshot, parts["landmarks"])
