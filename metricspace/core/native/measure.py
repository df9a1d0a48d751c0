"""Calling the metric from compiled code, be it a kernel or a Python function."""

from __future__ import annotations

from typing import Any

import numpy as np

from metricspace.core.native.host import Probe, ask_host, stop
from metricspace.core.native.jit import (
    call_for_array,
    call_for_float,
    clock,
    compiled,
    erased,
    prefetch,
    try_for_float,
    view,
)
from metricspace.core.native.layout import OUT_OF_CALLS, RUNNING, UNLIMITED
from metricspace.core.native.objects import word_at
from metricspace.core.native.triangles import fetch_row, is_breach

# A *pulse* is a look at the clock between calls, to see whether Python should be let run. In each
# second, the first `_ANSWERED_PULSES` do let it run, and the first `_PROMPT_PULSES` come after
# every call, in case calls are slow. The rest come once in `_CALLS_A_PULSE` calls.
_CALLS_A_PULSE = 16
_ANSWERED_PULSES, _PROMPT_PULSES = 8, 64
_AHEAD = 8


@compiled(inline=True)
def locate(values: int, offsets: int, width: int, step: int, row: int) -> tuple[int, int]:
    """Return the address and length of a row, in a table of fixed width or a ragged one."""
    if offsets == 0:
        return values + row * width * step, width
    start = word_at(offsets, row)
    return values + start * step, word_at(offsets, row + 1) - start


@compiled(inline=True)
def locate_item(probe: Probe, slot: int) -> tuple[int, int]:
    return locate(probe.item_values, probe.item_offsets, probe.item_width, probe.item_step, slot)


@compiled(inline=True)
def locate_query(probe: Probe, number: int) -> tuple[int, int]:
    return locate(
        probe.query_values, probe.query_offsets, probe.query_width, probe.query_step, number
    )


@compiled(inline=True)
def _operands(probe: Probe, address: int, length: int) -> tuple[Any, Any, Any]:
    return (
        erased(probe.query, probe.query_length, probe.query_step),
        erased(address, length, probe.item_step),
        erased(probe.context, probe.context_length, probe.context_step),
    )


@compiled(inline=True)
def aim(probe: Probe, number: int) -> np.ndarray:
    """Turn the probe to a query. Returns the kernel's context, to hand to `release` later."""
    probe.number, probe.stopped, probe.call_limit = number, RUNNING, UNLIMITED
    if probe.on_aim:
        ask_host(probe, probe.on_aim, number, 0.0)
    probe.query, probe.query_length = locate_query(probe, number)
    context = erased(probe.constants, probe.constants_length, probe.constants_step)
    if probe.focus:
        query = erased(probe.query, probe.query_length, probe.query_step)
        context = call_for_array(probe.focus, (query, context))
    probe.context = context.ctypes.data
    probe.context_length, probe.context_step = len(context), context.itemsize
    return context


@compiled(inline=True)
def release(probe: Probe, context: np.ndarray) -> None:
    """Mark the last use of `context`; numba frees it here and no sooner."""
    probe.context_length -= len(context)


@compiled
def run_kernel(probe: Probe, slot: int) -> float:
    """Return a whole distance, for Python, to which any exception passes."""
    address, length = locate_item(probe, slot)
    query, item, context = _operands(probe, address, length)
    return call_for_float(probe.kernel, (query, item, context, np.inf), np.float64)


@compiled(allocates=False)
def _beat(probe: Probe) -> None:
    """Let Python run now and then, because only then does it handle signals."""
    second = clock()
    probe.pulses = probe.pulses + 1 if second == probe.second else 0
    probe.second = second
    if probe.pulses < _ANSWERED_PULSES:
        ask_host(probe, probe.on_pulse, 0, 0.0)
    every_call = probe.on_measure | probe.known | probe.watching | probe.stopped
    every_call |= (probe.call_limit != UNLIMITED) | (probe.pulses < _PROMPT_PULSES)
    probe.countdown = 0 if every_call else _CALLS_A_PULSE


@compiled(inline=True)
def pulse(probe: Probe) -> None:
    """Let Ctrl-C through. Measuring does this, so only long stretches without it need to."""
    probe.countdown -= 1
    if probe.countdown <= 0:
        _beat(probe)


@compiled(inline=True)
def checked(probe: Probe, slot: int, distance: float, limit: float) -> float:
    """Return a distance, after Python has refused or corrected it if it is out of range."""
    if not distance >= probe.least or probe.largest < distance < limit:
        distance = ask_host(probe, probe.on_invalid, slot, distance)
    return distance + 0.0  # -0.0 becomes 0.0


