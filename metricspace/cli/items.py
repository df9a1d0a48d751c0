"""How a file's rows become the items that a metric takes."""

from __future__ import annotations

import contextlib
import csv
import functools
import json
import math
import re
from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

from metricspace import InvalidValueError, Metric, as_metric
from metricspace.cli import arrow
from metricspace.cli.numbers import GROUPERS, MISSING, Cells, NumberReader
from metricspace.cli.reading import json_values
from metricspace.cli.rows import WHOLE, Rows, clean, listed, objects
from metricspace.cli.tables import UNNAMED
from metricspace.cli.terminal import counted

FORMS = ("text", "number", "vector", "bits", "set", "record", "row", "json")

# A leading zero marks a code such as 007, not a quantity; so do more digits than a float holds.
_QUANTITY = re.compile(
    r"[-+−]?(0|[1-9]\d{0,14}|(?=[.,]\d))([.,]\d*)?([eE][-+]?\d+)?"
    rf"|[-+−]?[1-9]\d{{0,2}}([.,{GROUPERS}]\d{{3}})+([.,]\d*)?"
)
_BITS = {"0": False, "1": True, "0.0": False, "1.0": True, "false": False, "true": True}


@attrs.frozen
class Recipe:
    """What to make of each row. It is chosen for the items, and then serves the queries too.

    Attributes
    ----------
    form
        One of `FORMS`.
    columns
        The measured columns of the items' file.
    numeric, sets
        Those of a record's fields that are numbers, and those that are sets.
    split
        What separates a set's members; by default spaces and commas.
    missing
        Whether a vector may have gaps.
    """

    form: str
    columns: list[str]
    numeric: list[str] = attrs.Factory(list)
    sets: list[str] = attrs.Factory(list)
    split: str | None = None
    missing: bool = False

    def make(self, rows: Rows, names: Sequence[str], numbers: NumberReader) -> Any:
        """Return the items in columns `names` of `rows`, as a list or a 2-D array."""
        if self.form == "record":
            return self._records(rows, names, numbers)
        if self.form == "row":
            if not rows.named:
                rows, names = _spread(rows, self.columns), self.columns
            return list(zip(*(texts(rows, name) for name in names), strict=True))
        if self.form == "text":
            columns = [texts(rows, name) for name in names]
            if len(columns) == 1:
                return columns[0]
            return [" ".join(filter(None, parts)) for parts in zip(*columns, strict=True)]
        if self.form == "set":
            return self._sets(rows, names)
        if self.form == "bits":
            return _bits(rows, names)
        if self.form == "vector":
            return _vectors(rows, names, numbers, self.missing)
        if len(names) > 1:
            raise InvalidValueError(f"--as {self.form} takes one column, not {listed(names)}")
        if self.form == "number":
            return _numbers(rows, names, numbers, missing=False)[0].tolist()
        return rows.values(names[0]) if rows.from_json else json_values(rows, names[0])

    def _sets(self, rows: Rows, names: Sequence[str]) -> list[frozenset[str]]:
        def members(position: int, value: Any) -> list[Any]:
            if isinstance(value := _unwrapped(value), list):
                return value
            if isinstance(value, dict) or value is None:
                raise rows.bad_cell(
                    position, names[0], f"expected a list or text, not {_json(value)}"
                )
            text = spelled(value)
            return text.split(self.split) if self.split else text.replace(",", " ").split()

        if len(names) > 1:
            lists = list(zip(*map(rows.values, names), strict=True))
        else:
            lists = [tuple(members(*cell)) for cell in enumerate(rows.values(names[0]))]
        # Members are always text, so that 7 in a JSON list is the 7 typed in a query.
        return [frozenset(filter(None, map(spelled, row))) for row in lists]

    def _records(self, rows: Rows, names: Sequence[str], numbers: NumberReader) -> list[Any]:
        if not rows.named:
            rows, names = _spread(rows, self.columns), self.columns
        source = dict(zip(self.columns, names, strict=True))
        parsed = _numbers(rows, [source[field] for field in self.numeric], numbers, missing=True)
        fields: dict[str, list[Any]] = {
            field: [None if math.isnan(number) else number for number in column.tolist()]
            for field, column in zip(self.numeric, parsed, strict=True)
        }
        fields |= {field: self._sets(rows, [source[field]]) for field in self.sets}
        for field in source.keys() - fields.keys():
            fields[field] = [None if cell == "" else cell for cell in rows.values(source[field])]
        cells = zip(*(fields[field] for field in source), strict=True)
        return [dict(zip(source, row, strict=True)) for row in cells]


