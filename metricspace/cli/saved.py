"""Indexes on disk, with the source rows stored in the same file."""

from __future__ import annotations

import itertools
import json
from collections.abc import Mapping
from typing import Any

import attrs
import click
import numpy as np
import pyarrow as pa

import metricspace as ms
from metricspace.cli.dataset import Dataset, is_index, read_dataset
from metricspace.cli.forms import kind_of, measures_places
from metricspace.cli.items import Recipe
from metricspace.cli.options import Options
from metricspace.cli.queries import longitude_first
from metricspace.cli.rows import TEXT, WHOLE, Rows, listed, name_key, objects
from metricspace.cli.specs import parse_metric
from metricspace.cli.startup import spare_pandas
from metricspace.writing import plain

_SOURCE = "command_line"


def open_index(options: Options, **settings: Any) -> tuple[ms.Index, Dataset]:
    """Load the index that ITEMS names, or build one of the data in it with these `settings`."""
    if is_index(options["items"]):
        return _load(options)
    metric, dataset = read_dataset(options)
    return dataset.indexed(metric, options, **settings), dataset


def save_index(index: ms.Index, dataset: Dataset, path: str) -> None:
    """Save an index with all that its results show."""
    rows = dataset.rows
    source = {
        "recipe": attrs.asdict(dataset.recipe),
        "origin": rows.origin,
        "unit": rows.unit,
        "columns": list(rows.columns),
        "header": dataset.header,
        "names": dataset.names,
    }
    attachments = {_SOURCE: source, "lines": rows.lines}
    if len(dataset) < len(rows):
        attachments |= {"rows_of_items": dataset.ids, "blank_rows": dataset.blank}
    for number, column in enumerate(rows.columns.values()):
        attachments |= _stored(f"column_{number}", column)
    index.save(path, attachments=attachments)


def _stored(key: str, column: Any) -> dict[str, Any]:
    if isinstance(column, np.ndarray):
        return {key: np.frombuffer(json.dumps(column.tolist(), default=plain).encode(), np.uint8)}
    sink, batch = pa.BufferOutputStream(), pa.record_batch({key: column})
    with pa.ipc.new_stream(sink, batch.schema) as stream:
        stream.write(batch)
    return {f"{key}_arrow": np.frombuffer(sink.getvalue(), np.uint8)}


def _restored(key: str, attachments: Mapping[str, Any], count: int) -> Any:
    def buffer(suffix: str, dtype: type = np.uint8) -> pa.Buffer:
        return pa.py_buffer(np.ascontiguousarray(attachments[key + suffix], dtype))

    if f"{key}_arrow" in attachments:
        column = pa.ipc.open_stream(buffer("_arrow")).read_next_batch()[0]
    elif f"{key}_offsets" in attachments:  # Text, as 0.1.0 stored it.
        column = pa.Array.from_buffers(
            TEXT, count, [None, buffer("_offsets", np.int64), buffer("")]
        )
    else:
        return objects(json.loads(buffer("").to_pybytes())).reshape(count)
    column.validate(full=True)
    if len(column) != count:
        raise ValueError(f"{len(column)} cells for {count} rows")
    return column


