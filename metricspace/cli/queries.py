"""Queries from the command line or a file, a bounded batch at a time."""

from __future__ import annotations

import itertools
import os
import sys
from collections.abc import Iterator, Sequence
from typing import Any

import click
import numpy as np

import metricspace as ms
from metricspace.cli.dataset import Dataset, require_choice, spelling_of
from metricspace.cli.forms import measured_columns, measures_places
from metricspace.cli.items import Recipe, counterparts
from metricspace.cli.layout import Layout
from metricspace.cli.options import Options, layout_of
from metricspace.cli.output import Fields
from metricspace.cli.reading import read_blocks
from metricspace.cli.rows import WHOLE, Rows, listed, name_key, objects
from metricspace.cli.terminal import counted, progress_bar, require_decoded

_FIRST_BATCH = 16
_RESULTS_AT_ONCE = 50_000
_SAMPLE_BYTES = 1 << 16


class Queries:
    """The queries that were typed, then those in the file of ``--queries``."""

    def __init__(self, typed: Sequence[str], options: Options) -> None:
        if options["queries"] == "-" == options["items"]:
            raise click.UsageError("standard input cannot hold both the items and the queries")
        require_decoded(typed, "query")
        self._typed = typed
        self._layout = None if options["queries"] is None else layout_of(options, "queries")
        self._quiet, self._skips = options["quiet"], options["skip_bad_rows"]
        self._batch_size = _FIRST_BATCH
        self._rows_before = 0
        self._counts = {"asked": 0, "with no result": 0, "blank": 0, "skipped": 0}

    @property
    def asked(self) -> int:
        """How many have been searched for so far."""
        return self._counts["asked"]

    def estimate(self) -> int | None:
        """Return about how many there are, if that can be told without using them up."""
        if self._layout is None:
            return len(self._typed)
        path, is_binary = self._layout.path, self._layout.format in ("npy", "parquet", "xlsx")
        if not os.path.isfile(path) or is_binary or path.lower().endswith(".gz"):
            return None
        with open(path, "rb") as file:
            sample = file.read(_SAMPLE_BYTES)
        lines = len(sample.splitlines()) * os.path.getsize(path) // max(len(sample), 1)
        return len(self._typed) + lines

    def batches(
        self, metric: ms.Metric, recipe: Recipe, besides: str | None = None
    ) -> Iterator[Dataset]:
        """Yield the queries as `recipe` makes them, leaving any column `besides` unmeasured.

        A batch is empty if a block of the file has only blank or bad rows.
        """
        # Results on the terminal are progress enough, and a bar would break into them.
        with progress_bar("queries", hidden=self._quiet or sys.stdout.isatty()) as bar:
            for block in self._blocks(metric, recipe, besides):
                self._counts["blank"] += len(block.blank)
                self._counts["skipped"] += block.skipped
                start = 0
                while start < max(len(block), 1):
                    stop = min(start + self._batch_size, len(block))
                    yield (batch := block.part(np.arange(start, stop)))
                    self._counts["asked"] += len(batch)
                    if refused := stop - start - len(batch):  # Each has cost a try of its batch.
                        self._counts["skipped"] += refused
                        self._batch_size = max(_FIRST_BATCH, 4 * (stop - start) // refused // 8)
                    if bar is not None:
                        bar.update(stop - start)
                    start = max(stop, 1)
                self._rows_before += len(block.rows)

    def note_results(self, queries: int, results: int, unanswered: int = 0) -> None:
        """Size the next batch by how many `results` the last had, so that memory stays level."""
        fitting = _RESULTS_AT_ONCE * queries // max(results, queries, 1)
        self._batch_size = max(1, min(fitting, 4 * self._batch_size))
        self._counts["with no result"] += unanswered

    def fields(self, batch: Dataset, positions: np.ndarray) -> Fields:
        """Start some results with ``query``: the query if it is one value, or else its number."""
        ids = batch.ids[positions]
        is_whole = batch.is_one_value
        return Fields(query=batch.shown_items(ids) if is_whole else self._rows_before + ids)

    def add_columns(self, fields: Fields, batch: Dataset, positions: np.ndarray) -> None:
        """End some results with their queries' columns."""
        ids = batch.ids[positions]
        batch.add_columns(fields, ids, "query_")
        fields.alias("query_item", lambda: batch.shown_items(ids))

    def __str__(self) -> str:
        notes = [f"{count:,} {what}" for what, count in list(self._counts.items())[1:] if count]
        total = self.asked + self._counts["blank"] + self._counts["skipped"]
        return counted(total, "query", "queries") + f" ({', '.join(notes)})" * bool(notes)

    def _blocks(self, metric: ms.Metric, recipe: Recipe, besides: str | None) -> Iterator[Dataset]:
        from_file = self._from_file(metric, recipe, besides)
        if self._typed:
            lines = np.arange(1, len(self._typed) + 1)
            rows = Rows("", lines, {WHOLE: objects(self._typed)}, unit="query")
            typed = Dataset.of(rows, [WHOLE], recipe, spelling_of(Layout("", "--queries-")), False)
            # The first results set the header, which must have room for the file's columns.
            first = list(itertools.islice(from_file, 1))
            for block in first:
                shown = [
                    name
                    for name in block.header
                    if name in block.rows.columns or len(block.names) > 1
                ]
                typed.header += filter(None, shown)
            from_file = itertools.chain([typed], first, from_file)
        for block in from_file:
            _require_known_order(metric, block)
            yield block

    def _from_file(self, metric: ms.Metric, recipe: Recipe, besides: str | None) -> Iterator[Any]:
        if (layout := self._layout) is None:
            return
        spelling, names = spelling_of(layout), None
        inherited = [] if layout.no_header else list(filter(None, recipe.columns))
        for rows in read_blocks(layout, layout.columns or inherited):
            names = names or _columns(rows, layout, metric, recipe, besides)
            try:
                block = Dataset.of(rows, names, recipe, spelling, self._skips)
            except ms.InvalidValueError as error:
                if not inherited or layout.format != "text":
                    raise
                hint = "if the queries are a table, give --queries-input-format csv"
                raise ms.InvalidValueError(f"{error}; {hint}") from None
            yield block
        if names is None and not self._typed:
            raise click.UsageError(f"nothing to search for: {layout.name} has no queries")


def _columns(
    rows: Rows, layout: Layout, metric: ms.Metric, recipe: Recipe, besides: str | None
) -> list[str]:
    """Return the queries' columns, in the order of those of the items that they stand for."""
    is_place = measures_places(metric)
    if any(recipe.columns) and rows.named and not (layout.no_header or layout.columns):
        if is_place and (names := counterparts(rows.columns, recipe.columns)):
            return names
        try:
            return measured_columns(rows, recipe.columns)
        except ms.InvalidValueError as error:
            raise ms.InvalidValueError(f"{error}; choose with --queries-columns") from None
    labels = [name for name in rows.columns if besides and name_key(name) == name_key(besides)]
    names = measured_columns(rows, layout.columns, labels, is_place)
    require_choice(recipe.form, names, layout)
    if recipe.form in ("record", "row") and rows.named and len(names) != len(recipe.columns):
        raise click.UsageError(f"the queries need a column for each of {listed(recipe.columns)}")
    if len(names) == len(recipe.columns) and (ordered := counterparts(names, recipe.columns)):
        return ordered
    place = ms.lat_lon(names) if is_place and len(names) == 2 else None
    return list(map(str, place or names))


def longitude_first(names: Sequence[str]) -> bool:
    return (place := ms.lat_lon(names)) is not None and place[1] == names[0]


def _require_known_order(metric: ms.Metric, block: Dataset) -> None:
    """Refuse a bare pair among places held longitude first: it could be in either order."""
    columns = block.recipe.columns
    if measures_places(metric) and longitude_first(columns) and len(block):
        is_named = isinstance(block.items, ms.Frame) and (
            not any(block.names) or ms.lat_lon(block.names)
        )
        if not is_named:
            raise click.UsageError(
                f"the items are {listed(columns)}, so a bare pair could be in either order; name "
                f"the query's values, as in {columns[1]}=51.5,{columns[0]}=-0.12, or its columns"
            )
