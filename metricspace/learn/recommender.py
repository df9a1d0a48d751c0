"""`NeighborRecommender`: a new user borrows items from the most similar users."""

from __future__ import annotations

import collections
import itertools
import math
import numbers
import reprlib
from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

import metricspace as ms
from metricspace.learn import arguments, inputs, names
from metricspace.learn.base import IndexEstimator
from metricspace.learn.neighborhoods import Neighborhoods, Weights

User = frozenset[Hashable] | dict[Hashable, float]

_ONE_MINUS_A_SIMILARITY = frozenset({"cosine", "dice", "jaccard"})
_TABLE = inputs.Table(finite="allow-nan")
_USERS_AT_ONCE = 1024


class Recommendation(NamedTuple):
    """An item, its score, and the users that it came from, nearest first."""

    item: Any
    score: float
    neighbors: tuple[Any, ...]
    distances: tuple[float, ...]


class NeighborRecommender(IndexEstimator):
    """Recommends to a user the items that the nearest users have and that user lacks.

    A user is a collection of items, each counting as a rating of 1, or a mapping of items to
    ratings. Items are anything hashable.

    Parameters
    ----------
    n_neighbors : int, default=100
    metric : str, Metric or callable, default="auto"
        The distance between users: by default Jaccard for collections, and cosine if any fitted
        user has ratings. A vector metric gets sparse rows of ratings, a set metric gets the sets
        of items, and any other gets each user as a frozenset or a dict.
    weights : {"similarity", "uniform", "distance"} or callable, default="similarity"
        A neighbor's say. Similarity is 1 − distance under Jaccard, Dice and cosine, so users with
        nothing in common lend nothing; under any other metric it is 1 / (1 + distance).
    ranking : {"total", "mean"}, default="total"
        An item's score is a weighted mean of ratings: over all the neighbors, with 0 from those
        who lack it, or only over those who have it, which predicts the user's own rating. Ties go
        to the item with more weight behind it, and then to the more popular.
    algorithm, metric_params, n_jobs, cache
        As for `NearestNeighbors`.

    Attributes
    ----------
    items_ : list
        Every item, the most popular first.
    users_ : sequence
        What a `Recommendation` calls each fitted user: its key, index label or position.
    index_ : Index

    Examples
    --------
    >>> model = NeighborRecommender().fit({"first": {"tea", "milk"}, "second": {"beer", "nuts"}})
    >>> model.recommend({"tea"})
    [Recommendation(item='milk', score=1.0, neighbors=('first',), distances=(0.5,))]
    """

    _rules = {  # noqa: RUF012
        **arguments.RULES,
        "n_neighbors": arguments.COUNT,
        "ranking": arguments.one_of("total", "mean"),
        "weights": arguments.one_of("similarity") | arguments.RULES["weights"],
    }
    leaf_size = 30
    n_neighbors: int
    weights: Weights
    ranking: str

    def __init__(
        self,
        n_neighbors: int = 100,
        *,
        metric: Any = "auto",
        weights: Weights = "similarity",
        ranking: str = "total",
        algorithm: Any = "auto",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        cache: ms.DistanceCache | bool | None = None,
        executor: Any = None,
        recall: float | None = None,
    ) -> None:
        self._store(locals())

    def fit(self, X: Any, y: Any = None) -> Self:
        """Store the users. `y` is ignored.

        Parameters
        ----------
        X
            A collection of users; a mapping of names to users; or an array, sparse matrix or
            DataFrame of ratings, users by items, in which 0 and NaN mean "not rated".
        """
        self._begin_fit()
        users = self._read_users(X, reset=True)
        if not users:
            raise ms.InvalidValueError("X has 0 users; NeighborRecommender needs at least 1")
        labels = X.keys() if isinstance(X, Mapping) else ms.row_labels(X)
        self.users_ = list(labels) if isinstance(labels, Iterable) else range(len(users))
        self.items_ = _by_popularity(users)
        self._item_places = {item: column for column, item in enumerate(self.items_)}
        self._ratings = self._as_rows(users)
        self._has_ratings = any(isinstance(user, dict) for user in users)
        metric = self.metric
        if isinstance(metric, str) and metric == "auto":
            metric = "cosine" if self._has_ratings else "jaccard"
        self.effective_metric_, self.effective_metric_params_ = names.effective_metric(
            metric, None, self.metric_params
        )
        self._metric = self._make_metric()
        self.index_ = self._make_index(self._measured(users, as_queries=False), self._metric)
        return self

    def recommend(self, user: Any, n: int = 10) -> list[Recommendation]:
        """Return up to `n` items for one user, the best first; fewer if the neighbors have few."""
        return self.recommend_batch([user], n)[0]

    def recommend_batch(self, users: Any, n: int = 10) -> list[list[Recommendation]]:
        """Return `recommend` for each of `users`, which are given as to `fit`."""
        check_is_fitted(self, "index_")
        n, users = ms.whole_number(n, "n"), self._read_users(users, reset=False)
        return [
            self._rank(user, n, ids[weights > 0], distances[weights > 0], weights[weights > 0])
            for user, ids, distances, weights in self._with_neighbors(users)
        ]

    def score(self, X: Any, y: Any, n: int = 10) -> float:
        """Return the hit rate: the share of the users `X` whose item in `y` is in their top `n`."""
        lists, wanted = self.recommend_batch(X, n), ms.as_collection(y, "y", own=False)
        if len(lists) != len(wanted) or not lists:
            raise ms.InvalidValueError(f"y has {len(wanted)} items for {len(lists)} users")
        pairs = zip(wanted, lists, strict=True)
        return sum(item in [each.item for each in top] for item, top in pairs) / len(lists)

    def _read_users(self, X: Any, *, reset: bool) -> list[User]:
        if _is_table(X):
            columns = own = inputs.table_names(X)
            if columns is None and not reset:
                columns = getattr(self, "_table_columns", None)
            # A DataFrame of new users is matched by name, and may have other columns.
            by_name = not reset and own is not None
            reader = NeighborRecommender() if by_name else self
            table = _TABLE.read(reader, X, reset=reset or by_name)
            X = _users_in(table, range(table.shape[1]) if columns is None else list(columns))
        else:
            columns, X = None, X.values() if isinstance(X, Mapping) else X
        if reset:
            self._table_columns = columns
        return [_as_user(*entry) for entry in enumerate(ms.as_collection(X, "users", own=False))]

    def _as_rows(self, users: list[User]) -> Any:
        """Return sparse rows of ratings. A last column stands for all the unknown items at once."""
        columns: list[int] = []
        ratings: list[float] = []
        unknown, offsets = len(self._item_places), [0]
        for user in users:
            rated = user if isinstance(user, dict) else dict.fromkeys(user, 1.0)
            row = {
                self._item_places[item]: rated[item] for item in rated if item in self._item_places
            }
            if len(row) < len(rated):
                row[unknown] = math.hypot(
                    *sorted(rated[i] for i in rated if i not in self._item_places)
                )
            columns += row
            ratings += row.values()
            offsets.append(len(columns))
        return sparse.csr_matrix((ratings, columns, offsets), (len(users), unknown + 1), np.float64)

    def _measured(self, users: list[User], *, as_queries: bool) -> Any:
        """Return the users in the form that the metric takes."""
        if self._metric.kind == "vector":
            rows = self._as_rows(users) if as_queries else self._ratings
            return self._searchable(rows, as_queries=as_queries)
        if self._metric.kind == "set" or not self._has_ratings:
            return [frozenset(user) for user in users]
        return [user if isinstance(user, dict) else dict.fromkeys(user, 1.0) for user in users]

    def _with_neighbors(self, users: list[User]) -> Iterator[tuple[Any, ...]]:
        """Yield each user with the ids, distances and weights of the nearest fitted users."""
        k = min(self.n_neighbors, len(self.index_))
        for start in range(0, len(users), _USERS_AT_ONCE):
            block = users[start : start + _USERS_AT_ONCE]
            batch = self.index_.nearest_batch(self._measured(block, as_queries=True), k)
            found = Neighborhoods(batch.distances, batch.ids, batch.offsets, k)
            rule = self._similarity if self.weights == "similarity" else self.weights
            columns = map(found.in_rows, (found.ids, found.distances, found.weights(rule)))
            yield from zip(block, *columns, strict=True)

    def _similarity(self, distances: np.ndarray) -> np.ndarray:
        if self._metric.name not in _ONE_MINUS_A_SIMILARITY:
            return 1.0 / (1.0 + distances)
        return np.where(distances < 1.0 - self._metric.tolerance, 1.0 - distances, 0.0)

    def _rank(
        self, user: User, n: int, ids: np.ndarray, distances: np.ndarray, weights: np.ndarray
    ) -> list[Recommendation]:
        offered = self._ratings[ids]
        lenders = np.repeat(np.arange(len(ids)), np.diff(offered.indptr))
        columns, places = np.unique(offered.indices, return_inverse=True)
        support = np.bincount(places, weights[lenders])
        totals = np.bincount(places, weights[lenders] * offered.data)
        # Rounded, so that the order of a sum does not decide between equal scores.
        scores = np.round(totals / (support if self.ranking == "mean" else weights.sum()), 12)
        ranked = ((self.items_[columns[at]], at) for at in np.lexsort((-support, -scores)))
        recommendations = []
        for item, at in itertools.islice((pair for pair in ranked if pair[0] not in user), n):
            sources = lenders[places == at]
            who = tuple(self.users_[id] for id in ids[sources].tolist())
            how_far = tuple(distances[sources].tolist())
            recommendations.append(Recommendation(item, float(scores[at]), who, how_far))
        return recommendations

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def _is_table(X: Any) -> bool:
    if ms.is_table(X):
        return True
    if sparse.issparse(X) or not hasattr(X, "__array__"):
        return sparse.issparse(X)
    array = np.asarray(X)
    return array.ndim != 1 or array.dtype != object


