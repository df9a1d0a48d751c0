"""`find_matches` and `find_groups`: from tables to row numbers."""

from __future__ import annotations

import logging
import math
import numbers
from typing import Any

import numpy as np

import metricspace as ms
from metricspace.match import choosing, cutoffs, frames, pairing
from metricspace.match.decoys import short_of_chance
from metricspace.match.links import Links
from metricspace.match.neighbors import Finder
from metricspace.match.results import Groups, Matches
from metricspace.match.sides import Names, Side, as_names, require_alike
from metricspace.match.strangers import short_of_strangers

_LOG = logging.getLogger("metricspace")
_ROWS_FOR_A_CUTOFF = 5000
_FEWEST_ASKED, _MOST_SPARE = 4, 64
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
    if _is_auto(max_distance):
        max_distance = _join_cutoff(finder, k, one_to_one, metric)
    if one_to_one:
        links = _one_to_one(finder, free, max_distance)
    else:
        links = _nearest(finder, finder.left_rows, k, max_distance)
        links = links.with_left_copies(finder.left_copies)

    blanks = np.flatnonzero(ours.is_blank(metric)), np.flatnonzero(~free)
    matches = Matches(metric, max_distance, *links, *blanks, left, right, ours.size)
    _LOG.info("%s", matches)
    return matches


def _nearest(finder: Finder, rows: np.ndarray, k: int, limit: float | None) -> Links:
    return finder.nearest(rows, k, limit).with_right_copies(finder.right_copies, k)


def _join_cutoff(finder: Finder, k: int, one_to_one: bool, metric: ms.Metric) -> float:
    """Find the cutoff among distinct rows: copies would crowd out the strangers that show it."""
    lefts, rights = len(finder.left_rows), len(finder.right_rows)
    step = math.ceil(min(lefts, rights) / _ROWS_FOR_A_CUTOFF) or 1
    nearest = finder.nearest(finder.left_rows[::step], cutoffs.NEIGHBORS)
    if one_to_one:
        chosen = pairing.one_to_one(nearest, finder.right_copies.sizes > 0)
    else:
        chosen = nearest.where(nearest.ranks() == 0)
    cutoff = cutoffs.for_join(nearest, chosen, rights, one_to_one, metric, step)
    cutoff = short_of_chance(cutoff, nearest, chosen, finder, one_to_one)
    matched = chosen if one_to_one else nearest.where(nearest.ranks() < k)
    is_few = min(lefts, rights) < cutoffs.FEWEST_ROWS
    return short_of_strangers(cutoff, matched, finder.left, finder.right, metric, is_few)


def _group_cutoff(finder: Finder, metric: ms.Metric) -> float:
    rows = finder.left_rows
    nearest = finder.nearest(rows[:: len(rows) // _ROWS_FOR_A_CUTOFF + 1], cutoffs.NEIGHBORS)
    cutoff, is_few = cutoffs.for_groups(nearest, metric), len(rows) < cutoffs.FEWEST_ROWS
    cutoff = short_of_chance(cutoff, nearest, nearest.where(nearest.ranks() == 0), finder)
    return short_of_strangers(cutoff, nearest, finder.left, finder.left, metric, is_few)


def _one_to_one(finder: Finder, free: np.ndarray, limit: float | None) -> Links:
    # The nearest is quick to find, and is all that a row needs unless another wants it more.
    firsts = _nearest(finder, finder.left_rows, 1, limit)
    order = np.argsort(firsts.distances, kind="stable")
    wins = np.zeros(len(order), bool)
    wins[order[np.unique(firsts.right[order], return_index=True)[1]]] = True
    wins &= finder.left_copies.sizes[firsts.left] == 1
    others = _nearest(finder, firsts.left[~wins], _FEWEST_ASKED, limit)
    # A row that got fewer than it asked for has seen all its candidates.
    asked = np.bincount(others.left, minlength=finder.left.size) // _FEWEST_ASKED * _FEWEST_ASKED
    asked[firsts.left[wins]] = _FEWEST_ASKED // 2

    def more(row: int, waiting: int, free: np.ndarray) -> Links | None:
        if not asked[row]:
            return None
        k = waiting + min(2 * int(asked[row]), _MOST_SPARE)
        found = finder.nearest_free(row, k, limit, free)
        asked[row] = k if len(found.left) == k else 0
        return found

    candidates = Links.gathered([firsts.where(wins), others])
    return pairing.one_to_one(candidates, free, finder.left_copies, more)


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
    metric = _metric(metric, side, side)
    finder, is_blank = Finder(side, side, metric), side.is_blank(metric)
    if _is_auto(max_distance):
        max_distance = _group_cutoff(finder, metric)

    labels = pairing.tight_groups(finder.pairs(max_distance), side.size)
    copied = np.flatnonzero(finder.left_copies.sizes > 1)
    joins_its_first = np.isin(side.firsts, finder.matches_itself(copied, max_distance))
    labels = np.where(joins_its_first, labels[side.firsts], labels)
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


def _metric(given: Any, left: Side, right: Side) -> ms.Metric:
    if _is_auto(given):
        return choosing.choose_metric(left, right)
    return choosing.for_columns(ms.as_metric(given), left.on)
