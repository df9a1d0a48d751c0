"""Approximate search of embeddings, by an inverted file (Sivic and Zisserman, 2003) of small codes.

Items are grouped by k-means, and kept as the eight-bit codes of `quantized`. A query is compared
with its nearest clusters only, and goes on until the next center lies far enough beyond its k-th
neighbor. Within those clusters the search is exact. How far is enough is calibrated on held-out
items, so an easy query reads little, and data with no structure costs time and not recall.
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
from metricspace.algorithms.clusters.search import BLOCK, sift
from metricspace.algorithms.clusters.search import search as search_clusters
from metricspace.algorithms.clusters.walk import Tables
from metricspace.algorithms.quantized import Quantized
from metricspace.algorithms.quantized.codes import SCALE, grid_of
from metricspace.algorithms.quantized.products import PANEL, QUAD
from metricspace.views import Vectors


@attrs.frozen
class Clusters(ms.Algorithm):
    """Reads only the nearest clusters of eight-bit codes; approximate, for embeddings."""

    name = "clusters"
    approximate = True
    needs = ms.Needs(view=Vectors.name)
    search = search_clusters

    def check(self, space: ms.Space) -> None:
        super().check(space)
        try:
            Quantized().check(space)
        except (ms.GeometryError, ms.LimitError) as error:
            raise type(error)(str(error).replace(Quantized.name, self.name)) from None

    def build(self, space: ms.Space, rng: np.random.Generator) -> Tables:
        return building.build(space, rng)

    def describe(self, tables: Tables) -> str:
        return calibration.describe(tables.calibration)

    def sift_block(self, tables: Tables) -> int:
        return BLOCK

    def sift(self, tables: Tables, queries: Any, sifting: ms.Sifting) -> np.ndarray | None:
        return sift(tables, queries, sifting)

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
        (size, width), quads = space.rows.shape, -(-space.rows.shape[1] // 4)
        sizes = saved.array("sizes", np.int64, (None,), (1, size + 1))
        saved.require(sizes.sum() == size, "the clusters do not hold the items")
        starts, center_count = building.first_panels(sizes), -(-len(sizes) // PANEL)
        count, scale = int(starts[-1]), saved.array("facts", np.float64, (4,), (0, np.inf))[SCALE]
        ids = saved.array("ids", np.uint32, (count * PANEL,), (0, size))
        saved.require(np.bincount(ids, minlength=size).all(), "an item is missing")
        return Tables(
            *grid_of(Vectors.of(space), saved.array("center", np.float64, (width,)), scale),
            panels=saved.array("panels", np.uint8, (count, quads, QUAD)),
            terms=saved.array("terms", np.float32, (count, 3, PANEL)),
            lengths=saved.array("lengths", np.float64, (count, 2)),
            ids=ids,
            starts=starts,
            sizes=sizes,
            center_panels=saved.array("center_panels", np.uint8, (center_count, quads, QUAD)),
            center_terms=saved.array("center_terms", np.float32, (center_count, 3, PANEL)),
            calibration=calibration.restore(saved, "calibration"),
            radius_calibration=calibration.restore(saved, "radius_calibration"),
        )
