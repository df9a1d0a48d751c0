"""`ShardedIndex`: the client's side."""

from __future__ import annotations

import contextlib
import itertools
import os
import pickle
import threading
import warnings
import weakref
from collections.abc import Callable, Iterable
from typing import Any, Generic, Self, TypeVar

import cloudpickle
import dask
import distributed
import numpy as np

import metricspace as ms
from metricspace_dask import tasks
from metricspace_dask.merging import item_lookup, kth_distances, merge

Item = TypeVar("Item")

_WAIT_FOR_A_WORKER_SECONDS = 60


def _local_client(workers: int | None, closing: contextlib.ExitStack) -> Any:
    cores = dask.system.CPU_COUNT
    cluster = distributed.LocalCluster(
        n_workers=min(workers or cores, cores),
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        # Without a dashboard the scheduler still serves HTTP, by default on every interface.
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
    )
    closing.callback(cluster.close)
    client = distributed.Client(cluster, set_as_default=False)
    closing.callback(client.close)
    return client


def _wait_for_a_worker(client: Any) -> None:
    """An adaptive cluster starts one only for a task, and may wait long in a queue for it."""
    is_adaptive = getattr(client.cluster, "_adaptive", None) is not None
    try:
        tasks.submit(client, None, int).result(None if is_adaptive else _WAIT_FOR_A_WORKER_SECONDS)
    except TimeoutError:
        if not client.nthreads():  # Otherwise they are only busy.
            raise TimeoutError(
                f"the cluster has had no worker for {_WAIT_FOR_A_WORKER_SECONDS} s; start one"
            ) from None


