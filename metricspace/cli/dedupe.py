"""``metricspace dedupe``."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import click
import numpy as np

import metricspace as ms
from metricspace.cli import options as shared
from metricspace.cli.dataset import Dataset
from metricspace.cli.output import Fields, Writer, distance_values, results
from metricspace.cli.saved import open_index
from metricspace.cli.terminal import calls_saved, counted, say

_ROWS_AT_ONCE = 50_000


@click.command()
@shared.items_argument()
@shared.metric_option
@shared.distance_option("-r", "--radius", required=True, help="Items within R are duplicates.")
@click.option("--groups", is_flag=True, help="List the groups that chains of pairs link.")
@click.option("--all", "everything", is_flag=True, help="List groups, those of one item too.")
@shared.algorithm_option
@shared.reading_options
@shared.output_options
@shared.line_numbers_option
@shared.quiet_option
def dedupe(radius: float, groups: bool, everything: bool, **options: Any) -> None:
    """Find near-duplicates, as pairs or as groups.

    A pair has the fields id, other_id, distance, item and other_item, then both rows' other
    columns. With --groups each row has group (its first member's id), size, id and item.

    \b
    Examples:
      metricspace dedupe customers.csv --columns name --metric levenshtein --radius 2
      metricspace dedupe shops.csv --columns lat,lon -m great_circle -r 0.05 --groups
    """
    with results(options) as writer:
        index, dataset = open_index(options)
        if not ms.reaches(index.metric.pruning_geometry, "symmetric"):
            raise click.UsageError(
                f"dedupe needs a distance that is the same both ways; if {index.metric.label} "
                "is your own function and it is, give --geometry symmetric"
            )
        calls_before, lines = index.stats.query_calls, options["line_numbers"]
        if groups or everything:
            ids, labels = dataset.row_ids(index.ids), index.groups(radius)
            found = _write_groups(writer, dataset, ids, labels, everything, lines)
        else:
            found = _write_pairs(writer, index, dataset, radius, lines)
    if not options["quiet"]:
        all_pairs = len(index) * (len(index) - 1) // 2
        cost = calls_saved(index.stats.query_calls - calls_before, all_pairs)
        say(f"{found} among {dataset.described(index.metric)} by {index.algorithm.name}: {cost}")


def _parts(*arrays: np.ndarray) -> Iterator[list[np.ndarray]]:
    for start in range(0, len(arrays[0]), _ROWS_AT_ONCE):
        yield [array[start : start + _ROWS_AT_ONCE] for array in arrays]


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
        for part in _parts(*block):
            write(*part)
    if not count:
        write(np.arange(0), np.arange(0), np.empty(0))  # Just the header.
    return counted(count, "pair")


def _write_groups(
    writer: Writer,
    dataset: Dataset,
    ids: np.ndarray,
    labels: np.ndarray,
    everything: bool,
    lines: bool,
) -> str:
    """Write the rows `ids` by their `labels`. A blank row is a group of its own."""
    _, firsts, places = np.unique(labels, return_index=True, return_inverse=True)
    groups, ids = np.r_[ids[firsts][places], dataset.blank], np.r_[ids, dataset.blank]
    sizes = np.bincount(groups)
    order = np.lexsort((ids, groups))
    members = order if everything else order[sizes[groups[order]] > 1]
    for (part,) in _parts(members) if len(members) else [[members]]:
        fields = Fields(group=groups[part], size=sizes[groups[part]], id=ids[part])
        dataset.add_item(fields, ids[part])
        dataset.add_columns(fields, ids[part], lines=lines)
        writer.write(fields)
    return f"{counted(int((sizes > 1).sum()), 'group')} of duplicates"
