"""Examines the items that are near the query in some field, until the rest are too far in all.

Each field has a *level*: every item whose term there is lower has been examined. The levels add up
to a bound for all the others. They rise in rounds, each with four times the last one's budget of
candidates a field: first past the items that hold the query's own value, and then, once bounding
all of a field's values is affordable, past as many as the budget allows. This is the threshold
algorithm (Fagin, Lotem and Naor, 2003), with bounds in place of sorted lists. A query that is near
nothing ends in a sweep, which still measures few items.

Bounding all the values of a field of text takes a pass over them, so a search that needs a like
text there is left to the lists of ``terms``.
"""

from __future__ import annotations

import numpy as np

from metricspace.algorithms.fieldwise.bounding import (
    BLOCK,
    EQUAL,
    GAP,
    HIGHEST,
    IS_COUNTED,
    IS_TABLED,
    LEVEL,
    REACH,
    TO_MISSING,
    Query,
    has_missing,
    may_be_ignored,
    read_query,
    table_field,
)
from metricspace.algorithms.fieldwise.candidates import WAITING, Candidates, examine, sweep, take
from metricspace.algorithms.fieldwise.tables import (
    EFFORT,
    FIRST,
    FIRST_KEY,
    IGNORED,
    KIND,
    LANES,
    MISSING,
    SHARE,
    STOP,
    STOP_KEY,
    UNBOUNDED,
    Tables,
)
from metricspace.algorithms.terms.search import MOST_TERMS, guess, lists_of, walk
from metricspace.algorithms.terms.tables import Tables as TermTables
from metricspace.kernels import compiled, stack, trailing_zeros
from metricspace.lanes import bits, choose, least, lesser, load, splat
from metricspace.probe import (
    Probe,
    excludes,
    query_row,
    radius,
    ranks,
)
from metricspace.views.records import field_row

_FIRST_BUDGET, _GROWTH = 16, 4
_SWEPT_A_CANDIDATE = 64
"""Once the budget is this share of the items, a sweep over all of them is quicker."""
_CANCELLATION = 1e-12
_LEAST_COSINE = 0.2
"""Where neighbors may share less of the leading text, too many would have to be measured."""


