"""What an algorithm's ``search`` can do with its probe, from compiled code or plain Python.

Here an *id* is an item's position in the `Space` that the tables were built from, and distances
and bounds are in the metric that algorithms prune in (see `Monotone`).
"""

from __future__ import annotations

from typing import Any

import numpy as np

from metricspace.core.errors import PluginError
from metricspace.core.native.blocks import has_block_form, measure_block, next_gap
from metricspace.core.native.collector import collect, collect_block
from metricspace.core.native.host import Probe, ask_host
from metricspace.core.native.jit import compiled, prefetch, stack, view
from metricspace.core.native.layout import ADMITTED, HINTS, UNKNOWN, UNLIMITED, WHOLE_GROUP
from metricspace.core.native.measure import (
    cheap_bound,
    checked,
    locate,
    locate_item,
    measure,
    pulse,
    to_metric,
)
from metricspace.core.native.objects import word_at

_NO_COPY = np.int64(0)
# The smallest floats are rounded by more than any share of their size.
_SUBNORMAL_SLACK = 1e-305
_CACHE_LINE, _MOST_FETCHED = 64, 1024
_SHORTEST_BLOCK, _LONGEST_BLOCK = 16, 1024


@compiled(inline=True)
def _slot(probe: Probe, id: int) -> int:
    if np.uint64(id) >= np.uint64(probe.segment_size):
        raise PluginError("the algorithm asked for an id outside its space")
    return probe.base + np.int64(id)


@compiled
def _passes_filters(probe: Probe, slot: int) -> bool:
    if slot == probe.own or slot < probe.floor or probe.stopped:
        return False
    stamps = view(probe.stamps, probe.stamp_count, np.uint32)
    if slot < len(stamps) and stamps[slot] < probe.removed:
        return False
    if probe.mask:
        id = word_at(probe.ids, slot) if probe.ids else slot
        return view(probe.mask, id + 1, np.uint8)[id] != 0
    if probe.verdicts:
        verdicts = view(probe.verdicts, probe.size, np.uint8)
        if verdicts[slot] == UNKNOWN:
            ask_host(probe, probe.on_admit, slot, 0.0)
        return verdicts[slot] == ADMITTED
    return True


@compiled(inline=True)
def _admitted(probe: Probe, slot: int) -> bool:
    return not probe.filtered or _passes_filters(probe, slot)


@compiled(inline=True)
def eligible(probe: Probe, id: int) -> bool:
    """Tell whether an item may be in the answer: it is not filtered out or removed."""
    return _admitted(probe, _slot(probe, id))


@compiled
def visit(probe: Probe, id: int) -> float:
    """Measure a pivot: return its true distance, and collect it if it is eligible."""
    slot = _slot(probe, id)
    if slot == probe.own:
        return 0.0
    distance = measure(probe, slot, np.inf, _NO_COPY)
    if _admitted(probe, slot):
        collect(probe, distance, slot)
    return to_metric(probe, distance)


@compiled(inline=True)
def _offer(probe: Probe, slot: int, copy: int) -> None:
    if _admitted(probe, slot):
        collect(probe, measure(probe, slot, probe.limit, copy), slot)


@compiled(inline=True)
def offer(probe: Probe, id: int) -> None:
    """Measure and collect a candidate, unless it is ineligible. The metric may stop early."""
    _offer(probe, _slot(probe, id), _NO_COPY)


@compiled(allocates=False)
def offer_all(probe: Probe, start: int, stop: int) -> None:
    """`offer` each id from `start` up to `stop`. A cheap metric measures many at a time."""
    if start >= stop:
        return
    slot, end = _slot(probe, start), _slot(probe, stop - 1) + 1
    block = stack(_LONGEST_BLOCK, np.float64)
    while slot < end and not (probe.filtered | probe.max_calls | probe.known | probe.watching):
        if probe.on_scan:
            pulse(probe)
            count = ask_host(probe, probe.on_scan, slot, float(end - slot))
            row = view(probe.scanned, 0 if probe.stopped else int(count), np.float64)
            for place in range(len(row)):
                row[place] = checked(probe, slot + place, row[place], probe.limit)
            collect_block(probe, slot, row)
        elif end - slot >= _SHORTEST_BLOCK and has_block_form(probe):
            row, address = block[: end - slot], np.int64(block.ctypes.data)
            query, slots = range(probe.number, probe.number + 1), range(slot, slot + len(row))
            has_gaps = measure_block(probe, query, slots, probe.limit, address, 0)
            probe.calls += len(row)
            collect_block(probe, slot, row)
            if has_gaps:
                confirm_gaps(probe, slot, row)
        else:
            break
        if not len(row):
            break
        slot += len(row)
    while slot < end and not probe.stopped:
        _offer(probe, slot, _NO_COPY)
        slot += 1


@compiled(allocates=False)
def confirm_gaps(probe: Probe, first_slot: int, row: np.ndarray) -> None:
    """Measure and collect the items that a block left as NaN. They were counted with the block."""
    place, calls = next_gap(row, 0), probe.calls
    while place < len(row):
        _offer(probe, first_slot + place, _NO_COPY)
        place = next_gap(row, place + 1)
    probe.calls = calls


