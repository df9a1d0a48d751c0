"""Instance-based learning on any item, with the interface of scikit-learn's estimators."""
# ruff: noqa: E402

import metricspace as ms

ms.require("sklearn", "learn")

from metricspace.learn.classification import KNeighborsClassifier, RadiusNeighborsClassifier
from metricspace.learn.clustering import DBSCAN
from metricspace.learn.graphs import (
    KNeighborsTransformer,
    NearestNeighbors,
    RadiusNeighborsTransformer,
    kneighbors_graph,
    radius_neighbors_graph,
)
from metricspace.learn.outliers import LocalOutlierFactor
from metricspace.learn.recommender import NeighborRecommender, Recommendation
from metricspace.learn.regression import (
    KNeighborsRegressor,
    LocalRegressor,
    RadiusNeighborsRegressor,
)

__all__ = [
    "DBSCAN",
    "KNeighborsClassifier",
    "KNeighborsRegressor",
    "KNeighborsTransformer",
    "LocalOutlierFactor",
    "LocalRegressor",
    "NearestNeighbors",
    "NeighborRecommender",
    "RadiusNeighborsClassifier",
    "RadiusNeighborsRegressor",
    "RadiusNeighborsTransformer",
    "Recommendation",
    "kneighbors_graph",
    "radius_neighbors_graph",
]
