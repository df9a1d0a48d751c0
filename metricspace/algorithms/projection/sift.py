"""Compares a block of queries with every leaf, for data on which the tree rules out little.

Each leaf is then fetched once for the block, and the work runs at the speed of a matrix product.
A query's hints are a cutoff, a count, and that many keys in rising order: the reduced distance
above the id, for every item within the cutoff. The cutoff is only a guess at what the search will
need; if it falls short, the search goes on through the tree.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

import metricspace as ms
from metricspace import lanes
from metricspace.algorithms.projection.tables import (
    FAR,
    LOST,
    NORM,
    PAIR,
    PANEL,
    SCALE,
    SLACK,
    Tables,
    accumulate,
    first_places,
    reduced,
    select,
    settle,
    spread,
    squares_of,
)
from metricspace.algorithms.projection.encode import encode_rows
from metricspace.kernels import compiled, stack, trailing_zeros, wide_vectors

BLOCK = 192
"""How many queries are sifted at a time."""

_TILE = 4
_TILE_SIZE = _TILE * PANEL
_MOST_KEYS = 8192
_KEYS_IN_A_RADIUS = 1024


@compiled(inline=True, allocates=False)
def _tile(tables: Tables, leaf: int, codes: np.ndarray, first: int, out: np.ndarray) -> None:
    """Write the reduced distances from four queries to a leaf, less the queries' own squares."""
    pairs, norm = codes.shape[1], tables.facts[NORM]
    start = leaf * (pairs + 1) * PAIR
    q0, q1, q2, q3 = codes[first], codes[first + 1], codes[first + 2], codes[first + 3]
    t0 = t1 = t2 = t3 = lanes.splat(np.int32(0), PANEL)
    if norm == 2.0:
        # In integers, expanding the square cancels nothing away, and it halves the work.
        for pair in range(pairs):
            values = lanes.load(tables.leaves, start + pair * PAIR, PAIR)
            t0 += lanes.pair_products(values, spread(q0, pair))
            t1 += lanes.pair_products(values, spread(q1, pair))
            t2 += lanes.pair_products(values, spread(q2, pair))
            t3 += lanes.pair_products(values, spread(q3, pair))
        squares = lanes.reinterpret(lanes.load(tables.leaves, start + pairs * PAIR, PAIR), np.int32)
        t0, t1, t2, t3 = squares - t0 - t0, squares - t1 - t1, squares - t2 - t2, squares - t3 - t3
    else:
        for pair in range(pairs):
            values = lanes.load(tables.leaves, start + pair * PAIR, PAIR)
            t0 = accumulate(t0, values - spread(q0, pair), norm)
            t1 = accumulate(t1, values - spread(q1, pair), norm)
            t2 = accumulate(t2, values - spread(q2, pair), norm)
            t3 = accumulate(t3, values - spread(q3, pair), norm)
        t0, t1, t2, t3 = settle(t0, norm), settle(t1, norm), settle(t2, norm), settle(t3, norm)
    lanes.store(out, 0, t0)
    lanes.store(out, PANEL, t1)
    lanes.store(out, 2 * PANEL, t2)
    lanes.store(out, 3 * PANEL, t3)


@compiled(allocates=False)
def _tighten(tables: Tables, hints: np.ndarray, k: int) -> None:
    """Lower the cutoff to what k neighbors should need, and drop the keys beyond it."""
    keys, room = hints[2 : 2 + hints[1]], (len(hints) - 2 - PANEL) // 2
    if len(keys) >= k:
        select(keys, k - 1)
        kth = (keys[k - 1] >> 32) + tables.facts[LOST]
        steps = math.sqrt(kth) if tables.facts[NORM] == 2.0 else kth
        hints[0] = min(hints[0], reduced(tables, steps + tables.facts[SLACK]))
    for _ in range(2):
        kept = 0
        for key in keys:
            keys[kept] = key
            kept += key >> 32 <= hints[0]
        keys, hints[1] = keys[:kept], kept
        if kept <= room:
            break
        select(keys, room)
        hints[0] = (keys[room] >> 32) - 1


@compiled(allocates=False)
def _scan(
    tables: Tables,
    codes: np.ndarray,
    squares: np.ndarray,
    radii: np.ndarray,
    k: int,
    eligible: np.ndarray,
    hints: np.ndarray,
) -> None:
    wide_vectors()
    totals, limits = stack(_TILE_SIZE, np.int32), stack(BLOCK, np.int32)
    for query in range(len(hints)):
        hints[query, 0] = reduced(tables, radii[query] * tables.facts[SCALE] * (1.0 + 1e-9))
        hints[query, 1], limits[query] = 0, hints[query, 0] - squares[query]
    for leaf in range(len(tables.leaves)):
        ids = tables.ids[leaf * PANEL : (leaf + 1) * PANEL]
        for first in range(0, len(hints), _TILE):
            _tile(tables, leaf, codes, first, totals)
            for query in range(first, min(first + _TILE, len(hints))):
                start = (query - first) * PANEL
                passed = lanes.bits(lanes.load(totals, start, PANEL) <= limits[query])
                if not passed:
                    continue
                row, passed = hints[query], passed & first_places(len(ids))
                while passed:
                    place = trailing_zeros(passed)
                    passed &= passed - np.uint64(1)
                    row[2 + row[1]] = (totals[start + place] + squares[query]) << 32 | ids[place]
                    row[1] += not len(eligible) or eligible[ids[place]]
                if row[1] > len(row) - 2 - PANEL:
                    _tighten(tables, row, k)
                    limits[query] = row[0] - squares[query]
    for query in range(len(hints)):
        _tighten(tables, hints[query], k)


def sift(tables: Tables, queries: np.ndarray, sifting: ms.Sifting) -> np.ndarray:
    """Return the hints for up to `BLOCK` queries."""
    count, k = len(queries), sifting.k
    codes = np.zeros((-(-count // _TILE) * _TILE, tables.leaves.shape[1] - 1), np.int32)
    encode_rows(tables, np.require(queries, requirements="W"), codes)
    squares = squares_of(codes.view(np.int16)) * (tables.facts[NORM] == 2.0)
    room = min(PANEL + (12 if tables.facts[LOST] else 2) * k, _MOST_KEYS)
    room = room if k < len(tables.ids) else min(k, _KEYS_IN_A_RADIUS)
    hints = np.empty((count, 2 + 2 * room + PANEL), np.int64)
    eligible = np.zeros(0, bool) if sifting.eligible is None else sifting.eligible
    _scan(tables, codes, squares, np.array(sifting.radii), k, np.array(eligible), hints)
    keys = hints[:, 2 : 2 + hints[:, 1].max()]
    keys[np.arange(keys.shape[1]) >= hints[:, 1:2]] = np.iinfo(np.int64).max
    keys.sort(axis=1)
    return hints
