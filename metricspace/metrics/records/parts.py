"""`Part`: one field of a record, with its metric, its weight and its rule for missing values."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any, NamedTuple

import attrs

import metricspace as ms
from metricspace.kernels import compiled
from metricspace.metrics.records.quantities import Line

IGNORE = -1.0
"""In place of a penalty: leave the field out of any pair in which it is missing."""

_PLAIN = frozenset({str, int, float, bool, type(None)})


def columns_in(field: Hashable) -> tuple[Hashable, ...]:
    """A field is one column, or a tuple of them."""
    return field if isinstance(field, tuple) else (field,)


def which_missing(values: list[Any]) -> list[bool]:
    if _PLAIN.issuperset(map(type, values)):
        return [value is None or value != value for value in values]
    return list(map(ms.is_missing, values))


def present(values: Iterable[Any], missing: list[bool]) -> list[Any]:
    return list(itertools.compress(values, map(operator.not_, missing)))


class Value(NamedTuple):
    """A field's value, ready to be measured; None if it is missing and nothing stands in."""

    missing: bool
    prepared: Any


@attrs.frozen(eq=False)
class Part:
    """One term of a sum over fields.

    A missing value is at `penalty` from a present one, and at 0 from another missing one. The way
    between two present values through a missing one is then twice the penalty, so the triangle
    inequality needs a `cap` there; unless the missing value is also measured as a `stand_in`, which
    makes the term a sum of two metrics.

    Parameters
    ----------
    share
        How much the field counts for, when others are scaled up to stand for it.
    penalty
        None refuses missing values.
    most
        The user's cap on the distance between present values.
    blanks_differ
        Two missing values are at `penalty` too.
    key
        The user's function of each present value. What it returns may be missing.
    line
        Turns each present value into a number.
    """

    field: Hashable
    metric: ms.Metric
    weight: float
    share: float
    penalty: float | None = None
    stand_in: Any = None
    line: Line | None = None
    key: Callable[[Any], Any] | None = None
    most: float = math.inf
    blanks_differ: bool = False

    @property
    def cap(self) -> float:
        if self.penalty in (None, IGNORE) or self.stand_in is not None:
            return self.most
        return min(self.most, 2 * (self.penalty or 0.0))

    def values(self, table: Mapping[Hashable, list[Any]]) -> tuple[list[Any], list[bool]]:
        """Return the field of each record, with the stand-in if it is missing, and which are."""
        columns = [table[column] for column in columns_in(self.field)]
        values: list[Any] = list(columns[0])
        missing = which_missing(values)
        if isinstance(self.field, tuple):
            values = list(zip(*columns, strict=True))
            # A metric on records deals with some missing values itself.
            rule = all if self.metric.kind == "record" else any
            missing = list(map(rule, zip(*map(which_missing, columns), strict=True)))
        if self.key is not None:
            pairs = zip(values, missing, strict=True)
            values = [None if is_absent else self.key(value) for value, is_absent in pairs]
            missing = which_missing(values)
        if self.penalty is None and any(missing):
            problem = f"has no value for {self.field!r}; say what that costs with missing="
            raise ms.BadItem(missing.index(True), problem)
        every, line = range(len(values)), self.line
        if line is not None and line.holds_as_they_are(present(values, missing)):
            line = None
        for position in every if line else itertools.compress(every, missing):
            try:
                if missing[position]:
                    values[position] = self.stand_in
                elif line is not None:
                    values[position] = line.place(values[position])
            except TypeError as error:
                raise self.blame(ms.BadItem(0, str(error), ms.InvalidTypeError), position) from None
        return values, missing

    def items(self, values: list[Any]) -> Any:
        """Return present values as a collection for the metric; rows of numbers get their names."""
        takes_rows = self.metric.kind == "vector" and self.metric.kernel is not None
        is_row = takes_rows and isinstance(self.field, tuple)
        return ms.in_columns(values, columns_in(self.field)) if is_row else values

    def prepared(self, value: Any) -> Any:
        """Return one present value as the metric's Python functions take it."""
        (value,) = self.items([value])
        return value if self.metric.prepare is None else self.metric.prepare(value)

    def blame(self, bad: ms.BadItem, position: int) -> ms.BadItem:
        """Turn a complaint about a value into one about the record that holds it."""
        return ms.BadItem(position, f"has a field {self.field!r} that {bad.problem}", bad.error)


@compiled(inline=True)
def term(distance: float, is_charged: bool, penalty: float, cap: float) -> float:
    """Return what a field adds before its weight; `distance` is 0 where nothing was measured."""
    return (cap if distance > cap else distance) + (penalty if is_charged else 0.0)


@compiled(inline=True)
def rescaled(total: float, counted_weight: float, ignored_weight: float) -> float:
    """Let the fields that were counted stand for those that were ignored."""
    if ignored_weight == 0.0:
        return total
    if counted_weight == 0.0:
        return math.inf
    return total * ((counted_weight + ignored_weight) / counted_weight)
