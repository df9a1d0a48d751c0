"""Posting lists for sparse vectors under a finite p-norm, cosine distance or inner product.

The p-th power of a distance is the two rows' own totals, less a saving in each column that they
share. So a query walks only the lists of its own columns, and then sweeps the totals once. The
subtraction can cancel, so the result only filters, with a margin that grows with the totals. An
inner product has no totals, and its margin grows with each saving.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import attrs
import numpy as np

import metricspace as ms
from metricspace import costs, lanes
from metricspace.kernels import compiled, trailing_zeros, wide_vectors
from metricspace.probe import (
    Probe,
    confirm,
    eligible,
    excludes,
    query_row,
    radius,
    ranks,
    tally,
    tolerance,
    wanted,
)
from metricspace.views import Directions, SparseCoordinates, SparseProducts

_RUN = 32
_LARGEST_P = 16
_UNDERFLOW = 1e-290
_SUBNORMAL = 3e-308  # Below this, the rounding of a distance is no longer relative.
_LARGEST_FACTOR = 1e150
_P, _UNIT, _CLAMP, _DIRECTIONS, _PRODUCTS = range(5)


class Tables(NamedTuple):
    facts: np.ndarray
    """p. A factor that brings typical values near 1. The size that values are then clamped to,
    which shortens distances and prevents overflow. Whether rows are directions. Whether the
    distance is minus their product."""
    scales: np.ndarray
    """One for every column, or none."""
    columns: np.ndarray
    """Those that some item uses, in rising order."""
    starts: np.ndarray
    """Where each one's postings start, and where the last one's end."""
    ids: np.ndarray
    values: np.ndarray
    totals: np.ndarray
    """Each item's sum of p-th powers, less its margin."""


@compiled(inline=True)
def _power(value: float, p: float) -> float:
    return value * value if p == 2.0 else abs(value) if p == 1.0 else abs(value) ** p


@compiled(inline=True)
def _less_margin(total: float, terms: int, p: float) -> float:
    return total * (1.0 - (terms + 8.0 * p) * 2.0**p * 1e-15)


@compiled(inline=True, allocates=False)
def _fitted(facts: np.ndarray, scales: np.ndarray, row: np.ndarray, at: int) -> float:
    scale = scales[int(row[at])] if len(scales) else 1.0
    return min(max(row[at + 1] * (scale * facts[_UNIT]), -facts[_CLAMP]), facts[_CLAMP])


@compiled(allocates=False)
def _postings(tables: Tables, column: float) -> tuple[int, int]:
    low, high = 0, len(tables.columns)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if tables.columns[middle] < column else (low, middle)
    found = low < len(tables.columns) and tables.columns[low] == column
    return tables.starts[low], tables.starts[low + found]


@compiled(allocates=False)
def _take_savings(tables: Tables, query: np.ndarray, bounds: np.ndarray) -> float:
    """Subtract what each item shares with the query, and return the query's own total."""
    own, p = 0.0, tables.facts[_P]
    for at in range(0, len(query), 2):
        value = _fitted(tables.facts, tables.scales, query, at)
        term = _power(value, p)
        own += term
        start, stop = _postings(tables, query[at])
        ids, values = tables.ids[start:stop], tables.values[start:stop]
        if tables.facts[_PRODUCTS]:
            for posting in range(len(ids)):
                product = value * values[posting]
                bounds[ids[posting]] -= product + abs(product) * (len(query) * 1e-15)
        elif p == 2.0:
            for posting in range(len(ids)):
                bounds[ids[posting]] -= 2.0 * value * values[posting]
        else:
            for posting in range(len(ids)):
                other = values[posting]
                bounds[ids[posting]] -= term + _power(other, p) - _power(value - other, p)
    return _less_margin(own, len(query), p)


@compiled(inline=True, allocates=False)
def _reach(tables: Tables, probe: Probe, own: float) -> float:
    """Return the bound beyond which an item is ruled out."""
    if tables.facts[_PRODUCTS]:
        return radius(probe) + tolerance(probe) * abs(radius(probe)) + _UNDERFLOW
    limit = (radius(probe) * (1.0 + tolerance(probe)) + _SUBNORMAL) * tables.facts[_UNIT]
    return _power(limit, tables.facts[_P]) + _UNDERFLOW - own


