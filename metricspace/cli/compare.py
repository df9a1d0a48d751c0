"""``metricspace compare``."""

from __future__ import annotations

from typing import Any

import click
import numpy as np

import metricspace as ms
from metricspace import bench
from metricspace.cli import options as shared
from metricspace.cli.dataset import Dataset, read_dataset
from metricspace.cli.output import Writer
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
@shared.format_option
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
    dataset = read_dataset(options)
    # An index that measures nothing yet still checks each row, while its line is known.
    checker = dataset.indexed(options | {"algorithm": "full"})
    if options["queries"] is None:
        items, queries = _held_out(dataset, sample)
    else:
        items, queries = dataset.items, _first(source, dataset, checker, sample)
    comparison = bench.compare(
        items,
        queries,
        dataset.metric,
        chosen,
        k=options["k"],
        radius=options["radius"],
        progress=False if options["quiet"] else None,
    )
    _write(comparison, Writer(options["output_format"]), options["quiet"])
    if plot is not None:
        comparison.plot(plot)
    click.get_current_context().exit(0 if comparison.ok else 1)


def _held_out(dataset: Dataset, most: int) -> tuple[Any, Any]:
    items = dataset.items
    if len(items) < 2:
        raise click.UsageError("one item cannot be both the data and the query; give --queries")
    order = np.random.default_rng(0).permutation(len(items))
    asking, kept = map(np.sort, np.split(order, [min(most, max(1, len(items) // 5))]))
    if isinstance(items, np.ndarray):
        return items[kept], items[asking]
    return dataset.pick(kept), dataset.pick(asking)


def _first(source: Queries, dataset: Dataset, checker: ms.Index, most: int) -> list[Any]:
    queries: list[Any] = []
    nothing = np.zeros(len(checker), dtype=bool)
    for batch in source.batches(dataset.recipe):
        wanted = batch.items[: most - len(queries)]
        with batch.located():
            checker.nearest_batch(wanted, where=nothing)
        queries.extend(wanted)
        if len(queries) == most:
            break
    return queries


def _write(comparison: bench.Comparison, writer: Writer, quiet: bool) -> None:
    if writer.format == "table":
        click.echo("\n".join(map(printable, comparison.table().split("\n"))))
        return
    records = comparison.records()
    writer.write({field: [record[field] for record in records] for field in records[0]})
    if not quiet:
        say(comparison.title)
        for name, reason in comparison.skipped.items():
            say(f"skipped {name}: {reason}")
