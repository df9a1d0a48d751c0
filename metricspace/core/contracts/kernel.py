"""`Kernel`: a metric's compiled form."""

from __future__ import annotations

import abc
import functools
from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from metricspace.core.contracts.rows import Rows, read_only
from metricspace.core.errors import BadItem, PluginError
from metricspace.core.native.jit import (
    Compiled,
    address_of,
    call_for_array,
    call_for_float,
    compiled,
    entry,
    erased,
    view,
)

# A call by address takes a few nanoseconds, which only a distance as quick as this feels.
_CHEAP_SECONDS = 4e-8
# Every query passes over this much of a block's items while they are in the fastest cache.
_CACHED_BYTES = 1 << 14


class Entries(NamedTuple):
    """Where a kernel's compiled functions start; 0 for one that it lacks."""

    distance: int
    focus: int
    lower_bound: int
    constants: np.ndarray


class Kernel(abc.ABC):
    """Packs items into rows of numbers, and measures rows in compiled code.

    An index makes its own kernel, from its first items, so a kernel may keep what it learns about
    their form: a width, or a vocabulary. The same items must always pack to the same rows.

    Attributes
    ----------
    distance
        Compiled ``distance(query, item, context, limit) -> float64``, on read-only 1-D rows.
        Where the distance is above `limit`, it may stop early and return any value above `limit`.
    constants
        A 1-D array of the metric's parameters. It is the `context`, unless there is a `focus`.
    focus
        Optional compiled ``focus(query, constants) -> context``, run once a query. It returns a
        new 1-D array: tables made from the query, and scratch space that `distance` may write to.
    lower_bound
        Optional compiled ``lower_bound(query, item, context) -> float64``.
    block
        Optional compiled ``block(queries, query_offsets, items, offsets, constants, limit, out)``.
        It puts in the 2-D `out` exactly what `distance` gives for each query and item, or NaN to
        have that pair measured alone, and returns 0.0. The rows lie end to end: see `row_at`.
        By default, a cheap `distance` that needs no `focus` is inlined in a loop.
    plain_row
        Optional ``plain_row(query)``, a short cut for a lone query of the usual type that is
        clearly valid. It returns the row that `pack_queries` would, or None to have that asked.
    views
        What specialized algorithms may assume about the rows, as names with details.
    query_dtype
        The dtype of `pack_queries`, if stored rows can have another.
    doubt
        A `BadItem`, if some items can be measured but hardly as their owner meant. A new
        index raises it, and so does `add` if `pack` has just set it. A saved index still opens.
    """

    distance: Callable[..., float]
    constants: np.ndarray = np.zeros(0)
    focus: Callable[..., np.ndarray] | None = None
    lower_bound: Callable[..., float] | None = None
    block: Callable[..., float] | None = None
    plain_row: Callable[[Any], np.ndarray | None] | None = None
    views: Mapping[str, Any] = MappingProxyType({})
    query_dtype: Any = None
    doubt: BadItem | None = None

    @abc.abstractmethod
    def pack(self, items: Any) -> Rows:
        """Return rows for items to store, or raise `BadItem`.

        `items` is a list, a read-only array, a `Frame` or `SparseRows`; for a metric of the kind
        ``"set"`` it may be `FlatSets`. The rows may share memory with it. Later calls may return a
        wider dtype, and the stored rows are then widened.
        """

    def pack_queries(self, queries: Any) -> Rows:
        """Return rows for queries. Many threads call this at once: it must change nothing."""
        return self.as_queries(self.pack(queries))

    def pack_batch(self, queries: Any) -> Rows:
        """Like `pack_queries`, but it may return a 2-D array of stored rows, to save memory.

        If their dtype is not `query_dtype`, they go through `as_queries` a block at a time.
        """
        return self.pack_queries(queries)

    def as_queries(self, rows: Rows) -> Rows:
        """Return stored rows in the form that queries have."""
        return rows if self.query_dtype is None else rows.astype(self.query_dtype, copy=False)

    def seconds(self, length: float) -> float | None:
        """Estimate one call on rows of this mean length, or return None to have it timed."""
        return 6e-9 + 0.3e-9 * length

    def block_seconds(self, length: float) -> float | None:
        """Estimate one pair in a block of many queries and items."""
        return self.seconds(length)

    def entries(self, query_dtype: np.dtype, item_dtype: np.dtype) -> Entries:
        """Compile the functions for rows of these dtypes."""
        query, item = example_row(query_dtype), example_row(item_dtype)
        (focus, context), bound = self._focus_entry(query), 0
        if self.lower_bound is not None:
            bound = float_entry(self.lower_bound, query, item, context)
        distance = float_entry(self.distance, query, item, context, 0.0)
        return Entries(distance, focus, bound, self.constants)

    def block_entry(self, query_dtype: np.dtype, item_dtype: np.dtype, length: float) -> int:
        """Compile the block form; or return 0 if rows of this mean length gain nothing by one."""
        block = self.block
        if block is None:
            if self.focus is not None or (self.seconds(length) or np.inf) > _CHEAP_SECONDS:
                return 0
            block = in_a_loop(self.distance)
        return _block_entry(block, query_dtype, item_dtype, self.constants.dtype)

    def _focus_entry(self, query: np.ndarray) -> tuple[int, np.ndarray]:
        """Return the address of `focus`, or 0, and an array of the same type as the context."""
        constants = example_row(self.constants.dtype)
        if self.focus is None:
            return 0, constants
        address, returns = entry(self.focus, query, constants)
        if returns.dtype is None or not returns.is_array:
            problem = f"must return a 1-D array of numbers, not {returns.name}"
            raise PluginError(f"{self.focus.__name__} {problem}")
        return address, np.empty(0, returns.dtype)