@compiled(inline=True, allocates=False)
def _least(values: np.ndarray, run: int) -> float:
    return lanes.least(lanes.load(values, run * _RUN, _RUN))


@compiled(inline=True, allocates=False)
def _place_of(values: np.ndarray, run: int, value: float) -> int:
    matches = lanes.bits(lanes.load(values, run * _RUN, _RUN) == value)
    return run * _RUN + trailing_zeros(matches) % _RUN


@compiled(allocates=False)
def _confirm_least(probe: Probe, bounds: np.ndarray, leasts: np.ndarray, run: int) -> None:
    wide_vectors()
    id = _place_of(bounds, run, leasts[run])
    bounds[id] = np.inf
    leasts[run] = _least(bounds, run)
    if not excludes(probe, -np.inf, id):
        confirm(probe, id)


@compiled
def _confirm_strangers(tables: Tables, probe: Probe, query: np.ndarray, bounds: np.ndarray) -> None:
    """Settle the items that share no column with the query. They tie, so the first k do."""
    shares, passed = np.zeros(len(tables.totals), np.bool_), 0
    for at in range(0, len(query), 2):
        start, stop = _postings(tables, query[at])
        for id in tables.ids[start:stop]:
            shares[id] = True
    for id in range(len(shares)):
        if not shares[id]:
            bounds[id] = np.inf
            if passed < wanted(probe) or not excludes(probe, radius(probe), id):
                passed += eligible(probe, id)
                confirm(probe, id)


