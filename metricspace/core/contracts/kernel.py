"""`Kernel`: a metric's compiled form."""

from __future__ import annotations

import abc
from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from metricspace.core.contracts.rows import Rows, read_only
from metricspace.core.errors import BadItem, PluginError
from metricspace.core.native.jit import (
    address_of,
    call_for_array,
    call_for_float,
    compiled,
    entry,
    erased,
)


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
    views
        What specialized algorithms may assume about the rows, as names with details.
    query_dtype
        The dtype of `pack_queries`, if stored rows can have another.
    """

    distance: Callable[..., float]
    constants: np.ndarray = np.zeros(0)
    focus: Callable[..., np.ndarray] | None = None
    lower_bound: Callable[..., float] | None = None
    views: Mapping[str, Any] = MappingProxyType({})
    query_dtype: Any = None

    @abc.abstractmethod
    def pack(self, items: Any) -> Rows:
        """Return rows for items to store, or raise `BadItem`.

        `items` is a list, a read-only array, a `Frame` or `SparseRows`. The rows may share memory
        with it. Later calls may return a wider dtype, and the stored rows are then widened.
        """

    def pack_queries(self, queries: Any) -> Rows:
        """Return rows for queries. Many threads call this at once: it must change nothing."""
        return self.as_queries(self.pack(queries))

    def as_queries(self, rows: Rows) -> Rows:
        """Return stored rows in the form that queries have."""
        return rows if self.query_dtype is None else rows.astype(self.query_dtype, copy=False)

    def seconds(self, length: float) -> float | None:
        """Estimate one call on rows of this mean length, or return None to have it timed."""
        return 6e-9 + 0.3e-9 * length

    def entries(self, query_dtype: np.dtype, item_dtype: np.dtype) -> Entries:
        """Compile the functions for rows of these dtypes."""
        query, item = example_row(query_dtype), example_row(item_dtype)
        context, focus, bound = example_row(self.constants.dtype), 0, 0
        if self.focus is not None:
            focus, returns = entry(self.focus, query, context)
            if returns.dtype is None or not returns.is_array:
                problem = f"must return a 1-D array of numbers, not {returns.name}"
                raise PluginError(f"{self.focus.__name__} {problem}")
            context = np.empty(0, returns.dtype)
        if self.lower_bound is not None:
            bound = float_entry(self.lower_bound, query, item, context)
        distance = float_entry(self.distance, query, item, context, 0.0)
        return Entries(distance, focus, bound, self.constants)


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
