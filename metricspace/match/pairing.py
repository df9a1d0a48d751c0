"""Turns links into matches: one to one, or in groups. Both take the nearest pairs first."""

from __future__ import annotations

import heapq
from collections.abc import Callable

import numpy as np

from metricspace.match.neighbors import Links

More = Callable[[int, np.ndarray], Links]


def one_to_one(candidates: Links, free: np.ndarray, more: More | None = None) -> Links:
    """Match the nearest pair, then the nearest of the rows that are left, and so on.

    Parameters
    ----------
    candidates
        Each left row's nearest few.
    free
        Which right rows may be matched.
    more
        Gives a left row's nearest few among the free rows, once all that it had are taken.
    """
    free, left_over = free.copy(), int(free.sum())
    lefts, rights, distances = (values.tolist() for values in candidates)
    # Each left row has one link in the heap. Its others follow that link in the lists, up to a -1.
    starts = np.flatnonzero(candidates.ranks() == 0).tolist()
    heap, chosen = [(distances[at], lefts[at], at) for at in starts], []
    heapq.heapify(heap)
    lefts, rights, distances = [*lefts, -1], [*rights, -1], [*distances, 0.0]
    while heap and left_over:
        _, row, at = heapq.heappop(heap)
        if free[rights[at]]:
            free[rights[at]], left_over = False, left_over - 1
            chosen.append(at)
            continue
        while lefts[at] == row and not free[rights[at]]:
            at += 1
        if lefts[at] != row and more is not None:
            at = len(lefts)
            for values, added in zip((lefts, rights, distances), more(row, free), strict=True):
                values += [*added.tolist(), -1]
        if lefts[at] == row:
            heapq.heappush(heap, (distances[at], row, at))
    links = Links(np.array(lefts), np.array(rights), np.array(distances, float))
    return Links.gathered([links.where(np.array(chosen, int))])


def tight_groups(links: Links, size: int) -> np.ndarray:
    """Return each row's lowest fellow, in groups whose rows are all linked: complete linkage.

    Two groups merge when the last link between them comes up, so no chain can join unlike rows.
    """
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
    labels = np.arange(size)
    for rows in members.values():
        labels[rows] = min(rows)
    return labels
