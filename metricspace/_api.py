"""The public names of `metricspace`."""

from metricspace.core.algorithm import Algorithm, Estimate, Needs, SavedTables, Sifting
from metricspace.core.arguments import at_least, whole_number
from metricspace.core.cache import DistanceCache
from metricspace.core.checks import MetricReport, check_metric
from metricspace.core.collection import as_collection
from metricspace.core.errors import (
    BadItem,
    DistanceError,
    GeometryError,
    InvalidTypeError,
    InvalidValueError,
    LimitError,
    MetricSpaceError,
    MissingExtraError,
    PluginError,
    StorageError,
    TooLargeError,
    UnknownIdError,
    UnknownNameError,
    require,
)
from metricspace.core.frames import Frame, Row, SparseRows
from metricspace.core.hookspecs import hookimpl
from metricspace.core.index import Index, load
from metricspace.core.joins import Pairs
from metricspace.core.kernel import Kernel
from metricspace.core.metric import GEOMETRIES, Metric, Monotone, reaches
from metricspace.core.planner import Sample
from metricspace.core.registry import (
    Plugin,
    as_metric,
    get_algorithm,
    get_metric,
    list_algorithms,
    list_metrics,
    list_plugins,
    register,
    unregister,
)
from metricspace.core.request import as_mask
from metricspace.core.results import Batch, Neighbor, Neighbors
from metricspace.core.rows import Ragged
from metricspace.core.space import Space
from metricspace.core.stats import Stats
from metricspace.core.storage.container import is_index_file

__all__ = [
    "GEOMETRIES",
    "Algorithm",
    "BadItem",
    "Batch",
    "DistanceCache",
    "DistanceError",
    "Estimate",
    "Frame",
    "GeometryError",
    "Index",
    "InvalidTypeError",
    "InvalidValueError",
    "Kernel",
    "LimitError",
    "Metric",
    "MetricReport",
    "MetricSpaceError",
    "MissingExtraError",
    "Monotone",
    "Needs",
    "Neighbor",
    "Neighbors",
    "Pairs",
    "Plugin",
    "PluginError",
    "Ragged",
    "Row",
    "Sample",
    "SavedTables",
    "Sifting",
    "Space",
    "SparseRows",
    "Stats",
    "StorageError",
    "TooLargeError",
    "UnknownIdError",
    "UnknownNameError",
    "as_collection",
    "as_mask",
    "as_metric",
    "at_least",
    "check_metric",
    "get_algorithm",
    "get_metric",
    "hookimpl",
    "is_index_file",
    "list_algorithms",
    "list_metrics",
    "list_plugins",
    "load",
    "reaches",
    "register",
    "require",
    "unregister",
    "whole_number",
]
