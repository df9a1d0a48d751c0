"""`IndexCache`: how one index uses a `DistanceCache`, if it uses one."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Iterator
from typing import Any

import attrs

from metricspace.core.cache.keys import Unkeyable, identity_key
from metricspace.core.cache.memory import DistanceCache
from metricspace.core.contracts.metric import reaches
from metricspace.core.errors import BadItem, InvalidTypeError, brief
from metricspace.core.items.prepared import PreparedItems
from metricspace.core.items.preparer import ItemPreparer

_OWN_PAIRS = 250_000

CacheOption = DistanceCache | bool | None


def checked_option(option: Any) -> CacheOption:
    if not isinstance(option, (DistanceCache, bool, type(None))):
        raise InvalidTypeError(f"cache must be None, False or a DistanceCache, not {brief(option)}")
    return option


@attrs.frozen(eq=False)
class IndexCache:
    """Chooses where distances are kept, and gives items and queries their keys, called *tags*."""

    store: DistanceCache | None = None
    shared: bool = False
    """Whether the store is the user's, and so keyed by content throughout."""
    mirrored: bool = False
    """Whether a distance that was measured one way answers for the other way too."""
    _salt: bytes = b""
    _serials: Iterator[int] = attrs.field(factory=itertools.count)

    @classmethod
    def starting_with(
        cls, option: CacheOption, preparer: ItemPreparer, items: PreparedItems
    ) -> IndexCache:
        """Return the cache for an index's first items, which it tags."""
        metric, cache = preparer.metric, cls()
        if items.size and isinstance(option, DistanceCache):
            cache = cls(option, True, reaches(metric.geometry, "symmetric"), option.salt(metric))
        elif items.size and (option is True or (option is None and preparer.kernel is None)):
            # A kernel is quicker than the lookup, so by default it gets no cache.
            cache = cls(DistanceCache(_OWN_PAIRS))
        cache.tag_items(items)
        return cache

    def tag_items(self, items: PreparedItems) -> None:
        if self.shared:
            self.tag_queries(items)
        elif self.store is not None:
            # Not the ids, which go to other items if this update fails.
            items.tags = list(itertools.islice(self._serials, items.size))
        items.unprepared = None

    def tag_queries(self, queries: PreparedItems) -> None:
        if self.store is not None:
            values = queries.values if queries.unprepared is None else queries.unprepared
            try:
                queries.tags = [self._tag(value, place) for place, value in enumerate(values)]
            except BadItem as bad:
                raise queries.explained(bad) from None

    def _tag(self, value: Any, position: int) -> Hashable | None:
        assert self.store is not None
        try:
            return self.store.key(value, self._salt)
        except Unkeyable as error:
            if not self.shared:
                return identity_key(value)
            problem = f"holds {error}, which a cache cannot key; give it an item_key"
            raise BadItem(position, problem, InvalidTypeError) from None

    def lookup(self, query: Hashable, item: Hashable, either_way: bool = False) -> float | None:
        """Return the distance between two tags, if it is known."""
        assert self.store is not None
        distance = self.store.lookup(query, item)
        if distance is None and (self.mirrored or either_way):
            return self.store.lookup(item, query)
        return distance

    def commit(self) -> None:
        """Write what a job has measured to the store's file, if it has one."""
        if self.store is not None and self.store.disk is not None:
            self.store.disk.commit()
