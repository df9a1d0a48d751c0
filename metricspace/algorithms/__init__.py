"""The built-in algorithms: a plugin like any other, with one algorithm a module."""

from __future__ import annotations

from collections.abc import Callable

import metricspace as ms
from metricspace.algorithms.full import FullSearch
from metricspace.algorithms.kdtree import KDTree
from metricspace.algorithms.vptree import VPTree


@ms.hookimpl
def register_algorithms(register: Callable[..., None]) -> None:
    register(FullSearch)
    register(KDTree)
    register(VPTree)
