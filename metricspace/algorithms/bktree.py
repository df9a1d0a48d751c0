"""The BK-tree (Burkhard and Keller, 1973), for metrics whose distances are whole numbers.

A node is an item, and each of its children holds the items at one distance from it, the child's
*edge*. None of them is nearer to the query than ``abs(d(query, node) - edge)``. Nodes are numbered
level by level, a node's children are next to each other in order of edge, and a node is the item
with the least id in its subtree.

Two rules keep the depth logarithmic where the textbook tree becomes a chain. Duplicates of a node
are leaves of it, and a child that would hold most of its parent's items is split into two with the
same edge.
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
from metricspace.probe import Probe, excludes, gap, offer, visit

_LARGEST_SHARE = 0.75
_NEVER_SPLIT = 8
_DEEPEST = 128  # Enough for 10**15 items, given the two above.


class Tables(NamedTuple):
    """The children of a node are those from ``children[node]`` up to ``children[node + 1]``."""

    items: np.ndarray
    edges: np.ndarray
    children: np.ndarray


@compiled
def search(tables: Tables, probe: Probe) -> None:
    items, edges, children = tables
    # For each node on the path, two cursors move outward from the query's distance to it.
    nodes = stack(_DEEPEST, np.int64)
    lowers, uppers = stack(_DEEPEST, np.int64), stack(_DEEPEST, np.int64)
    distances, bounds = stack(_DEEPEST, np.float64), stack(_DEEPEST, np.float64)
    depth, node, bound = -1, 0, 0.0
    while True:
        first, end = children[node], children[node + 1]
        if excludes(probe, bound, items[node]):
            pass
        elif first == end:
            offer(probe, items[node])
        else:
            depth += 1
            distance = visit(probe, items[node])
            upper = first + np.searchsorted(edges[first:end], distance, side="right")
            nodes[depth], distances[depth], bounds[depth] = node, distance, bound
            lowers[depth], uppers[depth] = upper - 1, upper

        while depth >= 0:
            parent, lower, upper = nodes[depth], lowers[depth], uppers[depth]
            has_lower, has_upper = lower >= children[parent], upper < children[parent + 1]
            if has_lower or has_upper:
                below = gap(probe, distances[depth], edges[lower]) if has_lower else np.inf
                above = gap(probe, distances[depth], edges[upper]) if has_upper else np.inf
                if has_lower and below <= above:
                    node, lowers[depth] = lower, lower - 1
                else:
                    node, uppers[depth] = upper, upper + 1
                bound = max(bounds[depth], min(below, above))
                if not excludes(probe, bound, items[parent]):
                    break
            depth -= 1
        if depth < 0:
            return


def _first_of_each_child(parents: np.ndarray, distances: np.ndarray) -> np.ndarray:
    """Mark where each child's items begin, among items sorted by parent and distance from it."""
    begins = distances == 0
    begins[0] = True
    begins[1:] |= (parents[1:] != parents[:-1]) | (distances[1:] != distances[:-1])
    starts = np.flatnonzero(begins)
    sizes = np.diff(starts, append=len(begins))
    most = np.maximum(_LARGEST_SHARE * np.bincount(parents)[parents[starts]], _NEVER_SPLIT)
    begins[(starts + sizes // 2)[sizes > most]] = True
    return begins


@attrs.frozen
class BKTree(ms.Algorithm):
    """Groups the items by their exact distance from each node; for whole-number metrics."""

    name = "bktree"
    needs = ms.Needs(geometry="metric", integer=True)
    search = search

    def build(self, space: ms.Space, rng: np.random.Generator) -> Tables:
        levels, edges, child_counts = [np.array([0])], [np.zeros(1)], []
        unplaced, parents = np.arange(1, len(space)), np.zeros(len(space) - 1, np.int64)
        while len(unplaced):
            distances = space.distances(levels[-1][parents], unplaced)
            # A search meets duplicates from the right, and the least ids should come first.
            ties = np.where(distances == 0, -unplaced, unplaced)
            ranks = np.lexsort((ties, distances, parents))
            unplaced, parents, distances = unplaced[ranks], parents[ranks], distances[ranks]
            begins = _first_of_each_child(parents, distances)
            child_counts.append(np.bincount(parents[begins], minlength=len(levels[-1])))
            levels.append(unplaced[begins])
            edges.append(distances[begins])
            unplaced, parents = unplaced[~begins], np.cumsum(begins)[~begins] - 1
        children = np.cumsum(np.concatenate([[1], *child_counts, np.zeros_like(levels[-1])]))
        return Tables(np.concatenate(levels), np.concatenate(edges), children)

    def estimate(self, space: ms.Space, sample: ms.Sample) -> ms.Estimate:
        size = len(space)
        depth = 1 + math.log(size, 5)
        calls = forecasts.tree_calls(space, sample, descent=2, miss=0.7)
        return ms.Estimate(
            build_calls=(size - 1) * depth,
            query_calls=calls,
            build_seconds=depth * (100 * costs.PYTHON + 3 * costs.sorting(size)),
            query_seconds=3 * costs.JUMP * calls,
        )

    def restore(self, saved: ms.SavedTables, space: ms.Space) -> Tables:
        size = len(space)
        children = saved.array("children", np.int64, (size + 1,), (1, size + 1))
        level_start = 0
        for _ in range(_DEEPEST):
            level_start = children[level_start]
        is_shallow_tree = level_start == size and (np.diff(children) >= 0).all()
        saved.require(is_shallow_tree, "the tree is misshapen")
        items = saved.array("items", np.int64, (size,), (0, size))
        return Tables(items, saved.array("edges", np.float64, (size,)), children)
