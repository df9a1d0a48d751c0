"""What `find_matches` and `find_groups` return."""

from __future__ import annotations

from typing import Any

import attrs
import numpy as np

import metricspace as ms
from metricspace.match import frames

HOWS = ("left", "inner")


def require_how(how: Any) -> None:
    if how not in HOWS:
        raise ms.InvalidValueError(f"how must be 'left' or 'inner', not {how!r}")


def _spelled(value: Any) -> str:
    """Write a metric, or one of its parameters, as the command line reads it."""
    if isinstance(value, ms.Metric) and value.origin is not None:
        given = ", ".join(f"{name}={_spelled(x)}" for name, x in value.origin.params.items())
        return f"{value.name}({given})" if given else str(value.name)
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key!r}: {_spelled(x)}" for key, x in value.items()) + "}"
    if isinstance(value, (list, tuple)):
        return f"[{', '.join(map(_spelled, value))}]"
    if type(value) not in (str, int, float, bool, type(None)):
        raise TypeError
    return repr(value)


@attrs.frozen(eq=False, repr=False)
class _Outcome:
    metric: ms.Metric
    max_distance: float | None

    @property
    def metric_text(self) -> str | None:
        """The metric as ``--metric`` takes it, or None if it holds a function or an array."""
        try:
            return _spelled(self.metric)
        except TypeError:
            return None

    def _ending(self, blank: int) -> str:
        blanks = f" ({blank:,} blank)" if blank else ""
        metric = self.metric_text or self.metric.label
        return f"{blanks}, with metric={metric} and max_distance={self.max_distance}"


@attrs.frozen(eq=False, repr=False)
class Matches(_Outcome):
    """The pairs of rows that `find_matches` found, and the settings that it used.

    Attributes
    ----------
    metric, max_distance
        As given or chosen. Pass them back to get the same pairs.
    left_rows, right_rows, distances
        An entry for each pair, in order of left row and then distance. Rows count from 0.
    blank_left, blank_right
        The rows that had nothing to compare, and so match nothing.
    """

    left_rows: np.ndarray
    right_rows: np.ndarray
    distances: np.ndarray
    blank_left: np.ndarray
    blank_right: np.ndarray
    _left: Any
    _right: Any
    _size: int

    def to_frame(self, how: str = "left") -> Any:
        """Return the table that `join` does."""
        require_how(how)
        frames.require_room(self._left, "left", "distance")
        alone = np.setdiff1d(np.arange(self._size if how == "left" else 0), self.left_rows)
        places = np.searchsorted(self.left_rows, alone)
        return frames.joined(
            self._left,
            self._right,
            np.insert(self.left_rows, places, alone),
            np.insert(self.right_rows, places, frames.NO_ROW),
            np.insert(self.distances, places, np.nan),
        )

    def __repr__(self) -> str:
        matched = len(np.unique(self.left_rows))
        return f"{matched:,} of {self._size:,} rows matched{self._ending(len(self.blank_left))}"


@attrs.frozen(eq=False, repr=False)
class Groups(_Outcome):
    """The groups of duplicates that `find_groups` found, and the settings that it used.

    Attributes
    ----------
    metric, max_distance
        As given or chosen. Pass them back to get the same groups.
    labels
        For each row, the first row of its group. Rows count from 0.
    blank
        The rows that had nothing to compare. Each is a group of its own.
    """

    labels: np.ndarray
    blank: np.ndarray
    _table: Any

    def to_frame(self) -> Any:
        """Return the table that `dedupe` does."""
        frames.require_room(self._table, "table", "group")
        return frames.with_column(self._table, "group", self.labels)

    def __repr__(self) -> str:
        groups = len(np.unique(self.labels))
        return f"{len(self.labels):,} rows in {groups:,} groups{self._ending(len(self.blank))}"
