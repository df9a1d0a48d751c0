"""The probe's operations on a run of candidates that come in order, or nearly so."""

from __future__ import annotations

import numpy as np

from metricspace.core.native.collector import collect_next, is_within
from metricspace.core.native.host import Probe
from metricspace.core.native.jit import compiled, erased, try_for_float
from metricspace.core.native.measure import checked, measure, pulse
from metricspace.core.native.probe import _admitted, _slot, confirm_row


@compiled(inline=True)
def confirm_rows(probe: Probe, ids: np.ndarray, rows: np.ndarray) -> None:
    """`confirm_row` for a few dozen items at most, whose rows lie end to end in `rows`.

    It is quickest if the nearest come first. If `rows` is empty, the stored rows are read.
    """
    width, step = probe.item_width, rows.itemsize
    is_alike = step == probe.item_step and len(rows) == len(ids) * width and not probe.item_offsets
    if not is_alike or probe.on_measure | probe.known | probe.watching | probe.max_calls:
        width = len(rows) // max(len(ids), 1)
        for place, id in enumerate(ids):
            confirm_row(probe, id, rows[place * width : (place + 1) * width])
        return
    pulse(probe)
    kernel, address = probe.kernel, np.int64(rows.ctypes.data)
    query = erased(probe.query, probe.query_length, probe.query_step)
    context = erased(probe.context, probe.context_length, probe.context_step)
    for place in range(len(ids)):
        slot, limit = _slot(probe, ids[place]), probe.limit
        if _admitted(probe, slot):
            item = erased(address + place * width * step, width, step)
            distance = try_for_float(kernel, (query, item, context, limit))
            collect_next(probe, checked(probe, slot, distance, limit), slot)


@compiled(inline=True)
def measure_copy(probe: Probe, id: int) -> float:
    """Return an item's distance as it would be reported, for `offer_tied`. It is not collected."""
    return measure(probe, _slot(probe, id), np.inf, np.int64(0))


@compiled(inline=True)
def offer_tied(probe: Probe, ids: np.ndarray, distance: float) -> bool:
    """Collect items of rising ids, each packed as one for which `measure_copy` gave `distance`.

    Returns False if it met one that is ruled out, as all the later ones then are.
    """
    for id in ids:
        slot = _slot(probe, id)
        if not is_within(probe, distance, slot):
            return False
        if _admitted(probe, slot):
            collect_next(probe, distance, slot)
    return True
