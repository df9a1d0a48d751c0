"""The dynamic program that both distances share, run along the table's anti-diagonals.

A cell depends only on the two diagonals before its own, so a diagonal is computed with vector
instructions. Costs never fall along a path, so cells over the limit are trimmed from both ends of
each diagonal, and the sweep stops when two diagonals in a row have none left.

The query is kept reversed, and a cell's *lane* is its place in that reversed query, counted from 1.
Along a diagonal, lanes and the item's steps then rise together.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from metricspace import lanes
from metricspace.kernels import compiled, wide_vectors
from metricspace_timeseries.series import LANES, PADDING

CHANNELS, WINDOW, SPLIT_COST, HEADER = range(4)
"""The constants, which also start the context. Under warping, `SPLIT_COST` is negative."""

DIAGONALS = 3
_TRIM_EVERY = 8


@compiled
def focus(query: np.ndarray, constants: np.ndarray, extra: int) -> np.ndarray:
    """Return the constants, the reversed query, room for the diagonals, and `extra` more values."""
    stride = len(query) // int(constants[CHANNELS])
    context = np.zeros(HEADER + len(query) + DIAGONALS * stride + extra)
    for place in range(HEADER):
        context[place] = constants[place]
    for start in range(0, len(query), stride):
        steps = stride - PADDING
        for step in range(steps):
            context[HEADER + start + steps - step] = query[start + 1 + step]
    return context


@compiled(inline=True)
def _split(new: Any, a: Any, b: Any, cost: float) -> Any:
    """Return the price of making `new` by splitting a value that lies between `a` and `b`."""
    nearest = lanes.greater(lanes.lesser(new, lanes.greater(a, b)), lanes.lesser(a, b))
    return lanes.magnitude(new - nearest) + cost


@compiled(inline=True)
def at(array: np.ndarray, place: int) -> float:
    """Read without the check for a negative index, which would keep loops from vectorizing."""
    return array[np.uint64(place)]


@compiled(inline=True)
def _live(context: np.ndarray, start: int, low: int, high: int, limit: float) -> tuple[int, int]:
    """Trim the cells over `limit` from both ends of a diagonal."""
    while low <= high and at(context, start + low) > limit:
        low += 1
    while low <= high and at(context, start + high) > limit:
        high -= 1
    return (low, high) if low <= high else (len(context), -1)


@compiled(allocates=False)
def sweep(steps: int, item: np.ndarray, context: np.ndarray, limit: float, scale: float) -> float:
    """Return the cost of the cheapest path, or a value above `limit` if it is.

    Warping multiplies each difference by `scale` before squaring it.
    """
    wide_vectors()
    channels, cost = int(context[CHANNELS]), context[SPLIT_COST]
    stride, item_stride = steps + PADDING, len(item) // channels
    item_steps = item_stride - PADDING
    window = int(min(context[WINDOW], steps + item_steps))
    lead, lag = window + max(steps - item_steps, 0), window + max(item_steps - steps, 0)

    # Where the three diagonals start, and the lanes that may be within the limit in two of them.
    older = HEADER + channels * stride
    last, current = older + stride, older + 2 * stride
    older_low = older_high = last_low = steps + 1
    last_high = steps
    context[older + steps + 1] = 0.0
    context[last + steps] = context[last + steps + 1] = np.inf

    for diagonal in range(steps + item_steps - 1):
        low = max(min(last_low, older_low) - 1, steps - ((diagonal + lead) >> 1), 1)
        high = min(max(last_high, older_high - 1), steps - ((diagonal - lag + 1) >> 1))
        high = min(high, steps + item_steps - 1 - diagonal)
        for lane in range(low, high + 1, LANES):
            ours, theirs = HEADER + lane, 1 + diagonal - steps + lane
            a, b = lanes.load(context, ours, LANES), lanes.load(item, theirs, LANES)
            left = lanes.load(context, last + lane, LANES)
            above = lanes.load(context, last + lane + 1, LANES)
            corner = lanes.load(context, older + lane + 1, LANES)
            if cost < 0:
                gap = (a - b) * scale
                squares = gap * gap
                for _ in range(1, channels):
                    ours, theirs = ours + stride, theirs + item_stride
                    a, b = lanes.load(context, ours, LANES), lanes.load(item, theirs, LANES)
                    gap = (a - b) * scale
                    squares = squares + gap * gap
                cells = lanes.lesser(corner, lanes.lesser(left, above)) + squares
            else:
                merge = above + _split(a, lanes.load(context, ours + 1, LANES), b, cost)
                split = left + _split(b, lanes.load(item, theirs - 1, LANES), a, cost)
                cells = lanes.lesser(corner + lanes.magnitude(a - b), lanes.lesser(merge, split))
            lanes.store(context, current + lane, cells)
        context[np.uint64(current + low - 1)] = context[np.uint64(current + high + 1)] = np.inf

        older, last, current = last, current, older
        older_low, older_high, last_low, last_high = last_low, last_high, low, high
        if (diagonal + 1) % _TRIM_EVERY == 0 or low > high:
            older_low, older_high = _live(context, older, older_low, older_high, limit)
            last_low, last_high = _live(context, last, last_low, last_high, limit)
            if max(older_high, last_high) < 0:
                return np.inf
    return context[last + 1] if last_low == 1 <= last_high else np.inf
