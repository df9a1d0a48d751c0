"""Multi-index hashing (Norouzi, Punjani and Fleet, 2012), for bits under Hamming distance.

A row's bits are cut into *fields*, and each field has a table of the items by its value. Rows that
are near each other agree, or nearly, in some field, so a small radius takes a few look-ups. Their
number grows fast with the radius. Once they would take longer than a scan, the search scans a copy
of the rows that is laid out for vector instructions.
"""

from __future__ import annotations

import math
from typing import Any

import attrs
import numpy as np

import metricspace as ms
from metricspace import costs
from metricspace.algorithms.hashes.lookups import (
    fetch_first_steps,
    scan_cost,
    steps_cost,
    take_step,
)
from metricspace.algorithms.hashes.scan import scan, settled_by_hints, sift
from metricspace.algorithms.hashes.tables import MOST_FIELDS, Tables, build, most_bits
from metricspace.kernels import compiled
from metricspace.probe import Probe, excludes, hint_row, query_row, radius, ranks
from metricspace.views import Overlap

_SHARE_TO_GAMBLE = 1 / 32
"""How much of a scan's time is spent on steps that pay only if they find a near item."""
_CACHED_BYTES = 1 << 23
_QUERIES_TO_SIFT = 128
_MOST_HINTS = 128


@compiled(allocates=False)
def search(tables: Tables, probe: Probe) -> None:
    if settled_by_hints(tables, probe, hint_row(probe, np.int64)):
        return
    query, budget = query_row(probe, np.int64), scan_cost(tables)
    fetch_first_steps(tables, probe, query, most_bits(tables, radius(probe)))
    kept_for_the_scan, can_finish = (1 - _SHARE_TO_GAMBLE) * budget, False
    # After the last of these steps, every value of the first field has been looked up.
    for step in range(len(tables.fields) * tables.fields[0, 2] + 1):
        if excludes(probe, step / tables.divisor[0], 0):
            return
        last = most_bits(tables, radius(probe))
        can_finish = can_finish or steps_cost(tables, step, last, budget) <= budget
        goes_on = can_finish or (
            ranks(probe) and budget - steps_cost(tables, step, step, budget) >= kept_for_the_scan
        )
        budget = take_step(tables, probe, query, step, budget) if goes_on else -1.0
        if budget < 0:
            scan(tables, probe, query)
            return


@attrs.frozen
class Hashes(ms.Algorithm):
    """Looks up parts of a hash, or scans with vector instructions; for bits under Hamming."""

    name = "hashes"
    needs = ms.Needs(view=Overlap.name)
    search = search

    def check(self, space: ms.Space) -> None:
        super().check(space)
        if space.views is not None:
            view = Overlap.of(space)
            if view.form != "bits" or view.total or view.shared:
                raise ms.GeometryError("hashes serves only packed or boolean rows under hamming")
        if len(space) >= 2**32:
            raise ms.LimitError("hashes takes fewer than 2**32 items")

    def build(self, space: ms.Space, rng: np.random.Generator) -> Tables:
        return build(space)

    def restore(self, saved: ms.SavedTables, space: ms.Space) -> Tables:
        # Checking the tables against the rows would cost as much as this, which measures nothing.
        return build(space)

    def sift_block(self, tables: Tables) -> int:
        return _QUERIES_TO_SIFT if tables.blocks.nbytes > _CACHED_BYTES else 0

    def sift(self, tables: Tables, queries: Any, sifting: ms.Sifting) -> np.ndarray | None:
        k, radii, eligible = sifting
        if k > _MOST_HINTS and radii.max() == np.inf:
            return None
        hints = np.empty((len(queries), min(k, _MOST_HINTS)), np.int64)
        mask = np.zeros(0, bool) if eligible is None else eligible
        sift(tables, np.array(queries), k, radii, mask, hints)
        return hints

    def estimate(self, space: ms.Space, sample: ms.Sample) -> ms.Estimate:
        size, width = space.rows.shape
        fields = min(64 * width / math.log2(size + 1), MOST_FIELDS)
        # A query that has a copy among the items needs no scan.
        scans = np.mean((sample.distances == 0).sum(axis=1) == 1) if len(sample.ids) else 1.0
        return ms.Estimate(
            build_seconds=40 * costs.PYTHON + size * (width * costs.STEP + fields * costs.JUMP),
            # A scan confirms each item that is the nearest so far.
            query_calls=min(size, 1 + math.log(size)),
            query_seconds=60 * costs.JUMP + scans * 2 * size * 8 * width * costs.BYTE,
        )
