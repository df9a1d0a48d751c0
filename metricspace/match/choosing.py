"""``metric="auto"``: a metric from the columns' types, weighed by how much each tells.

A first search, with a guess at the weights, finds rows whose nearest stands well clear of the
runner-up. A column then counts by how much more alike it is in those matches than in the
runners-up. Text goes into one ``tfidf``, and so do numbers and dates that are either equal or
mistyped, as a postal code is. Others are *quantities*, which differ by their gap up to a cap.
"""

from __future__ import annotations

import collections
import contextlib
import math
from collections.abc import Hashable, Mapping, Sized
from typing import Any

import attrs
import numpy as np

import metricspace as ms
from metricspace.match.neighbors import Finder
from metricspace.match.ranges import paired
from metricspace.match.sides import Side, family, first_value

_GAP_METRICS: dict[Any, str] = {"numbers": "manhattan", "dates": "days", "durations": "days"}
_LONGEST = 2**53
"""A larger number is an identifier: floats could not tell it from the next."""
_ROWS_TO_TRY = 2000
_MOST_MATCHES = 300
_FEWEST_MATCHES = 20
_TRUST_IN_GUESS = 10
"""The guess at a weight counts as this many matches."""
_ONE_PLACE = 1.0
"""Kilometers."""
_LEAST_WEIGHT = 0.01
_OFTEN_NEAR = 0.15
"""A column is a quantity if at least this share of the matches differ in it, but by little."""
_NEAR_SHARE = 0.1
"""A gap is little if only this share of random pairs has a smaller one."""


@attrs.frozen(eq=False)
class _Field:
    """A column, or a latitude and a longitude, and how it is compared."""

    name: Any
    weight: float
    gap_metric: str | None = None
    """None for what can only be text."""
    cap: float | None = None
    """None if it is compared as text."""

    def of(self, side: Side) -> Side:
        return side.only(self.name if self.gap_metric == "great_circle" else (self.name,))

    def is_absent(self, side: Side) -> np.ndarray:
        return np.any([column.missing for column in self.of(side).on.values()], axis=0)

    def distances(
        self, left: Side, right: Side, rows: np.ndarray, others: np.ndarray
    ) -> np.ndarray:
        """Return the distance between each row and its other, where both have a value."""
        metric = ms.get_metric(self.gap_metric if self.cap and self.gap_metric else "tfidf")
        ours, theirs = self.of(left).items(metric), self.of(right).items(metric)
        if metric.fit is not None:
            with ours.at(rows) as first, theirs.at(others) as second:
                metric = metric.fitted(first + second)
        both = ~(self.is_absent(left)[rows] | self.is_absent(right)[others])
        return paired(metric, ours, rows[both], theirs, others[both]).distances

    def random_gaps(self, left: Side, right: Side) -> np.ndarray:
        """Return the gaps of a quantity between random rows, but for those of 0."""
        rng = np.random.default_rng(0)
        rows, others = (rng.integers(side.size, size=_MOST_MATCHES) for side in (left, right))
        gaps = attrs.evolve(self, cap=math.inf).distances(left, right, rows, others)
        return gaps[gaps > 0] if gaps.any() else np.ones(1)


def choose_metric(left: Side, right: Side) -> ms.Metric:
    """Return a metric for joining `left` to `right`, which may be the same table."""
    fields = _fields_of(left, right)
    if len(fields) == 1:
        return ms.get_metric(fields[0].gap_metric or "tfidf")
    fields = [field for field in fields if not any(field.is_absent(s).all() for s in (left, right))]
    if not fields:
        return for_columns(ms.get_metric("tfidf"), left.on)
    fields = [_with_first_cap(field, left, right) for field in fields]
    finder = Finder(left, right, _combined(fields))
    rows, matches, runners_up = _clear_matches(finder)
    if len(rows):
        fields = [_with_cap(field, left, right, rows, matches) for field in fields]
        fields = [_weighed(field, left, right, rows, matches, runners_up) for field in fields]
    return _combined(fields)


def _fields_of(left: Side, right: Side) -> list[_Field]:
    held = {name: _held(left.on[name], right.on[name]) for name in left.on}
    fields, place = [], ms.lat_lon(held)
    if place and all(held[name] == "numbers" for name in place) and _says_place(place):
        fields.append(_Field(place, variety(right.on[place[0]]), "great_circle"))
        held = {name: kind for name, kind in held.items() if name not in place}
    for name, kind in held.items():
        example = first_value([left.on[name], right.on[name]])
        if isinstance(example, Sized) and not isinstance(example, str):
            raise ms.InvalidTypeError(
                f"metric='auto' cannot compare the {type(example).__name__} values of {name!r}; "
                "name a metric, such as 'cosine' for vectors or 'jaccard' for sets"
            )
        is_label = left.on[name].is_category or (kind == "numbers" and abs(example) > _LONGEST)
        gap_metric = None if is_label else _GAP_METRICS.get(kind)
        # Strangers are often near in a number, and seldom in a text.
        fields.append(_Field(name, variety(right.on[name]) / (2 if gap_metric else 1), gap_metric))
    return fields


def _held(ours: ms.Column, theirs: ms.Column) -> str | None:
    """Say what two columns hold. Text that is all ISO dates or times counts as dates."""
    kind = family(ours) or family(theirs)
    if kind == "text":
        texts = np.concatenate([column.values[~column.missing] for column in (ours, theirs)])
        with contextlib.suppress(ms.InvalidTypeError):
            for some in (texts[:1], texts):  # The first is enough to rule out most columns.
                ms.Index(some.tolist(), "days", "full")
            return "dates"
    return kind


