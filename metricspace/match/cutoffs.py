"""``max_distance="auto"``: the cutoff between matches and others, found without labels.

Both methods look at each row's nearest few. Most of those are strangers, and show how near a
stranger comes by chance.
"""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np

import metricspace as ms
from metricspace.match.links import Links

NEIGHBORS = 10
"""How many of each row's nearest to look at."""

FEWEST_ROWS = 50
_FOR_FEW_TEXTS, _FOR_FEW_RECORDS = 0.55, 0.45
"""Cutoffs for distances from 0 to 1, in tables too small to learn from."""
_MOST_FOR_FEW_DUPLICATES, _MOST_BY_GAPS = 0.5, 0.6
"""Limits on such cutoffs."""
_DOMINANT = 0.7
"""A column with this share of the weight may make duplicates by itself."""
_ALL_BUT_1 = 0.99
"""Rows that have nothing in common never match."""
_GAP_OVER_SPREAD, _LEAST_GAP, _LEAST_RATIO = 2.0, 0.1, 1.5
"""A wide gap is this many times the spread beyond it, plus a share or a ratio of the distance."""
_LENIENT, _STRICT = 0.5, 2.0
"""Factors for the count of false matches. It runs high if matched rows lie in thicker crowds."""
_TRUST_IN_GAPS = 0.9
"""A join keeps at least this share of the matches that the gaps alone would."""
_SOME_PARTNERS, _FARTHEST_FLOOR = 0.25, 0.4
"""With under this share of rows plainly near another, the gaps are trusted only this far."""
_RISING = 1.5
"""A stretch rises if its far half holds this many times what its near half does."""
_STEADYING = 0.04
"""Keeps the odds from swinging while few rows are matched."""
_CAUTION = 3.0
"""How many standard errors to add to the count of false matches."""
PLAINLY_NEAR = 0.35
"""Strangers seldom come this near, so a cutoff up to here needs no valley."""
_STRETCH = 0.8
"""The ratio between the ends of a stretch of distances."""
_THIN_FOR_GROUPS, _THIN_FOR_JOINS = 0.1, 0.5
"""A stretch is a valley if it holds at most this many rows for each that is matched."""
_MANY_PARTNERS = 0.4
"""A join that matches this share of the rows needs no valley."""
_REACH, _REACH_BY_BEST, _REACH_BY_SHARE = 0.25, 0.75, 0.6
"""A join's limit: a constant, and factors for its best matches' distance and the share matched."""


def for_groups(nearest: Links, metric: ms.Metric) -> float:
    """Return the cutoff for duplicates."""
    if not runs_to_1(metric):
        return _by_gaps(nearest, is_share=False)
    firsts = np.sort(nearest.distances[nearest.ranks() == 0])
    if len(firsts) < FEWEST_ROWS:
        return min(_for_few(nearest, metric), _MOST_FOR_FEW_DUPLICATES, _past_one_column(metric))
    return _in_a_valley(_by_gaps(nearest, is_share=True), firsts, _THIN_FOR_GROUPS)


