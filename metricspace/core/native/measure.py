"""Calling the metric from compiled code, be it a kernel or a Python function."""

from __future__ import annotations

from typing import Any

import numpy as np

from metricspace.core.native.jit import (
    call_for_array,
    call_for_float,
    call_python,
    clock,
    compiled,
    erased,
    prefetch,
    view,
)

Probe = Any
"""The record that `layout` describes. Algorithms treat it as opaque."""

_CALLS_A_PULSE = 16
_AHEAD = 8


@compiled(inline=True)
def word_at(address: int, index: int) -> int:
    return view(address, index + 1, np.int64)[np.uint64(index)]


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
    probe.number = number
    if probe.on_aim:
        call_python(probe.on_aim, probe.host, number, 0.0)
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


@compiled(inline=True)
def run_kernel(probe: Probe, slot: int, limit: float, copy: int) -> float:
    address, length = locate_item(probe, slot)
    query, item, context = _operands(probe, copy if copy else address, length)
    return call_for_float(probe.kernel, (query, item, context, limit), np.float64)


@compiled(inline=True)
def pulse(probe: Probe) -> None:
    """Let Ctrl-C through. Measuring does this, so only long stretches without it need to."""
    probe.countdown -= 1
    if probe.countdown <= 0:
        # Python handles signals only while it runs, so let it run once a second.
        probe.countdown = 1 if probe.on_measure else _CALLS_A_PULSE
        second = clock()
        if second != probe.second:
            probe.second = second
            call_python(probe.on_pulse, probe.host, 0, 0.0)


@compiled(inline=True)
def measure(probe: Probe, slot: int, limit: float, copy: int) -> float:
    """Return the distance from the query to an item, or any value above `limit` if it is.

    `copy` is the address of a copy of the item's row that is quicker to read, or 0.
    """
    pulse(probe)
    if probe.on_measure:
        distance = call_python(probe.on_measure, probe.host, slot, limit)
    else:
        probe.calls += 1
        distance = run_kernel(probe, slot, limit, copy)
    if not distance >= 0.0 or probe.largest < distance < limit:
        distance = call_python(probe.on_invalid, probe.host, slot, distance)
    return distance + 0.0  # -0.0 becomes 0.0


@compiled(inline=True)
def cheap_bound(probe: Probe, slot: int) -> float:
    """Return the metric's own lower bound for an item, or 0 if it has none."""
    if probe.bound:
        address, length = locate_item(probe, slot)
        return call_for_float(probe.bound, _operands(probe, address, length), np.float64)
    if probe.on_bound:
        return call_python(probe.on_bound, probe.host, slot, 0.0)
    return 0.0


@compiled(inline=True)
def to_metric(probe: Probe, distance: float) -> float:
    """Convert a reported distance to the true metric in which algorithms prune."""
    if not probe.monotone or distance == np.inf:
        return distance
    if probe.convert:
        return call_for_float(probe.convert, (distance,), np.float64)
    return call_python(probe.on_convert, probe.host, 0, distance)


@compiled
def measure_pairs(
    probe: Probe, sources: np.ndarray, targets: np.ndarray, convert: bool, out: np.ndarray
) -> None:
    """Fill `out` with the distance from each source (a query) to its target (a slot)."""
    done = 0
    while done < len(sources):
        source = sources[done]
        context = aim(probe, source)
        while done < len(sources) and sources[done] == source:
            prefetch(locate_item(probe, targets[min(done + _AHEAD, len(targets) - 1)])[0])
            distance = measure(probe, targets[done], np.inf, np.int64(0))
            out[done] = to_metric(probe, distance) if convert else distance
            done += 1
        release(probe, context)
