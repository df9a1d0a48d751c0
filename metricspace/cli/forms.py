"""Which `Recipe` suits a metric and a file's columns."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

import metricspace as ms
from metricspace.cli.header import UNNAMED
from metricspace.cli.items import Recipe, is_array
from metricspace.cli.numbers import MISSING, number_pattern
from metricspace.cli.rows import Rows, is_text
from metricspace.writing import as_text

_CELLS_TO_JUDGE_BY = 1000
_DATE = re.compile(
    r"(\d{4}([-/.])\d\d?\2\d\d?|\d\d?([-/.])\d\d?\3\d{4}|\d\d?/\d\d?/\d\d"
    r"|(\d\d?[- ][A-Za-z]{3,9}[- ]|[A-Za-z]{3,9} \d\d?, )\d{4})($|[T ]\d\d?:)"
)


def measures_places(metric: ms.Metric) -> bool:
    return metric.label.startswith(("great_circle", "haversine"))


def kind_of(metric: ms.Metric) -> str:
    """Return the kind of item that a metric takes: one of the library's, or ``"date"``."""
    return "date" if metric.name == "days" else metric.kind


def measured_columns(
    rows: Rows, wanted: Sequence[str], besides: Sequence[str] = (), places: bool = False
) -> list[str]:
    """Return the `wanted` columns as the file spells them.

    By default they are all but `besides`, or for a metric of `places` the latitude and longitude.
    """
    if wanted:
        return [rows.find(name) for name in wanted]
    # pandas and R write their row labels as a first column with no name.
    names = [name for name in rows.columns if name not in (f"{UNNAMED}1", *besides)]
    if not names:
        raise ms.InvalidValueError(f"{rows.origin} has no column to measure")
    place = ms.lat_lon(names) if places else None
    return [name for name in names if place is None or name in place]


def field_kinds(metric: ms.Metric) -> dict[str, str]:
    """Return the kind of item that each column is, if the metric is a sum over named fields."""
    parts = metric.params.get("metrics")
    return {
        str(column): kind_of(ms.as_metric(part))
        for field, part in (parts.items() if isinstance(parts, dict) else ())
        for column in (field if isinstance(field, tuple) else [field])
    }


def recipe_for(
    metric: ms.Metric, rows: Rows, names: list[str], form: str | None, **settings: Any
) -> Recipe:
    """Return how to make items for `metric` of the columns `names`, with `Recipe`'s `settings`."""
    form = form or _form_for(metric, rows, names)
    if form != "record":
        return Recipe(form, names, missing=metric.label.startswith("nan_"), **settings)
    if not rows.named:
        raise ms.InvalidValueError(
            f"records need a table or JSON objects; {rows.origin} is neither"
        )
    kinds = field_kinds(metric)
    # A field keeps the spelling that the metric knows it by.
    fields = {name: name for name in names} | {rows.find(field): field for field in kinds}
    labels = [name for name in names if name in metric.params.get("categorical", ())]
    free = [name for name in names if kinds.get(fields[name], "any") == "any"]
    is_ours = metric.kind == "record"
    dates = date_columns(rows, free) if is_ours and not kinds else []
    dates = [name for name in dates if name not in labels]
    numeric = numeric_columns(rows, free, in_text=is_ours)
    # A label equals another only if the queries' file is read as the same type.
    others = [name for name in free if is_ours and name not in (*dates, *numeric)]
    types = {fields[name]: set(map(type, _first_values(rows, name))) for name in others}
    texts = [fields[name] for name in others if is_text(rows.columns[name])]
    return Recipe(
        form,
        [fields[name] for name in names],
        numeric=[fields[name] for name in numeric] + [f for f in kinds if kinds[f] == "vector"],
        sets=[field for field in kinds if kinds[field] == "set"],
        texts=texts + [field for field in kinds if kinds[field] == "string"],
        dates=dates + [field for field in kinds if kinds[field] == "date"],
        truths=[field for field in types if types[field] == {bool}],
        dicts=not is_ours,
        **settings,
    )


