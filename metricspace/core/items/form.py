"""`ItemForm`: what an index's first items were like, by which later items and queries are read."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from typing import Any

import attrs

from metricspace.core.contracts.metric import Metric
from metricspace.core.errors import BadItem
from metricspace.core.items import matching, mistakes
from metricspace.core.items.frames import Frame, Row
from metricspace.core.items.masks import RowLabels
from metricspace.core.items.records import Names


@attrs.frozen
class ItemForm:
    """Puts the values of items that have names in the one order that a metric or key expects."""

    columns: Names | None = None
    labels: RowLabels | None = None
    holds_rows: bool = False
    """Whether the items came as a table, so that those added later are kept as its rows too."""
    keeps_types: bool = False
    """Whether values are used one by one, and not as a row of one dtype."""
    reads_names: bool = False
    """Whether the metric finds its own columns."""
    takes_records: bool = False
    """Whether each item is one record, so that a table of one row can stand for it."""

    def of(self, items: Any, metric: Metric, *, has_key: bool, is_new: bool) -> ItemForm:
        """Return the form of an index's first items. Unless it `is_new`, the columns are known."""
        columns = self.columns
        if is_new and not columns:
            columns = _columns_of(items, None if has_key else metric.kind)
        is_record = metric.kind == "record"
        are_rows = isinstance(items, Frame) or (len(items) > 0 and isinstance(items[0], Row))
        return ItemForm(
            columns,
            self.labels,
            holds_rows=self.holds_rows or are_rows,
            keeps_types=has_key or is_record,
            reads_names=metric.reads_names and not has_key,
            takes_records=(metric.reads_names or is_record) and not has_key,
        )

    def check_first(self, items: Any, metric: Metric) -> None:
        """Refuse a new index's items where they leave a doubt about what is to be measured."""
        if self.reads_names:
            if self.columns and metric.name in ("great_circle", "haversine"):
                mistakes.refuse_x_y(self.columns)
        elif self.columns and not self.holds_rows:
            matching.require_no_more(items, self.columns)
        elif metric.kind == "string" and metric.kernel is not None and not self.keeps_types:
            mistakes.refuse_wrapped_strings(items)

    def matched(self, items: Any) -> Any:
        """Return items or queries as the key or the metric is to get them, or raise `BadItem`."""
        if self.takes_records:
            items = matching.as_records(items)
        if self.columns is None or self.reads_names:
            return items
        return matching.in_columns(items, self.columns, fields=self.keeps_types)

    def stored(self, items: Any) -> tuple[Any, Any]:
        """Return the items as an index keeps them, as rows if that loses nothing; and `matched`."""
        matched = self.matched(items)
        if not self.holds_rows or self.columns is None:
            if isinstance(items, Frame) and (self.keeps_types or self.reads_names):
                # Appended to a plain array, the rows would lose the names that they are read by.
                return (rows := list(items)), rows
            return items, matched
        is_whole = matching.first_with_more(items, self.columns) is None
        if self.reads_names and is_whole:
            with contextlib.suppress(BadItem):
                matched = matching.in_columns(matched, self.columns)
        return matched if isinstance(matched, Frame) and is_whole else items, matched


def _columns_of(items: Any, kind: str | None) -> Names | None:
    if isinstance(items, Frame):
        return items.columns or None
    # These metrics read a row by position, so rows that have names must be put in one order. To a
    # set metric, though, a mapping or a tuple is a collection of members.
    is_members = isinstance(items, list) and items and isinstance(items[0], (tuple, Mapping))
    by_position = kind == "vector" or (kind == "set" and not is_members)
    return matching.text_names(items) if by_position else None
