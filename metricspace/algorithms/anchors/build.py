"""Measures the anchors, finds the settings that suit the distance, and calibrates the search.

An anchor's distances to every item are also the right answer to one query. So each anchor in turn
is left out and searched for, and tuning and calibrating take no further calls.
"""

from __future__ import annotations

import numpy as np

import metricspace as ms
from metricspace.algorithms import calibration
from metricspace.algorithms.anchors.hunt import Tables, rehearse
from metricspace.algorithms.guessing import FARTHEST

FIRST_ANCHORS = 64
_FEWEST_ANCHORS = 24
_ITEMS_AN_ANCHOR = 4
_POWERS, _NOISES = (1.0, 2.0), (1e-2, 1e-3, 1e-4, 1e-6)
_TUNING_QUERIES, _TUNING_K, _TUNING_CALLS = 32, 10, 600
# Larger groups waste a few calls, and save trips where distances are measured in bulk.
_GROWTH, _BULK_GROWTH = 0.125, 0.6


def affordable(space: ms.Space, count: int) -> int:
    """Return how many of `count` anchors the items and the budget allow: 0, if too few to use."""
    size = len(space)
    count = int(min(count, size // _ITEMS_AN_ANCHOR, space.calls_left / max(size - 1, 1)))
    return count if count >= _FEWEST_ANCHORS else 0


def build(space: ms.Space, rng: np.random.Generator, first: int, most: int) -> Tables:
    """Measure `first` anchors, and then up to `most` for as long as they repay their calls."""
    size = len(space)
    if not first:
        return Tables(np.zeros((size, 0), np.float32), np.ones(3), calibration.uncalibrated())
    anchors, count = rng.choice(size, most, replace=False), first
    shares: list[np.ndarray] = []
    while len(shares) < count:
        shares += [_shares(space, anchor) for anchor in anchors[len(shares) : count]]
        rehearsal = _Rehearsal(space, anchors, shares)
        tables, calls = rehearsal.tune()
        # More anchors guess better and need less of a margin, so calls fall about as they rise.
        if space.expected_queries * calls > size * count:
            count = min(count * 3 // 2, most)
    ks = calibration.ks_for(size)
    doubts, _ = rehearsal.run(tables, count, ks, size)
    assert space.recall is not None
    return tables._replace(calibration=calibration.calibrate(doubts, ks, space.recall))


def _shares(space: ms.Space, anchor: int) -> np.ndarray:
    """Return an anchor's distance to each item, as a share of its typical distance."""
    distances = space.distances(anchor, np.delete(np.arange(len(space)), anchor))
    sizes = np.abs(distances[np.isfinite(distances) & (distances != 0)])
    with np.errstate(over="ignore"):
        shares = distances / (np.quantile(sizes, 0.5, method="higher") if len(sizes) else 1.0)
    # No other query is at 0 from the anchor, so it takes its nearest neighbor's value.
    return np.insert(shares, anchor, shares.min()).clip(-FARTHEST, FARTHEST).astype(np.float32)


class _Rehearsal:
    """Searches for the anchors themselves, with no call."""

    def __init__(self, space: ms.Space, anchors: np.ndarray, shares: list[np.ndarray]) -> None:
        self._space, self._anchors, self._shares = space, anchors, shares

    def tune(self) -> tuple[Tables, float]:
        """Return the tables that find neighbors soonest, and the calls that find nearly all."""
        growth = _BULK_GROWTH if self._space.bulk else _GROWTH
        best, least = None, np.inf
        for power in _POWERS:
            profiles = self._profiles(power)
            for noise in _NOISES:
                settings = np.array([power, noise, growth])
                tables = Tables(profiles, settings, calibration.uncalibrated())
                _, calls = self.run(tables, _TUNING_QUERIES, np.array([_TUNING_K]), _TUNING_CALLS)
                if calls.mean() < least:
                    best, least = (tables, float(np.quantile(calls, 0.97))), calls.mean()
        assert best is not None
        return best

    def _profiles(self, power: float) -> np.ndarray:
        profiles = np.ones((len(self._space), len(self._shares) + 1), np.float32)
        for column, shares in enumerate(self._shares):
            profiles[:, column] = np.copysign(np.abs(shares) ** np.float32(power), shares)
        return profiles

    def run(self, tables: Tables, count: int, ks: np.ndarray, most: int) -> tuple[np.ndarray, ...]:
        """Return what `rehearse` does, stacked for the first `count` anchors."""
        count = min(count, len(self._shares))
        doubts, calls = np.empty((2, count, len(ks), ks[-1]))

        def work(column: int) -> None:
            shares = self._shares[column]
            # The others keep their places, so that the hunt starts where a real one will.
            ids = np.arange(len(shares), dtype=np.uint32)
            ids[self._anchors[column]] = ids[-1]
            others = ids[:-1]
            reaches = np.partition(shares[others], ks - 1)[ks - 1]
            doubts[column], calls[column] = rehearse(
                tables, column, others, shares, ks, reaches, most
            )

        self._space.in_parallel(work, count)
        return doubts, calls
