"""Evidence, kept in a file, that a loaded index has the items and the distance that it had."""

from __future__ import annotations

import contextlib
from typing import Any

import attrs
import numpy as np
import xxhash

from metricspace.core.cache.index_cache import IndexCache
from metricspace.core.cache.keys import Unkeyable, attributes, content_key
from metricspace.core.contracts.algorithm import SavedTables
from metricspace.core.contracts.rows import Ragged
from metricspace.core.errors import StorageError
from metricspace.core.measure.landmarks import Landmarks
from metricspace.core.search.snapshot import Snapshot
from metricspace.core.storage.container import raw_bytes

_PAIRS = 24
_AS_GIVEN = "as given"
"""The digest of rows that are the items themselves, which need not be hashed a second time."""


def rows_digest(snapshot: Snapshot) -> str | None:
    """Return what identifies the packed rows, if the tables depend on how they are packed."""
    if snapshot.items.packed is None or snapshot.plan.algorithm.needs.view is None:
        return None
    return _AS_GIVEN if snapshot.items.is_packed_as_given else _hashed_rows(snapshot)


def has_rows(snapshot: Snapshot, digest: str | None) -> bool:
    """Tell whether the items are packed as they were when they had this `rows_digest`."""
    now = rows_digest(snapshot)
    return now == digest or (now == _AS_GIVEN and _hashed_rows(snapshot) == digest)


def _hashed_rows(snapshot: Snapshot) -> str:
    packed = snapshot.items.packed
    assert packed is not None
    rows, digest = packed[: snapshot.items.size], xxhash.xxh3_128(packed.dtype.str.encode())
    if isinstance(rows, Ragged):
        digest.update(raw_bytes(rows.lengths))
        rows = rows.values[rows.offsets[0] : rows.offsets[-1]]
    digest.update(raw_bytes(rows))
    return digest.hexdigest()


def landmarks(snapshot: Snapshot) -> dict[str, np.ndarray] | None:
    """Return what searches check a declared geometry against, if they do."""
    marks = snapshot.segments[0].landmarks if snapshot.segments else None
    return None if marks is None else marks.kept


def with_landmarks(snapshot: Snapshot, kept: dict[str, np.ndarray] | None) -> Snapshot:
    """Return the snapshot, with searches that are checked as they were before it was stored."""
    metric = snapshot.preparer.metric
    if kept is None or not snapshot.segments or not Landmarks.are_needed(metric):
        return snapshot
    first, *others = snapshot.segments
    items = attrs.evolve(snapshot.items, size=first.stop)
    marks = Landmarks.restored(metric, items, SavedTables(kept))
    return attrs.evolve(snapshot, segments=(attrs.evolve(first, landmarks=marks), *others))


def order_digests(items: Any) -> list[str] | None:
    """Hash the items' content as a sequence and as a multiset, if it can be read."""

    def key(item: Any) -> bytes:
        with contextlib.suppress(Unkeyable):
            return content_key(item)
        return content_key(attributes(item) or item)

    try:
        keys = list(map(key, items))
    except Unkeyable:
        return None
    return [xxhash.xxh3_128(b"".join(each)).hexdigest() for each in (keys, sorted(keys))]


def sample_size(size: int) -> int:
    return min(_PAIRS, size)


def _chosen_pairs(size: int) -> tuple[np.ndarray, np.ndarray]:
    """Pairs spread over the slots, near and far apart. The choice is part of the format."""
    count = sample_size(size)
    steps = np.arange(count)
    sources = steps * (size - 1) // max(count - 1, 1)
    return sources, (sources + 1 + steps % 2 * steps * size // (_PAIRS + 7)) % max(size, 1)


def sample_distances(snapshot: Snapshot) -> np.ndarray:
    """Measure a few pairs afresh; return a row as reported and a row as algorithms see them."""
    sources, targets = _chosen_pairs(snapshot.items.size)
    if not len(sources):
        return np.zeros((2, 0))
    with attrs.evolve(snapshot, cache=IndexCache()).query_space() as space:
        reported = space.reported_distances(sources, targets)
    return np.array([reported, snapshot.preparer.metric.to_metric(reported)])


def require_same_distances(saved: np.ndarray, snapshot: Snapshot) -> None:
    now = sample_distances(snapshot)
    differs = ~np.isclose(now, saved, rtol=max(snapshot.preparer.metric.tolerance, 1e-12), atol=0)
    if differs.any():
        row, pair = np.argwhere(differs)[0]
        if row:
            raise StorageError("the index was saved with another monotone; pass the same Metric")
        first, second = (
            snapshot.items.name(side[pair]) for side in _chosen_pairs(snapshot.items.size)
        )
        raise StorageError(
            f"the distance from {first} to {second} was {saved[row, pair]} when the index was "
            f"saved and is {now[row, pair]} now; pass the same metric and key, and the same items "
            "in the order of index.ids"
        )
