"""Compares queries with every item, a block at a time.

A scan of more than the processor's cache waits for memory. So a batch *sifts*: all its queries
are compared with one tile of blocks before the next is read, and each keeps its nearest items as
*keys*, the number of differing bits above the id. Those are the search's hints.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from metricspace import lanes
from metricspace.algorithms.hashes.lookups import scan_cost, steps_cost
from metricspace.algorithms.hashes.tables import BLOCK, Tables, most_bits, value_of
from metricspace.kernels import compiled, popcount, prefetch, stack, trailing_zeros, wide_vectors
from metricspace.probe import Probe, confirm, excludes, first_eligible, radius, tally

_TILE_WORDS = 2048
_BYTES_AHEAD = 4096
_ID_BITS = 32
_ID_MASK = (1 << _ID_BITS) - 1
_NOT_SIFTED = -1
_ITEMS_TO_TRY = 64


@compiled(inline=True, allocates=False)
def _differing(blocks: np.ndarray, block: int, query: np.ndarray) -> Any:
    apart = lanes.splat(np.int64(0), BLOCK)
    for word in range(len(query)):
        theirs = lanes.load(blocks, (block * len(query) + word) * BLOCK, BLOCK)
        apart += lanes.popcounts(theirs ^ query[np.uint64(word)])
    return apart


@compiled(allocates=False)
def scan(tables: Tables, probe: Probe, query: np.ndarray) -> None:
    """Offer every item that is within the radius when the scan reaches it."""
    wide_vectors()
    blocks, size, divisor = tables.blocks, tables.ids.shape[1], tables.divisor[0]
    counts, first = stack(BLOCK, np.int64), first_eligible(probe) // BLOCK
    most = most_bits(tables, radius(probe))
    tally(probe, size - first * BLOCK)
    for block in range(first, len(blocks)):
        for line in range(0, 8 * BLOCK * len(query), 64):
            prefetch(blocks.ctypes.data + block * blocks.strides[0] + _BYTES_AHEAD + line)
        apart = _differing(blocks, block, query)
        near = lanes.bits(apart <= most)
        if near:
            lanes.store(counts, 0, apart)
            while near:
                lane = trailing_zeros(near)
                near &= near - np.uint64(1)
                id = block * BLOCK + lane
                if id < size and not excludes(probe, counts[lane] / divisor, id):
                    confirm(probe, id)
            most = most_bits(tables, radius(probe))
            most -= excludes(probe, most / divisor, (block + 1) * BLOCK)


@compiled(inline=True, allocates=False)
def _suits_lookups(tables: Tables, query: np.ndarray, k: int, most: int) -> bool:
    """Guess whether steps are quicker: the radius is small, or one field shows `k` near items."""
    budget = scan_cost(tables)
    if steps_cost(tables, 0, most, budget) <= budget:
        return True
    for field, (word, shift, bits) in enumerate(tables.fields):
        value, near = value_of(query[word], shift, bits), 0
        alike = tables.ids[field, tables.starts[field, value] : tables.starts[field, value + 1]]
        for id in alike[:_ITEMS_TO_TRY]:
            apart = 0
            for each in range(len(query)):
                apart += popcount(query[each] ^ tables.blocks[id // BLOCK, each, id % BLOCK])
            near += steps_cost(tables, 0, apart, budget) <= budget
        if near >= k:
            return True
    return False


@compiled(inline=True, allocates=False)
def _sift_tile(
    tables: Tables, tile: range, query: np.ndarray, eligible: np.ndarray, keys: np.ndarray
) -> None:
    counts, limit = stack(BLOCK, np.int64), keys[-1] >> _ID_BITS
    for block in tile:
        apart = _differing(tables.blocks, block, query)
        near = lanes.bits(apart < limit)  # Ids rise, so a tie would lose.
        if near:
            lanes.store(counts, 0, apart)
            while near:
                lane = trailing_zeros(near)
                near &= near - np.uint64(1)
                id = block * BLOCK + lane
                key, place = counts[lane] << _ID_BITS | id, len(keys) - 1
                is_item = id < tables.ids.shape[1] and (not len(eligible) or eligible[id])
                if is_item and key < keys[place]:
                    while place and keys[place - 1] > key:
                        keys[place], place = keys[place - 1], place - 1
                    keys[place] = key
            limit = keys[-1] >> _ID_BITS


@compiled(allocates=False)
def sift(
    tables: Tables,
    queries: np.ndarray,
    k: int,
    radii: np.ndarray,
    eligible: np.ndarray,
    hints: np.ndarray,
) -> None:
    """Fill each query's row of `hints` with rising keys. An empty `eligible` stands for all."""
    wide_vectors()
    sifted = False
    for number in range(len(queries)):
        most = most_bits(tables, radii[number])
        wanted = not _suits_lookups(tables, queries[number], k, most)
        for place in range(hints.shape[1] if wanted else 1):
            # A place that no item takes says that the rest are beyond the radius.
            hints[number, place] = (most + 1) << _ID_BITS if wanted else _NOT_SIFTED
        sifted |= wanted
    step = max(_TILE_WORDS // (BLOCK * queries.shape[1]), 1)
    for first in range(0, len(tables.blocks) if sifted else 0, step):
        tile = range(first, min(first + step, len(tables.blocks)))
        for number in range(len(queries)):
            if hints[number, 0] != _NOT_SIFTED:
                _sift_tile(tables, tile, queries[number], eligible, hints[number])


@compiled(inline=True, allocates=False)
def settled_by_hints(tables: Tables, probe: Probe, keys: np.ndarray) -> bool:
    """Offer the hinted items, and tell whether that rules out all others."""
    if not len(keys) or keys[0] == _NOT_SIFTED:
        return False
    tally(probe, tables.ids.shape[1])
    for key in keys:
        if excludes(probe, (key >> _ID_BITS) / tables.divisor[0], key & _ID_MASK):
            return True
        confirm(probe, key & _ID_MASK)
    last = keys[-1]
    return excludes(probe, (last >> _ID_BITS) / tables.divisor[0], (last & _ID_MASK) + 1)