def _says_place(names: tuple[Hashable, Hashable]) -> bool:
    """Beside a third column, both names must say so."""
    return ms.lat_lon((*names, "")) is not None


def variety(column: ms.Column) -> float:
    """Guess a weight: the entropy of the values, as a share of the most that it could be."""
    step = len(column) // _ROWS_TO_TRY + 1
    some = column.values[::step][~column.missing[::step]]
    counts = np.array(list(collections.Counter(some.tolist()).values()))
    entropy = np.sum(counts * np.log(len(some) / counts)) / len(column.values[::step])
    return max(float(entropy) / math.log(len(some) + 2), _LEAST_WEIGHT)


def _with_first_cap(field: _Field, left: Side, right: Side) -> _Field:
    """Guess that whole numbers and dates are codes, if there are enough rows to find out."""
    if field.gap_metric is None:
        return field
    if min(left.size, right.size) < 2 * _FEWEST_MATCHES:
        gaps = field.random_gaps(left, right)
        # A join wants the nearest. But nothing shows how far apart two duplicates may be.
        nearest = _ONE_PLACE if field.gap_metric == "great_circle" else gaps.min()
        return attrs.evolve(field, cap=float(nearest if left is right else gaps.max()))
    if _could_be_code(field, right):
        return field
    return attrs.evolve(field, cap=float(np.median(field.random_gaps(left, right))))


def _could_be_code(field: _Field, side: Side) -> bool:
    if field.gap_metric != "manhattan":
        return field.gap_metric == "days" and family(side.on[field.name]) != "durations"
    some = ms.Column(side.on[field.name].values[:: side.size // _ROWS_TO_TRY + 1])
    return all(value is None or value % 1 == 0 for value in some.tolist())


def _clear_matches(finder: Finder) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return rows whose nearest stands clear of the runner-up, and those two for each."""
    links = finder.nearest(finder.left_rows[:: len(finder.left_rows) // _ROWS_TO_TRY + 1], 2)
    seconds = np.flatnonzero(links.ranks() == 1)
    margins = links.distances[seconds] - links.distances[seconds - 1]
    if len(margins) >= 2 * _FEWEST_MATCHES:
        # Few rows may have a match at all, so the clearest set the standard.
        standard = max(np.median(margins), 0.4 * np.sort(margins)[-_FEWEST_MATCHES])
        seconds = seconds[(margins >= standard) & (margins > 0)]
    else:
        seconds = seconds[:0]
    seconds = seconds[:: len(seconds) // _MOST_MATCHES + 1]
    return links.left[seconds], links.right[seconds - 1], links.right[seconds]


def _with_cap(
    field: _Field, left: Side, right: Side, rows: np.ndarray, matches: np.ndarray
) -> _Field:
    """Cap a quantity a little beyond the gaps between matches, or make it text."""
    if field.gap_metric is None:
        return field
    gaps = attrs.evolve(field, cap=math.inf).distances(left, right, rows, matches)
    if len(gaps) < _FEWEST_MATCHES:
        return field
    random_gaps = field.random_gaps(left, right)
    near = np.mean((gaps > 0) & (gaps <= np.quantile(random_gaps, _NEAR_SHARE)))
    if near >= max(_OFTEN_NEAR, np.mean(gaps == 0) / 2):
        cap = min(4 * np.quantile(gaps[gaps > 0], 0.8), np.median(random_gaps))
        return attrs.evolve(field, cap=float(cap))
    is_code = field.gap_metric != "great_circle" and family(right.on[field.name]) != "durations"
    return attrs.evolve(field, cap=None) if is_code else field


def _weighed(
    field: _Field,
    left: Side,
    right: Side,
    rows: np.ndarray,
    matches: np.ndarray,
    runners_up: np.ndarray,
) -> _Field:
    near, far = (field.distances(left, right, rows, others) for others in (matches, runners_up))
    if field.cap is not None:
        near, far = np.minimum(near / field.cap, 1), np.minimum(far / field.cap, 1)
    count = min(len(near), len(far))
    told = far.mean() - near.mean() if count else 0.0
    # A pair with a blank tells nothing.
    weight = (count * told + _TRUST_IN_GUESS * field.weight / 2) / (len(rows) + _TRUST_IN_GUESS)
    return attrs.evolve(field, weight=max(weight, _LEAST_WEIGHT))


def _short(number: float) -> float:
    return float(f"{number:.2g}")


def _combined(fields: list[_Field]) -> ms.Metric:
    """Return the metric, from 0 to 1, in which each field counts by its weight."""
    total = sum(field.weight for field in fields)
    texts = {field.name: _short(field.weight / total) for field in fields if field.cap is None}
    if len(texts) == len(fields):
        return ms.get_metric("tfidf", weights=texts)
    metrics: dict[Hashable, Any] = {}
    weights, caps = [], []
    if texts:
        metrics[tuple(texts)] = ms.get_metric("tfidf", weights=list(texts.values()))
        weights, caps = [_short(sum(texts.values()))], [1.0]
    for field in fields:
        if field.cap is not None:
            metrics[field.name] = field.gap_metric
            caps.append(_short(field.cap))
            weights.append(_short(field.weight / total / caps[-1]))
    return ms.get_metric("fields", metrics=metrics, weights=weights, caps=caps, missing="cap")


def for_columns(metric: ms.Metric, names: Mapping[Hashable, Any]) -> ms.Metric:
    """Return a metric that the user gave; but ``tfidf`` on several columns weighs them alike."""
    if metric.name == "tfidf" and metric.kind == "string" and len(names) > 1:
        return ms.get_metric("tfidf", **{**metric.params, "weights": dict.fromkeys(names, 1)})
    return metric
