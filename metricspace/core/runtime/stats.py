"""Counts of an index's work."""

from __future__ import annotations

import attrs

from metricspace.core.runtime.locks import fork_safe_lock

_MOST_UNCOUNTED = 1024


@attrs.frozen
class Stats:
    """What an index has done so far.

    ``build_calls + query_calls`` is how often the distance was computed, planning and updates
    included. Distances that the cache served are counted apart.
    """

    build_calls: int = 0
    query_calls: int = 0
    cache_hits: int = 0
    queries: int = 0

    def __add__(self, other: Stats) -> Stats:
        return Stats(*map(sum, zip(attrs.astuple(self), attrs.astuple(other), strict=True)))


class Counter:
    """Running totals that stay exact across threads."""

    def __init__(self, start: Stats) -> None:
        self._lock = fork_safe_lock()
        self.build_calls, self.query_calls = start.build_calls, start.query_calls
        self.cache_hits, self.queries = start.cache_hits, start.queries
        # Appending needs no lock, which a lone query would feel.
        self._calls_of_queries: list[int] = []

    def add_query(self, calls: int) -> None:
        """Count one query and its calls. They show in `read`."""
        self._calls_of_queries.append(calls)
        if len(self._calls_of_queries) > _MOST_UNCOUNTED:
            self.read()

    def add(self, build_calls: int, query_calls: int, cache_hits: int, queries: int) -> None:
        with self._lock:
            self.build_calls += build_calls
            self.query_calls += query_calls
            self.cache_hits += cache_hits
            self.queries += queries

    def read(self) -> Stats:
        with self._lock:
            latest = self._calls_of_queries.copy()
            del self._calls_of_queries[: len(latest)]
            self.add(0, sum(latest), 0, len(latest))
            return Stats(self.build_calls, self.query_calls, self.cache_hits, self.queries)
