"""``max_distance="auto"``: the cutoff between matches and others, found without labels.

Both methods look at each row's nearest few. Most of those are strangers, and show how near a
stranger comes by chance.
"""

from __future__ import annotations

import math

import numpy as np

import metricspace as ms
from metricspace.match.neighbors import Links

NEIGHBORS = 10
"""How many of each row's nearest to look at."""

_FEWEST_ROWS = 50
_FOR_FEW_TEXTS, _FOR_FEW_RECORDS, _MOST_BY_GAPS = 0.55, 0.45, 0.6
"""Cutoffs for distances from 0 to 1: for tables too small to learn from, and a limit."""
_ALL_BUT_1 = 0.99
"""Rows that have nothing in common never match."""
_GAP_OVER_SPREAD, _LEAST_GAP, _LEAST_RATIO = 2.0, 0.1, 1.5
"""A wide gap is this many times the spread beyond it, plus a share or a ratio of the distance."""
_LENIENT, _STRICT = 0.5, 2.0
"""Factors for the count of false matches. It runs high if matched rows lie in thicker crowds."""
_TRUST_IN_GAPS = 0.9
"""A join keeps at least this share of the matches that the gaps alone would."""
_RISING = 1.5
"""A stretch rises if its far half holds this many times what its near half does."""
_STEADYING = 0.04
"""Keeps the odds from swinging while few rows are matched."""
_CAUTION = 3.0
"""How many standard errors to add to the count of false matches."""


def for_groups(nearest: Links, metric: ms.Metric) -> float:
    """Return the cutoff for duplicates."""
    if len(np.unique(nearest.left)) < _FEWEST_ROWS:
        return _for_few(nearest, metric)
    return _by_gaps(nearest, _is_share(metric))


def for_join(
    nearest: Links, chosen: Links, right_rows: int, is_sole: bool, metric: ms.Metric
) -> float:
    """Return the cutoff for the `chosen` among the nearest; `is_sole` if they are one to one."""
    left_rows, is_share = len(np.unique(nearest.left)), _is_share(metric)
    # Small blocks of `by` hold too few strangers as well.
    if min(left_rows, right_rows) < _FEWEST_ROWS or len(nearest.left) < left_rows * NEIGHBORS / 2:
        return _for_few(nearest, metric)
    matched = np.sort(chosen.distances)
    false = _false_matches(nearest, chosen, left_rows, right_rows if is_sole else math.inf)
    # As with birthdays, about the root of 2n false matches can pass before any link fails.
    fewest = max(_best_count(matched, _STRICT * false) - math.isqrt(2 * left_rows), 0)
    most = _best_count(matched, _LENIENT * false)
    # Duplicates within a table look like failed links too, so the gaps set a floor.
    floor = _TRUST_IN_GAPS * np.searchsorted(matched, _by_gaps(nearest, is_share), "right")
    low, high = (matched[: max(count, math.ceil(floor))].max(initial=0) for count in (fewest, most))
    # True matches thin out with distance and false ones thicken, so back away from a rising slope.
    while high > low:
        first, middle, last = np.searchsorted(matched, [low, (low + high) / 2, high], "right")
        if last - middle < _RISING * (middle - first + 2):
            break
        high = (low + high) / 2
    cutoff = _just_above(matched[matched <= high].max(), matched) if matched[0] <= high else 0.0
    return min(cutoff, _ALL_BUT_1) if is_share else cutoff


def _is_share(metric: ms.Metric) -> bool:
    """Tell whether distances run from 0 to about 1, as in ``tfidf`` and our mixtures."""
    if metric.signed:
        raise ms.InvalidValueError(f"{metric.label} can be negative; give max_distance a number")
    if metric.name != "fields":
        return metric.name == "tfidf"
    weights, caps = metric.params.get("weights"), metric.params.get("caps")
    if not isinstance(weights, list) or not isinstance(caps, list) or None in caps:
        return False
    return math.isclose(np.dot(weights, caps), 1, abs_tol=0.1)


def _for_few(nearest: Links, metric: ms.Metric) -> float:
    if not _is_share(metric):
        return _by_gaps(nearest, is_share=False)
    return _FOR_FEW_RECORDS if metric.kind == "record" else _FOR_FEW_TEXTS


def _false_matches(nearest: Links, chosen: Links, left_rows: int, right_rows: float) -> np.ndarray:
    """Estimate how many of the chosen are false, up to each one's distance in rising order.

    Go through the links from the nearest. A link between strangers is taken for a match if both
    rows are still free, and is seen to fail otherwise. So each failed link stands for as many
    false matches as the odds, at its distance, that both rows are free.
    """
    width = nearest.right.max() + 1
    is_chosen = np.isin(nearest.left * width + nearest.right, chosen.left * width + chosen.right)
    matched, failed = np.sort(chosen.distances), np.sort(nearest.distances[~is_chosen])
    taken = np.searchsorted(matched, failed, "right")
    both_free = (1 - taken / left_rows) * (1 - taken / right_rows)
    odds = both_free / (1 - both_free + _STEADYING)
    return np.append(0, odds.cumsum())[np.searchsorted(failed, matched, "right")]


def _best_count(matched: np.ndarray, false: np.ndarray) -> int:
    """Return how many of the nearest matches to keep for the best F1."""
    found = np.searchsorted(matched, matched, "right")
    true = found - false - _CAUTION * np.sqrt(false)
    return int(found[np.argmax(true / (found + true.max()))]) if true.max() > 0 else 0


def _by_gaps(nearest: Links, is_share: bool) -> float:
    """Take a row's neighbors before a wide gap for matches, and find the cutoff that fits."""
    rows, ranks = np.unique(nearest.left, return_inverse=True)[1], nearest.ranks()
    # A list that is short of strangers shows no gap, unless they are known to be at 1.
    lists = np.full((rows.max(initial=0) + 1, NEIGHBORS), 1.0 if is_share else np.nan)
    lists[rows, ranks] = nearest.distances
    is_wide = _wide_gaps(lists, is_share)
    is_match = np.logical_or.accumulate(is_wide[:, ::-1], axis=1)[:, ::-1][rows, ranks]
    if not is_match.any():
        return 0.0
    distances, matches = np.sort(nearest.distances), np.sort(nearest.distances[is_match])
    true, found = (np.searchsorted(each, matches, "right") for each in (matches, distances))
    cutoff = _just_above(matches[np.argmax(true / (found + len(matches)))], distances)
    return min(cutoff, _MOST_BY_GAPS) if is_share else cutoff


def _wide_gaps(lists: np.ndarray, is_share: bool) -> np.ndarray:
    """Tell which distances have a gap after them that dwarfs the spread of those beyond it."""
    # Other metrics have no unit, so their distances are compared by ratio.
    levels = lists if is_share else np.log(lists + np.finfo(float).tiny)
    beyond, farthest = levels[:, 1:], levels[:, -1:]
    least = _LEAST_GAP * beyond if is_share else math.log(_LEAST_RATIO)
    is_wide = np.diff(levels) > _GAP_OVER_SPREAD * (farthest - beyond) + least
    # The last gaps have too few distances beyond them to show a spread.
    return np.pad(is_wide[:, :-2], ((0, 0), (0, 3)))


def _just_above(distance: float, ordered: np.ndarray) -> float:
    """Return a short decimal from `distance` up, and below the next of the `ordered` distances."""
    later = ordered[ordered > distance]
    limit = later[0] if len(later) else distance + abs(distance) / 10
    middle = (distance + limit) / 2
    rounded = (float(f"{middle:.{digits}g}") for digits in range(2, 18))
    return next((short for short in rounded if distance <= short < limit), float(distance))
