"""Refuses items that a metric could measure, but hardly as their owner meant."""

from __future__ import annotations

import re
from typing import Any

import numpy as np

from metricspace.core.errors import BadItem, InvalidTypeError
from metricspace.core.items.records import Names, is_sequence

_TEXT = frozenset({str, np.str_})
_AXIS = re.compile("(?<![a-z])[xy](?![a-z])")


def are_text(items: Any) -> bool:
    return type(items) is list and _TEXT.issuperset(map(type, items))


def _holds_words(item: Any) -> bool:
    """Tell whether a string metric would take this for a sequence of words, not of letters."""
    is_plain = is_sequence(item) and not getattr(item, "columns", ())
    return is_plain and all(isinstance(x, str) for x in item) and any(len(x) != 1 for x in item)


def refuse_words(items: Any, noun: str) -> None:
    """Refuse a list of strings among an index's strings, where it would be one item of tokens."""
    if are_text(items):
        return
    for position, item in enumerate(items):
        if not _holds_words(item):
            continue
        if len(item) == 1:
            remedy = "pass the string itself"
        elif noun == "query":
            remedy = "to search for each, call nearest_batch or within_batch with that list"
        else:
            remedy = "to store each, pass that list itself"
        problem = f"is a sequence of strings, and the items are single strings; {remedy}"
        raise BadItem(position, problem, InvalidTypeError)


def refuse_wrapped_strings(items: Any) -> None:
    """Refuse rows of one string each, as a cursor gives them: all would be one edit apart."""
    are_cells = all(is_sequence(item) and len(item) == 1 for item in items)
    if are_cells and any(map(_holds_words, items)):
        raise BadItem(
            0,
            "is a row that holds one string, like every item; pass the strings themselves, or "
            "key=lambda row: row[0] (or key=tuple, to measure each as a single token)",
            InvalidTypeError,
        )


def refuse_x_y(columns: Names) -> None:
    """Refuse places named x and y: on a map x is the longitude, but by position the latitude."""
    if [_AXIS.findall(str(name).lower()) for name in columns] == [["x"], ["y"]]:
        problem = f"has the columns {list(columns)}; name them lat and lon, to say which is which"
        raise BadItem(0, problem)
