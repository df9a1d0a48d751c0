"""Connected components of the items that lie within a radius of each other."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

import metricspace as ms
from metricspace.learn.inputs import take

# Listing every pair of this many items is quicker than dividing them further.
_FEW_ITEMS = 200


class Components(ms.Components):
    """Sets of ids, each known by its least."""

    def complete(
        self, ids: np.ndarray, items: Any, radius: float, make_index: Callable[..., ms.Index[Any]]
    ) -> None:
        """Join all of `ids` that are within `radius`, without listing pairs already in one set.

        The sets are dealt into two sides. One nearest-neighbor search an item tells which items
        have any link across, however many they have. Each of those is joined to its nearest, which
        at least halves the sets among them, and they are examined again, as is each side.
        """

        def linked(queries: np.ndarray, stored: np.ndarray) -> np.ndarray:
            index = make_index(take(items, stored), expected_queries=len(queries))
            found = index.nearest_batch(take(items, queries), 1, max_distance=radius)
            reaching = queries[np.diff(found.offsets) > 0]
            self.link(reaching, stored[found.ids])
            return reaching

        waiting = [ids]
        while waiting:
            ids = waiting.pop()
            sets = self.roots(ids)
            if not len(ids) or sets.min() == sets.max():
                continue
            if len(ids) <= _FEW_ITEMS:
                for firsts, seconds, _ in make_index(take(items, ids)).pairs(radius).blocks():
                    self.link(ids[firsts], ids[seconds])
                continue
            smaller, larger = _sides(ids, sets)
            if len(border := linked(larger, smaller)):
                waiting.append(np.concatenate([border, linked(smaller, border)]))
            waiting += [smaller, larger]


def _sides(ids: np.ndarray, sets: np.ndarray) -> list[np.ndarray]:
    """Divide `ids` as evenly as is possible between sets; return the smaller side first."""
    order = np.argsort(sets, kind="stable")
    cuts = np.flatnonzero(np.diff(sets[order])) + 1
    return sorted(np.split(ids[order], [cuts[abs(2 * cuts - len(ids)).argmin()]]), key=len)
