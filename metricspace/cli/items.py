"""How a file's rows become the items that a metric takes."""

from __future__ import annotations

import contextlib
import csv
import datetime
import json
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

import attrs
import numpy as np
import pyarrow as pa

import metricspace as ms
from metricspace.cli.numbers import MISSING, NumberReader
from metricspace.cli.rows import WHOLE, Rows, clean, is_text, listed, name_key, objects
from metricspace.cli.terminal import counted
from metricspace.folding import fold
from metricspace.writing import as_text

FORMS = (
    "text",
    "number",
    "date",
    "vector",
    "bits",
    "set",
    "record",
    "row",
    "hex",
    "integer",
    "json",
)

_BITS = {"0": False, "1": True, "0.0": False, "1.0": True, "false": False, "true": True}


@attrs.frozen
class Spelling:
    """How one file writes its numbers and dates, and the option that gives `date_format`."""

    numbers: NumberReader
    date_format: str | None = None
    option: str = "--date-format"

    def date(self, value: Any) -> Any:
        if not isinstance(value, str):
            return value
        if re.match(MISSING, value):
            return None
        with contextlib.suppress(ValueError):
            return datetime.datetime.strptime(value, self.date_format or "%Y/%m/%d")
        with contextlib.suppress(ValueError):
            return datetime.datetime.fromisoformat(value)
        if self.date_format:
            raise ValueError(f"{value[:40]!r} is not a date like {self.date_format}")
        advice = f"give its form, such as {self.option} %d/%m/%Y"
        raise ValueError(f"{value[:40]!r} is not a date like 2024-01-31; {advice}")


