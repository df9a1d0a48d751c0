"""The public names of `metricspace`."""

from metricspace.core.build.sample import Sample
from metricspace.core.cache.memory import DistanceCache
from metricspace.core.contracts.algorithm import Algorithm, Estimate, Needs, SavedTables, Sifting
from metricspace.core.contracts.hookspecs import hookimpl
from metricspace.core.contracts.kernel import Kernel
from metricspace.core.contracts.metric import GEOMETRIES, Metric, Monotone, reaches
from metricspace.core.contracts.rows import Ragged
from metricspace.core.errors import (
    BadItem,
    DistanceError,
    ExecutorError,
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
from metricspace.core.index import Index, load
from metricspace.core.items.collection import as_collection
from metricspace.core.items.columns import Column
from metricspace.core.items.exact import is_missing
from metricspace.core.items.flat_sets import FlatSets
from metricspace.core.items.frames import Frame, Row, SparseRows
from metricspace.core.items.masks import RowLabels, as_mask, row_labels
from metricspace.core.items.matching import in_columns
from metricspace.core.items.places import lat_lon
from metricspace.core.items.records import RecordReader, name_order
from metricspace.core.items.tables import Table, as_table, column_names, is_table, named_values
from metricspace.core.matrix import distance_matrix
from metricspace.core.measure.check_metric import MetricReport, check_metric
from metricspace.core.measure.space import Space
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
from metricspace.core.results import Batch, Neighbor, Neighbors
from metricspace.core.runtime.arguments import at_least, whole_number
from metricspace.core.runtime.stats import Stats
from metricspace.core.search.components import Components
from metricspace.core.search.joins import Pairs
from metricspace.core.storage.container import is_index_file

__all__ = [
    "GEOMETRIES",
    "Algorithm",
    "BadItem",
    "Batch",
    "Column",
    "Components",
    "DistanceCache",
    "DistanceError",
    "Estimate",
    "ExecutorError",
    "FlatSets",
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
    "RecordReader",
    "Row",
    "RowLabels",
    "Sample",
    "SavedTables",
    "Sifting",
    "Space",
    "SparseRows",
    "Stats",
    "StorageError",
    "Table",
    "TooLargeError",
    "UnknownIdError",
    "UnknownNameError",
    "as_collection",
    "as_mask",
    "as_metric",
    "as_table",
    "at_least",
    "check_metric",
    "column_names",
    "distance_matrix",
    "get_algorithm",
    "get_metric",
    "hookimpl",
    "in_columns",
    "is_index_file",
    "is_missing",
    "is_table",
    "lat_lon",
    "list_algorithms",
    "list_metrics",
    "list_plugins",
    "load",
    "name_order",
    "named_values",
    "reaches",
    "register",
    "require",
    "row_labels",
    "unregister",
    "whole_number",
]
