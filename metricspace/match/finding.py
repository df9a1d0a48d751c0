"""`find_matches` and `find_groups`: from tables to row numbers."""

from __future__ import annotations

import logging
import numbers
from typing import Any

import numpy as np

import metricspace as ms
from metricspace.match import choosing, cutoffs, frames, pairing
from metricspace.match.neighbors import Finder, Links
from metricspace.match.results import Groups, Matches
from metricspace.match.sides import Names, Side, as_names, require_alike

_LOG = logging.getLogger("metricspace")
_ROWS_FOR_A_CUTOFF = 5000
_CANDIDATES = 4
"""How many right rows a left row asks for at a time, when matching one to one."""


def find_matches(
    left: Any,
    right: Any,
    on: Any,
    *,
    right_on: Any = None,
    metric: Any = "auto",
    k: int = 1,
    max_distance: Any = None,
    by: Any = None,
    one_to_one: bool = False,
) -> Matches:
    """Do what `join` does, but return the pairs of row numbers, and what "auto" chose.

    The tables may also be lists of records, or mappings from names to columns.
    """
    names, equal, k = _compared(on), as_names(by, "by"), ms.whole_number(k, "k")
    right_names = names if right_on is None else as_names(right_on, "right_on")
    if len(right_names) != len(names):
        raise ms.InvalidValueError(f"right_on must name a column for each of {list(names)}")
    if one_to_one and k > 1:
        raise ms.InvalidValueError("one_to_one gives each row one match at most, so k must be 1")
    _require_cutoff(max_distance)
    left, right = frames.in_memory(left), frames.in_memory(right)
    ours = Side.read(left, "left", names, equal, names)
    theirs = Side.read(right, "right", right_names, equal, names)
    require_alike(ours, theirs, right_names)
    metric = _metric(metric, ours, theirs)

    finder, free = Finder(ours, theirs, metric), ~theirs.is_blank(metric)
    asked = _CANDIDATES if one_to_one else k
    if _is_auto(max_distance):
        asked = max(asked, cutoffs.NEIGHBORS)
        links = finder.nearest(finder.left_rows, asked)
        max_distance = _join_cutoff(links, free, one_to_one, metric)
        links = links.where(links.distances <= max_distance)
    else:
        links = finder.nearest(finder.left_rows, asked, max_distance)
    if one_to_one:
        links = _one_to_one(finder, links, free, asked, max_distance)
    links = links.where(links.ranks() < k)

    blanks = np.flatnonzero(ours.is_blank(metric)), np.flatnonzero(~free)
    matches = Matches(metric, max_distance, *links, *blanks, left, right, ours.size)
    _LOG.info("%s", matches)
    return matches


def _join_cutoff(links: Links, free: np.ndarray, one_to_one: bool, metric: ms.Metric) -> float:
    nearest = links.where(links.ranks() < cutoffs.NEIGHBORS)
    chosen = pairing.one_to_one(nearest, free) if one_to_one else links.where(links.ranks() == 0)
    return cutoffs.for_join(nearest, chosen, free.sum(), one_to_one, metric)


def _one_to_one(
    finder: Finder, links: Links, free: np.ndarray, asked: int, limit: float | None
) -> Links:
    has_more = np.bincount(links.left, minlength=finder.left.size) == asked

    def more(row: int, free: np.ndarray) -> Links:
        if not has_more[row]:
            return links.where(np.zeros(0, int))
        found = finder.nearest(np.array([row]), asked, limit, free)
        has_more[row] = len(found.left) == asked
        return found

    return pairing.one_to_one(links, free, more)


def find_groups(
    table: Any, on: Any, *, metric: Any = "auto", max_distance: Any = "auto", by: Any = None
) -> Groups:
    """Do what `dedupe` does, but return the labels, and what "auto" chose.

    The table may also be a list of records, or a mapping from names to columns.
    """
    if max_distance is None:
        raise ms.InvalidTypeError("max_distance must be a number or 'auto', not None")
    _require_cutoff(max_distance)
    names, table = _compared(on), frames.in_memory(table)
    side = Side.read(table, "table", names, as_names(by, "by"), names)
    # Only the first of equal rows is searched, or many copies would make a square number of pairs.
    firsts = side.first_copies(np.arange(side.size))
    is_first = firsts == np.arange(side.size)
    metric = _metric(metric, side, side, np.flatnonzero(is_first & ~side.is_blank()))
    is_blank = side.is_blank(metric)
    finder = Finder(side, side, metric, np.flatnonzero(is_first & ~is_blank))
    if _is_auto(max_distance):
        some = finder.left_rows[:: len(finder.left_rows) // _ROWS_FOR_A_CUTOFF + 1]
        nearest = finder.nearest(some, cutoffs.NEIGHBORS)
        max_distance = cutoffs.for_groups(nearest, metric)

    labels = pairing.tight_groups(finder.pairs(max_distance), side.size)
    copied = np.unique(firsts[~is_first & ~is_blank])
    joins_its_first = np.isin(firsts, finder.matches_itself(copied, max_distance))
    labels = np.where(joins_its_first, labels[firsts], labels)
    groups = Groups(metric, max_distance, labels, np.flatnonzero(is_blank), table)
    _LOG.info("%s", groups)
    return groups


def _is_auto(setting: Any) -> bool:
    return isinstance(setting, str) and setting == "auto"


def _compared(on: Any) -> Names:
    if not (names := as_names(on, "on")):
        raise ms.InvalidValueError("on must name at least one column")
    return names


def _require_cutoff(max_distance: Any) -> None:
    is_number = isinstance(max_distance, numbers.Real) and not isinstance(max_distance, bool)
    if not (is_number or max_distance is None or _is_auto(max_distance)):
        raise ms.InvalidTypeError(f"max_distance must be a number or 'auto', not {max_distance!r}")


def _metric(given: Any, left: Side, right: Side, among: np.ndarray | None = None) -> ms.Metric:
    if _is_auto(given):
        return choosing.choose_metric(left, right, among)
    return choosing.for_columns(ms.as_metric(given), left.on)
