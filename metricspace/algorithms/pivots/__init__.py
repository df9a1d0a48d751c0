"""A table of pivots and a graph of near items, for any costly metric, in linear memory.

By the triangle inequality, an item ``x`` is no nearer to the query than
``abs(d(query, p) - d(p, x))``, for any ``p`` whose distance to ``x`` is stored. Two kinds are:

- *Pivots* know every item. Each is the item farthest from those before it (Gonzalez, 1985).
- *Links* join items whose distances to the pivots are alike, and which are so likely to be near.
  A candidate that turns out far from the query then takes its neighbors with it.

A query measures pivots while they rule out more than they cost. Of the items that are left, it
measures those that it guesses are nearest, until the radius stops shrinking, and then those that
should take the most neighbors with them.
"""

from __future__ import annotations

from collections.abc import Iterator

import attrs
import numpy as np

import metricspace as ms
from metricspace import costs
from metricspace.algorithms import forecasts, pivoting
from metricspace.algorithms.pivots.walk import Tables, search

_USUAL_CALLS = 64
_BYTES_A_CALL = 16
_PIVOTS_FOR_LINKS = 8
_BLOCK = 2500
_ROWS_AT_ONCE = 256


def _profiles(distances: np.ndarray) -> np.ndarray:
    """Return each item's distances to the pivots, scaled so that their squares stay finite."""
    usable = distances[0][np.isfinite(distances[0]) & (distances[0] > 0)]
    with np.errstate(over="ignore"):
        scaled = np.minimum(distances.T / (np.median(usable) if len(usable) else 1.0), 1e6)
    return scaled - scaled.mean(axis=0)


