"""Distances between strings, or between sequences of any hashable tokens."""

from __future__ import annotations

import functools
import numbers
from collections.abc import Callable, Mapping
from typing import Any

import attrs

import metricspace as ms
from metricspace.metrics.strings import bitparallel, damerau, jaro, prefix, weighted
from metricspace.metrics.strings.kernel import SUM_TOLERANCE, SequenceKernel
from metricspace.views import Alignments, Prefixes, Symbols
from metricspace.views.bounds import LONGEST_PREFIX

_ONE_DIVISION = 1e-15


def _metric(
    distance: Any, view: Symbols, summary: str, cell_steps: float = 0, **declarations: Any
) -> ms.Metric:
    kernel = functools.partial(SequenceKernel, distance, view, cell_steps)
    return ms.Metric.from_kernel(
        kernel,
        name=distance.__name__,
        version=1,
        proven=True,
        kind="string",
        summary=summary,
        **declarations,
    )


_LEVENSHTEIN = _metric(
    bitparallel.levenshtein,
    Alignments(exact=True),
    "Insertions, deletions and substitutions",
    geometry="metric",
    integer=True,
)


def _levenshtein(query: Any, item: Any) -> float:
    import Levenshtein

    if isinstance(query, str) and isinstance(item, str):
        return Levenshtein.distance(query, item)
    # The library compares tokens by their hashes, so it takes -1 and -2 for equal.
    return int(_LEVENSHTEIN(query, item))


def jaro_winkler(prefix_weight: float = 0.1) -> ms.Metric:
    """One less the Jaro-Winkler similarity.

    Parameters
    ----------
    prefix_weight
        What each of up to four equal leading symbols is worth, from 0 (Jaro's distance) to 0.25.
    """
    if not isinstance(prefix_weight, numbers.Real) or not 0 <= prefix_weight <= 1 / LONGEST_PREFIX:
        raise ms.InvalidValueError(f"prefix_weight must be from 0 to 0.25, not {prefix_weight!r}")
    return _metric(
        jaro.jaro_winkler,
        Symbols(form="jaro_winkler", prefix_weight=float(prefix_weight)),
        "One less the Jaro-Winkler similarity, which favors a common prefix",
        geometry="symmetric",
        tolerance=1e-12,
    )


def weighted_levenshtein(
    insertion: float = 1,
    deletion: float = 1,
    substitution: float = 1,
    costs: Mapping[tuple[Any, Any], float] | None = None,
) -> ms.Metric:
    """The cheapest edits that turn the query into the item, editing each symbol at most once.

    Its geometry is worked out from the costs.

    Parameters
    ----------
    insertion, deletion, substitution
        What each operation costs, unless `costs` says otherwise.
    costs
        Maps ``(old, new)`` to the cost of that substitution. ``""`` is no symbol, so ``("-", "")``
        is a deletion. A cost holds in both directions unless the reverse pair is listed too.
    """
    table = weighted.Costs.parse(insertion, deletion, substitution, {} if costs is None else costs)
    return ms.Metric.from_kernel(
        functools.partial(weighted.WeightedKernel, table),
        version=1,
        geometry=table.geometry,
        proven=True,
        integer=table.integer,
        tolerance=0.0 if table.integer else SUM_TOLERANCE,
        kind="string",
        summary="Edits at a cost for each operation, or for each pair of characters",
    )


def register_metrics(register: Callable[..., None]) -> None:
    for metric in (
        attrs.evolve(_LEVENSHTEIN, distance=_levenshtein),
        _metric(
            bitparallel.indel,
            Alignments(substitution=2, exact=True),
            "Insertions and deletions",
            geometry="metric",
            integer=True,
        ),
        _metric(
            damerau.damerau_levenshtein,
            Alignments(transposes=True, exact=True),
            "Insertions, deletions, substitutions and transpositions",
            cell_steps=1,
            geometry="metric",
            integer=True,
        ),
        _metric(
            bitparallel.osa,
            Alignments(transposes=True, exact=True),
            "Like damerau_levenshtein, but no part of the string is edited twice",
            geometry="symmetric",
            integer=True,
        ),
        _metric(
            bitparallel.normalized_levenshtein,
            Alignments(form="per_longer", exact=True),
            "Levenshtein distance over the longer length",
            geometry="symmetric",
            tolerance=_ONE_DIVISION,
        ),
        _metric(
            bitparallel.normalized_indel,
            Alignments(form="per_total", substitution=2, exact=True),
            "Insertions and deletions over the sum of the lengths",
            geometry="symmetric",
            tolerance=_ONE_DIVISION,
        ),
        _metric(
            prefix.prefix_levenshtein,
            Prefixes(),
            "Levenshtein distance from the query to the item's nearest beginning",
            cell_steps=1,
            integer=True,
        ),
        _metric(
            prefix.prefix_osa,
            Prefixes(transposes=True),
            "Like prefix_levenshtein, and swapping two neighbors is one edit",
            cell_steps=1,
            integer=True,
        ),
    ):
        register(metric)
    register(jaro_winkler, name="jaro_winkler")
    register(weighted_levenshtein, name="weighted_levenshtein")
