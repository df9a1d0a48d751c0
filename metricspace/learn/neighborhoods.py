"""`Neighborhoods`: what a search found, and the weights, votes and means that are taken over it."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import sklearn
from scipy import sparse

import metricspace as ms
from metricspace.kernels import compiled

Weights = str | Callable[[np.ndarray], Any] | None

NO_WINNER = -1


class Neighborhoods(NamedTuple):
    """The neighbors of many queries, flat as in CSR, each row ordered by distance and then id."""

    distances: np.ndarray
    ids: np.ndarray
    offsets: np.ndarray
    width: int | None = None
    """How many neighbors each query has, or None after a search by radius."""

    @property
    def queries(self) -> int:
        return len(self.offsets) - 1

    def in_rows(self, values: np.ndarray) -> np.ndarray:
        """Shape a value for each neighbor as scikit-learn does: 2-D, or an array of arrays."""
        if self.width is not None:
            return values.reshape(self.queries, self.width)
        bounds = itertools.pairwise(self.offsets.tolist())
        return np.fromiter((values[start:stop] for start, stop in bounds), object, self.queries)

    def to_graph(self, mode: str, columns: int) -> Any:
        """Return a CSR graph, as a matrix or an array as scikit-learn is configured."""
        values = self.distances if mode == "distance" else np.ones(len(self.ids))
        # csr_matrix narrows the indices to 32 bits, which some of the graph's consumers require.
        graph = sparse.csr_matrix((values, self.ids, self.offsets), shape=(self.queries, columns))
        as_array = sklearn.get_config().get("sparse_interface") == "sparray"
        return sparse.csr_array(graph) if as_array else graph

    def weights(self, rule: Weights) -> np.ndarray:
        """Return a weight for each neighbor.

        Where some weights in a row are infinite, as those of exact matches are under
        ``"distance"``, they become 1 and the rest 0.
        """
        if callable(rule):
            weights = self._flattened(rule(self.in_rows(self.distances.copy())))
        elif rule == "distance":
            with np.errstate(divide="ignore", over="ignore"):
                weights = 1.0 / self.distances
        else:
            return np.ones(len(self.ids))
        if (infinite := np.isinf(weights)).any():
            rows = np.repeat(np.arange(self.queries), np.diff(self.offsets))
            has_infinite = np.bincount(rows[infinite], minlength=self.queries) > 0
            weights = np.where(has_infinite[rows], infinite, weights)
        return weights

    def _flattened(self, rows: Any) -> np.ndarray:
        if self.width is not None:
            fits = np.shape(rows) == (self.queries, self.width)
        else:
            lengths = [np.size(row) for row in rows] if np.iterable(rows) else None
            fits = lengths == np.diff(self.offsets).tolist()
        if not fits:
            raise ms.InvalidValueError("the weights function must return one weight a distance")
        weights = np.array(np.hstack(rows) if self.width is None else rows, np.float64).ravel()
        if not (weights > -np.inf).all():
            raise ms.InvalidValueError("the weights function returned NaN or minus infinity")
        return weights

    def vote(
        self,
        codes: np.ndarray,
        classes: int,
        weights: np.ndarray,
        *,
        prefer_nearest: bool,
        with_shares: bool,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each query's winning class, and if asked each class's share of its votes.

        `codes` numbers the class of each stored item. A query whose neighbors weigh nothing has
        `NO_WINNER`, and shares of 0.
        """
        winners = np.empty(self.queries, np.int64)
        shares = np.zeros((self.queries if with_shares else 0, classes))
        votes = codes[self.ids]
        _vote(votes, weights, self.offsets, prefer_nearest, np.zeros(classes), winners, shares)
        return winners, shares

    def mean(self, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return each query's weighted mean of the rows of `targets`; NaN if it has no weight."""
        means = np.zeros((self.queries, targets.shape[1]))
        _mean(targets, self.ids, weights, self.offsets, means)
        return means


@compiled
def _vote(
    votes: np.ndarray,
    weights: np.ndarray,
    offsets: np.ndarray,
    prefer_nearest: bool,
    tally: np.ndarray,
    winners: np.ndarray,
    shares: np.ndarray,
) -> None:
    for query in range(len(winners)):
        start, stop = offsets[query], offsets[query + 1]
        total = 0.0
        for place in range(start, stop):
            tally[votes[place]] += weights[place]
            total += weights[place]
        winner, most = NO_WINNER, -np.inf
        for place in range(start, stop if total else start):
            vote = votes[place]
            if tally[vote] > most or (tally[vote] == most and vote < winner and not prefer_nearest):
                winner, most = vote, tally[vote]
            if len(shares):
                shares[query, vote] = tally[vote] / total
        winners[query] = winner
        for place in range(start, stop):
            tally[votes[place]] = 0.0


@compiled
def _mean(
    targets: np.ndarray, ids: np.ndarray, weights: np.ndarray, offsets: np.ndarray, out: np.ndarray
) -> None:
    for query in range(len(out)):
        total = 0.0
        for place in range(offsets[query], offsets[query + 1]):
            total += weights[place]
            for output in range(out.shape[1]):
                out[query, output] += weights[place] * targets[ids[place], output]
        for output in range(out.shape[1]):
            out[query, output] = out[query, output] / total if total else np.nan
