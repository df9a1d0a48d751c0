"""What runs on the workers.

Users' data and functions arrive as pickled bytes. Dask then cannot take a tuple for a task or a
string for a key, and a plugin that the worker lacks fails inside the task, where it can be named.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import pickle
import re
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import attrs
import cloudpickle
import distributed
import numpy as np
from dask.sizeof import sizeof

import metricspace as ms

_WORTH_A_TASK_SECONDS = 0.05
_GLIMPSED_ITEMS = 64

# A Python function may not be thread-safe, and a compiled one brings its own threads.
_ONE_AT_A_TIME = threading.Lock()


class Recipe(NamedTuple):
    metric: ms.Metric
    algorithm: str | ms.Algorithm
    options: dict[str, Any]
    columns: tuple[Any, ...] | None = None
    """The order in which one index of all the items would read a list of named rows."""


@attrs.frozen
class Shard:
    """An index over the items from the id `start`."""

    index: ms.Index[Any]
    start: int
    item_bytes: int
    labels: Any
    """The items' row labels, if they came from pandas."""

    def __sizeof__(self) -> int:
        # Dask places and spills by this. Items are held as given and, at most, packed again.
        return 2 * self.item_bytes + self.index.table_bytes


class Part(NamedTuple):
    """One task's answers, for the queries `numbers` of a batch, with the whole index's ids."""

    start: int
    numbers: np.ndarray
    counts: np.ndarray
    ids: np.ndarray
    distances: np.ndarray
    calls: np.ndarray
    exact: np.ndarray
    cache_hits: int
    distinct: np.ndarray
    items: Any
    """The items that have the ids `distinct`, if they were asked for."""


@contextlib.contextmanager
def _renumbering(start: int, queries: np.ndarray | None = None) -> Iterator[None]:
    """Make our errors name items and queries by their places in the whole, not in this part."""

    def renumber(match: re.Match[str]) -> str:
        if match["item"]:
            return f"item {start + int(match['item'])} ("
        return match[0] if queries is None else f"query {queries[int(match['query'] or 0)]} ("

    try:
        yield
    except ms.MetricSpaceError as error:
        pattern = r"\b(?:item (?P<item>\d+)|query (?P<query>\d+)|the query) \("
        error.args = (re.sub(pattern, renumber, str(error)),)
        if error.position is not None:
            error.position = start + error.position if queries is None else queries[error.position]
        raise


def join(*partitions: Any) -> Any:
    """Return consecutive partitions of a Dask array, bag or DataFrame as one collection."""
    if ms.row_labels(partitions[0]) is not None:
        import pandas

        return pandas.concat(partitions)
    if isinstance(partitions[0], np.ndarray):
        is_masked = any(map(np.ma.isMaskedArray, partitions))
        return (np.ma.concatenate if is_masked else np.concatenate)(partitions)
    return list(itertools.chain.from_iterable(partitions))


