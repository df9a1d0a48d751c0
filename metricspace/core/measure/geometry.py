"""Looks for items on which a distance breaks the rules of a metric."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from metricspace.core.contracts.metric import Metric, reaches
from metricspace.core.errors import GeometryError

ROUNDING = 1e-3
"""The share of a typical distance that rounding can explain, under a root or an arc cosine."""

_DETOURS_AT_ONCE = 1 << 14


class Violation(NamedTuple):
    """A broken rule, the rows of the table that break it, and how, with ``{0}`` for the first."""

    rule: str
    rows: tuple[int, ...]
    detail: str

    def describe(self, name: Callable[[int], str]) -> str:
        return self.detail.format(*map(name, self.rows))


def contradiction(
    metric: Metric, violation: Violation, name: Callable[[int], str]
) -> GeometryError:
    """Return the error for a metric that has broken its own declaration."""
    return GeometryError(
        f"{metric.label} contradicts its declaration (geometry={metric.pruning_geometry!r}, "
        f"integer={metric.integer}) by breaking the {violation.rule} rule: "
        f"{violation.describe(name)}. Searches that rely on it could miss neighbors: declare less, "
        "or if this is rounding, return the distance unrounded or declare a larger tolerance"
    )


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


def first_true(broken: np.ndarray) -> tuple[int, ...] | None:
    return tuple(np.argwhere(broken)[0].tolist()) if broken.any() else None


def _fraction(table: np.ndarray, tolerance: float) -> Violation | None:
    pair = first_true(np.isfinite(table) & (table != np.round(table)))
    if pair is None:
        return None
    return Violation("integer", pair, f"{{0}} to {{1}} is {table[pair]}, not a whole number")


def _asymmetry(table: np.ndarray, tolerance: float) -> Violation | None:
    pair = first_true(table * (1 - tolerance) > table.T * (1 + tolerance))
    if pair is None:
        return None
    detail = f"{{0}} to {{1}} is {table[pair]}, but the way back is {table.T[pair]}"
    return Violation("symmetry", pair, detail)


def _self_distance(table: np.ndarray, tolerance: float) -> Violation | None:
    scale = table[np.isfinite(table)].max(initial=0.0)
    row = first_true(np.diagonal(table) > (ROUNDING * scale if tolerance else 0.0))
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
