"""``metricspace check``."""

from __future__ import annotations

from typing import Any

import click

import metricspace as ms
from metricspace.cli import options as shared
from metricspace.cli.dataset import read_dataset
from metricspace.cli.terminal import printable


@click.command()
@shared.items_argument()
@shared.metric_option
@click.option(
    "--sample",
    metavar="N",
    type=click.IntRange(3, 2000),
    default=100,
    show_default=True,
    help="Check every pair and triple of this many items.",
)
@click.option("--seed", type=click.IntRange(0), default=0, help="Choose another sample.")
@shared.reading_options
def check(sample: int, seed: int, **options: Any) -> None:
    """Test whether a distance is a metric on this data.

    Shows the items that break a rule, and exits with status 1, if it finds any. Finding none is
    evidence, not proof.

    \b
    Example:
      metricspace check names.txt --metric my_module:my_distance
    """
    metric, dataset = read_dataset(options)
    report = dataset.attempt(lambda items: ms.check_metric(metric, items, sample=sample, seed=seed))
    click.echo(printable(str(report)))
    for id in dict.fromkeys(report.ids):
        click.echo(printable(f"  item {id}: {dataset.rows.place(dataset.ids[id])}"))
    click.get_current_context().exit(0 if report.ok else 1)
