"""Hashes that come packed."""

import numpy as np

import metricspace as ms
from metricspace.precompile import search_every_way


def packed_bits() -> None:
    hashes = np.random.default_rng(0).integers(256, size=(300, 8), dtype=np.uint8)
    for name in ("hamming", "jaccard"):
        search_every_way(hashes, ms.get_metric(name, packed=True))


def more_hashes_than_the_cache_holds() -> None:
    hashes = np.random.default_rng(0).integers(2**63, size=(20_000, 64))
    ms.Index(hashes, ms.get_metric("hamming", packed=True), "hashes").nearest_batch(hashes[:2], 3)
