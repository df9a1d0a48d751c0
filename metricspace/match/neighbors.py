"""`Finder`: searches the right table for the left table's rows, within blocks of equal `by`."""

from __future__ import annotations

import copy
import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

import metricspace as ms
from metricspace.match.links import Classes, Links
from metricspace.match.ranges import Ranges, links_of, nearest_in, paired
from metricspace.match.sides import Side, block_numbers

MOST_LINKS = 10_000_000
_PAIRS_WORTH_AN_INDEX = 2000
_ROWS_AT_ONCE = 50_000


class Finder:
    """Searches the rows that are not blank, and of equal ones only the first.

    With `right` the same as `left`, a row is never its own neighbor. Small blocks are scanned all
    together, and each other block gets an index when it is first needed.

    Attributes
    ----------
    left_rows, right_rows
        The rows that are searched for, and among.
    left_copies, right_copies
        The rows that each of those stands for.
    """

    def __init__(self, left: Side, right: Side, metric: ms.Metric) -> None:
        self.left, self.right = left, right
        self.left_copies, self.right_copies = left.copies(metric), right.copies(metric)
        self.left_rows = np.flatnonzero(self.left_copies.sizes)
        self.right_rows = np.flatnonzero(self.right_copies.sizes)
        self._queries = left.items(metric)
        self._items = self._queries if right is left else right.items(metric)
        self._left_blocks, self._right_blocks = block_numbers(left, right)
        self._block_count = max(self._left_blocks.max(), self._right_blocks.max()) + 1
        self._stored = self._in_blocks(self.right_rows, self._right_blocks)
        self._asking = self._in_blocks(self.left_rows, self._left_blocks).sizes
        self._is_small = self._asking * self._stored.sizes < _PAIRS_WORTH_AN_INDEX
        self._indexes: dict[tuple[int, bool], ms.Index] = {}
        self.metric = metric
        known = self.right_rows if right is left else np.sort(self.right_copies.rows)
        if len(known) and metric.fit is not None:
            # Distances must mean the same in every block.
            with self._items.at(known) as items:
                self.metric = _fitted(metric, items)

    def _in_blocks(self, rows: np.ndarray, blocks: np.ndarray) -> Classes:
        return Classes(rows, blocks[rows], self._block_count)

    def _index(self, block: int, rows: np.ndarray) -> ms.Index:
        """Return the index of a block's `rows`, which are its first copies or all."""
        key = block, len(rows) == self._stored.sizes[block]
        if key not in self._indexes:
            with self._items.at(rows) as items:
                queries = int(self._asking[block])
                self._indexes[key] = ms.Index(items, self.metric, expected_queries=queries)
        return self._indexes[key]

    def nearest(self, rows: np.ndarray, k: int, limit: float | None = None) -> Links:
        """Return the `k` nearest of `right_rows` for some left rows."""
        is_own, blocks = self.right is self.left, self._left_blocks[rows]
        is_small = self._is_small[blocks]
        parts = list(self._scanned(rows[is_small], k + is_own, limit))
        asking = self._in_blocks(rows[~is_small], self._left_blocks)
        for block in np.flatnonzero(asking.sizes).tolist():
            index = self._index(block, stored := self._stored[block])
            with self._queries.at(asking[block]) as queries:
                found = index.nearest_batch(queries, k + is_own, max_distance=limit)
            parts.append(links_of(found, asking[block], stored))
        links = Links.gathered(parts)
        links = links.where((links.distances < np.inf) & ~(is_own & (links.left == links.right)))
        return links.where(links.ranks() < k) if is_own else links

    def drawn(self, rows: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
        """Draw `count` of `right_rows` from each left row's block; the rest avoid the first."""
        blocks = self._left_blocks[rows]
        sizes = self._stored.sizes[blocks]
        shifts = rng.integers(1, sizes.clip(2), (count, len(rows)))
        shifts[0] = 0
        return self._stored.rows[
            self._stored.starts[blocks] + (rng.integers(sizes) + shifts) % sizes
        ]

    def in_place_of(self, rows: np.ndarray, left: Side) -> Finder:
        """Return a finder for another left table, whose rows lie in the blocks of these."""
        other = copy.copy(self)
        other.left, other._queries = left, left.items(self.metric)
        other._left_blocks = self._left_blocks[rows]
        return other

    def nearest_free(self, row: int, k: int, limit: float | None, free: np.ndarray) -> Links:
        """Return a left row's `k` nearest among the right rows that are `free`, copies included."""
        block, asking = self._left_blocks[row], np.array([row])
        index = self._index(block, stored := self._stored_with_copies[block])
        where = free if len(free) == len(stored) else free[stored]
        with self._queries.at(asking) as queries:
            found = index.nearest_batch(queries, k, max_distance=limit, where=where)
        return links_of(found, asking, stored).where(found.distances < np.inf)

    @functools.cached_property
    def _stored_with_copies(self) -> Classes:
        return self._in_blocks(np.sort(self.right_copies.rows), self._right_blocks)

    def _scanned(
        self, rows: np.ndarray, k: int, limit: float | None, later_only: bool = False
    ) -> Iterator[Links]:
        """Measure left rows against all of their blocks, or only the later rows there."""
        rows = self._in_blocks(rows, self._left_blocks).rows
        rows = rows[self._stored.sizes[self._left_blocks[rows]] > 0]
        for first in range(0, len(rows), _ROWS_AT_ONCE):
            asking = rows[first : first + _ROWS_AT_ONCE]
            blocks, places = np.unique(self._left_blocks[asking], return_inverse=True)
            sizes, stored = self._stored.sizes[blocks], self._stored.members(blocks)[1]
            stops = np.cumsum(sizes)[places]
            starts = stops - sizes[places]
            if later_only:
                order = np.argsort(stored)
                starts = order[np.searchsorted(stored, asking, sorter=order)] + 1
            sides = self._queries, asking, self._items, stored
            yield nearest_in(Ranges(starts, stops), self.metric, *sides, k, limit)

    def pairs(self, limit: float) -> Links:
        """Return each two rows of one table that are within `limit` of each other, both ways."""
        is_symmetric = ms.reaches(self.metric.pruning_geometry, "symmetric")
        parts, count = [], 0
        for links in self._within(limit, is_symmetric):
            parts.append(links)
            if (count := count + len(links.left)) > MOST_LINKS * (1 if is_symmetric else 2):
                raise ms.LimitError(
                    f"over {MOST_LINKS:,} pairs of rows are within {limit:g}; "
                    "lower max_distance, or split the table with by="
                )
        links = Links.gathered(parts)
        return links if is_symmetric else _mutual(links, self.left.size)

    def _within(self, limit: float, one_way: bool) -> Iterator[Links]:
        small = self.left_rows[self._is_small[self._left_blocks[self.left_rows]]]
        yield from self._scanned(small, self.left.size, limit, one_way)
        for block in np.flatnonzero(~self._is_small).tolist():
            index = self._index(block, rows := self._stored[block])
            if one_way:
                for firsts, seconds, distances in index.pairs(limit).blocks():
                    yield Links(rows[firsts], rows[seconds], distances)
            else:
                yield links_of(index.graph(radius=limit), rows, rows)

    def matches_itself(self, rows: np.ndarray, limit: float) -> np.ndarray:
        """Return the `rows` that are within `limit` of a copy; one with blanks may not be."""
        return paired(self.metric, self._queries, rows, self._items, rows, limit).left


def _fitted(metric: ms.Metric, given: Any) -> ms.Metric:
    items = ms.as_collection(given, "items", own=False, fields=metric.kind == "record")
    try:
        return metric.fitted(items)
    except ms.BadItem as bad:
        raise bad.named(f"item {bad.position}", items[bad.position]) from None


def _mutual(links: Links, size: int) -> Links:
    """Return the pairs that are linked both ways, at the farther of their two distances."""
    forth, back = links.left * size + links.right, links.right * size + links.left
    _, ours, theirs = np.intersect1d(forth, back, return_indices=True)
    farther = np.maximum(links.distances[ours], links.distances[theirs])
    mutual = Links(links.left[ours], links.right[ours], farther)
    return mutual.where(mutual.left < mutual.right)
