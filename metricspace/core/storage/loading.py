"""Makes a snapshot from a file, trusting nothing in it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import attrs
import numpy as np
from attrs.validators import ge, instance_of, optional

from metricspace.core import registry
from metricspace.core.build import builder
from metricspace.core.cache.index_cache import IndexCache
from metricspace.core.cache.keys import Unkeyable, content_key
from metricspace.core.contracts.algorithm import Algorithm, Estimate, SavedTables
from metricspace.core.contracts.metric import Metric
from metricspace.core.errors import GeometryError, StorageError
from metricspace.core.items.flat_sets import FlatSets
from metricspace.core.items.form import ItemForm
from metricspace.core.items.frames import Frame, SparseRows
from metricspace.core.items.masks import RowLabels
from metricspace.core.items.preparer import ItemPreparer
from metricspace.core.runtime.arguments import at_least, share
from metricspace.core.runtime.settings import Settings
from metricspace.core.search.plan import Plan
from metricspace.core.search.segment import Segment
from metricspace.core.search.snapshot import Snapshot
from metricspace.core.storage import container, witness
from metricspace.core.storage.codec import decode

_MOST_IDS = 2**62


def _recall(value: Any) -> float:
    return share(value, "recall")


@attrs.frozen(kw_only=True)
class _Saved:
    """A file's header, with every field checked. `saving.save` says what each holds."""

    size: int = attrs.field(validator=at_least(0))
    items: Any = attrs.field(
        validator=optional(instance_of((list, np.ndarray, Frame, SparseRows, FlatSets)))
    )
    ids: np.ndarray | None
    next_id: int = attrs.field(validator=at_least(0))
    settled: bool = attrs.field(validator=instance_of(bool))
    columns: tuple[Any, ...] | None = attrs.field(validator=optional(instance_of(tuple)))
    row_labels: tuple[int, str] | None = None
    has_key: bool = attrs.field(validator=instance_of(bool))
    cache: bool | None = attrs.field(validator=optional(instance_of(bool)))
    seed: int = attrs.field(validator=at_least(0))
    expected_queries: int | None = attrs.field(default=None, validator=at_least(0))
    max_build_calls: int | None = attrs.field(default=None, validator=at_least(0))
    recall: float | None = attrs.field(default=None, converter=attrs.converters.optional(_recall))
    metric: tuple[Any, ...] | None = attrs.field(validator=optional(instance_of(tuple)))
    metric_label: str
    metric_version: str = attrs.field(validator=instance_of(str))
    declared: dict[str, Any]
    algorithm: str = attrs.field(validator=instance_of(str))
    algorithm_package: str | None
    algorithm_params: dict[str, Any] | None
    table_version: int = attrs.field(validator=instance_of(int))
    automatic: bool = attrs.field(validator=instance_of(bool))
    explanation: str = attrs.field(validator=instance_of(str))
    estimate: dict[str, float]
    call_seconds: float
    rounding: float = attrs.field(default=0.0, validator=[instance_of(float), ge(0)])
    segments: list[tuple[int, dict[str, np.ndarray]]]
    landmarks: dict[str, np.ndarray] | None = None
    rows_digest: str | None = attrs.field(validator=optional(instance_of(str)))
    order_digests: list[str] | None = attrs.field(validator=optional(instance_of(list)))
    distances: np.ndarray
    attachments: dict[str, Any] = attrs.field(validator=instance_of(dict))

    @property
    def labels(self) -> RowLabels | None:
        return None if self.row_labels is None else RowLabels(*self.row_labels)

    def __attrs_post_init__(self) -> None:
        require, size = SavedTables.require, self.size
        require(size <= self.next_id < _MOST_IDS, "next_id is out of range")
        require(self.labels is None or self.labels.count <= self.next_id, "labels are miscounted")
        require(self.items is None or len(self.items) == size, "the items are miscounted")
        if self.ids is None:
            require(size in (0, self.next_id), "the ids are missing")
        else:
            ids = SavedTables({"ids": self.ids}).array("ids", np.int64, (size,), (0, self.next_id))
            require((np.diff(ids) > 0).all(), "the ids do not rise")
        stops = [0, *(stop for stop, _ in self.segments)]
        rising = all(type(stop) is int for stop in stops) and stops == sorted(set(stops))
        require(rising and stops[-1] <= size, "the segments overlap")
        tables = [array for _, arrays in self.segments for array in arrays.values()]
        tables += () if self.landmarks is None else self.landmarks.values()
        require(all(type(array) is np.ndarray for array in tables), "a table is not an array")
        shape = (2, witness.sample_size(size))
        SavedTables({"distances": self.distances}).array("distances", np.float64, shape)
        costs = [*attrs.astuple(Estimate(**self.estimate)), self.call_seconds]
        require(
            all(type(cost) is float and 0 <= cost < 1e100 for cost in costs), "a cost is absurd"
        )
        declared = set(self.declared) - {"signed"}
        require(declared == {"geometry", "integer", "tolerance"}, "the metric is vague")
        Metric(max, **self.declared)


