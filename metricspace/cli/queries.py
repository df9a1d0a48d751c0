"""Queries from the command line or a file, a bounded batch at a time."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Iterator, Sequence
from typing import Any

import attrs
import click
import numpy as np

import metricspace as ms
from metricspace.cli.dataset import located, pick, require_choice
from metricspace.cli.items import Recipe, measured_columns
from metricspace.cli.layout import Layout
from metricspace.cli.numbers import NumberReader
from metricspace.cli.options import Options, layout_of
from metricspace.cli.reading import from_arguments, read_blocks
from metricspace.cli.rows import WHOLE, Rows, fold, listed
from metricspace.cli.terminal import progress_bar

_FIRST_BATCH = 16
_RESULTS_AT_ONCE = 50_000
_SAMPLE_BYTES = 1 << 16


@attrs.frozen(eq=False)
class QueryBatch:
    """Some queries, which are the rows of `rows` from `first` on."""

    items: Any
    rows: Rows
    first: int

    def __len__(self) -> int:
        return len(self.items)

    def pick(self, positions: np.ndarray) -> list[Any]:
        """Return some of the queries, to be written."""
        return pick(self.items, positions)

    def other_columns(self, positions: np.ndarray) -> list[tuple[str, list[Any]]]:
        """Return the rest of some queries' rows, by column."""
        return [
            (name, self.rows.values(name, self.first + positions)) for name in self.rows.columns
        ]

    def located(self) -> contextlib.AbstractContextManager[None]:
        """Return a context that adds the file and line to an error about one query."""
        return located(self.rows, self.first)


class Queries:
    """The queries that were typed, then those in the file of ``--queries``."""

    def __init__(self, typed: Sequence[str], options: Options) -> None:
        if options["queries"] == "-" == options["items"]:
            raise click.UsageError("standard input cannot hold both the items and the queries")
        self._typed = typed
        self._layout = None if options["queries"] is None else layout_of(options, "queries")
        self._quiet = options["quiet"]
        self._batch_size = _FIRST_BATCH

    def estimate(self) -> int | None:
        """Return about how many there are, if that can be told without using them up."""
        if self._layout is None:
            return len(self._typed)
        path = self._layout.path
        if not os.path.isfile(path) or path.lower().endswith((".gz", ".npy")):
            return None
        with open(path, "rb") as file:
            sample = file.read(_SAMPLE_BYTES)
        lines = len(sample.splitlines()) * os.path.getsize(path) // max(len(sample), 1)
        return len(self._typed) + lines

    def batches(self, recipe: Recipe, besides: str | None = None) -> Iterator[QueryBatch]:
        """Yield the queries as `recipe` makes them, leaving any column `besides` unmeasured."""
        # Results on the terminal are progress enough, and a bar would break into them.
        with progress_bar("queries", hidden=self._quiet or sys.stdout.isatty()) as bar:
            for rows, items in self._blocks(recipe, besides):
                first = 0
                while first < len(rows):
                    batch = QueryBatch(items[first : first + self._batch_size], rows, first)
                    yield batch
                    first += len(batch)
                    bar.update(len(batch))

    def note_results(self, queries: int, results: int) -> None:
        """Size the next batch by how many `results` the last had, so that memory stays level."""
        fitting = _RESULTS_AT_ONCE * queries // max(results, queries)
        self._batch_size = max(1, min(fitting, 4 * self._batch_size))

    def _blocks(self, recipe: Recipe, besides: str | None) -> Iterator[tuple[Rows, Any]]:
        if self._typed:
            rows = from_arguments(self._typed)
            numbers = NumberReader(option="--queries-decimal")
            yield rows.without([WHOLE]), recipe.make(rows, [WHOLE], numbers)
        if (layout := self._layout) is None:
            return
        numbers = NumberReader(layout.decimal, "--queries-decimal")
        inherited = [] if layout.no_header else list(filter(None, recipe.columns))
        names = None
        for rows in read_blocks(layout, layout.columns or inherited):
            names = names or _columns(rows, layout, recipe, inherited, besides)
            try:
                items = recipe.make(rows, names, numbers)
            except ms.InvalidValueError as error:
                if rows.named or not inherited or layout.file_format(False) != "text":
                    raise
                hint = "if the queries are a table, give --queries-input-format csv"
                raise ms.InvalidValueError(f"{error}; {hint}") from None
            yield rows.without(names), items
        if names is None and not self._typed:
            raise click.UsageError(f"nothing to search for: {layout.name} has no queries")


def _columns(
    rows: Rows, layout: Layout, recipe: Recipe, inherited: list[str], besides: str | None
) -> list[str]:
    if layout.columns or not (inherited and rows.named):
        labels = [name for name in rows.columns if besides and fold(name) == fold(besides)]
        names = measured_columns(rows, layout.columns, labels)
        require_choice(recipe.form, names, layout)
    else:
        try:
            names = measured_columns(rows, inherited)
        except ms.InvalidValueError as error:
            raise ms.InvalidValueError(f"{error}; choose with --queries-columns") from None
    if recipe.form in ("record", "row") and rows.named and len(names) != len(recipe.columns):
        raise click.UsageError(f"the queries need a column for each of {listed(recipe.columns)}")
    return names