@compiled(inline=True)
def is_guessing(probe: Probe) -> bool:
    """Tell whether any distance was only a guess, as when they are to be measured in bulk.

    A search that is told so must return. Just the distances that it asked for are then measured,
    in one trip, and it is run again.
    """
    if probe.wanted_count:
        probe.guessed_pivot = WHOLE_GROUP
    return probe.wanted_count > 0


@compiled(inline=True)
def in_bulk(probe: Probe) -> bool:
    """Tell whether distances are measured many at a trip, so that it pays to ask for groups."""
    return probe.known != 0


@compiled(inline=True)
def tally(probe: Probe, count: int) -> None:
    """Count distances that the algorithm computed in full by itself, in a bulk pass.

    Under ``max_calls`` the pass is only a filter, and what `confirm` measures is counted instead.
    """
    if not probe.max_calls:
        probe.calls += count


@compiled(inline=True)
def confirm(probe: Probe, id: int) -> None:
    """`offer` an item that `tally` has already counted."""
    calls = probe.calls
    offer(probe, id)
    if not probe.max_calls:
        probe.calls = calls


@compiled(inline=True)
def confirm_row(probe: Probe, id: int, row: np.ndarray) -> None:
    """`confirm` an item from the algorithm's own copy of its packed row, to save fetching it."""
    slot, calls = _slot(probe, id), probe.calls
    # The stored rows may have been widened since the copy was made.
    alike = row.itemsize == probe.item_step and len(row) == locate_item(probe, slot)[1]
    _offer(probe, slot, np.int64(row.ctypes.data) if alike else _NO_COPY)
    if not probe.max_calls:
        probe.calls = calls


@compiled(inline=True)
def expect(probe: Probe, id: int) -> None:
    """Start fetching an item from memory, ahead of offering it."""
    address, length = locate_item(probe, _slot(probe, id))
    for offset in range(0, min(length * probe.item_step, _MOST_FETCHED), _CACHE_LINE):
        prefetch(address + offset)


@compiled(inline=True)
def excludes(probe: Probe, bound: float, least_id: int) -> bool:
    """Tell whether items at `bound` or farther, with ids from `least_id` up, are ruled out.

    A tie that would lose on id is ruled out too. Pass 0 for `least_id` if it is not known.
    """
    if bound > probe.radius:
        return True
    tied = bound == probe.radius or probe.limit == probe.least
    return tied and probe.base + np.int64(least_id) > probe.last_slot


@compiled(inline=True)
def first_eligible(probe: Probe) -> int:
    """Return an id below which no item is eligible, as when each pair is wanted only once."""
    return max(probe.floor - probe.base, 0)


@compiled(inline=True)
def radius(probe: Probe) -> float:
    """Return the current limit: items beyond it are ruled out. It never grows."""
    return probe.radius


@compiled(inline=True)
def wanted(probe: Probe) -> int:
    """Return k, or the number of stored items for a radius search."""
    return min(probe.k, probe.size)


@compiled(inline=True)
def calls_left(probe: Probe) -> int:
    """Return how many more calls ``max_calls`` allows; without it, the largest int64."""
    return max(probe.call_limit - probe.calls, 0) if probe.max_calls else UNLIMITED


@compiled(inline=True)
def ranks(probe: Probe) -> bool:
    """Tell whether the radius can shrink, so that offering the nearest items first pays."""
    return probe.k < probe.size


@compiled(inline=True)
def tolerance(probe: Probe) -> float:
    """Return the relative rounding error to allow for in a distance."""
    return probe.tolerance


@compiled(inline=True)
def gap(probe: Probe, a: Any, b: Any) -> Any:
    """Return the triangle bound ``abs(a - b)``, less a slack for rounding; never NaN.

    Either may be an array.
    """
    slack = probe.tolerance
    floor = _SUBNORMAL_SLACK if slack else 0.0
    return np.fmax(np.maximum(a, b) * (1.0 - slack) - np.minimum(a, b) * (1.0 + slack) - floor, 0.0)


@compiled(inline=True)
def shell_gap(probe: Probe, distance: Any, low: Any, high: Any) -> Any:
    """Return the least `gap` between `distance` and any distance from `low` to `high`.

    Any of them may be an array.
    """
    return gap(probe, distance, np.minimum(np.maximum(distance, low), high))


@compiled(inline=True)
def lower_bound(probe: Probe, id: int) -> float:
    """Return the metric's own cheap bound for an item, or the least distance if it has none."""
    bound = cheap_bound(probe, _slot(probe, id))
    if not bound > probe.least:
        return probe.least
    return to_metric(probe, bound) * (1.0 - np.sign(bound) * probe.tolerance)


@compiled(inline=True)
def query_row(probe: Probe, dtype: Any) -> np.ndarray:
    """Return the query as the metric's kernel packed it; `dtype` must be the one it used."""
    row = view(probe.query, probe.query_length, dtype)
    if row.itemsize != probe.query_step:
        raise PluginError("the query is not packed in the dtype that the algorithm asked for")
    return row


@compiled(inline=True)
def hint_row(probe: Probe, dtype: Any) -> np.ndarray:
    """Return this query's row of what the algorithm's ``sift`` returned, which may be empty."""
    values, offsets, width, step = view(probe.segment + 8 * HINTS, 4, np.int64)
    address, length = locate(values, offsets, width, step, probe.position)
    row = view(address, length, dtype)
    if length and row.itemsize != step:
        raise PluginError("the hints are not in the dtype that the algorithm asked for")
    return row
