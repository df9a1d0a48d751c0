"""Orchard's algorithm (Orchard, 1991), plain and with mark bits, for any metric.

Each item has a list of all the others, nearest first. A search starts at a random candidate ``c``
and walks its list. An item nearer to the query becomes the candidate, and the walk starts again on
its list. The walk ends before an item ``s`` with ``d(c, s) > d(c, query) + r``, where ``r`` is the
search radius: by the triangle inequality, it and all after it are too far.

Drawing each query's own start takes one call. One start for all queries would save it, but the
cost of every search would then hang on where that item happens to lie.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import attrs
import numpy as np

import metricspace as ms
from metricspace import costs
from metricspace.algorithms import forecasts
from metricspace.algorithms.pairwise import (
    PairwiseAlgorithm,
    code_of,
    interval,
    pair_count,
    row_blocks,
)
from metricspace.algorithms.starts import draw_multiplier, random_place
from metricspace.kernels import compiled
from metricspace.probe import Probe, eligible, excludes, shell_gap, visit


class Tables(NamedTuple):
    """The two of `Pairwise`, each item's list (of ids alone), and what picks the starts."""

    codes: np.ndarray
    header: np.ndarray
    lists: np.ndarray
    multiplier: np.ndarray


@compiled
def _walk(tables: Tables, probe: Probe, marks: np.ndarray) -> None:
    """Search, skipping the items that are set in `marks`. If that is empty, none is ever set."""
    codes, (size, first, dropped), lists, (multiplier,) = tables
    nearest, marking, place = visit(probe, first), len(marks) > 0, 0
    candidate = random_place(nearest, multiplier, size)
    if candidate != first:
        nearest = visit(probe, candidate)
    if marking:
        marks[first] = marks[candidate] = True
    while place < size - 1:
        id = np.int64(lists[candidate, place])
        place += 1
        if marking and marks[id]:
            continue
        apart, _ = interval(code_of(codes, candidate, id), dropped)
        bound = shell_gap(probe, nearest, apart, np.inf)
        if excludes(probe, bound, 0):
            return
        if excludes(probe, bound, id) or not eligible(probe, id):
            continue
        if marking:
            marks[id] = True
        distance = visit(probe, id)
        if distance < nearest:
            candidate, nearest, place = id, distance, 0


@compiled
def search(tables: Tables, probe: Probe) -> None:
    _walk(tables, probe, np.zeros(0, np.bool_))


@compiled
def search_with_marks(tables: Tables, probe: Probe) -> None:
    _walk(tables, probe, np.zeros(len(tables.lists), np.bool_))


@compiled
def _fill_sort_keys(codes: np.ndarray, rows: np.ndarray, keys: np.ndarray) -> None:
    """Make a key for each other item of each row: its distance above its id."""
    for number in range(len(rows)):
        for place in range(keys.shape[1]):
            other = place + (place >= rows[number])
            keys[number, place] = code_of(codes, rows[number], other) << 32 | other


def _id_type(size: int) -> np.dtype:
    return np.dtype(np.uint16 if size <= 1 << 16 else np.uint32)


@attrs.frozen
class Orchard(PairwiseAlgorithm):
    """Walks from item to nearer item along sorted lists of all the others; for small sets.

    It may measure an item more than once in a query.

    Parameters
    ----------
    max_bytes
        Refuse to build larger tables. They take ``4 * n**2`` bytes, so the default of 1 GB allows
        about 15,800 items.
    """

    name = "orchard"
    search = search
    _calls_each_step = 2.5

    def table_bytes(self, size: int) -> int:
        return (4 + 2 * _id_type(size).itemsize) * pair_count(size)

    def build(self, space: ms.Space, rng: np.random.Generator) -> Tables:
        size, pairs = len(space), self.measure_pairs(space, rng)
        lists = np.empty((size, size - 1), _id_type(size))
        for rows in row_blocks(size):
            keys = np.empty((len(rows), size - 1), np.int64)
            _fill_sort_keys(pairs.codes, rows, keys)
            keys.sort()
            lists[rows] = keys  # The narrow dtype keeps the id and drops the distance.
        return Tables(*pairs, lists, np.array([draw_multiplier(rng)]))

    def estimate(self, space: ms.Space, sample: ms.Sample) -> ms.Estimate:
        size, pairs = len(space), pair_count(len(space))
        walk = self._calls_each_step * math.sqrt(size)
        calls = forecasts.query_calls(
            space, sample, 12, walk, forecasts.hard_items(space, sample) / 5
        )
        return ms.Estimate(
            build_calls=pairs,
            query_calls=calls,
            build_seconds=100 * costs.PYTHON + 3 * costs.JUMP * pairs,
            query_seconds=3 * costs.JUMP * calls,
        )

    def restore(self, saved: ms.SavedTables, space: ms.Space) -> Tables:
        size = len(space)
        lists = saved.array("lists", _id_type(size), (size, size - 1), (0, size))
        # The table of pairs has no entry for an item and itself.
        others = all((lists[rows] != rows[:, None]).all() for rows in row_blocks(size))
        saved.require(others, "an item is in its own list")
        multiplier = saved.array("multiplier", np.int64, (1,))
        return Tables(*self.restore_pairs(saved, space), lists, multiplier)


@attrs.frozen
class MarkedOrchard(Orchard):
    """Orchard's algorithm with mark bits, so that a query measures no item twice.

    Parameters
    ----------
    max_bytes
        As for `Orchard`.
    """

    name = "orchard-marked"
    search = search_with_marks
    _calls_each_step = 1.6
