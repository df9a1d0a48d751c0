"""The layout of a projection index, and the arithmetic on its codes.

A *code* is an item moved to a grid of int16 coordinates, by a map that shortens every distance, or
lengthens it by no more than the `SLACK` of rounding. Distances between codes are int32, and
*reduced*: squared for the 2-norm.

A *panel* holds 64 codes side by side, two coordinates at a time, which is how processors multiply
int16: its shape is (pair of coordinates, 64 × 2).
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from metricspace import lanes
from metricspace.algorithms.alignment import aligned_zeros
from metricspace.kernels import compiled

PANEL = 64
PAIR = 2 * PANEL
"""How many int16 values a panel has for each pair of coordinates."""
STAGE = 8
"""Pairs of coordinates in a box, and between two checks of whether to give up on a leaf."""
EDGE = 16000
"""No code is longer, but for rounding; so no difference or reduced distance overflows."""
UNIT = 2**15
"""What stands for 1 in the basis."""
FAR = 2**31 - 1
"""Above every reduced distance."""
RESIDUAL = 2 * STAGE - 1
"""Where a shortened code holds the length of what the basis leaves out."""
MOST_AXES = 3 * PANEL
"""Wider rows are shortened to this many principal axes or fewer, or not rotated at all."""
CACHE_BYTES = 1 << 20
"""Leaves of up to this size are taken to stay in a core's own cache."""

NORM, SCALE, SLACK, LOST, KEPT, SIFTS, DIRECTIONS, LONGEST = range(8)
"""Places in `Tables.facts`."""


class Tables(NamedTuple):
    facts: np.ndarray
    """The codes' norm: 1, 2 or infinity. Grid steps in a unit of distance. The most that rounding
    adds to a distance. The reduced distance that shortening may hide, or 0 if codes are complete.
    The least share of a vector's length that its code keeps, rounding apart. Whether a batch is
    quicker in blocks than through the tree. Whether rows stand for their directions. The
    greatest squared length of a code."""
    center: np.ndarray
    gains: np.ndarray
    """Grid steps in a unit of each column."""
    columns: np.ndarray
    """Without a basis, the column that each coordinate of a code comes from."""
    basis: np.ndarray
    """Panels whose "codes" are the principal axes; perhaps none."""
    leaves: np.ndarray
    """A panel each, and then one more row: the codes' squared lengths, as int32."""
    ids: np.ndarray
    boxes: np.ndarray
    """(group, low or high, pair, 64 × 2): each panel of corners bounds 64 leaves. After those come
    panels that bound 64 of the groups each."""


def filter_norm(p: float, width: int) -> tuple[float, float]:
    """Return a norm for the codes, and how many times the p-norm it can be."""
    if p == 1 or p > 6:
        return (1.0 if p == 1 else math.inf), 1.0
    return 2.0, max(width ** (0.5 - 1 / p), 1.0)


def longest_square(leaves: np.ndarray) -> float:
    return float(leaves[:, -1].view(np.int32).max(initial=0))


def panels_for(count: int) -> int:
    return -(-count // PANEL)


def read_only(array: np.ndarray) -> np.ndarray:
    """Return a view of the one type that the kernels are compiled for."""
    view = array.view()
    view.setflags(write=False)
    return view


@compiled(allocates=False)
def fill_panels(codes: np.ndarray, order: np.ndarray, panels: np.ndarray) -> None:
    """Lay out ``codes[order]``, and their squares if there is a row to spare. All are int32 pairs.

    The last panel is filled up with its last code.
    """
    pairs = codes.shape[1]
    for place in range(len(panels) * PANEL):
        code, panel = codes[order[min(place, len(order) - 1)]], panels[place // PANEL]
        for pair in range(pairs):
            panel[pair, np.uint64(place % PANEL)] = code[pair]
        if len(panel) > pairs:
            square = np.int32(0)
            for pair in range(pairs):
                low, high = np.int16(code[pair]), np.int16(code[pair] >> 16)
                square = np.int32(square + low * low + high * high)
            panel[pairs, place % PANEL] = square


def as_panels(codes: np.ndarray) -> np.ndarray:
    """Lay out int16 rows of an even length as panels."""
    panels = aligned_zeros((panels_for(len(codes)), codes.shape[1] // 2, PAIR), np.int16)
    fill_panels(codes.view(np.int32), np.arange(len(codes), dtype=np.uint32), panels.view(np.int32))
    return panels


@compiled(inline=True, allocates=False)
def spread(pairs: np.ndarray, place: int) -> Any:
    """Return one pair of a code, seen as int32, for each of a panel's 64."""
    return lanes.reinterpret(lanes.splat(pairs[np.uint64(place)], PANEL), np.int16)


@compiled(inline=True, allocates=False)
def accumulate(totals: Any, gaps: Any, norm: float) -> Any:
    """Bring one more pair of coordinates into the totals, which `settle` makes distances of."""
    if norm == 2.0:
        return totals + lanes.pair_products(gaps, gaps)
    sizes = lanes.magnitude(gaps)
    if norm == 1.0:
        return totals + lanes.pair_products(sizes, sizes & 0 | 1)
    return lanes.reinterpret(lanes.greater(lanes.reinterpret(totals, np.int16), sizes), np.int32)


@compiled(inline=True, allocates=False)
def settle(totals: Any, norm: float) -> Any:
    """Return reduced distances. Until then, a total holds the largest gap in either half."""
    return lanes.greater(totals >> 16, totals & 0xFFFF) if norm > 2.0 else totals


@compiled(inline=True, allocates=False)
def reduced(tables: Tables, steps: float) -> int:
    """Return the largest reduced distance between the codes of items that are `steps` apart."""
    steps += tables.facts[SLACK]
    value = steps * steps if tables.facts[NORM] == 2.0 else steps
    return int(value) if value < FAR - 1 else FAR - 1
