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
from metricspace.algorithms.heaps import select
from metricspace.algorithms.projection.encode import encode_rows
from metricspace.algorithms.projection.tables import (
    DIRECTIONS,
    LOST,
    NORM,
    PAIR,
    PANEL,
    SCALE,
    SLACK,
    Tables,
    accumulate,
    reduced,
    settle,
)
from metricspace.kernels import compiled, low_bits, stack, trailing_zeros, wide_vectors
from metricspace.views.dense import as_points

BLOCK = 192
"""How many queries are sifted at a time."""

# A tile of queries against a strip of a leaf just fills sixteen 256-bit registers.
_TILE, _STRIP = 6, 16
_STRIP_PAIR = 2 * _STRIP
_TILE_SIZE = _TILE * PANEL
_MOST_KEYS = 8192
_KEYS_IN_A_RADIUS = 1024


@compiled(inline=True, allocates=False)
def _add_pair(totals: Any, values: Any, words: np.ndarray, place: int, norm: float) -> Any:
    pair = lanes.reinterpret(lanes.splat(words[np.uint64(place)], _STRIP), np.int16)
    if norm == 2.0:
        # In integers, expanding the square cancels nothing away, and it saves a subtraction.
        return totals + lanes.pair_products(values, pair)
    return accumulate(totals, values - pair, norm)


@compiled(inline=True, allocates=False)
def _finish(totals: Any, squares: Any, norm: float) -> Any:
    return squares - totals - totals if norm == 2.0 else settle(totals, norm)


@compiled(inline=True, allocates=False)
def _tile(leaf: np.ndarray, words: np.ndarray, norm: float, out: np.ndarray) -> None:
    """Write the reduced distances from six queries to a leaf, less the queries' own squares."""
    pairs = len(leaf) - 1
    for first in range(0, PANEL, _STRIP):
        t0 = t1 = t2 = t3 = t4 = t5 = lanes.splat(np.int32(0), _STRIP)
        for pair in range(pairs):
            values, place = lanes.load(leaf, pair * PAIR + 2 * first, _STRIP_PAIR), pair * _TILE
            t0 = _add_pair(t0, values, words, place, norm)
            t1 = _add_pair(t1, values, words, place + 1, norm)
            t2 = _add_pair(t2, values, words, place + 2, norm)
            t3 = _add_pair(t3, values, words, place + 3, norm)
            t4 = _add_pair(t4, values, words, place + 4, norm)
            t5 = _add_pair(t5, values, words, place + 5, norm)
        last = lanes.load(leaf, pairs * PAIR + 2 * first, _STRIP_PAIR)
        squares = lanes.reinterpret(last, np.int32)
        lanes.store(out, first, _finish(t0, squares, norm))
        lanes.store(out, first + PANEL, _finish(t1, squares, norm))
        lanes.store(out, first + 2 * PANEL, _finish(t2, squares, norm))
        lanes.store(out, first + 3 * PANEL, _finish(t3, squares, norm))
        lanes.store(out, first + 4 * PANEL, _finish(t4, squares, norm))
        lanes.store(out, first + 5 * PANEL, _finish(t5, squares, norm))


@compiled(allocates=False)
def _compare(leaf: np.ndarray, words: np.ndarray, norm: float, out: np.ndarray) -> None:
    """Run `_tile` with a constant norm, so that each has a loop of its own."""
    wide_vectors()
    if norm == 2.0:
        _tile(leaf, words, 2.0, out)
    elif norm == 1.0:
        _tile(leaf, words, 1.0, out)
    else:
        _tile(leaf, words, np.inf, out)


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
    tiles: np.ndarray,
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
            _compare(tables.leaves[leaf], tiles[first // _TILE], tables.facts[NORM], totals)
            for query in range(first, min(first + _TILE, len(hints))):
                start = (query - first) * PANEL
                passed = lanes.bits(lanes.load(totals, start, PANEL) <= limits[query])
                if not passed:
                    continue
                row, passed = hints[query], passed & low_bits(len(ids))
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
    encode_rows(tables, as_points(queries, bool(tables.facts[DIRECTIONS])), codes)
    values = codes.view(np.int16)
    squares = np.einsum("ij,ij->i", values, values, dtype=np.int32) * (tables.facts[NORM] == 2.0)
    by_pair = codes.reshape(-1, _TILE, codes.shape[1]).transpose(0, 2, 1)
    tiles = np.ascontiguousarray(by_pair).reshape(len(by_pair), -1)
    room = min(PANEL + (12 if tables.facts[LOST] else 2) * k, _MOST_KEYS)
    room = room if k < len(tables.ids) else min(k, _KEYS_IN_A_RADIUS)
    hints = np.empty((count, 2 + 2 * room + PANEL), np.int64)
    eligible = np.zeros(0, bool) if sifting.eligible is None else sifting.eligible
    _scan(tables, tiles, squares, np.array(sifting.radii), k, np.array(eligible), hints)
    keys = hints[:, 2 : 2 + hints[:, 1].max()]
    keys[np.arange(keys.shape[1]) >= hints[:, 1:2]] = np.iinfo(np.int64).max
    keys.sort(axis=1)
    return hints
