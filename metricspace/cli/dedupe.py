"""``metricspace dedupe``."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import click
import numpy as np

import metricspace as ms
from metricspace.cli import options as shared
from metricspace.cli.dataset import Dataset
from metricspace.cli.output import Writer, add_fields, distance_values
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
@shared.format_option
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
    index, dataset = open_index(options)
    if not ms.reaches(index.metric.pruning_geometry, "symmetric"):
        raise click.UsageError(
            f"dedupe needs a distance that is the same both ways; if {index.metric.label} "
            "is your own function and it is, give --geometry symmetric"
        )
    writer, calls_before = Writer(options["output_format"]), index.stats.query_calls
    if groups or everything:
        found = _write_groups(writer, index, dataset, radius, everything, options["line_numbers"])
    else:
        found = _write_pairs(writer, index, dataset, radius, options["line_numbers"])
    if not options["quiet"]:
        all_pairs = len(index) * (len(index) - 1) // 2
        cost = calls_saved(index.stats.query_calls - calls_before, all_pairs)
        say(f"{found} among {dataset} by {index.algorithm.name}: {cost}")


def _parts(*arrays: np.ndarray) -> Iterator[list[np.ndarray]]:
    for start in range(0, len(arrays[0]), _ROWS_AT_ONCE):
        yield [array[start : start + _ROWS_AT_ONCE] for array in arrays]


def _write_pairs(
    writer: Writer, index: ms.Index, dataset: Dataset, radius: float, line_numbers: bool
) -> str:
    def write(ids: np.ndarray, others: np.ndarray, distances: np.ndarray) -> None:
        fields = {
            "id": ids.tolist(),
            "other_id": others.tolist(),
            "distance": distance_values(distances, dataset.metric.integer),
            "item": dataset.pick(ids),
            "other_item": dataset.pick(others),
        }
        add_fields(fields, dataset.other_columns(ids, line_numbers))
        add_fields(fields, dataset.other_columns(others, line_numbers), "other_")
        writer.write(fields)

    count = 0
    for block in index.pairs(radius).blocks():
        count += len(block[0])
        for part in _parts(*block):
            write(*part)
    write(*np.empty((3, 0), np.int64))  # The header, if there were no pairs.
    return counted(count, "pair")


def _write_groups(
    writer: Writer,
    index: ms.Index,
    dataset: Dataset,
    radius: float,
    everything: bool,
    line_numbers: bool,
) -> str:
    all_ids = index.ids
    _, firsts, labels, sizes = np.unique(
        index.groups(radius), return_index=True, return_inverse=True, return_counts=True
    )
    members = np.argsort(firsts[labels], kind="stable")
    members = members if everything else members[sizes[labels[members]] > 1]
    for (part,) in _parts(members) if len(members) else [[members]]:
        ids = all_ids[part]
        fields = {
            "group": all_ids[firsts[labels[part]]].tolist(),
            "size": sizes[labels[part]].tolist(),
            "id": ids.tolist(),
            "item": dataset.pick(ids),
        }
        add_fields(fields, dataset.other_columns(ids, line_numbers))
        writer.write(fields)
    return f"{counted(int((sizes > 1).sum()), 'group')} of duplicates"
