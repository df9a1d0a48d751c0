"""The estimators."""

from __future__ import annotations

import numpy as np

from metricspace import learn
from metricspace.exercises._samples import sets, vectors


def estimators() -> None:
    points = vectors(3)
    labels, targets = np.arange(len(points)) % 3, points[:, :2]
    for weights in ("uniform", "distance"):
        for classifier in (learn.KNeighborsClassifier, learn.RadiusNeighborsClassifier):
            for y in (labels, np.c_[labels, labels]):
                model = classifier(weights=weights).fit(points, y)
                model.predict(points), model.predict_proba(points)
        for regressor in (learn.KNeighborsRegressor, learn.RadiusNeighborsRegressor):
            for y in (labels, targets, targets[:, 0], targets.astype(np.float32)):
                regressor(weights=weights).fit(points, y).predict(points)
    learn.KNeighborsTransformer().fit_transform(points)
    learn.RadiusNeighborsTransformer().fit_transform(points)
    learn.LocalOutlierFactor().fit_predict(points)
    learn.LocalRegressor().fit(points, targets).predict(points[:2])
    learn.DBSCAN(eps=2).fit(points)
    learn.DBSCAN(eps=2).fit(points, sample_weight=np.ones(len(points)))
    learn.DBSCAN(eps=0.5, metric="jaccard").fit(sets())
