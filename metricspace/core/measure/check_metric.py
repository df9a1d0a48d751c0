"""`check_metric`: tests a distance on a user's items, before its geometry is declared."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import attrs
import numpy as np

from metricspace.core.cache.index_cache import IndexCache
from metricspace.core.contracts.metric import Metric
from metricspace.core.errors import DistanceError
from metricspace.core.items import writable
from metricspace.core.items.prepared import PreparedItems
from metricspace.core.items.preparer import ItemPreparer
from metricspace.core.measure.geometry import Violation, find_violation, first_true
from metricspace.core.measure.space import Space
from metricspace.core.registry import as_metric
from metricspace.core.runtime.arguments import whole_number
from metricspace.core.runtime.settings import Settings

_POOL_FACTOR = 16


@attrs.frozen
class MetricReport:
    """What `check_metric` found.

    Attributes
    ----------
    ok
        No violation was seen. That is evidence, not proof.
    rule
        The rule that was broken: ``"value"``, ``"integer"``, ``"symmetry"``, ``"identity"``,
        ``"triangle"``, ``"hilbert"`` or ``"lower_bound"``.
    ids, items
        The violating pair or triple (or more, for ``"hilbert"``).
    message
        The finding in words; also ``str(report)``.
    calls
        How many distances were measured.
    """

    ok: bool
    message: str
    calls: int
    rule: str | None = None
    ids: tuple[int, ...] = ()
    items: tuple[Any, ...] = ()

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        return self.message


def check_metric(
    metric: str | Metric | Callable[[Any, Any], float],
    items: Iterable[Any],
    *,
    key: Callable[[Any], Any] | None = None,
    sample: int = 100,
    seed: int = 0,
) -> MetricReport:
    """Test whether a distance is a metric on these items, and keeps its other declarations.

    Every pair and triple among `sample` items is checked, for about ``sample ** 2`` calls. Half
    of them are chosen at random and half near one of those, where violations tend to hide.
    """
    settings = Settings()
    counter = settings.counter
    preparer = ItemPreparer(as_metric(metric), key)
    preparer, prepared = preparer.first_items(preparer.collect(items, "items", own=False), None)
    space, declared = Space(preparer, IndexCache(), prepared, settings), preparer.metric
    try:
        ids = _choose(space, whole_number(sample, "sample", 3), np.random.default_rng(seed))
        table = space.reported_distances(ids[:, None], ids)
    except DistanceError as error:
        pair = tuple(prepared.originals[id] for id in error.positions)
        return MetricReport(False, str(error), counter.build_calls, "value", error.positions, pair)
    geometry = "hilbert" if declared.geometry == "hilbert" else "metric"
    violation = find_violation(table, geometry, declared.integer, declared.tolerance)
    violation = violation or _loose_bound(declared, prepared, ids, table)
    if violation is None:
        message = f"{declared.label} behaved as a metric on every triple of {len(ids)} items"
        return MetricReport(True, message, counter.build_calls)
    culprits = tuple(int(ids[row]) for row in violation.rows)
    message = violation.describe(lambda row: space.name(ids[row]))
    return MetricReport(
        False,
        f"{declared.label} breaks the {violation.rule} rule: {message}",
        counter.build_calls,
        violation.rule,
        culprits,
        tuple(prepared.originals[id] for id in culprits),
    )


def _choose(space: Space, sample: int, rng: np.random.Generator) -> np.ndarray:
    if len(space) <= sample:
        return np.arange(len(space))
    pool = rng.choice(len(space), min(len(space), _POOL_FACTOR * sample), replace=False)
    scattered, rest = pool[: sample // 2], pool[sample // 2 :]
    nearest = np.argsort(space.reported_distances(scattered[0], rest), kind="stable")
    return np.sort(np.concatenate([scattered, rest[nearest[: sample - len(scattered)]]]))


def _loose_bound(
    metric: Metric, prepared: PreparedItems, ids: np.ndarray, table: np.ndarray
) -> Violation | None:
    if metric.lower_bound is None:
        return None
    values = [prepared.values[id] for id in ids]
    bounds = np.array(
        [[writable.call(metric.lower_bound, a, b) for b in values] for a in values], np.float64
    )
    pair = first_true(bounds.reshape(table.shape) * (1 - metric.tolerance) > table)
    if pair is None:
        return None
    detail = f"{{0}} to {{1}} is {table[pair]}, below its lower bound of {bounds[pair]}"
    return Violation("lower_bound", pair, detail)
