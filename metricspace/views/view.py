"""`View`: what all views have in common."""

from __future__ import annotations

import functools
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

import metricspace as ms


class Layout(NamedTuple):
    """How a view's rows are packed. Compiled code reads them on trust."""

    ragged: bool
    stored: tuple[type, ...]
    """The dtypes that stored rows may have."""
    query: type

    def __str__(self) -> str:
        stored = " or ".join(np.dtype(dtype).name for dtype in self.stored)
        shape = "ms.Ragged rows" if self.ragged else "a 2-D array"
        return f"{shape} of {stored}, with {np.dtype(self.query).name} queries"


class View:
    """A promise about a kernel's rows. Subclass it to define a view of your own.

    Attributes
    ----------
    name
        Its key in a kernel's ``views``, and what ``ms.Needs(view=...)`` takes.
    layout
        How the rows must be packed, or None if that is free.
    """

    name: ClassVar[str]

    @property
    def layout(self) -> Layout | None:
        return None

    @classmethod
    def of(cls, space: ms.Space) -> Self:
        """Return this view of a space, or raise `PluginError` if the rows are not as it says."""
        if cls.name not in (space.views or ()):
            raise ms.PluginError(f"{space.metric.label} does not offer the {cls.name!r} view")
        assert space.views is not None and space.kernel is not None
        view = cls.from_detail(space.views[cls.name])
        if len(space) and (layout := view.layout) is not None:
            rows, query = space.rows, space.kernel.query_dtype
            ragged = isinstance(rows, ms.Ragged)
            query = rows.dtype if query is None else np.dtype(query)
            if ragged != layout.ragged or rows.dtype not in layout.stored or query != layout.query:
                found = Layout(ragged, (rows.dtype.type,), query.type)
                raise ms.PluginError(
                    f"the {cls.name!r} view needs {layout}, and {space.metric.label} packs {found}"
                )
        return view

    @classmethod
    def from_detail(cls, detail: Any) -> Self:
        """Return the view that a value in a kernel's ``views`` stands for."""
        if not isinstance(detail, cls):
            raise ms.PluginError(f"views[{cls.name!r}] must be a {cls.__name__}, not {detail!r}")
        return detail


def declare(*views: View) -> dict[str, View]:
    """Return a kernel's ``views``. A view is also offered as each view that it is a subclass of."""
    return {name: view for view in views for name in _names(type(view).__mro__)}


@functools.cache
def _names(kinds: tuple[type, ...]) -> list[str]:
    return [kind.name for kind in kinds if issubclass(kind, View) and "name" in vars(kind)]
