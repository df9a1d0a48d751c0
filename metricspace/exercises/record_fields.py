"""Records searched field by field, and the metrics that only fields use."""

import metricspace as ms
from metricspace.precompile import search_every_way


def gower_on_large_integers() -> None:
    ms.Index([(2**60,), (2**60 + 1,)], "gower", "full").nearest((2**60,))


def every_kind_of_field() -> None:
    rows = [
        (f"name {n}", f"street {n % 9}", f"{1900 + n}-01-01", {n % 7}, n % 3) for n in range(99)
    ]
    metrics = dict(enumerate(["jaro_winkler", "tfidf", "days", "jaccard", "discrete"]))
    search_every_way(rows, ms.get_metric("fields", metrics=metrics), ["fieldwise"])
    search_every_way([row[2] for row in rows], ms.get_metric("days"), ["auto", "full"])
