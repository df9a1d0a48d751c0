"""Turns the recall that a user asks for into the point at which an approximate search stops.

Such a search keeps a *confidence* for each query, and stops once that passes a threshold. Its build
rehearses on items that are held out and whose true neighbors are known, and notes each neighbor's
*doubt*: the highest confidence before the neighbor was found. A threshold finds just the neighbors
whose doubts do not pass it, so it is a quantile of them, raised to allow for a lucky sample.

A *calibration* is a table with a column for each of a few values of k.
"""

from __future__ import annotations

import math

import numpy as np

import metricspace as ms
from metricspace.kernels import compiled

K, THRESHOLD, RECALL, QUERIES = range(4)

_KS = np.array([1, 3, 10, 30, 100, 300])
# Recall is to be within the shortfall even if the sample was kinder by so many standard errors.
_SHORTFALL, _ERRORS = 0.02, 5.0
_SHARE_OF_MISSES = 0.75
_TAIL_QUERIES = 12


def ks_for(size: int) -> np.ndarray:
    """Return the values of k to rehearse among so many items, which are at least four."""
    return _KS[size >= 4 * _KS]


def uncalibrated() -> np.ndarray:
    """Return the calibration of a search that never stops early."""
    return np.array([[1.0], [np.inf], [1.0], [0.0]])


def calibrate(doubts: np.ndarray, ks: np.ndarray, recall: float) -> np.ndarray:
    """Return a calibration, given ``doubts[query, row, :k]`` for the k in each row of `ks`."""
    columns, threshold = [], -np.inf
    for row, k in reversed(list(enumerate(ks))):
        # Fewer neighbors show less, and a filter makes a small k as hard as a larger one.
        threshold = max(threshold, _threshold(doubts[:, row, :k], 1 - recall))
        columns.append((k, threshold, np.mean(doubts[:, row, :k] <= threshold), len(doubts)))
    return np.array(columns[::-1]).T.copy()


def _threshold(doubts: np.ndarray, misses: float) -> float:
    """Return a threshold that misses no more than that share of the neighbors of new queries."""
    trials = _independent_trials(doubts, max(misses, 0.1))
    # Solves: share + _ERRORS * sqrt(share / trials) = misses + _SHORTFALL.
    half = _ERRORS / math.sqrt(trials) / 2
    share = (math.sqrt(half**2 + misses + _SHORTFALL) - half) ** 2
    share = min(share, _SHARE_OF_MISSES * misses)
    # A few misses are too few to place a quantile by, so the tail is taken to be exponential.
    tail = max(min(_TAIL_QUERIES / trials, 0.5), share)
    falling = np.sort(doubts, axis=None)[::-1]
    start = falling[int(tail * len(falling))]
    beyond = falling[falling > start]
    if tail > share and len(beyond):
        start = max(start, beyond[-1]) if start == -np.inf else start
        start += np.mean(beyond - start) * math.log(tail / share) if start < np.inf else 0.0
    return float(max(start, falling[int(share * len(falling))]))


def _independent_trials(doubts: np.ndarray, share: float) -> float:
    """Return how many trials the neighbors are worth: those of one query tend to go together."""
    queries, k = doubts.shape
    missed = (doubts > np.quantile(doubts, 1 - share, method="higher")).mean(axis=1)
    alone = missed.mean() * (1 - missed.mean())
    return queries * (min(alone / missed.var(), k) if missed.var() else 1.0)


@compiled(allocates=False)
def threshold_for(calibration: np.ndarray, k: int) -> float:
    """Return the threshold for any k, from those of the nearest that were rehearsed.

    Beyond the largest, nothing is known, and no confidence is enough.
    """
    ks, thresholds = calibration[K], calibration[THRESHOLD]
    for above in range(1, len(ks)):
        if k < ks[above]:
            share = math.log(k / ks[above - 1]) / math.log(ks[above] / ks[above - 1])
            low, high = thresholds[above - 1], thresholds[above]
            between = low + share * (high - low)
            return low if share == 0 else between if math.isfinite(between) else max(low, high)
    return thresholds[-1] if k == ks[-1] else np.inf


def describe(calibration: np.ndarray) -> str:
    """Say what the rehearsal measured."""
    if not calibration[QUERIES, 0]:
        return "It misses no neighbor: it has too few items, build calls or patterns to cut short."
    recalls = ", ".join(f"{recall:.3f} at k = {k:.0f}" for k, _, recall, _ in calibration.T)
    return f"Recall measured on {calibration[QUERIES, 0]:.0f} held-out items: {recalls}."


def restore(saved: ms.SavedTables, name: str) -> np.ndarray:
    calibration = saved.array(name, np.float64, (QUERIES + 1, None))
    known = np.array_equal(calibration[K], _KS[: max(calibration.shape[1], 1)])
    saved.require(known and not np.isnan(calibration).any(), "the calibration is invalid")
    return calibration
