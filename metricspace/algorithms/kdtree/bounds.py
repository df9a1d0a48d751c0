"""Distances to the boxes and the blocks of a KD-tree.

They are *reduced*: squared for the 2-norm. They only filter; each point that passes is measured
again by the metric, which decides.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from metricspace import lanes
from metricspace.algorithms.kdtree.tables import BLOCK, Tables
from metricspace.kernels import compiled

_UNDERFLOW = 1e-300
_FLOAT32_UNDERFLOW = 1e-37
_FLOAT32_STEP = 2.0**-23


@compiled(inline=True, allocates=False)
def accumulate(total: float, difference: float, norm: float) -> float:
    if norm == 2.0:
        return total + difference * difference
    return total + abs(difference) if norm == 1.0 else max(total, abs(difference))


@compiled(inline=True, allocates=False)
def accumulate_lanes(totals: Any, differences: Any, norm: float) -> Any:
    if norm == 2.0:
        return lanes.multiply_add(differences, differences, totals)
    sizes = lanes.magnitude(differences)
    return totals + sizes if norm == 1.0 else lanes.greater(totals, sizes)


@compiled(inline=True, allocates=False)
def box_reach(limit: float, norm: float) -> float:
    """Return the reduced distance beyond which a box is ruled out, despite rounding."""
    limit *= 1.0 + 1e-12
    return accumulate(_UNDERFLOW, limit, norm) if norm == 2.0 else limit


@compiled(inline=True, allocates=False)
def to_box(tables: Tables, node: int, query: np.ndarray, norm: float) -> float:
    total, row = 0.0, np.uint64(node)
    for axis in range(len(query)):
        low, high = np.float64(tables.boxes[row, 0, axis]), np.float64(tables.boxes[row, 1, axis])
        total = accumulate(total, query[axis] - min(max(query[axis], low), high), norm)
    return total


@compiled(inline=True, allocates=False)
def as_keys(totals: Any) -> Any:
    """Return the bits of reduced distances as float32, which sort as the distances do."""
    return lanes.reinterpret(lanes.convert(totals, np.float32), np.uint32)


@compiled(inline=True, allocates=False)
def widened(reduced: float, by: float, norm: float) -> float:
    """Return the reduced form of a distance that is longer `by` so much."""
    return (math.sqrt(reduced) + by) ** 2 if by and norm == 2.0 else reduced + by


@compiled(inline=True, allocates=False)
def past_rounding(reduced: float, width: int) -> float:
    """Return the most that a reduced distance can be as a key, or a key as a reduced distance."""
    return reduced * (1.0 + _FLOAT32_STEP * (2 * width + 8)) + _FLOAT32_UNDERFLOW


@compiled(inline=True, allocates=False)
def last_key(reach: float, width: int) -> Any:
    """Return the key beyond which a point is out of reach. It overflows where float32 sums do."""
    return np.float32(past_rounding(reach, width)).view(np.uint32)


@compiled(inline=True, allocates=False)
def to_block(tables: Tables, block: int, query: np.ndarray, norm: float) -> Any:
    """Return the keys of a block's points, worked out in the points' dtype."""
    totals = lanes.splat(tables.blocks.dtype.type(0), BLOCK)
    for axis in range(len(query)):
        values = lanes.load(tables.blocks, (block * len(query) + axis) * BLOCK, BLOCK)
        totals = accumulate_lanes(totals, values - query[axis], norm)
    return as_keys(totals)


@compiled(inline=True, allocates=False)
def drift_of(tables: Tables, query: np.ndarray) -> float:
    """Return how far `to_block` may move a query, in any norm, by rounding it."""
    total, rounds = 0.0, tables.blocks.dtype.type(0.1) != 0.1
    for axis in range(len(query) if rounds else 0):
        total += abs(query[axis] - tables.blocks.dtype.type(query[axis]))
    return total
