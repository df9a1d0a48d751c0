"""Hands the probe the items that a tree's points stand for, where it holds equal items once.

A group is measured once. Groups that tie are merged, so the probe meets the ids in order, and the
first that it turns down ends them all.
"""

from __future__ import annotations

import numpy as np

from metricspace.algorithms.copies import members
from metricspace.algorithms.kdtree.candidates import LENGTH, ROOM, sort
from metricspace.kernels import compiled, stack, wide_vectors
from metricspace.probe import Probe, measure_copy, offer_tied

MOST_TIED = 32
_FEWEST_MERGED = 8


@compiled(inline=True, allocates=False)
def _merge(copies: np.ndarray, groups: np.ndarray, lacking: int, merged: np.ndarray) -> int:
    """Write the least ids of some groups in order, if possible more than are `lacking`."""
    total = 0
    for group in groups:
        total += len(members(copies, group))
    # There are enough if each group gives its share, or if any one gives them all.
    enough, by_shares, by_one = min(lacking + 1, total), 0, 1 << 32
    most = min(enough, ROOM // len(groups))
    for group in groups:
        some = members(copies, group)
        by_shares = max(by_shares, some[(len(some) * enough - 1) // total])
        if len(some) > most:
            by_one = min(by_one, some[most - 1])
    count, last = 0, min(by_shares, by_one)
    for group in groups:
        for id in members(copies, group)[:most]:
            if id > last:
                break
            merged[np.uint64(count)], count = id, count + 1
    sort(merged, count, False)
    return count


@compiled(allocates=False)
def confirm_groups(copies: np.ndarray, probe: Probe, groups: np.ndarray, lacking: int) -> int:
    """Confirm the items of up to `MOST_TIED` groups; return how many of k are still `lacking`."""
    wide_vectors()
    distances, merged = stack(MOST_TIED, np.float64), stack(LENGTH, np.uint32)
    for end in range(len(groups)):
        group, place = groups[end], end
        distance = measure_copy(probe, members(copies, group)[0])
        while place and distances[place - 1] > distance:
            distances[place], groups[place] = distances[place - 1], groups[place - 1]
            place -= 1
        distances[place], groups[place] = distance, group
    start = 0
    while start < len(groups):
        stop, distance, offered = start + 1, distances[start], -1
        while stop < len(groups) and distances[stop] == distance:
            stop += 1
        if stop > start + 1:
            count = _merge(copies, groups[start:stop], max(lacking, _FEWEST_MERGED), merged)
            if not offer_tied(probe, merged[:count], distance):
                return 0
            offered = merged[count - 1]
        for group in groups[start:stop]:
            ids, done = members(copies, group), 0
            while done < len(ids) and ids[done] <= offered:
                done += 1
            offer_tied(probe, ids[done:], distance)
            lacking -= len(ids)
        start = stop
    return lacking
