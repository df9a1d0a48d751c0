"""``metricspace search``."""

from __future__ import annotations

import functools
from typing import Any

import click
import numpy as np

import metricspace as ms
from metricspace.cli import options as shared
from metricspace.cli.output import distance_values, results
from metricspace.cli.queries import Queries
from metricspace.cli.saved import open_index
from metricspace.cli.terminal import calls_saved, say, stdin_is_terminal


@click.command(cls=shared.TakesNegativeNumbers)
@shared.items_argument()
@click.argument("typed", metavar="[QUERY]...", nargs=-1)
@shared.queries_options
@shared.metric_option
@click.option("-k", metavar="N", type=click.IntRange(1), help="The N nearest.  [default: 1]")
@shared.distance_option("-r", "--radius", help="All within R; with -k, the N nearest within R.")
@click.option("--ties", is_flag=True, help="Also every item as near as the Nth.")
@shared.algorithm_option
@shared.recall_option
@shared.max_calls_option
@shared.reading_options
@shared.output_options
@shared.line_numbers_option
@shared.quiet_option
def search(typed: tuple[str, ...], **options: Any) -> None:
    """Find the items nearest to each query.

    ITEMS is text (one item a line), CSV, TSV, JSON Lines, Parquet, Excel, .npy, - for standard
    input, or an index made by `build`. Each result has the fields query, rank, id (the data row,
    from 0) and distance, then the row's columns; a lone measured column is called item.

    \b
    Examples:
      metricspace search names.txt "Jon Smyth" --metric levenshtein -k 3
      metricspace search shops.csv 51.5,-0.12 -m great_circle --columns lat,lon --radius 2
      metricspace search shops.index --queries customers.csv -o nearest.xlsx
    """
    if not typed and options["queries"] is None:
        if options["items"] == "-" or stdin_is_terminal():
            raise click.UsageError("nothing to search for; give a QUERY or --queries FILE")
        options["queries"] = "-"
    queries = Queries(typed, options)
    calls = unproven = 0
    with results(options) as writer:
        index, dataset = open_index(options, expected_queries=queries.estimate())
        for batch in queries.batches(index.metric, dataset.recipe):
            found = batch.attempt(functools.partial(_answer, index, options))
            counts = np.diff(found.offsets)
            askers = np.repeat(np.arange(len(batch)), counts)
            fields = queries.fields(batch, askers)
            fields.add("rank", np.arange(len(askers)) - found.offsets[askers] + 1)
            fields.add("id", ids := dataset.row_ids(found.ids))
            fields.add("distance", distance_values(found.distances, index.metric.integer))
            if options["recall"] or options["max_calls"] or index.algorithm.approximate:
                fields.add("exact", found.exact[askers])
            dataset.add_item(fields, ids)
            dataset.add_columns(fields, ids, lines=options["line_numbers"])
            queries.add_columns(fields, batch, askers)
            writer.write(fields)
            queries.note_results(len(batch), len(ids), int((counts == 0).sum()))
            calls += int(found.calls.sum())
            unproven += int((~found.exact).sum())
    if not options["quiet"]:
        cost = calls_saved(calls, queries.asked * len(index))
        if dataset.items is not index and index.stats.build_calls:
            cost += f", after {index.stats.build_calls:,} to build"
        cost += f"; {unproven:,} not proven exact" * bool(unproven)
        say(f"{queries} among {dataset.described(index.metric)} by {index.algorithm.name}: {cost}")


def _answer(index: ms.Index, options: shared.Options, queries: Any) -> ms.Batch:
    k, radius, most = options["k"], options["radius"], options["max_calls"]
    if k is None and radius is not None:
        return index.within_batch(queries, radius, max_calls=most)
    return index.nearest_batch(
        queries, k or 1, max_distance=radius, ties=options["ties"], max_calls=most
    )
