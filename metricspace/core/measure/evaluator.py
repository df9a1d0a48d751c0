"""`Evaluator`: one thread's probe, and the Python half of measuring with it."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from metricspace.core.cache.index_cache import IndexCache
from metricspace.core.cache.memory import CacheRow, DistanceCache
from metricspace.core.contracts.kernel import Entries, float_entry
from metricspace.core.contracts.rows import Rows, locations, mean_length
from metricspace.core.errors import DistanceError
from metricspace.core.items import writable
from metricspace.core.items.prepared import PreparedItems
from metricspace.core.items.preparer import ItemPreparer
from metricspace.core.measure.values import Pair, as_float, largest_distance
from metricspace.core.native import layout
from metricspace.core.native.jit import Compiled, address_of, is_compiled
from metricspace.core.native.layout import CALLS, HITS
from metricspace.core.native.measure import measure_pairs, run_kernel
from metricspace.core.runtime.threads import Cancelled


def measures_without_python(preparer: ItemPreparer, cache: IndexCache) -> bool:
    """Tell whether there is a kernel, and no cache to look in before calling it."""
    return preparer.kernel is not None and cache.store is None


class Evaluator:
    """Measures queries against stored items, through the cache, counting as it goes.

    Compiled code calls the ``_on_*`` methods, each with an int and a float. What they raise is
    kept in `failures`, and whoever called the compiled code must then call `raise_failure`.
    """

    def __init__(self, preparer: ItemPreparer, cache: IndexCache, joining: bool = False) -> None:
        """With `joining`, the queries are stored items that ask only about later ones."""
        self.preparer, self.cache, self.metric = preparer, cache, preparer.metric
        self.cancel: threading.Event | None = None
        self.failures: list[BaseException] = []
        self.probe = layout.ProbeMemory.blank()
        self._query_dtype: np.dtype | None = None
        self._item_dtype: np.dtype | None = None

        metric = preparer.metric
        self._distance, self._least = metric.distance, metric.least
        self._bounded = metric.bounded
        if preparer.needs_copies:
            self._use_copies()
        self._is_plain = preparer.kernel is None and metric.bounded is None
        self._joining = joining
        self._looks_further = joining or cache.shared
        self._row: CacheRow | None = None
        self._estimates: np.ndarray | None = None

        self.in_python = not measures_without_python(preparer, cache)
        has_bound = metric.lower_bound is not None or metric.vectorized is not None
        kind = type(self)
        hooks = (
            kind._on_aim if self.in_python or has_bound else None,
            kind._on_measure if self.in_python else None,
            kind._on_bound if has_bound else None,
            *(kind._on_convert, kind._on_invalid, kind._on_block, kind._on_pulse),
        )
        addresses = [id(hook) if hook else 0 for hook in hooks]
        layout.HOST.write(self.probe, id(self), id(self.failures), *addresses)
        convert = 0
        if metric.monotone is not None and is_compiled(metric.monotone.to_metric):
            convert = float_entry(metric.monotone.to_metric, 0.0)
        layout.METRIC.write(
            self.probe,
            *(metric.tolerance, metric.least, largest_distance(metric), not self._is_plain),
            *(
                metric.monotone is not None,
                convert,
                metric.monotone.unit if metric.monotone else 1.0,
            ),
        )

    def _use_copies(self) -> None:
        self.preparer.needs_copies = True
        self._distance = writable.on_copies(self.metric.distance)
        self._bounded = self.metric.bounded and writable.on_copies(self.metric.bounded)

    def _use_kernel(self, entries: Entries) -> None:
        constants = entries.constants
        block = 0 if self.in_python else layout.NOT_LOOKED_UP
        layout.KERNEL.write(self.probe, entries.distance, entries.focus, entries.lower_bound, block)
        layout.CONSTANTS.write(
            self.probe, address_of(constants), len(constants), constants.itemsize
        )

    def entry(self, loop: Compiled) -> Compiled:
        """Return one of the compiled loops, in the form that suits this metric."""
        return loop.holding_gil if self.in_python else loop

    def set_items(self, items: PreparedItems) -> None:
        self._items = items
        if items.packed is not None and items.packed.dtype is not self._item_dtype:
            self._item_dtype, self._query_dtype = items.packed.dtype, None
        self._values, self._tags = items.values, items.tags
        layout.ITEMS.write(self.probe, *locations(items.packed), items.size, address_of(items.ids))

    def set_queries(self, queries: PreparedItems) -> None:
        self._queries = queries
        if queries.packed is not None:
            self.set_query_rows(queries.packed)

    def set_query_rows(self, rows: Rows, first: int = 0) -> None:
        """Have the queries that are numbered from `first` on read from these rows."""
        if self._item_dtype is None:
            return
        values, offsets, width, step = locations(rows)
        if first:
            values, offsets = values - first * width * step, offsets and offsets - 8 * first
        layout.QUERIES.write(self.probe, values, offsets, width, step)
        if rows.dtype is not self._query_dtype:
            self._use_kernel(self.preparer.entries(rows.dtype, self._item_dtype))
            self._query_dtype = rows.dtype

    def raise_failure(self) -> None:
        """Raise what stopped the compiled code, if anything did."""
        if self.failures:
            del self.failures[1:]  # They come of the first.
            raise self.failures.pop()

    def settle(self) -> tuple[int, int]:
        """End a piece of work, whether or not it succeeded; return its calls and cache hits."""
        probe = self.probe
        done = probe[CALLS], probe[HITS]
        probe[CALLS] = probe[HITS] = 0
        if self._row is not None:
            self._close_row()
        return done

    def between(self, sources: np.ndarray, targets: np.ndarray, convert: bool) -> np.ndarray:
        """Return the distance from each query in `sources` to its slot in `targets`."""
        distances = np.empty(len(sources))
        self.entry(measure_pairs)(self.probe, sources, targets, convert, distances)
        self.raise_failure()
        return distances

    def _close_row(self) -> None:
        row, self._row = self._row, None
        if row is not None and self.cache.store is not None:
            self.cache.store.close_row(self._tag, row)

    def _lookup(self, query: Hashable, slot: int) -> float | None:
        assert self._tags is not None
        # d(b, a) may round unlike d(a, b), so it stands in only where it is used for pruning and
        # never reported: in a join, that is the distance to an earlier slot.
        either_way = self._joining and (not self.metric.tolerance or slot < self.probe[layout.OWN])
        return self.cache.lookup(query, self._tags[slot], either_way)

    def _pair(self, slot: int) -> Pair:
        return Pair(self.metric, self._queries, self.probe[layout.NUMBER], self._items, slot)

    def _on_aim(self, number: int, _: float) -> float:
        self._query = self._queries.values[number]
        self._estimates = None
        if self.cache.store is not None and self._queries.tags is not None:
            self._close_row()
            self._tag = self._queries.tags[number]
            if self._tag is not None:
                self._row = self.cache.store.open_row(self._tag)
        return 0.0

    def _on_measure(self, slot: int, limit: float) -> float:
        # The hottest Python in the library: every line here is paid on every call.
        row = self._row
        if row is not None:
            tag = self._tags[slot]  # type: ignore[index]
            distance = row.get(tag)
            if distance is None and self._looks_further:
                distance = self._lookup(self._tag, slot)
            if distance is not None:
                self.probe[HITS] += 1
                return distance
        self.probe[CALLS] += 1
        try:
            if self._is_plain:
                distance, whole = self._distance(self._query, self._values[slot]), True
            else:
                distance, whole = self._measure_up_to(slot, limit)
        except Exception as error:
            if self._wants_copies(error, slot):
                self._use_copies()
                return self._on_measure(slot, limit)
            self._pair(slot).note_on(error)
            raise
        if type(distance) is not float:
            number = as_float(distance)
            distance = self._pair(slot).accepted(distance) if number is None else number
        if row is not None and distance >= self._least and (whole or distance <= limit):
            store: DistanceCache = self.cache.store  # type: ignore[assignment]
            if len(row) < store.max_pairs:
                row[tag] = distance
            if store.disk is not None:
                store.disk.put(self._tag, tag, distance)
        return distance

    def _wants_copies(self, error: Exception, slot: int) -> bool:
        is_first = self._distance is self.metric.distance and writable.is_about_writing(error)
        return is_first and writable.is_read_only((self._query, self._values[slot]))

    def _measure_up_to(self, slot: int, limit: float) -> tuple[Any, bool]:
        """Return a distance, and whether it cannot have been cut short."""
        if self.preparer.kernel is not None:
            # A kernel is called from Python only to be cached, so it must not stop early.
            return run_kernel(self.probe, slot), True
        if self._bounded is None or limit == math.inf:
            return self._distance(self._query, self._values[slot]), True
        return self._bounded(self._query, self._values[slot], limit), False

    def _on_invalid(self, slot: int, distance: float) -> float:
        if math.isnan(distance) and not self.in_python:
            # A kernel's exception is reported as NaN. Called from here, the kernel raises it.
            try:
                run_kernel(self.probe, slot)
            except Exception as error:
                self._pair(slot).note_on(error)
                raise
        return self._pair(slot).accepted(distance)

    def _on_bound(self, slot: int, _: float) -> float:
        metric, bound = self.metric, self._least
        if metric.vectorized is not None:
            if self._estimates is None:
                self._estimates = self._estimate_all(metric.vectorized)
            bound = float(self._estimates[slot])
        if metric.lower_bound is not None:
            item = self._values[slot]
            bound = max(bound, float(writable.call(metric.lower_bound, self._query, item)))
        return bound

    def _estimate_all(self, vectorized: Callable[[Any, Any], Any]) -> np.ndarray:
        size, probe = self._items.size, self.probe
        if probe[CALLS] + size >= probe[layout.CALL_LIMIT]:
            return np.full(size, self._least)
        probe[CALLS] += size
        estimates = writable.call(vectorized, self._query, self._values[:size])
        estimates = np.asarray(estimates, np.float64)
        if estimates.shape != (size,):
            raise DistanceError(f"vectorized gave shape {estimates.shape} for {size} items")
        finite = np.isfinite(estimates)
        error = self.metric.tolerance * np.abs(estimates[finite]).max(initial=0.0)
        return np.where(finite, estimates - error, self._least)

    def _on_convert(self, _: int, distance: float) -> float:
        assert self.metric.monotone is not None
        return float(self.metric.monotone.to_metric(distance))

    def _on_block(self, _: int, __: float) -> float:
        """Return the address of the kernel's block form, which is compiled only for a scan."""
        kernel, rows = self.preparer.kernel, self._items.packed
        assert kernel is not None and rows is not None and self._query_dtype is not None
        length = mean_length(rows, 0, self._items.size)
        return float(kernel.block_entry(self._query_dtype, rows.dtype, length))

    def _on_pulse(self, _: int, __: float) -> float:
        if self.cancel is not None and self.cancel.is_set():
            raise Cancelled
        return 0.0
