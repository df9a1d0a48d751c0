"""`distance_matrix`: every distance between two collections, or within one."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import attrs
import numpy as np

from metricspace.core.cache.index_cache import IndexCache, checked_option
from metricspace.core.cache.memory import DistanceCache
from metricspace.core.contracts.metric import Metric, reaches
from metricspace.core.errors import TooLargeError
from metricspace.core.items.prepared import PreparedItems
from metricspace.core.items.preparer import ItemPreparer
from metricspace.core.measure.bulk import PAIRS_A_TRIP, BulkEvaluator, measures_in_bulk
from metricspace.core.measure.evaluator import Evaluator, measures_without_python
from metricspace.core.measure.parcels import Parcel
from metricspace.core.native.blocks import measure_rows
from metricspace.core.native.jit import compiled
from metricspace.core.registry import as_metric
from metricspace.core.runtime.arguments import as_executor, optional_number
from metricspace.core.runtime.limits import SMALL_BYTES, usable_bytes
from metricspace.core.runtime.progress import Progress
from metricspace.core.runtime.settings import Settings
from metricspace.core.runtime.threads import Worker, spread

_TILE = 32
_FIRST_PAIRS = 1 << 14
# A block form gets enough rows to repay laying out the items, and pairs to repay a thread.
_BLOCK_ROWS, _MOST_ROWS, _BLOCK_PAIRS = 128, 4096, 1 << 18


def distance_matrix(
    items: Iterable[Any],
    metric: str | Metric | Callable[[Any, Any], float],
    queries: Iterable[Any] | None = None,
    *,
    key: Callable[[Any], Any] | None = None,
    workers: int | None = None,
    cache: DistanceCache | None = None,
    executor: Any = None,
    progress: bool | None = None,
) -> np.ndarray:
    """Return a float64 table of distances, with a row for each query and a column for each item.

    Without `queries` the items are the queries. A symmetric metric's table is then exactly
    symmetric, and a function is called once for each pair. The other arguments are as for `Index`.

    Examples
    --------
    >>> distance_matrix(["cat", "cart", "dog"], "levenshtein", ["cot"])
    array([[1., 2., 2.]])
    """
    settings = Settings(
        workers=optional_number(workers, "workers"),
        executor=as_executor(executor),
        progress=progress,
    )
    preparer = ItemPreparer(as_metric(metric), key)
    collection = preparer.collect(items, "items", own=False)
    asked = collection if queries is None else preparer.collect(queries, "queries", own=False)
    table = _empty_table(len(asked), len(collection))
    if not table.size:
        return table
    preparer, stored = preparer.first_items(collection, None)
    caching = IndexCache.starting_with(checked_option(cache) or False, preparer, stored)
    # Compiled work widens the queries a few at a time.
    in_blocks = measures_without_python(preparer, caching)
    if queries is None:
        prepared = stored
        if not (in_blocks and preparer.are_narrow(stored.packed)):
            prepared = preparer.as_queries(stored)
    else:
        caching.tag_queries(prepared := preparer.queries(asked, in_blocks))
    only_later = queries is None and reaches(preparer.metric.pruning_geometry, "symmetric")
    try:
        _Job(preparer, caching, settings, prepared, stored, table, only_later).fill()
    finally:
        caching.commit()
    return table


def _empty_table(rows: int, columns: int) -> np.ndarray:
    needed = 8 * rows * columns
    if needed > SMALL_BYTES and needed > (room := usable_bytes()):
        raise TooLargeError(
            f"a table of {rows:,} by {columns:,} distances would take {needed / 1e9:.1f} GB, and "
            f"{room / 1e9:.1f} GB is free; Index.graph gives the near ones alone"
        )
    return np.empty((rows, columns))


class _Job:
    """Fills one table, in bulk or on threads."""

    def __init__(
        self,
        preparer: ItemPreparer,
        cache: IndexCache,
        settings: Settings,
        queries: PreparedItems,
        items: PreparedItems,
        table: np.ndarray,
        only_later: bool,
    ) -> None:
        """With `only_later` the table is symmetric, and the half above the diagonal is measured."""
        self._only_later = only_later
        self._preparer, self._cache, self._settings = preparer, cache, settings
        self._queries, self._items, self._table = queries, items, table
        self._compiled = measures_without_python(preparer, cache)
        self._bulk = None
        if measures_in_bulk(preparer, settings):
            stored = [Parcel.of(items, 0, items.size)]
            asked = stored if queries is items else [Parcel.of(queries, 0, queries.size)]
            self._bulk = BulkEvaluator(preparer, cache, settings, queries, items, (asked, stored))

    def fill(self) -> None:
        (rows, columns), kernel = self._table.shape, self._preparer.kernel
        with Progress("Measuring", rows, "rows", self._settings.progress, columns) as bar:
            if self._bulk is not None:
                return self._fill_in_bulk(self._bulk, bar)
            workers = self._settings.threads(self._compiled)
            first = 1 + _FIRST_PAIRS // columns if self._compiled else 1
            if has_blocks := self._compiled and kernel is not None and kernel.block is not None:
                first = max(
                    min(_BLOCK_ROWS, -(-rows // workers)), min(_BLOCK_PAIRS // columns, _MOST_ROWS)
                )
            spread(rows, self._worker, workers, bar.advance, first=first, fixed=has_blocks)

    @contextlib.contextmanager
    def _worker(self, cancel: threading.Event) -> Iterator[Worker]:
        preparer, packed = self._preparer, self._queries.packed
        evaluator = Evaluator(preparer, self._cache)
        evaluator.cancel = cancel
        evaluator.set_items(self._items)
        # Narrow rows must not be set, or the kernel would be compiled for them.
        is_narrow = preparer.are_narrow(packed)
        evaluator.set_queries(
            attrs.evolve(self._queries, packed=None) if is_narrow else self._queries
        )

        def work(first: int, stop: int) -> None:
            if preparer.kernel is not None and packed is not None and is_narrow:
                widened = preparer.kernel.as_queries(packed[first:stop])
                evaluator.set_query_rows(widened, first)
            fill = evaluator.entry(measure_rows)
            fill(evaluator.probe, first, stop, self._only_later, self._table)
            evaluator.raise_failure()
            self._complete(first, stop, lambda own: evaluator.between(own, own, convert=False))

        try:
            yield work
        finally:
            evaluator.settle()

    def _fill_in_bulk(self, bulk: BulkEvaluator, bar: Progress) -> None:
        table, (rows, columns) = self._table, self._table.shape
        for some in np.array_split(np.arange(rows), min(rows, 1 + table.size // PAIRS_A_TRIP)):
            skipped = some[:, None] if self._only_later else np.full((len(some), 1), -1)
            places, targets = np.nonzero(np.arange(columns) > skipped)
            table[some[places], targets] = bulk.between(some[places], targets)[0]
            self._complete(int(some[0]), int(some[-1]) + 1, lambda own: bulk.between(own, own)[0])
            bar.advance(len(some))

    def _complete(self, first: int, stop: int, to_itself: Callable[[np.ndarray], Any]) -> None:
        """Fill the diagonal of some rows of a symmetric table, and the columns below it."""
        if self._only_later:
            own, is_metric = (
                np.arange(first, stop),
                reaches(self._preparer.metric.geometry, "metric"),
            )
            self._table[own, own] = 0.0 if is_metric else to_itself(own)
            _mirror(self._table, first, stop)


@compiled(allocates=False)
def _mirror(table: np.ndarray, first: int, stop: int) -> None:
    """Copy what some rows have above the diagonal to their columns, a tile at a time."""
    for left in range(first, len(table), _TILE):
        for top in range(first, min(stop, left + _TILE), _TILE):
            for column in range(left, min(left + _TILE, len(table))):
                for row in range(top, min(top + _TILE, stop, column)):
                    here, there = np.uint64(row), np.uint64(column)
                    table[there, here] = table[here, there]