@attrs.frozen
class Recipe:
    """What to make of each row. It is chosen for the items, and then serves the queries too.

    Attributes
    ----------
    form
        One of `FORMS`.
    columns
        The measured columns of the items' file.
    numeric, sets, texts, dates, truths
        Those of a record's fields that are read as such. Any other is taken as it is.
    split
        What separates a set's members; by default spaces and commas.
    missing
        Whether a vector may have gaps.
    fold
        Whether text loses its case, accents and repeated spaces.
    dicts
        Whether a record is a dict, as a user's function expects, and not a table's row.
    """

    form: str
    columns: list[str]
    numeric: list[str] = attrs.Factory(list)
    sets: list[str] = attrs.Factory(list)
    texts: list[str] = attrs.Factory(list)
    dates: list[str] = attrs.Factory(list)
    truths: list[str] = attrs.Factory(list)
    split: str | None = None
    missing: bool = False
    fold: bool = False
    dicts: bool = True

    def blanks(self, rows: Rows, names: Sequence[str]) -> np.ndarray:
        """Return which rows have nothing to measure. Among numbers that is a mistake instead."""
        can_be = self.form not in ("number", "vector", "bits") and (rows.named or rows.typed)
        return rows.blank(*names) if can_be else np.zeros(len(rows), bool)

    def make(self, rows: Rows, names: Sequence[str], spelling: Spelling) -> Any:
        """Return the items in columns `names` of `rows`, or raise `BadRows`."""
        if not rows.named and self._wants_columns(rows):
            rows, names = _spread(rows, self.columns), self.columns
        match self.form:
            case "record":
                table = self.table(rows, names, spelling)
                if not self.dicts:
                    return table.rows(fields=True)
                cells = zip(*(table[field].tolist() for field in self.columns), strict=True)
                return [dict(zip(self.columns, row, strict=True)) for row in cells]
            case "text" if len(names) == 1:
                return self._texts(rows, names[0])
            case "text" | "row":
                parts = zip(*(self._texts(rows, name) for name in names), strict=True)
                return [" ".join(filter(None, p)) if self.form == "text" else p for p in parts]
            case "set":
                return self._sets(rows, names)
            case "bits":
                return self._named(_bits(rows, names), names)
            case "vector":
                return self._named(_vectors(rows, names, spelling.numbers, self.missing), names)
            case "hex" | "integer":
                return self._hashes(rows, names)
        if len(names) > 1:
            raise ms.InvalidValueError(f"--as {self.form} takes one column, not {listed(names)}")
        if self.form == "date":
            return _each(rows, names[0], spelling.date)
        if self.form == "number":
            return spelling.numbers.read(rows, names, missing=False)[0].tolist()
        return rows.values(names[0]) if rows.typed else _each(rows, names[0], _json_value)

    def table(self, rows: Rows, names: Sequence[str], spelling: Spelling) -> ms.Table:
        """Return the fields of records, each as the type that it is measured as."""
        source = dict(zip(self.columns, names, strict=True))
        numbers = spelling.numbers.read(rows, [source[field] for field in self.numeric], True)
        fields: dict[str, Any] = dict(zip(self.numeric, numbers, strict=True))
        fields |= {field: self._sets(rows, [source[field]]) for field in self.sets}
        fields |= {field: _each(rows, source[field], spelling.date) for field in self.dates}
        fields |= {field: _each(rows, source[field], _truth) for field in self.truths}
        for field in source.keys() - fields.keys():
            cells = rows.columns.get(name := source[field])
            if field in self.texts:
                fields[field] = [text or None for text in self._texts(rows, name)]
            elif isinstance(cells, pa.Array) and not is_text(cells) and not self.fold:
                fields[field] = cells
            else:
                values = rows.values(name)
                fields[field] = [self._folded(v) or None if type(v) is str else v for v in values]
        return ms.as_table({field: fields[field] for field in self.columns})

    def _wants_columns(self, rows: Rows) -> bool:
        """Tell whether rows of one value each spell several columns, as typed queries may."""
        if self.form in ("vector", "bits") and len(self.columns) > 1:
            return any(type(v) is str and re.match("{|.*=", v) for v in rows.columns[WHOLE])
        return self.form in ("record", "row")

    def _named(self, array: Any, names: Sequence[str]) -> Any:
        """Give an array the items' column names, if each of its columns came from one."""
        has_names = all([*names, *self.columns]) and len(names) == len(self.columns) > 1
        return ms.Frame(array, tuple(self.columns)) if has_names else array

    def _folded(self, text: str) -> str:
        return fold(text) if self.fold else text

    def _texts(self, rows: Rows, name: str) -> list[str]:
        return list(map(fold, texts(rows, name))) if self.fold else texts(rows, name)

    def _sets(self, rows: Rows, names: Sequence[str]) -> list[frozenset[str]]:
        def members(value: Any) -> Iterable[Any]:
            if isinstance(value := _unwrapped(value), list | np.ndarray):
                return value
            text = _text(value)
            return text.split(self.split) if self.split else text.replace(",", " ").split()

        one = len(names) == 1
        lists = (
            _each(rows, names[0], members) if one else zip(*map(rows.values, names), strict=True)
        )
        # Members are always text, so that 7 in a JSON list is the 7 typed in a query.
        return [frozenset(self._folded(clean(as_text(m))) for m in row) - {""} for row in lists]

    def _hashes(self, rows: Rows, names: Sequence[str]) -> Any:
        def read(value: Any) -> Any:
            if not isinstance(value := _unwrapped(value), str):
                return value
            if self.form == "hex" or value.lower().startswith("0x"):
                return value
            if not re.fullmatch(r"-?\d{1,4000}", value):
                raise ValueError(f"{value[:40]!r} is not a whole number; write hex digits after 0x")
            return int(value)

        if is_array(column := rows.columns[names[0]]):
            return column
        columns = [_each(rows, name, read) for name in names]
        return list(zip(*columns, strict=True)) if columns[1:] else columns[0]


def is_array(cells: Any) -> bool:
    """Tell whether a column is the numbers of a .npy file."""
    return isinstance(cells, np.ndarray) and cells.dtype.kind in "biuf"


def texts(rows: Rows, name: str) -> list[str]:
    """Return a column whose every cell must be text, or a value to be taken as text."""
    cells = rows.values(name)
    return cells if set(map(type, cells)) == {str} else _each(rows, name, _text)


def _each(rows: Rows, name: str, read: Callable[[Any], Any]) -> list[Any]:
    """Read each cell of a column, and refuse together all that raise `ValueError`."""
    values, problems = rows.values(name), []
    for position, value in enumerate(values):
        try:
            values[position] = read(value)
        except ValueError as error:
            problems.append((position, str(error)))
    rows.refuse(name, problems)
    return values


def _text(value: Any) -> str:
    if isinstance(value, list | dict | np.ndarray):
        raise ValueError(f"expected text, not {as_text(value)[:60]}")
    return as_text(value)


def _truth(value: Any) -> bool | None:
    if (text := as_text(value).lower()) and text not in _BITS:
        raise ValueError(f"{text[:40]!r} is not true or false")
    return _BITS.get(text)


def _json_value(value: Any) -> Any:
    try:
        return json.loads(as_text(value))
    except (ValueError, RecursionError) as error:
        cause = getattr(error, "msg", "too large or deep")
        raise ValueError(f"expected one whole JSON value: {cause}") from None


