"""Indexes on disk, with the source rows stored in the same file."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

import attrs
import click
import numpy as np

import metricspace as ms
from metricspace.cli import arrow
from metricspace.cli.dataset import Dataset, is_index, read_dataset
from metricspace.cli.items import Recipe
from metricspace.cli.options import Options
from metricspace.cli.rows import WHOLE, Column, Rows, fold, listed, objects
from metricspace.cli.specs import parse_metric

_SOURCE = "command_line"


def open_index(options: Options, expected_queries: int | None = None) -> tuple[ms.Index, Dataset]:
    """Load the index that ITEMS names, or build one of the data in it."""
    if is_index(options["items"]):
        return _load(options)
    dataset = read_dataset(options)
    return dataset.indexed(options, expected_queries), dataset


def save_index(index: ms.Index, dataset: Dataset, path: str) -> None:
    """Save an index with all that its results show."""
    rows = dataset.rows
    source = {
        "recipe": attrs.asdict(dataset.recipe),
        "origin": rows.origin,
        "unit": rows.unit,
        "columns": list(rows.columns),
    }
    attachments = {_SOURCE: source, "lines": rows.lines}
    for number, column in enumerate(rows.columns.values()):
        attachments |= _stored(f"column_{number}", column)
    index.save(path, attachments=attachments)


def _stored(key: str, column: Column) -> dict[str, Any]:
    if isinstance(column, np.ndarray):
        return {key: np.frombuffer(json.dumps(column.tolist()).encode(), np.uint8)}
    offsets, text = arrow.text_buffers(column)
    return {key: text, f"{key}_offsets": offsets}


def _restored(key: str, attachments: Mapping[str, Any], count: int) -> Column:
    text = np.ascontiguousarray(attachments[key], np.uint8)
    if f"{key}_offsets" not in attachments:
        return objects(json.loads(text.tobytes())).reshape(count)
    column = arrow.from_buffers(np.reshape(attachments[f"{key}_offsets"], count + 1), text)
    column.validate(full=True)
    return column


def _load(options: Options) -> tuple[ms.Index, Dataset]:
    path = options["items"]
    metric = options["metric"] and parse_metric(options["metric"], options["geometry"])
    try:
        index = ms.load(path, metric=metric, progress=False if options["quiet"] else None)
    except ms.StorageError as error:
        raise ms.StorageError(str(error).replace("metric= ", "--metric ")) from None
    if _SOURCE in index.attachments:
        try:
            recipe, rows = _source(index)
        except (LookupError, TypeError, ValueError) as error:
            raise ms.StorageError(f"{path}: its source rows do not fit it ({error})") from None
    else:
        recipe = Recipe(options["form"] or _form_of(index), [WHOLE], split=options["split"])
        rows = Rows(path, np.arange(0), {})
        if options["line_numbers"]:
            raise click.UsageError(f"{path} was saved from Python, so it has no line numbers")

    wanted = options["columns"]
    if wanted and list(map(fold, wanted)) != list(map(fold, recipe.columns)):
        raise click.UsageError(
            f"{path} is already built, and not on {listed(wanted)}; "
            "to choose columns of the queries, give --queries-columns"
        )
    if options["algorithm"] not in (None, "auto", index.algorithm.name):
        raise click.UsageError(f"{path} is already built, with {index.algorithm.name}")
    return index, Dataset(index.metric, recipe, index, rows)


def _source(index: ms.Index) -> tuple[Recipe, Rows]:
    source, count = index.attachments[_SOURCE], index.next_id
    lines = np.asarray(index.attachments["lines"], np.int64).reshape(count)
    columns = {
        str(name): _restored(f"column_{number}", index.attachments, count)
        for number, name in enumerate(source["columns"])
    }
    return Recipe(**source["recipe"]), Rows(source["origin"], lines, columns, unit=source["unit"])


def _form_of(index: ms.Index) -> str:
    """Return the form of the items in an index that was saved from Python."""
    first = next(iter(index), "")
    if isinstance(first, str):
        return "text"
    if isinstance(first, set | frozenset):
        return "set" if all(isinstance(m, str) for item in index for m in item) else "json"
    if isinstance(first, np.ndarray):
        return "bits" if first.dtype == bool else "vector"
    return index.metric.kind if index.metric.kind == "vector" else "json"
