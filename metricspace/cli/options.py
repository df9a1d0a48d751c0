"""Options that several subcommands share."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import attrs
import click

import metricspace as ms
from metricspace.cli import items, layout, output

Decorator: TypeAlias = Callable[[Any], Any]
Options: TypeAlias = Mapping[str, Any]

FILE = click.Path(exists=True, dir_okay=False, allow_dash=True)


class TakesNegativeNumbers(click.Command):
    """A command for which ``-33.9,151.2`` is an argument, not an unknown option."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        # The space goes again when the query is read, as it does around any cell.
        return super().parse_args(ctx, [re.sub(r"^(?=-\.?\d)", " ", arg) for arg in args])


def _together(*decorators: Decorator) -> Decorator:
    def decorate(command: Any) -> Any:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def _names(ctx: click.Context, param: click.Parameter, values: tuple[str, ...]) -> tuple[str, ...]:
    # A name that holds a comma is written in quotes.
    names = (name for value in values for name in re.findall(r'\s*("[^"]+"|[^,]+)', value))
    return tuple(name.strip().strip('"') for name in names)


def _delimiter(ctx: click.Context, param: click.Parameter, value: str | None) -> str | None:
    value = "\t" if value in ("tab", "\\t") else value
    if value is not None and not re.fullmatch(r"[\t -!#-~]", value):
        raise click.BadParameter("expected one ASCII character other than a quote, or 'tab'")
    return value


def _distance(ctx: click.Context, param: click.Parameter, value: float | None) -> float | None:
    if value is not None and math.isnan(value):
        raise click.BadParameter("expected a distance, not nan")
    return value


def names_option(*names: str, **settings: Any) -> Decorator:
    """An option whose value is a list of columns."""
    return click.option(*names, metavar="A,B", multiple=True, callback=_names, **settings)


def layout_options(prefix: str) -> Decorator:
    """The options that describe a file. Only those of the first file are listed in the help."""

    def option(name: str, **settings: Any) -> Decorator:
        return click.option(prefix + name, hidden=prefix != "--", **settings)

    return _together(
        option(
            "input-format",
            type=click.Choice(layout.FORMATS),
            help="The file's format.  [default: by its name]",
        ),
        option("sheet", metavar="NAME", help="A workbook's sheet.  [default: the first to fit]"),
        option("encoding", metavar="NAME", help="Such as cp1252.  [default: UTF-8, or its BOM's]"),
        option("delimiter", metavar="CHAR", callback=_delimiter, help="What separates cells."),
        option("decimal", type=click.Choice(".,"), help="The decimal mark."),
        option("date-format", metavar="FORM", help="Such as %d/%m/%Y.  [default: ISO 8601]"),
        option(
            "header-line",
            metavar="N",
            type=click.IntRange(1, 10**6),
            help="The line of the column names.",
        ),
        option("no-header", is_flag=True, help="There are no names: columns are 1, 2, 3, ..."),
        option("no-quotes", is_flag=True, help="Quotation marks are ordinary text."),
    )


def layout_of(options: Options, name: str) -> layout.Layout:
    """Return the file ``items``, ``queries`` or ``right``, with the options that describe it."""
    prefix = "" if name == "items" else f"{name}_"
    described = [field.name for field in attrs.fields(layout.Layout)][2:]
    return layout.Layout(
        options[name],
        "--" + prefix.replace("_", "-"),
        **{field: options[prefix + field] for field in described},
    )


def items_argument(metavar: str = "ITEMS") -> Decorator:
    """The file of items."""
    return click.argument("items", metavar=metavar, type=FILE)


def distance_option(*names: str, **settings: Any) -> Decorator:
    """An option whose value is a distance."""
    return click.option(*names, metavar="R", type=float, callback=_distance, **settings)


def max_distance_option(help: str) -> Decorator:
    """An option whose value is a distance or ``auto``."""

    def read(ctx: click.Context, param: click.Parameter, text: str | None) -> float | str | None:
        return text if text in (None, "auto") else _distance(ctx, param, click.FLOAT(text, param))

    return click.option("--max-distance", metavar="R", callback=read, help=help)


metric_option = click.option(
    "-m",
    "--metric",
    metavar="M",
    help="A name (see `metricspace plugins`), with parameters as in minkowski:p=3, "
    "or your own function as module:function.",
)

algorithm_option = click.option(
    "-a",
    "--algorithm",
    metavar="A",
    help="A name, with parameters as in balltree:leaf_size=16.  [default: auto]",
)

RECALL = click.FloatRange(0, 1, min_open=True)

recall_option = click.option(
    "--recall",
    metavar="SHARE",
    type=RECALL,
    help="Allow approximate answers that hold this share of the true neighbors, such as 0.95.",
)

max_calls_option = click.option(
    "--max-calls",
    metavar="N",
    type=click.IntRange(1),
    help="Stop each query after N distance calls, with the best that it has found.",
)

queries_options = _together(
    click.option(
        "--queries",
        metavar="FILE",
        type=FILE,
        help="A file of queries, or - for standard input. Describe it with --queries-columns, "
        "--queries-encoding and so on for each option from --columns to --no-quotes.",
    ),
    names_option("--queries-columns", hidden=True),
    layout_options("--queries-"),
)

item_options = _together(
    click.option("--skip-bad-rows", is_flag=True, help="List the rows that cannot be used; go on."),
    click.option("--fold", is_flag=True, help="Ignore case, accents and repeated spaces in text."),
    click.option(
        "--as",
        "form",
        type=click.Choice(items.FORMS),
        help="What a row is to the metric.  [default: by the metric]",
    ),
    click.option(
        "--split", metavar="TEXT", help="What separates a set's members.  [default: space, comma]"
    ),
    click.option(
        "--geometry",
        type=click.Choice(ms.GEOMETRIES),
        help="What your own function guarantees; `metric` lets a search skip items.",
    ),
)

reading_options = _together(
    names_option("--columns", "--on", "columns", help="The columns to measure.  [default: all]"),
    layout_options("--"),
    item_options,
)

by_option = names_option("--by", help="Columns that must be equal, and not blank.")

format_option = click.option(
    "--format",
    "output_format",
    type=click.Choice(output.FORMATS),
    help="[default: by the name after -o; table on a terminal; otherwise csv]",
)

output_options = _together(
    click.option(
        "-o",
        "--output",
        metavar="FILE",
        type=click.Path(dir_okay=False, allow_dash=True),
        help="Write .csv, .tsv, .jsonl, .parquet or .xlsx.  [default: standard output]",
    ),
    format_option,
    names_option("--select", help="The fields to write; * stands for the usual ones."),
)

line_numbers_option = click.option(
    "--line-numbers", is_flag=True, help="Add each item's line in its file."
)

quiet_option = click.option("-q", "--quiet", is_flag=True, help="No progress and no summary.")
