"""`Index`: the public face of the core."""

from __future__ import annotations

import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from types import MappingProxyType
from typing import Any, Generic

import numpy as np

from metricspace.core.build import builder
from metricspace.core.cache.index_cache import checked_option
from metricspace.core.cache.memory import DistanceCache
from metricspace.core.contracts.algorithm import Algorithm
from metricspace.core.contracts.metric import Metric
from metricspace.core.errors import InvalidTypeError, InvalidValueError, brief
from metricspace.core.items.form import ItemForm
from metricspace.core.items.frames import Frame, SparseRows
from metricspace.core.items.masks import RowLabels
from metricspace.core.items.preparer import ItemPreparer
from metricspace.core.registry import as_algorithm, as_metric
from metricspace.core.results import Batch, Item, Neighbors
from metricspace.core.runtime.arguments import (
    as_executor,
    as_path,
    optional_number,
    share,
    whole_number,
)
from metricspace.core.runtime.locks import fork_safe_lock
from metricspace.core.runtime.settings import Settings
from metricspace.core.runtime.stats import Stats
from metricspace.core.search import joins, trial
from metricspace.core.search.engine import Engine
from metricspace.core.search.request import make_request
from metricspace.core.search.segment import named_arrays
from metricspace.core.search.snapshot import Snapshot
from metricspace.core.storage import pickling, saving

Where = Any
"""A boolean mask of length ``next_id``, or a predicate on items."""

_ALL = object()
"""In place of k, for a search by radius."""


