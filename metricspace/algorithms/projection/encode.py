"""Turns an item or a query into its code.

Each step is a contraction, or a rounding whose size is known. So the distance between two codes,
less the slack, is a lower bound for any values at all; far outliers only make it a loose one.
"""

from __future__ import annotations

import math

import numpy as np

from metricspace import lanes
from metricspace.algorithms.projection.tables import (
    EDGE,
    LOST,
    NORM,
    PAIR,
    PANEL,
    RESIDUAL,
    UNIT,
    Tables,
    spread,
)
from metricspace.kernels import compiled, stack, wide_vectors

_SQUARABLE = 1e100


@compiled(inline=True, allocates=False)
def scratch_length(tables: Tables) -> int:
    """Return how many int32 `encode` needs: the code comes first, in pairs."""
    return tables.leaves.shape[1] + PANEL + len(tables.center)


@compiled(inline=True, allocates=False)
def _steps(tables: Tables, row: np.ndarray, column: int, bound: float) -> float:
    steps = (row[column] - tables.center[column]) * tables.gains[column]
    steps = steps if steps > -bound else -bound
    return steps if steps < bound else bound


@compiled(allocates=False, fastmath={"reassoc"})
def _length(tables: Tables, row: np.ndarray) -> float:
    wide_vectors()
    total = 0.0
    for column in range(len(row)):
        steps = _steps(tables, row, column, _SQUARABLE)
        total += steps * steps
    return math.sqrt(total)


@compiled(allocates=False)
def encode(tables: Tables, row: np.ndarray, scratch: np.ndarray) -> float:
    """Write the code of a float64 row at the start of `scratch`, which must hold zeros.

    Returns the factor that pulled a far row in to the edge of the ball, or 1.
    """
    wide_vectors()
    words = scratch[tables.leaves.shape[1] + PANEL :]
    code, grid = scratch.view(np.int16), words.view(np.int16)
    # Move to the nearest point of a ball under the 2-norm, and of a cube under the others.
    bound, shrink, square = float(EDGE), 1.0, 0
    if tables.facts[NORM] == 2.0:
        bound, shrink = _SQUARABLE, min(EDGE / _length(tables, row), 1.0)
    for column in range(len(row)):
        grid[column] = np.rint(_steps(tables, row, column, bound) * shrink)
    for place in range(len(tables.columns)):
        code[place] = grid[tables.columns[place]]

    pairs, kept, products = tables.basis.shape[1], 0, stack(PANEL, np.int32)
    for panel in range(len(tables.basis)):
        totals, start = lanes.splat(np.int32(0), PANEL), panel * pairs * PAIR
        for pair in range(pairs):
            axes = lanes.load(tables.basis, start + pair * PAIR, PAIR)
            totals += lanes.pair_products(axes, spread(words, pair))
        lanes.store(code, panel * PANEL, lanes.convert((totals + UNIT // 2) >> 15, np.int16))
        lanes.store(products, 0, totals)
        for place in range(PANEL):
            kept += np.int64(products[place]) * products[place]
    if tables.facts[LOST]:
        # What the basis leaves of a vector's square is the square of a seminorm, so two such
        # lengths differ by no more than what it leaves of the vectors' difference.
        for column in range(len(row)):
            square += grid[column] * grid[column]
        code[RESIDUAL] = np.rint(math.sqrt(max(square * UNIT * UNIT - kept, 0)) / UNIT)
    return shrink


@compiled
def encode_rows(tables: Tables, rows: np.ndarray, codes: np.ndarray) -> None:
    """Fill `codes`, which are int32 pairs."""
    scratch = np.zeros(scratch_length(tables), np.int32)
    for number in range(len(rows)):
        encode(tables, rows[number], scratch)
        for pair in range(codes.shape[1]):
            codes[number, pair] = scratch[pair]