def _load(options: Options) -> tuple[ms.Index, Dataset]:
    spare_pandas()
    path = options["items"]
    metric = options["metric"] and parse_metric(options["metric"], options["geometry"])
    try:
        index = ms.load(path, metric=metric, progress=False if options["quiet"] else None)
    except ms.StorageError as error:
        raise ms.StorageError(str(error).replace("metric= ", "--metric ")) from None
    if _SOURCE in index.attachments:
        try:
            dataset = _source(index)
        except (LookupError, TypeError, ValueError) as error:
            raise ms.StorageError(f"{path}: its source rows do not fit it ({error})") from None
    elif options["line_numbers"]:
        raise click.UsageError(f"{path} was saved from Python, so it has no line numbers")
    else:
        recipe = _recipe_of(index, options)
        rows, names = Rows(path, np.arange(0), {}), recipe.columns
        dataset = Dataset(recipe, rows, names, names, index, np.arange(index.next_id))

    columns, wanted = dataset.recipe.columns, options["columns"]
    if wanted and list(map(name_key, wanted)) != list(map(name_key, columns)):
        raise click.UsageError(
            f"{path} is already built, and not on {listed(wanted)}; "
            "to choose columns of the queries, give --queries-columns"
        )
    if options["algorithm"] not in (None, "auto", index.algorithm.name):
        raise click.UsageError(f"{path} is already built, with {index.algorithm.name}")
    if options.get("recall"):
        raise click.UsageError(f"{path} is already built; give --recall to `build`")
    if options["fold"] and not dataset.recipe.fold:
        raise click.UsageError(f"{path} is already built, without --fold")
    is_unnamed = ms.column_names(next(iter(index), None)) is None
    if measures_places(index.metric) and longitude_first(columns) and is_unnamed:
        index = _with_names(index, columns)
        dataset = attrs.evolve(dataset, items=index)
    return index, dataset


def _with_names(index: ms.Index, columns: list[str]) -> ms.Index:
    """Index again the places that 0.1.0 stored without names, taking the longitude for latitude."""
    places = np.zeros((index.next_id, len(columns)))
    places[index.ids] = list(index)
    named: ms.Index = ms.Index(ms.Frame(places, tuple(columns)), index.metric)
    named.remove(np.setdiff1d(named.ids, index.ids))
    return named


def _source(index: ms.Index) -> Dataset:
    attachments = index.attachments
    source, lines = attachments[_SOURCE], np.asarray(attachments["lines"], np.int64)
    ids = np.arange(len(lines))[attachments.get("rows_of_items", slice(None))].reshape(
        index.next_id
    )
    columns = {
        str(name): _restored(f"column_{number}", attachments, len(lines))
        for number, name in enumerate(source["columns"])
    }
    recipe = Recipe(**source["recipe"])
    names = source.get("names", recipe.columns)
    header = source.get("header", [*names, *columns])
    rows = Rows(source["origin"], lines, columns, unit=source["unit"])
    return Dataset(recipe, rows, header, names, index, ids, attachments.get("blank_rows", ids[:0]))


def _recipe_of(index: ms.Index, options: Options) -> Recipe:
    """Return how to make queries for an index that was saved from Python."""
    first = next(iter(index), "")
    form = options["form"] or _form_of(index, first)
    names: list[Any] = list(ms.column_names(first) or ())
    if not names or form not in ("vector", "bits", "record") or set(map(type, names)) != {str}:
        return Recipe("json" if form == "record" else form, [WHOLE], split=options["split"])
    if form != "record":
        return Recipe(form, names, missing=index.metric.label.startswith("nan_"))
    table = ms.as_table(list(itertools.islice(index, 1000)))
    kinds = {name: table[name].kind for name in names}
    return Recipe(
        form,
        names,
        numeric=[name for name in names if kinds[name] in ("integer", "real")],
        dates=[name for name in names if kinds[name] == "time"],
        texts=[name for name in names if kinds[name] == "text"],
        truths=[name for name in names if kinds[name] == "boolean"],
        sets=[name for name in names if isinstance(table[name].values[0], set | frozenset)],
        split=options["split"],
        dicts=isinstance(first, Mapping),
    )


def _form_of(index: ms.Index, first: Any) -> str:
    if index.metric.params.get("packed"):
        return "integer" if isinstance(first, int | np.integer) else "hex"
    if kind_of(index.metric) == "date":
        return "date"
    if isinstance(first, str):
        return "text"
    if isinstance(first, set | frozenset):
        return "set" if all(isinstance(m, str) for item in index for m in item) else "json"
    if index.metric.kind == "vector":
        return "vector"
    if isinstance(first, np.ndarray) and first.dtype != object and index.metric.kind != "record":
        return "bits" if first.dtype == bool else "vector"
    return (
        "record"
        if ms.column_names(first)
        else "vector"
        if isinstance(first, np.ndarray)
        else "json"
    )
