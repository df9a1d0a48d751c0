"""Checks series, and packs them into rows.

A row holds each channel in turn: one spare value, the steps, then `LANES` spare values, so that
vector loops may read past either end.
"""

from __future__ import annotations

from typing import Any

import numpy as np

import metricspace as ms

LANES = 8
PADDING = LANES + 1
_LARGEST = 1e300


def _as_table(item: Any, position: int) -> np.ndarray:
    """Return a series as steps × channels."""
    try:
        values = np.asarray(item)
        if values.dtype == object:
            values = np.array(values.tolist())
    except ValueError:
        values = np.array(None)
    if values.dtype.kind not in "biuf" or values.ndim not in (1, 2):
        raise ms.BadItem(position, "is not a series of numbers", ms.InvalidTypeError)
    if not values.size:
        raise ms.BadItem(position, "is empty")
    if values.ndim == 2 and len(values) == 1 and values.size > 1:
        raise ms.BadItem(position, "has one step of many channels; time must be its first axis")
    return values.reshape(len(values), -1)


class Series(ms.Kernel):
    """A kernel on series of any lengths, all with as many channels as the first."""

    def __init__(self, items: Any) -> None:
        self.channels = _as_table(items[0], 0).shape[1]

    def pack(self, items: Any) -> ms.Ragged:
        if isinstance(items, ms.Frame):
            items = items.values
        if isinstance(items, np.ndarray) and items.dtype != object:
            groups = [items.reshape(len(items), *self._checked(items[0], 0).shape)]
        else:
            groups = [self._checked(item, position)[None] for position, item in enumerate(items)]
        steps = np.concatenate(parts := list(map(_steps, groups)))
        if not steps.all():
            raise ms.BadItem(int(steps.argmin()), "holds nothing but NaN")
        values = np.concatenate(list(map(_padded, groups, parts)))
        rows = ms.Ragged.from_lengths(values, self.channels * (steps + PADDING))
        if not (usable := np.abs(rows.values) <= _LARGEST).all():
            position = np.searchsorted(rows.offsets, usable.argmin(), "right") - 1
            raise ms.BadItem(
                int(position), f"has a NaN before its end, or a value beyond ±{_LARGEST:g}"
            )
        return rows

    def _checked(self, item: Any, position: int) -> np.ndarray:
        table = _as_table(item, position)
        if table.shape[1] != self.channels:
            raise ms.BadItem(position, f"has {table.shape[1]} channels, not {self.channels}")
        return table


def _steps(group: np.ndarray) -> np.ndarray:
    """Return each series' length, less the steps at its end that are NaN in every channel."""
    if not np.isnan(group[:, -1, 0]).any():
        return np.full(len(group), group.shape[1])
    real = ~np.isnan(group).all(axis=2)
    return (real * np.arange(1, group.shape[1] + 1)).max(axis=1)


def _padded(group: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Return the rows of these series, end to end."""
    count, longest, channels = group.shape
    block = np.zeros((count, channels, longest + PADDING))
    block[:, :, 1 : longest + 1] = group.transpose(0, 2, 1)
    if steps.min() == longest:
        return block.reshape(-1)
    beyond = np.arange(block.shape[2]) - steps[:, None, None]
    return np.where(beyond > 0, 0.0, block)[np.broadcast_to(beyond < PADDING, block.shape)]