def _blocks(profiles: np.ndarray) -> Iterator[np.ndarray]:
    """Halve the items along their widest spread, into groups small enough to compare in full."""
    waiting = [np.arange(len(profiles))]
    while waiting:
        ids = waiting.pop()
        if len(ids) <= _BLOCK:
            yield ids
            continue
        spread = profiles[ids, profiles[ids[:: len(ids) // _BLOCK]].var(axis=0).argmax()]
        waiting += np.array_split(ids[np.argsort(spread, kind="stable")], 2)


def _likely_neighbors(profiles: np.ndarray, count: int) -> np.ndarray:
    """Return, for each item, the `count` others most like it, in order; or itself if too few."""
    nearest = np.repeat(np.arange(len(profiles))[:, None], count, axis=1)
    for ids in _blocks(profiles):
        block, kept = profiles[ids], min(count, len(ids) - 1)
        halves = np.square(block).sum(axis=1) / 2
        for start in range(0, len(ids), _ROWS_AT_ONCE):
            rows = np.arange(start, min(start + _ROWS_AT_ONCE, len(ids)))
            unlike = halves - block[rows] @ block.T
            unlike[rows - start, rows] = np.inf
            best = np.argpartition(unlike, kept - 1, axis=1)[:, :kept]
            ranks = np.argsort(np.take_along_axis(unlike, best, axis=1), axis=1)
            nearest[ids[rows], :kept] = ids[np.take_along_axis(best, ranks, axis=1)]
    return nearest


def _choose_links(distances: np.ndarray, others: np.ndarray, count: int) -> np.ndarray:
    """Return up to `count` distinct pairs of `others`: everyone's likeliest neighbors first."""
    size = len(others)
    if count < 1 or size < 2 or not len(distances):
        return np.zeros((2, 0), np.int64)
    # Likeness is often mutual, so lists half as long again are needed to fill the count.
    nearest = _likely_neighbors(_profiles(distances[:, others]), 1 + 3 * count // (2 * size)).T
    own = np.arange(size)
    codes = (np.minimum(nearest, own) * size + np.maximum(nearest, own))[nearest != own]
    firsts = np.sort(np.unique(codes, return_index=True)[1])[:count]
    return others[np.stack(np.divmod(np.sort(codes[firsts]), size))]


def _measure_pivots(
    table: pivoting.PivotTable, most: int, trial: pivoting.Rehearsal | None, first: int
) -> np.ndarray:
    size = len(table.space)
    rows: list[np.ndarray] = []
    nearest = np.where(np.arange(size) == first, np.inf, np.finfo(float).max)
    bounds, mismatches = np.zeros((2, len(trial.queries) if trial else 0, size))
    while len(rows) < most and table.can_grow() and nearest.any():
        pivot = int(nearest.argmax())
        row = table.add(pivot)
        row[table.ids[:-1]] = [earlier[pivot] for earlier in rows]
        nearest = np.minimum(nearest, row) if rows else row
        rows.append(row)
        if trial is not None:
            with np.errstate(all="ignore"):
                differences = np.fmax(np.abs(row[trial.queries, None] - row), 0.0)
                mismatches += differences**2
            np.maximum(bounds, differences, out=bounds)
            if trial.is_due() and not trial.pays(bounds, mismatches):
                break
    return np.reshape(rows, (len(rows), size))


@attrs.frozen
class Pivots(ms.Algorithm):
    """Rules items out by pivots and near neighbors; few calls for any costly metric.

    Parameters
    ----------
    pivots
        How many items to measure against all the others.
    links
        How many calls an item to spend on its distances to near items.

    By default both follow from the data, ``expected_queries`` and ``max_build_calls``, and together
    take at most 64 calls an item unless more queries than items are expected.
    """

    pivots: int | None = attrs.field(default=None, validator=ms.at_least(1))
    links: int | None = attrs.field(default=None, validator=ms.at_least(0))

    name = "pivots"
    needs = ms.Needs(geometry="metric")
    search = search

    def check(self, space: ms.Space) -> None:
        super().check(space)
        pivoting.require_calls(space, self.name, self._promised_calls(len(space)))

    def _promised_calls(self, size: int) -> int:
        return min(size * ((self.pivots or 0) + (self.links or 0)), size * (size - 1) // 2)

    def _most_calls(self, space: ms.Space) -> int:
        promised = self._promised_calls(len(space))
        if self.pivots is not None and self.links is not None:
            return promised
        allowed = pivoting.allowance(space, _USUAL_CALLS, _BYTES_A_CALL)
        return int(min(allowed + promised, space.calls_left))

    def build(self, space: ms.Space, rng: np.random.Generator) -> Tables:
        size = len(space)
        table = pivoting.PivotTable(space, self._most_calls(space))
        per_item = table.calls_left // size
        # Links repay only once the pivots can tell which items are near.
        share = max(2 * per_item // 3, 24) if self.links is None else per_item - self.links
        trial = None if self.pivots else pivoting.Rehearsal(table, rng)
        distances = _measure_pivots(table, self.pivots or share, trial, int(rng.integers(size)))

        count = table.calls_left
        if self.links is not None:
            count = min(count, self.links * size)
        elif len(distances) < _PIVOTS_FOR_LINKS:
            count = 0
        elif trial is not None:
            # Links save up to a third of what pivots leave, past the neighbors; stake far less.
            count = min(count, int(space.expected_queries * max(trial.survivors - 6, 0) / 16))
        pairs = _choose_links(distances, np.delete(np.arange(size), table.ids), count)
        lengths = table.measure(*pairs)
        order = np.argsort(pairs.ravel(), kind="stable")
        return Tables(
            pivots=np.array(table.ids, np.int64),
            distances=distances,
            starts=np.searchsorted(pairs.ravel()[order], np.arange(size + 1)),
            neighbors=pairs[::-1].ravel()[order].astype(np.uint32),
            lengths=np.tile(lengths, 2)[order],
        )

    def estimate(self, space: ms.Space, sample: ms.Sample) -> ms.Estimate | None:
        if sample.call_seconds < pivoting.CHEAP_SECONDS:
            return None
        size, dimension, hard = len(space), sample.dimension, forecasts.hard_items(space, sample)
        build, query = forecasts.best_size(
            space,
            self._most_calls(space),
            lambda per_item: forecasts.query_calls(
                space,
                sample,
                per_item,
                2 + 1.3 * min(dimension, 3 * per_item, 24),
                hard / min(per_item / 2, 30),
            ),
        )
        # A pivot takes some hundred NumPy calls to rehearse, and a query passes over the items for
        # each that it uses.
        steps = 13 * size * min(1 + dimension, 35)
        return ms.Estimate(
            build_calls=max(build, self._promised_calls(size)),
            query_calls=query,
            build_seconds=(800 + 150 * build / size) * costs.PYTHON + 16 * build * costs.JUMP,
            query_seconds=8 * costs.PYTHON + steps * costs.STEP + 100 * query * costs.JUMP,
        )

    def restore(self, saved: ms.SavedTables, space: ms.Space) -> Tables:
        size = len(space)
        pivots = saved.array("pivots", np.int64, (None,), (0, size))
        neighbors = saved.array("neighbors", np.uint32, (None,), (0, size))
        return Tables(
            pivots=pivots,
            distances=saved.array("distances", np.float64, (len(pivots), size)),
            starts=saved.array("starts", np.int64, (size + 1,), (0, len(neighbors) + 1)),
            neighbors=neighbors,
            lengths=saved.array("lengths", np.float64, neighbors.shape),
        )
