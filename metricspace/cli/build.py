"""``metricspace build``."""

from __future__ import annotations

import os
from typing import Any

import click

from metricspace.cli import options as shared
from metricspace.cli.dataset import is_index, read_dataset
from metricspace.cli.output import require_folder
from metricspace.cli.saved import save_index
from metricspace.cli.terminal import counted, say


@click.command()
@shared.items_argument()
@click.option(
    "-o",
    "--output",
    metavar="INDEX",
    required=True,
    type=click.Path(dir_okay=False),
    help="The file to write. It may replace an earlier index, but no other file.",
)
@shared.metric_option
@shared.algorithm_option
@shared.recall_option
@click.option(
    "--expected-queries",
    metavar="N",
    type=click.IntRange(0),
    help="How many queries the index will answer.  [default: as many as items]",
)
@shared.reading_options
@shared.quiet_option
def build(output: str, expected_queries: int | None, **options: Any) -> None:
    """Index a file once, to search it many times.

    The index holds the items and their rows' other columns, so `search` and `dedupe` take it in
    place of ITEMS and no longer need the data file.

    \b
    Example:
      metricspace build shops.csv --metric great_circle --columns lat,lon -o shops.index
      metricspace search shops.index 51.5,-0.12
    """
    require_folder(output)
    if os.path.isfile(output) and os.path.getsize(output) and not is_index(output):
        raise click.UsageError(f"{output} exists and is not an index; remove it or choose another")
    metric, dataset = read_dataset(options)
    index = dataset.indexed(metric, options, expected_queries=expected_queries)
    save_index(index, dataset, output)
    if not options["quiet"]:
        calls = counted(index.stats.build_calls, "distance call")
        say(f"{output}: {dataset.described(metric)} indexed by {index.algorithm.name} in {calls}")
