"""Kernels for the distances that depend only on two sets' sizes and how much they share."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterable, Set
from typing import Any, ClassVar, Literal

import attrs
import numpy as np

import metricspace as ms
from metricspace import costs, lanes
from metricspace.kernels import compiled, popcount
from metricspace.metrics.sets import tables
from metricspace.metrics.sets.vocabulary import Vocabulary, holds_nan
from metricspace.metrics.tiles import LANES, column_of, in_tiles, seconds_in_tiles
from metricspace.views import Overlap, declare
from metricspace.views.bounds import overlap_distance

_PLAIN_SETS = frozenset({set, frozenset})


@compiled
def _between_members(
    query: np.ndarray, item: np.ndarray, divisor: np.ndarray, limit: float
) -> float:
    total = len(query) + len(item)
    least = overlap_distance(total, min(len(query), len(item)), divisor)
    if least > limit:
        return least
    left = right = shared = np.uint64(0)
    while left < np.uint64(len(query)) and right < np.uint64(len(item)):
        ours, theirs = query[left], item[right]
        shared += np.uint64(ours == theirs)
        left += np.uint64(ours <= theirs)
        right += np.uint64(theirs <= ours)
    return overlap_distance(total, np.int64(shared), divisor)


@compiled
def _between_bits(query: np.ndarray, item: np.ndarray, divisor: np.ndarray, limit: float) -> float:
    shared = either = 0
    for word in range(len(query)):
        shared += popcount(query[word] & item[word])
        either += popcount(query[word] | item[word])
    return overlap_distance(either + shared, shared, divisor)


@compiled(inline=True, allocates=False)
def _bits_to_tile(query: np.ndarray, tile: np.ndarray, divisor: np.ndarray) -> Any:
    """`_between_bits` for a tile of items. Sums of whole numbers are exact in any order."""
    unshared = shared = lanes.splat(np.int64(0), LANES)
    for word in range(len(query)):
        unshared += lanes.popcounts(column_of(tile, word) ^ query[word])
    apart, whole = lanes.convert(unshared, np.float64), lanes.splat(divisor[0], LANES)
    if divisor[1] or divisor[2]:
        for word in range(len(query)):
            shared += lanes.popcounts(column_of(tile, word) & query[word])
        both = lanes.convert(shared, np.float64)
        whole += (apart + both + both) * divisor[1] + both * divisor[2]
    elif divisor[0] == 1.0:
        return apart
    return lanes.quotients(apart, lanes.greater(whole, divisor[3]))


def sorted_rows(numbers: np.ndarray, lengths: Any) -> ms.Ragged:
    """Cut int32 `numbers` into rows, and sort each."""
    if len(lengths) == 1:
        numbers.sort()
        return ms.Ragged(numbers, np.array([0, len(numbers)], np.int64))
    rows = ms.Ragged.from_lengths(numbers, lengths)
    # One sort serves all rows, with the row's position in the upper half of the key.
    keys = np.repeat(np.arange(len(rows), dtype=np.int64) << 32, rows.lengths)
    keys += numbers
    keys.sort()
    return ms.Ragged(keys.astype(np.int32), rows.offsets)


def is_set(item: Any) -> bool:
    """Tell whether an item is read as a set: it is one, or a sequence without any numbers."""
    if isinstance(item, np.ndarray):
        # A DataFrame's columns are positions, whatever they hold.
        if item.ndim != 1 or item.dtype.kind not in "OUST" or isinstance(item, ms.Row):
            return False
        item = item.tolist()
    if isinstance(item, (list, tuple)):
        return not any(issubclass(kind, tables.NUMBERS) for kind in set(map(type, item)))
    return isinstance(item, Set)


@functools.lru_cache
def _declared(view: Overlap, form: Any) -> tuple[np.ndarray, dict[str, Any]]:
    """Return a kernel's constants and views. A small index would feel their making."""
    view = attrs.evolve(view, form=form, exact=True)
    return view.divisor(0.0), declare(view)


class OverlapKernel(ms.Kernel):
    """A kernel with the `Overlap` view, on rows of members unless a subclass says otherwise."""

    distance = _between_members
    form: ClassVar[Literal["members", "bits", "values"]] = "members"

    def __init__(self, view: Overlap, width: int = 0) -> None:
        self.constants, self.views = _declared(view, self.form)
        self.width = width

    def seconds(self, length: float) -> float:
        return costs.JUMP + 8 * costs.STEP * length


class Members(OverlapKernel):
    """Sets of any hashable values."""

    def __init__(self, view: Overlap) -> None:
        super().__init__(view)
        self._vocabulary = Vocabulary()

    def pack(self, items: Any) -> ms.Ragged:
        if not isinstance(items, ms.FlatSets):
            items = ms.FlatSets.of(_as_sets(items, stored=True))
        numbers = self._vocabulary.learn_sets(items)
        if self._vocabulary.has_nan:
            # Python tells NaNs apart by their identity, which no file or pickle keeps.
            places = (place for place, members in enumerate(items) if holds_nan(members))
            if (place := next(places, None)) is not None:
                self.doubt = ms.BadItem(place, "has a NaN among its members; leave it out")
        return sorted_rows(numbers, np.diff(items.offsets))

    def pack_queries(self, queries: Any) -> ms.Ragged:
        sets = _as_sets(queries, stored=False)
        lengths = list(map(len, sets))
        members = itertools.chain.from_iterable(sets)
        return sorted_rows(self._vocabulary.numbers(members, sum(lengths)), lengths)


def _as_sets(items: Any, *, stored: bool) -> list[Any]:
    if isinstance(items, list) and _PLAIN_SETS.issuperset(map(type, items)):
        return items
    return [_as_set(item, position, stored) for position, item in enumerate(items)]


def _as_set(item: Any, position: int, stored: bool) -> set[Any]:
    if not is_set(item):
        tables.width_of(item, position)
        # A list of numbers is a row if it comes first, as any stored item may after removals.
        if stored or not isinstance(item, Iterable) or _looks_like_a_row(item):
            problem = "is a row of numbers, among sets; to compare its members, pass key=set"
            raise ms.BadItem(position, problem, ms.InvalidTypeError)
    try:
        return set(item)
    except TypeError as error:
        raise ms.BadItem(position, f"is not a set: {error}", ms.InvalidTypeError) from None


def _looks_like_a_row(item: Any) -> bool:
    return tables.is_sparse(item) or all(isinstance(value, (bool, np.bool_)) for value in item)


class SparseBits(OverlapKernel):
    """Sparse rows, each the set of its columns that are not zero."""

    def pack(self, items: Any) -> ms.Ragged:
        return tables.entries(items, self.width).columns


class Bits(OverlapKernel):
    """Dense rows, each the set of its positions that are not zero."""

    distance = _between_bits
    block = in_tiles(_between_bits, _bits_to_tile, np.int64)
    form = "bits"

    def pack(self, items: Any) -> np.ndarray:
        return self._words(tables.numeric(items, self.width))

    def _words(self, table: np.ndarray) -> np.ndarray:
        bits = table if table.dtype.kind in "biu" and table.itemsize == 1 else table != 0
        packed = np.packbits(bits, axis=1, bitorder="little")
        if self.width and not self.width % 64:
            return np.ascontiguousarray(packed).view(np.int64)
        words = np.zeros((len(table), max(-(-self.width // 64), 1)), np.int64)
        words.view(np.uint8)[:, : packed.shape[1]] = packed
        return words

    def seconds(self, length: float) -> float:
        return (12 + length) * costs.STEP

    def block_seconds(self, length: float) -> float:
        return seconds_in_tiles(length)
