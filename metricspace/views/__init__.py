"""Views: what a kernel tells specialized algorithms about its packed rows.

A kernel's ``views`` map names to details, and an algorithm asks for a name in its ``needs``. The
core only matches the names. Each class here says what one name promises, and checks its details::

    class MyKernel(ms.Kernel):
        views = declare(Alignments(substitution=2))


    class MyAlgorithm(ms.Algorithm):
        needs = ms.Needs(view=Alignments.name)

        def build(self, space, rng):
            costs = Alignments.of(space)

So an algorithm serves every metric that offers its view, and neither imports the other. A view
describes the metric that algorithms prune in, which differs from the reported one under
``Monotone``. `metricspace.views.bounds` has the compiled bounds that follow from the views.
"""

from metricspace.views.dense import Vectors
from metricspace.views.prefixes import Prefixes
from metricspace.views.records import Field, Fields, Labels
from metricspace.views.sets import Overlap
from metricspace.views.strings import Alignments, Symbols, code_points
from metricspace.views.terms import Terms
from metricspace.views.vectors import (
    Coordinates,
    Directions,
    ScaledCoordinates,
    SparseCoordinates,
    SparseProducts,
)
from metricspace.views.view import View, declare

__all__ = [
    "Alignments",
    "Coordinates",
    "Directions",
    "Field",
    "Fields",
    "Labels",
    "Overlap",
    "Prefixes",
    "ScaledCoordinates",
    "SparseCoordinates",
    "SparseProducts",
    "Symbols",
    "Terms",
    "Vectors",
    "View",
    "code_points",
    "declare",
]
