"""The operations that an algorithm's ``search`` performs on its probe.

The probe is the core's: it measures, counts, caches, filters and collects, so one traversal serves
k-nearest and radius searches, ties, filters and updates. Each function can be called from compiled
code and from plain Python.
"""

from metricspace.core.native.host import Probe
from metricspace.core.native.measure import pulse
from metricspace.core.native.probe import (
    calls_left,
    confirm,
    confirm_row,
    eligible,
    excludes,
    expect,
    first_eligible,
    gap,
    hint_row,
    is_guessing,
    lower_bound,
    offer,
    offer_all,
    query_row,
    radius,
    ranks,
    shell_gap,
    tally,
    tolerance,
    visit,
    wanted,
)

__all__ = [
    "Probe",
    "calls_left",
    "confirm",
    "confirm_row",
    "eligible",
    "excludes",
    "expect",
    "first_eligible",
    "gap",
    "hint_row",
    "is_guessing",
    "lower_bound",
    "offer",
    "offer_all",
    "pulse",
    "query_row",
    "radius",
    "ranks",
    "shell_gap",
    "tally",
    "tolerance",
    "visit",
    "wanted",
]
