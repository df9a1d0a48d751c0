"""Views of metrics on labels, and of sums of metrics over the fields of a record."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, ClassVar

import attrs
import numpy as np

import metricspace as ms
from metricspace.kernels import compiled, view
from metricspace.views.view import Layout, View

START_SHIFT = 32
LONGEST = 2**31 - 1


@attrs.frozen
class Labels(View):
    """The distance is 0 between equal rows and 1 between others. Rows are a 2-D int64 array."""

    name: ClassVar[str] = "labels"
    layout = Layout(ragged=False, stored=(np.int64,), query=np.int64)


@attrs.frozen(eq=False, kw_only=True)
class Field:
    """One term of `Fields`: ``weight * min(distance, cap)``, where both records have a value.

    Parameters
    ----------
    metric
        The field's own.
    views, dtype
        Those of its kernel, and of its rows, which are all packed as queries are.
    penalty, blanks_differ
        What is added to the distance where just one of two values is missing, or with
        `blanks_differ` either. A missing value that has no row is otherwise at 0.
    ignored, share
        If `ignored`, a field that either record lacks adds nothing, and the sum is scaled by the
        shares of all the fields over those of the fields that were counted.
    """

    metric: ms.Metric
    views: Mapping[str, Any]
    dtype: np.dtype
    weight: float
    cap: float = math.inf
    penalty: float = 0.0
    blanks_differ: bool = False
    ignored: bool = False
    share: float = 1.0


@attrs.frozen(eq=False)
class Fields(View):
    """The distance is at least a sum over fields. It enables ``fieldwise``.

    Rows and queries are `Ragged` int64: a heading for each field, then each field's own row, padded
    with zeros to whole words. A heading is ``start << 32 | length << 1 | is_missing``, where
    `start` is the word at which the field's row begins, or 0 if it has none.
    """

    fields: tuple[Field, ...]

    name: ClassVar[str] = "fields"
    layout = Layout(ragged=True, stored=(np.int64,), query=np.int64)


@compiled(inline=True, allocates=False)
def has_row(heading: int) -> bool:
    return heading >> START_SHIFT != 0


@compiled(inline=True, allocates=False)
def row_length(heading: int) -> int:
    return heading >> 1 & LONGEST


@compiled(inline=True, allocates=False)
def row_address(record: np.ndarray, field: int) -> int:
    return np.int64(record.ctypes.data) + 8 * (record[field] >> START_SHIFT)


@compiled(inline=True)
def field_row(record: np.ndarray, field: int, dtype: Any) -> np.ndarray:
    """Return one field's own row, which must be of this dtype."""
    return view(row_address(record, field), row_length(record[field]), dtype)