def _form_for(metric: ms.Metric, rows: Rows, names: Sequence[str]) -> str:
    """Return the form of item that suits the metric and these columns."""
    kind, column = kind_of(metric), rows.columns[names[0]]
    if metric.params.get("packed"):
        return _form_of_hashes(rows, names)
    if kind == "set":
        return "bits" if len(names) > 1 or (is_array(column) and column.dtype == bool) else "set"
    if kind != "any":
        return {"string": "text"}.get(kind, kind)
    if len(names) > 1:
        if numeric_columns(rows, names) == list(names):
            return "vector"
        return "record" if metric.kernel is None else "row"  # Compiled code goes by position.
    first = next(iter(_first_values(rows, names[0])), "")
    first = first.tolist() if isinstance(first, np.ndarray) else first
    if is_array(column) or (isinstance(first, list) and {*map(type, first)} <= {int, float}):
        return "vector" if isinstance(first, list) else "number"
    return "text" if isinstance(first, str) or not rows.typed else "json"


def _form_of_hashes(rows: Rows, names: Sequence[str]) -> str:
    values = _first_values(rows, names[0])
    if len(names) > 1 or all(type(value) is int for value in values):
        return "integer"
    if not all(type(value) is str and re.fullmatch(r"-?\d+", value) for value in values):
        return "hex"
    # Hex digits come at one length, and only they keep zeros in front.
    if len(set(map(len, values))) > 1 and not any(re.match(r"0\d", value) for value in values):
        return "integer"
    raise ms.InvalidValueError(
        f"{rows.place(0, names[0])}: hashes such as {values[0][:40]!r} could be hexadecimal or "
        "decimal; give --as hex or --as integer (for rows of 0 and 1, leave out packed=true)"
    )


def _first_values(rows: Rows, name: str) -> list[Any]:
    values = rows.values(name, np.arange(min(len(rows), _CELLS_TO_JUDGE_BY)))
    return [v for v in values if v is not None and not (type(v) is str and re.match(MISSING, v))]


def numeric_columns(rows: Rows, names: Sequence[str], in_text: bool = False) -> list[str]:
    """Return the columns whose first cells are mostly numbers; any other cell in them is bad.

    What a file types as text stays text. With `in_text`, fractions in it are numbers even so.
    """
    is_number = re.compile(number_pattern()).match
    numeric = []
    for name in names:
        values = _first_values(rows, name)
        texts = list(map(as_text, values))
        is_quoted = rows.typed and set(map(type, values)) == {str}
        is_label = is_quoted and not (in_text and any("." in text for text in texts))
        # Phone numbers and addresses come in threes too, but all alike and with no fraction.
        is_code = any(re.fullmatch(r"0\d+", text) for text in texts) or all(
            re.fullmatch(r"\d{3}([ .]\d{3}){2,}", text) for text in texts
        )
        # So many digits in a text name something, and do not count it.
        is_long = [type(value) is str and re.match(r"-?\d{16}", value) for value in values]
        quantities = [
            t for t, long in zip(texts, is_long, strict=True) if is_number(t) and not long
        ]
        is_category = hasattr(rows.columns[name], "dictionary")
        if not (is_code or is_label or is_category) and 2 * len(quantities) > len(texts):
            numeric.append(name)
    return numeric


def has_fractions(rows: Rows, name: str) -> bool:
    """Tell whether any of a column's first cells is a number with a decimal mark."""
    texts = map(as_text, _first_values(rows, name))
    return any(re.fullmatch(r"[-+]?\d*[.,]\d+", text) for text in texts)


def date_columns(rows: Rows, names: Sequence[str]) -> list[str]:
    """Return the columns whose first cells are mostly dates, however they are written."""
    cells = {name: list(map(as_text, _first_values(rows, name))) for name in names}
    return [name for name, c in cells.items() if 2 * sum(bool(_DATE.match(t)) for t in c) > len(c)]
