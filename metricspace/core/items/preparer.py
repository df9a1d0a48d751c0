"""`ItemPreparer`: applies the key, fits the metric, and packs items and queries for it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import attrs
import numpy as np

from metricspace.core.contracts.jitted import JittedRows
from metricspace.core.contracts.kernel import Entries, Kernel
from metricspace.core.contracts.metric import Metric
from metricspace.core.contracts.rows import Rows
from metricspace.core.errors import BadItem, InvalidTypeError, PluginError, brief
from metricspace.core.items import mistakes
from metricspace.core.items.collection import as_collection
from metricspace.core.items.copying import copied_items
from metricspace.core.items.flat_sets import FlatSets, are_plain_sets
from metricspace.core.items.form import ItemForm
from metricspace.core.items.prepared import PreparedItems
from metricspace.core.items.writable import applied
from metricspace.core.native.jit import is_compiled

# A field may be a record itself.
_RECORD_DEPTH = 2


def _one_each(rows: Rows, prepared: PreparedItems) -> Rows:
    if len(rows) != prepared.size:
        raise PluginError(f"the kernel packed {len(rows)} rows for {prepared.size} items")
    return rows


@attrs.define(eq=False)
class ItemPreparer:
    """A metric with all that one index has settled about it. It never changes once in use."""

    metric: Metric
    key: Callable[[Any], Any] | None
    settled: bool = False
    """Whether the first items have fixed the parameters and the columns."""
    form: ItemForm = attrs.field(factory=ItemForm)
    learned_from: int = 0
    """How many items the metric's ``fit`` saw."""
    holds_text: bool = attrs.field(default=False, kw_only=True)
    """Whether a string metric's first items were all strings, and none a sequence of tokens."""
    kernel: Kernel | None = None
    needs_copies: bool = attrs.field(default=False, init=False)
    """Set once the distance has refused a read-only array, which no result depends on."""
    _entries: dict[tuple[np.dtype, np.dtype], Entries] = attrs.field(factory=dict, init=False)

    def __attrs_post_init__(self) -> None:
        if self.key is not None and not callable(self.key):
            raise InvalidTypeError(f"key must be a function, not {brief(self.key)}")

    @property
    def reads_fields(self) -> bool:
        """Whether a table's values are used one by one, and not as a row of one dtype."""
        return self.key is not None or self.metric.kind == "record"

    @property
    def passes_plain_queries(self) -> bool:
        """Whether a query that has no names reaches the kernel as it is."""
        return self.key is None and (self.form.columns is None or self.metric.kind == "vector")

    def entries(self, query_dtype: np.dtype, item_dtype: np.dtype) -> Entries:
        assert self.kernel is not None
        dtypes = query_dtype, item_dtype
        if dtypes not in self._entries:
            self._entries[dtypes] = self.kernel.entries(*dtypes)
        return self._entries[dtypes]

    def collect(self, items: Any, what: str, *, own: bool) -> Any:
        return as_collection(items, what, own=own, fields=self.reads_fields)

    def first_items(
        self, originals: Any, ids: np.ndarray | None
    ) -> tuple[ItemPreparer, PreparedItems]:
        """Return the preparer for an index that starts with these items, and them, prepared."""
        prepared = PreparedItems(len(originals), originals, originals, ids=ids)
        has_key = self.key is not None
        form = self.form.of(originals, self.metric, has_key=has_key, is_new=not self.settled)
        preparer = attrs.evolve(self, settled=self.settled or bool(prepared.size), form=form)
        if not prepared.size:
            return preparer, prepared
        with prepared:
            if not self.settled:
                form.check_first(originals, self.metric)
            prepared.originals, matched = form.stored(originals)
            prepared.values = self._keyed(matched)
            if self.metric.kind == "string":
                preparer.holds_text = mistakes.are_text(prepared.values)
            if not self.settled and self.metric.fit is not None:
                preparer.metric = self.metric.fitted(prepared.values)
                preparer.learned_from = prepared.size
            preparer._choose_kernel(prepared.values)
            preparer._make_ready(prepared)
            if not self.settled and preparer.kernel and preparer.kernel.doubt is not None:
                raise preparer.kernel.doubt
        return preparer, prepared

    def more_items(self, originals: Any, ids: np.ndarray) -> PreparedItems:
        prepared = PreparedItems(len(originals), originals, originals, ids=ids)
        with prepared:
            if self.form.reads_names and self.kernel is not None:
                # The kernel must see which have no names, before they become rows of the table.
                self.kernel.pack_queries(self.form.matched(originals))
            prepared.originals, matched = self.form.stored(originals)
            prepared.values = self._keyed(matched)
            if self.holds_text:
                mistakes.refuse_words(prepared.values, "item")
            earlier_doubt = self.kernel and self.kernel.doubt
            self._make_ready(prepared)
            if self.kernel and self.kernel.doubt and self.kernel.doubt is not earlier_doubt:
                raise self.kernel.doubt
        return prepared

    def queries(self, originals: Any, in_blocks: bool = False) -> PreparedItems:
        """Prepare queries. For a search `in_blocks`, they may be left so that `are_narrow`."""
        prepared = PreparedItems(len(originals), originals, originals, None, None, None, "query")
        try:  # Not ``with prepared``, whose two calls a lone query would feel.
            form = self.form
            if self.key is not None or form.columns is not None or form.takes_records:
                prepared.values = self._keyed(form.matched(originals))
            if self.holds_text:
                mistakes.refuse_words(prepared.values, "query")
            if self.kernel is not None:
                pack = self.kernel.pack_batch if in_blocks else self.kernel.pack_queries
                prepared.packed = _one_each(pack(prepared.values), prepared)
            elif self.metric.prepare is not None:
                prepared.prepare(self.metric.prepare)
        except BadItem as bad:
            raise prepared.explained(bad) from None
        return prepared

    def are_narrow(self, rows: Rows | None) -> bool:
        """Tell whether these are stored rows that take less memory than they will as queries."""
        dtype = None if self.kernel is None else self.kernel.query_dtype
        return dtype is not None and isinstance(rows, np.ndarray) and rows.dtype != dtype

    def as_queries(self, stored: PreparedItems) -> PreparedItems:
        if self.kernel is None or stored.packed is None:
            return stored
        return attrs.evolve(stored, packed=self.kernel.as_queries(stored.packed))

    def repacked(self, prepared: PreparedItems) -> tuple[ItemPreparer, PreparedItems]:
        """Return a preparer whose kernel knows only these items, and the items as it packs them."""
        if self.kernel is None or self.metric.kernel is None or not prepared.size:
            return self, prepared
        values = prepared.values[: prepared.size]
        kernel = self.metric.kernel(values)
        packed = _one_each(kernel.pack(values), prepared)
        return attrs.evolve(self, kernel=kernel), attrs.evolve(prepared, packed=packed)

    def _keyed(self, items: Any) -> Any:
        return items if self.key is None else applied(self.key, items)

    def _choose_kernel(self, values: Any) -> None:
        metric = self.metric
        if metric.kernel is not None:
            self.kernel = metric.kernel(values)
        elif is_compiled(metric.distance) and metric.prepare is None and metric.bounded is None:
            self.kernel = JittedRows.fitting(metric.distance, values)

    def copied(self, items: Any) -> Any:
        return copied_items(items, _RECORD_DEPTH if self.metric.kind in ("record", "any") else 0)

    def _make_ready(self, prepared: PreparedItems) -> None:
        if self.kernel is not None:
            are_originals = prepared.values is prepared.originals
            is_flat = self.metric.kind == "set" and are_plain_sets(prepared.values)
            prepared.values = (FlatSets.of if is_flat else self.copied)(prepared.values)
            if self.key is None:
                prepared.originals = (
                    prepared.values if are_originals else self.copied(prepared.originals)
                )
            prepared.packed = _one_each(self.kernel.pack(prepared.values), prepared)
        elif self.metric.prepare is not None:
            prepared.prepare(self.metric.prepare)
