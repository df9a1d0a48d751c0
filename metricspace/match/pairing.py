"""Turns links into matches: one to one, or in groups. Both take the nearest pairs first."""

from __future__ import annotations

import heapq
from collections.abc import Callable

import numpy as np

from metricspace.match.links import Classes, Links

More = Callable[[int, int, np.ndarray], Links | None]


def one_to_one(
    candidates: Links, free: np.ndarray, copies: Classes | None = None, more: More | None = None
) -> Links:
    """Match the nearest pair, then the nearest of the rows that are left, and so on.

    Parameters
    ----------
    candidates
        Each left row's nearest few.
    free
        Which right rows may be matched.
    copies
        The rows that each left row stands for. They take its candidates in turn.
    more
        Called with a left row whose candidates are all taken, how many of its copies still wait,
        and `free`. It gives the nearest few among those, if there may be any.
    """
    free, left_over = free.copy(), int(free.sum())
    # A left row's links follow each other in these lists, up to another row or a -1.
    lefts, rights, distances = ([*values.tolist(), -1] for values in candidates)
    starts = np.flatnonzero(candidates.ranks() == 0)
    counts = np.ones_like(starts) if copies is None else copies.sizes[candidates.left[starts]]
    heap = [
        (distances[at], lefts[at], at, waiting)
        for at, waiting in zip(starts.tolist(), counts.tolist(), strict=True)
    ]
    heapq.heapify(heap)
    rows, chosen = [], []
    while heap and left_over:
        _, row, at, waiting = heapq.heappop(heap)
        first = lefts[at]
        if free[rights[at]]:
            free[rights[at]], left_over, waiting = False, left_over - 1, waiting - 1
            rows.append(row)
            chosen.append(at)
            if copies is None or not waiting:
                continue
            row = int(copies[first][-waiting])
        while lefts[at] == first and not free[rights[at]]:
            at += 1
        if lefts[at] != first and more and (added := more(first, waiting, free)):
            at = len(lefts)
            for values, new in zip((lefts, rights, distances), added, strict=True):
                values += [*new.tolist(), -1]
        if lefts[at] == first:
            heapq.heappush(heap, (distances[at], row, at, waiting))
    matched = np.array(rights)[chosen], np.array(distances, float)[chosen]
    return Links.gathered([Links(np.array(rows, np.int64), *matched)])


def tight_groups(links: Links, size: int) -> np.ndarray:
    """Return each row's lowest fellow, in groups whose rows are all linked: complete linkage.

    Two groups merge when the last link between them comes up, so no chain can join unlike rows.
    """
    labels, is_whole = _lone_cliques(links, size)
    links = links.where(~is_whole[links.left])
    order = np.lexsort((links.right, links.left, links.distances))
    group_of: dict[int, int] = {}
    members: dict[int, list[int]] = {}
    between: dict[int, dict[int, int]] = {}
    for row in np.union1d(links.left, links.right).tolist():
        group_of[row], members[row], between[row] = row, [row], {}
    for first, second in zip(links.left[order].tolist(), links.right[order].tolist(), strict=True):
        kept, gone = group_of[first], group_of[second]
        count = between[kept][gone] = between[gone][kept] = between[kept].get(gone, 0) + 1
        if count < len(members[kept]) * len(members[gone]):
            continue
        if len(members[kept]) < len(members[gone]):
            kept, gone = gone, kept
        del between[kept][gone], between[gone][kept]
        for other, count in between.pop(gone).items():
            del between[other][gone]
            between[kept][other] = between[other][kept] = between[kept].get(other, 0) + count
        group_of.update(dict.fromkeys(members[gone], kept))
        members[kept] += members.pop(gone)
    for rows in members.values():
        labels[rows] = min(rows)
    return labels


def _lone_cliques(links: Links, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Label the groups whose rows are linked to each other and to no more; tell who is in one."""
    lowest = np.arange(size)
    np.minimum.at(lowest, links.right, links.left)
    ours, theirs, sizes = lowest[links.left], lowest[links.right], np.bincount(lowest, None, size)
    is_inner = ours == theirs
    is_whole = np.bincount(ours[is_inner], None, size) == sizes * (sizes - 1) // 2
    is_whole[ours[~is_inner]] = is_whole[theirs[~is_inner]] = False
    return np.where(is_whole[lowest], lowest, np.arange(size)), is_whole[lowest]