class Glimpse(NamedTuple):
    """Enough of a piece of a Dask collection to show that it came out differently another time."""

    size: int
    values: str

    @classmethod
    def of(cls, piece: Any) -> Glimpse:
        some = getattr(piece, "iloc", piece)[:: len(piece) // _GLIMPSED_ITEMS + 1]
        cells = some if isinstance(some, list) else np.asarray(some).ravel()[:10_000].tolist()
        # Other values, such as sets, need not be written alike by two processes.
        return cls(len(piece), repr([cell for cell in cells if type(cell) in (str, int, float)]))


def learn(recipe: bytes, *pieces: Any) -> bytes:
    """Return the metric with the parameters that it learns from all the items."""
    metric, _, options, _ = pickle.loads(recipe)
    return cloudpickle.dumps(fitted(metric, join(*pieces), options.get("key")))


def fitted(metric: ms.Metric, items: Any, key: Any) -> ms.Metric:
    return ms.Index(items, metric, "full", key=key).metric


def columns_of(recipe: Recipe | bytes, items: Any) -> tuple[Any, ...] | None:
    """Return the columns that an index would take from the first of a list of named rows."""
    metric, _, options, _ = pickle.loads(recipe) if isinstance(recipe, bytes) else recipe
    is_named = isinstance(items, list) and items and ms.column_names(items[0])
    if not is_named or metric.reads_names or options.get("key") is not None:
        return None
    return ms.Index(items[:1], attrs.evolve(metric, fit=None), "full").columns


def _in_columns(columns: tuple[Any, ...], item: Any) -> Any:
    return ms.in_columns([item], columns)[0]


def build(recipe: bytes, items: Any, start: int, seen: Glimpse | None, spread: bool) -> Shard:
    if seen is not None and Glimpse.of(items) != seen:
        raise ms.InvalidValueError(
            f"a worker was lost, and Dask computed other items than before from the id {start} on, "
            "so the ids would no longer hold; build the index again"
        )
    metric, algorithm, options, columns = pickle.loads(recipe)
    items = pickle.loads(items) if isinstance(items, bytes) else items
    if columns is not None and len(items) and ms.column_names(items[0]) != columns:
        # Left to itself, this shard would read its rows and the queries in its own first's order.
        options["key"] = functools.partial(_in_columns, columns)
    if metric.kernel is not None and options.get("workers") is None:
        options["workers"] = distributed.get_worker().state.nthreads
    facts = start, sizeof(items), ms.row_labels(items)
    if not spread or metric.kernel is not None or metric.batched is not None:
        with _ONE_AT_A_TIME, _renumbering(start):
            return Shard(ms.Index(items, metric, algorithm, **options), *facts)
    metric = attrs.evolve(metric, batched=_Spread(metric.distance))
    # This task gives up its place while it waits for others.
    with distributed.worker_client(), _renumbering(start):
        index = ms.Index(items, metric, algorithm, **options)
    return Shard(pickle.loads(cloudpickle.dumps(index)), *facts)


@attrs.frozen
class _Spread:
    """A metric's ``batched``: measures a build's pairs on every worker."""

    distance: Callable[[Any, Any], float]

    def __call__(self, queries: list[Any], items: list[Any]) -> list[float]:
        began = time.perf_counter()
        with _ONE_AT_A_TIME:
            first = self.distance(queries[0], items[0])
        pairs = list(zip(queries, items, strict=True))[1:]
        if (time.perf_counter() - began) * len(pairs) < _WORTH_A_TASK_SECONDS:
            return [first, *_measure(self.distance, pairs)]
        client = distributed.get_client()
        workers = list(client.nthreads())
        jobs = [
            submit(client, worker, _measure_pickled, cloudpickle.dumps((self.distance, pairs[run])))
            for worker, run in zip(workers, runs(len(pairs), len(workers)), strict=True)
        ]
        return [first, *itertools.chain.from_iterable(client.gather(jobs))]

    def __reduce__(self) -> Any:
        """A pickled metric has no ``batched``, so a replica measures its queries by itself."""
        return _nothing, ()


def _nothing() -> None:
    return None


def _measure(distance: Callable[[Any, Any], float], pairs: list[Any]) -> list[float]:
    with _ONE_AT_A_TIME:
        return [distance(*pair) for pair in pairs]


def _measure_pickled(job: bytes) -> list[float]:
    return _measure(*pickle.loads(job))


def stats(shard: Shard) -> ms.Stats:
    return shard.index.stats


def labels(shard: Shard) -> Any:
    return shard.labels


def explain(shard: Shard) -> tuple[str, int]:
    """Return a shard's explanation, and the calls that it took."""
    with _ONE_AT_A_TIME:
        before = shard.index.stats.build_calls
        return shard.index.explain(), shard.index.stats.build_calls - before


def search(shard: Shard, job: bytes, with_items: bool) -> Part:
    numbers, queries, k, limits, ties, options = pickle.loads(job)
    index, start = shard.index, shard.start
    with _ONE_AT_A_TIME, _renumbering(start, numbers):
        hits = index.stats.cache_hits
        if k is None:
            batch = index.within_batch(queries, limits, **options)
        else:
            batch = index.nearest_batch(queries, k, max_distance=limits, ties=ties, **options)
        hits = index.stats.cache_hits - hits
    distinct = _distinct(batch.ids if with_items else batch.ids[:0])
    answers = np.diff(batch.offsets), start + batch.ids, batch.distances, batch.calls, batch.exact
    return Part(start, numbers, *answers, hits, start + distinct, index.take(distinct))


def _distinct(ids: np.ndarray) -> np.ndarray:
    """``np.unique``, which for integers is many times slower."""
    ids = np.sort(ids)
    return ids[np.diff(ids, prepend=-1) > 0]


def runs(count: int, parts: int) -> list[slice]:
    """Cut ``range(count)`` into even, consecutive slices."""
    return [slice(count * part // parts, count * (part + 1) // parts) for part in range(parts)]


def submit(client: Any, worker: str | None, task: Any, *arguments: Any) -> Any:
    """Run a task, on `worker` if it is still there. Dask runs it again if its result is lost."""
    place = {} if worker is None else {"workers": [worker], "allow_other_workers": True}
    return client.submit(task, *arguments, pure=False, **place)