def _unwrapped(value: Any) -> Any:
    """Return the list or object that a text spells in JSON, as results show them; else `value`."""
    if isinstance(value, str) and value.startswith(("[", "{")):
        with contextlib.suppress(ValueError):
            return _json_value(value)
    return value


def _vectors(rows: Rows, names: Sequence[str], numbers: NumberReader, missing: bool) -> Any:
    column = rows.columns[name := names[0]]
    if is_array(column):
        return column[:, None] if column.ndim == 1 else column
    first = rows.values(name, np.arange(1))[0]
    holds_vectors = not is_text(column) or re.search(r"[\[(\s]", first or "")
    if len(names) > 1 or not holds_vectors:
        columns = numbers.read(rows, names, missing)
        return ms.as_table(dict(enumerate(columns))).rows().values
    if isinstance(first, np.ndarray) and not rows.blank(name).any():
        lengths, flat = column.value_lengths().to_numpy(), column.flatten().to_numpy(False)
    else:
        lists = list(map(_coordinates, rows.values(name)))
        lengths = np.array(list(map(len, lists)))
        cells = {name: objects([value for values in lists for value in values])}
        each = attrs.evolve(rows, lines=np.repeat(rows.lines, lengths), columns=cells)
        flat = numbers.read(each, names, missing)[0]
    if np.ptp(lengths):  # Time series may differ in length; the metric decides.
        return np.split(flat, np.cumsum(lengths)[:-1])
    return flat.reshape(len(rows), lengths[0])


def _coordinates(value: Any) -> list[Any]:
    """Split ``1,2``, ``1 2``, ``[1, 2]`` or, with decimal commas, ``1,5;2,5`` and ``1,5 2,5``."""
    if not isinstance(value, str):
        return list(value) if isinstance(value, list | np.ndarray) else [value]
    text = re.sub(r"\s*,\s+|\s+,", ",", value.strip("[]() "))
    for separator in ";\t":
        if separator in text:
            return text.split(separator)
    return text.split() if " " in text else text.split(",")


def _bits(rows: Rows, names: Sequence[str]) -> np.ndarray:
    def bit(cell: Any) -> bool:
        if (flag := _BITS.get(str(cell).lower())) is None:
            advice = "give --columns, or --as set if cells are members"
            raise ValueError(f"{as_text(cell)[:40]!r} is not 0 or 1; {advice}")
        return flag

    def bits(value: Any) -> list[bool]:
        return list(
            map(bit, value if type(value) is str and value.isdigit() else _coordinates(value))
        )

    if is_array(column := rows.columns[names[0]]) and column.dtype == bool:
        return column
    if len(names) > 1:
        return np.stack([_each(rows, name, bit) for name in names], axis=1)
    lists = _each(rows, names[0], bits)
    problem = f"but the first row has {len(lists[0])}"
    uneven = [(at, len(row)) for at, row in enumerate(lists) if len(row) != len(lists[0])]
    rows.refuse(names[0], [(at, f"{counted(size, 'bit')}, {problem}") for at, size in uneven])
    return np.array(lists, bool)


def counterparts(names: Collection[str], columns: Sequence[str]) -> list[str]:
    """Return which of `names` stands for each of the items' `columns`; none if one is lacking."""
    by_key = {name_key(name): name for name in names}
    if len(columns) == 2 and (ours := ms.lat_lon(columns)) and (theirs := ms.lat_lon(names)):
        by_key = {name_key(str(a)): str(b) for a, b in zip(ours, theirs, strict=True)} | by_key
    found = [column if column in names else by_key.get(name_key(column)) for column in columns]
    return [] if None in found else list(filter(None, found))


def _spread(rows: Rows, fields: Sequence[str]) -> Rows:
    """Give columns to records typed as ``Ann,30``, ``age=30,name=Ann`` or a JSON object."""

    def values(value: Any) -> list[Any]:
        if isinstance(value := _unwrapped(value), str):
            value = next(csv.reader([re.sub("[\r\n]", " ", value)], skipinitialspace=True), [])
            named = dict(cell.split("=", 1) for cell in value if "=" in cell)
            value = named if len(named) == len(value) and counterparts(named, fields) else value
        if isinstance(value, dict):
            value = [value[name] for name in counterparts(value, fields)]
        if not isinstance(value, list) or len(value) != len(fields):
            expected = f"expected {counted(len(fields), 'value')} with commas between"
            raise ValueError(f"{expected}, for {listed(fields)}")
        return value

    columns = map(objects, zip(*_each(rows, WHOLE, values), strict=True))
    return attrs.evolve(rows, columns=dict(zip(fields, columns, strict=True)))
