"""Calling Python from a search, and ending a search early.

An exception that unwound compiled code would leak every array that the algorithm had made. So a
search that fails, like one that runs out of calls, is *stopped* instead: from then on the probe
excludes everything and measures nothing, and the algorithm returns by itself.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from metricspace.core.native.jit import call_python, compiled
from metricspace.core.native.layout import FAILED
from metricspace.core.native.objects import keep_exception

Probe = Any
"""The record that `layout` describes. Algorithms treat it as opaque."""


@compiled(inline=True)
def stop(probe: Probe, reason: int) -> None:
    """Rule out every item. The limit so far is put aside, to settle the neighbors by."""
    if not probe.stopped:
        probe.final_limit, probe.final_slot = probe.limit, probe.last_slot
        probe.limit = probe.radius = probe.least
        probe.last_slot, probe.filtered = -1, 1
    probe.stopped, probe.countdown = reason, 0


@compiled(allocates=False)
def ask_host(probe: Probe, function: int, number: int, value: float) -> float:
    """Call one of the host's methods. If it raises, keep the exception and stop the search."""
    if probe.stopped != FAILED:
        result, succeeded = call_python(function, probe.host, number, value)
        if succeeded:
            return result
        keep_exception(probe.failures)
        stop(probe, FAILED)
    return np.inf
