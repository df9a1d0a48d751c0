"""The quantized index, for Euclidean distances, angles and inner products in many dimensions.

Where no tree rules out much, the quickest exact search reads every item, in as few bits as will do.
Each is rounded to eight-bit codes, whose integer products with a query bound its distance from both
sides, and only the few items that the bounds leave in doubt are measured. Items are kept in order
of length, so that lengths alone can rule out a whole panel (Teflioudi, Gemulla and Mykytiuk, 2015).
"""

from __future__ import annotations

from typing import Any

import attrs
import numpy as np

import metricspace as ms
from metricspace import costs
from metricspace.algorithms.crowding import crowding
from metricspace.algorithms.quantized.codes import (
    SCALE,
    Tables,
    encode_items,
    grid_lengths,
    grid_of,
    plan_grid,
)
from metricspace.algorithms.quantized.products import PANEL, QUAD
from metricspace.algorithms.quantized.search import search as search_codes
from metricspace.algorithms.quantized.sift import BLOCK, sift
from metricspace.views import Vectors

_MOST_COLUMNS = 1 << 16


@attrs.frozen
class Quantized(ms.Algorithm):
    """Filters by eight-bit codes; the quickest for embeddings, and for inner products."""

    name = "quantized"
    needs = ms.Needs(view=Vectors.name)
    search = search_codes

    def check(self, space: ms.Space) -> None:
        super().check(space)
        if len(space) and Vectors.of(space).p != 2:
            raise ms.GeometryError("quantized serves Euclidean distances, angles and products only")
        if len(space) >= 2**32 or (len(space) and space.rows.shape[1] > _MOST_COLUMNS):
            raise ms.LimitError(
                f"quantized takes fewer than 2**32 items, of up to {_MOST_COLUMNS:,} columns"
            )

    def build(self, space: ms.Space, rng: np.random.Generator) -> Tables:
        view = Vectors.of(space)
        grid = plan_grid(view, space.rows, rng)
        # The likeliest neighbors come first: long rows for a product, and else the central ones.
        lengths = grid_lengths(space, grid)
        ids = np.argsort(-lengths if view.products else lengths, kind="stable").astype(np.uint32)
        return Tables(*grid, *encode_items(space, grid, ids), ids)

    def sift_block(self, tables: Tables) -> int:
        return BLOCK

    def sift(self, tables: Tables, queries: Any, sifting: ms.Sifting) -> np.ndarray:
        return sift(tables, queries, sifting)

    def estimate(self, space: ms.Space, sample: ms.Sample) -> ms.Estimate:
        (size, width), view = space.rows.shape, Vectors.of(space)
        blurred = crowding(space).blurred if len(sample.ids) and not view.products else 0.0
        # A block of queries shares each byte, and some hundreds of items lead the way for a while.
        scan = size * (32 + width / 2) * costs.BYTE + min(size, 500) * costs.JUMP
        return ms.Estimate(
            build_seconds=200 * costs.PYTHON + costs.sorting(size) + 4 * size * width * costs.STEP,
            query_calls=min(size, 2 + 3 * size * blurred),
            query_seconds=costs.PYTHON + 3 * width * costs.STEP + scan,
        )

    def restore(self, saved: ms.SavedTables, space: ms.Space) -> Tables:
        (size, width), count = space.rows.shape, -(-len(space) // PANEL)
        scale = saved.array("facts", np.float64, (4,), (0, np.inf))[SCALE]
        ids = saved.array("ids", np.uint32, (size,), (0, size))
        saved.require(np.bincount(ids, minlength=size).all(), "an item is missing")
        return Tables(
            *grid_of(Vectors.of(space), saved.array("center", np.float64, (width,)), scale),
            panels=saved.array("panels", np.uint8, (count, -(-width // 4), QUAD)),
            terms=saved.array("terms", np.float32, (count, 3, PANEL)),
            lengths=saved.array("lengths", np.float64, (count, 2)),
            ids=ids,
        )
