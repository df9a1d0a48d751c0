"""The operations that an algorithm's ``search`` performs on its probe.

The probe is the core's: it measures, counts, caches, filters and collects, so one traversal serves
k-nearest and radius searches, ties, filters and updates. Each function can be called from compiled
code and from plain Python.
"""

from metricspace.core.native.measure import Probe
from metricspace.core.native.probe import (
    confirm,
    eligible,
    excludes,
    expect,
    gap,
    hint_row,
    lower_bound,
    offer,
    query_row,
    radius,
    shell_gap,
    tally,
    tolerance,
    visit,
    wanted,
)

__all__ = [
    "Probe",
    "confirm",
    "eligible",
    "excludes",
    "expect",
    "gap",
    "hint_row",
    "lower_bound",
    "offer",
    "query_row",
    "radius",
    "shell_gap",
    "tally",
    "tolerance",
    "visit",
    "wanted",
]
