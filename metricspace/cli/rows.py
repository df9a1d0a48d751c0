"""The data rows of a file, held by column, with the line that each came from."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

import attrs
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

import metricspace as ms

TEXT = pa.large_string()
# The name of the only column when each row is one value: a line, an array's row, a JSON list.
WHOLE = ""


class BadRows(ms.InvalidValueError):
    """Rows that cannot be used, with a message for each line. The first is the error's own."""

    def __init__(self, messages: dict[int, str]) -> None:
        super().__init__(messages[min(messages)])
        self.messages = messages


@attrs.frozen(eq=False)
class Rows:
    """Some or all of the data rows of the file `origin`, which start at `lines`, counted in `unit`.

    A column is an Arrow array, or a NumPy array if its cells may be of any type. A `typed` file
    tells text from numbers. A row in `faults` could not be read, and its cells are null.
    """

    origin: str
    lines: np.ndarray
    columns: dict[str, Any]
    separator: str = ","
    unit: str = "line"
    typed: bool = False
    faults: dict[int, str] = attrs.Factory(dict)

    def __len__(self) -> int:
        return len(self.lines)

    @property
    def named(self) -> bool:
        return WHOLE not in self.columns

    def values(self, name: str, positions: np.ndarray | None = None) -> list[Any]:
        """Return a column's cells as Python values, with text cleaned; None if it is absent."""
        if (cells := self.columns.get(name)) is None:
            return [None] * len(self if positions is None else positions)
        cells = cells if positions is None else taken(cells, positions)
        if isinstance(cells, pa.Array) and not is_text(cells):
            values = ms.as_table({name: cells})[name].tolist()
        else:
            values = cells.tolist()
        if is_text(cells) and not cells.null_count and "".join(values).isascii():
            return list(map(str.strip, values))
        return [clean(value) if type(value) is str else value for value in values]

    def cells(self, name: str, positions: np.ndarray) -> Any:
        """Return cells to be written: as `values` does, unless the file gave the column a type."""
        is_typed = isinstance(cells := self.columns.get(name), pa.Array) and not is_text(cells)
        return taken(cells, positions) if is_typed else self.values(name, positions)

    def blank(self, *names: str) -> np.ndarray:
        """Return which rows hold nothing but spaces in these columns."""
        blank = np.ones(len(self), bool)
        for name in names:
            if not blank.any():
                break
            if is_text(cells := self.columns.get(name)):
                spaces = pc.or_(pc.equal(pc.binary_length(cells), 0), pc.utf8_is_space(cells))
                blank &= spaces.fill_null(True).to_numpy(zero_copy_only=False)
            else:
                blank &= [v is None or (type(v) is str and not v) for v in self.values(name)]
        return blank

    def find(self, wanted: str) -> str:
        """Return the column that a user means by `wanted`, whatever its case and spacing."""
        alike = [name for name in self.columns if name_key(name) == name_key(wanted)]
        if wanted in alike or len(alike) == 1:
            return wanted if wanted in alike else alike[0]
        has = f"its columns are {listed(self.columns)}" if self.named else "each row is one item"
        count = "more than one" if alike else "no"
        raise ms.InvalidValueError(f"{self.origin} has {count} column {wanted!r}; {has}")

    def take(self, positions: np.ndarray) -> Rows:
        columns = {name: taken(cells, positions) for name, cells in self.columns.items()}
        return attrs.evolve(self, lines=self.lines[positions], columns=columns, faults={})

    def place(self, position: int, name: str = WHOLE) -> str:
        """Return the file, line and column of a cell, for a message."""
        place = f"{self.origin}, {self.unit} {self.lines[position]}".removeprefix(", ")
        return f"{place}, column {listed([name])}" if name else place

    def refuse(self, name: str, problems: Iterable[tuple[int, str]]) -> None:
        """Raise `BadRows` if there is a problem at any position in a column."""
        if said := {int(self.lines[at]): f"{self.place(at, name)}: {why}" for at, why in problems}:
            raise BadRows(said)


def concatenate(blocks: Sequence[Rows]) -> Rows:
    """Join the blocks of one file. JSON rows get None for the keys that they lack."""
    columns = {}
    for name in dict.fromkeys(name for block in blocks for name in block.columns):
        parts = [b.columns[name] if name in b.columns else objects(b.values(name)) for b in blocks]
        join = np.concatenate if isinstance(parts[0], np.ndarray) else pa.concat_arrays
        columns[name] = join(parts) if parts[1:] else parts[0]
    lines = np.concatenate([block.lines for block in blocks])
    faults = {line: fault for block in blocks for line, fault in block.faults.items()}
    return attrs.evolve(blocks[0], lines=lines, columns=columns, faults=faults)


def taken(cells: Any, positions: np.ndarray) -> Any:
    return cells[positions] if isinstance(cells, np.ndarray) else cells.take(positions)


def is_text(cells: Any) -> bool:
    return isinstance(cells, pa.Array) and cells.type == TEXT


def objects(values: Sequence[Any]) -> np.ndarray:
    """Return a column of Python values, keeping each list as one value."""
    return np.fromiter(values, dtype=object, count=len(values))


def clean(text: str) -> str:
    """Strip spaces, compose accents and make no-break spaces plain: look-alikes are equal."""
    if text.isascii():
        return text.strip()
    return unicodedata.normalize("NFC", text.strip().replace("\xa0", " ").replace("\u202f", " "))


def name_key(name: str) -> str:
    """Return what the spellings of one column name have in common."""
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFKC", name).casefold())


def listed(names: Iterable[str], most: int = 12) -> str:
    """Return the first few names, quoted, for a message."""
    quoted = [repr(name[:40]) for name in names]
    return ", ".join(quoted[:most]) + (", ..." if len(quoted) > most else "")