def measured_columns(rows: Rows, wanted: Sequence[str], besides: Sequence[str] = ()) -> list[str]:
    """Return the `wanted` columns as the file spells them; by default all but `besides`."""
    if wanted:
        return [rows.find(name) for name in wanted]
    # pandas and R write their row labels as a first column with no name.
    names = [name for name in rows.columns if name not in (f"{UNNAMED}1", *besides)]
    if not names:
        raise InvalidValueError(f"{rows.origin} has no column to measure")
    return names


def field_kinds(metric: Metric) -> dict[str, str]:
    """Return the kind of item that each column is, if the metric is a sum over named fields."""
    parts = metric.params.get("metrics")
    return {
        str(column): as_metric(part).kind
        for field, part in (parts.items() if isinstance(parts, dict) else ())
        for column in (field if isinstance(field, tuple) else [field])
    }


def recipe_for(
    metric: Metric, rows: Rows, names: list[str], form: str | None, split: str | None
) -> Recipe:
    """Return how to make items for `metric` of the columns `names`."""
    form = form or _form_for(metric, rows, names)
    if form != "record":
        return Recipe(form, names, split=split, missing=metric.label.startswith("nan_"))
    if not rows.named:
        raise InvalidValueError(f"records need a table or JSON objects; {rows.origin} is neither")
    kinds = field_kinds(metric)
    # A field keeps the spelling that the metric knows it by.
    fields = {name: name for name in names} | {rows.find(field): field for field in kinds}
    undeclared = [name for name in names if kinds.get(fields[name], "any") == "any"]
    numeric = [fields[name] for name in numeric_columns(rows, undeclared)]
    numeric += [field for field, kind in kinds.items() if kind == "vector"]
    sets = [field for field, kind in kinds.items() if kind == "set"]
    return Recipe(form, [fields[name] for name in names], numeric, sets, split)


def _form_for(metric: Metric, rows: Rows, names: Sequence[str]) -> str:
    """Return the form of item that suits the metric and these columns."""
    kind = metric.kind
    column = rows.columns[names[0]]
    is_array = isinstance(column, np.ndarray) and column.dtype.kind in "biuf"
    if kind == "set":
        return "bits" if len(names) > 1 or (is_array and column.dtype.kind == "b") else "set"
    if kind != "any":
        return {"string": "text"}.get(kind, kind)
    if len(names) > 1:
        if numeric_columns(rows, names) == list(names):
            return "vector"
        return "record" if metric.kernel is None else "row"  # Compiled code goes by position.
    first = rows.values(names[0], np.arange(1))[0]
    if is_array or (isinstance(first, list) and all(type(x) in (int, float) for x in first)):
        return "vector" if isinstance(first, list) else "number"
    return "text" if isinstance(first, str) else "json"


def numeric_columns(rows: Rows, names: Sequence[str]) -> list[str]:
    """Return the columns whose first cells are mostly numbers; any other cell in them is bad."""
    numeric = []
    for name in names:
        values = rows.values(name, np.arange(min(len(rows), 1000)))
        cells = [_json(v) if rows.from_json else spelled(v) for v in values]
        present = [text for text in cells if not re.match(MISSING, text)]
        # Phone numbers and addresses come in threes too, but all alike and with no fraction.
        has_codes = any(re.fullmatch(r"0\d+", text) for text in present) or all(
            re.fullmatch(r"\d{3}([ .]\d{3}){2,}", text) for text in present
        )
        if not has_codes and 2 * sum(bool(_QUANTITY.fullmatch(t)) for t in present) > len(present):
            numeric.append(name)
    return numeric


def _unwrapped(value: Any) -> Any:
    """Return the list or object that a text spells in JSON, as results show them; else `value`."""
    if isinstance(value, str) and value.startswith(("[", "{")):
        with contextlib.suppress(ValueError, RecursionError):
            return json.loads(value)
    return value


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)[:60]


def spelled(value: Any) -> str:
    """Return a cell as text, even if JSON gave it a type."""
    if isinstance(value, str):
        return clean(value)
    return "" if value is None else json.dumps(value, ensure_ascii=False)


def texts(rows: Rows, name: str) -> list[str]:
    """Return a column whose every cell must be text, or a number to be taken as text."""
    cells = rows.values(name)
    if set(map(type, cells)) != {str}:
        for position, value in enumerate(cells):
            if value is None or isinstance(value, list | dict):
                raise rows.bad_cell(position, name, f"expected text, not {_json(value)}")
            cells[position] = spelled(value)
    return cells


