"""``metricspace search``."""

from __future__ import annotations

import sys
from typing import Any

import click
import numpy as np

import metricspace as ms
from metricspace.cli import options as shared
from metricspace.cli.dataset import Dataset
from metricspace.cli.output import Writer, add_fields, distance_values
from metricspace.cli.queries import Queries, QueryBatch
from metricspace.cli.saved import open_index
from metricspace.cli.terminal import calls_saved, counted, say


@click.command(cls=shared.TakesNegativeNumbers)
@shared.items_argument()
@click.argument("typed", metavar="[QUERY]...", nargs=-1)
@shared.queries_options
@shared.metric_option
@click.option("-k", metavar="N", type=click.IntRange(1), help="The N nearest.  [default: 1]")
@shared.distance_option("-r", "--radius", help="All within R; with -k, the N nearest within R.")
@click.option("--ties", is_flag=True, help="Also every item as near as the Nth.")
@shared.algorithm_option
@shared.reading_options
@shared.format_option
@shared.line_numbers_option
@shared.quiet_option
def search(typed: tuple[str, ...], **options: Any) -> None:
    """Find the items nearest to each query.

    ITEMS is text (one item a line), CSV, TSV, JSON Lines, .npy, - for standard input, or an index
    made by `build`. Each result has the fields query, rank, id (the data row, from 0), distance
    and item, then the row's other columns.

    \b
    Examples:
      metricspace search names.txt "Jon Smyth" --metric levenshtein -k 3
      metricspace search shops.csv 51.5,-0.12 -m great_circle --columns lat,lon --radius 2
      metricspace search shops.index --queries customers.csv > nearest.csv
    """
    if not typed and options["queries"] is None:
        if options["items"] == "-" or sys.stdin.isatty():
            raise click.UsageError("nothing to search for; give a QUERY or --queries FILE")
        options["queries"] = "-"
    queries = Queries(typed, options)
    index, dataset = open_index(options, queries.estimate())
    writer = Writer(options["output_format"])
    asked = unanswered = calls = 0
    for batch in queries.batches(dataset.recipe):
        with batch.located():
            found = _answer(index, batch.items, options["k"], options["radius"], options["ties"])
        writer.write(_fields(found, batch, dataset, options["line_numbers"]))
        queries.note_results(len(batch), len(found.ids))
        asked += len(batch)
        unanswered += int((np.diff(found.offsets) == 0).sum())
        calls += int(found.calls.sum())
    if not options["quiet"]:
        searched = counted(asked, "query", "queries")
        searched += f" ({unanswered:,} with no result)" if unanswered else ""
        cost = calls_saved(calls, asked * len(index))
        if dataset.items is not index and index.stats.build_calls:
            cost += f", after {index.stats.build_calls:,} to build"
        say(f"{searched} among {dataset} by {index.algorithm.name}: {cost}")


def _answer(
    index: ms.Index, queries: Any, k: int | None, radius: float | None, ties: bool
) -> ms.Batch:
    if k is None and radius is not None:
        return index.within_batch(queries, radius)
    return index.nearest_batch(queries, k or 1, max_distance=radius, ties=ties)


def _fields(
    found: ms.Batch, batch: QueryBatch, dataset: Dataset, line_numbers: bool
) -> dict[str, Any]:
    askers = np.repeat(np.arange(len(batch)), np.diff(found.offsets))
    fields = {
        "query": batch.pick(askers),
        "rank": (np.arange(len(askers)) - found.offsets[askers] + 1).tolist(),
        "id": found.ids.tolist(),
        "distance": distance_values(found.distances, dataset.metric.integer),
        "item": dataset.pick(found.ids),
    }
    add_fields(fields, dataset.other_columns(found.ids, line_numbers))
    add_fields(fields, batch.other_columns(askers), "query_")
    return fields
