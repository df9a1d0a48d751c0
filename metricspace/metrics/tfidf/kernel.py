"""Packs texts as bags of weighted terms, and measures them.

Rows are as `metricspace.views.Terms` describes; their second value counts the numerals. Weights are
whole numbers, so sums are exact in any order, and equal texts are at exactly 0.
"""

from __future__ import annotations

import datetime
import itertools
import math
import numbers
import uuid
from collections.abc import Hashable, Mapping
from decimal import Decimal
from typing import Any

import numpy as np

import metricspace as ms
from metricspace import costs
from metricspace.folding import fold
from metricspace.kernels import compiled, prefetch
from metricspace.metrics.tfidf.grams import FIRST_HASHED, TERMS_A_CHARACTER, cut, kinds_of
from metricspace.views import Terms, code_points, declare
from metricspace.views.terms import (
    HEADER,
    HEAVIEST,
    count_terms,
    first_slot,
    hash_terms,
    slot_of,
    table_size,
)

_NUMERALS_CLASH = 0.8
"""What is left of the likeness of two texts when each has a numeral that the other lacks."""
_RARITY_UNIT = 1024


@compiled
def _focus(query: np.ndarray, constants: np.ndarray) -> np.ndarray:
    """Return a hash table of the query's terms."""
    table = np.zeros(table_size(2 * len(query)), np.int64)
    hash_terms(table, query[HEADER:])
    return table


@compiled(allocates=False)
def _distance(query: np.ndarray, item: np.ndarray, table: np.ndarray, limit: float) -> float:
    product = numerals = 0
    for term in item[HEADER:]:
        weight = table[slot_of(table, term)] & HEAVIEST
        product += weight * (term & HEAVIEST)
        numerals += (weight > 0) & (term < FIRST_HASHED)
    likeness = product / math.sqrt(float(query[0]) * float(item[0]))
    if numerals < min(query[1], item[1]):
        likeness *= _NUMERALS_CLASH
    return max(1.0 - likeness, 0.0)


@compiled(allocates=False)
def _merge(terms: np.ndarray, weights: np.ndarray, places: np.ndarray, adds: bool) -> int:
    """Keep each term once, at the front, with its total or its largest weight. Return how many."""
    places = places[: table_size(2 * len(terms))]
    places[:] = 0
    kept = 0
    for at in range(len(terms)):
        term, weight = terms[at], weights[at]
        slot = first_slot(places, term)
        while places[slot] and terms[places[slot] - 1] != term:
            slot = slot + np.uint64(1) & np.uint64(len(places) - 1)
        place = places[slot]
        if place:
            earlier = weights[place - 1]
            weights[place - 1] = earlier + weight if adds else max(earlier, weight)
        else:
            terms[kept], weights[kept] = term, weight
            kept += 1
            places[slot] = kept
    return kept


@compiled(allocates=False)
def _share_out(
    terms: np.ndarray, weights: np.ndarray, rarities: np.ndarray, rarest: int, share: float
) -> None:
    """Multiply weights by rarity, and turn them into squares that add up to `share`."""
    for term in terms:
        prefetch(rarities.ctypes.data + np.uint64(8) * first_slot(rarities, term))
    total = 0.0
    for at in range(len(terms)):
        known = rarities[slot_of(rarities, terms[at])] & HEAVIEST
        weights[at] = (weights[at] * (known if known else rarest)) ** 2
        total += weights[at]
    for at in range(len(terms)):
        weights[at] *= share / total


@compiled(allocates=False)
def _write_row(row: np.ndarray, terms: np.ndarray, squares: np.ndarray, blank: float) -> None:
    """Scale the weights so that the row's length is about `HEAVIEST`."""
    scale = (HEAVIEST - 1) ** 2 / (squares.sum() + blank)
    length, numerals = int(blank * scale), 0
    for at in range(len(terms)):
        weight = int(math.sqrt(squares[at] * scale)) + 1
        row[HEADER + at] = terms[at] | weight
        length += weight * weight
        numerals += terms[at] < FIRST_HASHED
    row[0], row[1] = length, numerals


