"""Cells as numbers, with a decimal point or a decimal comma."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence

import attrs
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from metricspace.cli import arrow

MISSING = r"(?i)^(|na|n/a|#n/a|nan|null|none)$"
_NUMBER = r"(?i)^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan|inf|infinity)$"
_GROUPED = r"[-+]?\d+([\s.,'’]\d{3})+([.,]\d*)?"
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

    def holding(self, mark: str) -> np.ndarray:
        """Return the positions of the cells that hold `mark`."""
        if not self.holds(mark):
            return np.arange(0)
        return arrow.where(pc.match_substring(self.texts, mark))

    def holds(self, mark: str) -> bool:
        """Tell whether any cell holds `mark`."""
        offsets, text = arrow.text_buffers(self.texts)
        return re.search(re.escape(mark.encode()), text[offsets[0] :].data) is not None


@attrs.define
class NumberReader:
    """Reads the numbers of one file, all with the same decimal mark.

    Attributes
    ----------
    mark
        The decimal mark. If the user gave none, the first numbers that have one settle it.
    option
        The option that gives it.
    """

    mark: str | None = None
    option: str = "--decimal"

    def read(self, columns: Sequence[Cells], separator: str, missing: bool) -> list[np.ndarray]:
        """Return each column as float64; with `missing`, an empty cell or ``NA`` is NaN."""
        if self.mark is None:
            self.mark = self._mark_of(columns, *(",." if separator == ";" else ".,"))
        return [self._read(cells, missing) for cells in columns]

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
                "or remove the thousands separators",
            )
        return None

    def _read(self, cells: Cells, missing: bool) -> np.ndarray:
        texts = cells.texts
        wrong_mark = f"does not fit the decimal mark {self.mark!r}; remove thousands separators"
        if self.mark == ",":
            cells.refuse(cells.holding("."), f"{wrong_mark}, or give {self.option} .")
            texts = pc.replace_substring(texts, ",", ".")
        try:
            numbers = texts.cast(pa.float64())
        except pa.ArrowInvalid:  # Arrow does not say which cell, and knows only plain spellings.
            texts = pc.replace_substring(pc.utf8_trim_whitespace(texts), "−", "-")
            texts = pc.replace_substring_regex(texts, MISSING, "nan")
            bad = arrow.where(pc.invert(pc.match_substring_regex(texts, _NUMBER)))
            if len(bad) and re.fullmatch(_GROUPED, texts[int(bad[0])].as_py()):
                cells.refuse(bad, "is not a plain number; remove thousands separators")
            cells.refuse(bad, "is not a number")
            numbers = texts.cast(pa.float64())
        values = arrow.to_numpy(numbers)
        cells.refuse(np.flatnonzero(np.isinf(values)), "is not a finite number")
        if not missing:
            cells.refuse(np.flatnonzero(np.isnan(values)), "is not a number")
        return values
