"""`Space`: the items that an algorithm is asked to index, as its ``build`` sees them."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from metricspace.core.cache.index_cache import IndexCache
from metricspace.core.contracts.kernel import Kernel
from metricspace.core.contracts.metric import Metric
from metricspace.core.contracts.rows import mean_length, read_only_rows
from metricspace.core.errors import LimitError, PluginError
from metricspace.core.items.prepared import PreparedItems
from metricspace.core.items.preparer import ItemPreparer
from metricspace.core.measure.bulk import BulkEvaluator, measures_in_bulk
from metricspace.core.measure.evaluator import Evaluator, measures_without_python
from metricspace.core.measure.landmarks import Landmarks
from metricspace.core.measure.parcels import Parcel
from metricspace.core.runtime.locks import lazy
from metricspace.core.runtime.progress import Progress
from metricspace.core.runtime.settings import Settings
from metricspace.core.runtime.threads import Worker, spread


class Space:
    """Items numbered from 0, and the means to measure between them.

    Attributes
    ----------
    metric : Metric
    geometry : str
        What may be relied on: the metric's geometry, or that of the true metric behind it.
    tolerance : float
        The relative rounding error of a distance.
    integer : bool
        Whether distances are whole numbers.
    kernel : Kernel or None
        The metric's compiled form for these items.
    expected_queries : int
        How many queries the build should pay for itself in.
    recall : float or None
        The share of the true neighbors that an approximate algorithm must find.
    bulk : bool
        Whether distances are measured many at a time, so that few, large groups are quickest.
    tables : Any
        In ``candidate_pairs``, what ``build`` returned, or None if items have been added since.
    """

    tables: Any = None

    def __init__(
        self,
        preparer: ItemPreparer,
        cache: IndexCache,
        items: PreparedItems,
        settings: Settings,
        start: int = 0,
    ) -> None:
        """The space holds the `items` from the slot `start` on."""
        self._preparer, self._cache, self._settings = preparer, cache, settings
        self._items, self._start = items, start
        self._compiled = measures_without_python(preparer, cache)
        self.metric: Metric = preparer.metric
        self.kernel: Kernel | None = preparer.kernel
        self.geometry: str = self.metric.pruning_geometry
        self.tolerance: float = self.metric.tolerance
        self.integer: bool = self.metric.integer and self.metric.monotone is None
        expected = settings.expected_queries
        self.expected_queries: int = items.size if expected is None else max(expected, 1)
        self.recall: float | None = settings.recall
        self.bulk: bool = measures_in_bulk(preparer, settings)
        self._progress = Progress("Planning", 0, "calls", False)
        self._landmarks: Landmarks | None = None

    def __len__(self) -> int:
        return self._items.size - self._start

    @property
    def _undecided(self) -> bool:
        """Whether a kernel may yet come, with the first items."""
        return not self._items.size and bool(self.metric.kernel or self.metric.fit)

    @property
    def views(self) -> Mapping[str, Any] | None:
        """The kernel's views of its rows; None while an empty index leaves them undecided."""
        return None if self._undecided else self.kernel.views if self.kernel else {}

    @property
    def has_lower_bound(self) -> bool | None:
        """Whether the metric offers a cheap bound; None while an empty index leaves it open."""
        kernel_bound = self.kernel and self.kernel.lower_bound
        found = bool(self.metric.lower_bound or self.metric.vectorized or kernel_bound)
        return found or (None if self._undecided else False)

    @property
    def rows(self) -> Any:
        """The items as the kernel packed them, not to be changed: a 2-D array or `Ragged`."""
        if self._items.packed is None:
            raise PluginError(f"{self.metric.label} has no kernel, so its items have no rows")
        return read_only_rows(self._items.packed[self._start : self._items.size])

    @property
    def calls_spent(self) -> int:
        """How many distances the index has measured for planning and building."""
        return self._settings.counter.build_calls

    @property
    def calls_left(self) -> float:
        """How many more distances ``max_build_calls`` allows; infinity if it is not set."""
        limit = self._settings.max_build_calls
        return np.inf if limit is None else limit - self.calls_spent

    @property
    def known_call_seconds(self) -> float | None:
        """What a call costs, where that is settled without a clock."""
        if self._cache.shared:
            # Cache hits would make the metric look quick. A job that is run again must also
            # choose the same algorithm, or it could not reuse its distances.
            return 1e-3
        if self.kernel is None or self._items.packed is None:
            return None
        return self.kernel.seconds(mean_length(self._items.packed, self._start, self._items.size))

    @property
    def known_scan_seconds(self) -> float | None:
        """What a pair costs where a batch measures every item, which may be less than a call."""
        packed = self._items.packed
        if self.kernel is None or packed is None or self._cache.store is not None:
            return self.known_call_seconds
        return self.kernel.block_seconds(mean_length(packed, self._start, self._items.size))

    def name(self, id: int) -> str:
        """Return what a message should call an item."""
        return self._items.name(self._start + int(id))

    def distances(self, sources: Any, targets: Any) -> np.ndarray:
        """Measure from `sources` to `targets`: ids, or arrays of them that broadcast together.

        Every pair is one counted call. It is quickest when equal sources are next to each other.
        """
        return self._measure(sources, targets, convert=True)

    def reported_distances(self, sources: Any, targets: Any) -> np.ndarray:
        """Like `distances`, but as results report them, which differs for a `Monotone` metric."""
        return self._measure(sources, targets, convert=False)

    def in_parallel(self, work: Callable[[int], Any], count: int) -> None:
        """Run ``work(0)`` to ``work(count - 1)`` on the index's threads. It should be compiled."""

        def run(start: int, stop: int) -> None:
            for part in range(start, stop):
                work(part)

        if count == 1:
            return run(0, 1)
        workers = self._settings.threads(compiled=True)
        spread(count, lambda _: contextlib.nullcontext(run), workers, fixed=True)

    @lazy
    def parcel(self) -> Parcel:
        """For the core: these items' values, as an executor's workers keep them."""
        return Parcel.of(self._items, self._start, self._items.size)

    @contextlib.contextmanager
    def building(self, progress: Progress, check: bool) -> Iterator[Landmarks | None]:
        """For the core: follow a build's calls, and with `check` test the geometry by them."""
        self._progress = progress
        if check and Landmarks.are_needed(self.metric):
            self._landmarks = Landmarks(self.metric, self._items, self._start, self._compiled)
        try:
            yield self._landmarks
            if self._landmarks is not None:
                self._landmarks.check_embedding()
        finally:
            self._landmarks = None
            self._cache.commit()

    def _measure(self, sources: Any, targets: Any, convert: bool) -> np.ndarray:
        sources, targets = np.broadcast_arrays(sources, targets)
        distances = np.empty(sources.shape)
        if not distances.size:
            return distances
        if distances.size > self.calls_left:
            raise LimitError(
                f"the build needs more than max_build_calls={self._settings.max_build_calls}; "
                "raise it, or use algorithm='auto'"
            )
        out, ends = distances.reshape(-1), (self._slots(sources), self._slots(targets))
        (self._measure_in_bulk if self.bulk else self._measure_here)(*ends, convert, out)
        if self._landmarks is not None and (convert or self.metric.monotone is None):
            self._landmarks.check_build(*ends, out)
        return distances

    def _measure_here(
        self, sources: np.ndarray, targets: np.ndarray, convert: bool, out: np.ndarray
    ) -> None:
        @contextlib.contextmanager
        def open_worker(cancel: threading.Event) -> Iterator[Worker]:
            evaluator = Evaluator(self._preparer, self._cache)
            evaluator.cancel = cancel
            evaluator.set_items(self._items)
            evaluator.set_queries(self._items)

            def work(start: int, stop: int) -> None:
                some = slice(start, stop)
                out[some] = evaluator.between(sources[some], targets[some], convert)

            try:
                yield work
            finally:
                calls, hits = evaluator.settle()
                self._settings.counter.add(calls, 0, hits, 0)

        workers, first = self._settings.threads(self._compiled), 1024 if self._compiled else 1
        spread(len(out), open_worker, workers, self._progress.advance, first=first)

    def _measure_in_bulk(
        self, sources: np.ndarray, targets: np.ndarray, convert: bool, out: np.ndarray
    ) -> None:
        items, parcels = self._items, ([self.parcel], [self.parcel])
        bulk = BulkEvaluator(self._preparer, self._cache, self._settings, items, items, parcels)
        try:
            distances, _ = bulk.between(sources, targets, advance=self._progress.advance)
        finally:
            self._settings.counter.add(bulk.calls, 0, bulk.hits, 0)
        out[:] = self.metric.to_metric(distances) if convert else distances

    def _slots(self, ids: np.ndarray) -> np.ndarray:
        if ids.dtype.kind not in "iu" or ids.min() < 0 or ids.max() >= len(self):
            raise PluginError("the algorithm asked for an id outside its space")
        if not self._start and ids.dtype == np.int64 and ids.flags.owndata and ids.flags.carray:
            return ids.reshape(-1)
        return np.add(ids, self._start, dtype=np.int64, casting="unsafe", order="C").reshape(-1)