@compiled
def search(tables: Tables, probe: Probe) -> None:
    wide_vectors()
    query, size = query_row(probe, np.float64), len(tables.totals)
    runs = -(-size // _RUN)
    room = np.empty((runs + runs // _RUN + 1) * _RUN)
    for id in range(size):
        room[id] = tables.totals[id]
    room[size:] = np.inf
    bounds, leasts = room[: runs * _RUN], room[runs * _RUN :]
    own = _take_savings(tables, query, bounds)
    tally(probe, size)
    for run in range(runs):
        leasts[run] = _least(bounds, run)

    # The k least bounds come first, which leaves the radius close to where it will end.
    picks = min(wanted(probe), size) if ranks(probe) else 0
    for _ in range(picks):
        top, least = 0, np.inf
        for other in range(len(leasts) // _RUN):
            bound = _least(leasts, other)
            if bound < least:
                top, least = other, bound
        if least == np.inf or least > _reach(tables, probe, own):
            return
        _confirm_least(probe, bounds, leasts, _place_of(leasts, top, least))
    apart = math.sqrt(2.0) if tables.facts[_DIRECTIONS] else 0.0
    if (tables.facts[_DIRECTIONS] or tables.facts[_PRODUCTS]) and radius(probe) >= apart:
        _confirm_strangers(tables, probe, query, bounds)
        for run in range(runs):
            leasts[run] = _least(bounds, run)
    for run in range(runs):
        while leasts[run] < np.inf and leasts[run] <= _reach(tables, probe, own):
            _confirm_least(probe, bounds, leasts, run)


@compiled
def _fit_rows(
    facts: np.ndarray, scales: np.ndarray, pairs: np.ndarray, offsets: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return every value as `search` sees it, and each row's total."""
    values, totals = np.empty(len(pairs) // 2), np.empty(len(offsets) - 1)
    for id in range(len(totals)):
        total = 0.0
        for at in range(offsets[id], offsets[id + 1], 2):
            values[at // 2] = _fitted(facts, scales, pairs, at)
            total += _power(values[at // 2], facts[_P])
        terms = offsets[id + 1] - offsets[id]
        totals[id] = 0.0 if facts[_PRODUCTS] else _less_margin(total, terms, facts[_P])
    return values, totals


def _has_products(space: ms.Space) -> bool:
    return SparseProducts.name in (space.views or ()) and bool(SparseProducts.of(space))


def _view(space: ms.Space) -> tuple[float, np.ndarray]:
    view = SparseCoordinates(2) if _has_products(space) else SparseCoordinates.of(space)
    return view.p, np.zeros(0) if view.scales is None else view.scales


def _pairs(space: ms.Space) -> tuple[np.ndarray, np.ndarray]:
    rows: Any = space.rows
    return rows.values[rows.offsets[0] : rows.offsets[-1]], rows.offsets - rows.offsets[0]


def _facts(space: ms.Space) -> np.ndarray:
    if _has_products(space):
        return np.array([2.0, 1.0, _LARGEST_FACTOR, False, True])
    (p, scales), (pairs, _) = _view(space), _pairs(space)
    some = pairs.reshape(-1, 2)[:: len(pairs) // 2000 + 1]
    sizes = np.abs(some[:, 1]) * (scales[some[:, 0].astype(np.int64)] if len(scales) else 1.0)
    directions = Directions.name in (space.views or ())
    typical = np.median(sizes[sizes > 0]) if sizes.any() and not directions else 1.0
    # A power of two scales exactly. The limits keep its product with each scale a normal number.
    exponents = np.frexp(scales[scales > 0])[1]
    low, high = -1000 - exponents.min(initial=0), 1000 - exponents.max(initial=0)
    unit = 2.0 ** float(np.clip(-np.frexp(typical)[1], min(low, 0), max(high, 0)))
    return np.array([p, unit, 10 ** (280 / p), directions, False])


@attrs.frozen
class Postings(ms.Algorithm):
    """Lists the rows that use each column; the quickest for sparse vectors."""

    name = "postings"
    needs = ms.Needs(geometry="metric", view=SparseCoordinates.name)
    search = search

    def check(self, space: ms.Space) -> None:
        if not _has_products(space):
            super().check(space)
        if space.views is not None and _view(space)[0] > _LARGEST_P:
            raise ms.GeometryError(f"postings serves p-norms up to p={_LARGEST_P}")
        if len(space) >= 2**32:
            raise ms.LimitError("postings takes fewer than 2**32 items")

    def build(self, space: ms.Space, rng: np.random.Generator) -> Tables:
        facts, scales, (pairs, offsets) = _facts(space), _view(space)[1], _pairs(space)
        values, totals = _fit_rows(facts, scales, pairs, offsets)
        columns = np.unique(pairs[::2])
        places = pairs[::2].astype(np.int64)
        if len(columns) and columns[-1] > 4 * len(places):
            places = np.searchsorted(columns, places)
        # SciPy transposes by counting, in linear time.
        sparse = ms.require("scipy.sparse", "sparse")
        shape = len(space), int(places.max(initial=0)) + 1
        lists = sparse.csr_array((values, places, offsets // 2), shape).tocsc()
        starts = np.unique(lists.indptr).astype(np.int64)
        ids = lists.indices.astype(np.uint32)
        return Tables(facts, scales, columns, starts, ids, lists.data, totals)

    def estimate(self, space: ms.Space, sample: ms.Sample) -> ms.Estimate:
        size, (pairs, offsets) = len(space), _pairs(space)
        seen = min(size, 256)
        counts = np.unique(pairs[: offsets[seen] : 2], return_counts=True)[1]
        walked = size * float((counts * (counts - 1)).sum()) / max(seen * (seen - 1), 1)
        return ms.Estimate(
            build_seconds=150 * costs.PYTHON + costs.sorting(len(pairs) / 2),
            query_calls=2,
            query_seconds=2.5 * costs.JUMP * len(pairs) / size + 2 * costs.STEP * (size + walked),
        )

    def restore(self, saved: ms.SavedTables, space: ms.Space) -> Tables:
        size, facts = len(space), _facts(space)
        bound = 2 * facts[_CLAMP]  # Then no sum is NaN, and every search ends.
        columns = saved.array("columns", np.float64, (None,))
        ids = saved.array("ids", np.uint32, (None,), (0, size))
        return Tables(
            facts=facts,
            scales=_view(space)[1],
            columns=columns,
            starts=saved.array("starts", np.int64, (len(columns) + 1,), (0, len(ids) + 1)),
            ids=ids,
            values=saved.array("values", np.float64, ids.shape, (-bound, bound)),
            totals=saved.array("totals", np.float64, (size,), (0, 1e300)),
        )
