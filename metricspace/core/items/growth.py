"""Appending to stored collections in amortized constant time, while others read them.

A buffer may be longer than the `size` in use. Appending writes only past `size`, which no reader
of an earlier snapshot looks at, so states share their buffers. What a failed update left there is
overwritten by the next.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from metricspace.core.contracts.rows import Ragged, read_only
from metricspace.core.items.exact import common_dtype, exact_rows, fits
from metricspace.core.items.flat_sets import FlatSets
from metricspace.core.items.frames import Frame, SparseRows
from metricspace.core.items.records import names_in


def appended(buffer: Any, size: int, more: Any, *, widen: bool = True) -> Any:
    """Return a buffer that holds the first `size` of `buffer`, then `more`.

    Without `widen`, stored values keep their dtype, if need be by becoming a list of rows.
    """
    if isinstance(buffer, Ragged):
        end = int(buffer.offsets[size])
        values = appended(buffer.values, end, more.values[more.offsets[0] : more.offsets[-1]])
        ends = more.offsets[1:] + (end - more.offsets[0])
        return Ragged(values, appended(buffer.offsets, size + 1, ends))
    if isinstance(buffer, Frame) and isinstance(more, Frame) and more.columns == buffer.columns:
        values = appended(buffer.values, size, more.values, widen=widen)
        if isinstance(values, np.ndarray):
            return Frame(values, buffer.columns)
    elif isinstance(buffer, SparseRows) and isinstance(more, SparseRows):
        if buffer.matrix.shape[1] == more.matrix.shape[1]:
            return _appended_sparse(buffer, size, more.matrix)
    elif isinstance(buffer, FlatSets) and isinstance(more, FlatSets):
        end = int(buffer.offsets[size])
        offsets = _appended_rows(buffer.offsets, size + 1, more.offsets[1:] + end)
        return FlatSets(appended(buffer.members, end, more.members), offsets)
    elif isinstance(buffer, np.ndarray):
        rows = _rows_like(buffer, more, widen)
        if rows is not None:
            return _appended_rows(buffer, size, rows)
    if not isinstance(buffer, list):
        buffer = list(buffer[:size])
    buffer[size:] = more
    return buffer


def _appended_sparse(rows: SparseRows, size: int, more: Any) -> SparseRows:
    old = rows.matrix
    data, indices, indptr = rows.buffers or (old.data, old.indices, old.indptr)
    end = int(indptr[size])
    data = _appended_rows(data, end, more.data.astype(np.result_type(data, more.data)))
    indices = _appended_rows(indices, end, more.indices.astype(np.int64))
    indptr = _appended_rows(indptr, size + 1, more.indptr[1:].astype(np.int64) + end)
    # SciPy's constructor would read, and may copy, arrays that were passed to it.
    size, end = size + more.shape[0], end + len(more.data)
    matrix = type(old)((size, old.shape[1]), dtype=data.dtype)
    matrix.data, matrix.indices, matrix.indptr = data[:end], indices[:end], indptr[: size + 1]
    return SparseRows(matrix, (data, indices, indptr))


def _rows_like(buffer: np.ndarray, more: Any, widen: bool) -> np.ndarray | None:
    """Return `more` in a dtype that it and `buffer` can share without loss, if there is one."""
    if isinstance(more, list) and any(map(names_in, {type(item): item for item in more}.values())):
        return None  # An array would lose their names.
    try:
        rows = np.asarray(more, object) if buffer.dtype == object else exact_rows(more)
    except (ValueError, TypeError):
        return None
    if rows.shape[1:] != buffer.shape[1:]:
        return None
    if rows.dtype == buffer.dtype:
        return rows
    if not {rows.dtype.kind, buffer.dtype.kind} <= set("biuf"):
        return rows if widen and rows.dtype == object and not buffer.dtype.names else None
    if (widen or rows.dtype <= buffer.dtype) and fits(rows, buffer.dtype):
        return rows.astype(buffer.dtype)
    wide = common_dtype([rows, buffer]) if widen else None
    return None if wide is None else rows.astype(wide)


def _appended_rows(buffer: np.ndarray, size: int, rows: np.ndarray) -> np.ndarray:
    total = size + len(rows)
    if total > len(buffer) or rows.dtype != buffer.dtype:
        larger = np.zeros((total + total // 2, *buffer.shape[1:]), rows.dtype)
        larger[:size] = buffer[:size]
        buffer = read_only(larger)
    if len(rows):
        # Only a buffer made above has room to spare, and its base is writable.
        buffer.base[size:total] = rows  # type: ignore[index]
    return buffer
