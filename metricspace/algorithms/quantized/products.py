"""Integer products between codes: of queries with a panel of items.

A *panel* holds the codes of 64 items side by side, four coordinates at a time, which is how
processors multiply bytes: its shape is (row, 64 × 4). Codes are unsigned, and of 8, 4 or 2 bits.
Short ones share their bytes: the first coordinates are in the lowest bits of all the rows, the next
in the bits above. A query's *words* are the sum of its signed eight-bit code, and then that code, a
quad of coordinates to an int32.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from metricspace import lanes
from metricspace.kernels import compiled, wide_vectors

PANEL = 64
QUAD = 4 * PANEL
"""How many bytes a row of a panel has."""
TILE = 6
"""How many queries `tile_products` takes at most."""
TILE_PRODUCTS = TILE * PANEL


def panel_rows(width: int, bits: int) -> int:
    return -(-width * bits // 32)


@compiled(inline=True, allocates=False)
def word_count(width: int) -> int:
    """Return how many words a query needs, for codes of any length."""
    return 1 + -(-width // 16) * 4


@compiled(inline=True, allocates=False)
def _less_zeros(words: np.ndarray, bits: int) -> np.int32:
    """Return a start for a sum, that takes the code of 0 out. Short codes have it between two."""
    return np.int32(-words[0] * (128 - (128 >> bits)) >> 8 - bits)


def _tile_in_strips(strip: int) -> Callable[..., None]:
    """Compile a whole tile with the sums for `strip` items at a time held in registers."""
    strip_bytes = 4 * strip

    @compiled(inline=True, allocates=False)
    def start(words: np.ndarray, bits: int) -> Any:
        return lanes.splat(_less_zeros(words, bits), strip)

    @compiled(inline=True, allocates=False)
    def add(totals: Any, codes: Any, words: np.ndarray, place: int) -> Any:
        quad = lanes.reinterpret(lanes.splat(words[np.uint64(place)], strip), np.int8)
        return lanes.add_byte_products(totals, codes, quad)

    @compiled(inline=True, allocates=False)
    def tile(panel: Any, bits: int, words: Any, queries: Any, out: np.ndarray) -> None:
        last = len(queries) - 1
        w0, w1, w2 = words[queries[0]], words[queries[1]], words[queries[min(2, last)]]
        w3, w4 = words[queries[min(3, last)]], words[queries[min(4, last)]]
        w5 = words[queries[last]]
        for first in range(0, PANEL, strip):
            t0, t1 = start(w0, bits), start(w1, bits)
            t2, t3 = start(w2, bits), start(w3, bits)
            t4, t5, place = start(w4, bits), start(w5, bits), 1
            for low in range(0, 8, bits):
                if low:  # Codes are masked where they lie, so the sums so far move up to them.
                    t0, t1, t2 = t0 << bits, t1 << bits, t2 << bits
                    t3, t4, t5 = t3 << bits, t4 << bits, t5 << bits
                for row in range(len(panel)):
                    codes = lanes.load(panel, row * QUAD + 4 * first, strip_bytes)
                    codes &= (1 << bits) - 1 << low
                    t0, t1 = add(t0, codes, w0, place), add(t1, codes, w1, place)
                    t2, t3 = add(t2, codes, w2, place), add(t3, codes, w3, place)
                    t4, t5 = add(t4, codes, w4, place), add(t5, codes, w5, place)
                    place += 1
            lanes.store(out, first, t0)
            lanes.store(out, first + PANEL, t1)
            lanes.store(out, first + 2 * PANEL, t2)
            lanes.store(out, first + 3 * PANEL, t3)
            lanes.store(out, first + 4 * PANEL, t4)
            lanes.store(out, first + 5 * PANEL, t5)

    return tile


_in_large_registers, _in_small_registers = _tile_in_strips(PANEL), _tile_in_strips(16)


@compiled(allocates=False)
def tile_products(panel: Any, bits: int, words: Any, queries: Any, out: np.ndarray) -> None:
    """Write 64 products for each of two to six `queries`, which are rows of `words`."""
    wide_vectors()
    if lanes.register_bytes() < 64:
        _in_small_registers(panel, bits, words, queries, out)
    elif bits == 8:  # As a constant, it needs no mask.
        _in_large_registers(panel, 8, words, queries, out)
    else:
        _in_large_registers(panel, bits, words, queries, out)


@compiled(inline=True, allocates=False)
def panel_products(panel: np.ndarray, bits: int, words: np.ndarray) -> Any:
    """Return the 64 products of one query."""
    totals, place = lanes.splat(_less_zeros(words, bits), PANEL), 1
    for low in range(0, 8, bits):
        if low:
            totals <<= bits
        for row in range(len(panel)):
            codes = lanes.load(panel, row * QUAD, QUAD) & (1 << bits) - 1 << low
            asked = lanes.reinterpret(lanes.splat(words[np.uint64(place)], PANEL), np.int8)
            totals, place = lanes.add_byte_products(totals, codes, asked), place + 1
    return totals
