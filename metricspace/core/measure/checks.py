"""Looks for items on which a distance breaks the rules of a metric."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import attrs
import numpy as np

from metricspace.core.contracts.metric import Metric, reaches
from metricspace.core.errors import DistanceError
from metricspace.core.items.prepared import PreparedItems
from metricspace.core.items.preparer import ItemPreparer
from metricspace.core.measure.space import Settings, Space
from metricspace.core.registry import as_metric
from metricspace.core.runtime.arguments import whole_number

# Rounding under a square root or an arc cosine leaves an item this far from itself, at most.
_SELF_DISTANCE = 1e-3
_POOL_FACTOR = 16
_DETOURS_AT_ONCE = 1 << 14


class Violation(NamedTuple):
    """A broken rule, the rows of the table that break it, and how, with ``{0}`` for the first."""

    rule: str
    rows: tuple[int, ...]
    detail: str

    def describe(self, name: Callable[[int], str]) -> str:
        return self.detail.format(*map(name, self.rows))


def find_violation(
    table: np.ndarray, geometry: str, integer: bool, tolerance: float
) -> Violation | None:
    """Check a square table of distances against a declaration. NaN marks a pair not measured."""
    filled = np.where(np.isnan(table), table.T, table)
    rules = [
        (integer, _fraction, table),
        (reaches(geometry, "symmetric"), _asymmetry, table),
        (reaches(geometry, "metric"), _self_distance, table),
        (reaches(geometry, "metric"), _detour, filled),
        (reaches(geometry, "hilbert"), _curvature, filled),
    ]
    with np.errstate(invalid="ignore", over="ignore"):
        found = (rule(values, tolerance) for applies, rule, values in rules if applies)
        return next((violation for violation in found if violation is not None), None)


def _first(broken: np.ndarray) -> tuple[int, ...] | None:
    return tuple(np.argwhere(broken)[0].tolist()) if broken.any() else None


def _fraction(table: np.ndarray, tolerance: float) -> Violation | None:
    pair = _first(np.isfinite(table) & (table != np.round(table)))
    if pair is None:
        return None
    return Violation("integer", pair, f"{{0}} to {{1}} is {table[pair]}, not a whole number")


def _asymmetry(table: np.ndarray, tolerance: float) -> Violation | None:
    pair = _first(table * (1 - tolerance) > table.T * (1 + tolerance))
    if pair is None:
        return None
    detail = f"{{0}} to {{1}} is {table[pair]}, but the way back is {table.T[pair]}"
    return Violation("symmetry", pair, detail)


def _self_distance(table: np.ndarray, tolerance: float) -> Violation | None:
    scale = table[np.isfinite(table)].max(initial=0.0)
    row = _first(np.diagonal(table) > (_SELF_DISTANCE * scale if tolerance else 0.0))
    if row is None:
        return None
    return Violation("identity", row * 2, f"{{0}} is {table[row * 2]} from itself, not 0")


def _detour(table: np.ndarray, tolerance: float) -> Violation | None:
    direct, step = table * (1 - tolerance), 1 + _DETOURS_AT_ONCE // max(table.size, 1)
    np.fill_diagonal(direct, 0)
    for first in range(0, len(table), step):
        vias = slice(first, first + step)
        broken = direct > (table.T[vias, :, None] + table[vias, None, :]) * (1 + tolerance)
        if broken.any():
            via, start, end = (np.argwhere(broken)[0] + [first, 0, 0]).tolist()
            detail = (
                f"{{0}} to {{2}} is {table[start, end]}, but by way of {{1}} it is only "
                f"{table[start, via]} + {table[via, end]}"
            )
            return Violation("triangle", (start, via, end), detail)
    return None


def _curvature(table: np.ndarray, tolerance: float) -> Violation | None:
    """Points embed in a Hilbert space if and only if their Gram matrix has no negative part."""

    def embeds(rows: list[int]) -> bool:
        squares = (table[np.ix_(rows, rows)] / table.max()) ** 2
        gram = (squares[0, :, None] + squares[0] - squares) / 2
        return np.linalg.eigvalsh(gram)[0] >= -4 * len(table) * max(tolerance, 1e-12)

    table = np.where(np.eye(len(table), dtype=bool), 0.0, table)
    rows = list(range(len(table)))
    if not np.isfinite(table).all() or not table.any() or embeds(rows):
        return None
    for row in rows.copy():
        if not embeds(fewer := [other for other in rows if other != row]):
            rows = fewer
    names = ", ".join(f"{{{place}}}" for place in range(len(rows)))
    return Violation("hilbert", tuple(rows), f"no points in a Hilbert space are spaced as {names}")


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
    preparer = ItemPreparer(as_metric(metric), key, False)
    preparer, prepared = preparer.first_items(preparer.collect(items, "items", own=False), None)
    space, declared = Space(preparer, prepared, 0, settings), preparer.metric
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
    bounds = np.array([[metric.lower_bound(a, b) for b in values] for a in values], np.float64)
    pair = _first(bounds.reshape(table.shape) * (1 - metric.tolerance) > table)
    if pair is None:
        return None
    detail = f"{{0}} to {{1}} is {table[pair]}, below its lower bound of {bounds[pair]}"
    return Violation("lower_bound", pair, detail)
