"""Compares queries with every item, a block at a time.

A *key* is a number of differing bits above an id. A scan keeps a shortlist of keys, and offers it
in order at the end, so that the metric confirms hardly more items than are wanted.

A scan of more than the processor's cache waits for memory. So a batch *sifts*: all its queries
are compared with one tile of blocks before the next is read, and each keeps its least keys.
Those are the search's hints.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from metricspace import lanes
from metricspace.algorithms.hashes.lookups import scan_cost, steps_cost
from metricspace.algorithms.hashes.tables import BLOCK, Tables, most_bits, value_of
from metricspace.kernels import (
    compiled,
    merge_runs,
    popcount,
    prefetch,
    sorted_lanes,
    stack,
    trailing_zeros,
    view,
    wide_vectors,
)
from metricspace.probe import (
    Probe,
    confirm,
    eligible,
    excludes,
    first_eligible,
    keeps_ties,
    most_ineligible,
    radius,
    tally,
    wanted,
)

_TILE_WORDS = 2048
_BYTES_AHEAD, _CACHED_WORDS = 4096, 1 << 17
_ID_BITS = 32
_ID_MASK = (1 << _ID_BITS) - 1
_NOT_SIFTED = -1
_ITEMS_TO_TRY = 64
_LONGEST_LIST = 1024
_RUN = 16
_LIST_ROOM = _LONGEST_LIST + BLOCK + _RUN
_FAR = np.int64(1 << 62)
# To be sorted, a key is cut to 32 bits, with its place in the list for its id.
_PLACE_BITS, _MOST_SORTED_BITS = 11, (1 << 20) - 1


@compiled(inline=True, allocates=False)
def _differing(blocks: np.ndarray, block: int, query: np.ndarray) -> Any:
    apart = lanes.splat(np.int64(0), BLOCK)
    for word in range(len(query)):
        theirs = lanes.load(blocks, (block * len(query) + word) * BLOCK, BLOCK)
        apart += lanes.popcounts(theirs ^ query[np.uint64(word)])
    return apart


@compiled(inline=True, allocates=False)
def _next_near(blocks: np.ndarray, block: int, query: np.ndarray, reach: int) -> tuple[int, Any]:
    """Return the first block from this on with an item within `reach`, or else the last."""
    last, is_large = len(blocks) - 1, blocks.size > _CACHED_WORDS
    while True:
        for line in range(0, 8 * BLOCK * len(query) * is_large, 64):
            prefetch(blocks.ctypes.data + block * blocks.strides[0] + _BYTES_AHEAD + line)
        apart = _differing(blocks, block, query)
        if lanes.bits(apart <= reach) or block == last:
            return block, apart
        block += 1


@compiled(inline=True, allocates=False)
def _count_below(keys: np.ndarray, bits: int) -> int:
    count, far = 0, lanes.splat(_FAR, _RUN)
    for place in range(0, len(keys), _RUN):
        count += popcount(lanes.bits(lanes.load_within(keys, place, far) < bits << _ID_BITS))
    return count


@compiled(inline=True, allocates=False)
def _shorten(probe: Probe, keys: np.ndarray, most: int) -> tuple[int, int]:
    """Keep about the k best of some keys, if there are so many; return how many, and their bits."""
    fewest, k = 0, wanted(probe)
    while fewest < most:
        middle = (fewest + most) >> 1
        is_enough = _count_below(keys, middle + 1) >= k
        fewest, most = (fewest, middle) if is_enough else (middle + 1, most)
    room = view(keys.ctypes.data, len(keys) + _RUN, np.int64)
    # Ids rise, so once there are enough ties the later ones lose.
    count, far = 0, lanes.splat(_FAR, _RUN)
    ties_left = len(keys) if keeps_ties(probe) else k - _count_below(keys, most)
    for place in range(0, len(keys), _RUN):
        some = lanes.load_within(keys, place, far)
        bits = some >> _ID_BITS
        count += lanes.store_where(room, count, some, bits < most + (ties_left > 0))
        ties_left -= popcount(lanes.bits(bits == most))
    return count, most


@compiled(inline=True, allocates=False)
def _confirm_in_order(probe: Probe, keys: np.ndarray, divisor: float) -> None:
    order, far = stack(_LIST_ROOM, np.int32), lanes.splat(_FAR, _RUN)
    for place in range(0, len(keys), _RUN):
        bits = lanes.lesser(lanes.load_within(keys, place, far) >> _ID_BITS, _MOST_SORTED_BITS)
        some = lanes.convert(bits, np.int32) << _PLACE_BITS | lanes.places(_RUN, np.int32) + place
        lanes.store(order, place, sorted_lanes(some))
    merge_runs(order, (len(keys) + _RUN - 1) // _RUN * _RUN)
    for place in range(len(keys)):
        key = keys[np.uint64(order[place] & (1 << _PLACE_BITS) - 1)]
        if not excludes(probe, (key >> _ID_BITS) / divisor, key & _ID_MASK):
            confirm(probe, key & _ID_MASK)


@compiled(allocates=False)
def scan(tables: Tables, probe: Probe, query: np.ndarray) -> None:
    """Offer every item that can be in the answer."""
    wide_vectors()
    blocks, size, divisor = tables.blocks, tables.ids.shape[1], tables.divisor[0]
    keys, count, first = stack(_LIST_ROOM, np.int64), 0, first_eligible(probe) // BLOCK
    k, is_filtered = wanted(probe), most_ineligible(probe) > 0
    # The list holds keys of up to `most` bits, and takes new ones of up to `reach`.
    reach = most = most_bits(tables, radius(probe))
    full = min(2 * k + _RUN, _LONGEST_LIST)
    tally(probe, size - first * BLOCK)
    block = first - 1
    while block + 1 < len(blocks):
        if len(query) == 1:  # The commonest width gets code of its own, with no inner loops.
            block, apart = _next_near(
                blocks, block + 1, view(query.ctypes.data, 1, np.int64), reach
            )
        else:
            block, apart = _next_near(blocks, block + 1, query, reach)
        near, is_last = apart <= reach, block == len(blocks) - 1
        ids, before = lanes.places(BLOCK, np.int64) + block * BLOCK, count
        count += lanes.store_where(keys, count, apart << _ID_BITS | ids, near & (ids < size))
        if is_filtered:
            count, new = before, keys[before:count]
            for key in new:
                keys[np.uint64(count)] = key
                count += eligible(probe, key & _ID_MASK)
        if count >= full or is_last:
            if count >= k:
                count, most = _shorten(probe, keys[:count], most)
                reach = min(reach, most - (not keeps_ties(probe)))
            if 4 * count > 3 * full or is_last or reach < 0:
                _confirm_in_order(probe, keys[:count], divisor)
                count, most = 0, min(most, most_bits(tables, radius(probe)))
                reach = min(reach, most - excludes(probe, most / divisor, (block + 1) * BLOCK))
            if reach < 0:  # It has found enough copies of the query.
                tally(probe, min((block + 1) * BLOCK - size, 0))
                return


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
    tables: Tables, tile: range, query: np.ndarray, admitted: np.ndarray, keys: np.ndarray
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
                is_item = id < tables.ids.shape[1] and (not len(admitted) or admitted[id])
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
    admitted: np.ndarray,
    hints: np.ndarray,
) -> None:
    """Fill each query's row of `hints` with rising keys. An empty `admitted` stands for all."""
    wide_vectors()
    sifted = False
    for number in range(len(queries)):
        most = most_bits(tables, radii[number])
        scans = not _suits_lookups(tables, queries[number], k, most)
        for place in range(hints.shape[1] if scans else 1):
            # A place that no item takes says that the rest are beyond the radius.
            hints[number, place] = (most + 1) << _ID_BITS if scans else _NOT_SIFTED
        sifted |= scans
    step = max(_TILE_WORDS // (BLOCK * queries.shape[1]), 1)
    for first in range(0, len(tables.blocks) if sifted else 0, step):
        tile = range(first, min(first + step, len(tables.blocks)))
        for number in range(len(queries)):
            if hints[number, 0] != _NOT_SIFTED:
                _sift_tile(tables, tile, queries[number], admitted, hints[number])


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