class ShardedIndex(Generic[Item]):
    """An exact index on Dask workers, with the results, ids and tie order of one `ms.Index`.

    Parameters
    ----------
    items
        A local collection, or a Dask bag, array or DataFrame, which then never passes through the
        client.
    metric, algorithm, **index_options
        As for `ms.Index`. ``max_build_calls`` is divided among the shards, as a query's
        ``max_calls`` is.
    client
        A ``distributed.Client``. Without one, a cluster is started on this machine, and closed by
        `close`, at the end of a ``with`` block, or when the program ends.
    shards
        How many parts to cut the items into; by default, one for each worker.
    replicate
        Give each worker the whole index and split the queries instead, for a costly metric on a
        small collection. The build's distance calls are spread over the workers too.
    """

    def __init__(
        self,
        items: Iterable[Item],
        metric: str | ms.Metric | Callable[[Any, Any], float],
        algorithm: str | ms.Algorithm = "auto",
        *,
        client: Any = None,
        shards: int | None = None,
        replicate: bool = False,
        **index_options: Any,
    ) -> None:
        if index_options.get("executor") is not None:
            raise ms.InvalidValueError("a ShardedIndex measures on its workers; leave out executor")
        # An empty index checks the arguments here, before any worker is troubled with them.
        self._checker: ms.Index[Any] = ms.Index([], metric, algorithm, **index_options)
        shards = None if shards is None else ms.whole_number(shards, "shards")
        self._fields = self._checker.metric.kind == "record" or index_options.get("key") is not None
        remote = dask.is_dask_collection(items)
        self._items = (
            None if remote else ms.as_collection(items, "items", own=True, fields=self._fields)
        )
        self._labels = None if remote else ms.RowLabels.of(items)
        self._replicate, self._lock = replicate, threading.Lock()
        self._shards: list[Any] = []
        closing = contextlib.ExitStack()
        self._finalizer = weakref.finalize(self, _close, closing, os.getpid())
        try:
            self._client = client or _local_client(shards, closing)
            _wait_for_a_worker(self._client)
            count = 1 if replicate else shards or len(self._client.nthreads()) or 1
            recipe = tasks.Recipe(self._checker.metric, _portable(algorithm), index_options)
            with warnings.catch_warnings():
                # Scattering would be lighter, but Dask cannot rebuild scattered data.
                warnings.filterwarnings("ignore", "Sending large graph")
                self._build(items, count, recipe)
        except BaseException:
            self.close()
            raise

    def _build(self, items: Any, count: int, recipe: tasks.Recipe) -> None:
        client, metric, options = self._client, recipe.metric, {"progress": False} | recipe.options
        if self._items is None:
            pieces = self._remote_pieces(items, count)
            seen = client.gather(client.map(tasks.Glimpse.of, pieces, pure=False))
            sizes = [each.size for each in seen]
            if metric.fit is not None:
                job = tasks.submit(client, None, tasks.learn, cloudpickle.dumps(recipe), *pieces)
                metric = pickle.loads(job.result())
            first: Any = next(
                (piece for piece, size in zip(pieces, sizes, strict=True) if size), []
            )
            job = cloudpickle.dumps(recipe._replace(metric=metric))
            columns = tasks.submit(client, None, tasks.columns_of, job, first).result()
        else:
            runs = tasks.runs(len(self._items), max(min(count, len(self._items)), 1))
            pieces = [cloudpickle.dumps(self._items[run]) for run in runs]
            sizes, seen = [run.stop - run.start for run in runs], [None] * len(runs)
            if metric.fit is not None:
                metric = tasks.fitted(metric, self._items, options.get("key"))
            columns = tasks.columns_of(recipe._replace(metric=metric), self._items)
        self._starts = [0, *itertools.accumulate(sizes)]
        if options.get("expected_queries") is None:
            options["expected_queries"] = len(self)
        if options.get("max_build_calls") is not None:
            options["max_build_calls"] //= len(pieces)
        job = cloudpickle.dumps(tasks.Recipe(metric, recipe.algorithm, options, columns))
        self._shards = [
            tasks.submit(client, worker, tasks.build, job, *piece, self._replicate)
            for worker, *piece in zip(self._workers(), pieces, self._starts, seen, strict=False)
        ]
        self._stats: ms.Stats = sum(self._ask_each(tasks.stats), ms.Stats())
        self.metric: ms.Metric = metric
        if metric.kernel is not None and options.get("key") is None and type(self._items) is list:
            self._items = None  # The caller's own lists and sets may change; the shards' do not.

    def _remote_pieces(self, items: Any, count: int) -> list[Any]:
        if hasattr(items, "rechunk"):
            whole_rows = items.rechunk(dict.fromkeys(range(1, items.ndim), -1))
            if items.numblocks[0] < count and items.shape[0] >= count:
                whole_rows = whole_rows.rechunk({0: -(-items.shape[0] // count)})
            partitions = list(whole_rows.to_delayed().ravel())
        elif hasattr(items, "npartitions"):
            partitions = items.to_delayed()
        else:
            raise ms.InvalidTypeError(
                f"items must be a Dask array, bag or DataFrame, not a {type(items).__name__}"
            )
        runs = tasks.runs(len(partitions), min(count, len(partitions)))
        return self._client.compute([dask.delayed(tasks.join)(*partitions[run]) for run in runs])

    def _ask_each(self, task: Callable[[tasks.Shard], Any]) -> list[Any]:
        self._require_open()
        return self._client.gather(
            [tasks.submit(self._client, None, task, shard) for shard in self._shards]
        )

    def _require_open(self) -> None:
        if not self._shards:
            raise ms.InvalidValueError("the index is closed")

    def _workers(self) -> Iterable[str | None]:
        return itertools.cycle(list(self._client.nthreads()) or [None])

    def nearest(
        self,
        query: Any,
        k: int = 1,
        *,
        max_distance: float | None = None,
        ties: bool = False,
        where: Any = None,
        max_calls: int | None = None,
    ) -> ms.Neighbors[Item]:
        """As `ms.Index.nearest`."""
        options: dict[str, Any] = {"ties": ties, "where": where, "max_calls": max_calls}
        return self.nearest_batch([query], k, max_distance=max_distance, **options)[0]

    def within(
        self, query: Any, radius: float, *, where: Any = None, max_calls: int | None = None
    ) -> ms.Neighbors[Item]:
        """As `ms.Index.within`."""
        return self.within_batch([query], radius, where=where, max_calls=max_calls)[0]

    def nearest_batch(
        self,
        queries: Iterable[Any],
        k: int = 1,
        *,
        max_distance: Any = None,
        ties: bool = False,
        where: Any = None,
        max_calls: int | None = None,
    ) -> ms.Batch[Item]:
        """As `ms.Index.nearest_batch`."""
        queries = ms.as_collection(queries, "queries", own=False, fields=self._fields)
        self._checker.nearest_batch(queries, k, max_distance=max_distance, max_calls=max_calls)
        limit = np.inf if max_distance is None else max_distance
        return self._search(queries, int(k), limit, ties, where, max_calls)

    def within_batch(
        self,
        queries: Iterable[Any],
        radius: Any,
        *,
        where: Any = None,
        max_calls: int | None = None,
    ) -> ms.Batch[Item]:
        """As `ms.Index.within_batch`."""
        queries = ms.as_collection(queries, "queries", own=False, fields=self._fields)
        self._checker.within_batch(queries, radius, max_calls=max_calls)
        return self._search(queries, None, radius, False, where, max_calls)

    def _search(
        self, queries: Any, k: int | None, limit: Any, ties: bool, where: Any, max_calls: Any
    ) -> ms.Batch[Item]:
        self._require_open()
        numbers, shards = np.arange(len(queries)), range(len(self._shards))
        limits = np.broadcast_to(np.asarray(limit, np.float64), numbers.shape)
        mask = None if where is None or callable(where) else self._mask(where)
        caps: list[int | None] = [None] * len(shards)
        if max_calls is not None:
            caps = [run.stop - run.start for run in tasks.runs(int(max_calls), len(shards))]

        def ask(jobs: Iterable[tuple[int, np.ndarray, str | None]]) -> list[tasks.Part]:
            futures = []
            for shard, some, worker in jobs:
                if len(some) and caps[shard] != 0:
                    kept = where if mask is None else mask[slice(*self._starts[shard : shard + 2])]
                    options = {"where": kept, "max_calls": caps[shard]}
                    job = cloudpickle.dumps(
                        (some, _take(queries, some), k, limits[some], ties, options)
                    )
                    arguments = self._shards[shard], job, self._items is None
                    futures.append(tasks.submit(self._client, worker, tasks.search, *arguments))
            return self._client.gather(futures)

        if self._replicate:
            workers = list(self._client.nthreads()) or [None]
            parts = ask((0, numbers[i :: len(workers)], at) for i, at in enumerate(workers))
        elif k is None or (len(numbers) == 1 and self.metric.kernel is not None):
            # A second round would cost one compiled query more time than it saves.
            parts = ask((shard, numbers, None) for shard in shards)
        else:
            # Each query asks one shard first, and what that finds bounds its search of the rest.
            home = numbers % len(shards)
            parts = ask((shard, numbers[home == shard], None) for shard in shards)
            limits = kth_distances(parts, k, limits)
            parts += ask((shard, numbers[home != shard], None) for shard in shards)

        ids, distances, offsets, calls, exact = merge(parts, len(numbers), k, ties, len(shards))
        hits = sum(part.cache_hits for part in parts)
        with self._lock:
            self._stats += ms.Stats(0, int(calls.sum()), hits, len(numbers))
        items = self._items
        lookup = item_lookup(parts) if items is None else lambda ids: list(_take(items, ids))
        return ms.Batch(ids, distances, offsets, calls, len(self), lookup, exact)

    def _mask(self, where: Any) -> np.ndarray:
        where = self._client.compute(where).result() if dask.is_dask_collection(where) else where
        if self._labels is None and ms.row_labels(where) is not None:
            # A Dask DataFrame's labels come to the client only once a mask needs them.
            first, *rest = self._ask_each(tasks.labels)
            if first is not None and len(self):
                self._labels = ms.RowLabels(len(self), None, first.append(rest))
        return ms.as_mask(where, len(self), self._labels)

    def __len__(self) -> int:
        return self._starts[-1]

    @property
    def ids(self) -> np.ndarray:
        """The items' ids, which are their positions."""
        return np.arange(len(self))

    @property
    def next_id(self) -> int:
        """The length that a ``where`` mask must have."""
        return len(self)

    @property
    def stats(self) -> ms.Stats:
        """Calls and hits summed over the shards, less any work that was lost with a worker."""
        return self._stats

    def explain(self) -> str:
        """Say which algorithm each shard uses, and why."""
        texts, calls = zip(*self._ask_each(tasks.explain), strict=True)
        with self._lock:
            self._stats += ms.Stats(sum(calls), 0, 0, 0)
        return "\n".join(f"Shard {n}: {text}" for n, text in enumerate(texts))

    def close(self) -> None:
        """Release the shards, and stop the cluster if this index started it."""
        self._shards = []
        self._finalizer()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _close(closing: contextlib.ExitStack, owner: int) -> None:
    if os.getpid() == owner:  # A forked child must not stop its parent's cluster.
        closing.close()


def _portable(algorithm: str | ms.Algorithm) -> str | ms.Algorithm:
    """Workers know nothing of what this program registered, so that travels by value."""
    local = {p.name for p in ms.list_plugins() if p.kind == "algorithm" and p.package is None}
    return (
        ms.get_algorithm(algorithm)
        if isinstance(algorithm, str) and algorithm in local
        else algorithm
    )


def _take(queries: Any, numbers: np.ndarray) -> Any:
    return [queries[n] for n in numbers.tolist()] if isinstance(queries, list) else queries[numbers]
