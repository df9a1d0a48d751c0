"""Dynamic time warping (Sakoe and Chiba, 1978), and its lower bound."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from metricspace import costs
from metricspace.kernels import compiled, wide_vectors
from metricspace_timeseries.series import PADDING, Series
from metricspace_timeseries.sweep import CHANNELS, WINDOW, at, focus, sweep

# Below this, squares may have lost digits to underflow.
_TINY = 1e-280
_RESCALE = 2.0**600
_ABOVE_ROUNDING = 1 + 1e-15
_LAYERS = 3


@compiled(inline=True)
def _least(a: float, b: float) -> float:
    """Unlike ``min``, this is one instruction."""
    return a if a < b else b


@compiled(inline=True)
def _most(a: float, b: float) -> float:
    return a if a > b else b


@compiled(inline=True)
def _outside(value: float, low: float, high: float) -> float:
    return value - _most(_least(value, high), low)


@compiled
def _focus(query: np.ndarray, constants: np.ndarray) -> np.ndarray:
    """End the context with the query's envelope: its floor and then its ceiling, laid out as rows.

    The spare value before a channel holds the extreme of the whole channel.
    """
    context = focus(query, constants, 2 * len(query))
    floor, ceiling = context[-2 * len(query) :], context[-len(query) :]
    stride = len(query) // int(constants[CHANNELS])
    steps = stride - PADDING
    for start in range(1, len(query), stride):
        low = high = query[start]
        for place in range(start, start + steps):
            low, high = _least(low, at(query, place)), _most(high, at(query, place))
        floor[start - 1], ceiling[start - 1] = low, high
        if constants[WINDOW] < steps:
            values = query[start : start + steps]
            _envelope(values, int(constants[WINDOW]), floor[start:], ceiling[start:])
    return context


@compiled
def _envelope(values: np.ndarray, window: int, floor: np.ndarray, ceiling: np.ndarray) -> None:
    """Find the extremes within `window` of each value, tripling their reach in each pass."""
    for step in range(len(values)):
        floor[step] = ceiling[step] = values[step]
    reach, last = 0, len(values) - 1
    while reach < window:
        jump = min(2 * reach + 1, window - reach)
        lows, highs = floor[: last + 1].copy(), ceiling[: last + 1].copy()
        for step in range(len(values)):
            before, after = max(step - jump, 0), min(step + jump, last)
            floor[step] = _least(lows[step], _least(at(lows, before), at(lows, after)))
            ceiling[step] = _most(highs[step], _most(at(highs, before), at(highs, after)))
        reach += jump


@compiled(inline=True)
def _corner(query: np.ndarray, item: np.ndarray, a: int, b: int, step: int) -> float:
    """Return the least cost of the first L-shaped layers around one corner of the table."""
    total = 0.0
    for layer in range(_LAYERS):
        ours, theirs, nearest = at(query, a + step * layer), at(item, b + step * layer), np.inf
        for other in range(layer + 1):
            across, down = ours - at(item, b + step * other), theirs - at(query, a + step * other)
            nearest = _least(nearest, _least(across * across, down * down))
        total += nearest
    return total


@compiled(fastmath={"reassoc"}, allocates=False)
def _lower_bound(query: np.ndarray, item: np.ndarray, context: np.ndarray) -> float:
    """Every path crosses each layer around the two corners, and each of the item's steps between.

    There it meets a value inside the query's envelope (Keogh, 2002; Tan and others, 2019).
    """
    wide_vectors()
    channels, total = int(context[CHANNELS]), 0.0
    stride, item_stride = len(query) // channels, len(item) // channels
    steps, item_steps = stride - PADDING, item_stride - PADDING
    banded = steps == item_steps and context[WINDOW] < steps
    # In a band narrower than the layers, the envelope is the tighter of the two.
    has_corners = min(steps, item_steps) >= 2 * _LAYERS and not (banded and context[WINDOW] < 2)
    skipped = _LAYERS * has_corners
    for channel in range(channels):
        ours, theirs = 1 + channel * stride, 1 + channel * item_stride
        if has_corners:
            total += _corner(query, item, ours, theirs, 1)
            total += _corner(query, item, ours + steps - 1, theirs + item_steps - 1, -1)
        floor, ceiling = len(context) - 2 * len(query) + ours, len(context) - len(query) + ours
        if banded:
            for step in range(skipped, item_steps - skipped):
                low, high = at(context, floor + step), at(context, ceiling + step)
                total += _outside(at(item, theirs + step), low, high) ** 2
        else:
            low, high = at(context, floor - 1), at(context, ceiling - 1)
            for step in range(skipped, item_steps - skipped):
                total += _outside(at(item, theirs + step), low, high) ** 2
    return math.sqrt(total) if _TINY < total < np.inf else 0.0


@compiled
def _distance(query: np.ndarray, item: np.ndarray, context: np.ndarray, limit: float) -> float:
    steps = len(query) // int(context[CHANNELS]) - PADDING
    squared_limit = max(limit * limit * _ABOVE_ROUNDING, _TINY)
    total = sweep(steps, item, context, squared_limit, 1.0)
    if _TINY <= total < np.inf or total > squared_limit:
        return math.sqrt(total)
    scale = _RESCALE if total < _TINY else 1 / _RESCALE
    # The total is known to be below this once scaled, so equal series are not swept in full.
    ceiling = 2 * _TINY * scale * scale if total < _TINY else np.inf
    return math.sqrt(sweep(steps, item, context, ceiling, scale)) / scale


class Warping(Series):
    distance = _distance
    focus = _focus
    lower_bound = _lower_bound

    def __init__(self, window: int | None, items: Any) -> None:
        super().__init__(items)
        self._window = math.inf if window is None else min(window, 2**53)
        self.constants = np.array([self.channels, self._window, -1.0])

    def seconds(self, length: float) -> float:
        steps = length / self.channels
        cells = length * min(steps, 2 * self._window + 1)
        return costs.STEP * (80 + 33 * steps + 0.7 * cells)
