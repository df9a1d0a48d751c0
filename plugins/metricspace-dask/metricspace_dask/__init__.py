"""Exact nearest-neighbor search across Dask workers."""

from metricspace_dask.sharded import ShardedIndex

__all__ = ["ShardedIndex"]
