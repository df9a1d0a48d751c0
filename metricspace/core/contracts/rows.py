"""Packed items: a row of numbers for each, as compiled kernels read them."""

from __future__ import annotations

from typing import Any, TypeAlias

import attrs
import numpy as np

from metricspace.core.errors import PluginError
from metricspace.core.native.jit import address_of


@attrs.define(eq=False)
class Ragged:
    """Rows of different lengths: row ``i`` is ``values[offsets[i]:offsets[i + 1]]``.

    Both are contiguous and one-dimensional, and `offsets` is int64. The first offset of a slice
    need not be 0.
    """

    values: np.ndarray
    offsets: np.ndarray

    @classmethod
    def from_lengths(cls, values: np.ndarray, lengths: Any) -> Ragged:
        """Cut `values` into rows of these lengths."""
        offsets = np.zeros(len(lengths) + 1, np.int64)
        np.add.accumulate(lengths, dtype=np.int64, out=offsets[1:])
        return cls(values, offsets)

    @property
    def dtype(self) -> np.dtype:
        return self.values.dtype

    @property
    def lengths(self) -> np.ndarray:
        return self.offsets[1:] - self.offsets[:-1]

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, which: Any) -> Any:
        """Return one row, or the rows of a slice or an array of positions."""
        if isinstance(which, slice):
            start, stop, _ = which.indices(len(self))
            return Ragged(self.values, self.offsets[start : stop + 1])
        starts, stops = self.offsets[which], self.offsets[which + 1]
        if not starts.ndim:
            return self.values[starts:stops]
        lengths = stops - starts
        taken = Ragged.from_lengths(self.values, lengths)
        shifts = np.repeat(starts - taken.offsets[:-1], lengths)
        return Ragged(self.values[shifts + np.arange(len(shifts))], taken.offsets)

    def astype(self, dtype: Any, copy: bool = True) -> Ragged:
        return Ragged(self.values.astype(dtype, copy=copy), self.offsets)


Rows: TypeAlias = "np.ndarray | Ragged"
"""A C-contiguous 2-D array, or `Ragged` rows."""


def locations(rows: Rows | None) -> tuple[int, int, int, int]:
    """Describe rows to compiled code: values, offsets, width and bytes a value."""
    if rows is None:
        return 0, 0, 0, 0
    if isinstance(rows, Ragged):
        return address_of(rows.values), address_of(rows.offsets), 0, rows.values.itemsize
    if not rows.flags.c_contiguous:
        raise PluginError("packed rows must be C-contiguous")
    return address_of(rows), 0, rows.shape[1], rows.itemsize


def equal_rows(rows: Rows, firsts: np.ndarray, seconds: np.ndarray) -> np.ndarray:
    """Tell which of these pairs of rows have the same bytes."""
    whole = f"V{rows.dtype.itemsize}"
    if not isinstance(rows, Ragged):
        return (rows[firsts].view(whole) == rows[seconds].view(whole)).all(axis=1)
    offsets = rows.offsets
    equal = offsets[firsts + 1] - offsets[firsts] == offsets[seconds + 1] - offsets[seconds]
    left, right = rows[firsts[equal]], rows[seconds[equal]]
    (differing,) = np.nonzero(left.values.view(whole) != right.values.view(whole))
    equal[np.flatnonzero(equal)[np.searchsorted(left.offsets, differing, "right") - 1]] = False
    return equal


def mean_length(rows: Rows, start: int = 0, stop: int | None = None) -> float:
    if not isinstance(rows, Ragged):
        return float(rows.shape[1])
    stop = len(rows) if stop is None else stop
    return (rows.offsets.item(stop) - rows.offsets.item(start)) / max(stop - start, 1)


def read_only(array: np.ndarray) -> np.ndarray:
    """Return a view through which `array` cannot be changed."""
    view = array.view()
    view.setflags(write=False)
    return view


def read_only_rows(rows: Rows) -> Rows:
    """Return rows as algorithms get them. Were they at times writable, code would compile twice."""
    if isinstance(rows, Ragged):
        return Ragged(read_only(rows.values), read_only(rows.offsets))
    return read_only(rows)