class Index(Generic[Item]):
    """Exact nearest-neighbor search over any items under any distance.

    Every algorithm gives the same answer: the same ids, ordered by (distance, id), with the same
    distances. Any number of threads may search while others update.

    Parameters
    ----------
    items
        Any iterable; an array's or a DataFrame's items are its rows. An item's id is its position.
        The collection is copied. Your own objects are held by reference and must not change.
    metric
        A registered name, a `Metric`, or a bare function, of which nothing is then assumed.
    algorithm
        A registered name, an `Algorithm`, or ``"auto"``.
    key
        Applied once to each item and query, as in ``sorted``. Results hold the originals.
    seed
        Seeds the build. It changes the number of calls, never the answers.
    workers
        Threads. By default a compiled metric gets every core, and a Python function only the
        calling thread.
    cache
        None keeps a bounded cache of a Python function's distances, False keeps none, and a
        `DistanceCache` can be shared by indexes.
    executor
        A ``concurrent.futures.Executor``, or a Dask client, on which to call a Python function.
    recall
        Allow approximate answers, which hold this share of the true neighbors on average.
    expected_queries
        How many queries the build should pay for itself in; by default, as many as items.
    max_build_calls
        The most distance calls to spend on planning and building, updates included. Items that are
        added after it is spent are scanned.
    progress
        Whether to show progress bars; by default, for long work on a terminal or in a notebook.

    Examples
    --------
    >>> index = Index(["cat", "cart", "dog"], "levenshtein")
    >>> index.nearest("carts", k=2).items
    ['cart', 'cat']
    """

    def __init__(
        self,
        items: Iterable[Item],
        metric: str | Metric | Callable[[Any, Any], float],
        algorithm: str | Algorithm = "auto",
        *,
        key: Callable[[Item], Any] | None = None,
        seed: int = 0,
        workers: int | None = None,
        cache: DistanceCache | bool | None = None,
        executor: Any = None,
        recall: float | None = None,
        expected_queries: int | None = None,
        max_build_calls: int | None = None,
        progress: bool | None = None,
    ) -> None:
        settings = Settings(
            seed=whole_number(seed, "seed", 0),
            workers=optional_number(workers, "workers"),
            cache=checked_option(cache),
            executor=as_executor(executor),
            recall=None if recall is None or share(recall, "recall") == 1 else float(recall),
            expected_queries=optional_number(expected_queries, "expected_queries", 0),
            max_build_calls=optional_number(max_build_calls, "max_build_calls", 0),
            progress=progress,
        )
        form = ItemForm(labels=RowLabels.of(items))
        preparer, choice = ItemPreparer(as_metric(metric), key, form=form), as_algorithm(algorithm)
        collection = preparer.collect(items, "items", own=True)
        self._start(builder.first_snapshot(settings, choice, preparer, collection))

    def _start(self, snapshot: Snapshot, attachments: Mapping[str, Any] | None = None) -> None:
        self._snapshot = snapshot
        self._attachments = dict(attachments or {})
        self._engine = Engine()
        self._writing = fork_safe_lock()

    # Searching

    def nearest(
        self,
        query: Any,
        k: int = 1,
        *,
        max_distance: float | None = None,
        ties: bool = False,
        where: Where = None,
        max_calls: int | None = None,
    ) -> Neighbors[Item]:
        """Return the `k` nearest items, or all that there are if they are fewer.

        Parameters
        ----------
        max_distance
            Leave out items farther than this.
        ties
            Also return every item as near as the k-th. Otherwise the lowest ids win a tie.
        where
            Search only among some items: a boolean mask of length `next_id`, or a predicate.
        max_calls
            Stop after this many distance calls, with the best found so far. The result's ``exact``
            says whether the search had finished.
        """
        snapshot = self._snapshot
        last_k, last_limit, request = snapshot.last_request
        is_plain = where is None and max_calls is None and not ties
        if k is not last_k or max_distance is not last_limit or not is_plain:
            asked = whole_number(k, "k"), max_distance, ties, where, max_calls
            request = make_request(snapshot, None, *asked)
            if is_plain and not isinstance(max_distance, np.ndarray):
                snapshot.last_request = k, max_distance, request
        return self._engine.one(snapshot, query, request)

    def within(
        self, query: Any, radius: float, *, where: Where = None, max_calls: int | None = None
    ) -> Neighbors[Item]:
        """Return every item at `radius` or nearer."""
        snapshot = self._snapshot
        last_k, last_limit, request = snapshot.last_request
        is_plain = where is None and max_calls is None
        if last_k is not _ALL or radius is not last_limit or not is_plain:
            request = make_request(snapshot, None, None, radius, False, where, max_calls)
            if is_plain and not isinstance(radius, np.ndarray):
                snapshot.last_request = _ALL, radius, request
        return self._engine.one(snapshot, query, request)

    def nearest_batch(
        self,
        queries: Iterable[Any],
        k: int = 1,
        *,
        max_distance: Any = None,
        ties: bool = False,
        where: Where = None,
        max_calls: int | None = None,
    ) -> Batch[Item]:
        """Return `nearest` for each query. `max_distance` may be an array, one for each."""
        return self._many(queries, whole_number(k, "k"), max_distance, ties, where, max_calls)

    def within_batch(
        self,
        queries: Iterable[Any],
        radius: Any,
        *,
        where: Where = None,
        max_calls: int | None = None,
    ) -> Batch[Item]:
        """Return `within` for each query. `radius` may be an array, one for each."""
        return self._many(queries, None, radius, False, where, max_calls)

    def _many(self, queries: Iterable[Any], *asked: Any) -> Batch[Item]:
        snapshot = self._snapshot
        collection = snapshot.preparer.collect(queries, "queries", own=False)
        request = make_request(snapshot, len(collection), *asked)
        return self._engine.many(snapshot, snapshot.prepared_queries(collection), request)

    # The stored items' own neighbors

    def graph(
        self,
        k: int | None = None,
        *,
        radius: Any = None,
        max_distance: Any = None,
        ties: bool = False,
        where: Where = None,
        max_calls: int | None = None,
    ) -> Batch[Item]:
        """Return the `k` nearest others, or those within `radius`, for each of `ids`.

        An item is left out of its own row by id, so duplicates find each other.
        """
        if (k is None) == (radius is None) or (radius is not None and max_distance is not None):
            raise InvalidValueError(
                "graph takes either k (with max_distance, if need be) or radius"
            )
        snapshot = self._snapshot
        k, limit = (None, radius) if k is None else (whole_number(k, "k"), max_distance)
        request = make_request(snapshot, len(snapshot), k, limit, ties, where, max_calls)
        request.own_slots = snapshot.live_slots()
        return joins.graph(self._engine, snapshot, request)

    def pairs(self, radius: float) -> joins.Pairs:
        """Return every ``(i, j, distance)`` within `radius`, with ``i < j``, lazily.

        The metric must be symmetric. Memory stays bounded however many pairs there are, and later
        updates do not affect them.
        """
        snapshot = self._snapshot
        radius = joins.checked_radius(snapshot, radius, "pairs")
        return joins.Pairs(joins.edges(self._engine, snapshot, radius))

    def groups(self, radius: float) -> np.ndarray:
        """Return a label for each of `ids`, shared by items that a chain of `pairs` links."""
        snapshot = self._snapshot
        return joins.groups(
            self._engine, snapshot, joins.checked_radius(snapshot, radius, "groups")
        )

    # Updating

    def add(self, items: Iterable[Item]) -> np.ndarray:
        """Store more items and return their ids. If that fails, the index stays as it was."""
        return self.update(add=items)

    def remove(self, ids: int | Iterable[int]) -> None:
        """Remove items. If any id is unknown, none is removed. Ids are never used again."""
        self.update(remove=ids)

    def update(self, *, add: Iterable[Item] = (), remove: int | Iterable[int] = ()) -> np.ndarray:
        """Remove and add in one step that searches see whole or not at all; return new ids."""
        items = self._snapshot.preparer.collect(add, "the items to add", own=True)
        with self._writing:
            before = self._snapshot
            after = builder.tidied(builder.with_items(before.without(before.find(remove)), items))
            ids = np.arange(before.next_id, after.next_id)
            self._publish(before, after)
        return ids

    def _publish(self, before: Snapshot, after: Snapshot) -> None:
        if self._snapshot is not before:
            raise InvalidValueError("an index cannot be updated from inside its own update")
        if after.segments[:1] != before.segments[:1]:
            self._engine.forget()
        self._snapshot = after

    # Storing

    def save(
        self, path: str | os.PathLike[str], *, attachments: Mapping[str, Any] | None = None
    ) -> None:
        """Write the index to one file, for `load`. An old file is replaced whole or not at all.

        The file holds no code and no removed item; if any were removed, the tables are rebuilt.

        Parameters
        ----------
        attachments
            Arrays and plain values to keep in the same file; by default, those it was loaded with.
        """
        path, before = as_path(path), self._snapshot
        after = saving.ready_to_save(before)
        with self._writing:
            if self._snapshot is before:
                self._publish(before, after)
        saving.save(after, path, self._attachments if attachments is None else attachments)

    @property
    def attachments(self) -> Mapping[str, Any]:
        """What was saved with the index, if it was loaded from a file."""
        return MappingProxyType(self._attachments)

    def __getstate__(self) -> Any:
        return pickling.to_parts(self._snapshot), self._attachments

    def __setstate__(self, pickled: Any) -> None:
        self._start(pickling.from_parts(pickled[0]), pickled[1])

    # Contents

    def __len__(self) -> int:
        return len(self._snapshot)

    def __getitem__(self, id: int) -> Item:
        if not isinstance(id, (int, np.integer)):
            raise InvalidTypeError(f"an id must be a whole number, not {brief(id)}")
        snapshot = self._snapshot
        return snapshot.items_of(snapshot.ids_of(snapshot.find(id)))[0]

    def take(self, ids: Iterable[int]) -> Any:
        """Return many items at once: as an array, `Frame` or `SparseRows` if they are its rows."""
        snapshot = self._snapshot
        originals, slots = snapshot.items.originals, snapshot.find(ids)
        if isinstance(originals, (np.ndarray, Frame, SparseRows)):
            return originals[slots]
        return snapshot.items_of(snapshot.ids_of(slots))

    def __iter__(self) -> Iterator[Item]:
        """Iterate over the items, in the order of `ids`."""
        snapshot = self._snapshot
        ids = snapshot.ids_of(snapshot.live_slots())
        return itertools.chain.from_iterable(
            map(snapshot.items_of, np.array_split(ids, len(ids) // 4096 + 1))
        )

    @property
    def ids(self) -> np.ndarray:
        """The ids of the stored items, in rising order."""
        snapshot = self._snapshot
        return snapshot.ids_of(snapshot.live_slots())

    @property
    def next_id(self) -> int:
        """The id that the next item will get."""
        return self._snapshot.next_id

    @property
    def columns(self) -> tuple[Any, ...] | None:
        """The names that queries and added items are matched to, if the items have any."""
        return self._snapshot.preparer.form.columns

    @property
    def metric(self) -> Metric:
        """The metric, with any parameters that it learned from the items."""
        return self._snapshot.preparer.metric

    @property
    def algorithm(self) -> Algorithm:
        """The algorithm that was named or chosen."""
        return self._snapshot.plan.algorithm

    @property
    def stats(self) -> Stats:
        """The counts of distance calls, cache hits and queries so far."""
        return self._snapshot.settings.counter.read()

    @property
    def table_bytes(self) -> int:
        """The memory that the algorithm's tables take, beyond the items."""
        tables = (named_arrays(segment.tables) for segment in self._snapshot.segments)
        return sum(array.nbytes for arrays in tables for array in arrays.values())

    def explain(self) -> str:
        """Say which algorithm is in use, why, and how many calls a query takes.

        The first time, it rehearses a few queries for about a second. They count as build calls.
        """
        snapshot = self._snapshot
        plan, largest = snapshot.plan, snapshot.segments[:1]
        facts, _, reasons = plan.explanation.partition("\n")
        described = [plan.algorithm.describe(segment.tables) for segment in largest]
        return "\n".join(filter(None, [facts, trial.report(snapshot), reasons, *described]))

    def __repr__(self) -> str:
        return f"<Index of {len(self):,} items, {self.metric.label}, {self.algorithm.name}>"


def load(
    path: str | os.PathLike[str],
    *,
    metric: str | Metric | Callable[[Any, Any], float] | None = None,
    items: Iterable[Any] | None = None,
    key: Callable[[Any], Any] | None = None,
    algorithm: str | Algorithm | None = None,
    mmap: bool = False,
    workers: int | None = None,
    cache: DistanceCache | bool | None = None,
    executor: Any = None,
    progress: bool | None = None,
) -> Index[Any]:
    """Open an index that `Index.save` wrote. No code in the file is run, because it holds none.

    Parameters
    ----------
    metric, items, key, algorithm
        What the file could not hold: a metric or an algorithm that is not registered, your own
        objects (in the order of ``index.ids``), and the key. A few saved distances are measured
        again, and must match.
    mmap
        Map the file's arrays in place of reading them, so that processes share them and they may
        be larger than memory. `Index.save` may replace the file meanwhile; nothing may write to it.
    workers, cache, executor, progress
        As for `Index`.
    """
    from metricspace.core.storage import loading

    settings = Settings(
        workers=optional_number(workers, "workers"),
        cache=checked_option(cache),
        executor=as_executor(executor),
        progress=progress,
    )
    index: Index[Any] = Index.__new__(Index)
    index._start(*loading.load(as_path(path), metric, items, key, algorithm, settings, mmap))
    return index