def _users_in(table: Any, items: Any) -> Iterator[Any]:
    rows = sparse.csr_matrix(table, dtype=np.float64, copy=True)
    rows.sum_duplicates()
    np.nan_to_num(rows.data, copy=False)
    rows.eliminate_zeros()
    has_ratings = (rows.data != 1).any()
    for start, stop in itertools.pairwise(rows.indptr.tolist()):
        rated = [items[column] for column in rows.indices[start:stop].tolist()]
        yield (
            dict(zip(rated, rows.data[start:stop].tolist(), strict=True)) if has_ratings else rated
        )


def _as_user(position: int, user: Any) -> User:
    if hasattr(user, "items"):
        for item, rating in (pairs := list(user.items())):
            if not isinstance(rating, (numbers.Real, np.bool_)) or math.isinf(rating):
                raise ms.InvalidValueError(f"user {position} rates {item!r} as {rating!r}")
        return {item: float(rating) for item, rating in pairs if not math.isnan(rating)}
    try:
        if not isinstance(user, (str, bytes)):
            return frozenset(user)
    except TypeError:
        pass
    raise ms.InvalidTypeError(
        f"user {position} must be a collection of hashable items or a mapping of items to "
        f"ratings, not {reprlib.repr(user)}"
    )


def _by_popularity(users: list[User]) -> list[Any]:
    """List the items. Equally popular ones are sorted, since a set's own order varies by run."""
    counts = collections.Counter(itertools.chain.from_iterable(users))
    try:
        items = sorted(counts)  # type: ignore[type-var]
    except TypeError:
        items = sorted(counts, key=repr)
    return sorted(items, key=counts.__getitem__, reverse=True)
