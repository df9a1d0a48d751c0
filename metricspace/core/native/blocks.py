"""Measuring a run of queries against a run of items at once, by a kernel's block form."""

from __future__ import annotations

from typing import Any

import numpy as np

from metricspace.core.native import lanes
from metricspace.core.native.host import Probe, ask_host
from metricspace.core.native.jit import (
    compiled,
    erased,
    trailing_zeros,
    try_for_float,
    view,
    wide_vectors,
)
from metricspace.core.native.layout import FAILED, NOT_LOOKED_UP
from metricspace.core.native.measure import aim, measure, pulse, release
from metricspace.core.native.objects import word_at

_PIECE, _LANES = 1024, 16
_MINUS_ZERO = np.iinfo(np.int64).min


@compiled(inline=True)
def has_block_form(probe: Probe) -> bool:
    if probe.block == NOT_LOOKED_UP:
        address = ask_host(probe, probe.on_block, 0, 0.0)
        probe.block = 0 if probe.stopped == FAILED else np.int64(address)
    return probe.block != 0


@compiled(inline=True)
def _run(values: int, offsets: int, width: int, step: int, rows: range) -> tuple[Any, Any]:
    """Return the values and offsets of some rows."""
    if offsets:
        starts = view(offsets + 8 * rows.start, len(rows) + 1, np.int64)
        return erased(values, word_at(offsets, rows.stop), step), starts
    return erased(values + rows.start * width * step, len(rows) * width, step), view(0, 0, np.int64)


@compiled(allocates=False)
def measure_block(
    probe: Probe, numbers: range, slots: range, limit: float, address: int, stride: int
) -> bool:
    """Fill a table of queries by items, whose rows start `stride` bytes apart from `address` on.

    Tells whether it left any NaN. Those are for `measure`, which also says what is wrong with them.
    """
    wide_vectors()
    queries = _run(
        probe.query_values, probe.query_offsets, probe.query_width, probe.query_step, numbers
    )
    items = _run(probe.item_values, probe.item_offsets, probe.item_width, probe.item_step, slots)
    constants = erased(probe.constants, probe.constants_length, probe.constants_step)
    rows, columns = len(numbers), len(slots)
    table = (0, 0, rows * columns, 8, address, rows, columns, stride, 8)  # As `array_words`.
    failed = np.isnan(try_for_float(probe.block, (*queries, *items, constants, limit, table)))
    probe.countdown -= rows * columns >> 6
    pulse(probe)
    if stride == 8 * columns:
        rows, columns = 1, rows * columns
    has_gaps = failed
    for row in range(rows):
        distances = view(address + row * stride, columns, np.float64)
        for place in range(columns if failed else 0):
            distances[place] = np.nan
        has_gaps |= _blank_the_odd(distances, probe.least, probe.largest)
    return has_gaps


@compiled(inline=True, allocates=False)
def _blank_the_odd(row: np.ndarray, least: float, largest: float) -> bool:
    """Put NaN for -0.0 and for values out of range; tell whether the row then has any NaN."""
    bits, highest = view(row.ctypes.data, len(row), np.uint64), lanes.splat(np.uint64(0), _LANES)
    for place in range(0, len(row), _LANES):
        highest = lanes.greater(lanes.load_within(bits, place, highest), highest)
    # Read as unsigned integers, NaN and negative floats are above all the others.
    if not lanes.bits(highest > lanes.reinterpret(lanes.splat(largest, _LANES), np.uint64)):
        return False
    has_gaps = False
    for place in range(0, len(row), _LANES):
        some = lanes.load_within(row, place, lanes.splat(0.0, _LANES))
        is_plain = (some >= least) & (some <= largest)
        is_plain &= lanes.reinterpret(some, np.int64) != _MINUS_ZERO
        if lanes.bits(~is_plain):
            lanes.store_within(row, place, lanes.choose(is_plain, some, np.nan))
            has_gaps = True
    return has_gaps


@compiled
def measure_rows(probe: Probe, first: int, stop: int, only_later: bool, out: np.ndarray) -> None:
    """Fill the rows from `first` to `stop` of a table of queries by items.

    With `only_later` the queries are the items, and only those after each need be measured.
    """
    in_blocks = has_block_form(probe)
    for start in range(first if only_later else 0, probe.size, _PIECE if in_blocks else probe.size):
        end = min(start + _PIECE, probe.size) if in_blocks else probe.size
        corner = np.int64(out.ctypes.data) + first * out.strides[0] + 8 * start
        if not in_blocks or measure_block(
            probe, range(first, stop), range(start, end), np.inf, corner, out.strides[0]
        ):
            for number in range(first, stop if not probe.stopped else 0):
                begin = max(start, number + 1) if only_later else start
                _measure_singly(probe, number, begin, out[number, begin:end], in_blocks)
                if probe.stopped:
                    break
        if probe.stopped:
            return


@compiled(inline=True)
def _measure_singly(
    probe: Probe, number: int, start: int, row: np.ndarray, only_gaps: bool
) -> None:
    place = next_gap(row, 0) if only_gaps else 0
    if place < len(row):
        context = aim(probe, number)
        while place < len(row):
            row[place] = measure(probe, start + place, np.inf, np.int64(0))
            place = next_gap(row, place + 1) if only_gaps else place + 1
        release(probe, context)


@compiled(inline=True, allocates=False)
def next_gap(row: np.ndarray, start: int) -> int:
    """Return the place of the first NaN from `start` on, or the length."""
    for place in range(start, len(row), _LANES):
        some = lanes.load_within(row, place, lanes.splat(0.0, _LANES))
        gaps = lanes.bits(some != some)
        if gaps:
            return place + trailing_zeros(gaps)
    return len(row)
