"""``metricspace join``."""

from __future__ import annotations

import functools
from typing import Any

import click
import numpy as np
import pyarrow as pa

from metricspace.cli import options as shared
from metricspace.cli.dataset import Dataset
from metricspace.cli.matching import read_matching
from metricspace.cli.output import Fields, distance_values, in_parts, results
from metricspace.cli.terminal import counted, say

_UNMATCHED = -1


@click.command()
@shared.items_argument("LEFT")
@click.argument("right", metavar="RIGHT", type=shared.FILE)
@shared.names_option("--on", "columns", required=True, help="The columns to compare.")
@shared.names_option("--right-on", "right_columns", help="RIGHT's names for them, if they differ.")
@shared.by_option
@shared.metric_option
@click.option(
    "-k", metavar="N", type=click.IntRange(1), default=1, help="The N best.  [default: 1]"
)
@shared.max_distance_option("Match only within R, or `auto` to find the cutoff.")
@click.option("--one-to-one", is_flag=True, help="Use each row of RIGHT at most once.")
@click.option(
    "--how",
    type=click.Choice(["left", "inner"]),
    default="left",
    help="`inner` drops the rows of LEFT that have no match.  [default: left]",
)
@shared.layout_options("--")
@shared.layout_options("--right-")
@shared.item_options
@shared.output_options
@shared.quiet_option
def join(how: str, **options: Any) -> None:
    """Match each row of one table with the most similar of another.

    Results have LEFT's columns, then RIGHT's (with _right after a name that is taken), then
    distance. Without --metric, one is chosen from the columns and reported. Options from
    --input-format to --no-quotes describe LEFT; for RIGHT, write --right-encoding and so on.

    \b
    Examples:
      metricspace join orders.csv customers.xlsx --on name -o matched.xlsx
      metricspace join a.csv b.csv --on name,city --by country --max-distance auto --one-to-one
      metricspace join homes.csv shops.csv --on lat,lon -m great_circle --max-distance 25
    """
    from metricspace.match import find_matches

    if options["items"] == "-" == options["right"]:
        raise click.UsageError("standard input cannot hold both tables")
    with results(options) as writer:
        matching = read_matching(options, "items", "right")
        settings = {name: options[name] for name in ("k", "max_distance", "one_to_one")}
        found = matching.run(find_matches, **settings)
        left, right = matching.datasets
        lefts, rights = left.ids[found.left_rows], right.ids[found.right_rows]
        distances = distance_values(found.distances, found.metric.integer)
        alone = np.setdiff1d(np.r_[left.ids, left.blank], lefts) if how == "left" else lefts[:0]
        rows = np.r_[lefts, alone]
        pairs = np.r_[np.arange(len(lefts)), np.full(len(alone), _UNMATCHED)]
        for part in in_parts(np.argsort(rows, kind="stable")):
            is_match = pairs[part] != _UNMATCHED
            matched = pairs[part][is_match]
            writer.write(
                _fields(left, rows[part], right, rights[matched], distances[matched], is_match)
            )
    if not options["quiet"]:
        share = f"{len(np.unique(lefts)):,} of {counted(len(left.rows), 'row')} matched"
        notes = matching.left_out(found.blank_left, found.blank_right)
        if options["max_distance"] is None:
            notes += ", however unlike: --max-distance auto keeps the likely matches"
        say(share + notes + matching.chosen(found, options["max_distance"]))


def _fields(
    left: Dataset,
    lefts: np.ndarray,
    right: Dataset,
    rights: np.ndarray,
    distances: np.ndarray,
    is_match: np.ndarray,
) -> Fields:
    """Return some rows of results. `rights` and `distances` are of those that have a match."""
    fields, taken = Fields(), {*left.header, "distance"}
    used = {*taken, *right.header}
    for name, cells, is_narrow in left.columns(lefts):
        fields.put(_unused(name, "_left", used) if name == "distance" else name, cells, is_narrow)
    for name, cells, is_narrow in right.columns(rights):
        name = _unused(name, "_right", used) if name in taken else name
        fields.put(name, functools.partial(_with_gaps, cells, is_match), is_narrow)
    fields.put("distance", _with_gaps(lambda: pa.array(distances), is_match))
    return fields


def _unused(name: str, ending: str, used: set[str]) -> str:
    while name in used:
        name += ending
    used.add(name)
    return name


def _with_gaps(read: Any, is_present: np.ndarray) -> Any:
    if isinstance(cells := read(), pa.Array):
        return cells.take(pa.array(np.cumsum(is_present) - 1, mask=~is_present))
    each = iter(cells)
    return [next(each) if present else None for present in is_present.tolist()]
