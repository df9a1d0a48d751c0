"""Integer products between eight-bit codes: of queries with a panel of items.

A *panel* holds the codes of 64 items side by side, four coordinates at a time, which is how
processors multiply bytes: its shape is (quad of coordinates, 64 × 4). They are unsigned, with
`ZERO` for 0. A query's *words* are its signed code, a quad to an int32, after a first word that
takes `ZERO`'s share out of every product.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from metricspace import lanes
from metricspace.kernels import compiled, wide_vectors

PANEL = 64
QUAD = 4 * PANEL
"""How many bytes a panel has for each quad of coordinates."""
ZERO = 128
TILE = 6
"""How many queries `tile_products` takes."""
TILE_PRODUCTS = TILE * PANEL


def _tile_in_strips(strip: int) -> Callable[..., None]:
    """Compile `tile_products` with the sums for `strip` items at a time held in registers."""
    strip_bytes = 4 * strip

    @compiled(inline=True, allocates=False)
    def add(totals: Any, codes: Any, words: np.ndarray, place: int) -> Any:
        quad = lanes.reinterpret(lanes.splat(words[np.uint64(place)], strip), np.int8)
        return lanes.add_byte_products(totals, codes, quad)

    @compiled(inline=True, allocates=False)
    def tile(panel: np.ndarray, words: np.ndarray, out: np.ndarray) -> None:
        for first in range(0, PANEL, strip):
            t0, t1 = lanes.splat(words[0], strip), lanes.splat(words[1], strip)
            t2, t3 = lanes.splat(words[2], strip), lanes.splat(words[3], strip)
            t4, t5 = lanes.splat(words[4], strip), lanes.splat(words[5], strip)
            for quad in range(len(panel)):
                codes = lanes.load(panel, quad * QUAD + 4 * first, strip_bytes)
                place = (quad + 1) * TILE
                t0, t1 = add(t0, codes, words, place), add(t1, codes, words, place + 1)
                t2, t3 = add(t2, codes, words, place + 2), add(t3, codes, words, place + 3)
                t4, t5 = add(t4, codes, words, place + 4), add(t5, codes, words, place + 5)
            lanes.store(out, first, t0)
            lanes.store(out, first + PANEL, t1)
            lanes.store(out, first + 2 * PANEL, t2)
            lanes.store(out, first + 3 * PANEL, t3)
            lanes.store(out, first + 4 * PANEL, t4)
            lanes.store(out, first + 5 * PANEL, t5)

    return tile


_in_large_registers, _in_small_registers = _tile_in_strips(PANEL), _tile_in_strips(16)


@compiled(allocates=False)
def tile_products(panel: np.ndarray, words: np.ndarray, out: np.ndarray) -> None:
    """Write the 6 × 64 products of a tile, whose flat `words` take the six queries in turn."""
    wide_vectors()
    if lanes.register_bytes() == 64:
        _in_large_registers(panel, words, out)
    else:
        _in_small_registers(panel, words, out)


@compiled(inline=True, allocates=False)
def panel_products(panel: np.ndarray, words: np.ndarray) -> Any:
    """Return the 64 products of one query."""
    totals = lanes.splat(words[0], PANEL)
    for quad in range(len(panel)):
        asked = lanes.reinterpret(lanes.splat(words[np.uint64(quad + 1)], PANEL), np.int8)
        totals = lanes.add_byte_products(totals, lanes.load(panel, quad * QUAD, QUAD), asked)
    return totals
