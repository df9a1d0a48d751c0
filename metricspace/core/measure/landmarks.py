"""`Landmarks`: checks a declared geometry against the distances that are measured anyway."""

from __future__ import annotations

import math

import numpy as np

from metricspace.core.contracts.algorithm import SavedTables
from metricspace.core.contracts.metric import Metric, reaches
from metricspace.core.items.prepared import PreparedItems
from metricspace.core.measure.geometry import ROUNDING, Violation, contradiction, find_violation
from metricspace.core.native.triangles import LANES, record_and_check

_MOST_LANDMARKS = 32
_MOST_CELLS = 1 << 19
# An item becomes a landmark once it is measured against this share of the items at one go.
_SHARE = 1 / 16
# A kernel is so quick that only some of its distances can be checked.
_KERNEL_STRIDE = 32
_MOST_PLACES = 9


def _decimal_step(distances: np.ndarray) -> float:
    """Return 0.01 for distances that were all rounded to two places, and 0 for most others."""
    places = _MOST_PLACES
    with np.errstate(over="ignore"):
        while places >= 0 and (distances == distances.round(places)).all():
            places -= 1
    return 10.0 ** -(places + 1) if 0 <= places < _MOST_PLACES else 0.0


class Landmarks:
    """A table of the distances from some items, the *landmarks*, to all the others.

    Builds measure a few pivots against many items. The first such pivots become landmarks, and
    then any distance between two items, or from a query to an item, closes a triangle with each.

    Attributes
    ----------
    table
        A row for each item and a column for each landmark, with NaN where nothing is known.
    columns
        For each item its column, or -1 if it is no landmark.
    slack
        A breach up to this size may be rounding, as in ``round(distance, 4)``, and is no error.
    rounding
        No breach that the build has met was larger. Searches allow for it when they prune.
    """

    def __init__(self, metric: Metric, items: PreparedItems, start: int, compiled: bool) -> None:
        """The table's rows are for the `items` from the slot `start` on."""
        self._items, self._start, size = items, start, items.size - start
        fitting = LANES * max(_MOST_CELLS // (LANES * size), 1)
        width = LANES if compiled else min(_MOST_LANDMARKS, fitting)
        self.table = np.full((size, width), np.nan)
        self.columns = np.full(size, -1, np.int8)
        self.integer = bool(metric.integer and metric.monotone is None)
        self.slack = self.rounding = 0.0
        self._metric, self._stride = metric, _KERNEL_STRIDE if compiled else 1
        self._ids: list[int] = []

    @staticmethod
    def are_needed(metric: Metric) -> bool:
        return reaches(metric.pruning_geometry, "metric") and not metric.proven

    @property
    def serves_searches(self) -> bool:
        """Whether to keep the table. Beside a kernel's rows, a long one would double the memory."""
        return bool(self._ids) and (self._stride == 1 or self.table.size <= _MOST_CELLS)

    @property
    def kept(self) -> dict[str, np.ndarray]:
        """What a file or a pickle holds, for `restored`."""
        return {"table": self.table, "columns": self.columns, "slack": np.array([self.slack])}

    @classmethod
    def restored(cls, metric: Metric, items: PreparedItems, kept: SavedTables) -> Landmarks:
        """Return the landmarks of these items, to check searches against; or raise."""
        marks = cls(metric, items, 0, compiled=True)
        marks.table = kept.array("table", np.float64, (items.size, None))
        width = marks.table.shape[1]
        kept.require(width in range(LANES, _MOST_LANDMARKS + 1, LANES), "table has another shape")
        marks.columns = kept.array("columns", np.int8, (items.size,), (-1, width))
        marks.slack = float(kept.array("slack", np.float64, (1,))[0])
        ids = np.flatnonzero(marks.columns >= 0)
        marks._ids = ids[marks.columns[ids].argsort()].tolist()
        return marks

    def _name(self, id: int) -> str:
        return self._items.name(self._start + id)

    def check_build(self, sources: np.ndarray, targets: np.ndarray, distances: np.ndarray) -> None:
        """Learn from these distances between slots, and raise if any is impossible."""
        if self._start:
            sources, targets = sources - self._start, targets - self._start
        stride, known = self._stride, len(self._ids)
        if known < self.table.shape[1]:
            self._choose(sources, targets, distances)
        if not self._ids:
            return
        if stride > 1 and known == len(self._ids):
            sources, targets = sources[::stride].copy(), targets[::stride].copy()
            distances = distances[::stride].copy()
            stride = 1
        while True:
            rules = self._metric.tolerance, self.rounding, self.integer
            pair = record_and_check(
                self.table, self.columns, sources, targets, distances, stride, *rules
            )
            if pair < 0:
                return
            source, target = int(sources[pair]), int(targets[pair])
            size = self.judge(self._name(source), self.table[source], target, distances[pair])
            self.rounding = 2 * max(size, self.rounding, math.ulp(self.slack))

    def _choose(self, sources: np.ndarray, targets: np.ndarray, distances: np.ndarray) -> None:
        size, width = self.table.shape
        least = max(_SHARE * size, 3)
        if len(sources) < least:
            return
        step = 1 + int(least) // 16
        counts = step * np.bincount(np.append(sources[::step], targets[::step]), minlength=size)
        # Where many pivots are measured at once, every item occurs often; the pivots stand out.
        often = np.flatnonzero((counts >= max(least, counts.max() / 4)) & (self.columns < 0))
        for id in often[: width - len(self._ids)].tolist():
            self.columns[id] = len(self._ids)
            self.table[id, len(self._ids)] = 0.0
            self._ids.append(id)
        if not self.integer and not self.slack:
            some = distances[:: 1 + len(distances) // 256]
            some = np.sort(some[(some > 0) & (some < np.inf)])
            self.slack = ROUNDING * float(some[len(some) // 2]) if len(some) else 0.0
            # Half a step on each side of a triangle, whether or not the build meets such a one.
            if (breach := 1.5 * _decimal_step(some)) <= self.slack:
                self.rounding = max(self.rounding, breach)

    def check_embedding(self) -> None:
        """Raise if the landmarks fit in no Hilbert space, where that is declared."""
        if self._metric.pruning_geometry == "hilbert" and len(self._ids) > 3:
            ids = np.array(self._ids)
            table = self.table[ids, : len(ids)]
            # Adding a constant to the distances of distinct items keeps every geometry.
            padded = table + self.slack * (1 - np.eye(len(ids)))
            if violation := find_violation(padded, "hilbert", False, self._metric.tolerance):
                raise contradiction(self._metric, violation, lambda row: self._name(ids[row]))

    def judge(
        self, source_name: str, source_row: np.ndarray, target: int, distance: float
    ) -> float:
        """Return the size of a breach that rounding can explain, and raise for any other.

        `distance` is from an item or a query to `target`, and has failed the compiled check.
        """
        sides = np.sort([source_row, self.table[target], np.full(len(source_row), distance)], 0)
        with np.errstate(invalid="ignore"):
            excesses = sides[2] * (1 - 2 * self._metric.tolerance) - sides[1] - sides[0]
        column = int(np.where(np.isnan(excesses), -np.inf, excesses).argmax())
        if self.slack and excesses[column] <= self.slack:
            return float(excesses[column])
        names = [source_name, self._name(target)]
        if self.integer and distance != np.floor(distance):
            rule, detail = "integer", f"{{0}} to {{1}} is {distance}, not a whole number"
        else:
            names.append(self._name(self._ids[column]))
            near, far = source_row[column], self.table[target, column]
            if names[0] == names[1]:
                rule, detail = "identity", f"{{0}} is {distance} from itself, not 0"
            elif names[2] in names[:2]:
                rule = "symmetry"
                detail = f"{{0}} to {{1}} is {distance}, but the way back is {max(near, far)}"
            else:
                rule = "triangle"
                detail = (
                    f"{{0}} to {{1}} is {distance}, but they are {near} and {far} from {{2}}, "
                    "and no triangle has those sides"
                )
        violation = Violation(rule, tuple(range(len(names))), detail)
        raise contradiction(self._metric, violation, names.__getitem__)
