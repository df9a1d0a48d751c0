"""What searches return. Neighbors are always ordered by distance, then id."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Generic, NamedTuple, TypeVar, overload

import numpy as np

from metricspace.core.contracts.rows import Ragged
from metricspace.core.errors import InvalidValueError, brief, require

Item = TypeVar("Item")

_COLUMNS = "query", "rank", "id", "distance", "item"
_ROWS_SHOWN = 20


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


def _html(columns: Iterable[str], rows: Iterable[Any], caption: str) -> str:
    """Return a table for a notebook. Each row ends with a distance and an item."""
    import html

    head = "".join(f"<th>{name}</th>" for name in columns)
    body = "".join(
        f"<tr>{''.join(f'<td>{number}</td>' for number in numbers)}<td>{distance:g}</td>"
        f"<td>{html.escape(brief(item))}</td></tr>"
        for *numbers, distance, item in rows
    )
    return f'<table class="tex2jax_ignore"><tr>{head}</tr>{body}</table><p>{caption}</p>'


class Neighbors(Generic[Item]):
    """The neighbors of one query: a sequence of `Neighbor`.

    Attributes
    ----------
    ids : int64 array
    distances : float64 array
    calls : int
        The distance calls that this query took.
    exact : bool
        Whether these are proven to be the right neighbors. Only ``max_calls`` and ``recall`` can
        make it False; the distances are true either way.
    """

    __slots__ = ("_lookup", "calls", "distances", "exact", "ids")

    def __init__(
        self,
        ids: np.ndarray,
        distances: np.ndarray,
        calls: int,
        lookup: Callable[[np.ndarray], list[Item]],
        exact: bool = True,
    ) -> None:
        """`lookup` returns the items for an array of ids."""
        self.ids, self.distances, self.calls, self._lookup = ids, distances, calls, lookup
        self.exact = exact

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
            some = self.ids[rank], self.distances[rank]
            return Neighbors(*some, self.calls, self._lookup, self.exact)
        (item,) = self._lookup(self.ids[[operator.index(rank)]])
        return Neighbor(int(self.ids[rank]), float(self.distances[rank]), item)

    def __repr__(self) -> str:
        shown = [f"{n.id}: {brief(n.item)} at {n.distance:g}" for n in self[:6]]
        more = [f"and {len(self) - len(shown):,} more"] if len(self) > len(shown) else []
        doubt = "" if self.exact else ", not proven"
        return f"<Neighbors [{', '.join(shown + more)}], {self.calls:,} calls{doubt}>"

    def _repr_html_(self) -> str:
        rows = [(rank, *neighbor) for rank, neighbor in enumerate(self[:_ROWS_SHOWN], 1)]
        doubt = "" if self.exact else ", not proven"
        return _html(_COLUMNS[1:], rows, f"{len(self):,} neighbors, {self.calls:,} calls{doubt}")

    def __reduce__(self) -> Any:
        table = _Table.of(self.ids, self._lookup)
        return Neighbors, (self.ids, self.distances, self.calls, table, self.exact)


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
    exact : bool array
        Whether each query's neighbors are proven to be the right ones.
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
        exact: np.ndarray | None = None,
    ) -> None:
        """`lookup` returns the items for an array of ids."""
        self.ids, self.distances, self.offsets = ids, distances, offsets
        self.calls, self.next_id, self._lookup = calls, next_id, lookup
        self.exact = np.ones(len(calls), bool) if exact is None else exact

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
            return Batch(*flat, self.calls[some], self.next_id, self._lookup, self.exact[some])
        query = range(len(self))[operator.index(query)]
        row = slice(self.offsets[query], self.offsets[query + 1])
        calls, exact = int(self.calls[query]), bool(self.exact[query])
        return Neighbors(self.ids[row], self.distances[row], calls, self._lookup, exact)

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

    def to_frame(self) -> Any:
        """Return a pandas DataFrame with a row for each neighbor: query, rank, id and distance.

        Queries count from 0, as positions do, and the nearest neighbor has the rank 1.
        """
        columns = zip(_COLUMNS, self._columns(len(self.ids)), strict=False)
        return require("pandas", "pandas").DataFrame(dict(columns))

    def _columns(self, rows: int) -> tuple[np.ndarray, ...]:
        """Return the query, rank, id and distance of the first neighbors."""
        queries = np.repeat(np.arange(len(self)), np.diff(self.offsets.clip(max=rows)))
        ranks = np.arange(1, len(queries) + 1) - self.offsets[queries]
        return queries, ranks, self.ids[:rows], self.distances[:rows]

    def _summary(self) -> str:
        sizes = f"{len(self):,} queries, {len(self.ids):,} neighbors"
        doubt = "" if self.exact.all() else f", {np.count_nonzero(~self.exact):,} not proven"
        return f"{sizes}, {int(self.calls.sum()):,} calls{doubt}"

    def __repr__(self) -> str:
        return f"<Batch of {self._summary()}>"

    def _repr_html_(self) -> str:
        columns = [column.tolist() for column in self._columns(_ROWS_SHOWN)]
        rows = zip(*columns, self._lookup(self.ids[:_ROWS_SHOWN]), strict=True)
        return _html(_COLUMNS, rows, self._summary())

    def __reduce__(self) -> Any:
        table = _Table.of(self.ids, self._lookup)
        flat = self.ids, self.distances, self.offsets
        return Batch, (*flat, self.calls, self.next_id, table, self.exact)
