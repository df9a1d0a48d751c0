"""The quantized index, for Euclidean distances, angles and inner products in many dimensions.

Where no tree rules out much, the quickest exact search reads every item, in as few bits as will do.
Each is rounded to eight-bit codes, whose integer products with a query bound its distance from both
sides, and only the few items that the bounds leave in doubt are measured. Items are kept in order
of length, so that lengths alone can rule out a whole panel (Teflioudi, Gemulla and Mykytiuk, 2015).
Where many are equal, each is held and measured once.
"""

from __future__ import annotations

from typing import Any

import attrs
import numpy as np

import metricspace as ms
from metricspace import costs
from metricspace.algorithms.copies import restore_copies
from metricspace.algorithms.crowding import crowding
from metricspace.algorithms.quantized import codes
from metricspace.algorithms.quantized.codes import BITS, SCALE, SHARE, Tables
from metricspace.algorithms.quantized.products import PANEL, QUAD, panel_rows
from metricspace.algorithms.quantized.search import search_by, sift_by
from metricspace.algorithms.quantized.shortlist import scan_all
from metricspace.views import Vectors

_MOST_COLUMNS = 1 << 16
_BLOCK = 96
_sift = sift_by(scan_all)


@attrs.frozen
class Quantized(ms.Algorithm):
    """Filters by eight-bit codes; the quickest for embeddings, and for inner products."""

    name = "quantized"
    needs = ms.Needs(view=Vectors.name)
    search = search_by(scan_all)
    table_version = 2

    def check(self, space: ms.Space) -> None:
        super().check(space)
        if len(space) and Vectors.of(space).p != 2:
            raise ms.GeometryError(
                f"{self.name} serves Euclidean distances, angles and products only"
            )
        if len(space) >= 2**32 or (len(space) and space.rows.shape[1] > _MOST_COLUMNS):
            raise ms.LimitError(
                f"{self.name} takes fewer than 2**32 items, of up to {_MOST_COLUMNS:,} columns"
            )

    def build(self, space: ms.Space, rng: np.random.Generator) -> Tables:
        return codes.exact_tables(space, *codes.distinct_rows(space, rng), rng)

    def sift_block(self, tables: Tables) -> int:
        return _BLOCK

    def sift(self, tables: Tables, queries: Any, sifting: ms.Sifting) -> np.ndarray:
        return _sift(tables, queries, sifting)

    def estimate(self, space: ms.Space, sample: ms.Sample) -> ms.Estimate | None:
        (size, width), view = space.rows.shape, Vectors.of(space)
        blurred = crowding(space).blurred if len(sample.ids) and not view.products else 0.0
        # A block of queries shares each byte, and some hundreds of items lead the way for a while.
        scan = size * (18 + width / 3) * costs.BYTE + min(size, 500) * costs.STEP
        return ms.Estimate(
            build_seconds=200 * costs.PYTHON + costs.sorting(size) + 4 * size * width * costs.STEP,
            query_calls=min(size, 2 + 3 * size * blurred),
            query_seconds=costs.PYTHON + 3 * width * costs.STEP + scan,
        )

    def restore(self, saved: ms.SavedTables, space: ms.Space) -> Tables:
        (size, width), facts = space.rows.shape, saved.array("facts", np.float64, (6,), (0, np.inf))
        signs = saved.array("signs", np.float64, (None,), (-1, 2))
        saved.require(facts[BITS] in (2, 4, 8) and len(signs) in (0, width), "the grid is invalid")
        center, bits = saved.array("center", np.float64, (width,)), int(facts[BITS])
        panels = saved.array("panels", np.uint8, (None, panel_rows(width, bits), QUAD))
        ids = saved.array("ids", np.uint32, (len(panels) * PANEL,), (0, size))
        count = int(ids.max(initial=0)) + 1
        saved.require(np.bincount(ids, minlength=count).all(), "an item is missing")
        return Tables(
            *codes.grid_of(Vectors.of(space), center, facts[SCALE], bits, facts[SHARE], signs),
            panels=panels,
            terms=saved.array("terms", np.float32, (len(panels), 3, PANEL)),
            lengths=saved.array("lengths", np.float64, (len(panels), 2)),
            ids=ids,
            copies=restore_copies(saved, count, size),
        )
