"""Puts a batch's queries in tree order, so that each finds its way and its leaves in the cache."""

from __future__ import annotations

import numpy as np

from metricspace.algorithms.kdtree.tables import AXIS, FIRST, LEFT, Tables, field
from metricspace.kernels import compiled

_TOGETHER = 256
_UNEVEN_LEVELS = 3


@compiled
def leaf_order(tables: Tables, queries: np.ndarray) -> np.ndarray:
    """Sort queries by where they fall in the tree, to a depth that leaves a few in each node."""
    nodes, levels, shift = np.zeros(len(queries), np.uint32), _UNEVEN_LEVELS, 0
    while 4 << (levels - _UNEVEN_LEVELS) <= min(len(tables.nodes), len(queries)):
        levels += 1
    while len(tables.blocks) >> shift > len(queries):
        shift += 1
    starts = np.zeros((len(tables.blocks) >> shift) + 2, np.uint32)
    for start in range(0, len(queries), _TOGETHER):
        some, rows = nodes[start : start + _TOGETHER], queries[start : start + _TOGETHER]
        # Queries take each step together and without a branch, so that none waits for another.
        for _ in range(levels):
            for number in range(len(some)):
                node = some[number]
                beyond = rows[number, field(tables, node, AXIS)] > tables.splits[node]
                some[number] += field(tables, node, LEFT + beyond)
        for number in range(len(some)):
            some[number] = tables.nodes[some[number], FIRST] >> shift
            starts[some[number] + np.uint32(1)] += 1
    starts, order = np.cumsum(starts), np.empty(len(queries), np.int64)
    for number in range(len(nodes)):
        order[starts[nodes[number]]] = number
        starts[nodes[number]] += np.uint64(1)
    return order
