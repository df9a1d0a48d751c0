"""``metricspace compare``."""

from __future__ import annotations

from typing import Any

import click
import numpy as np

import metricspace as ms
from metricspace import bench
from metricspace.cli import options as shared
from metricspace.cli.dataset import Dataset, read_dataset
from metricspace.cli.output import Fields, Writer, results
from metricspace.cli.queries import Queries
from metricspace.cli.specs import parse_algorithm
from metricspace.cli.terminal import printable, say


@click.command()
@shared.items_argument()
@shared.queries_options
@shared.metric_option
@click.option("-k", metavar="N", type=click.IntRange(1), default=1, help="Find the N nearest.")
@shared.distance_option("-r", "--radius", help="Find all within R instead.")
@click.option(
    "-a",
    "--algorithm",
    "algorithms",
    metavar="A",
    multiple=True,
    help="One to compare, or auto; repeat it.  [default: all that apply]",
)
@click.option(
    "--recall",
    "recalls",
    metavar="SHARE",
    type=shared.RECALL,
    multiple=True,
    help="Also run the approximate algorithms, asked for this recall; repeat it.",
)
@click.option(
    "--sample",
    metavar="N",
    type=click.IntRange(1),
    default=100,
    show_default=True,
    help="The most queries to run.",
)
@click.option(
    "--plot",
    metavar="FILE",
    type=click.Path(dir_okay=False),
    help="Draw the results as .png, .svg or .pdf. Needs the extra `plot`.",
)
@shared.reading_options
@shared.output_options
@shared.quiet_option
def compare(algorithms: tuple[str, ...], sample: int, plot: str | None, **options: Any) -> None:
    """Compare the algorithms' calls, time and memory on this data.

    Without --queries, up to a fifth of the items are taken out at random to be the queries.
    Every answer is checked against a full search; the status is 1 if one is wrong.

    \b
    Example:
      metricspace compare names.txt --metric levenshtein -k 5 --plot names.png
    """
    if plot is not None:
        bench.check_plot_path(plot)
    chosen = list(map(parse_algorithm, algorithms)) or None
    source = Queries((), options)
    with results(options) as writer:
        metric, dataset = read_dataset(options)
        # An index that measures nothing yet still checks each row, while its line is known.
        checker = dataset.indexed(metric, options | {"algorithm": "full"})
        if options["queries"] is None:
            items, queries = _held_out(dataset, sample)
        else:
            items, queries = dataset.items, _first(source, dataset, checker, sample)
        comparison = bench.compare(
            items,
            queries,
            metric,
            chosen,
            k=options["k"],
            radius=options["radius"],
            recall=options["recalls"] or None,
            progress=False if options["quiet"] else None,
        )
        _write(comparison, writer, options)
    if plot is not None:
        comparison.plot(plot)
    click.get_current_context().exit(0 if comparison.ok else 1)


def _held_out(dataset: Dataset, most: int) -> tuple[Any, Any]:
    if len(dataset) < 2:
        raise click.UsageError("one item cannot be both the data and the query; give --queries")
    order = np.random.default_rng(0).permutation(len(dataset))
    asking, kept = map(np.sort, np.split(order, [min(most, max(1, len(dataset) // 5))]))
    return dataset.part(kept).items, dataset.part(asking).items


def _first(source: Queries, dataset: Dataset, checker: ms.Index, most: int) -> list[Any]:
    queries: list[Any] = []
    nothing = np.zeros(len(checker), dtype=bool)
    for batch in source.batches(checker.metric, dataset.recipe):
        wanted = batch.part(np.arange(min(len(batch), most - len(queries))))
        wanted.attempt(lambda items: checker.nearest_batch(items, where=nothing))
        queries.extend(wanted.items)
        if len(queries) == most:
            break
    return queries


def _write(comparison: bench.Comparison, writer: Writer, options: shared.Options) -> None:
    if writer.format == "table" and not (options["output"] or options["select"]):
        click.echo("\n".join(map(printable, comparison.table().split("\n"))))
        return
    records = comparison.records()
    writer.write(Fields(**{field: [record[field] for record in records] for field in records[0]}))
    if not options["quiet"]:
        say(comparison.title)
        for name, reason in comparison.skipped.items():
            say(f"skipped {name}: {reason}")
