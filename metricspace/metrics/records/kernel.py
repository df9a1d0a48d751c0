"""Measures records in compiled code, by calling each field's own kernel at its address.

A row is int64 words: a heading for each part, then each part's own row, in the form that its
queries have. A heading holds the word where that row starts (0 if there is none), its length, and
whether the value is missing.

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

_DISTANCE, _FOCUS, _STEP, _CONTEXT, _CONTEXT_LENGTH, _CONTEXT_STEP = range(6)
_WEIGHT, _SHARE, _PENALTY, _CAP = range(6, 10)
_BLOCK = 10
_START_SHIFT = 32
_LONGEST = 2**31 - 1
_UNTOLD_SECONDS = costs.PYTHON


@compiled(inline=True)
def _part_row(row: np.ndarray, part: int, step: int) -> np.ndarray:
    start = row[part] >> _START_SHIFT
    return erased(np.int64(row.ctypes.data) + 8 * start, (row[part] >> 1) & _LONGEST, step)


@compiled(inline=True)
def _part_context(context: np.ndarray, block: int, origin: int) -> np.ndarray:
    words = context[block : block + _BLOCK]
    return erased(origin + words[_CONTEXT], words[_CONTEXT_LENGTH], words[_CONTEXT_STEP])


@compiled
def _focus(query: np.ndarray, constants: np.ndarray) -> np.ndarray:
    context = constants.copy()
    for part in range(constants[0]):
        block = 1 + part * _BLOCK
        if not context[block + _FOCUS] or not query[part] >> _START_SHIFT:
            continue
        arguments = _part_row(query, part, context[block + _STEP]), _part_context(context, block, 0)
        own = call_for_array(context[block + _FOCUS], arguments)
        length, step, used = len(own), own.itemsize, len(context)
        longer = np.empty(used + (length * step + 7) // 8, np.int64)
        for word in range(used):
            longer[word] = context[word]
        source = view(np.int64(own.ctypes.data), length * step, np.uint8)
        target = longer[used:].view(np.uint8)
        for byte in range(len(source)):
            target[byte] = source[byte]
        context = longer
        # The last use of `own` must follow the copy, or it is freed too soon.
        context[block + _CONTEXT], context[block + _CONTEXT_LENGTH] = 8 * used, len(own)
        context[block + _CONTEXT_STEP] = step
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
        if query[part] >> _START_SHIFT and item[part] >> _START_SHIFT:
            # With a margin, so that a part that stops early is sure to take the sum past the limit.
            room = min((limit * (1.0 + 1e-12) - total) / weight, cap)
            step = context[block + _STEP]
            origin = np.int64(context.ctypes.data) if context[block + _FOCUS] else 0
            own = _part_context(context, block, origin)
            arguments = _part_row(query, part, step), _part_row(item, part, step), own, room
            distance = call_for_float(context[block + _DISTANCE], arguments, np.float64)
        counted += reals[block + _SHARE]
        total += weight * term(distance, (query[part] ^ item[part]) & 1 == 1, penalty, cap)
        if not total <= limit or total == np.inf:
            return total
    return rescaled(total, counted, ignored)


@compiled
def _copy_rows(
    target: np.ndarray, starts: np.ndarray, source: np.ndarray, sizes: np.ndarray
) -> None:
    """Copy rows of bytes that lie end to end in `source`, each to its own start."""
    used = 0
    for row in range(len(starts)):
        for byte in range(sizes[row]):
            target[starts[row] + byte] = source[used + byte]
        used += sizes[row]


class _PartKernel:
    """One part's kernel. It is made from the first values that are not missing."""

    def __init__(self, part: Part, block: np.ndarray) -> None:
        self._part, self._block = part, block
        self._kernel: ms.Kernel | None = None
        self.seconds: float = 0.0
        block.view(np.float64)[_WEIGHT:] = part.weight, part.share, part.penalty or 0.0, part.cap

    def _start(self, values: list[Any]) -> None:
        assert self._part.metric.kernel is not None
        kernel = self._part.metric.kernel(values)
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
        positions = [position for position, value in enumerate(values) if value is not None]
        values = values if len(positions) == len(values) else [values[p] for p in positions]
        values = self._part.items(values)
        try:
            if stored and values and self._kernel is None:
                self._start(values)
            # Without a kernel no stored item has the field, so a query's value is never measured.
            if (kernel := self._kernel) is None or not values:
                return np.zeros(0, np.int64), np.zeros(0, np.uint8), np.zeros(0, np.int64)
            rows = kernel.as_queries(kernel.pack(values)) if stored else kernel.pack_queries(values)
        except ms.BadItem as bad:
            raise self._part.blame(bad, positions[bad.position]) from None
        flat, lengths = _flat(rows)
        if not np.can_cast(flat.dtype, self._dtype):
            raise ms.PluginError(
                f"to be a field's metric, the kernel of {self._part.metric.label} must set a "
                f"query_dtype: it packed {self._dtype}, and now {flat.dtype}"
            )
        return np.array(positions), np.ascontiguousarray(flat, self._dtype), lengths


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
        return self._pack(items, stored=True)

    def pack_queries(self, queries: Any) -> ms.Ragged:
        return self._pack(queries, stored=False)

    def _pack(self, records: Any, stored: bool) -> ms.Ragged:
        table, count = self._reader.read(records), len(self._parts)
        headings, words = np.empty((count, len(records)), np.int64), np.full(len(records), count)
        pieces = []
        for part, kernel, heading in zip(self._parts, self._kernels, headings, strict=True):
            values, heading[:] = part.values(table)
            positions, flat, lengths = kernel.pack(values, stored)
            starts, sizes = words[positions], lengths * flat.itemsize
            heading[positions] |= starts << _START_SHIFT | lengths << 1
            words[positions] += (sizes + 7) // 8
            pieces.append((positions, starts, flat, sizes))
        if len(records) and 8 * words.max() > _LONGEST:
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