@compiled
def search(tables: Tables, probe: Probe) -> None:
    size, record = len(tables.values), query_row(probe, np.int64)
    if len(tables.lead) and _by_lead(tables, record, probe):
        return
    query = read_query(tables, record)
    candidates = Candidates(np.zeros(size // 64 + 1, np.int64), stack(WAITING, np.int64))
    candidates.waiting[BLOCK] = 0
    _search(tables, query, candidates, probe)


@compiled
def _by_lead(tables: Tables, record: np.ndarray, probe: Probe) -> bool:
    """Search as ``terms`` does, if the neighbors must have a like text; tell whether they must."""
    field, scale = tables.lead[0], tables.lead_scale[0]
    facts, row = tables.facts[field], field_row(record, field, np.int64)
    if record[field] & 1 or len(row) > MOST_TERMS:
        return False
    texts = TermTables(
        tables.keys[facts[FIRST_KEY] : facts[STOP_KEY]],
        tables.key_starts[facts[FIRST_KEY] : facts[STOP_KEY] + 1],
        tables.holders,
        tables.holder_weights,
        tables.lead_sketches,
        tables.starts[facts[FIRST] : facts[MISSING] + 1],
        tables.members,
    )
    lists = lists_of(texts, row)
    if ranks(probe):
        guess(texts, probe, lists, scale, np.bool_(False))
    if not radius(probe) <= scale * (1 - _LEAST_COSINE):
        return False
    walk(texts, probe, lists, scale, np.bool_(False))
    return True


@compiled(allocates=False)
def _search(tables: Tables, query: Query, candidates: Candidates, probe: Probe) -> None:
    size, budget = len(tables.values), _FIRST_BUDGET
    while _SWEPT_A_CANDIDATE * budget <= size:
        if _pass_equals(tables, query, candidates, probe, budget) or _raise_levels(
            tables, query, candidates, probe, budget
        ):
            if not excludes(probe, _floor_of_any(tables, query), 0):
                take(tables, query, candidates, probe, tables.sparse)
                examine(tables, query, candidates, probe)
            return
        budget *= _GROWTH
    sweep(tables, query, candidates, probe)


@compiled(allocates=False)
def _floor(tables: Tables, query: Query) -> float:
    """Bound the items that are yet to be examined, and lack one ignored field at most."""
    total, counted, count = 0.0, 0.0, 0
    for field in range(len(tables.facts)):
        total += query.terms[field, LEVEL]
        counted += tables.terms[field, SHARE] * query.marks[field, IS_COUNTED]
        count += query.marks[field, IS_COUNTED]
    if count < 2:  # An item that lacks the only field is infinitely far.
        return total / counted if count else 0.0
    floor = total / counted
    for field in range(len(tables.facts)):
        if query.marks[field, IS_COUNTED] and may_be_ignored(tables, field):
            rest = total * (1 - _CANCELLATION) - query.terms[field, LEVEL]
            floor = min(floor, rest / (counted * (1 + _CANCELLATION) - tables.terms[field, SHARE]))
    return max(floor, 0.0)


@compiled(allocates=False)
def _floor_of_any(tables: Tables, query: Query) -> float:
    """Bound the items that are yet to be examined, whichever fields they lack."""
    floor = HIGHEST
    for field in range(len(tables.facts)):
        if query.marks[field, IS_COUNTED]:
            floor = min(floor, query.terms[field, LEVEL] / tables.terms[field, SHARE])
    return floor


@compiled(allocates=False)
def _pass_equals(
    tables: Tables, query: Query, candidates: Candidates, probe: Probe, budget: int
) -> bool:
    """Examine each affordable list of items with the query's own value; tell if that ends it."""
    for field in range(len(tables.facts)):
        equal, gap = query.marks[field, EQUAL], query.terms[field, GAP]
        if has_missing(tables, field) and not tables.facts[field, IGNORED]:
            gap = (
                gap
                if equal == tables.facts[field, MISSING]
                else min(gap, query.terms[field, TO_MISSING])
            )
        if not query.marks[field, IS_COUNTED] or query.terms[field, LEVEL]:
            continue
        if equal >= 0:
            holders = tables.members[tables.starts[equal] : tables.starts[equal + 1]]
            if len(holders) > budget:
                continue
            take(tables, query, candidates, probe, holders)
            examine(tables, query, candidates, probe)
        query.terms[field, LEVEL] = gap
        if excludes(probe, _floor(tables, query), 0):
            return True
    return False


@compiled(allocates=False)
def _raise_levels(
    tables: Tables, query: Query, candidates: Candidates, probe: Probe, budget: int
) -> bool:
    """Raise the levels as far as is needed or the budget allows; tell if that ends the search."""
    # The least term among so many random items has about `budget` items below it.
    drawn, count = len(tables.values) // budget, len(tables.facts)
    if drawn > tables.sample.shape[1]:
        return False
    needed, gain = radius(probe) - _floor(tables, query), 0.0
    needed *= 1.5 if len(tables.sparse) else 1.02
    for field in range(count):
        level = query.terms[field, REACH] = query.terms[field, LEVEL]
        is_useful = query.marks[field, IS_COUNTED] and tables.facts[field, KIND] != UNBOUNDED
        if not is_useful or gain > needed or tables.facts[field, EFFORT] > budget:
            continue
        if not query.marks[field, IS_TABLED]:
            table_field(tables, query, field)
        reach = np.float32(HIGHEST)
        for place in range(np.uint64(drawn)):
            reach = min(reach, query.bounds[np.uint64(tables.sample[field, place])])
        query.terms[field, REACH] = max(reach, level)
        gain += max(reach - level, 0.0)
    if gain < needed < np.inf and drawn < _GROWTH * _SWEPT_A_CANDIDATE:
        return False  # This last round would not save the sweep.
    for field in range(count):
        level, most = query.terms[field, LEVEL], query.terms[field, REACH]
        if most > level:
            enough = level + (most - level) * min(needed / gain, 1.0)
            _pass_up_to(tables, query, candidates, probe, field, enough)
            if excludes(probe, _floor(tables, query), 0):
                return True
    return False


@compiled(allocates=False)
def _pass_up_to(
    tables: Tables, query: Query, candidates: Candidates, probe: Probe, field: int, reach: float
) -> None:
    """Examine the items whose term is at a field's level or below `reach`, and raise the level."""
    level, beyond = np.float32(query.terms[field, LEVEL]), splat(np.float32(HIGHEST), LANES)
    for first in range(tables.facts[field, FIRST], tables.facts[field, STOP], LANES):
        bounds = load(query.bounds, first, LANES)
        is_near = (bounds < reach) | (bounds <= level)
        beyond = choose(is_near, beyond, lesser(beyond, bounds))
        listed = bits(is_near & (bounds >= level))
        while listed:
            value = first + trailing_zeros(listed)
            holders = tables.members[tables.starts[value] : tables.starts[value + 1]]
            take(tables, query, candidates, probe, holders)
            listed &= listed - np.uint64(1)
    examine(tables, query, candidates, probe)
    query.terms[field, LEVEL] = least(beyond)