def for_join(
    nearest: Links, chosen: Links, right_rows: int, is_sole: bool, metric: ms.Metric, step: int
) -> float:
    """Return the cutoff for the `chosen` among the nearest; `is_sole` if they are one to one.

    The links are those of one left row in each `step`.
    """
    left_rows, is_share = len(np.unique(nearest.left)), runs_to_1(metric)
    matched, rows = np.sort(chosen.distances), min(left_rows, right_rows // step)
    # Small blocks of `by` hold too few strangers as well.
    if rows < FEWEST_ROWS or len(nearest.left) < left_rows * NEIGHBORS / 2:
        cutoff = _for_few(nearest, metric)
        return _within_reach(cutoff, matched, np.zeros(len(matched)), rows) if is_share else cutoff
    false = _false_matches(nearest, chosen, left_rows, right_rows if is_sole else math.inf)
    cutoff = _by_false_matches(nearest, matched, false, is_share)
    if not is_share:
        return cutoff
    cutoff = _within_reach(min(cutoff, _ALL_BUT_1), matched, _STRICT * false, rows)
    if np.searchsorted(matched, cutoff, "right") >= _MANY_PARTNERS * rows:
        return cutoff
    return _in_a_valley(cutoff, matched, _THIN_FOR_JOINS)


def _by_false_matches(
    nearest: Links, matched: np.ndarray, false: np.ndarray, is_share: bool
) -> float:
    """Return the cutoff with the best estimated F1."""
    left_rows = len(np.unique(nearest.left))
    # As with birthdays, about the root of 2n false matches can pass before any link fails.
    fewest = max(_best_count(matched, _STRICT * false) - math.isqrt(2 * left_rows), 0)
    most = _best_count(matched, _LENIENT * false)
    # Duplicates within a table look like failed links too, so the gaps set a floor.
    by_gaps = _by_gaps(nearest, is_share)
    if is_share and np.sum(matched <= PLAINLY_NEAR) < _SOME_PARTNERS * left_rows:
        by_gaps = min(by_gaps, _FARTHEST_FLOOR)
    floor = _TRUST_IN_GAPS * np.searchsorted(matched, by_gaps, "right")
    low, high = (matched[: max(count, math.ceil(floor))].max(initial=0) for count in (fewest, most))
    # True matches thin out with distance and false ones thicken, so back away from a rising slope.
    while high > low:
        first, middle, last = np.searchsorted(matched, [low, (low + high) / 2, high], "right")
        if last - middle < _RISING * (middle - first + 2):
            break
        high = (low + high) / 2
    return _just_above(matched[matched <= high].max(), matched) if matched[0] <= high else 0.0


def _within_reach(cutoff: float, matched: np.ndarray, false: np.ndarray, rows: int) -> float:
    """Lower a cutoff that is far beyond the best matches, the more so if few rows have a partner.

    Where most rows have none, a middling match is likelier to be a stranger's good luck.
    """
    kept = matched[matched <= cutoff]
    counts = np.arange(1, len(kept) + 1)
    best_tenth = kept[(counts - 1) // 10]
    true = np.maximum.accumulate(counts - false[: len(kept)] * (kept > PLAINLY_NEAR))
    reach = _REACH + _REACH_BY_BEST * best_tenth + _REACH_BY_SHARE * true / max(rows, 1)
    return _lowered(cutoff, kept, kept <= reach)


def _in_a_valley(cutoff: float, firsts: np.ndarray, thin: float) -> float:
    """Lower a cutoff until few rows have their nearest just before it, or few just beyond it.

    Even where nothing matches, some strangers stand clear of the rest. But they only thicken with
    distance, whereas true matches leave a valley behind them.
    """
    kept = firsts[firsts <= cutoff]
    before, counts, beyond = (
        np.searchsorted(firsts, kept * ratio, "right") for ratio in (_STRETCH, 1, 1 / _STRETCH)
    )
    is_valley = np.minimum(counts - before, beyond - counts) <= thin * counts
    return max(_lowered(cutoff, kept, is_valley), min(cutoff, PLAINLY_NEAR))


def at_most_gain(cutoff: float, kept: np.ndarray, gains: np.ndarray) -> float:
    """Lower a cutoff to the one of the rising distances up to which the `gains` are greatest."""
    # A cutoff keeps all the pairs at one distance, or none.
    gains = gains[np.searchsorted(kept, kept, "right") - 1]
    return _lowered(cutoff, kept, gains >= gains.max(initial=0))


def _lowered(cutoff: float, kept: np.ndarray, may_be_last: np.ndarray) -> float:
    """Return a cutoff that keeps the rising distances only up to the last that may end them."""
    if not len(kept) or may_be_last[-1]:
        return cutoff
    return _just_above(kept[may_be_last][-1], kept) if may_be_last.any() else 0.0


def runs_to_1(metric: ms.Metric) -> bool:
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
    if not runs_to_1(metric):
        return _by_gaps(nearest, is_share=False)
    return _FOR_FEW_RECORDS if metric.kind == "record" else _FOR_FEW_TEXTS


def _past_one_column(metric: ms.Metric) -> float:
    """Return a cutoff that two records do not meet by agreeing in one column alone."""
    if (weights := metric.params.get("weights")) is None:
        return 1.0
    shares = np.array(list(weights.values() if isinstance(weights, Mapping) else weights), float)
    shares *= metric.params.get("caps", 1)
    heaviest = shares.max() / shares.sum()
    return 1.0 if heaviest >= _DOMINANT else round(float(0.95 - heaviest), 2)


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
