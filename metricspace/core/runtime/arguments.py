"""Checks on the numbers that users pass as arguments."""

from __future__ import annotations

import math
import numbers
import operator
import os
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from metricspace.core.errors import InvalidTypeError, InvalidValueError, brief


def whole_number(value: Any, name: str, least: int = 1) -> int:
    """Return `value` as an int, or raise an error that calls it `name`."""
    if type(value) is not int:
        if isinstance(value, bool) or not isinstance(value, numbers.Integral):
            raise InvalidTypeError(f"{name} must be a whole number, not {brief(value)}")
        value = operator.index(value)
    if value < least:
        raise InvalidValueError(f"{name} must be at least {least}, not {value}")
    return value


def at_least(least: int) -> Callable[[Any, Any, Any], None]:
    """Return an attrs validator for a parameter that is a whole number, or None by default."""

    def validate(_: Any, field: Any, value: Any) -> None:
        if value is not None or field.default is not None:
            whole_number(value, field.name, least)

    return validate


def amount(value: Any, name: str, least: int) -> int:
    """Take a whole number, which may be written as 1e6."""
    is_whole = isinstance(value, float) and value.is_integer()
    return whole_number(int(value) if is_whole else value, name, least)


def optional_number(value: Any, name: str, least: int = 1) -> int | None:
    return None if value is None else amount(value, name, least)


def as_array(value: Any) -> np.ndarray:
    """Return `value` as an array; of objects if it is ragged, for the caller to refuse."""
    try:
        return np.asarray(value)
    except ValueError:
        return np.fromiter(value, object)


def as_executor(value: Any) -> Any:
    """Return None, or something with ``submit``; a Dask client gives its executor."""
    executor = value.get_executor(pure=False) if hasattr(value, "get_executor") else value
    if executor is not None and not callable(getattr(executor, "submit", None)):
        raise InvalidTypeError(
            f"executor must be a concurrent.futures.Executor or a Dask client, not {brief(value)}"
        )
    return executor


def as_path(value: Any) -> str:
    if not isinstance(value, (str, bytes, os.PathLike)):
        raise InvalidTypeError(f"path must be a file's path, not {brief(value)}")
    return os.fsdecode(value)


def share(value: Any, name: str) -> float:
    """Return `value` as a float above 0 and at most 1, or raise an error that calls it `name`."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise InvalidTypeError(f"{name} must be a number, not {brief(value)}")
    if not 0 < float(value) <= 1:
        raise InvalidValueError(f"{name} must be above 0 and at most 1, such as 0.95, not {value}")
    return float(value)


def distance_limit(value: Any, name: str, least: float) -> float:
    """Return `value` as a float from `least` up, or raise an error that calls it `name`."""
    if type(value) not in (float, int) and not isinstance(value, numbers.Real):
        if isinstance(value, np.ndarray) and not value.ndim:
            return distance_limit(value.item(), name, least)
        raise InvalidTypeError(f"{name} must be a number, not {brief(value)}")
    if not value >= least:
        raise InvalidValueError(f"{name} must be {least:g} or more, not {value}")
    if type(value) is int and abs(value) > sys.float_info.max:
        return math.inf if value > 0 else -math.inf
    return float(value) + 0.0


def distance_limits(value: Any, name: str, least: float, count: int) -> float | np.ndarray:
    """Return one limit, or an array that has one for each of `count` queries."""
    limits = as_array(value)
    if not limits.ndim:
        return distance_limit(value, name, least)
    if limits.shape != (count,) or limits.dtype.kind not in "iuf":
        raise InvalidTypeError(f"{name} must be a number, or one for each of the {count} queries")
    if count:
        distance_limit(limits.min(), name, least)
    return limits.astype(np.float64) + 0.0
