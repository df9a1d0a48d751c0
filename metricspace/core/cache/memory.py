"""`DistanceCache`: distances already paid for."""

from __future__ import annotations

import itertools
import os
import warnings
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any

import numpy as np

from metricspace.core.cache.keys import Unkeyable, content_key
from metricspace.core.contracts.metric import Metric
from metricspace.core.errors import InvalidTypeError, InvalidValueError, StorageError, brief
from metricspace.core.runtime.arguments import amount, as_path
from metricspace.core.runtime.locks import fork_safe_lock

if TYPE_CHECKING:
    from metricspace.core.cache.disk import DiskCache


class CacheRow(dict[Hashable, float]):
    """The distances from one query, by item. `counted` of them are in the cache's total.

    A scan leaves its tags and distances in `runs`, which are entered only if the query comes again.
    """

    __slots__ = ("counted", "runs")

    def __init__(self) -> None:
        self.counted = 0
        self.runs: list[tuple[list[Any], np.ndarray]] = []

    def enter_runs(self) -> None:
        while self.runs:
            tags, distances = self.runs.pop()
            self.update(zip(tags, distances.tolist(), strict=True))


class DistanceCache:
    """Remembers distances, for any number of indexes, metrics and threads.

    Items are keyed by their content, with its types at every depth, and metrics by their identity
    and parameters. For a symmetric metric, one measurement serves both directions.

    Parameters
    ----------
    max_pairs
        The most pairs to keep in memory, at about 100 bytes each. The queries that were used least
        recently go first.
    item_key
        Returns a value that identifies what the distance is called on (after the index's ``key``),
        for items whose content cannot be read. Equal keys must mean equal distances.
    path
        An SQLite file that keeps every pair, and that several processes can share. It is committed
        about once a second. The metric needs a ``name`` and a ``version``.
    """

    def __init__(
        self,
        max_pairs: int = 2_000_000,
        item_key: Callable[[Any], Any] | None = None,
        path: str | os.PathLike[str] | None = None,
    ) -> None:
        if item_key is not None and not callable(item_key):
            raise InvalidTypeError(f"item_key must be a function, not {brief(item_key)}")
        self.max_pairs = amount(max_pairs, "max_pairs", 0)
        self.item_key = item_key
        self.path = None if path is None else os.path.abspath(as_path(path))
        self.disk: DiskCache | None = None
        if self.path is not None:
            from metricspace.core.cache import disk

            self.disk = disk.DiskCache(self.path)
        self._rows: OrderedDict[Hashable, CacheRow] = OrderedDict()
        self._pairs = 0
        self._functions: list[Any] = []
        self._lock = fork_safe_lock()

    def __len__(self) -> int:
        """Return how many pairs are held, on disk if there is a file."""
        return self._pairs if self.disk is None else len(self.disk)

    def __bool__(self) -> bool:
        return True

    def clear(self) -> None:
        """Forget the pairs in memory. A file keeps its own."""
        with self._lock:
            self._rows.clear()
            self._pairs = 0

    def __repr__(self) -> str:
        return f"DistanceCache(max_pairs={self.max_pairs}, path={self.path!r})"

    def __deepcopy__(self, memo: Any) -> DistanceCache:
        # To be shared is the point, and scikit-learn's clone deep-copies every parameter.
        return self

    def __reduce__(self) -> Any:
        return _unpickled, (self.max_pairs, self.item_key, self.path)

    def salt(self, metric: Metric) -> bytes:
        """Return what sets this metric's keys apart from every other's."""
        installed = metric.origin is not None and metric.origin.package is not None
        identity: Any = metric.origin.package if installed and metric.origin else None
        if self.disk is not None:
            if metric.name is None or metric.version is None:
                raise InvalidValueError(
                    "a cache on disk needs a metric with a name and a version, and with anything "
                    "that it learned in its params: ms.Metric(distance, name=..., version=...)"
                )
        elif not installed:
            identity = [self._number(metric.distance), self._number(metric.prepare)]
        try:
            return content_key((identity, _described(metric, self.disk is not None)))
        except Unkeyable as error:
            if self.disk is None:
                return content_key(self._number(metric))
            raise InvalidTypeError(
                f"the parameters of {metric.label} hold {error}, which a cache cannot key"
            ) from None

    def _number(self, function: Any) -> int:
        """Give each function a number. Holding on to it keeps its identity from being reused."""

        def parts(each: Any) -> tuple[int, int]:
            return id(getattr(each, "__func__", each)), id(getattr(each, "__self__", None))

        with self._lock:
            known = [parts(each) for each in self._functions]
            if parts(function) not in known:
                self._functions.append(function)
                return len(known)
            return known.index(parts(function))

    def key(self, item: Any, salt: bytes) -> bytes:
        if self.item_key is None:
            return content_key(item, salt)
        return content_key(self.item_key(item), salt + b"item_key")

    def open_row(self, query: Hashable) -> CacheRow:
        """Return a query's row, to read and add to until `close_row`."""
        with self._lock:
            row = self._rows.get(query)
            if row is None:
                row = self._rows[query] = CacheRow()
            else:
                self._rows.move_to_end(query)
                row.enter_runs()
            return row

    def close_row(self, query: Hashable, row: CacheRow) -> None:
        with self._lock:
            if self._rows.get(query) is row:
                size = len(row)
                for tags, _ in row.runs:
                    size += len(tags)
                self._pairs += size - row.counted
                row.counted = size
                if not size:
                    del self._rows[query]
            while self._pairs > self.max_pairs and self._rows:
                self._pairs -= self._rows.popitem(last=False)[1].counted

    def put(self, query: Hashable, distances: dict[Hashable, float]) -> None:
        """Keep a query's distances to these items."""
        row = self.open_row(query)
        row.update(itertools.islice(distances.items(), max(self.max_pairs - len(row), 0)))
        self.close_row(query, row)
        if self.disk is not None:
            for item, distance in distances.items():
                self.disk.put(query, item, distance)

    def lookup(self, query: Hashable, item: Hashable) -> float | None:
        """Return a distance from memory or disk, if it is there."""
        row = self._rows.get(query)
        if row is not None and row.runs:
            with self._lock:
                row.enter_runs()
        distance = None if row is None else row.get(item)
        if distance is None and self.disk is not None:
            return self.disk.get(query, item)
        return distance


def _unpickled(max_pairs: int, item_key: Any, path: str | None) -> DistanceCache:
    """A pickle may be opened on another machine, or after its cache's folder was removed."""
    try:
        if path is not None:
            os.makedirs(os.path.dirname(path), exist_ok=True)
        return DistanceCache(max_pairs, item_key, path)
    except (OSError, StorageError) as error:
        warnings.warn(f"distances will be cached in memory only: {error}", stacklevel=2)
        return DistanceCache(max_pairs, item_key)


def _described(metric: Metric, on_disk: bool) -> Any:
    return metric.name, metric.version, _plain(dict(sorted(metric.params.items())), on_disk)


def _plain(value: Any, on_disk: bool) -> Any:
    """Spell out the parameters that are themselves metrics."""
    if isinstance(value, Metric):
        is_installed = value.origin is not None and value.origin.package is not None
        if not is_installed and not (on_disk and value.name and value.version is not None):
            raise Unkeyable("a metric without a name and a version")
        return _described(value, on_disk)
    if type(value) is dict:
        return {name: _plain(part, on_disk) for name, part in value.items()}
    return [_plain(part, on_disk) for part in value] if type(value) in (list, tuple) else value
