"""Nearest neighbors under dynamic time warping on the UCR sets, against dtaidistance's C code."""

from __future__ import annotations

import csv
import math
import sys
from collections.abc import Iterator

import numpy as np
from dtaidistance import dtw
from dtaidistance.subsequence.dtw import subsequence_search
from harness import data_arrays, data_lines, duration, main, race, run, same_distances

import metricspace as ms

# The peer is too slow to be given every query of the longest set.
_MOST_CELLS = 10**8


def _tasks() -> Iterator[tuple[str, int | None, float]]:
    """Yield each set without a window and with its published one, and the published error."""
    for row in csv.DictReader(data_lines("ucr_published_errors.tsv"), delimiter="\t"):
        length = data_arrays(f"ucr_{row['dataset']}.npz")["X_train"].shape[1]
        window = math.ceil(float(row["best_window_percent"]) / 100 * length)
        yield row["dataset"], None, float(row["dtw_full"])
        yield row["dataset"], window, float(row["dtw_best_window"])


def _race(name: str, window: int | None, k: int) -> None:
    data = data_arrays(f"ucr_{name}.npz")
    train, test = data["X_train"], data["X_test"]
    test = test[:: math.ceil(len(test) * train.size * train.shape[1] / _MOST_CELLS)].copy()
    index = ms.Index(train, ms.get_metric("dtw", window=window))
    options = {} if window is None else {"window": window + 1}
    both, block = (
        np.concatenate([test, train]),
        ((0, len(test)), (len(test), len(test) + len(train))),
    )

    def by_table() -> np.ndarray:
        table = dtw.distance_matrix_fast(both, block=block, compact=True, **options)
        return np.sort(np.reshape(table, (len(test), -1)))[:, :k]

    def by_search() -> list[list[float]]:
        searches = (subsequence_search(query, train, dict(options), use_c=True) for query in test)
        return [[match.distance for match in each.kbest_matches(k)] for each in searches]

    race(
        f"{name}, window {window}, k = {k}",
        lambda: index.nearest_batch(test, k).distances,
        {"dtaidistance table": by_table, "dtaidistance search": by_search},
        same_distances,
        per=len(test),
    )


def nearest() -> None:
    for name, window, _ in _tasks():
        _race(name, window, 1)


def ten_nearest() -> None:
    for name, window, _ in _tasks():
        if window != 0:
            _race(name, window, 10)


def errors() -> None:
    for name, window, published in _tasks():
        data = data_arrays(f"ucr_{name}.npz")
        found = ms.Index(data["X_train"], ms.get_metric("dtw", window=window)).nearest_batch(
            data["X_test"]
        )
        error = np.mean(data["y_train"][found.ids] != data["y_test"])
        print(f"{name}, window {window}: error {error:.4f}, published {published:.4f}")
        if round(error, 4) != published:
            sys.exit("the error rates differ")


def _scale(train: np.ndarray, test: np.ndarray) -> None:
    metric = ms.get_metric("dtw", window=30)
    build = run(lambda: ms.Index(train, metric))
    index = build.answer
    batch = run(lambda: index.nearest_batch(test))
    radius = np.median(batch.answer.distances)
    within = run(lambda: index.within_batch(test, radius))
    single = run(lambda: [index.nearest(query) for query in test], repeats=1)
    each = [duration(timed.seconds / len(test)) for timed in (batch, within, single)]
    print(
        f"{len(train):,} series: build {duration(build.seconds)}; a query takes {each[0]} in a "
        f"batch ({batch.peak_bytes / 1e6:.0f} MB), {each[1]} by radius, {each[2]} alone"
    )


def scaling() -> None:
    """OSULeaf, and ten copies of it, each rotated a little and with noise."""
    data, rng = data_arrays("ucr_OSULeaf.npz"), np.random.default_rng(0)
    train = data["X_train"]
    copies = np.concatenate([np.roll(train, 5 * shift, axis=1) for shift in range(10)])
    for series in (train, copies + rng.normal(0, 0.01, copies.shape)):
        _scale(series, data["X_test"])


if __name__ == "__main__":
    main(nearest, ten_nearest, errors, scaling)
