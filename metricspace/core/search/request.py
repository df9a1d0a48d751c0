"""`Request`: what a search asks for, and which items it may return."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import attrs
import numpy as np

from metricspace.core.items.masks import as_mask
from metricspace.core.native.layout import ADMITTED, REFUSED, UNLIMITED
from metricspace.core.runtime.arguments import amount, distance_limit, distance_limits
from metricspace.core.search.snapshot import Snapshot

# A filtered search passes over about size / kept items for each that it can use, so scanning
# wins once kept² is below this many times size · k.
# A search as quick as a KD-tree's passes over them for less.
_SCAN_FACTOR, _QUICK_SCAN_FACTOR, _QUICK_SECONDS = 16, 3, 1e-6
# So many entries of a mask show whether it may keep few enough items for a scan.
_GLIMPSE = 512
# About how many items a search asks a predicate about.
_ITEMS_A_QUERY = 64


@attrs.define(eq=False)
class Filter:
    """A user's ``where``, in the forms that the probe reads."""

    mask: np.ndarray | None = None
    """By id."""
    predicate: Callable[[Any], Any] | None = None
    verdicts: np.ndarray | None = None
    """The predicate's answers so far, by slot."""
    scan: np.ndarray | None = None
    """The slots that pass, if they are so few that scanning them beats the algorithm."""

    def verdict(self, item: Any) -> int:
        assert self.predicate is not None
        return ADMITTED if self.predicate(item) else REFUSED


@attrs.define(eq=False)
class Request:
    k: int
    max_distance: float | np.ndarray = math.inf
    """One limit, or one for each query."""
    ties: bool = False
    filter: Filter | None = None
    own_slots: np.ndarray | None = None
    """Where the queries are stored items: their slots, which their answers leave out."""
    later_only: bool = False
    """Answers hold only later slots than the query's own, in order of id."""
    max_calls: int = 0
    """The most calls for each query; 0 for no limit."""

    def is_exact_on(self, snapshot: Snapshot) -> bool:
        """Tell whether a search that runs to its end is exact: by its algorithm, or by a scan."""
        if not snapshot.plan.algorithm.approximate or not snapshot.segments:
            return True
        return self.filter is not None and self.filter.scan is not None


def make_request(
    snapshot: Snapshot,
    count: int | None,
    k: int | None,
    limit: Any,
    ties: bool,
    where: Any,
    max_calls: Any,
) -> Request:
    """Check the arguments for `count` queries, or a lone one. Without `k`, `limit` is a radius."""
    if limit is None and k is not None:
        limit = math.inf
    else:
        named = "radius" if k is None else "max_distance", snapshot.preparer.metric.least
        limit = (
            distance_limit(limit, *named)
            if count is None
            else distance_limits(limit, *named, count)
        )
    if k is None or k >= snapshot.items.size:
        # With k equal to the size, the collector knows that it need not track the k best.
        k = max(snapshot.items.size, 1)
    request = Request(k, limit, bool(ties))
    if where is not None:
        request.filter = _make_filter(where, snapshot, 1 if count is None else count, k)
    if max_calls is not None:
        request.max_calls = min(amount(max_calls, "max_calls", 1), UNLIMITED // 2)
    return request


def _make_filter(where: Any, snapshot: Snapshot, queries: int, k: int) -> Filter:
    """Check a ``where`` for a search of `queries` queries, and decide how to apply it."""
    size = snapshot.items.size
    if not callable(where):
        mask = as_mask(where, snapshot.next_id, snapshot.preparer.form.labels)
    elif snapshot.compiled and queries * _ITEMS_A_QUERY < size:
        # These few queries will come near few items, so ask about those alone.
        return Filter(predicate=where, verdicts=np.zeros(size, np.uint8))
    else:
        slots, originals = snapshot.live_slots(), snapshot.items.originals
        mask = np.zeros(snapshot.next_id, bool)
        mask[snapshot.ids_of(slots)] = [bool(where(originals[slot])) for slot in slots.tolist()]

    is_quick = snapshot.compiled and 0 < snapshot.plan.query_seconds < _QUICK_SECONDS
    factor = _QUICK_SCAN_FACTOR if is_quick else _SCAN_FACTOR
    few = min(math.sqrt(factor * size * (k if k < size else 1)), size / 8)
    glimpse = mask[:: len(mask) // _GLIMPSE + 1]
    if not size or np.count_nonzero(glimpse) * size > 3 * few * len(glimpse):
        return Filter(mask)
    kept = np.flatnonzero(mask if snapshot.items.ids is None else mask[snapshot.items.ids[:size]])
    return Filter(mask, scan=kept if len(kept) <= few else None)
