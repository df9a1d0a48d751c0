"""`Evaluator`: one thread's probe, and the Python half of measuring with it."""

from __future__ import annotations

import math
import numbers
import threading
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from metricspace.core.cache.memory import CacheRow, DistanceCache
from metricspace.core.contracts.kernel import Entries, float_entry
from metricspace.core.contracts.metric import reaches
from metricspace.core.contracts.rows import locations
from metricspace.core.errors import DistanceError, brief
from metricspace.core.items.prepared import PreparedItems
from metricspace.core.items.preparer import ItemPreparer
from metricspace.core.native import layout
from metricspace.core.native.jit import Compiled, address_of, is_compiled, machine
from metricspace.core.native.layout import CALLS, HITS
from metricspace.core.native.measure import measure_pairs, run_kernel
from metricspace.core.runtime.progress import Progress
from metricspace.core.runtime.threads import Cancelled

# A negative distance no larger than this is rounding, as from 1 - cosine in float32.
_ROUNDING = 1e-6
_TOO_LARGE = 2**1023
# Bounds on whole numbers have no slack, so the sum of two must be exact.
_LARGEST_EXACT = 2.0**52
_RULE = "a distance must be a number from 0 to infinity"


class Evaluator:
    """Measures queries against stored items, through the cache, counting as it goes.

    Compiled code calls the ``_on_*`` methods, each with an int and a float.
    """

    def __init__(self, preparer: ItemPreparer, memo: DistanceCache | None = None) -> None:
        """With a `memo`, remember pairs there, in both directions, instead of in the cache."""
        self.preparer = preparer
        self.cancel: threading.Event | None = None
        self.probe = layout.ProbeMemory.blank()
        self._set_items = layout.ITEMS.writer(self.probe)
        self._set_queries = layout.QUERIES.writer(self.probe)
        self._dtypes: tuple[np.dtype, np.dtype] | None = None

        metric = preparer.metric
        self._distance = metric.distance
        self._may_stop = preparer.kernel is not None or metric.bounded is not None
        self._cache = memo or preparer.cache
        self._mirror = preparer.shared and reaches(metric.geometry, "symmetric")
        self._mirror |= memo is not None and not metric.tolerance
        self._has_memo = memo is not None
        self._looks_further = self._has_memo or preparer.shared
        self._row: CacheRow | None = None
        self._watch: Progress | None = None
        self._ready: dict[tuple[int, int], Any] | None = None
        self._estimates: np.ndarray | None = None

        in_python = preparer.kernel is None or self._cache is not None
        has_bound = metric.lower_bound is not None or metric.vectorized is not None
        hooks = {
            Evaluator._on_aim: in_python or has_bound,
            Evaluator._on_measure: in_python,
            Evaluator._on_bound: has_bound,
            Evaluator._on_convert: True,
            Evaluator._on_invalid: True,
            type(self)._on_pulse: True,
        }
        layout.HOST.writer(self.probe)(id(self), *(id(f) if on else 0 for f, on in hooks.items()))
        self._in_python = in_python
        self._configure(Entries(0, 0, 0, np.zeros(0)))

    def _configure(self, entries: Entries) -> None:
        metric, convert, constants = self.preparer.metric, 0, entries.constants
        if metric.monotone is not None and is_compiled(metric.monotone.to_metric):
            convert = float_entry(metric.monotone.to_metric, machine().FLOAT)
        is_exact = metric.integer and not metric.tolerance and reaches(metric.geometry, "metric")
        layout.KERNEL.writer(self.probe)(entries.distance, entries.focus, entries.lower_bound)
        layout.METRIC.writer(self.probe)(
            *(metric.tolerance, _LARGEST_EXACT if is_exact else math.inf),
            *(metric.monotone is not None, convert),
            *(address_of(constants), len(constants), constants.itemsize),
        )

    def entry(self, loop: Compiled) -> Any:
        """Return one of the compiled loops, in the form that suits this metric."""
        return (loop.holding_gil if self._in_python else loop).target

    def hold(self, items: PreparedItems) -> None:
        """Set the stored items."""
        self._items = items
        self._item_dtype = None if items.packed is None else items.packed.dtype
        self._values, self._tags = items.values, items.tags
        self._set_items(*locations(items.packed), items.size, address_of(items.ids))

    def point(self, queries: PreparedItems) -> None:
        """Set the queries."""
        self._queries = queries
        if (packed := queries.packed) is not None and self._item_dtype is not None:
            self._set_queries(*locations(packed))
            if (dtypes := (packed.dtype, self._item_dtype)) != self._dtypes:
                self._configure(self.preparer.entries(*dtypes))
                self._dtypes = dtypes

    def settle(self) -> tuple[int, int]:
        """End a piece of work, whether or not it succeeded; return its calls and cache hits."""
        probe = self.probe
        done = probe[CALLS], probe[HITS]
        probe[CALLS] = probe[HITS] = 0
        if self._cache is not None:
            self._close_row()
        if self._watch is not None:
            self._watch.close()
            self._watch = None
        return done

    def between(self, sources: np.ndarray, targets: np.ndarray, convert: bool) -> np.ndarray:
        """Return the distance from each query in `sources` to its slot in `targets`."""
        if self.preparer.metric.batched is not None and self.preparer.kernel is None:
            self._measure_ahead(sources.tolist(), targets.tolist())
        distances = np.empty(len(sources))
        self.entry(measure_pairs)(self.probe, sources, targets, convert, distances)
        return distances

    def _measure_ahead(self, sources: list[int], targets: list[int]) -> None:
        """Get the pairs that the cache lacks from the metric's ``batched``, all at once."""
        pairs = list(dict.fromkeys(zip(sources, targets, strict=True)))
        tags = self._tags
        if self._cache is not None and tags is not None:
            pairs = [(a, b) for a, b in pairs if self._lookup(tags[a], b) is None]
        batched: Callable[..., Any] = self.preparer.metric.batched  # type: ignore[assignment]
        self.probe[CALLS] += len(pairs)
        operands = ([self._values[slot] for slot in side] for side in zip(*pairs, strict=True))
        self._ready = dict(zip(pairs, batched(*operands) if pairs else (), strict=True))

    def _close_row(self) -> None:
        row, self._row = self._row, None
        if row is not None and self._cache is not None:
            self._cache.close_row(self._tag, row)

    def _lookup(self, query: Hashable, slot: int) -> float | None:
        assert self._cache is not None and self._tags is not None
        distance = self._cache.lookup(query, item := self._tags[slot])
        # Rounding may differ by direction, but a distance to an earlier slot is never reported.
        if distance is None and (
            self._mirror or (self._has_memo and slot < self.probe[layout.OWN])
        ):
            return self._cache.lookup(item, query)
        return distance

    def _on_aim(self, number: int, _: float) -> float:
        self._number, self._query = number, self._queries.values[number]
        self._estimates = None
        if self._cache is not None and self._queries.tags is not None:
            self._close_row()
            self._tag = self._queries.tags[number]
            if self._tag is not None:
                self._row = self._cache.open_row(self._tag)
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
        if self._may_stop or self._ready:
            distance, whole = self._measure_otherwise(slot, limit)
        else:
            item, whole = self._values[slot], True
            self.probe[CALLS] += 1
            distance = self._distance(self._query, item)
        if type(distance) is not float:
            distance = self._as_float(distance, slot)
        if row is not None and distance >= 0.0 and (whole or distance <= limit):
            cache: DistanceCache = self._cache  # type: ignore[assignment]
            if len(row) < cache.max_pairs:
                row[tag] = distance
            if cache.disk is not None:
                cache.disk.put(self._tag, tag, distance)
        return distance

    def _measure_otherwise(self, slot: int, limit: float) -> tuple[Any, bool]:
        """Return a distance, and whether it cannot have been cut short."""
        if self._ready and (self._number, slot) in self._ready:
            return self._ready[self._number, slot], True
        bounded = self.preparer.metric.bounded
        self.probe[CALLS] += 1
        if self.preparer.kernel is not None:
            # A kernel gets here only through a cache, which wants a value that it can keep.
            return run_kernel(self.probe, slot, math.inf, 0), True
        if bounded is None or limit == math.inf:
            return self._distance(self._query, self._values[slot]), True
        return bounded(self._query, self._values[slot], limit), False

    def _as_float(self, value: Any, slot: int) -> float:
        # A timedelta passes for an integer, but its unit may differ from pair to pair.
        if type(value) is int or isinstance(value, (float, numbers.Real)):
            if type(value) is not np.timedelta64 and (type(value) is not int or value < _TOO_LARGE):
                return float(value)
        elif hasattr(value, "__float__"):
            array = np.asarray(value)
            if array.size == 1 and array.dtype.kind in "biufO":
                return float(array.item())
        raise self._refusal(slot, brief(value))

    def _refusal(self, slot: int, value: str, rule: str = _RULE) -> DistanceError:
        number = self.probe[layout.NUMBER]
        error = DistanceError(
            f"{self.preparer.metric.label} gave {value} from {self._queries.name(number)} to "
            f"{self._items.name(slot)}; {rule}"
        )
        error.positions = number, slot
        return error

    def _on_invalid(self, slot: int, distance: float) -> float:
        if distance > _LARGEST_EXACT:
            remedy = "whole numbers above 2**52 get rounded, so leave out integer=True"
            raise self._refusal(slot, f"{distance:.0f}", remedy)
        if distance >= -_ROUNDING:
            return 0.0
        raise self._refusal(slot, "NaN" if math.isnan(distance) else f"the negative {distance}")

    def _on_bound(self, slot: int, _: float) -> float:
        metric, bound = self.preparer.metric, 0.0
        if metric.vectorized is not None:
            if self._estimates is None:
                self._estimates = self._estimate_all(metric.vectorized)
            bound = float(self._estimates[slot])
        if metric.lower_bound is not None:
            bound = max(bound, float(metric.lower_bound(self._query, self._values[slot])))
        return bound

    def _estimate_all(self, vectorized: Callable[[Any, Any], Any]) -> np.ndarray:
        size = self._items.size
        self.probe[CALLS] += size
        estimates = np.asarray(vectorized(self._query, self._values[:size]), np.float64)
        if estimates.shape != (size,):
            raise DistanceError(f"vectorized gave shape {estimates.shape} for {size} items")
        estimates = np.where(np.isfinite(estimates), estimates, 0.0)
        return estimates - self.preparer.metric.tolerance * estimates.max()

    def _on_convert(self, _: int, distance: float) -> float:
        assert self.preparer.metric.monotone is not None
        return float(self.preparer.metric.monotone.to_metric(distance))

    def _on_pulse(self, _: int, __: float) -> float:
        if self.cancel is not None and self.cancel.is_set():
            raise Cancelled
        return 0.0
