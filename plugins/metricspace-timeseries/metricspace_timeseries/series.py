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
        blocks = list(map(_padded, groups))
        lengths = np.repeat([block[0].size for block in blocks], list(map(len, blocks)))
        rows = ms.Ragged.from_lengths(np.concatenate(blocks, axis=None), lengths)
        if not (usable := np.abs(rows.values) <= _LARGEST).all():
            position = np.searchsorted(rows.offsets, usable.argmin(), "right") - 1
            raise ms.BadItem(int(position), f"has a NaN, or a value beyond ±{_LARGEST:g}")
        return rows

    def _checked(self, item: Any, position: int) -> np.ndarray:
        table = _as_table(item, position)
        if table.shape[1] != self.channels:
            raise ms.BadItem(position, f"has {table.shape[1]} channels, not {self.channels}")
        return table


def _padded(group: np.ndarray) -> np.ndarray:
    count, steps, channels = group.shape
    block = np.zeros((count, channels, steps + PADDING))
    block[:, :, 1 : steps + 1] = group.transpose(0, 2, 1)
    return block
