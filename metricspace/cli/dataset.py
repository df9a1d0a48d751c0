"""A command's items, with the rows that they came from."""

from __future__ import annotations

import contextlib
import importlib
import os
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import attrs
import click
import numpy as np

import metricspace as ms
from metricspace.cli.items import Recipe, field_kinds, measured_columns, recipe_for
from metricspace.cli.layout import Layout
from metricspace.cli.numbers import NumberReader
from metricspace.cli.options import Options, layout_of
from metricspace.cli.reading import read_all
from metricspace.cli.rows import Rows, fold, listed
from metricspace.cli.specs import parse_algorithm, parse_metric
from metricspace.cli.terminal import counted

_LARGE_FILE_BYTES = 8 << 20


@attrs.frozen(eq=False)
class Dataset:
    """Items, and where they came from.

    Attributes
    ----------
    items
        A list, an array, or the loaded index that holds them.
    rows
        Their lines, and their columns that are not measured.
    """

    metric: ms.Metric
    recipe: Recipe
    items: Any
    rows: Rows

    def pick(self, ids: np.ndarray) -> list[Any]:
        """Return some of the items, to be written."""
        return pick(self.items, ids)

    def other_columns(self, ids: np.ndarray, line_numbers: bool) -> list[tuple[str, list[Any]]]:
        """Return the rest of some items' rows, by column."""
        lines = [("line", self.rows.lines[ids].tolist())] if line_numbers else []
        return lines + [(name, self.rows.values(name, ids)) for name in self.rows.columns]

    def located(self) -> contextlib.AbstractContextManager[None]:
        """Return a context that adds the file and line to an error about one item."""
        return located(self.rows)

    def indexed(self, options: Options, expected_queries: int | None = None) -> ms.Index:
        """Build the index that the options ask for."""
        with self.located():
            return ms.Index(
                self.items,
                self.metric,
                parse_algorithm(options["algorithm"] or "auto"),
                expected_queries=expected_queries,
                progress=False if options["quiet"] else None,
            )

    def __str__(self) -> str:
        columns = f" ({listed(self.recipe.columns, 6)})" if any(self.recipe.columns) else ""
        form = f" as {self.recipe.form}" if self.metric.kind == "any" else ""
        return counted(len(self.items), "item") + columns + form


def read_dataset(options: Options, label: str | None = None) -> Dataset:
    """Read the data file that the options describe. A `label` column is not measured."""
    layout = layout_of(options, "items")
    if is_index(layout.path):
        raise click.UsageError(f"{layout.name} is a saved index; this command needs the data file")
    if options["metric"] is None:
        raise click.UsageError("--metric is missing; `metricspace plugins` lists the names")
    metric = parse_metric(options["metric"], options["geometry"])
    fields = field_kinds(metric)
    if fields and layout.columns and {*map(fold, fields)} != {*map(fold, layout.columns)}:
        raise click.UsageError(f"the metric measures {listed(fields)}; leave out --columns")
    layout = attrs.evolve(layout, columns=layout.columns or tuple(fields))
    labels = [] if label is None else [label]
    with _library_loading(layout.path):
        rows = read_all(layout, [*layout.columns, *labels])
    labels = list(map(rows.find, labels))
    names = measured_columns(rows, layout.columns, besides=labels)
    if set(labels) & set(names):
        raise click.UsageError(f"the label {label!r} cannot also be one of --columns")
    recipe = recipe_for(metric, rows, names, options["form"], options["split"])
    require_choice(recipe.form, names, layout)
    items = recipe.make(rows, names, NumberReader(layout.decimal))
    return Dataset(metric, recipe, items, rows.without(names))


@contextlib.contextmanager
def _library_loading(path: str) -> Iterator[None]:
    """Import numba on another core while a large file is read, which takes about as long."""
    if not os.path.isfile(path) or os.path.getsize(path) < _LARGE_FILE_BYTES:
        yield
        return
    # The reader needs the GIL between Arrow's calls, and would wait 5 ms for it each time.
    interval = sys.getswitchinterval()
    sys.setswitchinterval(5e-5)
    try:
        with ThreadPoolExecutor(1) as pool:
            pool.submit(importlib.import_module, "numba")
            yield
    finally:
        sys.setswitchinterval(interval)


def is_index(path: str) -> bool:
    """Tell whether `path` is a saved index. A pipe is not, and looking would use up its start."""
    return os.path.isfile(path) and ms.is_index_file(path)


def require_choice(form: str, names: Sequence[str], layout: Layout) -> None:
    """Refuse to run all of a table's columns together as one text unless asked to."""
    if form == "text" and len(names) > 1 and not layout.columns:
        raise click.UsageError(
            f"{layout.name} has the columns {listed(names)}; "
            f"choose what to measure with {layout.prefix}columns"
        )


def pick(items: Any, positions: np.ndarray) -> list[Any]:
    """Return the items at `positions`, an array's rows as lists."""
    if isinstance(items, np.ndarray):
        return items[positions].tolist()
    return [items[position] for position in positions.tolist()]


@contextlib.contextmanager
def located(rows: Rows, first: int = 0) -> Iterator[None]:
    """Add the file and line to an error about one of `rows`, counted from `first`."""
    try:
        yield
    except ms.MetricSpaceError as error:
        if error.position is None or rows.unit == "query":
            raise
        raise click.UsageError(f"{rows.place(first + error.position)}: {error}") from None
