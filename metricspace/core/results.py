"""What searches return. Neighbors are always ordered by distance, then id."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from typing import Any, Generic, NamedTuple, TypeVar, overload

import numpy as np

from metricspace.core.contracts.rows import Ragged
from metricspace.core.errors import InvalidValueError, brief, require

Item = TypeVar("Item")


class Neighbor(NamedTuple, Generic[Item]):
    """One stored item, and how far it is from the query."""

    id: int
    distance: float
    item: Item


class _Table(dict[int, Any]):
    """Items by id, for results that were pickled away from their index."""

    def __call__(self, ids: np.ndarray) -> list[Any]:
        return [self[id] for id in ids.tolist()]

    @classmethod
    def of(cls, ids: np.ndarray, lookup: Callable[[np.ndarray], list[Any]]) -> _Table:
        distinct = np.unique(ids)
        return cls(zip(distinct.tolist(), lookup(distinct), strict=True))


class Neighbors(Generic[Item]):
    """The neighbors of one query: a sequence of `Neighbor`.

    Attributes
    ----------
    ids : int64 array
    distances : float64 array
    calls : int
        The distance calls that this query took.
    """

    __slots__ = ("_lookup", "calls", "distances", "ids")

    def __init__(
        self,
        ids: np.ndarray,
        distances: np.ndarray,
        calls: int,
        lookup: Callable[[np.ndarray], list[Item]],
    ) -> None:
        """`lookup` returns the items for an array of ids."""
        self.ids, self.distances, self.calls, self._lookup = ids, distances, calls, lookup

    @property
    def items(self) -> list[Item]:
        """The items, as they were given to the index."""
        return self._lookup(self.ids)

    def __len__(self) -> int:
        return len(self.ids)

    def __iter__(self) -> Iterator[Neighbor[Item]]:
        return map(Neighbor, self.ids.tolist(), self.distances.tolist(), self.items)

    def __getitem__(self, rank: Any) -> Any:
        """Return one `Neighbor`, or a slice of these neighbors."""
        if isinstance(rank, slice):
            return Neighbors(self.ids[rank], self.distances[rank], self.calls, self._lookup)
        (item,) = self._lookup(self.ids[[operator.index(rank)]])
        return Neighbor(int(self.ids[rank]), float(self.distances[rank]), item)

    def __repr__(self) -> str:
        shown = [f"{n.id}: {brief(n.item)} at {n.distance:g}" for n in self[:6]]
        more = [f"and {len(self) - len(shown):,} more"] if len(self) > len(shown) else []
        return f"<Neighbors [{', '.join(shown + more)}], {self.calls:,} calls>"

    def __reduce__(self) -> Any:
        return Neighbors, (self.ids, self.distances, self.calls, _Table.of(self.ids, self._lookup))


class Batch(Generic[Item]):
    """The neighbors of many queries: a sequence of `Neighbors`, stored flat as in CSR.

    Attributes
    ----------
    ids : int64 array
    distances : float64 array
    offsets : int64 array
        Query ``i`` has the neighbors from ``offsets[i]`` up to ``offsets[i + 1]``.
    calls : int64 array
        The distance calls that each query took.
    next_id : int
        One more than any id that the index had given out.
    """

    def __init__(
        self,
        ids: np.ndarray,
        distances: np.ndarray,
        offsets: np.ndarray,
        calls: np.ndarray,
        next_id: int,
        lookup: Callable[[np.ndarray], list[Item]],
    ) -> None:
        """`lookup` returns the items for an array of ids."""
        self.ids, self.distances, self.offsets = ids, distances, offsets
        self.calls, self.next_id, self._lookup = calls, next_id, lookup

    def __len__(self) -> int:
        return len(self.calls)

    @overload
    def __getitem__(self, query: int) -> Neighbors[Item]: ...
    @overload
    def __getitem__(self, query: slice) -> Batch[Item]: ...
    def __getitem__(self, query: int | slice) -> Neighbors[Item] | Batch[Item]:
        if isinstance(query, slice):
            some = np.arange(len(self))[query]
            ids, distances = (
                Ragged(side, self.offsets)[some] for side in (self.ids, self.distances)
            )
            flat = ids.values, distances.values, ids.offsets
            return Batch(*flat, self.calls[some], self.next_id, self._lookup)
        query = range(len(self))[operator.index(query)]
        row = slice(self.offsets[query], self.offsets[query + 1])
        return Neighbors(self.ids[row], self.distances[row], int(self.calls[query]), self._lookup)

    def __iter__(self) -> Iterator[Neighbors[Item]]:
        return (self[query] for query in range(len(self)))

    def to_arrays(self) -> tuple[np.ndarray, np.ndarray]:
        """Return ``(distances, ids)``, with a row for each query. Rows must be of one length."""
        lengths = np.diff(self.offsets)
        width = int(lengths[0]) if len(self) else 0
        if (uneven := lengths != width).any():
            other = int(uneven.argmax())
            raise InvalidValueError(
                f"the rows differ in length: query 0 has {width} neighbors and query {other} has "
                f"{lengths[other]}; use offsets, or to_sparse()"
            )
        return self.distances.reshape(len(self), width), self.ids.reshape(len(self), width)

    def to_sparse(self) -> Any:
        """Return a SciPy CSR matrix of distances, queries by ids: rows in order, zeros kept."""
        return require("scipy.sparse", "sparse").csr_matrix(
            (self.distances, self.ids, self.offsets), shape=(len(self), self.next_id), copy=True
        )

    def __repr__(self) -> str:
        sizes = f"{len(self):,} queries, {len(self.ids):,} neighbors"
        return f"<Batch of {sizes}, {int(self.calls.sum()):,} calls>"

    def __reduce__(self) -> Any:
        table = _Table.of(self.ids, self._lookup)
        return Batch, (self.ids, self.distances, self.offsets, self.calls, self.next_id, table)
