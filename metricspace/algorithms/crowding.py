"""How near a sample of dense rows lie to each other, for the estimates of the indexes of codes.

The planner's sample is too small to hold near neighbors. This one costs no call.
"""

from __future__ import annotations

import weakref
from typing import NamedTuple

import numpy as np

import metricspace as ms
from metricspace.kernels import compiled
from metricspace.views import Vectors

_ITEMS, _QUERIES = 256, 16
_CROWD = 1.3
_CROWDED = 0.2
"""A smaller share of near ties says more about the sample's size than about the items."""


class Crowding(NamedTuple):
    """Shares of the items, for a typical query."""

    near_ties: float
    """Those not much farther than the nearest, which no tree rules out."""
    blurred: float
    """Those that differ from it by less than eight-bit codes can tell."""

    @property
    def is_crowded(self) -> bool:
        return self.near_ties > _CROWDED


_KNOWN: weakref.WeakKeyDictionary[ms.Space, Crowding] = weakref.WeakKeyDictionary()


@compiled(fastmath={"reassoc"})
def _squares(queries: np.ndarray, items: np.ndarray) -> np.ndarray:
    squares = np.empty((len(queries), len(items)))
    for item in range(len(items)):
        for query in range(len(queries)):
            total = 0.0
            for column in range(items.shape[1]):
                total += (queries[query, column] - items[item, column]) ** 2
            squares[query, item] = total
    return squares


def unavoidable_items(space: ms.Space, sample: ms.Sample) -> float:
    """Return how many items any tree must measure for a query, as far as dense rows show it.

    Rows of widely spread lengths pass for a line, yet a query is equally far from all shorter ones.
    """
    if not len(sample.ids) or not Vectors.has_points(space) or Vectors.of(space).p != 2:
        return 0.0
    found = crowding(space)
    return len(space) * found.near_ties * found.is_crowded


def crowding(space: ms.Space) -> Crowding:
    """Measure the Euclidean distances from a few of the rows to a few more, once for a space."""
    if space not in _KNOWN:
        _KNOWN[space] = _measure(space)
    return _KNOWN[space]


def _measure(space: ms.Space) -> Crowding:
    view, rows = Vectors.of(space), space.rows
    chosen = np.random.default_rng(0).choice(len(rows), min(_ITEMS, len(rows)), replace=False)
    points = view.points(rows[chosen])
    if view.scales is not None:
        points *= view.scales
    center = np.sort(points[: 2 * _QUERIES], axis=0)[min(_QUERIES, len(points) // 2)]
    squares = _squares(np.vstack([center, points[:_QUERIES]]), points)
    lengths, squares = np.sqrt(squares[0]), squares[1:]
    squares[squares == 0] = np.inf  # Copies are no guide to what a query needs.
    with np.errstate(all="ignore"):
        near_ties = squares <= _CROWD**2 * squares.min(axis=1, keepdims=True)
        blurred = squares < 0.06 * np.outer(lengths[:_QUERIES], lengths)
    return Crowding(float(near_ties.mean()), float(blurred.mean()))
