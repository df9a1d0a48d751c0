"""A state as plain parts, with no addresses, locks or spare room, for pickle and copy."""

from __future__ import annotations

from typing import Any

import attrs
import numpy as np

from metricspace.core.collection import protected
from metricspace.core.gauge import Gauge
from metricspace.core.segment import Segment
from metricspace.core.state import State
from metricspace.core.stats import Counter
from metricspace.core.storage import witness


def to_parts(state: State) -> dict[str, Any]:
    gauge, lot = state.gauge, state.lot
    return {
        "settings": attrs.evolve(state.settings, counter=None),  # type: ignore[arg-type]
        "stats": state.settings.counter.read(),
        "gauge": (
            gauge.metric,
            gauge.key,
            gauge.cache_option,
            gauge.settled,
            gauge.columns,
            gauge.learned_from,
        ),
        "items": lot.originals[: lot.size],
        "ids": None if lot.ids is None else lot.ids[: lot.size],
        "choice": state.choice,
        "plan": state.plan,
        "segments": [(each.tables, each.start, each.stop) for each in state.segments],
        "rows_digest": witness.rows_digest(state),
        "next_id": state.next_id,
        "removed": np.flatnonzero(~state.live_mask()),
    }


def from_parts(parts: dict[str, Any]) -> State:
    settings = attrs.evolve(parts["settings"], counter=Counter(parts["stats"]))
    gauge, lot = Gauge(*parts["gauge"]).first_items(protected(parts["items"]), parts["ids"])
    plan = parts["plan"]
    segments = tuple(Segment(plan.algorithm, *each) for each in parts["segments"])
    state = State(settings, parts["choice"], gauge, lot, plan, segments, parts["next_id"])
    state = state.without(parts["removed"])
    return state if witness.rows_digest(state) == parts["rows_digest"] else state.compacted()