@compiled(inline=True)
def _measure_by_kernel(probe: Probe, slot: int, limit: float, copy: int) -> float:
    probe.calls += 1
    address, length = locate_item(probe, slot)
    query, item, context = _operands(probe, copy if copy else address, length)
    return checked(probe, slot, try_for_float(probe.kernel, (query, item, context, limit)), limit)


@compiled(inline=True)
def measure(probe: Probe, slot: int, limit: float, copy: int) -> float:
    """Return the distance from the query to an item, or any value above `limit` if it is.

    `copy` is the address of a copy of the item's row that is quicker to read, or 0.
    """
    probe.countdown -= 1
    if probe.countdown <= 0:
        return _measure_with_care(probe, slot, limit, copy)
    return _measure_by_kernel(probe, slot, limit, copy)


@compiled(allocates=False)
def _measure_with_care(probe: Probe, slot: int, limit: float, copy: int) -> float:
    """The slow path of `measure`: pulses, Python functions, budgets, rehearsals and checks."""
    _beat(probe)
    if probe.watching and slot < probe.watched:
        fetch_row(probe.landmark_table + 8 * probe.landmark_count * slot, probe.landmark_count)
    if probe.known and not probe.stopped:
        distance = _recall(probe, slot, limit)
    elif probe.stopped or probe.calls >= probe.call_limit:
        stop(probe, max(probe.stopped, OUT_OF_CALLS))
        return np.inf
    elif probe.on_measure:
        distance = checked(probe, slot, ask_host(probe, probe.on_measure, slot, limit), limit)
    else:
        distance = _measure_by_kernel(probe, slot, limit, copy)
    is_whole = distance <= limit or not probe.may_stop
    if probe.watching and slot < probe.watched and is_whole and not probe.stopped:
        _watch(probe, slot, distance, limit == np.inf)
    return distance


@compiled(inline=True)
def _recall(probe: Probe, slot: int, limit: float) -> float:
    """Return a distance that was measured in bulk. If there is none yet, list it and guess."""
    known = view(probe.known, probe.size, np.float64)
    probe.calls += 1
    if not np.isnan(known[slot]):
        return known[slot]
    if not probe.wanted:
        stop(probe, OUT_OF_CALLS)
        return np.inf
    if not probe.wanted_count:
        probe.guessed_pivot = limit == np.inf
    view(probe.wanted, probe.size, np.int64)[probe.wanted_count] = slot
    probe.wanted_count += 1
    probe.watching, known[slot] = 0, probe.guess
    return probe.guess


@compiled(inline=True)
def _watch(probe: Probe, slot: int, distance: float, is_pivot: bool) -> None:
    """Test a distance against the declared geometry, and remember it if it is to a landmark."""
    if probe.monotone and not probe.convert and not is_pivot:
        return  # Converting it would cost a call to Python that the search does not need.
    distance = to_metric(probe, distance)
    width = probe.landmark_count
    query = view(probe.to_landmarks, width, np.float64)
    item = view(probe.landmark_table + 8 * width * slot, width, np.float64)
    if is_breach(query, item, distance, probe.tolerance, probe.slack, probe.integer != 0):
        ask_host(probe, probe.on_breach, slot, distance)
    column = view(probe.landmark_columns, probe.watched, np.int8)[slot]
    if column >= 0:
        query[column] = distance


@compiled(inline=True)
def cheap_bound(probe: Probe, slot: int) -> float:
    """Return the metric's own lower bound for an item, or the least distance if it has none."""
    if probe.bound:
        address, length = locate_item(probe, slot)
        return call_for_float(probe.bound, _operands(probe, address, length), np.float64)
    if probe.on_bound:
        return ask_host(probe, probe.on_bound, slot, 0.0)
    return probe.least


@compiled(inline=True)
def to_metric(probe: Probe, distance: float) -> float:
    """Convert a reported distance to the true metric in which algorithms prune."""
    if not probe.monotone or distance == np.inf:
        return distance
    if probe.convert:
        return call_for_float(probe.convert, (distance / probe.unit,), np.float64)
    return ask_host(probe, probe.on_convert, 0, distance / probe.unit)


@compiled
def measure_pairs(
    probe: Probe, sources: np.ndarray, targets: np.ndarray, convert: bool, out: np.ndarray
) -> None:
    """Fill `out` with the distance from each source (a query) to its target (a slot)."""
    done = 0
    while done < len(sources) and not probe.stopped:
        source = sources[done]
        context = aim(probe, source)
        while done < len(sources) and sources[done] == source and not probe.stopped:
            prefetch(locate_item(probe, targets[min(done + _AHEAD, len(targets) - 1)])[0])
            distance = measure(probe, targets[done], np.inf, np.int64(0))
            out[done] = to_metric(probe, distance) if convert else distance
            done += 1
        release(probe, context)