@compiled
def _pack(
    codes: np.ndarray,
    kinds: np.ndarray,
    cells: np.ndarray,
    shares: np.ndarray,
    rarities: np.ndarray,
    rarest: int,
    values: np.ndarray,
    offsets: np.ndarray,
) -> None:
    """Fill in `values` and `offsets`. `cells` has where each row's texts start in `codes`."""
    width, longest = len(shares), 0
    for first in range(0, len(cells) - 1, width):
        longest = max(longest, cells[first + width] - cells[first])
    terms = np.empty(TERMS_A_CHARACTER * longest, np.int64)
    weights, places = np.empty(len(terms)), np.empty(table_size(2 * len(terms)), np.int32)
    for row in range(len(offsets) - 1):
        count, blank = 0, 0.0
        for column in range(width):
            start, stop = cells[row * width + column], cells[row * width + column + 1]
            end = count + cut(codes[start:stop], kinds[start:stop], terms[count:], weights[count:])
            end = count + _merge(terms[count:end], weights[count:end], places, np.bool_(False))
            _share_out(terms[count:end], weights[count:end], rarities, rarest, shares[column])
            blank += shares[column] * (end == count)  # It keeps its weight, and matches nothing.
            count = end
        if width > 1:
            count = _merge(terms[:count], weights[:count], places, np.bool_(True))
        _write_row(values[offsets[row] :], terms[:count], weights[:count], blank)
        offsets[row + 1] = offsets[row] + HEADER + count


@compiled
def _hashed(terms: np.ndarray) -> np.ndarray:
    table = np.zeros(table_size(len(terms)), np.int64)
    hash_terms(table, terms)
    return table


def _written(value: Any) -> str | None:
    """Return a value as it would be written in a table, or None if it has no such form."""
    if isinstance(value, str):
        return value
    if ms.is_missing(value):
        return ""
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    if isinstance(value, (numbers.Real, Decimal)):
        # A column of whole numbers often turns into floats where it has gaps.
        is_whole = abs(value) != math.inf and value == math.trunc(value)
        return str(math.trunc(value) if is_whole else value)
    return str(value) if isinstance(value, (datetime.date, uuid.UUID, np.bool_)) else None


class TermKernel(ms.Kernel):
    """Weighs terms by `rarity`, and a record's columns by `weights`. It keeps no vocabulary."""

    distance = _distance
    focus = _focus
    views = declare(Terms())

    def __init__(self, weights: Mapping[Hashable, float] | None, rarity: np.ndarray) -> None:
        self._reader = None if weights is None else ms.RecordReader(tuple(weights))
        self._shares = np.array([1.0] if weights is None else list(weights.values()), np.float64)
        self._shares /= self._shares.max()
        self._rarest, self._rarities = int(rarity[0]), _hashed(rarity[1:].copy())

    def pack(self, items: Any) -> ms.Ragged:
        texts = list(map(fold, self._cells(items)))
        codes = code_points("".join(texts))
        cells = ms.Ragged.from_lengths(codes, np.fromiter(map(len, texts), np.int64, len(texts)))
        # The pages that stay untouched take no memory, and are given back at once.
        values = np.empty(TERMS_A_CHARACTER * len(codes) + HEADER * len(items), np.int64)
        offsets = np.zeros(len(items) + 1, np.int64)
        weighing = self._shares, self._rarities, self._rarest
        _pack(codes, kinds_of(codes), cells.offsets, *weighing, values, offsets)
        values.resize(offsets[-1], refcheck=False)
        return ms.Ragged(values, offsets)

    def _cells(self, items: Any) -> list[str]:
        """Return the text of each item, or of each column of each record in turn."""
        if self._reader is None:
            cells = items.tolist() if isinstance(items, np.ndarray) else list(items)
        else:
            columns = self._reader.read(items).values()
            cells = list(itertools.chain.from_iterable(zip(*columns, strict=True)))
        if set(map(type, cells)) <= {str}:
            return cells
        texts: list[Any] = list(map(_written, cells))
        if None in texts:
            position, column = divmod(texts.index(None), len(self._shares))
            problem = "is not text; for records, name the columns with weights={...}"
            if self._reader is not None:
                problem = f"has a field {self._reader.columns[column]!r} that is not text"
            raise ms.BadItem(position, problem, ms.InvalidTypeError)
        return texts

    def rarity_in(self, items: Any) -> np.ndarray:
        """Return the weight of a term that one item has at most, and then the others' terms."""
        rows = self.pack(items)
        table, counts = count_terms(rows.values, rows.offsets[:-1].copy(), rows.offsets[1:].copy())
        terms, counts = np.append(0, table[counts > 1]), np.append(1, counts[counts > 1])
        return np.sort(
            terms | np.rint(_RARITY_UNIT * np.log1p(len(rows) / counts)).astype(np.int64)
        )

    def seconds(self, length: float) -> float:
        return costs.JUMP + 3 * costs.STEP * length
