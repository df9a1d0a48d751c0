"""Measures records in compiled code, by calling each field's own kernel at its address.

Rows are as `metricspace.views.Fields` describes.

The constants are the number of parts, then a block of words for each part. A query's context is a
copy of them that points to each part's own context, and those follow it.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

import metricspace as ms
from metricspace import costs
from metricspace.kernels import call_for_array, call_for_float, compiled, erased, view
from metricspace.metrics.records.parts import IGNORE, Part, rescaled, term
from metricspace.views import Field, Fields, declare
from metricspace.views.records import LONGEST, START_SHIFT, has_row, row_address, row_length

_DISTANCE, _FOCUS, _STEP, _CONTEXT, _CONTEXT_LENGTH, _CONTEXT_STEP = range(6)
_WEIGHT, _SHARE, _PENALTY, _CAP, _BLANKS_DIFFER = range(6, 11)
_BLOCK = 11
_PARTS_AHEAD = 6
_UNTOLD_SECONDS = costs.PYTHON


@compiled(inline=True)
def _part_row(row: np.ndarray, part: int, step: int) -> np.ndarray:
    return erased(row_address(row, part), row_length(row[part]), step)


@compiled(inline=True)
def _part_context(context: np.ndarray, block: int, origin: int) -> np.ndarray:
    words = context[block : block + _BLOCK]
    return erased(origin + words[_CONTEXT], words[_CONTEXT_LENGTH], words[_CONTEXT_STEP])


@compiled(allocates=False)
def _copy_bytes(target: int, source: int, count: int) -> None:
    """Copy between two addresses that do not overlap."""
    words = count >> 3
    into, out_of = view(target, words, np.int64), view(source, words, np.int64)
    for word in range(words):
        into[np.uint64(word)] = out_of[np.uint64(word)]
    for byte in range(8 * words, count):
        view(target, count, np.uint8)[byte] = view(source, count, np.uint8)[byte]


@compiled
def _focus(query: np.ndarray, constants: np.ndarray) -> np.ndarray:
    context, used = constants.copy(), len(constants)
    for part in range(constants[0]):
        block = 1 + part * _BLOCK
        if not context[block + _FOCUS] or not has_row(query[part]):
            continue
        arguments = _part_row(query, part, context[block + _STEP]), _part_context(context, block, 0)
        own = call_for_array(context[block + _FOCUS], arguments)
        size = len(own) * own.itemsize
        words = (size + 7) // 8
        if used + words > len(context):
            # With room for the next few parts, if they are like this one.
            longer = np.empty(2 * used + _PARTS_AHEAD * words, np.int64)
            _copy_bytes(np.int64(longer.ctypes.data), np.int64(context.ctypes.data), 8 * used)
            context = longer
        _copy_bytes(np.int64(context.ctypes.data) + 8 * used, np.int64(own.ctypes.data), size)
        # The last use of `own` must follow the copy, or it is freed too soon.
        context[block + _CONTEXT], context[block + _CONTEXT_LENGTH] = 8 * used, len(own)
        context[block + _CONTEXT_STEP] = own.itemsize
        used += words
    return context


@compiled(allocates=False)
def _distance(query: np.ndarray, item: np.ndarray, context: np.ndarray, limit: float) -> float:
    reals = view(np.int64(context.ctypes.data), len(context), np.float64)
    total = counted = ignored = 0.0
    for part in range(context[0]):
        block = 1 + part * _BLOCK
        weight, penalty, cap = reals[block + _WEIGHT], reals[block + _PENALTY], reals[block + _CAP]
        if penalty == IGNORE and (query[part] | item[part]) & 1:
            ignored += reals[block + _SHARE]
            continue
        distance = 0.0
        if has_row(query[part]) and has_row(item[part]):
            # With a margin, so that a part that stops early is sure to take the sum past the limit.
            room = min((limit * (1.0 + 1e-12) - total) / weight, cap)
            step = context[block + _STEP]
            origin = np.int64(context.ctypes.data) if context[block + _FOCUS] else 0
            own = _part_context(context, block, origin)
            arguments = _part_row(query, part, step), _part_row(item, part, step), own, room
            distance = call_for_float(context[block + _DISTANCE], arguments, np.float64)
        counted += reals[block + _SHARE]
        charged = query[part] ^ item[part] | query[part] & context[block + _BLANKS_DIFFER]
        total += weight * term(distance, charged & 1 == 1, penalty, cap)
        if not total <= limit or total == np.inf:
            return total
    return rescaled(total, counted, ignored)


@compiled
def _copy_rows(
    target: np.ndarray, starts: np.ndarray, source: np.ndarray, sizes: np.ndarray
) -> None:
    """Copy rows of bytes that lie end to end in `source`, each to its own start."""
    at = np.int64(source.ctypes.data)
    for row in range(len(starts)):
        _copy_bytes(np.int64(target.ctypes.data) + starts[row], at, sizes[row])
        at += sizes[row]


class _PartKernel:
    """One part's kernel. It is made from the first values that are not missing."""

    def __init__(self, part: Part, block: np.ndarray) -> None:
        self._part, self._block = part, block
        self._kernel: ms.Kernel | None = None
        self._dtype = np.dtype(np.int64)
        self.seconds: float = 0.0
        self.doubt: ms.BadItem | None = None
        reals = part.weight, part.share, part.penalty or 0.0, part.cap
        block.view(np.float64)[_WEIGHT:_BLANKS_DIFFER] = reals
        block[_BLANKS_DIFFER] = part.blanks_differ

    def as_field(self) -> Field:
        part, ignored = self._part, self._part.penalty == IGNORE
        return Field(
            metric=part.metric,
            views={} if self._kernel is None else self._kernel.views,
            dtype=self._dtype,
            weight=part.weight,
            cap=part.cap,
            penalty=0.0 if ignored else part.penalty or 0.0,
            blanks_differ=part.blanks_differ,
            ignored=ignored,
            share=part.share,
        )

    def _start(self, values: list[Any], positions: np.ndarray) -> None:
        assert self._part.metric.kernel is not None
        kernel = self._part.metric.kernel(values)
        if kernel.doubt is not None:
            self.doubt = self._part.blame(kernel.doubt, int(positions[kernel.doubt.position]))
        some = kernel.pack_queries(values[:64])
        self._dtype = some.dtype
        # Compiled code holds the address of the constants, so they must be kept.
        distance, focus, _, self._constants = kernel.entries(some.dtype, some.dtype)
        place = self._constants.ctypes.data, len(self._constants), self._constants.itemsize
        self._block[:_WEIGHT] = distance, focus, some.dtype.itemsize, *place
        self.seconds = kernel.seconds(_flat(some)[1].mean()) or _UNTOLD_SECONDS
        self._kernel = kernel

    def pack(self, values: list[Any], stored: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the positions that get a row, those rows end to end, and their lengths."""
        positions = np.arange(len(values))
        if type(None) in set(map(type, values)):
            positions = np.flatnonzero([value is not None for value in values])
            values = [value for value in values if value is not None]
        values = self._part.items(values)
        try:
            if stored and values and self._kernel is None:
                self._start(values, positions)
            # Without a kernel no stored item has the field, so a query's value is never measured.
            if (kernel := self._kernel) is None or not values:
                return np.zeros(0, np.int64), np.zeros(0, np.uint8), np.zeros(0, np.int64)
            rows = kernel.as_queries(kernel.pack(values)) if stored else kernel.pack_queries(values)
        except ms.BadItem as bad:
            raise self._part.blame(bad, int(positions[bad.position])) from None
        flat, lengths = _flat(rows)
        if not np.can_cast(flat.dtype, self._dtype):
            raise ms.PluginError(
                f"to be a field's metric, the kernel of {self._part.metric.label} must set a "
                f"query_dtype: it packed {self._dtype}, and now {flat.dtype}"
            )
        return positions, np.ascontiguousarray(flat, self._dtype), lengths


def _flat(rows: Any) -> tuple[np.ndarray, np.ndarray]:
    if isinstance(rows, ms.Ragged):
        return rows.values[rows.offsets[0] : rows.offsets[-1]], rows.lengths
    return rows.reshape(-1), np.full(len(rows), rows.shape[1])


class RecordKernel(ms.Kernel):
    """Joins the kernels of a record's parts."""

    distance = _distance
    focus = _focus

    def __init__(self, reader: ms.RecordReader, parts: Sequence[Part], items: Any) -> None:
        self._reader, self._parts = reader, parts
        self.constants = np.zeros(1 + len(parts) * _BLOCK, np.int64)
        self.constants[0] = len(parts)
        self._kernels = list(map(_PartKernel, parts, self.constants[1:].reshape(-1, _BLOCK)))

    def pack(self, items: Any) -> ms.Ragged:
        rows = self._pack(items, stored=True)
        # A part has no kernel, and so no views, until an item has a value for it.
        self.views = declare(Fields(tuple(kernel.as_field() for kernel in self._kernels)))
        return rows

    def pack_queries(self, queries: Any) -> ms.Ragged:
        return self._pack(queries, stored=False)

    def _pack(self, records: Any, stored: bool) -> ms.Ragged:
        table, count = self._reader.read(records), len(self._parts)
        headings, words = np.empty((count, len(records)), np.int64), np.full(len(records), count)
        pieces = []
        for part, kernel, heading in zip(self._parts, self._kernels, headings, strict=True):
            values, heading[:] = part.values(table)
            positions, flat, lengths = kernel.pack(values, stored)
            self.doubt = self.doubt or kernel.doubt
            starts, sizes = words[positions], lengths * flat.itemsize
            heading[positions] |= starts << START_SHIFT | lengths << 1
            words[positions] += (sizes + 7) // 8
            pieces.append((positions, starts, flat, sizes))
        if len(records) and 8 * words.max() > LONGEST:
            raise ms.BadItem(int(words.argmax()), "takes more than 2 GB when packed", ms.LimitError)
        rows = ms.Ragged.from_lengths(np.zeros(words.sum(), np.int64), words)
        rows.values[rows.offsets[:-1] + np.arange(count)[:, None]] = headings
        for positions, starts, flat, sizes in pieces:
            source = flat.view(np.uint8)
            source.setflags(write=False)
            _copy_rows(
                rows.values.view(np.uint8), 8 * (rows.offsets[positions] + starts), source, sizes
            )
        return rows

    def seconds(self, length: float) -> float:
        return sum(7 * costs.STEP + kernel.seconds for kernel in self._kernels)
