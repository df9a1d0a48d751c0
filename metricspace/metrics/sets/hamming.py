"""Kernels that count the positions at which two rows differ."""

from __future__ import annotations

from collections.abc import Set
from typing import Any

import numpy as np

import metricspace as ms
from metricspace import costs, lanes
from metricspace.kernels import compiled
from metricspace.metrics.sets import tables
from metricspace.metrics.sets.overlap import Bits, Members, OverlapKernel, sorted_rows
from metricspace.metrics.sets.tables import EXACT_IN_FLOAT
from metricspace.metrics.sets.vocabulary import Vocabulary
from metricspace.metrics.tiles import LANES, column_of, in_tiles, seconds_in_tiles
from metricspace.views import Overlap, code_points


def hamming_kernel(count: bool, items: Any) -> ms.Kernel:
    """Choose the kernel for these items. All give the same distance where they overlap."""
    first = items[0]
    if isinstance(first, Set):
        if not count:
            problem = "is a set, which has no length to divide by; use hamming with count=True"
            raise ms.BadItem(0, problem, ms.InvalidTypeError)
        return Sets(Overlap(fixed=1))
    width = len(first) if isinstance(first, str) else tables.width_of(first)
    divisor = 1 if count else width
    if isinstance(first, str):
        return Letters(Overlap(fixed=divisor), width)
    if tables.is_sparse(first):
        return SparseValues(Overlap(fixed=2 * divisor), width)
    rows = items if isinstance(items, list) else [first]
    return (Flags if all(map(_is_boolean, rows)) else Values)(Overlap(fixed=divisor), width)


def _is_boolean(row: Any) -> bool:
    if isinstance(row, (list, tuple)):
        return {bool, np.bool_}.issuperset(map(type, row))
    return isinstance(row, np.ndarray) and row.dtype == bool


class Sets(Members):
    """Sets alone: to Hamming distance, a list is a row whatever it holds."""

    def pack(self, items: Any) -> ms.Ragged:
        for position, item in enumerate(items):
            if not isinstance(item, Set):
                raise ms.BadItem(position, "is not a set", ms.InvalidTypeError)
        return super().pack(items)


class Flags(Bits):
    """Boolean rows. Unlike in a set, a 2 is not a 1 here."""

    def pack(self, items: Any) -> np.ndarray:
        table = tables.numeric(items, self.width)
        if table.dtype != bool:
            problem = "has a value other than 0 and 1, and the stored rows are boolean"
            tables.refuse((table != 0) & (table != 1), problem)
        return self._words(table)


class SparseValues(OverlapKernel):
    """Sparse rows, as sets that have two members an entry: its column, and that with its value.

    A position where two rows differ leaves two members unshared, whether or not one row has a zero.
    """

    def __init__(self, view: Overlap, width: int) -> None:
        super().__init__(view, width)
        self._vocabulary = Vocabulary()

    def pack(self, items: Any) -> ms.Ragged:
        return self._pack(items, learn=True)

    def pack_queries(self, queries: Any) -> ms.Ragged:
        return self._pack(queries, learn=False)

    def _pack(self, items: Any, *, learn: bool) -> ms.Ragged:
        columns, values = tables.entries(items, self.width)
        pairs = zip(columns.values.tolist(), values.tolist(), strict=True)
        members = [member for pair in pairs for member in (pair[0], pair)]
        if learn:
            self._vocabulary.learn(members)
        return sorted_rows(self._vocabulary.numbers(members, len(members)), 2 * columns.lengths)


@compiled
def _between_values(
    query: np.ndarray, item: np.ndarray, divisor: np.ndarray, limit: float
) -> float:
    different = 0
    for position in range(len(query)):
        different += query[position] != item[position]
    return different / max(divisor[0], 1.0)


@compiled(inline=True, allocates=False)
def _values_to_tile(query: np.ndarray, tile: np.ndarray, divisor: np.ndarray) -> Any:
    different = lanes.splat(0.0, LANES)
    for position in range(len(query)):
        differs = column_of(tile, position) != query[position]
        different = lanes.choose(differs, different + 1.0, different)
    return lanes.quotients(different, lanes.splat(max(divisor[0], 1.0), LANES))


class Values(OverlapKernel):
    """Dense rows of any hashable values.

    A number of modest size stands for itself. Any other value gets a code above all of those.
    """

    distance = _between_values
    block = in_tiles(_between_values, _values_to_tile)
    form = "values"
    query_dtype = np.float64

    def __init__(self, view: Overlap, width: int) -> None:
        super().__init__(view, width)
        self._vocabulary = Vocabulary()

    def pack(self, items: Any) -> np.ndarray:
        codes = self._codes(items, learn=True)
        with np.errstate(invalid="ignore"):
            narrow = np.ascontiguousarray(codes, np.uint8)
        return narrow if np.array_equal(narrow, codes) else np.ascontiguousarray(codes, np.float64)

    def pack_queries(self, queries: Any) -> np.ndarray:
        return np.ascontiguousarray(self._codes(queries, learn=False), np.float64)

    def _codes(self, items: Any, *, learn: bool) -> np.ndarray:
        if isinstance(items, list):
            for position, item in enumerate(items):
                if isinstance(item, str):
                    raise ms.BadItem(position, "is a string, among rows", ms.InvalidTypeError)
        table = tables.dense(items, self.width)
        if table.dtype.kind in "biu" and table.itemsize < 8:
            return table
        if table.dtype == object:
            tables.refuse(_each(_is_unusable, table), "has a missing or unhashable value")
            coded = ~_each(_is_modest, table)
        else:
            tables.refuse(table != table, "has a NaN")
            limit = np.float64(EXACT_IN_FLOAT)
            coded = (table >= limit) | (table <= -limit)
        if not coded.any():
            return table.astype(np.float64) if table.dtype == object else table
        values = table[coded].tolist()
        if learn:
            self._vocabulary.learn(values)
        codes = np.where(coded, 0, table).astype(np.float64)
        codes[coded] = self._vocabulary.numbers(values, len(values)) + np.int64(EXACT_IN_FLOAT + 1)
        return codes

    def seconds(self, length: float) -> float:
        return (12 + length / 2) * costs.STEP

    def block_seconds(self, length: float) -> float:
        return seconds_in_tiles(length)


def _each(test: Any, table: np.ndarray) -> np.ndarray:
    return np.fromiter(map(test, table.flat), bool, table.size).reshape(table.shape)


def _is_unusable(value: Any) -> bool:
    try:
        hash(value)
        return bool(value != value)
    except TypeError:  # Comparing pandas' NA raises it too.
        return True


def _is_modest(value: Any) -> bool:
    if isinstance(value, np.generic):
        value = value.item()
    is_real = isinstance(value, tables.NUMBERS) and not isinstance(value, complex)
    return is_real and abs(value) < EXACT_IN_FLOAT and float(value) == value


class Letters(Values):
    """Strings of one length, as their code points."""

    def _codes(self, items: Any, *, learn: bool) -> np.ndarray:
        for position, item in enumerate(items):
            if not isinstance(item, str):
                raise ms.BadItem(position, "is not a string", ms.InvalidTypeError)
            if len(item) != self.width:
                raise ms.BadItem(position, f"has {len(item)} characters, not {self.width}")
        return code_points("".join(items)).reshape(len(items), self.width)
