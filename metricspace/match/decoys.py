"""Lowers an automatic cutoff to where rows seldom come as near by chance.

Some strangers look like matches: two villages that happen to be close, or rows that share a date of
birth, which weights that are learned without labels then favor. A *decoy* is nobody's match, so it
comes near a row just as often as chance allows. For several columns, it takes each of its values
from another row. Under a metric with no unit, it is a point dropped among a row's neighbors.
"""

from __future__ import annotations

import numpy as np

import metricspace as ms
from metricspace.match import cutoffs
from metricspace.match.choosing import variety
from metricspace.match.links import Links
from metricspace.match.neighbors import Finder
from metricspace.match.ranges import paired
from metricspace.match.sides import Side

_DECOYS_A_ROW, _MOST_DECOYS = 5, 2500
_DROPPED_POINTS = 20_000
_SPARE_NEIGHBORS = 3
_LIKE_AS_TEXT, _LIKE_IN_OTHER_COLUMNS = 0.45, 0.7
"""Duplicates are this near in all, and this near apart from the one column that they may share."""
_CAUTION = 3
"""How many standard errors to add to the count of false matches."""
_COST_IN_ONE_TABLE, _COST_IN_A_JOIN = 1.5, 2.0
"""A false match is among those found too, so 2 weighs it as much as a true one.

A decoy's terms are in the right table, so they weigh less than those of a real left row, and a
join's decoys come near a little too seldom.
"""


def short_of_chance(
    cutoff: float, nearest: Links, chosen: Links, finder: Finder, is_sole: bool = False
) -> float:
    """Return `cutoff`, or a lower one if decoys do about as well as the `chosen` of the nearest."""
    matched, rows = np.sort(chosen.distances), np.unique(nearest.left)
    kept = matched[matched <= cutoff]
    if not kept.any():
        return cutoff
    if not cutoffs.runs_to_1(finder.metric):
        count, by_chance = _DROPPED_POINTS, _nearest_of_dropped_points(nearest)
    elif len(finder.left.on) > 1:
        count = min(_DECOYS_A_ROW * len(rows), _MOST_DECOYS)
        near = _near_decoys(finder, rows[np.arange(count) * len(rows) // count], cutoff)
        if is_sole:  # A right row that is taken by then can make no false match.
            taken_at = np.full(finder.right.size, np.inf)
            taken_at[chosen.right] = chosen.distances
            near = near.where(near.distances < taken_at[near.right])
        by_chance = near.distances[near.ranks() == 0]
    else:
        return cutoff
    found, hits = (np.searchsorted(each, kept, "right") for each in (kept, np.sort(by_chance)))
    # Each row that is left unmatched stands for as many false matches as the odds of one.
    false = (len(rows) - found + 1) * hits / (count - hits + 1)
    # The higher the odds are, the less sure is that estimate.
    cost = _COST_IN_ONE_TABLE if finder.left is finder.right else _COST_IN_A_JOIN
    costs = false * (cost + 2 * hits / count) + _CAUTION * np.sqrt(false)
    # Where most decoys would match too, few rows are left unmatched to show it.
    return cutoffs.at_most_gain(cutoff, kept, np.where(2 * hits > count, -np.inf, found - costs))


def _nearest_of_dropped_points(nearest: Links) -> np.ndarray:
    """Draw how near a stranger would be, if rows lay at random within each row's last neighbor."""
    lasts = np.flatnonzero(nearest.ranks() == cutoffs.NEIGHBORS - 1)
    lasts = lasts[nearest.distances[lasts - cutoffs.NEIGHBORS // 2] > 0]
    outer, inner = nearest.distances[lasts], nearest.distances[lasts - cutoffs.NEIGHBORS // 2]
    if not len(lasts):
        return outer
    # Half the neighbors fill half the volume, which shows how a radius grows with its volume.
    power = np.log2(np.median(outer / inner))
    rng = np.random.default_rng(0)
    volumes = rng.beta(1, cutoffs.NEIGHBORS - 1, _DROPPED_POINTS)
    return rng.choice(outer, _DROPPED_POINTS) * volumes**power


def _near_decoys(finder: Finder, rows: np.ndarray, limit: float) -> Links:
    """Make a decoy in the block of each of some left rows; return its nearest within `limit`."""
    right, rng = finder.right, np.random.default_rng(0)
    sources = dict(zip(right.on, finder.drawn(rows, len(right.on), rng), strict=True))
    if place := ms.lat_lon((*right.on, "")):
        sources[place[1]] = sources[place[0]]
    columns = {name: ms.Column(right.on[name].values[sources[name]]) for name in right.on}
    decoys = finder.in_place_of(rows, Side(right.name, len(rows), columns, {}))
    hits = decoys.nearest(np.arange(len(rows)), len(sources) + _SPARE_NEIGHBORS, limit)
    for source in sources.values():
        hits = hits.where(hits.right != source[hits.left])
    # Nor is it chance if a decoy comes near a duplicate of one of its sources.
    weights = {name: variety(column) for name, column in right.on.items()}
    as_text, others = ms.get_metric("tfidf", weights=weights), 1 - 1 / len(weights)
    alike = min(_LIKE_AS_TEXT, _LIKE_IN_OTHER_COLUMNS * others)
    owners = np.concatenate([source[hits.left] for source in sources.values()])
    pairs = np.column_stack([owners, np.tile(hits.right, len(sources))])
    distinct, places = np.unique(pairs, axis=0, return_inverse=True)
    items = right.items(as_text)
    distances = paired(as_text, items, distinct[:, 0], items, distinct[:, 1]).distances
    nearest_source = distances[places].reshape(len(sources), -1).min(axis=0)
    return hits.where(nearest_source > alike)
