"""Bounds each field's term for one query: for some of its values, or for all."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from metricspace.algorithms.fieldwise import sketches
from metricspace.algorithms.fieldwise.tables import (
    BLANKS_DIFFER,
    CAP,
    FIRST,
    FIRST_KEY,
    IGNORED,
    ITEMSIZE,
    KIND,
    LABELS,
    LANES,
    MISSING,
    PENALTY,
    POINTS,
    SEQUENCES,
    SETS,
    SKETCH_WORDS,
    STOP,
    STOP_KEY,
    TERMS,
    WEIGHT,
    Tables,
    find,
    hash_of,
)
from metricspace.algorithms.terms.tables import LEVELS
from metricspace.kernels import compiled, stack
from metricspace.lanes import greater, lesser, load, store
from metricspace.views.records import field_row, has_row, row_length
from metricspace.views.terms import HEADER, HEAVIEST, WEIGHT_BITS, slot_of

BLOCK = 256
HIGHEST = 1e37
"""No bound is higher; infinity marks a value that is never to be listed."""
_BLOCK_WORDS = SKETCH_WORDS * BLOCK
_SAFE, _TINY = 1 - 1e-5, 1e-30
_PRODUCT_ROUNDING = 2e-7

EQUAL, IS_TABLED, IS_COUNTED = range(3)
"""The columns of `Query.marks`. `EQUAL` is the value that the query holds too, or -1."""
GAP, TO_MISSING, LEVEL, REACH = range(4)
"""The columns of `Query.terms`: the least term of any present value but the equal one; that of a
missing value; the term below which all items have been examined; and the next such level."""


class Query(NamedTuple):
    record: np.ndarray
    marks: np.ndarray
    terms: np.ndarray
    sketches: np.ndarray
    bounds: np.ndarray
    """By value, for the fields that are tabled."""


@compiled(inline=True, allocates=False)
def _lowered(term: float) -> float:
    """Return a float32 below the term, by more than the rounding of any sum that holds it."""
    return np.float64(np.float32(max(min(term, HIGHEST) * _SAFE - _TINY, 0.0)))


@compiled
def read_query(tables: Tables, record: np.ndarray) -> Query:
    count = len(tables.facts)
    query = Query(
        record,
        np.zeros((count, 3), np.int64),
        np.zeros((count, 4)),
        np.empty((count, SKETCH_WORDS), np.uint32),
        np.empty(len(tables.hashes), np.float32),
    )
    for field in range(count):
        _read_field(tables, query, field)
    return query


@compiled(allocates=False)
def _read_field(tables: Tables, query: Query, field: int) -> None:
    facts, terms, record = tables.facts[field], tables.terms[field], query.record
    kind, rule, is_missing = facts[KIND], tables.rules[field], record[field] & 1
    gap, equal = 1.0 if kind == LABELS else 0.0, -1 if facts[BLANKS_DIFFER] else facts[MISSING]
    if has_row(record[field]) and kind == SEQUENCES:
        symbols = field_row(record, field, np.uint32)
        sketches.sketch_sequence(symbols, tables.features[field], query.sketches[field])
        gap = sketches.least_between_sequences(rule, len(symbols))
    elif has_row(record[field]) and kind == POINTS:
        sketches.sketch_point(field_row(record, field, np.float64), rule, query.sketches[field])
    if not is_missing:
        digest = hash_of(record, field, facts[ITEMSIZE], tables.seed[0])
        equal = find(tables.hashes, facts[FIRST], facts[MISSING], digest)
    query.marks[field, EQUAL] = equal
    query.marks[field, IS_COUNTED] = not (is_missing and facts[IGNORED])
    gap = terms[PENALTY] if is_missing else min(terms[WEIGHT] * gap, terms[CAP])
    query.terms[field, GAP] = _lowered(gap)
    query.terms[field, TO_MISSING] = 0.0 if equal == facts[MISSING] else _lowered(terms[PENALTY])


@compiled(inline=True, allocates=False)
def is_sketched(tables: Tables, query: Query, field: int) -> bool:
    kind = tables.facts[field, KIND]
    return has_row(query.record[field]) and kind in (SEQUENCES, POINTS)


@compiled(allocates=False)
def _by_sketch(
    tables: Tables, query: Query, field: int, columns: np.ndarray, start: int, out: np.ndarray
) -> None:
    rule, sketch = tables.rules[field], query.sketches[field]
    if tables.facts[field, KIND] == POINTS:
        sketches.bound_points(rule, sketch, columns, start, out)
    else:
        length = row_length(query.record[field])
        sketches.bound_sequences(rule, sketch, length, columns, start, out)


@compiled(allocates=False)
def _to_terms(tables: Tables, query: Query, field: int, distances: np.ndarray) -> None:
    """Turn bounds on the distances to present values into bounds on their terms."""
    terms, gap = tables.terms[field], query.terms[field, GAP]
    weight, cap = _lowered(terms[WEIGHT]), _lowered(terms[CAP])
    extra = gap if query.record[field] & 1 else 0.0
    for place in range(0, len(distances), LANES):
        capped = lesser(greater(load(distances, place, LANES), 0) * weight, cap)
        store(distances, place, greater(lesser(capped + extra, HIGHEST) - _TINY, gap))


@compiled(allocates=False)
def _by_cosine(tables: Tables, query: Query, field: int, out: np.ndarray) -> None:
    """Bound each value's distance by 1 less its cosine with the query, through the keys' lists."""
    facts, is_set = tables.facts[field], tables.facts[field, KIND] == SETS
    members, terms = (
        field_row(query.record, field, np.int32),
        field_row(query.record, field, np.int64),
    )
    count = len(members) if is_set else len(terms) - HEADER
    square = count if is_set else terms[0]
    unit = 1.0 / np.sqrt(max(square, 1)) / LEVELS
    keys = tables.keys[facts[FIRST_KEY] : facts[STOP_KEY]]
    # Each subtraction rounds. Two empty sets are equal, and so are not bounded here.
    out[:] = 1.0 - _PRODUCT_ROUNDING * (count + 2)
    for place in range(count):
        term = np.int64(members[place]) + 1 << WEIGHT_BITS | 1 if is_set else terms[HEADER + place]
        weight = np.float32(unit * (term & HEAVIEST))
        at = facts[FIRST_KEY] + np.int64(slot_of(keys, term))
        for entry in range(np.uint64(tables.key_starts[at]), np.uint64(tables.key_starts[at + 1])):
            out[tables.holders[entry]] -= weight * np.float32(tables.holder_weights[entry])


@compiled(allocates=False)
def table_field(tables: Tables, query: Query, field: int) -> None:
    """Bound the terms of all a field's values."""
    facts, bounds = tables.facts[field], query.bounds
    out, missing = bounds[facts[FIRST] : facts[STOP]], facts[MISSING]
    if is_sketched(tables, query, field):
        _by_sketch(tables, query, field, tables.sketch_columns, facts[FIRST], out)
    elif has_row(query.record[field]) and (facts[KIND] == TERMS or facts[KIND] == SETS):
        _by_cosine(tables, query, field, out)
    else:
        out[:] = 0.0
    _to_terms(tables, query, field, out)
    bounds[missing : facts[STOP]] = np.inf
    if query.marks[field, EQUAL] >= 0:
        bounds[query.marks[field, EQUAL]] = 0.0
    if has_missing(tables, field) and not facts[IGNORED]:
        bounds[missing] = query.terms[field, TO_MISSING]
    query.marks[field, IS_TABLED] = True