def load(
    path: container.PathLike,
    metric: Any,
    items: Any,
    key: Callable[[Any], Any] | None,
    algorithm: Any,
    settings: Settings,
    mapped: bool,
) -> tuple[Snapshot, dict[str, Any]]:
    """Return the snapshot that a file holds, and its attachments."""
    given = None if algorithm is None else registry.as_algorithm(algorithm)
    # The items may be read before the checksum is known, but never by a user's function.
    workers, early = settings.threads(compiled=True), metric is None and key is None
    with container.opened(path, workers, mapped, early) as (header, arrays):
        with container.malformed(path):
            saved = _Saved(**{name: decode(value, arrays) for name, value in header.items()})
            registered = saved.metric is not None and (
                metric is None or _means(metric, *saved.metric[:2])
            )
            restored = (
                registry.restore_metric(*saved.metric) if saved.metric and registered else None
            )
            chosen = given or _saved_algorithm(saved)
        _require_given(saved, restored or metric, items, key)
        if restored is None and callable(metric) and not isinstance(metric, Metric):
            metric = Metric(
                metric, **saved.declared
            )  # It is checked below to be the same function.

        settled = saved.settled and restored is not None
        form = ItemForm(saved.columns, saved.labels)
        preparer = ItemPreparer(restored or registry.as_metric(metric), key, settled, form)
        stored, are_same = saved.items, True
        if items is not None:
            stored, are_same = _given_items(saved, preparer, items)
        preparer, prepared = preparer.first_items(stored, saved.ids)

    settings = attrs.evolve(
        settings,
        seed=saved.seed,
        recall=saved.recall,
        cache=saved.cache if settings.cache is None else settings.cache,
        expected_queries=saved.expected_queries,
        max_build_calls=saved.max_build_calls,
    )
    plan = Plan(chosen, saved.explanation, Estimate(**saved.estimate), saved.call_seconds)
    is_saved = (chosen.name, chosen.params) == (saved.algorithm, saved.algorithm_params)
    choice = None if saved.automatic and is_saved else chosen
    cache = IndexCache.starting_with(settings.cache, preparer, prepared)
    snapshot = Snapshot(settings, choice, preparer, cache, prepared, plan, (), saved.next_id)

    origin = restored and restored.origin
    same_version = str(preparer.metric.version) == saved.metric_version
    if not (origin and origin.package and items is None and key is None):
        witness.require_same_distances(saved.distances, snapshot)
    current = are_same and is_saved and chosen.table_version == saved.table_version
    if current and (same_version or not origin) and witness.has_rows(snapshot, saved.rows_digest):
        segments = _segments(saved, snapshot, path)
        if segments is not None:
            indexed = attrs.evolve(snapshot, segments=segments)
            with container.malformed(path):
                return witness.with_landmarks(indexed, saved.landmarks), saved.attachments
    return builder.compacted(snapshot), saved.attachments


def _means(metric: Any, name: str, params: dict[str, Any]) -> bool:
    """Tell whether `metric` is this name, or this metric with parameters still to learn."""
    origin = metric.origin if isinstance(metric, Metric) and metric.fit is not None else None
    if origin is None:
        return metric == name
    try:
        saved = {parameter: params.get(parameter) for parameter in origin.params}
        return origin.name == name and content_key(saved) == content_key(origin.params)
    except Unkeyable:
        return False


def _saved_algorithm(saved: _Saved) -> Algorithm:
    if saved.algorithm_params is None:
        raise StorageError(f"the parameters of {saved.algorithm} were not stored; pass algorithm=")
    return registry.restore_algorithm(
        saved.algorithm, saved.algorithm_params, saved.algorithm_package
    )


def _require_given(saved: _Saved, metric: Any, items: Any, key: Any) -> None:
    missing = {
        f"metric= ({saved.metric_label} is not a registered metric)": metric is None,
        "items= (your own objects, in the order of index.ids)": saved.items is None
        and items is None,
        "key= (the same function)": saved.has_key and key is None,
    }
    if any(missing.values()):
        wanted = " and ".join(text for text, absent in missing.items() if absent)
        raise StorageError(f"a file holds no code, so load needs {wanted}")


def _given_items(saved: _Saved, preparer: ItemPreparer, given: Any) -> tuple[Any, bool]:
    """Return the items that were passed, and whether nothing shows that they have changed."""
    items = preparer.collect(given, "items", own=True)
    if len(items) != saved.size:
        raise StorageError(f"the index has {saved.size:,} items, and {len(items):,} were passed")
    digests = saved.order_digests if saved.items is None else witness.order_digests(saved.items)
    now = witness.order_digests(items)
    if saved.items is not None and digests != now:
        raise StorageError("items differs from the items that the file holds; leave it out")
    if digests and now and now[1:] == digests[1:] and now != digests:
        raise StorageError(
            "items holds the saved items in another order; pass them as in index.ids"
        )
    return items, digests is None or now == digests


def _segments(
    saved: _Saved, snapshot: Snapshot, path: container.PathLike
) -> tuple[Segment, ...] | None:
    """Return the saved segments, or None if they must be built again."""
    algorithm, start, segments = snapshot.plan.algorithm, 0, []
    for stop, arrays in saved.segments:
        space = snapshot.space(start, stop)
        try:
            algorithm.check(space)
        except GeometryError:
            return None
        with container.malformed(path):
            tables = algorithm.restore(SavedTables(arrays), space)
        if tables is None:
            return None
        segments.append(Segment(algorithm, tables, start, stop, saved.rounding))
        start = stop
    return tuple(segments)
