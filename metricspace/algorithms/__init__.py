"""The built-in algorithms: a plugin like any other, with one algorithm a module."""

from __future__ import annotations

from collections.abc import Callable

import metricspace as ms
from metricspace.algorithms.aesa import AESA
from metricspace.algorithms.anchors import Anchors
from metricspace.algorithms.annulus import Annulus
from metricspace.algorithms.balltree import BallTree
from metricspace.algorithms.bktree import BKTree
from metricspace.algorithms.clusters import Clusters
from metricspace.algorithms.fieldwise import Fieldwise
from metricspace.algorithms.full import FullSearch
from metricspace.algorithms.hashes import Hashes
from metricspace.algorithms.inverted import InvertedIndex
from metricspace.algorithms.kdtree import KDTree
from metricspace.algorithms.orchard import MarkedOrchard, Orchard
from metricspace.algorithms.pivots import Pivots
from metricspace.algorithms.postings import Postings
from metricspace.algorithms.projection import Projection
from metricspace.algorithms.quantized import Quantized
from metricspace.algorithms.refine import FilterAndRefine
from metricspace.algorithms.simplex import SimplexSearch
from metricspace.algorithms.strings import Subsequences, Trie, Words
from metricspace.algorithms.terms import TermIndex
from metricspace.algorithms.vptree import VPTree


@ms.hookimpl
def register_algorithms(register: Callable[..., None]) -> None:
    register(FullSearch)
    register(KDTree)
    register(Postings)
    register(Projection)
    register(Quantized)
    register(Pivots)
    register(SimplexSearch)
    register(VPTree)
    register(Words)
    register(Subsequences)
    register(Trie)
    register(TermIndex)
    register(BallTree)
    register(BKTree)
    register(Annulus)
    register(AESA)
    register(Orchard)
    register(MarkedOrchard)
    register(InvertedIndex)
    register(Hashes)
    register(Fieldwise)
    register(FilterAndRefine)
    register(Anchors)
    register(Clusters)
