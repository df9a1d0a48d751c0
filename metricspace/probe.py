"""The operations that an algorithm's ``search`` performs on its probe.

The probe is the core's: it measures, counts, caches, filters and collects, so one traversal serves
k-nearest and radius searches, ties, filters and updates. Each function can be called from compiled
code and from plain Python.
"""

from typing import Any

import numpy as np

from metricspace.core.native.host import Probe
from metricspace.core.native.jit import compiled, view
from metricspace.core.native.measure import locate_query, pulse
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
    in_bulk,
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
from metricspace.core.native.runs import confirm_rows, measure_copy, offer_tied

__all__ = [
    "Probe",
    "calls_left",
    "confirm",
    "confirm_row",
    "confirm_rows",
    "eligible",
    "excludes",
    "expect",
    "first_eligible",
    "gap",
    "hint_row",
    "in_bulk",
    "is_guessing",
    "keeps_ties",
    "later_query_row",
    "lower_bound",
    "measure_copy",
    "most_ineligible",
    "offer",
    "offer_all",
    "offer_tied",
    "pulse",
    "query_number",
    "query_row",
    "radius",
    "ranks",
    "shell_gap",
    "tally",
    "tolerance",
    "visit",
    "wanted",
]


@compiled(inline=True)
def most_ineligible(probe: Probe) -> int:
    """Return how many items at most are not `eligible`: usually none, or the query's own."""
    if probe.mask or probe.verdicts or probe.floor:
        return probe.size
    return probe.removed + (probe.own >= 0)


@compiled(inline=True)
def query_number(probe: Probe) -> int:
    """Return the query's place in its batch, from 0."""
    return probe.number


@compiled(inline=True)
def later_query_row(probe: Probe, ahead: int, dtype: Any) -> np.ndarray:
    """Return the `query_row` so many places on in a batch, to fetch for it; or an empty row."""
    is_there = probe.number + ahead <= probe.last_number
    address, length = locate_query(probe, probe.number + ahead * is_there)
    return view(address, length * is_there, dtype)


@compiled(inline=True)
def keeps_ties(probe: Probe) -> bool:
    """Tell whether items that tie with the k-th are wanted too. If not, the lowest ids win."""
    return probe.ties != 0
