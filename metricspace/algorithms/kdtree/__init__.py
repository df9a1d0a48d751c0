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
from metricspace.algorithms.kdtree.build import build
from metricspace.algorithms.kdtree.pairs import close_pairs
from metricspace.algorithms.kdtree.search import leaf_order
from metricspace.algorithms.kdtree.search import search as search_tree
from metricspace.algorithms.kdtree.tables import BLOCK, FLAT, Tables
from metricspace.views import Coordinates, Vectors
from metricspace.views.dense import DIRECTION_ERROR, as_points

_PAIRING_LEAF_SIZE = 32


def _filter_norm(space: ms.Space) -> np.ndarray:
    """Return `Tables.norm`, with the tightest of the three quick norms that will do."""
    view = Vectors.of(space)
    norm = min(norm for norm in (1.0, 2.0, math.inf) if norm >= view.p)
    return np.array([norm, DIRECTION_ERROR * view.directions])


@attrs.frozen
class KDTree(ms.Algorithm):
    """Splits points along their axes; the quickest in a few dimensions.

    Parameters
    ----------
    leaf_size
        Leaves hold from this many points, or 16 if that is more, to twice as many.
    """

    leaf_size: int = attrs.field(default=48, validator=ms.at_least(1))

    name = "kdtree"
    needs = ms.Needs(geometry="metric", view=Coordinates.name)
    search = search_tree

    def check(self, space: ms.Space) -> None:
        if not Vectors.has_points(space) or Vectors.of(space).scales is not None:
            super().check(space)
        if len(space) >= 2**32:
            raise ms.LimitError("a kdtree holds fewer than 2**32 points")

    def build(self, space: ms.Space, rng: np.random.Generator) -> Tables:
        return build(space, self.leaf_size, _filter_norm(space))

    def schedule(self, tables: Tables, queries: Any) -> np.ndarray:
        return leaf_order(tables, as_points(queries, True) if tables.norm[1] else queries)

    def candidate_pairs(
        self, space: ms.Space, radius: float, most: int
    ) -> tuple[np.ndarray, np.ndarray] | None:
        # One tree over all the items, however many an index that was updated has.
        tables = build(space, _PAIRING_LEAF_SIZE, _filter_norm(space))
        return close_pairs(space, tables, radius + float(tables.norm[1]), most)

    def estimate(self, space: ms.Space, sample: ms.Sample) -> ms.Estimate:
        size, width = space.rows.shape
        # The cuts follow the axes, so the tree feels more dimensions than the data has.
        dimension = min(width, math.sqrt(2 * width * sample.dimension), 20)
        points = min(size, 0.4 * self.leaf_size * size ** (dimension / 20))
        return ms.Estimate(
            build_seconds=40 * costs.PYTHON + size * math.log2(size) * (3 + width) * costs.STEP,
            # Other norms are filtered loosely.
            query_calls=1 if _filter_norm(space)[0] == Vectors.of(space).p else points / 20,
            query_seconds=8 * costs.JUMP + points * (1.7 + 0.4 * width) * costs.STEP,
        )

    def restore(self, saved: ms.SavedTables, space: ms.Space) -> Tables:
        size, width, real = len(space), len(space.rows[0]), (np.float32, np.float64)
        blocks = saved.array("blocks", real, (-(-size // BLOCK), width, BLOCK))
        axes = saved.array("axes", np.int32, (None,), (FLAT, width))
        leaves = len(axes)
        saved.require(leaves.bit_count() == 1 and leaves <= len(blocks), "the tree is misshapen")
        return Tables(
            blocks=blocks,
            ids=saved.array("ids", np.uint32, (size,), (0, size)),
            axes=axes,
            splits=saved.array("splits", blocks.dtype, (leaves,)),
            boxes=saved.array("boxes", blocks.dtype, (2 * leaves, 2, width)),
            norm=_filter_norm(space),
        )
