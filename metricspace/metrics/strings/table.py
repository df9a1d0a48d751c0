"""Unit-cost edit distances from many queries to many items, 32 items at a time.

Each item is the pattern in one lane, as wide as its length needs, and each symbol of a query moves
all the lanes to the next column. The recurrences are those of `bitparallel`, for one word.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

import metricspace as ms
from metricspace.kernels import compiled, stack
from metricspace.lanes import convert, load, popcounts, store
from metricspace.views import Alignments, Symbols

LANES = 32
_LANE_DTYPES = np.uint16, np.uint32, np.uint64
_EDITS, _EDITS_AND_SWAPS, _INDELS = 0, 1, 2
_PLAIN, _PER_LONGER, _PER_TOTAL = 0, 1, 2


def filler(
    view: Symbols, queries: ms.Ragged, items: ms.Ragged
) -> tuple[np.ndarray, Callable[[int, int, np.ndarray], None]]:
    """Return the items that fit a lane, and a function that fills their columns for some rows."""
    assert isinstance(view, Alignments)
    kind = _INDELS if view.substitution == 2 else _EDITS_AND_SWAPS if view.transposes else _EDITS
    form = {"per_longer": _PER_LONGER, "per_total": _PER_TOTAL}.get(view.form, _PLAIN)
    # Symbols are numbered from 1 among the items' own, so that a block's table stays small.
    alphabet, symbols = np.unique(items.values, return_inverse=True)
    places = np.searchsorted(alphabet, queries.values)
    is_known = np.append(alphabet, 0)[places] == queries.values
    asked = np.where(is_known & (places < len(alphabet)), places + 1, 0), queries.offsets.copy()
    stored = symbols + 1, items.offsets.copy()
    widths = np.searchsorted([8 * np.dtype(each).itemsize for each in _LANE_DTYPES], items.lengths)
    groups = [(np.flatnonzero(widths == at), dtype) for at, dtype in enumerate(_LANE_DTYPES)]

    def fill(first: int, stop: int, out: np.ndarray) -> None:
        for ids, dtype in groups:
            if len(ids):
                places = np.zeros((len(alphabet) + 1, LANES), dtype)
                _fill(*asked, first, stop, *stored, ids, places, kind, form, out)

    return widths < len(_LANE_DTYPES), fill


@compiled(allocates=False)
def _fill(
    asked: np.ndarray,
    asked_offsets: np.ndarray,
    first: int,
    stop: int,
    stored: np.ndarray,
    offsets: np.ndarray,
    ids: np.ndarray,
    places: np.ndarray,
    kind: int,
    form: int,
    out: np.ndarray,
) -> None:
    """`places` is zeroed scratch: for each symbol and lane, a bit for each place that it has."""
    lengths, found = stack(LANES, np.float64), stack(LANES, np.float64)
    masks = stack(LANES, places.dtype)
    for start in range(0, len(ids), LANES):
        block = ids[start : start + LANES]
        for lane in range(LANES):
            id = block[min(lane, len(block) - 1)]  # Spare lanes repeat the last item.
            item = stored[offsets[id] : offsets[id + 1]]
            lengths[lane], masks[lane] = len(item), 0
            for place in range(len(item)):
                places[item[place], lane] |= np.uint64(1) << np.uint64(place)
                masks[lane] |= np.uint64(1) << np.uint64(place)
        for number in range(first, stop):
            query = asked[asked_offsets[number] : asked_offsets[number + 1]]
            mask, length = load(masks, 0, LANES), float(len(query))
            if kind == _INDELS:
                common = count_bits(_matched(query, places, mask))
                store(found, 0, load(lengths, 0, LANES) + length - common - common)
            else:
                up, down = _last_column(query, places, mask, kind == _EDITS_AND_SWAPS)
                store(found, 0, count_bits(up) - count_bits(down) + length)
            for lane in range(LANES if form != _PLAIN else 0):
                whole = lengths[lane] + length if form == _PER_TOTAL else max(lengths[lane], length)
                found[lane] /= max(whole, 1.0)
            if block[-1] - block[0] == LANES - 1 and len(block) == LANES:
                store(out, number * out.shape[1] + block[0], load(found, 0, LANES))
            else:
                for lane in range(len(block)):
                    out[np.uint64(number), np.uint64(block[lane])] = found[lane]
        for lane in range(LANES):
            id = block[min(lane, len(block) - 1)]
            for at in range(offsets[id], offsets[id + 1]):
                places[stored[at], lane] = 0


@compiled(inline=True, allocates=False)
def count_bits(bits: Any) -> Any:
    return convert(convert(popcounts(bits), np.int32), np.float64)


@compiled(inline=True, allocates=False)
def next_unmatched(rows: Any, matches: Any) -> Any:
    """Take one more symbol into a longest common subsequence, whose places `rows` leaves clear."""
    hits = rows & matches
    return (rows + hits) | (rows ^ hits)


@compiled(inline=True, allocates=False)
def next_column(
    matches: Any, before: Any, up: Any, down: Any, level: Any, swaps: bool
) -> tuple[Any, Any, Any]:
    """Return the cells that are one more and one less than the cell above, and the level ones."""
    equal = matches | (((matches & ~level) << 1) & before) if swaps else matches
    level = (((equal & up) + up) ^ up) | equal | down
    grew, shrank = ((down | ~(level | up)) << 1) | 1, (level & up) << 1
    return shrank | ~(level | grew), grew & level, level


@compiled(inline=True, allocates=False)
def _matched(query: np.ndarray, places: np.ndarray, mask: Any) -> Any:
    rows = mask | ~mask
    for symbol in query:
        rows = next_unmatched(rows, load(places, symbol * LANES, LANES))
    return ~rows & mask


@compiled(inline=True, allocates=False)
def _last_column(query: np.ndarray, places: np.ndarray, mask: Any, swaps: bool) -> tuple[Any, Any]:
    up = level = mask | ~mask
    down = before = ~up
    for symbol in query:
        matches = load(places, symbol * LANES, LANES)
        up, down, level = next_column(matches, before, up, down, level, swaps)
        before = matches
    return up & mask, down & mask
