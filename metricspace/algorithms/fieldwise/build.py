"""Builds the tables of ``fieldwise``, one field at a time. It measures nothing."""

from __future__ import annotations

import itertools

import numpy as np

import metricspace as ms
from metricspace.algorithms.fieldwise import sketches, tables
from metricspace.algorithms.fieldwise.tables import (
    LANES,
    SKETCH_WORDS,
    Tables,
    field_words,
    hash_of,
)
from metricspace.algorithms.terms import tables as bags
from metricspace.kernels import compiled
from metricspace.views import Labels, Overlap, ScaledCoordinates, Symbols, Terms
from metricspace.views.records import LONGEST, START_SHIFT, Field, field_row, row_length
from metricspace.views.terms import HEADER, WEIGHT_BITS

_MOST_DRAWN = 1024
_VALUES_A_CANDIDATE, _HOLDERS_A_CANDIDATE = 48, 8
"""How many values can be bounded, or entries of a key's list read, in the time of one candidate."""
_KNOTS = np.geomspace(1e-9, 1e12, 1000)
_MOST_NAMESAKES = 32
_NO_BAGS = bags.Tables(
    *(np.zeros(size, kind) for size, kind in ((0, np.int64), (1, np.int64), (0, np.uint32))),
    *(np.zeros(0, kind) for kind in (np.uint8, np.uint8, np.int64, np.int32)),
)