def _numbers(
    rows: Rows, names: Sequence[str], numbers: NumberReader, missing: bool
) -> list[np.ndarray]:
    columns = []
    for name in names:
        cells = rows.columns.get(name)
        if cells is None or isinstance(cells, np.ndarray):
            cells = arrow.from_texts(map(spelled, rows.values(name)))
        columns.append(Cells(cells, functools.partial(_bad_number, rows, name)))
    return numbers.read(columns, rows.separator, missing)


def _bad_number(rows: Rows, name: str, position: int, problem: str) -> InvalidValueError:
    if rows.named and not numeric_columns(rows, [name]):
        problem += f"; choose columns of numbers with --columns, from {listed(rows.columns)}"
    return rows.bad_cell(position, name, problem)


def _vectors(rows: Rows, names: Sequence[str], numbers: NumberReader, missing: bool) -> Any:
    name = names[0]
    column = rows.columns[name]
    if isinstance(column, np.ndarray) and column.dtype.kind in "biuf":
        return column[:, None] if column.ndim == 1 else column
    in_table = not isinstance(column, np.ndarray)
    if len(names) > 1 or (in_table and not re.search(r"[\[(\s]", clean(column[0].as_py()))):
        return np.stack(_numbers(rows, names, numbers, missing), axis=1)

    lists = list(map(_coordinates, rows.values(name)))
    ends = np.cumsum(list(map(len, lists)))
    cells = Cells(
        arrow.from_texts(spelled(value) for values in lists for value in values),
        lambda at, problem: rows.bad_cell(int(ends.searchsorted(at, "right")), name, problem),
    )
    flat = numbers.read([cells], rows.separator, missing)[0]
    if len(set(map(len, lists))) > 1:  # Time series may differ in length; the metric decides.
        return np.split(flat, ends[:-1])
    return flat.reshape(len(lists), len(lists[0]))


def _coordinates(value: Any) -> list[Any]:
    """Split ``1,2``, ``1 2``, ``[1, 2]`` or, with decimal commas, ``1,5;2,5`` and ``1,5 2,5``."""
    if not isinstance(value, str):
        return value if isinstance(value, list) else [value]
    text = re.sub(r"\s*,\s+|\s+,", ",", value.strip("[]() "))
    for separator in ";\t":
        if separator in text:
            return text.split(separator)
    return text.split() if " " in text else text.split(",")


def _bits(rows: Rows, names: Sequence[str]) -> np.ndarray:
    column = rows.columns[names[0]]
    if isinstance(column, np.ndarray) and column.dtype.kind == "b":
        return column
    if len(names) > 1:
        lists: list[Any] = list(zip(*map(rows.values, names), strict=True))
    else:
        values = rows.values(names[0])
        lists = [list(v) if isinstance(v, str) and v.isdigit() else _coordinates(v) for v in values]
    bits = np.empty((len(lists), len(lists[0])), dtype=bool)
    for position, row in enumerate(lists):
        flags = [_BITS.get(str(cell).lower()) for cell in row]
        if None in flags:
            at = flags.index(None)
            raise rows.bad_cell(
                position,
                names[min(at, len(names) - 1)],
                f"{_json(row[at])} is not 0 or 1; give --columns, or --as set if cells are members",
            )
        if len(flags) != bits.shape[1]:
            problem = f"{counted(len(flags), 'bit')}, but the rows above have {bits.shape[1]}"
            raise rows.bad_cell(position, names[0], problem)
        bits[position] = flags
    return bits


def _spread(rows: Rows, fields: Sequence[str]) -> Rows:
    """Give columns to records that are typed as their values in order, such as ``Ann,30``."""
    records = []
    for position, value in enumerate(map(_unwrapped, rows.values(WHOLE))):
        if isinstance(value, dict) and value.keys() >= set(fields):
            value = [value[field] for field in fields]
        elif isinstance(value, str):
            cells = csv.reader([value.replace("\n", " ")], skipinitialspace=True)
            value = next(cells)
        if not isinstance(value, list) or len(value) != len(fields):
            problem = f"expected {counted(len(fields), 'value')} with commas between"
            raise rows.bad_cell(position, WHOLE, f"{problem}, for {listed(fields)}")
        records.append(value)
    columns = map(objects, zip(*records, strict=True))
    return attrs.evolve(rows, columns=dict(zip(fields, columns, strict=True)))
