"""Tables of items that are not plain arrays: rows with named columns, and sparse rows."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Mapping
from typing import Any

import attrs
import numpy as np


class Row(np.ndarray):
    """A table's row: an array whose values can also be read as ``row["x"]`` or ``row.x``."""

    columns: tuple[Any, ...] = ()

    def __getitem__(self, which: Any) -> Any:
        if isinstance(which, str):
            if which not in self.columns:
                raise KeyError(which)
            which = self.columns.index(which)
        return np.asarray(self)[which]

    def __getattr__(self, name: str) -> Any:
        if name in self.columns:
            return self[name]
        raise AttributeError(name)

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else np.asarray(array)

    def __reduce__(self) -> Any:
        return named_row, (np.asarray(self), self.columns)

    def __copy__(self) -> Any:
        return named_row(np.array(self), self.columns)

    def __deepcopy__(self, memo: Any) -> Any:
        return named_row(copy.deepcopy(np.asarray(self), memo), self.columns)


def named_row(values: np.ndarray, columns: tuple[Any, ...]) -> Row:
    row = values.view(Row)
    row.columns = columns
    return row


@attrs.frozen(eq=False)
class Frame:
    """A 2-D array with column names, as a table's items are held. Its items are `Row`."""

    values: np.ndarray
    columns: tuple[Any, ...]
    categories: Mapping[Any, tuple[Any, ...] | None] = attrs.field(factory=dict)
    """The columns that the table typed as categories, each with its levels if they are ordered.

    Only a metric's ``fit`` can count on these.
    """

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, which: Any) -> Any:
        values = self.values[which]
        if values.ndim == 1:
            return named_row(values, self.columns)
        return Frame(values, self.columns, self.categories)

    def __iter__(self) -> Iterator[Row]:
        return (named_row(values, self.columns) for values in self.values)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.values, dtype, copy=copy)


@attrs.frozen(eq=False)
class SparseRows:
    """A SciPy CSR `matrix`, with sorted indices and no duplicates. Its items are 1 × d rows."""

    matrix: Any
    buffers: tuple[np.ndarray, ...] | None = None
    """Once rows are added: the longer arrays that its data, indices and indptr begin."""

    def __len__(self) -> int:
        return self.matrix.shape[0]

    def __getitem__(self, which: Any) -> Any:
        if isinstance(which, (int, np.integer)):
            return self.matrix[which : which + 1].copy()
        return SparseRows(self.matrix[which])

    def __iter__(self) -> Iterator[Any]:
        return (self[position] for position in range(len(self)))

    def __reduce__(self) -> Any:
        return SparseRows, (self.matrix,)
