"""The built-in metrics: a plugin like any other, with one family a module."""

from __future__ import annotations

from collections.abc import Callable

import metricspace as ms
from metricspace.metrics import geo, records, sets, strings, tfidf, vectors


@ms.hookimpl
def register_metrics(register: Callable[..., None]) -> None:
    vectors.register_metrics(register)
    geo.register_metrics(register)
    strings.register_metrics(register)
    tfidf.register_metrics(register)
    sets.register_metrics(register)
    records.register_metrics(register)
