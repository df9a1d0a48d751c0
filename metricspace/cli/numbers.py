"""Cells as numbers, with a decimal point or a decimal comma."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Sequence

import attrs
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from metricspace.cli import arrow

MISSING = r"(?i)^(|na|n/a|#n/a|nan|null|none)$"
_NUMBER = r"(?i)^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan|inf|infinity)$"
GROUPERS = " \xa0\u2009\u202f'’"
_OTHER_MARK = {".": ",", ",": "."}
_MAYBE_THOUSANDS = r"^[\s\pZ]*[-+−]?[1-9]\d{0,2}[.,]\d{3}[\s\pZ]*$"


@attrs.frozen
class Cells:
    """Texts to read as numbers, and how to make the error for the one at a position."""

    texts: pa.Array
    error: Callable[[int, str], Exception]

    def refuse(self, positions: np.ndarray, problem: str) -> None:
        """Raise for the first of `positions`, if there is one."""
        if len(positions):
            text = self.texts[int(positions[0])].as_py().strip()
            raise self.error(
                int(positions[0]), f"{repr(text[:40]) if text else 'the empty cell'} {problem}"
            )

    def checked(self, numbers: pa.Array, missing: bool) -> np.ndarray:
        """Return the cells' `numbers`, which must be finite or, with `missing`, NaN."""
        values = arrow.to_numpy(numbers)
        self.refuse(np.flatnonzero(np.isinf(values)), "is not a finite number")
        if not missing:
            self.refuse(np.flatnonzero(np.isnan(values)), "is not a number")
        return values

    def holding(self, mark: str) -> np.ndarray:
        """Return the positions of the cells that hold `mark`."""
        if not self.holds(mark):
            return np.arange(0)
        return arrow.where(pc.match_substring(self.texts, mark))

    def holds(self, mark: str) -> bool:
        """Tell whether any cell holds `mark`."""
        offsets, text = arrow.text_buffers(self.texts)
        return re.search(re.escape(mark.encode()), text[offsets[0] :].data) is not None

    def prove(self, mark: str) -> bool:
        """Tell whether any cell can be read only with the other mark between its thousands."""
        other = _OTHER_MARK[mark]
        if not self.holds(other):
            return False
        group = rf"[{other}]\d{{3}}"
        proof = rf"^\s*[-+−]?[1-9]\d{{0,2}}({group})+({group}|[{mark}]\d+)\s*$"
        return bool(pc.match_substring_regex(self.texts, proof).true_count)


@attrs.define
class NumberReader:
    """Reads the numbers of one file, all with the same decimal mark.

    Attributes
    ----------
    mark
        The decimal mark. If the user gave none, the first numbers that have one settle it.
    option
        The option that gives it.
    certain
        Whether the user gave the mark, or a number such as ``1,234.5`` has proved it. Only then
        is the other mark taken to separate thousands.
    """

    mark: str | None = None
    option: str = "--decimal"
    certain: bool = attrs.Factory(lambda self: self.mark is not None, takes_self=True)

    def read(self, columns: Sequence[Cells], separator: str, missing: bool) -> list[np.ndarray]:
        """Return each column as float64; with `missing`, an empty cell or ``NA`` is NaN."""
        if separator != ";" and self.mark != ",":
            with contextlib.suppress(pa.ArrowInvalid):
                return self._read_plain(columns, missing)
        if not self.certain:
            proved = [m for m in self.mark or ".," if any(cells.prove(m) for cells in columns)]
            if proved:
                self.mark, self.certain = proved[0], True
            elif self.mark is None:
                self.mark = self._mark_of(columns, *(",." if separator == ";" else ".,"))
        return [self._read(cells, missing) for cells in columns]

    def _read_plain(self, columns: Sequence[Cells], missing: bool) -> list[np.ndarray]:
        """Read numbers that are all spelled as programs write them, or raise `ArrowInvalid`."""
        numbers = [cells.texts.cast(pa.float64()) for cells in columns]
        if self.mark is None and any(cells.holds(".") for cells in columns):
            self.mark = "."
        return [cells.checked(n, missing) for cells, n in zip(columns, numbers, strict=True)]

    def _mark_of(self, columns: Sequence[Cells], usual: str, other: str) -> str | None:
        if any(cells.holds(usual) for cells in columns):
            return usual
        marked = [(cells, cells.holding(other)) for cells in columns]
        for cells, positions in marked:
            unclear = pc.match_substring_regex(arrow.take(cells.texts, positions), _MAYBE_THOUSANDS)
            if unclear.false_count:
                return other
        for cells, positions in marked:
            cells.refuse(
                positions,
                f"could be a fraction or thousands; give {self.option} {other} for a fraction, "
                f"or {self.option} {usual} for thousands",
            )
        return None

    def _read(self, cells: Cells, missing: bool) -> np.ndarray:
        mark = self.mark or "."
        other, texts = _OTHER_MARK[mark], cells.texts
        if cells.holds(other):
            texts = self._ungrouped(texts, mark)
            advice = f"; give {self.option} {mark} if {other!r} separates thousands"
            misfits = arrow.where(pc.match_substring_regex(texts, rf"^[^\pL]*[{other}][^\pL]*$"))
            problem = f"does not fit the decimal mark {mark!r}"
            cells.refuse(misfits, problem + advice * (not self.certain))
            cells.refuse(arrow.where(pc.match_substring(texts, other)), "is not a number")
        if mark == ",":
            texts = pc.replace_substring(texts, ",", ".")
        try:
            numbers = texts.cast(pa.float64())
        except pa.ArrowInvalid:  # Arrow does not say which cell, and knows only plain spellings.
            texts = pc.replace_substring(self._ungrouped(texts, "."), "−", "-")
            texts = pc.replace_substring_regex(texts, MISSING, "nan")
            bad = arrow.where(pc.invert(pc.match_substring_regex(texts, _NUMBER)))
            cells.refuse(bad, "is not a number")
            numbers = texts.cast(pa.float64())
        return cells.checked(numbers, missing)

    def _ungrouped(self, texts: pa.Array, mark: str) -> pa.Array:
        """Trim the texts, and take the separators out of those that are in groups of three."""
        grouper = f"[{GROUPERS}{_OTHER_MARK[mark] * self.certain}]"
        texts = pc.utf8_trim_whitespace(texts)
        grouped = rf"^[-+−]?[1-9]\d{{0,2}}({grouper}\d{{3}})+([{mark}]\d*)?$"
        joined = pc.replace_substring_regex(texts, grouper, "")
        return pc.if_else(pc.match_substring_regex(texts, grouped), joined, texts)
