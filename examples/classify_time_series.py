"""Classify shapes that start at different times, where dynamic time warping beats Euclid.

The `dtw` metric comes from the plugin in plugins/metricspace-timeseries.
"""

import numpy as np
from sklearn.model_selection import cross_val_score

from metricspace.learn import KNeighborsClassifier

LENGTH = 100
SHAPES = {"plateau": (1, 1), "rise": (0, 1), "fall": (1, 0)}
rng = np.random.default_rng(0)


def series(shape: str) -> np.ndarray:
    values = rng.normal(0, 0.1, LENGTH)
    start, width = rng.integers(5, 55), rng.integers(15, 40)
    values[start : start + width] += np.linspace(*SHAPES[shape], width)
    return values


labels = [*SHAPES] * 20
X = np.array([series(shape) for shape in labels])

for metric, params in (("euclidean", None), ("dtw", {"window": 10}), ("dtw", None)):
    model = KNeighborsClassifier(1, metric=metric, metric_params=params)
    accuracy = cross_val_score(model, X, labels, cv=3, error_score="raise").mean()
    print(f"{metric} {params or ''}: {accuracy:.0%} right")
