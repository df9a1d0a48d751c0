"""The KD-tree (Bentley, 1975), for metrics that are a p-norm of coordinates.

No point in a node is nearer to the query than the node's box is.
"""

from __future__ import annotations

import math
from typing import Any

import attrs
import numpy as np

import metricspace as ms
from metricspace import costs
from metricspace.algorithms.copies import group_copies, has_many_copies, restore_copies
from metricspace.algorithms.kdtree.build import build, least_blocks
from metricspace.algorithms.kdtree.order import leaf_order
from metricspace.algorithms.kdtree.pairs import close_pairs
from metricspace.algorithms.kdtree.search import search as search_tree
from metricspace.algorithms.kdtree.tables import (
    BLOCK,
    DEEPEST,
    ERROR,
    FIRST,
    IS_TIGHT,
    RIGHT,
    STOP,
    Tables,
)
from metricspace.kernels import compiled
from metricspace.views import Coordinates, Vectors
from metricspace.views.dense import DIRECTION_ERROR, as_points

_PAIRING_LEAF_SIZE = 32


def _filter_norm(view: Vectors) -> np.ndarray:
    """Return `Tables.norm`, with the tightest of the three quick norms that will do."""
    norm = min(norm for norm in (1.0, 2.0, math.inf) if norm >= view.p)
    return np.array([norm, norm == view.p, DIRECTION_ERROR * view.directions])


def _build(space: ms.Space, view: Vectors, rows: np.ndarray, leaf_size: int) -> Tables:
    points = view.points(rows) if view.directions else rows
    return build(space, points, leaf_size, _filter_norm(view))


@compiled(allocates=False)
def _has_an_outsized_leaf(nodes: np.ndarray, least: int) -> bool:
    """Tell whether a node was left whole because its points are all equal."""
    found = False
    for node in nodes:
        found |= not node[RIGHT] and node[STOP] - node[FIRST] >= 2 * least
    return found


@compiled
def _is_a_tree(nodes: np.ndarray, blocks: int, width: int) -> bool:
    """Tell whether the nodes are a tree of a bounded depth, whose leaves lie within the blocks."""
    depths = np.zeros(len(nodes), np.int64)
    for node in range(len(nodes)):
        axis, left, step, first, stop = nodes[node]
        right = node + np.int64(step)
        if axis >= width or not first <= stop <= blocks or depths[node] >= DEEPEST - 1:
            return False
        if left or step:
            if not left == 1 < step or right >= len(nodes) or depths[node + 1] or depths[right]:
                return False
            depths[node + 1] = depths[right] = depths[node] + 1
    return len(nodes) > 0


@attrs.frozen
class KDTree(ms.Algorithm):
    """Splits points along their axes; the quickest in a few dimensions.

    Parameters
    ----------
    leaf_size
        Leaves hold from this many points, rounded down to a multiple of 16, to twice as many.
    """

    leaf_size: int = attrs.field(default=48, validator=ms.at_least(1))

    name = "kdtree"
    needs = ms.Needs(geometry="metric", view=Coordinates.name)
    search = search_tree
    table_version = 3

    def check(self, space: ms.Space) -> None:
        if not Vectors.has_points(space) or Vectors.of(space).scales is not None:
            super().check(space)
        if len(space) >= 2**32:
            raise ms.LimitError("a kdtree holds fewer than 2**32 points")

    def build(self, space: ms.Space, rng: np.random.Generator) -> Tables:
        rows, view = space.rows, Vectors.of(space)
        if not has_many_copies(rows, rng):
            tables = _build(space, view, rows, self.leaf_size)
            # A sample can miss a few large groups.
            if not _has_an_outsized_leaf(tables.nodes, least_blocks(self.leaf_size)):
                return tables
        firsts, copies = group_copies(rows)
        return _build(space, view, rows[firsts], self.leaf_size)._replace(copies=copies)

    def schedule(self, tables: Tables, queries: Any) -> np.ndarray:
        return leaf_order(tables, as_points(queries, True) if tables.norm[ERROR] else queries)

    def candidate_pairs(
        self, space: ms.Space, radius: float, most: int
    ) -> tuple[np.ndarray, np.ndarray] | None:
        # One tree over all the items, however many an index that was updated has.
        tables = _build(space, Vectors.of(space), space.rows, _PAIRING_LEAF_SIZE)
        return close_pairs(space, tables, radius + float(tables.norm[ERROR]), most)

    def estimate(self, space: ms.Space, sample: ms.Sample) -> ms.Estimate:
        size, width = space.rows.shape
        # The cuts follow the axes, so the tree feels more dimensions than the data has.
        dimension = min(width, width**0.35 * sample.dimension**0.65, 20)
        points = min(size, 0.4 * self.leaf_size * size ** (dimension / 20))
        return ms.Estimate(
            build_seconds=40 * costs.PYTHON + size * math.log2(size) * (3 + width) * costs.STEP,
            # Other norms are filtered loosely.
            query_calls=1 if _filter_norm(Vectors.of(space))[IS_TIGHT] else points / 20,
            query_seconds=8 * costs.JUMP + points * (1.7 + 0.4 * width) * costs.STEP,
        )

    def restore(self, saved: ms.SavedTables, space: ms.Space) -> Tables:
        size, width, real = len(space), len(space.rows[0]), (np.float32, np.float64)
        points = len(saved.array("ids", np.uint32, (None,)))
        copies = restore_copies(saved, points, size)
        blocks = saved.array("blocks", real, (-(-points // BLOCK), width, BLOCK))
        nodes = saved.array("nodes", np.uint32, (None, 5))
        saved.require(_is_a_tree(nodes, len(blocks), width), "the tree is misshapen")
        return Tables(
            blocks=blocks,
            ids=saved.array("ids", np.uint32, (points,), (0, points)),
            nodes=nodes,
            splits=saved.array("splits", blocks.dtype, (len(nodes),)),
            boxes=saved.array("boxes", blocks.dtype, (len(nodes), 2, width)),
            norm=_filter_norm(Vectors.of(space)),
            copies=copies,
        )
