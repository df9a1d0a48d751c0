"""Writes a state to a file."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np

from metricspace.core import registry
from metricspace.core.errors import InvalidTypeError, StorageError
from metricspace.core.segment import named_arrays
from metricspace.core.state import State
from metricspace.core.storage import container, witness
from metricspace.core.storage.codec import Unstorable, encode

# What these define is data, which nobody expects to have to pass to `load` again.
_DATA_MODULES = ("collections", "datetime", "numpy", "pandas", "polars", "pyarrow", "scipy")


def ready_to_save(state: State) -> State:
    """Return a state with no trace of removed items, whose rows are as loading will pack them."""
    if not state.removed and (digest := witness.rows_digest(state)) is not None:
        gauge, lot = state.gauge.repacked(state.lot)
        if witness.rows_digest(attrs.evolve(state, gauge=gauge, lot=lot)) != digest:
            return state.compacted()
    return state.compacted() if state.removed else state


def _encoded_items(state: State, arrays: list[np.ndarray]) -> Any:
    """Return the items as a file holds them, or None if all of them are the user's own objects."""
    lot = state.lot
    with contextlib.suppress(Unstorable):
        return encode(lot.originals[: lot.size], arrays)
    faults = [_fault(lot.originals[slot]) for slot in range(lot.size)]
    are_data = [fault and fault.kind.__module__.startswith(_DATA_MODULES) for fault in faults]
    if all(faults) and not any(are_data):
        return None
    slot = next(slot for slot, fault in enumerate(are_data if any(are_data) else faults) if fault)
    raise StorageError(
        f"nothing was saved, because {lot.name(slot)} holds {faults[slot]}, which a file cannot "
        "hold. Items are left out of a file only if all are your own objects; convert this one to "
        "plain values, or pickle the index"
    )


def _fault(item: Any) -> Unstorable | None:
    try:
        encode(item, [])
    except Unstorable as error:
        return error
    return None


def save(state: State, path: container.PathLike, attachments: Mapping[str, Any]) -> None:
    arrays: list[np.ndarray] = []

    def optional(value: Any) -> Any:
        """Encode what the user can pass again, if it cannot be stored."""
        try:
            return encode(value, arrays)
        except Unstorable:
            return None

    gauge, lot, plan, settings = state.gauge, state.lot, state.plan, state.settings
    metric, algorithm, originals = gauge.metric, plan.algorithm, lot.originals[: lot.size]
    items, origin = _encoded_items(state, arrays), optional(metric.origin and tuple(metric.origin))
    if (
        origin is None
        and gauge.learned_from
        and not lot.size == state.next_id == gauge.learned_from
    ):
        raise StorageError(
            f"a file cannot hold what {metric.label} learned, and the items that it learned from "
            "have changed since; pickle the index, or build it with index.metric and pass that "
            "to load"
        )
    budget = settings.max_build_calls
    facts = {
        "size": lot.size,
        "ids": None if lot.ids is None else lot.ids[: lot.size],
        "next_id": state.next_id,
        "settled": gauge.settled,
        "columns": gauge.columns,
        "has_key": gauge.key is not None,
        "cache": gauge.cache_option if isinstance(gauge.cache_option, bool) else None,
        "seed": settings.seed,
        "expected_queries": settings.expected_queries,
        "max_build_calls": budget and max(budget - settings.counter.build_calls, 0),
        "metric_label": metric.label,
        "metric_version": str(metric.version),
        "declared": {
            "geometry": metric.geometry,
            "integer": bool(metric.integer),
            "tolerance": float(metric.tolerance),
        },
        "algorithm": algorithm.name,
        "algorithm_package": registry.package_of(algorithm),
        "table_version": algorithm.table_version,
        "automatic": state.choice is None,
        "explanation": plan.explanation,
        "estimate": {name: float(value) for name, value in attrs.asdict(plan.estimate).items()},
        "call_seconds": float(plan.call_seconds),
        "segments": [(each.stop, named_arrays(each.tables)) for each in state.segments],
        "rows_digest": witness.rows_digest(state),
        "order_digests": witness.order_digests(originals) if items is None else None,
        "distances": witness.sample_distances(state),
        "attachments": dict(attachments),
    }
    try:
        header = {name: encode(value, arrays) for name, value in facts.items()}
    except Unstorable as error:
        raise InvalidTypeError(f"the attachments or the column names hold {error}") from None
    header |= {"items": items, "metric": origin, "algorithm_params": optional(algorithm.params)}
    container.write(path, header, arrays)
