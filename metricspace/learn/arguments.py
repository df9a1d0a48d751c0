"""Checks on estimators' parameters."""

from __future__ import annotations

import contextlib
import numbers
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

import metricspace as ms


class Rule(NamedTuple):
    """What a parameter must be, in words and as a test."""

    wanted: str
    holds: Callable[[Any], bool]

    def check(self, name: str, value: Any) -> None:
        # scikit-learn's error for a bad parameter is both a TypeError and a ValueError, like this.
        if not self.holds(value):
            raise ms.InvalidTypeError(f"{name} must be {self.wanted}, not {value!r}")

    def __or__(self, other: Rule) -> Rule:
        return Rule(
            f"{self.wanted} or {other.wanted}",
            lambda value: self.holds(value) or other.holds(value),
        )


def one_of(*names: str) -> Rule:
    wanted = " or ".join(map(repr, names))
    return Rule(wanted, lambda value: isinstance(value, str) and value in names)


def number(wanted: str, holds: Callable[[Any], bool], kind: type = numbers.Real) -> Rule:
    return Rule(wanted, lambda value: isinstance(value, kind) and holds(value))


NONE = Rule("None", lambda value: value is None)
FUNCTION = Rule("a function", callable)
BOOLEAN = Rule("True or False", lambda value: isinstance(value, (bool, np.bool_)))
COUNT = number("a whole number from 1 up", lambda value: value >= 1, numbers.Integral)
POSITIVE = number("a number above 0", lambda value: value > 0)
ANY_NUMBER = number("a number", lambda value: value == value)
MODE = one_of("connectivity", "distance")

RULES: Mapping[str, Rule] = {
    "contamination": one_of("auto") | number("in (0, 0.5]", lambda value: 0 < value <= 0.5),
    "eps": POSITIVE,
    "leaf_size": COUNT,
    "max_calls": COUNT | NONE,
    "metric_params": Rule("a dict", lambda value: isinstance(value, Mapping)) | NONE,
    "min_samples": COUNT,
    "mode": MODE,
    "n_jobs": number("a whole number other than 0", bool, numbers.Integral) | NONE,
    "n_neighbors": COUNT | NONE,
    "novelty": BOOLEAN,
    "p": POSITIVE | NONE,
    "radius": number("a number from 0 up", lambda value: value >= 0) | NONE,
    "recall": number("in (0, 1]", lambda value: 0 < value <= 1) | NONE,
    "tie_break": one_of("label", "nearest"),
    "weights": one_of("uniform", "distance") | FUNCTION | NONE,
}
"""By parameter. `metric`, `algorithm`, `cache` and `executor` are checked by the index."""


@contextlib.contextmanager
def as_our_errors(hint: str = "") -> Iterator[None]:
    """Raise scikit-learn's complaints about input as our errors, in its words."""
    try:
        yield
    except ms.MetricSpaceError:
        raise
    except TypeError as error:
        raise ms.InvalidTypeError(f"{hint}{error}") from None
    except ValueError as error:
        raise ms.InvalidValueError(f"{hint}{error}") from None