@compiled(inline=True, allocates=False)
def has_missing(tables: Tables, field: int) -> bool:
    missing = tables.facts[field, MISSING]
    return tables.starts[missing + 1] > tables.starts[missing]


@compiled(inline=True, allocates=False)
def may_be_ignored(tables: Tables, field: int) -> bool:
    return tables.facts[field, IGNORED] != 0 and has_missing(tables, field)


@compiled(inline=True, allocates=False)
def bound_values(
    tables: Tables, query: Query, field: int, values: np.ndarray, out: np.ndarray
) -> None:
    """Bound the terms of up to `BLOCK` values. That of a missing one that is ignored is no use."""
    if query.marks[field, IS_TABLED]:
        for at in range(np.uint64(len(values))):
            out[at] = query.bounds[np.uint64(values[at])]
        return
    whole = out[: (len(values) + LANES - 1) // LANES * LANES]
    if is_sketched(tables, query, field):
        columns = stack(_BLOCK_WORDS, np.uint32)
        for place, value in enumerate(values):
            for word in range(SKETCH_WORDS):
                columns[word * BLOCK + place] = tables.sketches[np.uint64(value), word]
        _by_sketch(tables, query, field, columns, 0, whole)
        _to_terms(tables, query, field, whole)
    else:
        whole[:] = query.terms[field, GAP]
    equal, missing = query.marks[field, EQUAL], tables.facts[field, MISSING]
    to_missing = np.float32(query.terms[field, TO_MISSING])
    for place, value in enumerate(values):
        out[place] = (
            np.float32(0) if value == equal else to_missing if value == missing else out[place]
        )
