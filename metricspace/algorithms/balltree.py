"""The ball tree (Omohundro, 1989), centered on real items so that it serves any metric.

The tree is implicit in `order`. A node is a run of it: the center first, then two halves of the
others. No item is nearer to the query than ``d(query, center) - radius``. A node also knows how
near to and far from its parent's center its items are, which often rules it out before its own
center is measured, and a leaf knows each item's distance from its center.

To build a node, two poles far apart are found. The center is the item most nearly between them, and
the others are halved by which pole they lean to. Halving by rank keeps the depth logarithmic,
however many distances are equal.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import attrs
import numpy as np

import metricspace as ms
from metricspace import costs
from metricspace.algorithms import forecasts
from metricspace.kernels import compiled, stack
from metricspace.probe import Probe, excludes, gap, offer, shell_gap, visit

_DEEPEST = 64


class Tables(NamedTuple):
    """Each but `leaf_size` has an entry for each node, at the place where its run starts.

    At a leaf's other places, `radii` holds that item's distance from the leaf's center.
    """

    order: np.ndarray
    radii: np.ndarray
    low: np.ndarray
    high: np.ndarray
    least_id: np.ndarray
    leaf_size: np.ndarray


@compiled
def search(tables: Tables, probe: Probe) -> None:
    order, radii, low, high, least_id, (leaf_size,) = tables
    starts, stops = stack(_DEEPEST, np.int64), stack(_DEEPEST, np.int64)
    distances, bounds = stack(_DEEPEST, np.float64), stack(_DEEPEST, np.float64)
    starts[0], stops[0], distances[0], bounds[0] = 0, len(order), visit(probe, order[0]), 0.0
    waiting = 1
    while waiting:
        waiting -= 1
        start, stop, distance = starts[waiting], stops[waiting], distances[waiting]
        bound = max(bounds[waiting], shell_gap(probe, distance, 0.0, radii[start]))
        if excludes(probe, bound, least_id[start]):
            continue
        if stop - start <= leaf_size or radii[start] == 0.0:
            for place in range(start + 1, stop):
                item_bound = max(bound, gap(probe, distance, radii[place]))
                if not excludes(probe, item_bound, order[place]):
                    offer(probe, order[place])
            continue
        siblings, middle = waiting, (start + stop + 2) // 2
        for child, end in ((start + 1, middle), (middle, stop)):
            if child == end:
                continue
            child_bound = max(bound, shell_gap(probe, distance, low[child], high[child]))
            if excludes(probe, child_bound, least_id[child]):
                continue
            to_center, top = visit(probe, order[child]), waiting
            # The child with the nearer center goes on top.
            if top > siblings and distances[siblings] <= to_center:
                starts[top], stops[top] = starts[siblings], stops[siblings]
                distances[top], bounds[top] = distances[siblings], bounds[siblings]
                top = siblings
            starts[top], stops[top] = child, end
            distances[top], bounds[top] = to_center, child_bound
            waiting += 1


def _distances_from(space: ms.Space, members: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """Measure from the member in the `chosen` column of each row to the rest of that row."""
    sources = np.take_along_axis(members, chosen[:, None], axis=1)
    others = members != sources
    distances = np.zeros(members.shape)
    distances[others] = space.distances(sources, members[others].reshape(len(members), -1)).ravel()
    return distances


def _arrange(space: ms.Space, tables: Tables, starts: np.ndarray, size: int) -> np.ndarray:
    """Center the nodes of one size and sort their items, noting their distances in `radii`.

    Returns those distances, a row for each node.
    """
    places = starts[:, None] + np.arange(size)
    members = tables.order[places]
    centers, leaning = np.zeros(len(starts), np.int64), np.zeros(members.shape)
    if size > 2:
        # The item farthest from the parent's center is near an edge.
        to_first = _distances_from(space, members, tables.radii[places].argmax(axis=1))
        to_second = _distances_from(space, members, to_first.argmax(axis=1))
        centers = np.maximum(to_first, to_second).argmin(axis=1)
        np.subtract(to_first, to_second, out=leaning, where=to_first != to_second)
    to_center = _distances_from(space, members, centers)
    is_other = np.arange(size) != centers[:, None]
    ranks = np.lexsort((leaning, is_other), axis=1)
    to_center = np.take_along_axis(to_center, ranks, axis=1)
    tables.order[places] = np.take_along_axis(members, ranks, axis=1)
    tables.radii[places] = to_center
    tables.radii[starts], tables.least_id[starts] = to_center.max(axis=1), members.min(axis=1)
    return to_center


@attrs.frozen
class BallTree(ms.Algorithm):
    """Nests the items in balls around real items; for any metric.

    Parameters
    ----------
    leaf_size
        The most items in a leaf, unless they are all equal. Larger leaves take fewer calls to
        build and more to search.
    """

    leaf_size: int = attrs.field(default=16, validator=ms.at_least(1))

    name = "balltree"
    needs = ms.Needs(geometry="metric")
    search = search

    def build(self, space: ms.Space, rng: np.random.Generator) -> Tables:
        count = len(space)
        radii, low, high = np.zeros((3, count))
        least_id, leaf_size = np.zeros(count, np.int64), np.array([min(self.leaf_size, count)])
        tables = Tables(np.arange(count), radii, low, high, least_id, leaf_size)
        radii[rng.integers(count)] = 1.0  # The root has no parent, so its first pole is random.
        # A level's nodes have at most two sizes, and those of one size are built as one matrix.
        pending = {count: [np.array([0])]}
        while pending:
            size = max(pending)
            starts = np.concatenate(pending.pop(size))
            to_center = _arrange(space, tables, starts, size)
            splits = (radii[starts] > 0) & (size > self.leaf_size)
            for first, end in ((1, size // 2 + 1), (size // 2 + 1, size)):
                if first < end and splits.any():
                    children, half = starts[splits] + first, to_center[splits, first:end]
                    low[children], high[children] = half.min(axis=1), half.max(axis=1)
                    pending.setdefault(end - first, []).append(children)
        return tables

    def estimate(self, space: ms.Space, sample: ms.Sample) -> ms.Estimate:
        size = len(space)
        levels = 1 + max(math.log2(size / min(self.leaf_size, size)), 0)
        calls = forecasts.tree_calls(space, sample, descent=3, miss=2)
        return ms.Estimate(
            build_calls=3 * (size - 1) * levels,
            query_calls=calls,
            build_seconds=levels * (400 * costs.PYTHON + 16 * costs.JUMP * size),
            query_seconds=2.5 * costs.JUMP * calls,
        )

    def restore(self, saved: ms.SavedTables, space: ms.Space) -> Tables:
        shape, ids = (len(space),), (0, len(space))
        return Tables(
            order=saved.array("order", np.int64, shape, ids),
            radii=saved.array("radii", np.float64, shape),
            low=saved.array("low", np.float64, shape),
            high=saved.array("high", np.float64, shape),
            least_id=saved.array("least_id", np.int64, shape, ids),
            leaf_size=saved.array("leaf_size", np.int64, (1,), (1, len(space) + 1)),
        )
