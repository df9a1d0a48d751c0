"""Evidence, kept in a file, that a loaded index has the items and the distance that it had."""

from __future__ import annotations

import contextlib
from typing import Any

import attrs
import numpy as np
import xxhash

from metricspace.core.errors import StorageError
from metricspace.core.keys import Unkeyable, attributes, content_key
from metricspace.core.rows import Ragged
from metricspace.core.ruler import Ruler
from metricspace.core.state import State
from metricspace.core.storage.container import raw_bytes

_PAIRS = 24


def rows_digest(state: State) -> str | None:
    """Hash the packed rows, if the tables depend on how they are packed."""
    packed = state.lot.packed
    if packed is None or state.plan.algorithm.needs.view is None:
        return None
    rows, digest = packed[: state.lot.size], xxhash.xxh3_128(packed.dtype.str.encode())
    if isinstance(rows, Ragged):
        digest.update(raw_bytes(rows.lengths))
        rows = rows.values[rows.offsets[0] : rows.offsets[-1]]
    digest.update(raw_bytes(rows))
    return digest.hexdigest()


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


def sample_distances(state: State) -> np.ndarray:
    """Measure a few pairs afresh; return a row as reported and a row as algorithms see them."""
    sources, targets = _chosen_pairs(state.lot.size)
    if not len(sources):
        return np.zeros((2, 0))
    ruler = Ruler(attrs.evolve(state.gauge, cache=None))
    ruler.hold(state.lot)
    ruler.point(state.lot)
    try:
        reported = ruler.between(sources, targets, convert=False)
    finally:
        state.settings.counter.add(0, *ruler.settle(), 0)
    return np.array([reported, state.gauge.metric.to_metric(reported)])


def require_same_distances(saved: np.ndarray, state: State) -> None:
    now = sample_distances(state)
    differs = ~np.isclose(now, saved, rtol=max(state.gauge.metric.tolerance, 1e-12), atol=0)
    if differs.any():
        row, pair = np.argwhere(differs)[0]
        if row:
            raise StorageError("the index was saved with another monotone; pass the same Metric")
        first, second = (state.lot.name(side[pair]) for side in _chosen_pairs(state.lot.size))
        raise StorageError(
            f"the distance from {first} to {second} was {saved[row, pair]} when the index was "
            f"saved and is {now[row, pair]} now; pass the same metric and key, and the same items "
            "in the order of index.ids"
        )
