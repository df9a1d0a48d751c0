"""Writes a snapshot to a file."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np

from metricspace.core import registry
from metricspace.core.build import builder
from metricspace.core.errors import InvalidTypeError, StorageError
from metricspace.core.search.segment import named_arrays
from metricspace.core.search.snapshot import Snapshot
from metricspace.core.storage import container, witness
from metricspace.core.storage.codec import Unstorable, encode

# Values from these libraries are not the user's own objects: a file must hold them or be refused.
_DATA_MODULES = ("collections", "datetime", "numpy", "pandas", "polars", "pyarrow", "scipy")


def ready_to_save(snapshot: Snapshot) -> Snapshot:
    """Return a snapshot with no removed items, whose rows are as loading will pack them."""
    if not snapshot.removed and (digest := witness.rows_digest(snapshot)) is not None:
        preparer, prepared = snapshot.preparer.repacked(snapshot.items)
        if not witness.has_rows(attrs.evolve(snapshot, preparer=preparer, items=prepared), digest):
            return builder.compacted(snapshot)
    return builder.compacted(snapshot) if snapshot.removed else snapshot


def _encoded_items(snapshot: Snapshot, arrays: list[np.ndarray]) -> Any:
    """Return the items as a file holds them, or None if all of them are the user's own objects."""
    prepared = snapshot.items
    with contextlib.suppress(Unstorable):
        return encode(prepared.originals[: prepared.size], arrays)
    faults = [_fault(prepared.originals[slot]) for slot in range(prepared.size)]
    are_data = [fault and fault.kind.__module__.startswith(_DATA_MODULES) for fault in faults]
    if all(faults) and not any(are_data):
        return None
    slot = next(slot for slot, fault in enumerate(are_data if any(are_data) else faults) if fault)
    raise StorageError(
        f"nothing was saved, because {prepared.name(slot)} holds {faults[slot]}, which a file "
        "cannot hold. Items are left out only if all are your own objects; convert this one to "
        "plain values, or pickle the index"
    )


def _fault(item: Any) -> Unstorable | None:
    try:
        encode(item, [])
    except Unstorable as error:
        return error
    return None


def save(snapshot: Snapshot, path: container.PathLike, attachments: Mapping[str, Any]) -> None:
    arrays: list[np.ndarray] = []

    def optional(value: Any) -> Any:
        """Encode what the user can pass again, if it cannot be stored."""
        try:
            return encode(value, arrays)
        except Unstorable:
            return None

    preparer, prepared, settings = snapshot.preparer, snapshot.items, snapshot.settings
    metric, plan, algorithm = preparer.metric, snapshot.plan, snapshot.plan.algorithm
    originals, items = prepared.originals[: prepared.size], _encoded_items(snapshot, arrays)
    origin = optional(metric.origin and tuple(metric.origin))
    if (
        origin is None
        and preparer.learned_from
        and not prepared.size == snapshot.next_id == preparer.learned_from
    ):
        raise StorageError(
            f"a file cannot hold what {metric.label} learned, and the items that it learned from "
            "have changed since; pickle the index, or build it with index.metric and pass that "
            "to load"
        )
    budget = settings.max_build_calls
    facts = {
        "size": prepared.size,
        "ids": None if prepared.ids is None else prepared.ids[: prepared.size],
        "next_id": snapshot.next_id,
        "settled": preparer.settled,
        "columns": preparer.form.columns,
        "row_labels": preparer.form.labels and preparer.form.labels.summary,
        "has_key": preparer.key is not None,
        "cache": settings.cache if isinstance(settings.cache, bool) else None,
        "seed": settings.seed,
        "expected_queries": settings.expected_queries,
        "max_build_calls": budget and max(budget - settings.counter.build_calls, 0),
        "metric_label": metric.label,
        "metric_version": str(metric.version),
        "declared": {
            "geometry": metric.geometry,
            "integer": bool(metric.integer),
            "tolerance": float(metric.tolerance),
            **({"signed": True} if metric.signed else {}),
        },
        **({} if settings.recall is None else {"recall": settings.recall}),
        **({"rounding": snapshot.rounding} if snapshot.rounding else {}),
        **({"landmarks": kept} if (kept := witness.landmarks(snapshot)) else {}),
        "algorithm": algorithm.name,
        "algorithm_package": registry.package_of(algorithm),
        "table_version": algorithm.table_version,
        "automatic": snapshot.choice is None,
        "explanation": plan.explanation,
        "estimate": {name: float(value) for name, value in attrs.asdict(plan.estimate).items()},
        "call_seconds": float(plan.call_seconds),
        "segments": [(each.stop, named_arrays(each.tables)) for each in snapshot.segments],
        "rows_digest": witness.rows_digest(snapshot),
        "order_digests": witness.order_digests(originals) if items is None else None,
        "distances": witness.sample_distances(snapshot),
        "attachments": dict(attachments),
    }
    try:
        header = {name: encode(value, arrays) for name, value in facts.items()}
    except Unstorable as error:
        raise InvalidTypeError(f"the attachments or the column names hold {error}") from None
    header |= {"items": items, "metric": origin, "algorithm_params": optional(algorithm.params)}
    container.write(path, header, arrays)