@functools.cache
def _block_entry(block: Any, query_dtype: Any, item_dtype: Any, constants_dtype: Any) -> int:
    dtypes = query_dtype, np.int64, item_dtype, np.int64, constants_dtype
    return float_entry(block, *map(example_row, dtypes), 0.0, np.empty((2, 3))[:, :2])


@compiled(inline=True)
def row_at(values: np.ndarray, offsets: np.ndarray, width: int, row: int) -> np.ndarray:
    """Return one of a block's rows. Without offsets, they all have this `width`."""
    start = offsets[np.uint64(row)] if len(offsets) else row * width
    length = offsets[np.uint64(row + 1)] - start if len(offsets) else width
    return view(np.int64(values.ctypes.data) + start * values.itemsize, length, values.dtype)


@functools.cache
def in_a_loop(distance: Callable[..., float]) -> Callable[..., float]:
    """Return the block form of a compiled distance whose context is the kernel's constants."""
    inlined = distance
    if isinstance(distance, Compiled):
        inlined = Compiled(distance.py_func, distance.options | {"forceinline": True})

    @compiled(allocates=False)
    def block(
        queries: np.ndarray,
        query_offsets: np.ndarray,
        items: np.ndarray,
        offsets: np.ndarray,
        constants: np.ndarray,
        limit: float,
        out: np.ndarray,
    ) -> float:
        rows, columns = out.shape
        query_width, width = len(queries) // rows, len(items) // columns
        step = columns if len(offsets) else _CACHED_BYTES // (width * items.itemsize + 1) + 1
        for first in range(0, columns, step):
            for row in range(rows):
                query = row_at(queries, query_offsets, query_width, row)
                for column in range(first, min(first + step, columns)):
                    item = row_at(items, offsets, width, column)
                    out[row, np.uint64(column)] = inlined(query, item, constants, limit)
        return 0.0

    return block


@functools.cache
def example_row(dtype: Any) -> np.ndarray:
    """Return an array of the same type as the rows that a kernel is given."""
    return read_only(np.empty(0, dtype))


def float_entry(function: Any, *examples: Any) -> int:
    """Return the address of a compiled function that must return a float64."""
    address, returns = entry(function, *examples)
    if returns.name != "float64":
        raise PluginError(f"{function.__name__} must return a float64, not {returns.name}")
    return address


def measure_pair(make_kernel: Callable[[Any], Kernel], query: Any, item: Any) -> float:
    """Return one distance through a kernel, outside any index."""
    label, value = "the item", item
    try:
        kernel = make_kernel([item])
        stored = read_only(kernel.pack([item])[0])
        if kernel.doubt is not None:
            raise kernel.doubt
        label, value = "the query", query
        asked = read_only(kernel.pack_queries([query])[0])
    except BadItem as bad:
        raise bad.named(label, value) from None
    distance, focus, _, constants = kernel.entries(asked.dtype, stored.dtype)
    arrays = [np.ascontiguousarray(each) for each in (asked, stored, constants)]
    places = [(address_of(each), len(each), each.itemsize) for each in arrays]
    return _measure(distance, focus, *places)


@compiled
def _measure(distance: int, focus: int, query_at: Any, item_at: Any, constants_at: Any) -> float:
    """Call a kernel by address, as an index does, so that it is compiled in that form alone."""
    query, item, context = erased(*query_at), erased(*item_at), erased(*constants_at)
    if focus:
        context = call_for_array(focus, (query, context))
    return call_for_float(distance, (query, item, context, np.inf), np.float64)
