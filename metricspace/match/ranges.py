"""Measures each query against its own few rows. An index for each few would take far longer."""

from __future__ import annotations

import sys
from typing import NamedTuple

import attrs
import numpy as np

import metricspace as ms
from metricspace.kernels import compiled
from metricspace.match.links import Links
from metricspace.match.sides import Items
from metricspace.probe import Probe, offer_all, query_number


class Ranges(NamedTuple):
    """For each query, where its own rows start and stop among those that are stored."""

    starts: np.ndarray
    stops: np.ndarray


@compiled
def _search(tables: Ranges, probe: Probe) -> None:
    number = query_number(probe)
    offer_all(probe, tables.starts[number], tables.stops[number])


@attrs.frozen(eq=False)
class _InRanges(ms.Algorithm):
    """Serves one batch, of as many queries as there are ranges."""

    name = "ranges"
    search = _search
    _ranges: Ranges = attrs.field(repr=False)

    def build(self, space: ms.Space, rng: np.random.Generator) -> Ranges:
        return self._ranges


def nearest_in(
    ranges: Ranges,
    metric: ms.Metric,
    queries: Items,
    asking: np.ndarray,
    items: Items,
    stored: np.ndarray,
    k: int = 1,
    limit: float | None = None,
) -> Links:
    """Return the `k` nearest for the rows `asking`, each within its range of the rows `stored`."""
    if not len(asking):
        return Links.gathered([])
    with items.at(stored) as values:
        index = ms.Index(values, metric, _InRanges(ranges))
    # Only under a finite limit does an index expect that a query may have fewer than k neighbors.
    limit = sys.float_info.max if limit is None else min(limit, sys.float_info.max)
    with queries.at(asking) as values:
        return links_of(index.nearest_batch(values, k, max_distance=limit), asking, stored)


def paired(
    metric: ms.Metric,
    queries: Items,
    asking: np.ndarray,
    items: Items,
    stored: np.ndarray,
    limit: float | None = None,
) -> Links:
    """Measure each of the rows `asking` against the one in its place among those `stored`."""
    places = np.arange(len(asking))
    return nearest_in(Ranges(places, places + 1), metric, queries, asking, items, stored, 1, limit)


def links_of(found: ms.Batch, asking: np.ndarray, stored: np.ndarray) -> Links:
    return Links(np.repeat(asking, np.diff(found.offsets)), stored[found.ids], found.distances)
