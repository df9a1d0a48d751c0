"""Joins and deduplicates tables whose values are near, not equal."""

from __future__ import annotations

from typing import Any

from metricspace.match import frames
from metricspace.match.finding import find_groups, find_matches
from metricspace.match.results import Groups, Matches, require_how

__all__ = ["Groups", "Matches", "dedupe", "find_groups", "find_matches", "join"]


def join(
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
    how: str = "left",
) -> Any:
    """Join each row of `left` to its nearest rows of `right`.

    Parameters
    ----------
    left, right
        pandas, polars or Arrow tables.
    on, right_on
        The column or columns to compare, and their names in `right` if those differ. A row that is
        blank in all of them matches nothing.
    metric
        A name, a `Metric` or a function. ``"auto"`` chooses from the columns' types, and weighs
        them by how much they tell.
    k
        How many matches a row may have.
    max_distance
        Rows that are farther apart do not match. ``"auto"`` finds the cutoff; None sets none.
    by
        Columns that must be equal, and not blank.
    one_to_one
        Use each right row once at most, taking the nearest pairs first.
    how
        ``"left"`` keeps rows that have no match, with nulls; ``"inner"`` drops them.

    Returns
    -------
    A table of `left`'s kind and order: its columns, then `right`'s (with ``_right`` after a name
    that is taken), then ``distance``. `find_matches` also tells what ``"auto"`` chose.
    """
    require_how(how)
    left = frames.in_memory(left)
    frames.require_room(left, "left", "distance")
    return find_matches(
        left,
        right,
        on,
        right_on=right_on,
        metric=metric,
        k=k,
        max_distance=max_distance,
        by=by,
        one_to_one=one_to_one,
    ).to_frame(how)


def dedupe(
    table: Any, on: Any, *, metric: Any = "auto", max_distance: Any = "auto", by: Any = None
) -> Any:
    """Return `table` with a ``group`` column: the number, from 0, of each row's first duplicate.

    Every two rows of a group are within `max_distance`, so a chain of small differences never joins
    unlike rows. The parameters are those of `join`. `find_groups` also tells what ``"auto"`` chose.
    """
    table = frames.in_memory(table)
    frames.require_room(table, "table", "group")
    return find_groups(table, on, metric=metric, max_distance=max_distance, by=by).to_frame()
