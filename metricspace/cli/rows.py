"""The data rows of a file, held by column, with the line that each came from."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import attrs
import numpy as np
import pyarrow as pa

from metricspace import InvalidValueError
from metricspace.cli import arrow

# Arrow holds a table's cells, which are all text. NumPy holds lines, JSON values and arrays.
Column: TypeAlias = "pa.Array | np.ndarray"

# The name of the only column when each row is one value: a line, an array's row, a JSON list.
WHOLE = ""


@attrs.frozen(eq=False)
class Rows:
    """Some or all of a file's data rows.

    Attributes
    ----------
    origin
        What messages call the file.
    lines
        Where each row starts in it, counted in `unit`.
    columns
        The cells, by column name.
    separator
        What separated the cells of a table.
    from_json
        Whether the cells came with types of their own.
    """

    origin: str
    lines: np.ndarray
    columns: dict[str, Column]
    separator: str = ","
    unit: str = "line"
    from_json: bool = False

    def __len__(self) -> int:
        return len(self.lines)

    @property
    def named(self) -> bool:
        """Whether the rows have columns, rather than one value each."""
        return WHOLE not in self.columns

    def values(self, name: str, positions: np.ndarray | None = None) -> list[Any]:
        """Return a column's cells as Python values, with text cleaned; None if it is absent."""
        if name not in self.columns:
            return [None] * len(self if positions is None else positions)
        column = self.columns[name]
        if isinstance(column, np.ndarray):
            cells = (column if positions is None else column[positions]).tolist()
            return [clean(cell) if type(cell) is str else cell for cell in cells]
        column = column if positions is None else arrow.take(column, positions)
        is_ascii = arrow.text_buffers(column)[1].max(initial=0) < 0x80
        return list(map(str.strip if is_ascii else clean, column.to_pylist()))

    def find(self, wanted: str) -> str:
        """Return the column that a user means by `wanted`, whatever its case and spacing."""
        if not self.named:
            raise InvalidValueError(
                f"{self.origin} is read as one item a {self.unit}, so it has no column {wanted!r}"
            )
        if wanted in self.columns:
            return wanted
        matches = [name for name in self.columns if fold(name) == fold(wanted)]
        if len(matches) != 1:
            raise InvalidValueError(
                f"{self.origin} has {'more than one' if matches else 'no'} column {wanted!r}; "
                f"its columns are {listed(self.columns)}"
            )
        return matches[0]

    def without(self, names: Sequence[str]) -> Rows:
        """Return these rows without some columns."""
        columns = {name: cells for name, cells in self.columns.items() if name not in names}
        return attrs.evolve(self, columns=columns)

    def place(self, position: int, names: Sequence[str] = ()) -> str:
        """Return the file, line and columns of some cells, for a message."""
        place = f"{self.origin}, {self.unit} {self.lines[position]}".removeprefix(", ")
        if not names or not self.named:
            return place
        return f"{place}, column{'s' * (len(names) > 1)} {listed(names)}"

    def bad_cell(self, position: int, name: str, problem: str) -> InvalidValueError:
        """Return the error for one cell."""
        return InvalidValueError(f"{self.place(position, [name])}: {problem}")


def concatenate(blocks: Sequence[Rows]) -> Rows:
    """Join the blocks of one file. JSON rows get None for the keys that they lack."""
    blocks = [block for block in blocks if len(block)] or blocks[:1]
    if len(blocks) == 1:
        return blocks[0]
    columns = {}
    for name in dict.fromkeys(name for block in blocks for name in block.columns):
        parts = [b.columns[name] if name in b.columns else objects(b.values(name)) for b in blocks]
        join = np.concatenate if isinstance(parts[0], np.ndarray) else pa.concat_arrays
        columns[name] = join(parts)
    lines = np.concatenate([block.lines for block in blocks])
    return attrs.evolve(blocks[0], lines=lines, columns=columns)


def objects(values: Sequence[Any]) -> np.ndarray:
    """Return a column of Python values, keeping each list as one value."""
    return np.fromiter(values, dtype=object, count=len(values))


def clean(text: str) -> str:
    """Strip spaces, compose accents and make no-break spaces plain: look-alikes are equal."""
    if text.isascii():
        return text.strip()
    return unicodedata.normalize("NFC", text.strip().replace("\xa0", " ").replace("\u202f", " "))


def fold(name: str) -> str:
    """Return what the spellings of one column name have in common."""
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFKC", name).casefold())


def listed(names: Iterable[str], most: int = 12) -> str:
    """Return the first few names, quoted, for a message."""
    quoted = [repr(name[:40]) for name in names]
    return ", ".join(quoted[:most]) + (", ..." if len(quoted) > most else "")
