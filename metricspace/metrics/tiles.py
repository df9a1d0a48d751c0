"""The block form for rows of one width: a query against `LANES` items at a time, one in each lane.

A *tile* holds those items transposed, so that one load gives a column of them all. No lanes are
added to each other, which is most of the work for a short row, and the order of a sum is free to
be that of the plain distance.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from metricspace import costs, lanes
from metricspace.kernels import compiled, in_a_loop, row_at, stack, view, wide_vectors

LANES = 32
_CACHED_VALUES = 4096
_WIDEST = 512
_ROOM = LANES * (_WIDEST + 1)
_FEWEST_QUERIES, _FEWEST_ITEMS = 4, 6


@compiled(inline=True, allocates=False)
def column_of(tile: np.ndarray, column: int) -> Any:
    return lanes.load(tile, column * LANES, LANES)


@compiled(inline=True, allocates=False)
def _as_stored(values: np.ndarray, place: int) -> Any:
    return values[np.uint64(place)]


@compiled(inline=True, allocates=False)
def _as_float(values: np.ndarray, place: int) -> float:
    return lanes.float_at(values, place)


@compiled(inline=True, allocates=False)
def _nothing(tile: np.ndarray, width: int) -> None:
    pass


def seconds_in_tiles(width: float) -> float:
    """Estimate the time for one pair of rows."""
    return (0.7 + width / 12) * costs.STEP


@functools.cache
def in_tiles(
    distance: Callable[..., float],
    to_tile: Callable[..., Any],
    dtype: type = np.float64,
    prepare: Callable[..., None] = _nothing,
) -> Callable[..., float]:
    """Return a block form, given ``to_tile(query, tile, constants)``, which returns float64 lanes.

    A tile has this `dtype`, and a spare last column, which ``prepare(tile, width)`` may fill.
    Where transposing would not pay, `distance` is used.
    """
    looped, read = in_a_loop(distance), _as_float if dtype is np.float64 else _as_stored

    @compiled(allocates=False)
    def block(
        queries: np.ndarray,
        query_offsets: np.ndarray,
        items: np.ndarray,
        offsets: np.ndarray,
        constants: np.ndarray,
        limit: float,
        out: np.ndarray,
    ) -> float:
        wide_vectors()
        (rows, columns), width = out.shape, len(items) // out.shape[1]
        if rows < _FEWEST_QUERIES or columns < _FEWEST_ITEMS or width > _WIDEST:
            return looped(queries, query_offsets, items, offsets, constants, limit, out)
        room, size = stack(_ROOM, dtype), LANES * (width + 1)
        step = LANES * max(_CACHED_VALUES // size, 1)
        for first in range(0, columns, step):
            count = min(step, columns - first)
            for start in range(0, count, LANES):
                tile = row_at(room, offsets[:0], size, start // LANES)
                for lane in range(LANES):
                    # Spare lanes repeat the last item.
                    item = (first + min(start + lane, count - 1)) * width
                    for column in range(width):
                        tile[np.uint64(column * LANES + lane)] = read(items, item + column)
                prepare(tile, width)
            for row in range(rows):
                query = row_at(queries, offsets[:0], width, row)
                found = view(out.ctypes.data + row * out.strides[0] + 8 * first, count, np.float64)
                for start in range(0, count, LANES):
                    tile = row_at(room, offsets[:0], size, start // LANES)
                    lanes.store_within(found, start, to_tile(query, tile, constants))
        return 0.0

    return block
