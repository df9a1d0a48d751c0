"""A command's items or queries, with the rows that they came from."""

from __future__ import annotations

import contextlib
import functools
import os
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import attrs
import click
import numpy as np

import metricspace as ms
from metricspace.cli.forms import field_kinds, measured_columns, measures_places, recipe_for
from metricspace.cli.items import Recipe, Spelling
from metricspace.cli.layout import Layout
from metricspace.cli.numbers import NumberReader
from metricspace.cli.options import Options, layout_of
from metricspace.cli.output import WIDE, Fields, is_wide
from metricspace.cli.reading import read_blocks
from metricspace.cli.rows import BadRows, Rows, concatenate, is_text, listed, name_key
from metricspace.cli.specs import parse_algorithm, parse_metric
from metricspace.cli.terminal import counted, say

T = TypeVar("T")

_RETRIES_BEFORE_SCREENING = 16
_SCREENED_AT_ONCE = 256
_TOTAL = re.compile(r"(?i)(grand )?totals?:?")


@attrs.define(eq=False)
class Dataset:
    """Items, and the rows of a file that they were made of.

    Attributes
    ----------
    rows
        All the rows, without the columns that can be read back from the items.
    header, names
        All the file's columns, and those that are measured.
    items
        A list, an array, a frame, or the loaded index that holds them.
    ids
        The position among `rows` of each item.
    blank
        The positions of the rows with nothing to measure. Any other row without an item is bad.
    skips
        Whether a bad row is listed and left out. Otherwise it is an error.
    """

    recipe: Recipe
    rows: Rows
    header: list[str]
    names: list[str]
    items: Any
    ids: np.ndarray
    blank: np.ndarray = attrs.Factory(lambda: np.arange(0))
    skips: bool = False

    @classmethod
    def of(
        cls, rows: Rows, names: list[str], recipe: Recipe, spelling: Spelling, skips: bool
    ) -> Dataset:
        """Make an item of each row that can be one."""
        is_blank = recipe.blanks(rows, names)
        ids = np.flatnonzero(~is_blank | np.isin(rows.lines, list(rows.faults)))
        self = cls(recipe, rows, list(rows.columns), names, [], ids, skips=skips)
        self.leave_out(rows.faults)
        while len(self.ids) and not len(self.items):
            try:
                usable = rows if len(self.ids) == len(rows) else rows.take(self.ids)
                self.items = recipe.make(usable, names, spelling)
            except BadRows as bad:
                self.leave_out(bad.messages)
        self.blank = np.flatnonzero(is_blank & ~np.isin(rows.lines, list(rows.faults)))
        kept = {name: cells for name, cells in rows.columns.items() if not self._holds(name)}
        self.rows = attrs.evolve(rows, columns=kept)
        return self

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def skipped(self) -> int:
        """How many bad rows were left out."""
        return max(len(self.rows) - len(self.ids) - len(self.blank), 0)

    def leave_out(self, messages: dict[int, str]) -> None:
        """List the rows on these lines and drop them, or raise for the first."""
        if messages and not self.skips:
            raise BadRows(messages)
        for line in sorted(messages):
            say(f"skipped {messages[line]}")
        if messages:
            kept = self.part(np.flatnonzero(~np.isin(self.rows.lines[self.ids], list(messages))))
            self.items, self.ids = kept.items, kept.ids

    def refuse(self, is_bad: np.ndarray, name: str, problem: str) -> None:
        """Make the rows of some items bad ones, for a problem in one column."""
        place, lines = self.rows.place, self.rows.lines
        self.leave_out({int(lines[at]): f"{place(at, name)}: {problem}" for at in self.ids[is_bad]})

    def part(self, positions: np.ndarray) -> Dataset:
        """Return some of the items, with all the rows."""
        items = self.items
        if isinstance(items, list):
            items = items and [items[position] for position in positions.tolist()]
        else:
            items = items[positions]
        return attrs.evolve(self, items=items, ids=self.ids[positions])

    def attempt(self, work: Callable[[Any], T], metric: ms.Metric | None = None) -> T:
        """Return ``work(items)``. An error about one item makes its row a bad one.

        The library refuses one item at a time. If many are bad, `metric` finds the rest quickly.
        """
        refusals = 0
        while True:
            try:
                return work(self.items)
            except ms.MetricSpaceError as error:
                self.blame(error)
            if (refusals := refusals + 1) == _RETRIES_BEFORE_SCREENING and metric is not None:
                self._screen(metric)

    def blame(self, error: ms.MetricSpaceError) -> None:
        """Make the row of the item that an error is about a bad one, or else raise the error."""
        if error.position is None or self.rows.unit == "query" or not len(self):
            raise error
        at = self.ids[error.position]
        self.leave_out({int(self.rows.lines[at]): f"{self.rows.place(at)}: {error}"})

    def _screen(self, metric: ms.Metric) -> None:
        good: list[int] = []
        for start in range(0, len(self), _SCREENED_AT_ONCE):
            # Two items that have passed come first, to set the standard for the others.
            known = self.ids.searchsorted(good[:2])
            part = self.part(np.r_[known, start : min(start + _SCREENED_AT_ONCE, len(self))])
            with contextlib.suppress(ms.MetricSpaceError):  # Too few to fit the metric, perhaps.
                part.attempt(lambda items: ms.Index(items, metric, "full"))
            good += part.ids[len(known) :].tolist()
        kept = self.part(self.ids.searchsorted(good))
        self.items, self.ids = kept.items, kept.ids

    def indexed(self, metric: ms.Metric, options: Options, **settings: Any) -> ms.Index:
        """Build the index that the options ask for."""
        algorithm = parse_algorithm(options["algorithm"] or "auto")
        settings |= {
            "recall": options.get("recall"),
            "progress": False if options["quiet"] else None,
        }
        index = self.attempt(lambda items: ms.Index(items, metric, algorithm, **settings), metric)
        self.require_items()
        return index

    def require_items(self) -> None:
        if not len(self):
            raise ms.InvalidValueError(f"{self.rows.origin} has only blank or bad rows")

    def add_item(self, fields: Fields, ids: np.ndarray, prefix: str = "") -> None:
        """Add some rows' items to results, to be written by default if each is one value."""
        fields.add("item", functools.partial(self.shown_items, ids), prefix, self.is_one_value)

    def add_columns(
        self, fields: Fields, ids: np.ndarray, prefix: str = "", lines: bool = False
    ) -> None:
        """Add some rows' columns to results, except one that is the item."""
        if lines:
            fields.add("line", self.rows.lines[ids], prefix)
        for name, cells, is_narrow in self.columns(ids):
            if name in self.names and not self._has_columns:
                fields.alias(prefix + name, cells)
            else:
                fields.add(name, cells, prefix, is_narrow)

    def columns(self, ids: np.ndarray) -> Iterator[tuple[str, Callable[[], Any], bool]]:
        """Yield each column's name, what reads it for some rows, and whether it is narrow."""
        items = functools.cache(functools.partial(self.shown_items, ids))
        is_narrow = self.recipe.form not in ("vector", "bits") or len(self.names) <= WIDE
        for name in filter(None, self.header):
            if name in self.rows.columns or name not in self.names:
                yield (
                    name,
                    functools.partial(self.rows.cells, name, ids),
                    not is_wide(self.rows, name),
                )
            elif self._has_columns:
                yield (
                    name,
                    functools.partial(self._column_of, items, self.names.index(name)),
                    is_narrow,
                )
            else:
                yield name, items, is_narrow

    @property
    def is_one_value(self) -> bool:
        """Whether results show an item whole, rather than as columns or not at all."""
        return not self._has_columns and self._width <= WIDE

    @functools.cached_property
    def _width(self) -> int:
        """How many numbers the first item has, if it is a vector or bits."""
        is_row = self.recipe.form in ("vector", "bits")
        return int(np.size(next(iter(self.items), ()))) if is_row else 0

    @property
    def _has_columns(self) -> bool:
        if self.recipe.form in ("text", "set", "hex", "integer"):
            return len(self.names) > 1 and self.names[0] in self.rows.columns
        if len(self.names) > 1 or not any(self.names):
            return len(self.names) > 1
        return self._width == 1 or self.recipe.form == "record"

    def _holds(self, name: str) -> bool:
        """Tell whether results take a column from the items, so that the rows need not keep it."""
        form, names = self.recipe.form, self.names
        if name not in names or (len(names) == 1 and form != "record"):
            return name in names and not self.recipe.fold
        if form in ("vector", "bits") and len(names) > WIDE:
            return True
        is_number = (
            form == "vector" or self.recipe.columns[names.index(name)] in self.recipe.numeric
        )
        return is_number and is_text(self.rows.columns[name])

    def shown_items(self, ids: np.ndarray) -> list[Any]:
        """Return some rows' items, unfolded and with arrays as lists; None for a blank row."""
        if len(self.names) == 1 and self.names[0] in self.rows.columns and not self._has_columns:
            return self.rows.values(self.names[0], ids)
        has_item = ~np.isin(ids, self.blank)
        positions = self.ids.searchsorted(ids[has_item])
        if isinstance(self.items, np.ndarray | ms.Frame):
            found = np.asarray(self.items)[positions].tolist()
        else:
            found = [self.items[position] for position in positions.tolist()]
        if self.recipe.form == "record" and not self.recipe.dicts:
            found = [dict(zip(self.recipe.columns, row, strict=True)) for row in found]
        if has_item.all():
            return found
        each = iter(found)
        return [next(each) if present else None for present in has_item.tolist()]

    def _column_of(self, items: Callable[[], list[Any]], place: int) -> list[Any]:
        key = self.recipe.columns[place] if self.recipe.form == "record" else place
        return [None if item is None else _as_written(item[key]) for item in items()]

    def row_ids(self, index_ids: np.ndarray) -> np.ndarray:
        """Return the rows of the items that an index of them gives these ids."""
        return self.ids[index_ids]

    def described(self, metric: ms.Metric) -> str:
        """Return how many items there are and what they are, for a summary."""
        counts = {"blank": len(self.blank), "skipped": self.skipped}
        notes = [listed(self.recipe.columns, 6)] * any(self.recipe.columns)
        notes += [f"{count:,} {what}" for what, count in counts.items() if count]
        form = f" as {self.recipe.form}" * (metric.kind == "any")
        return counted(len(self.items), "item") + f" ({'; '.join(notes)})" * bool(notes) + form


