"""``metricspace dedupe``."""

from __future__ import annotations

from typing import Any

import click
import numpy as np

import metricspace as ms
from metricspace.cli import options as shared
from metricspace.cli.dataset import Dataset, is_index
from metricspace.cli.matching import read_matching
from metricspace.cli.output import Fields, Writer, distance_values, in_parts, results
from metricspace.cli.saved import open_index
from metricspace.cli.terminal import calls_saved, counted, say


@click.command()
@shared.items_argument()
@shared.metric_option
@shared.distance_option("-r", "--radius", help="List the pairs within R; needs --metric.")
@click.option(
    "--groups", is_flag=True, help="With --radius, list the groups that pairs chain into."
)
@shared.max_distance_option("List groups whose every two rows are within R.  [default: auto]")
@shared.by_option
@click.option("--all", "everything", is_flag=True, help="List groups, those of one item too.")
@shared.algorithm_option
@shared.reading_options
@shared.output_options
@shared.line_numbers_option
@shared.quiet_option
def dedupe(**options: Any) -> None:
    """Find near-duplicates, as groups or as pairs.

    The metric and the cutoff are chosen from the data and reported, unless they are given. Each row
    of a group has the fields group (its first member's id), size and id, then its columns. With
    --radius, a pair has id, other_id and distance, then both rows' columns.

    \b
    Examples:
      metricspace dedupe customers.csv --on name,city -o duplicates.xlsx
      metricspace dedupe customers.csv --on name --metric levenshtein --radius 2
      metricspace dedupe shops.csv -m great_circle -r 0.05 --groups
    """
    by_radius = options["radius"] is not None
    if by_radius and (options["max_distance"] is not None or options["by"]):
        raise click.UsageError("--radius goes with neither --max-distance nor --by")
    if not by_radius and (options["algorithm"] or is_index(options["items"])):
        raise click.UsageError("--radius is missing; a saved index or an --algorithm needs it")
    with results(options) as writer:
        summary = (_within_radius if by_radius else _tight_groups)(writer, options)
    if not options["quiet"]:
        say(summary)


def _tight_groups(writer: Writer, options: shared.Options) -> str:
    from metricspace.match import find_groups

    cutoff = "auto" if options["max_distance"] is None else options["max_distance"]
    matching = read_matching(options, "items")
    found = matching.run(find_groups, max_distance=cutoff)
    (dataset,) = matching.datasets
    groups = _write_groups(writer, dataset, dataset.ids, found.labels, options)
    rows = counted(len(dataset.rows), "row") + matching.left_out(found.blank)
    return f"{groups} among {rows}{matching.chosen(found, cutoff)}"


def _within_radius(writer: Writer, options: shared.Options) -> str:
    if options["metric"] in (None, "auto") and not is_index(options["items"]):
        raise click.UsageError("--metric is missing; to have one chosen, leave out --radius too")
    index, dataset = open_index(options)
    if not ms.reaches(index.metric.pruning_geometry, "symmetric"):
        raise click.UsageError(
            f"dedupe needs a distance that is the same both ways; if {index.metric.label} "
            "is your own function and it is, give --geometry symmetric"
        )
    calls_before, radius = index.stats.query_calls, options["radius"]
    if options["groups"] or options["everything"]:
        ids = dataset.row_ids(index.ids)
        found = _write_groups(writer, dataset, ids, index.groups(radius), options)
    else:
        found = _write_pairs(writer, index, dataset, radius, options["line_numbers"])
    all_pairs = len(index) * (len(index) - 1) // 2
    cost = calls_saved(index.stats.query_calls - calls_before, all_pairs)
    return f"{found} among {dataset.described(index.metric)} by {index.algorithm.name}: {cost}"


def _write_pairs(
    writer: Writer, index: ms.Index, dataset: Dataset, radius: float, lines: bool
) -> str:
    def write(firsts: np.ndarray, seconds: np.ndarray, distances: np.ndarray) -> None:
        ids, others = dataset.row_ids(firsts), dataset.row_ids(seconds)
        distances = distance_values(distances, index.metric.integer)
        fields = Fields(id=ids, other_id=others, distance=distances)
        dataset.add_item(fields, ids)
        dataset.add_item(fields, others, "other_")
        dataset.add_columns(fields, ids, lines=lines)
        dataset.add_columns(fields, others, "other_", lines)
        writer.write(fields)

    count = 0
    for block in index.pairs(radius).blocks():
        count += len(block[0])
        for part in zip(*map(in_parts, block), strict=True):
            write(*part)
    if not count:
        write(np.arange(0), np.arange(0), np.empty(0))  # Just the header.
    return counted(count, "pair")


def _write_groups(
    writer: Writer, dataset: Dataset, ids: np.ndarray, labels: np.ndarray, options: shared.Options
) -> str:
    """Write the rows `ids` by their `labels`. A blank row is a group of its own."""
    _, firsts, places = np.unique(labels, return_index=True, return_inverse=True)
    groups, ids = np.r_[ids[firsts][places], dataset.blank], np.r_[ids, dataset.blank]
    sizes = np.bincount(groups)
    order = np.lexsort((ids, groups))
    members = order if options["everything"] else order[sizes[groups[order]] > 1]
    for part in in_parts(members):
        fields = Fields(group=groups[part], size=sizes[groups[part]], id=ids[part])
        dataset.add_item(fields, ids[part])
        dataset.add_columns(fields, ids[part], lines=options["line_numbers"])
        writer.write(fields)
    return f"{counted(int((sizes > 1).sum()), 'group')} of duplicates"
