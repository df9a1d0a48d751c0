"""The estimators against scikit-learn's, and the recommender against the most popular items."""

from __future__ import annotations

import collections
import functools
from typing import Any

import numpy as np
from harness import data_arrays, data_lines, main, race, run
from sklearn import cluster, neighbors

from metricspace import learn

SINGLE_ROWS = 50
HELD_OUT_BASKETS = 5000


def fit_and_predict(model: Any, X: np.ndarray, y: np.ndarray, queries: np.ndarray) -> np.ndarray:
    return model.fit(X, y).predict(queries)


def one_at_a_time(model: Any, queries: np.ndarray) -> np.ndarray:
    return np.concatenate([model.predict(row[None]) for row in queries])


def classify(name: str, X: np.ndarray, y: np.ndarray, queries: np.ndarray) -> None:
    """Race the classifiers. Predictions must agree wherever the fifth neighbor is not tied."""
    distances, _ = learn.NearestNeighbors(n_neighbors=6, n_jobs=-1).fit(X).kneighbors(queries)
    untied = distances[:, 5] > distances[:, 4] * (1 + 1e-9)

    def agree(ours: np.ndarray, theirs: np.ndarray) -> bool:
        return bool((ours == theirs)[untied[: len(ours)]].all())

    peer = neighbors.KNeighborsClassifier(n_jobs=-1)
    theirs = {"scikit-learn": run(functools.partial(fit_and_predict, peer, X, y, queries))}
    for n_jobs in (None, -1):
        model = learn.KNeighborsClassifier(n_jobs=n_jobs)
        ours = functools.partial(fit_and_predict, model, X, y, queries)
        race(f"{name}: fit + predict, n_jobs={n_jobs}", ours, theirs, agree)

    # For one row, scikit-learn's trees are far quicker without its thread pool.
    few, model = queries[:SINGLE_ROWS], learn.KNeighborsClassifier().fit(X, y)
    race(
        f"{name}: one-row predict",
        functools.partial(one_at_a_time, model, few),
        {"scikit-learn": functools.partial(one_at_a_time, peer.set_params(n_jobs=None), few)},
        agree,
        per=len(few),
    )


def classify_file(name: str, file: str, training: int) -> None:
    data = data_arrays(file)
    X = data["X"].astype(np.float64)
    classify(name, X[:training], data["y"][:training], X[training:])


def letter() -> None:
    classify_file("letter", "vectors_letter.npz", 16_000)


def fashion() -> None:
    classify_file("Fashion-MNIST", "vectors_fashion_mnist.npz", 10_000)


def small() -> None:
    """Sizes at which fixed costs decide, and shapes that nothing was tuned to."""
    rng = np.random.default_rng(1)
    for count, width in ((100, 4), (2000, 30), (5000, 100)):
        X = rng.normal(size=(count + count // 4, width))
        y = (X[:count, 0] > 0).astype(int)
        classify(f"{count:,} Gaussian points in {width}-d", X[:count], y, X[count:])


def million() -> None:
    rng = np.random.default_rng(0)
    X, queries = rng.random((1_000_000, 3)), rng.random((100_000, 3))
    classify("a million 3-d points", X, (10 * np.sin(9 * X).sum(axis=1)).astype(int) % 10, queries)


def race_dbscan(name: str, X: np.ndarray, **parameters: Any) -> None:
    race(
        f"DBSCAN, {name}",
        lambda: learn.DBSCAN(**parameters).fit_predict(X),
        {"scikit-learn": lambda: cluster.DBSCAN(n_jobs=-1, **parameters).fit_predict(X)},
        np.array_equal,
    )


def dbscan_dense() -> None:
    rng = np.random.default_rng(0)
    blobs = 30 * rng.random((10, 2))[rng.integers(0, 10, 60_000)] + rng.normal(size=(60_000, 2))
    race_dbscan("60,000 points in dense blobs", blobs, eps=1, min_samples=10)


def dbscan_real() -> None:
    rows = [line.split("\t") for line in data_lines("cities.tsv.gz")[1:]]
    places = np.radians([[float(row[2]), float(row[3])] for row in rows])
    race_dbscan("cities within 20 km", places, eps=20 / 6371, metric="haversine")
    bunny = data_arrays("cloud_bunny.npz")["X"].astype(np.float64)
    race_dbscan("bunny", bunny, eps=0.002)
    letters = data_arrays("vectors_letter.npz")["X"].astype(np.float64)
    race_dbscan("letter", letters, eps=2.9)
    race_dbscan("300 of the letters", letters[:300], eps=5.5)
    images = data_arrays("vectors_fashion_mnist.npz")["X"][:5000].astype(np.float64)
    race_dbscan("5,000 Fashion-MNIST images", images, eps=1200.5)


def retail() -> None:
    """Hide one item of each of the last baskets, and count how often a top ten finds it."""
    rng = np.random.default_rng(0)
    baskets = [line.split() for line in data_lines("baskets_retail.txt.gz")]
    known = baskets[:-HELD_OUT_BASKETS]
    tested = [rng.permutation(each).tolist() for each in baskets[len(known) :] if len(each) > 1]
    hidden, shown = [each[0] for each in tested], [set(each[1:]) for each in tested]
    counts = collections.Counter(item for basket in known for item in basket)
    popular = [item for item, _ in counts.most_common(10 + max(map(len, shown)))]
    tops = [[item for item in popular if item not in basket][:10] for basket in shown]
    baseline = np.mean([item in top for item, top in zip(hidden, tops, strict=True)])
    ours = learn.NeighborRecommender(n_jobs=-1).fit(known).score(shown, hidden)
    print(
        f"| retail: hit rate at 10, {len(shown):,} baskets | most popular {baseline:.1%} "
        f"| {ours:.1%} | {ours / baseline:.2f}× | |"
    )


if __name__ == "__main__":
    main(letter, fashion, million, small, dbscan_dense, dbscan_real, retail)
