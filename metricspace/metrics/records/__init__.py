"""Metrics on records, which have a metric for each field; on labels; and from tables."""

from __future__ import annotations

from collections.abc import Callable

from metricspace.metrics.records import days, discrete, fields, gower, precomputed


def register_metrics(register: Callable[..., None]) -> None:
    register(fields.fields, name="fields")
    register(gower.gower, name="gower")
    register(discrete.DISCRETE)
    register(days.DAYS)
    register(precomputed.precomputed, name="precomputed")
