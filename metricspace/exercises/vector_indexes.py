"""What the vector indexes and metrics do only for some data or parameters."""

import numpy as np

import metricspace as ms
from metricspace.exercises._samples import vectors
from metricspace.precompile import search_every_way


def copies_of_points() -> None:
    search_every_way(vectors(3).round(-1), "euclidean", ["kdtree"])


def choosing_among_codes() -> None:
    ms.Index(vectors(40), "euclidean", expected_queries=10**7)


def weights_on_wide_rows() -> None:
    weighted = ms.get_metric("minkowski", weights=np.arange(40))
    for dtype in (np.float64, np.float32, np.float16, np.int8, np.uint8):
        search_every_way(vectors(40, dtype, 150), weighted, ["auto"])


def mapped_files() -> None:
    for algorithm in ("quantized", "projection", "kdtree"):
        ms.Index(rows := vectors(40, np.float32), "cosine", algorithm).save("mapped.index")
        ms.load("mapped.index", mmap=True).nearest_batch(rows)
