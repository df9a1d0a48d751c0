"""Approximate search of embeddings, by an inverted file (Sivic and Zisserman, 2003) of small codes.

Items are grouped by k-means, and kept as the codes of `quantized`, with as few bits as the data
allows. A query is compared with its nearest clusters only, and goes on until the next lies far
enough beyond its k-th neighbor. How far is enough is calibrated on held-out items, so an easy query
reads little, and data with no structure costs time and not recall.
"""

from __future__ import annotations

import math
from typing import Any

import attrs
import numpy as np

import metricspace as ms
from metricspace import costs
from metricspace.algorithms import calibration
from metricspace.algorithms.clusters import build as building
from metricspace.algorithms.clusters.walk import Tables, walk
from metricspace.algorithms.quantized import Quantized
from metricspace.algorithms.quantized.products import PANEL, QUAD, panel_rows
from metricspace.algorithms.quantized.search import search_by, sift_by

_BLOCK = 512
_sift = sift_by(walk)


@attrs.frozen
class Clusters(Quantized):
    """Reads only the nearest clusters of short codes; approximate, for embeddings."""

    name = "clusters"
    approximate = True
    search = search_by(walk)

    def build(self, space: ms.Space, rng: np.random.Generator) -> Tables:
        return building.build(space, rng)

    def describe(self, tables: Tables) -> str:
        return calibration.describe(tables.calibration)

    def sift_block(self, tables: Tables) -> int:
        return _BLOCK

    def sift(self, tables: Tables, queries: Any, sifting: ms.Sifting) -> np.ndarray:
        return _sift(tables, queries, sifting)

    def estimate(self, space: ms.Space, sample: ms.Sample) -> ms.Estimate | None:
        (size, width), count = space.rows.shape, building.cluster_count(len(space))
        if count == 1 or (exact := Quantized().estimate(space, sample)) is None:
            return None
        # Points meet the centers in each round, and all the items meet the rehearsed queries too.
        pairs = building.ROUNDS * building.TRAINING_ITEMS * count**2
        pairs += size * (count + building.REHEARSED_QUERIES)
        rehearsal = building.REHEARSED_QUERIES * exact.query_seconds
        share = min(3 / math.sqrt(count), 1)
        return ms.Estimate(
            build_seconds=exact.build_seconds + rehearsal + pairs * width * costs.PRODUCT / 2,
            query_calls=exact.query_calls,
            query_seconds=share * exact.query_seconds + count * costs.JUMP,
        )

    def restore(self, saved: ms.SavedTables, space: ms.Space) -> Tables:
        items = super().restore(saved, space)
        starts = saved.array("starts", np.int64, (None,), (0, len(items.panels) + 1))
        saved.require(len(starts) > 1, "there is no cluster")
        count, depth = -(-(len(starts) - 1) // PANEL), panel_rows(len(items.center), 8)
        return Tables(
            *items,
            starts=starts,
            center_panels=saved.array("center_panels", np.uint8, (count, depth, QUAD)),
            center_terms=saved.array("center_terms", np.float32, (count, 3, PANEL)),
            radii=saved.array("radii", np.float32, (count * PANEL,)),
            limits=saved.array("limits", np.float64, (2,)),
            calibration=calibration.restore(saved, "calibration"),
            radius_calibration=calibration.restore(saved, "radius_calibration"),
        )