def _as_written(cell: Any) -> Any:
    """Return 3 for 3.0, as a file would have had it, and None for a gap."""
    if type(cell) is not float:
        return _as_written(cell.item()) if isinstance(cell, np.number | np.bool_) else cell
    if cell.is_integer():
        return int(cell) if abs(cell) < 2**53 else cell
    return None if cell != cell else cell


def read_rows(layout: Layout, wanted: Sequence[str] = (), skips: bool = False) -> Rows:
    """Return all of a file's data rows, of which there must be some."""
    if is_index(layout.path):
        raise click.UsageError(f"{layout.name} is a saved index; this command needs the data file")
    blocks = []
    for block in read_blocks(layout, wanted):
        if block.faults and not skips:
            raise BadRows(block.faults)
        blocks.append(block)
    if not blocks:
        raise ms.InvalidValueError(f"{layout.name} has no data rows")
    rows = concatenate(blocks)
    last = np.array([len(rows) - 1])
    cells = (rows.values(name, last)[0] for name in list(rows.columns)[:3] if name)
    if len(rows) > 1 and any(type(cell) is str and _TOTAL.fullmatch(cell) for cell in cells):
        say(f"warning: {rows.place(-1)} looks like totals, but is read as a row like any other")
    return rows


def read_dataset(options: Options, label: str | None = None) -> tuple[ms.Metric, Dataset]:
    """Read the data file that the options describe. A `label` column is not measured."""
    layout, skips = layout_of(options, "items"), options["skip_bad_rows"]
    if options["metric"] is None:
        raise click.UsageError("--metric is missing; `metricspace plugins` lists the names")
    metric = parse_metric(options["metric"], options["geometry"])
    fields = field_kinds(metric)
    if fields and layout.columns and {*map(name_key, fields)} != {*map(name_key, layout.columns)}:
        raise click.UsageError(f"the metric measures {listed(fields)}; leave out --columns")
    layout = attrs.evolve(layout, columns=layout.columns or tuple(fields))
    labels = [] if label is None else [label]
    rows = read_rows(layout, [*layout.columns, *labels], skips)
    labels = list(map(rows.find, labels))
    names = measured_columns(rows, layout.columns, labels, measures_places(metric))
    if set(labels) & set(names):
        raise click.UsageError(f"the label {label!r} cannot also be one of --columns")
    settings = {"split": options["split"], "fold": options["fold"]}
    recipe = recipe_for(metric, rows, names, options["form"], **settings)
    require_choice(recipe.form, names, layout)
    if recipe.form == "vector" and len(names) > 1 and not layout.columns:
        _require_numbers(rows, names)
    dataset = Dataset.of(rows, names, recipe, spelling_of(layout), skips)
    dataset.require_items()
    return metric, dataset


