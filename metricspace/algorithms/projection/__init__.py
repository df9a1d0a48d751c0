"""The projection index, for p-norms in middle and high dimensions.

Items are rotated to their principal axes, cut short where the rest adds little, and rounded to
16-bit integers. The distance between two such codes is a lower bound, and vector instructions
compute it for 64 items at once. A shallow tree of boxes over the leading axes rules out whole
leaves (Sproull, 1991), and a leaf is given up once all its partial sums are out of reach (Bei and
Gray, 1985). Where that rules out little, a batch is compared with all the leaves in blocks.
"""

from __future__ import annotations

import math
from typing import Any

import attrs
import numpy as np

import metricspace as ms
from metricspace import costs
from metricspace.algorithms.crowding import crowding
from metricspace.algorithms.projection.build import build
from metricspace.algorithms.projection.grid import blurred_share
from metricspace.algorithms.projection.search import home_leaves
from metricspace.algorithms.projection.search import search as search_codes
from metricspace.algorithms.projection.sift import BLOCK, sift
from metricspace.algorithms.projection.tables import (
    CACHE_BYTES,
    DIRECTIONS,
    LONGEST,
    MOST_AXES,
    NORM,
    PAIR,
    SIFTS,
    STAGE,
    Tables,
    longest_square,
    panels_for,
)
from metricspace.algorithms.projection.timings import rotation_seconds, scan_seconds, tree_seconds
from metricspace.views import ScaledCoordinates, Vectors
from metricspace.views.dense import as_points

_MOST_COLUMNS = 1 << 16
_FEW_COLUMNS = 16


@attrs.frozen
class Projection(ms.Algorithm):
    """Filters by short integer codes; the quickest for vectors that vary along tens of axes."""

    name = "projection"
    needs = ms.Needs(geometry="metric", view=ScaledCoordinates.name)
    search = search_codes

    def check(self, space: ms.Space) -> None:
        if not Vectors.has_points(space):
            super().check(space)
        if len(space) >= 2**32 or (len(space) and space.rows.shape[1] > _MOST_COLUMNS):
            raise ms.LimitError(
                f"projection takes fewer than 2**32 items, of up to {_MOST_COLUMNS:,} columns"
            )

    def build(self, space: ms.Space, rng: np.random.Generator) -> Tables:
        return build(space, rng)

    def schedule(self, tables: Tables, queries: Any) -> np.ndarray | None:
        if tables.leaves.nbytes <= CACHE_BYTES:
            return None
        points = as_points(queries, bool(tables.facts[DIRECTIONS]))
        return np.argsort(home_leaves(tables, points), kind="stable")

    def sift_block(self, tables: Tables) -> int:
        return BLOCK if tables.facts[SIFTS] else 0

    def sift(self, tables: Tables, queries: Any, sifting: ms.Sifting) -> np.ndarray:
        return sift(tables, queries, sifting)

    def estimate(self, space: ms.Space, sample: ms.Sample) -> ms.Estimate:
        (size, width), p = space.rows.shape, Vectors.of(space).p
        rotation = rotation_seconds(space, p)
        encoding = width * (
            2.5 * costs.STEP + 4 * costs.BYTE * min(width, MOST_AXES) * bool(rotation)
        )
        # The tree reaches more codes with each dimension, until comparing all in blocks is quicker.
        reached = min(size, 14 * size**0.37 * 1.24 ** min(width, sample.dimension / 1.4, 60))
        read = min(width, 64) if rotation else width
        if p == 2 and width > _FEW_COLUMNS and len(sample.ids):
            # The dimension misses both clusters, which help, and widely spread lengths, which hurt.
            found = crowding(space)
            reached = min(reached, 2 * found.near_ties * size)
            reached, read = (size, width) if found.is_crowded else (reached, read)
        by_tree = tree_seconds(reached, read)
        # Codes bound other norms more loosely, and ever more so in many dimensions.
        calls = 2 if p in (1, 2, math.inf) else 2 + reached / 20
        # Items that the codes cannot tell apart are each fetched, at the cost of a few calls.
        calls += 3 * size * blurred_share(sample.distances, width)
        return ms.Estimate(
            build_seconds=400 * costs.PYTHON
            + rotation
            + size * (16 * costs.JUMP + 8 * width * costs.STEP),
            query_calls=min(size, calls),
            query_seconds=32 * costs.JUMP + encoding + min(by_tree, scan_seconds(size, width)),
        )

    def restore(self, saved: ms.SavedTables, space: ms.Space) -> Tables:
        size, width = len(space), len(space.rows[0])

        def panels(name: str, *shape: int | None) -> np.ndarray:
            return saved.array(name, np.int16, (*shape, PAIR))

        leaves, groups = panels("leaves", panels_for(size), None), panels_for(panels_for(size))
        basis = panels("basis", None, -(-width // 2))
        columns = saved.array("columns", np.uint32, (None,), (0, width))
        length = 2 * (leaves.shape[1] - 1)
        fits = len(columns) <= length and len(basis) <= panels_for(length)
        saved.require(length > 0 and fits, "the codes do not fit the leaves")
        facts = saved.array("facts", np.float64, (None,))
        saved.require(len(facts) >= DIRECTIONS, "the grid is incomplete")
        facts = np.r_[facts[:DIRECTIONS], Vectors.of(space).directions, 0]
        ids = saved.array("ids", np.uint32, (size,), (0, size))
        saved.require(facts[NORM] in (1, 2, math.inf) and (facts >= 0).all(), "the grid is invalid")
        saved.require(np.bincount(ids, minlength=size).all(), "an item is missing")
        facts[LONGEST] = longest_square(leaves)
        return Tables(
            facts=facts,
            center=saved.array("center", np.float64, (width,)),
            gains=saved.array("gains", np.float64, (width,)),
            columns=columns,
            basis=basis,
            leaves=leaves,
            ids=ids,
            boxes=panels("boxes", groups + panels_for(groups), 2, STAGE),
        )
