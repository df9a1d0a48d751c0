"""A snapshot as plain parts, with no addresses, locks or spare room, for pickle and copy."""

from __future__ import annotations

from typing import Any

import attrs
import numpy as np

from metricspace.core.items.collection import protected
from metricspace.core.items.preparer import ItemPreparer
from metricspace.core.runtime.stats import Counter
from metricspace.core.search.segment import Segment
from metricspace.core.search.snapshot import Snapshot
from metricspace.core.storage import witness


def to_parts(snapshot: Snapshot) -> dict[str, Any]:
    preparer, prepared = snapshot.preparer, snapshot.items
    return {
        "settings": attrs.evolve(snapshot.settings, counter=None),  # type: ignore[arg-type]
        "stats": snapshot.settings.counter.read(),
        "preparer": (
            preparer.metric,
            preparer.key,
            preparer.cache_option,
            preparer.settled,
            preparer.columns,
            preparer.learned_from,
        ),
        "items": prepared.originals[: prepared.size],
        "ids": None if prepared.ids is None else prepared.ids[: prepared.size],
        "choice": snapshot.choice,
        "plan": snapshot.plan,
        "segments": [(each.tables, each.start, each.stop) for each in snapshot.segments],
        "rows_digest": witness.rows_digest(snapshot),
        "next_id": snapshot.next_id,
        "removed": np.flatnonzero(~snapshot.live_mask()),
    }


def from_parts(parts: dict[str, Any]) -> Snapshot:
    settings = attrs.evolve(parts["settings"], counter=Counter(parts["stats"]))
    preparer, prepared = ItemPreparer(*parts["preparer"]).first_items(
        protected(parts["items"]), parts["ids"]
    )
    plan = parts["plan"]
    segments = tuple(Segment(plan.algorithm, *each) for each in parts["segments"])
    snapshot = Snapshot(
        settings, parts["choice"], preparer, prepared, plan, segments, parts["next_id"]
    )
    snapshot = snapshot.without(parts["removed"])
    return (
        snapshot if witness.rows_digest(snapshot) == parts["rows_digest"] else snapshot.compacted()
    )
