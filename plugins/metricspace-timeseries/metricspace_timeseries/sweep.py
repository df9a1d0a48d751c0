"""The dynamic program that both distances share, run along the table's anti-diagonals.

A cell depends only on the two diagonals before its own, so a diagonal is computed with vector
instructions. Costs never fall along a path, so cells over the limit are trimmed from both ends of
each diagonal, and the sweep stops when two diagonals in a row have none left.

The query is kept reversed, and a cell's *lane* is its place in that reversed query, counted from 1.
Along a diagonal, lanes and the item's steps then rise together.
"""

from __future__ import annotations

import numpy as np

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
def least(a: float, b: float) -> float:
    """Unlike ``min``, this is one instruction."""
    return a if a < b else b


@compiled(inline=True)
def most(a: float, b: float) -> float:
    return a if a > b else b


@compiled(inline=True)
def outside(value: float, low: float, high: float) -> float:
    """Return how far `value` is from the range."""
    return abs(value - most(least(value, high), low))


@compiled(inline=True)
def _split(value: float, a: float, b: float, cost: float) -> float:
    return cost + outside(value, least(a, b), most(a, b))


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


@compiled(_nrt=False)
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
        lanes = (high - low + LANES) & -LANES
        ours, theirs = HEADER + low, 1 + diagonal - steps + low
        cells, sides, corners = current + low, last + low, older + low + 1
        if cost < 0:
            for lane in range(lanes):
                gap = (at(context, ours + lane) - at(item, theirs + lane)) * scale
                side = least(at(context, sides + lane), at(context, sides + lane + 1))
                best = least(side, at(context, corners + lane))
                context[np.uint64(cells + lane)] = best + gap * gap
            for _ in range(1, channels):
                ours, theirs = ours + stride, theirs + item_stride
                for lane in range(lanes):
                    gap = (at(context, ours + lane) - at(item, theirs + lane)) * scale
                    context[np.uint64(cells + lane)] += gap * gap
        else:
            for lane in range(lanes):
                a, b = at(context, ours + lane), at(item, theirs + lane)
                a_before, b_before = at(context, ours + lane + 1), at(item, theirs + lane - 1)
                move = at(context, corners + lane) + abs(a - b)
                merge = at(context, sides + lane + 1) + _split(a, a_before, b, cost)
                split = at(context, sides + lane) + _split(b, b_before, a, cost)
                context[np.uint64(cells + lane)] = least(move, least(merge, split))
        context[np.uint64(current + low - 1)] = context[np.uint64(current + high + 1)] = np.inf

        older, last, current = last, current, older
        older_low, older_high, last_low, last_high = last_low, last_high, low, high
        if (diagonal + 1) % _TRIM_EVERY == 0 or low > high:
            older_low, older_high = _live(context, older, older_low, older_high, limit)
            last_low, last_high = _live(context, last, last_low, last_high, limit)
            if max(older_high, last_high) < 0:
                return np.inf
    return context[last + 1] if last_low == 1 <= last_high else np.inf
