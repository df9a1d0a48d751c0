"""Finds out what an index's queries cost, by asking it for the neighbors of some of its own items.

It runs when ``explain`` is first called, so that no build waits for it. Its calls count as build
calls, like the planner's.
"""

from __future__ import annotations

import math
import time
import weakref

import attrs
import numpy as np

from metricspace.core.contracts.algorithm import Needs
from metricspace.core.runtime.stats import Counter, Stats
from metricspace.core.search import joins
from metricspace.core.search.engine import Engine
from metricspace.core.search.request import Request
from metricspace.core.search.snapshot import Snapshot

_QUERIES = 64
# A trial ends early once it has taken both this long and this share of the build's calls.
_SECONDS, _SHARE_OF_THE_BUILD = 1.0, 0.1
# Later updates need most of what ``max_build_calls`` leaves.
_SHARE_OF_THE_BUDGET = 0.25

_REPORTS: weakref.WeakKeyDictionary[Snapshot, str] = weakref.WeakKeyDictionary()


def report(snapshot: Snapshot) -> str:
    """Say how many calls a query for the nearest item takes, unless the index is a plain scan."""
    algorithm = snapshot.plan.algorithm
    is_scan = algorithm.needs == Needs() and snapshot.plan.estimate.query_calls >= snapshot.indexed
    if len(snapshot) < 2 or is_scan:
        return ""
    if snapshot not in _REPORTS:
        try:
            costs = _calls_of_queries(snapshot)
        except Exception as error:  # The function may take queries of another kind than its items.
            return f"Rehearsing a stored item as a query raised {error!r}."
        _REPORTS[snapshot] = (
            f"Rehearsed on {len(costs)} stored items, {algorithm.name} takes "
            f"{np.mean(costs):,.0f} calls a query, and at most {max(costs):,}."
            if costs
            else "max_build_calls leaves too few calls to rehearse a query."
        )
    return _REPORTS[snapshot]


def _calls_of_queries(snapshot: Snapshot) -> list[int]:
    """Return the distances that each of some queries needs, whether or not a cache holds them."""
    settings, counter, engine = snapshot.settings, Counter(Stats()), Engine()
    quiet = attrs.evolve(snapshot, settings=attrs.evolve(settings, counter=counter, progress=False))
    budget = _SHARE_OF_THE_BUDGET * snapshot.space().calls_left
    enough, slots = _SHARE_OF_THE_BUILD * settings.counter.build_calls, snapshot.live_slots()
    chosen = np.random.default_rng(settings.seed).choice(slots, min(_QUERIES, len(slots)), False)
    costs: list[int] = []
    deadline = math.inf
    try:
        for own in chosen[:, None]:
            left = budget - counter.query_calls
            if left < 1 or (counter.query_calls >= enough and time.monotonic() > deadline):
                break
            cap = 0 if left == math.inf else int(left)
            found = joins.graph(engine, quiet, Request(1, own_slots=own, max_calls=cap))
            if cap and not found.exact[0] and found.calls[0] >= cap:
                break
            costs.append(counter.query_calls + counter.cache_hits - sum(costs))
            # The first query may have waited for its code to be compiled.
            deadline = min(deadline, time.monotonic() + _SECONDS)
    finally:
        settings.counter.add(counter.query_calls, 0, counter.cache_hits, 0)
    return costs