def _require_numbers(rows: Rows, names: list[str]) -> None:
    """Blame the choice of columns, and not a row, if one of them is all words."""
    for name in names:
        values = rows.values(name, np.arange(min(len(rows), 100)))
        if (
            all(type(v) is str and not any(map(str.isdigit, v)) for v in values)
            and len(rows) > 1
            and any(values)
        ):
            raise ms.InvalidValueError(
                f"{rows.place(0, name)}: {values[0][:40]!r} is not a number; "
                f"choose columns of numbers with --columns, from {listed(rows.columns)}"
            )


def spelling_of(layout: Layout) -> Spelling:
    numbers = NumberReader(layout.decimal, f"{layout.prefix}decimal")
    return Spelling(numbers, layout.date_format, f"{layout.prefix}date-format")


def is_index(path: str) -> bool:
    """Tell whether `path` is a saved index. A pipe is not, and looking would use up its start."""
    return os.path.isfile(path) and ms.is_index_file(path)


def require_choice(form: str, names: Sequence[str], layout: Layout) -> None:
    """Refuse to run all of a table's columns together as one text or hash unless asked to."""
    if form in ("text", "hex", "integer") and len(names) > 1 and not layout.columns:
        raise click.UsageError(
            f"{layout.name} has the columns {listed(names)}; "
            f"choose what to measure with {layout.prefix}columns"
        )
