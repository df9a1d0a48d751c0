"""``metricspace plugins``."""

from __future__ import annotations

import click

import metricspace as ms
from metricspace.cli.options import format_option
from metricspace.cli.output import Fields, results


@click.command()
@format_option
def plugins(output_format: str | None) -> None:
    """List the installed metrics and algorithms.

    For an algorithm, needs is what it asks of a metric; for a metric, it is what it offers.

    \b
    Example:
      metricspace plugins --format table
    """
    found = ms.list_plugins()
    fields = Fields(
        kind=[plugin.kind for plugin in found],
        name=[plugin.name for plugin in found],
        needs=[plugin.needs for plugin in found],
        parameters=[" ".join(plugin.parameters) for plugin in found],
        package=[plugin.package for plugin in found],
        summary=[plugin.summary for plugin in found],
    )
    with results({"output_format": output_format}) as writer:
        writer.write(fields)
