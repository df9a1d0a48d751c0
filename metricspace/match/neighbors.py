"""`Finder`: searches the right table for the left table's rows, within blocks of equal `by`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

import metricspace as ms
from metricspace.match.sides import Side

MOST_LINKS = 10_000_000


class Links(NamedTuple):
    """Pairs of rows, and their distances."""

    left: np.ndarray
    right: np.ndarray
    distances: np.ndarray

    @classmethod
    def gathered(cls, parts: Iterable[Links]) -> Links:
        """Put links together, in order of left row, distance and right row."""
        nothing = cls(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0))
        links = cls(*map(np.concatenate, zip(nothing, *parts, strict=True)))
        return links.where(np.lexsort((links.right, links.distances, links.left)))

    def where(self, which: np.ndarray) -> Links:
        return Links(self.left[which], self.right[which], self.distances[which])

    def ranks(self) -> np.ndarray:
        """Return each link's place among those of its left row, from 0."""
        return np.arange(len(self.left)) - np.searchsorted(self.left, self.left)


class Finder:
    """Holds an index of each block of the right table's rows that some search has needed.

    With `right` the same as `left`, a row is never its own neighbor.
    """

    def __init__(
        self, left: Side, right: Side, metric: ms.Metric, among: np.ndarray | None = None
    ) -> None:
        """`among` limits the right rows; by default they are all that are not blank."""
        self.left, self.right = left, right
        self.left_rows = np.flatnonzero(~left.is_blank(metric)) if among is None else among
        self.right_rows = np.flatnonzero(~right.is_blank(metric)) if among is None else among
        self._queries = left.items(metric)
        self._items = self._queries if right is left else right.items(metric)
        self._blocks, self._metric = right.blocks(self.right_rows), metric
        self._indexes: dict[Any, ms.Index] = {}
        if len(self._blocks) > 1 and metric.fit is not None:
            # Distances must mean the same in every block.
            with self._items.at(self.right_rows) as items:
                self._metric = ms.Index(items, metric, "full").metric

    def _index(self, key: Any, queries: int) -> ms.Index:
        if key not in self._indexes:
            with self._items.at(self._blocks[key]) as items:
                self._indexes[key] = ms.Index(items, self._metric, expected_queries=queries)
        return self._indexes[key]

    def _asked(self, rows: np.ndarray) -> Iterator[tuple[ms.Index, np.ndarray, np.ndarray]]:
        """Yield each index that `rows` need, with those rows and its own."""
        for key, asking in self.left.blocks(rows).items():
            if key in self._blocks:
                expected = len(asking) * len(self.left_rows) // len(rows)
                yield self._index(key, expected), asking, self._blocks[key]

    def nearest(
        self, rows: np.ndarray, k: int, limit: float | None = None, free: np.ndarray | None = None
    ) -> Links:
        """Return the `k` nearest for some left rows, among the right rows that are `free`."""
        is_own, parts = self.right is self.left, []
        for index, asking, stored in self._asked(rows):
            where = free if free is None or len(free) == len(stored) else free[stored]
            with self._queries.at(asking) as queries:
                found = index.nearest_batch(queries, k + is_own, max_distance=limit, where=where)
            parts.append(_links(found, asking, stored))
        links = Links.gathered(parts)
        links = links.where((links.distances < np.inf) & ~(is_own & (links.left == links.right)))
        return links.where(links.ranks() < k)

    def matches_itself(self, rows: np.ndarray, limit: float) -> np.ndarray:
        """Return the `rows` that are within `limit` of a copy; one with blanks may not be."""
        parts = []
        for index, asking, stored in self._asked(rows):
            with self._queries.at(asking) as queries:
                parts.append(_links(index.within_batch(queries, limit), asking, stored))
        links = Links.gathered(parts)
        return links.left[links.left == links.right]

    def pairs(self, limit: float) -> Links:
        """Return each two rows of one table that are within `limit` of each other, both ways."""
        parts, count = [], 0
        for key, rows in self._blocks.items():
            for links in _pairs(self._index(key, len(rows)), limit) if len(rows) > 1 else ():
                parts.append(Links(rows[links.left], rows[links.right], links.distances))
                if (count := count + len(links.left)) > MOST_LINKS:
                    raise ms.LimitError(
                        f"over {MOST_LINKS:,} pairs of rows are within {limit:g}; "
                        "lower max_distance, or split the table with by="
                    )
        return Links.gathered(parts)


def _links(found: ms.Batch, asking: np.ndarray, stored: np.ndarray) -> Links:
    return Links(np.repeat(asking, np.diff(found.offsets)), stored[found.ids], found.distances)


def _pairs(index: ms.Index, limit: float) -> Iterator[Links]:
    if ms.reaches(index.metric.pruning_geometry, "symmetric"):
        yield from (Links(*block) for block in index.pairs(limit).blocks())
        return
    links = _links(index.graph(radius=limit), index.ids, index.ids)
    forth, back = links.left * len(index) + links.right, links.right * len(index) + links.left
    _, ours, theirs = np.intersect1d(forth, back, return_indices=True)
    farther = np.maximum(links.distances[ours], links.distances[theirs])
    mutual = Links(links.left[ours], links.right[ours], farther)
    yield mutual.where(mutual.left < mutual.right)
