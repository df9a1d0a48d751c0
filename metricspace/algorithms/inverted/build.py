"""Builds the inverted index in two passes over the rows: one to count, one to fill."""

from __future__ import annotations

from typing import Any

import numpy as np

import metricspace as ms
from metricspace.algorithms.alignment import aligned_zeros
from metricspace.algorithms.inverted.tables import (
    BITS,
    DIGESTS,
    END,
    MEMBERS,
    NONZERO,
    SYMBOLS,
    TILE,
    WORDS,
    Tables,
    most_members,
    read_terms,
)
from metricspace.kernels import compiled, prefetch
from metricspace.views import Overlap

# From this many places a tile, adding a bitmap is quicker than walking a list.
_COMMON = 12
_AHEAD = 8


def kind_of(form: str, rows: Any) -> int:
    if form != "values":
        return BITS if form == "bits" else MEMBERS
    return NONZERO if rows.dtype == np.uint8 and rows.max(initial=0) <= 1 else SYMBOLS


def _reading(kind: int, rows: ms.Ragged) -> np.ndarray:
    values = rows.values[rows.offsets[0] : rows.offsets[-1]]
    if kind == MEMBERS:
        ceiling = int(values.max(initial=0)) + 1
    else:
        ceiling = len(rows[0]) * {BITS: 64, NONZERO: 1, SYMBOLS: DIGESTS}[kind]
    room = 64 * len(values) if kind == BITS else 4 * len(values) + 1
    return np.array([kind, ceiling, max(min(ceiling, room), 1)], np.int64)


@compiled(allocates=False)
def _count(
    values: np.ndarray,
    offsets: np.ndarray,
    reading: np.ndarray,
    terms: np.ndarray,
    sizes: np.ndarray,
    frequencies: np.ndarray,
    last_seen: np.ndarray,
) -> None:
    for id in range(len(sizes)):
        sizes[id], known = read_terms(values[offsets[id] : offsets[id + 1]], reading, terms)
        for term in terms[:known]:
            frequencies[term] += last_seen[term] != id
            last_seen[term] = id


@compiled(allocates=False)
def _fill(
    values: np.ndarray, offsets: np.ndarray, terms: np.ndarray, ends: np.ndarray, tables: Tables
) -> None:
    ids, bitmap_starts, bitmaps, lists = (
        tables.ids,
        tables.bitmap_starts,
        tables.bitmaps,
        tables.lists,
    )
    for place in range(len(ids)):
        prefetch(offsets.ctypes.data + 8 * ids[min(place + 2 * _AHEAD, len(ids) - 1)])
        ahead = offsets[ids[min(place + _AHEAD, len(ids) - 1)]]
        prefetch(values.ctypes.data + values.itemsize * ahead)
        row = values[offsets[ids[place]] : offsets[ids[place] + 1]]
        _, known = read_terms(row, tables.reading, terms)
        for term in terms[:known]:
            if bitmap_starts[term]:
                bitmaps[bitmap_starts[term] + (place >> 6)] |= 1 << (place & 63)
            elif lists[ends[term] - 1] != place:
                lists[ends[term]] = place
                ends[term] += 1


def build(space: ms.Space) -> Tables:
    view, rows = Overlap.of(space), space.rows
    count, kind = len(rows), kind_of(view.form, rows)
    if not isinstance(rows, ms.Ragged):
        rows = ms.Ragged.from_lengths(rows.reshape(-1), np.full(count, rows.shape[1]))
    values = rows.values.view()
    values.flags.writeable = False  # One compilation then serves all rows of this dtype.
    reading = _reading(kind, rows)
    terms = np.empty(most_members.py_func(reading, rows.lengths.max()), np.int64)
    sizes, frequencies = np.empty(count, np.int64), np.zeros(reading[2], np.int32)
    last_seen = np.full(reading[2], -1, np.int32)
    _count(values, rows.offsets, reading, terms, sizes, frequencies, last_seen)

    ids = np.argsort(sizes.astype(np.min_scalar_type(sizes.max())), kind="stable")
    sizes, tile_starts = sizes[ids], np.arange(0, count, TILE)
    run_starts = np.union1d(np.flatnonzero(np.diff(sizes)) + 1, [*tile_starts, count])
    common, words = frequencies >= _COMMON * len(tile_starts), WORDS * len(tile_starts)
    list_starts = np.cumsum(np.append(0, np.where(common, 0, frequencies)) + 1)
    tables = Tables(
        reading=reading,
        # Where symbols differ, each row has a member that the other lacks.
        divisor=view.divisor(space.tolerance) * (2 if kind == SYMBOLS else 1),
        ids=ids.astype(np.int32),
        run_starts=run_starts,
        run_sizes=sizes[run_starts[:-1]],
        tile_runs=np.searchsorted(run_starts, [*tile_starts, count]),
        bitmap_starts=np.cumsum(common) * common * words,
        bitmaps=aligned_zeros(((int(common.sum()) + 1) * words,), np.int64),
        list_starts=list_starts,
        lists=np.full(list_starts[-1], END, np.int32),
    )
    _fill(values, rows.offsets, terms, list_starts.copy(), tables)
    return tables
