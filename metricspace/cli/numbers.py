"""Cells as numbers, with a decimal point or a decimal comma."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

import metricspace as ms
from metricspace.cli.rows import TEXT, Rows, is_text, objects
from metricspace.writing import as_text

MISSING = r"(?i)^(|na|n/a|#n/a|nan|null|none)$"
_GROUPERS = " \xa0\u2009\u202f'’"
_OTHER_MARK = {".": ",", ",": "."}


def number_pattern(mark: str = ".,", thousands: str = ".,") -> str:
    """Return the pattern of a number with this decimal mark, and these marks between thousands."""
    whole = rf"[0-9]+|[1-9][0-9]{{0,2}}([{_GROUPERS}{thousands}][0-9]{{3}})+"
    return rf"^[-+−]?(({whole})([{mark}][0-9]*)?|[{mark}][0-9]+)([eE][-+]?[0-9]+)?$"


def fitting(texts: pa.Array, pattern: str) -> np.ndarray:
    """Return which texts match a pattern."""
    return pc.match_substring_regex(texts, pattern).to_numpy(zero_copy_only=False)


@attrs.define
class NumberReader:
    """Reads one file's numbers, all with the decimal `mark` that `option` or the first ones give.

    The other mark separates thousands only once the user or a number like ``1,234.5`` makes the
    decimal mark `certain`.
    """

    mark: str | None = None
    option: str = "--decimal"
    certain: bool = attrs.Factory(lambda self: self.mark is not None, takes_self=True)

    def read(self, rows: Rows, names: Sequence[str], missing: bool) -> list[np.ndarray]:
        """Return each column's numbers; with `missing`, an empty cell or ``NA`` is NaN or None."""
        cells = {name: _numbers_or_texts(rows, name) for name in names}
        texts = {name: column for name, column in cells.items() if is_text(column)}
        for first in (1000, len(rows)):
            if texts and self.mark is None:
                self._settle(rows, {name: column[:first] for name, column in texts.items()})
        try:
            cells |= {name: self._cast(rows, name, column) for name, column in texts.items()}
        except pa.ArrowInvalid:  # Arrow knows only plain spellings, and does not say which cell.
            self._settle(rows, texts)
            cells |= {n: self._cast(rows, n, self._plain(rows, n, t)) for n, t in texts.items()}
        for name, numbers in cells.items():
            reals = numbers.astype(float, copy=False)
            _refuse(rows, name, np.isinf(reals), "is not a finite number")
            _refuse(rows, name, np.isnan(reals) & (not missing), "is not a number")
        return [cells[name] for name in names]

    def _settle(self, rows: Rows, texts: dict[str, pa.Array]) -> None:
        """Learn what these cells show of the decimal mark."""
        usual, other = ",." if rows.separator == ";" else ".,"
        every = pa.concat_arrays(list(texts.values()))
        marked = every.filter(fitting(every, "[.,]"))
        bare = {mark: fitting(marked, number_pattern(mark, "")) for mark in ".,"}
        grouped = {mark: fitting(marked, number_pattern(mark, _OTHER_MARK[mark])) for mark in ".,"}
        for mark in self.mark or ".,":
            if (grouped[mark] & ~bare["."] & ~bare[","]).any():
                self.mark, self.certain = mark, True
        if self.mark is None and (bare[usual] | bare[other] & ~grouped[usual]).any():
            self.mark = usual if bare[usual].any() else other
        if self.mark is None and bare[other].any() and len(every) == len(rows) * len(texts):
            cell = marked[int(bare[other].argmax())]
            column, position = divmod(every.index(cell).as_py(), len(rows))
            raise ms.InvalidValueError(
                f"{rows.place(position, list(texts)[column])}: {cell.as_py()!r} could be a "
                f"fraction or thousands; give {self.option} {other} for a fraction, else {usual}"
            )

    def _plain(self, rows: Rows, name: str, texts: pa.Array) -> pa.Array:
        """Return the texts with nothing between thousands, or refuse those that are no numbers."""
        mark = self.mark or "."
        other, gaps = _OTHER_MARK[mark], fitting(texts, MISSING)
        if (bad := ~gaps & ~fitting(texts, number_pattern(mark, other * self.certain))).any():
            advice = f"; give {self.option} {mark} if {other!r} separates thousands"
            problem = f"does not fit the decimal mark {mark!r}" + advice * (not self.certain)
            _refuse(rows, name, bad & ~fitting(texts, number_pattern()), "is not a number")
            _refuse(rows, name, bad, problem)
        texts = pc.replace_substring_regex(texts, f"[{_GROUPERS}{other}]", "")
        return pc.if_else(gaps, "nan", pc.replace_substring(texts, "−", "-"))

    def _cast(self, rows: Rows, name: str, texts: pa.Array) -> np.ndarray:
        """Return floats, or Python's integers if a float would round one of them."""
        if self.mark == ",":
            _, starts, text = texts.buffers()
            swapped = pa.py_buffer(bytes(text).translate(bytes.maketrans(b".,", b",.")))
            texts = pa.Array.from_buffers(
                TEXT, len(texts), [None, starts, swapped], 0, texts.offset
            )
        reals = texts.cast(pa.float64()).to_numpy()
        large = np.flatnonzero((reals >= 2**53) | (reals <= -(2**53)))
        large = large[np.isfinite(reals[large])]
        if not len(whole := large[fitting(texts.take(large), r"^[-+]?\d+(\.0*)?$")]):
            return reals
        exact = objects([int(x) if x.is_integer() else x for x in reals.tolist()])
        exact[whole] = [int(text.partition(".")[0]) for text in texts.take(whole).to_pylist()]
        return exact


def _numbers_or_texts(rows: Rows, name: str) -> Any:
    """Return a column that the file typed as numbers, or else its cells as trimmed text."""
    cells: Any = rows.columns.get(name)
    if not is_text(cells):
        cells = cells if isinstance(cells, pa.Array) else rows.values(name)
        column = ms.as_table({name: cells})[name]
        if column.kind in ("integer", "real") and column.values.dtype != object:
            if (abs(reals := column.values.astype(float)) < 2**53).all():
                return reals
            return column.values
        cells = pa.array(map(_spelled, column.tolist()), TEXT)
    return pc.utf8_trim_whitespace(cells.fill_null("") if cells.null_count else cells)


def _spelled(value: Any) -> bytes:
    if isinstance(value, float) and np.isfinite(value):  # With no mark, for either may be in use.
        digits, _, power = f"{value:.16e}".replace(".", "").partition("e")
        value = f"{digits}e{int(power) - 16}"
    return as_text(value).encode(errors="replace")


def _refuse(rows: Rows, name: str, bad: np.ndarray, problem: str) -> None:
    if len(positions := np.flatnonzero(bad)):
        texts = [as_text(value)[:40] for value in rows.values(name, positions)]
        problems = [f"{repr(text) if text else 'the empty cell'} {problem}" for text in texts]
        rows.refuse(name, zip(positions, problems, strict=True))
