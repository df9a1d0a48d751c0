"""Pairs of rows, and sets of rows that share a label: a block, or the copies of one row."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np


class Links(NamedTuple):
    """Pairs of rows, and their distances."""

    left: np.ndarray
    right: np.ndarray
    distances: np.ndarray

    @classmethod
    def gathered(cls, parts: Iterable[Links]) -> Links:
        """Put links together by left row. Those of one row keep their order."""
        nothing = cls(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0))
        links = cls(*map(np.concatenate, zip(nothing, *parts, strict=True)))
        return links.where(np.argsort(links.left, kind="stable"))

    def where(self, which: np.ndarray) -> Links:
        return Links(self.left[which], self.right[which], self.distances[which])

    def ranks(self) -> np.ndarray:
        """Return each link's place among those of its left row, from 0."""
        return np.arange(len(self.left)) - _run_starts(self.left)

    def with_right_copies(self, copies: Classes, k: int) -> Links:
        """Return each left row's `k` nearest, given those among the first of each row's copies."""
        counts = copies.sizes[self.right]
        if (counts == 1).all():
            return self
        before = np.cumsum(counts) - counts
        nearer = before[_run_starts(self.left, self.distances)] - before[_run_starts(self.left)]
        room = min(k, len(copies.rows)) - np.maximum(nearer, self.ranks())
        which, rows = copies.members(self.right, room.clip(0))
        links = Links(self.left[which], rows, self.distances[which])
        links = links.where(np.lexsort((links.right, links.distances, links.left)))
        return links.where(links.ranks() < k)

    def with_left_copies(self, copies: Classes) -> Links:
        """Give each copy of a left row the same links."""
        which, rows = copies.members(self.left)
        return Links.gathered([Links(rows, self.right[which], self.distances[which])])


class Classes:
    """Rising `rows`, sorted into classes by their `labels`, which are below `count`."""

    def __init__(self, rows: np.ndarray, labels: np.ndarray, count: int) -> None:
        self.rows = rows[np.argsort(labels, kind="stable")]
        self.sizes = np.bincount(labels, minlength=count)
        self.starts = np.cumsum(self.sizes) - self.sizes

    def __getitem__(self, label: int) -> np.ndarray:
        return self.rows[self.starts[label] :][: self.sizes[label]]

    def members(self, labels: np.ndarray, most: Any = None) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows of some classes end to end, after each one's place among `labels`."""
        counts = self.sizes[labels] if most is None else np.minimum(self.sizes[labels], most)
        which = np.repeat(np.arange(len(labels)), counts)
        shifts = self.starts[labels] - (np.cumsum(counts) - counts)
        return which, self.rows[np.arange(len(which)) + shifts[which]]


def _run_starts(*columns: np.ndarray) -> np.ndarray:
    """Return where the run of equal values began that each place is in."""
    starts = np.arange(len(columns[0]))
    starts[1:] *= np.any([column[1:] != column[:-1] for column in columns], axis=0)
    return np.maximum.accumulate(starts)
