"""Measuring a run of neighboring items at once, which spares a cheap metric the cost of calls."""

from __future__ import annotations

import numpy as np

from metricspace.core.native.host import Probe, ask_host
from metricspace.core.native.jit import compiled, erased, try_for_float, view
from metricspace.core.native.layout import NOT_LOOKED_UP
from metricspace.core.native.measure import aim, checked, measure, pulse, release, word_at

_ROW_PIECE = 2048


@compiled(inline=True)
def has_block_form(probe: Probe) -> bool:
    if probe.block == NOT_LOOKED_UP:
        probe.block = np.int64(ask_host(probe, probe.on_block, 0, 0.0)) * (not probe.stopped)
    return probe.block != 0


@compiled(inline=True)
def measure_block(probe: Probe, start: int, limit: float, out: np.ndarray) -> bool:
    """Fill `out` by the kernel's block form, for the slots from `start`; False if that raised."""
    count, step = len(out), probe.item_step
    if probe.item_offsets:
        offsets = view(probe.item_offsets + 8 * start, count + 1, np.int64)
        values = erased(probe.item_values, word_at(probe.item_offsets, start + count), step)
    else:
        offsets, width = view(0, 0, np.int64), probe.item_width
        values = erased(probe.item_values + start * width * step, count * width, step)
    query = erased(probe.query, probe.query_length, probe.query_step)
    context = erased(probe.context, probe.context_length, probe.context_step)
    failed = np.isnan(try_for_float(probe.block, (query, values, offsets, context, limit, out)))
    probe.calls += 0 if failed else count
    probe.countdown -= count >> 6
    pulse(probe)
    return not failed


@compiled(inline=True)
def _check_row(probe: Probe, start: int, row: np.ndarray) -> None:
    least, largest, doubts = probe.least, probe.largest, 0
    for place in range(len(row)):
        row[place] += 0.0  # -0.0 becomes 0.0
        doubts += not (row[place] >= least) & (row[place] <= largest)
    for place in range(len(row) if doubts else 0):
        row[place] = checked(probe, start + place, row[place], np.inf)


@compiled
def measure_rows(probe: Probe, first: int, stop: int, only_later: bool, out: np.ndarray) -> None:
    """Fill the rows from `first` to `stop` of a table of queries by items.

    With `only_later` the queries are the items, and each is measured against those after it.
    """
    for number in range(first, stop):
        context = aim(probe, number)
        for start in range(number + 1 if only_later else 0, probe.size, _ROW_PIECE):
            row = out[number, start : start + _ROW_PIECE]
            if has_block_form(probe) and measure_block(probe, start, np.inf, row):
                _check_row(probe, start, row)
            else:
                for place in range(len(row)):
                    row[place] = measure(probe, start + place, np.inf, np.int64(0))
        release(probe, context)
        if probe.stopped:
            return
