"""Reads a collection as rows of one width, whether its rows are dense or sparse."""

from __future__ import annotations

import itertools
import numbers
from collections.abc import Mapping, Set
from typing import Any, NamedTuple

import numpy as np

import metricspace as ms

NUMBERS = (numbers.Number, np.bool_)
EXACT_IN_FLOAT = 2**52
_WIDEST = 2**31 - 1
_SET_HINT = "to compare the members of lists, pass key=set"


class Entries(NamedTuple):
    """The values of some rows that are not zero, and their columns, in order."""

    columns: ms.Ragged
    values: np.ndarray


def is_sparse(item: Any) -> bool:
    return hasattr(item, "tocsr")


def width_of(item: Any, position: int = 0) -> int:
    """Return the length of a row, or raise `BadItem` for anything else."""
    if isinstance(item, np.ndarray) and item.ndim == 1:
        return len(item)
    if isinstance(item, str):
        problem = (
            "is a string; pass key=set for its characters, key=str.split for its words, "
            "or packed=True to the metric for the bits of hex digits"
        )
        raise ms.BadItem(position, problem, ms.InvalidTypeError)
    if isinstance(item, Set):
        raise ms.BadItem(position, "is a set, where a row was expected", ms.InvalidTypeError)
    if is_sparse(item) and item.shape[:-1] in ((), (1,)):
        if item.shape[-1] > _WIDEST:
            raise ms.BadItem(position, f"has more than {_WIDEST:,} columns", ms.LimitError)
        return item.shape[-1]
    is_sequence = hasattr(item, "__len__") and not isinstance(item, Mapping)
    if not is_sequence or getattr(item, "ndim", 1) != 1:
        raise ms.BadItem(position, "is neither a set nor a row of values", ms.InvalidTypeError)
    return len(item)


def _require_width(items: Any, width: int) -> None:
    # The rows of an array are all alike.
    for position, item in enumerate(items if isinstance(items, list) else [items[0]]):
        if (found := width_of(item, position)) != width:
            raise ms.BadItem(position, f"has {found} values, not {width}")


def dense(items: Any, width: int) -> np.ndarray:
    """Return a 2-D array of numbers, or of objects if no numeric dtype holds the values exactly."""
    _require_width(items, width)
    if isinstance(items, ms.SparseRows):
        return items.matrix.toarray()
    if not isinstance(items, list):
        table = np.asarray(items)
        if _is_plain(table):
            return table
        items = table.tolist()
    rows = list(map(_values, items))
    try:
        table = np.array(rows)
    except ValueError:
        table = np.array(None)
    if table.ndim == 2 and _is_plain(table):
        # Among floats, large integers would have been rounded.
        rounded = table.dtype == np.float64 and (np.abs(table) >= EXACT_IN_FLOAT).any()
        if not rounded:
            return table
    values = (row.tolist() if isinstance(row, np.ndarray) else row for row in rows)
    return np.fromiter(itertools.chain.from_iterable(values), object).reshape(len(rows), width)


def _is_plain(table: np.ndarray) -> bool:
    """Tell whether a table holds numbers, and none more precise than float64."""
    return table.dtype.kind in "biuf" and table.itemsize <= 8


def _values(row: Any) -> Any:
    if is_sparse(row):
        return row.toarray().reshape(-1)
    return np.frombuffer(row, np.uint8) if isinstance(row, bytes) else row


def numeric(items: Any, width: int) -> np.ndarray:
    """Return `dense` rows that hold only numbers, none of them NaN."""
    try:
        table = dense(items, width)
    except ms.BadItem as bad:
        if isinstance(items[bad.position], (list, tuple)):
            raise ms.BadItem(bad.position, f"{bad.problem}; {_SET_HINT}", bad.error) from None
        raise
    if table.dtype == object:
        for position, row in enumerate(table):
            if not all(isinstance(value, NUMBERS) for value in row):
                problem = f"has a value that is not a number; {_SET_HINT}"
                raise ms.BadItem(position, problem, ms.InvalidTypeError)
    if table.dtype.kind in "fO":
        refuse(table != table, "has a NaN")
    return table


def refuse(faults: np.ndarray, problem: str) -> None:
    """Raise `BadItem` for the first row of a boolean table that has a fault."""
    if faults.any():
        raise ms.BadItem(int(faults.any(axis=1).argmax()), problem)


def entries(items: Any, width: int) -> Entries:
    """Return the entries of rows of numbers, without making sparse rows dense."""
    if isinstance(items, ms.SparseRows):
        _require_width(items, width)
        return _sparse_entries(items.matrix)
    if not isinstance(items, list) or not any(map(is_sparse, items)):
        table = numeric(items, width)
        present = table != 0
        columns = np.nonzero(present)[1].astype(np.int32)
        return Entries(ms.Ragged.from_lengths(columns, present.sum(axis=1)), table[present])
    _require_width(items, width)
    parts = []
    for position, item in enumerate(items):
        try:
            sparse = is_sparse(item)
            parts.append(_sparse_entries(_canonical(item)) if sparse else entries([item], width))
        except ms.BadItem as bad:
            raise ms.BadItem(position, bad.problem, bad.error) from None
    columns = np.concatenate([part.columns.values for part in parts])
    values = np.concatenate([part.values for part in parts], dtype=object)
    return Entries(ms.Ragged.from_lengths(columns, [len(part.values) for part in parts]), values)


def _canonical(row: Any) -> Any:
    if row.format != "csr" or not row.has_canonical_format:
        row = row.tocsr(copy=True)
        row.sum_duplicates()
    return row


def _sparse_entries(matrix: Any) -> Entries:
    values, columns, offsets = matrix.data, matrix.indices, matrix.indptr.astype(np.int64)
    if (missing := values != values).any():
        raise ms.BadItem(int(np.searchsorted(offsets, missing.argmax(), "right")) - 1, "has a NaN")
    if not values.all():
        kept = np.flatnonzero(values)
        values, columns, offsets = values[kept], columns[kept], np.searchsorted(kept, offsets)
    return Entries(ms.Ragged(np.ascontiguousarray(columns, np.int32), offsets), values)