class FieldIndex:
    """One field's distinct values, with what bounds their distances."""

    def __init__(self, rows: ms.Ragged, number: int, field: Field, seed: int) -> None:
        self._rows, self._number, self._field = rows, number, field
        headings = rows.values[rows.offsets[:-1] + number]
        present = np.flatnonzero(headings & 1 == 0)
        itemsize = field.dtype.itemsize
        hashes = _hashes(rows.values, rows.offsets[present], number, itemsize, seed)
        self.hashes, codes = np.unique(hashes, return_inverse=True)
        self.values = np.full(len(rows), len(self.hashes), np.int32)
        self.values[present] = codes
        # Where a record that holds each value begins.
        self._records = np.empty(len(self.hashes), np.int64)
        self._records[codes] = rows.offsets[present]
        pairs = rows.offsets[present], self._records[codes]
        self.has_clash = not _are_equal(rows.values, *pairs, number, itemsize)

        self.size = (len(self.hashes) // LANES + 1) * LANES
        self.weight, self.rule = field.weight, np.zeros(sketches.RULE_SIZE)
        self.features = np.full((sketches.BUCKETS, sketches.OCCURRENCES), sketches.NO_BIT, np.uint8)
        self.sketches = np.zeros((self.size, SKETCH_WORDS), np.uint32)
        self.bags, self.kind = _NO_BAGS, kind_of(field) if len(self.hashes) else tables.LABELS
        self._lengths = rows.values[self._records + number] >> 1 & LONGEST
        if self.kind == tables.SEQUENCES and self._lengths.max() > sketches.LONGEST_SKETCHED:
            self.kind = tables.UNBOUNDED
        if self.kind == tables.SEQUENCES:
            self._sketch_sequences()
        elif self.kind == tables.POINTS:
            self._sketch_points()
        elif self.kind in (tables.TERMS, tables.SETS):
            self._list_keys()

    @property
    def effort(self) -> int:
        holders = (np.diff(self.bags.starts).astype(np.float64) ** 2).sum() / self.size
        return int(self.size / _VALUES_A_CANDIDATE + holders / _HOLDERS_A_CANDIDATE)

    @property
    def scale(self) -> float:
        """Return what a `Tables.lead_scale` would be, or 0 if the field is not fit to lead."""
        field, counts = self._field, np.bincount(self.values, minlength=len(self.hashes) + 1)
        namesakes = (counts[:-1].astype(np.float64) ** 2).sum() / len(self.values)
        if self.kind != tables.TERMS or namesakes > _MOST_NAMESAKES:
            return 0.0
        return field.weight * min(field.cap, field.penalty if counts[-1] else 1.0, 1.0)

    def _own_starts(self) -> np.ndarray:
        """Return the word at which each value's row begins."""
        return self._records + (self._rows.values[self._records + self._number] >> START_SHIFT)

    def _own_rows(self) -> ms.Ragged:
        """Return each value's row, as the field's kernel packed it."""
        dtype, values, words = self._field.dtype, self._rows.values, self._own_starts()
        rows = ms.Ragged.from_lengths(values.view(dtype), self._lengths)
        shifts = np.repeat(words * (8 // dtype.itemsize) - rows.offsets[:-1], self._lengths)
        return ms.Ragged(rows.values[shifts + np.arange(len(shifts))], rows.offsets)

    def _sketch_sequences(self) -> None:
        field, where = self._field, (self._rows.values, self._records, self._number)
        rule = field.views[Symbols.name].rule(field.metric.tolerance)
        self.rule[: len(rule)] = rule
        counts = np.zeros(self.features.shape, np.int64)
        _count_features(*where, counts)
        commonest = np.argsort(-counts, axis=None, kind="stable")[: sketches.NO_BIT]
        self.features.reshape(-1)[commonest] = np.arange(sketches.NO_BIT)
        _sketch_sequences(*where, self.features, self.sketches)

    def _sketch_points(self) -> None:
        metric, view, rule = (
            self._field.metric,
            self._field.views[ScaledCoordinates.name],
            self.rule,
        )
        points = self._own_rows().values.reshape(len(self.hashes), -1)
        scales = np.ones(points.shape[1]) if view.scales is None else view.scales
        some = points[:: len(points) // _MOST_DRAWN + 1]
        low, middle, high = np.quantile(some, [0.1, 0.5, 0.9], axis=0, method="nearest")
        axes = np.argsort((low - high) * scales, kind="stable")[:SKETCH_WORDS]
        power, factor = _power_law(metric)
        # With the weight in the sketches, they are of an ordinary size whatever the field's unit.
        weight, self.weight, places = self.weight, 1.0, np.arange(len(axes))
        factor *= weight ** (1 / power) * (1 - metric.tolerance)
        rule[sketches.AXES + places], rule[sketches.CENTERS + places] = axes, middle[axes]
        rule[sketches.SCALES + places] = np.minimum(scales[axes] * factor, 1e300)
        rule[sketches.SUM_FACTOR], rule[sketches.IS_SQUARED] = (
            len(axes) ** (1 / view.p - 1),
            power - 1,
        )
        ends = (0.0, np.inf) if metric.monotone is None else _KNOTS[[0, -1]]
        rule[[sketches.LEAST, sketches.MOST]] = np.multiply(ends, weight)
        _sketch_points(self._rows.values, self._records, self._number, rule, self.sketches)

    def _list_keys(self) -> None:
        values, starts, lengths = self._rows.values, self._own_starts(), self._lengths
        if self.kind == tables.SETS:  # Each member becomes a term of weight 1.
            rows = self._own_rows()
            terms = rows.values.astype(np.int64) + 1 << WEIGHT_BITS | 1
            values = np.insert(terms, rows.offsets[:-1].repeat(HEADER), lengths.repeat(HEADER))
            starts, lengths = rows.offsets[:-1] + HEADER * np.arange(len(rows)), lengths + HEADER
        values = values.view()
        values.setflags(write=False)
        self.bags = bags.tables_of(values, starts, starts + lengths)


def kind_of(field: Field) -> int:
    """Return how a field's distances can be bounded, given the views of its kernel."""
    views, overlap = field.views, field.views.get(Overlap.name)
    if isinstance(views.get(ScaledCoordinates.name), ScaledCoordinates):
        return tables.POINTS if field.dtype == np.float64 else tables.UNBOUNDED
    if field.metric.monotone is not None:
        return tables.UNBOUNDED
    for view, kind in ((Labels, tables.LABELS), (Symbols, tables.SEQUENCES), (Terms, tables.TERMS)):
        if isinstance(views.get(view.name), view) and field.dtype == view.layout.query:
            return kind
    if isinstance(overlap, Overlap) and overlap.form == "members" and field.dtype == np.int32:
        # Such a distance is at least Dice's, and that at least 1 less the cosine.
        is_share = overlap.fixed == 0 and overlap.total == 1 and overlap.shared <= 0
        return tables.SETS if is_share else tables.UNBOUNDED
    return tables.UNBOUNDED


def _power_law(metric: ms.Metric) -> tuple[int, float]:
    """Return a power and a factor such that a distance is at least ``(factor * norm) ** power``.

    Under `Monotone` that holds from the first of `_KNOTS` to the last. Between two of them, the
    distance is at least the lower and the norm at most that of the higher.
    """
    if metric.monotone is None:
        return 1, 1.0
    with np.errstate(divide="ignore"):
        norms = metric.to_metric(_KNOTS)
        factors = {power: (_KNOTS[:-1] ** (1 / power) / norms[1:]).min() for power in (1, 2)}
    at_one = norms[np.searchsorted(_KNOTS, 1.0)]
    power = max(factors, key=lambda power: (factors[power] * at_one) ** power)
    return power, min(factors[power], 1e100)


def build(space: ms.Space, fields: tuple[Field, ...], rng: np.random.Generator) -> Tables:
    rows, size = space.rows, len(space)
    for seed in itertools.count():
        indexes = [FieldIndex(rows, number, field, seed) for number, field in enumerate(fields)]
        if not any(index.has_clash for index in indexes):
            break
    firsts = np.cumsum([0, *(index.size for index in indexes)])
    first_keys = np.cumsum([0, *(len(index.bags.terms) for index in indexes)])
    hashes, values = np.zeros(firsts[-1], np.int64), np.empty((size, len(fields)), np.int32)
    facts, terms, lacking = [], [], np.zeros(size, np.int64)
    total_share = sum(field.share for field in fields)
    for number, (field, index) in enumerate(zip(fields, indexes, strict=True)):
        first, stop = firsts[number : number + 2]
        missing, keys = first + len(index.hashes), first_keys[number : number + 2]
        hashes[first:missing], values[:, number] = index.hashes, first + index.values
        layout = index.kind, field.dtype.itemsize, first, missing, stop
        facts.append((*layout, field.ignored, field.blanks_differ, *keys, index.effort))
        weighted = field.weight * field.penalty, field.weight * field.cap
        terms.append((index.weight, field.share / total_share, *weighted))
        lacking += field.ignored & (values[:, number] == missing)
    starts = np.append(0, np.bincount(values.reshape(-1), minlength=len(hashes)).cumsum())
    sketched = np.concatenate([index.sketches for index in indexes])
    listed = [index.bags for index in indexes]
    scales = np.array([index.scale for index in indexes])
    lead = np.argsort(-scales)[: int(scales.any())]
    return Tables(
        np.array(facts, np.int64),
        np.array(terms, np.float64),
        np.array([seed]),
        hashes,
        values,
        starts,
        _members(values, starts),
        np.ascontiguousarray(values[rng.integers(size, size=_MOST_DRAWN)].T),
        np.flatnonzero(lacking > 1).astype(np.int32),
        np.array([index.rule for index in indexes]),
        np.array([index.features for index in indexes]),
        sketched,
        sketched.T.flatten(),
        np.concatenate([each.terms for each in listed]),
        np.concatenate([[0], *(np.diff(each.starts) for each in listed)]).cumsum(),
        np.concatenate([each.ids for each in listed]),
        np.concatenate([each.weights for each in listed]),
        lead,
        scales[lead],
        (listed[lead[0]] if len(lead) else _NO_BAGS).sketches,
    )


@compiled
def _hashes(
    words: np.ndarray, records: np.ndarray, field: int, itemsize: int, seed: int
) -> np.ndarray:
    hashes = np.empty(len(records), np.int64)
    for place, start in enumerate(records):
        hashes[place] = hash_of(words[start:], field, itemsize, seed)
    return hashes


@compiled(allocates=False)
def _are_equal(
    words: np.ndarray, firsts: np.ndarray, seconds: np.ndarray, field: int, itemsize: int
) -> bool:
    """Tell whether each of these pairs of records has the same row in a field."""
    for pair in range(len(firsts)):
        first, second = words[firsts[pair] :], words[seconds[pair] :]
        if row_length(first[field]) != row_length(second[field]):
            return False
        theirs = field_words(second, field, itemsize)
        for place, word in enumerate(field_words(first, field, itemsize)):
            if word != theirs[place]:
                return False
    return True


@compiled(allocates=False)
def _count_features(words: np.ndarray, records: np.ndarray, field: int, counts: np.ndarray) -> None:
    for start in records:
        sketches.count_features(field_row(words[start:], field, np.uint32), counts)


@compiled(allocates=False)
def _sketch_sequences(
    words: np.ndarray, records: np.ndarray, field: int, features: np.ndarray, out: np.ndarray
) -> None:
    for value, start in enumerate(records):
        sketches.sketch_sequence(field_row(words[start:], field, np.uint32), features, out[value])


@compiled(allocates=False)
def _sketch_points(
    words: np.ndarray, records: np.ndarray, field: int, rule: np.ndarray, out: np.ndarray
) -> None:
    for value, start in enumerate(records):
        sketches.sketch_point(field_row(words[start:], field, np.float64), rule, out[value])


@compiled
def _members(values: np.ndarray, starts: np.ndarray) -> np.ndarray:
    members, ends = np.empty(values.size, np.int32), starts.copy()
    for id in range(len(values)):
        for value in values[id]:
            members[ends[value]] = id
            ends[value] += 1
    return members
