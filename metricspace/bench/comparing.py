"""`compare`: run algorithms side by side on the same items and queries."""

from __future__ import annotations

import inspect
import time
import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

import numpy as np

import metricspace as ms
from metricspace.bench.results import Comparison, Result

_T = TypeVar("_T")
_REFERENCE = "full"
_NOTICEABLE_COMPILE_SECONDS = 2e-3
_CHEAP_TO_REPEAT_SECONDS = 1.0

Choice = str | ms.Algorithm


def compare(
    items: Iterable[Any],
    queries: Iterable[Any],
    metric: str | ms.Metric | Callable[[Any, Any], float],
    algorithms: Choice | Iterable[Choice] | Mapping[str, Choice] | None = None,
    *,
    k: int = 1,
    radius: float | None = None,
    key: Callable[[Any], Any] | None = None,
    seed: int = 0,
    workers: int | None = 1,
    expected_queries: int | None = None,
    max_build_calls: int | None = None,
    progress: bool | None = None,
) -> Comparison:
    """Build each algorithm on `items`, search for `queries`, and report what that cost.

    Nothing is cached, and every answer is checked against a full search's.

    Parameters
    ----------
    algorithms
        Names, configured algorithms or ``"auto"``; a mapping gives them labels. By default, every
        installed algorithm, and those that cannot serve are listed in `Comparison.skipped`.
    k, radius
        Search for the `k` nearest items, or else for all within `radius`.
    key, seed, workers, expected_queries, max_build_calls, progress
        As for `Index`, but with one thread by default, so that the times are comparable.

    Warns
    -----
    RuntimeWarning
        If an algorithm gives a wrong answer: it, or what the metric declares, is at fault.

    Examples
    --------
    >>> comparison = compare(["cat", "cart", "dog"], ["carts"], "levenshtein", ["full", "aesa"])
    >>> comparison["aesa"].build_calls
    3
    """
    metric = ms.as_metric(metric)
    fields = metric.kind == "record" or key is not None
    items = ms.as_collection(items, "items", own=False, fields=fields)
    queries = ms.as_collection(queries, "queries", own=False, fields=fields)
    if not len(items) or not len(queries):
        raise ms.InvalidValueError("a comparison needs at least one item and one query")
    if ms.whole_number(k, "k") != 1 and radius is not None:
        raise ms.InvalidValueError("a comparison takes either k or radius")

    def build(algorithm: Choice, contents: Any = items) -> ms.Index[Any]:
        return ms.Index(
            contents,
            metric,
            algorithm,
            key=key,
            seed=seed,
            workers=workers,
            cache=False,
            expected_queries=expected_queries,
            max_build_calls=max_build_calls,
            progress=progress,
        )

    def search(index: ms.Index[Any]) -> ms.Batch[Any]:
        if radius is None:
            return index.nearest_batch(queries, k)
        return index.within_batch(queries, radius)

    entries = _entries(algorithms)
    if algorithms is not None:
        for _, algorithm in entries:
            build(algorithm, [])  # An unknown name or an unmet need is refused before any work.

    scan = _timed(build, _REFERENCE)
    expected = _timed(search, scan[0])
    results, skipped = [], {}
    for label, algorithm in entries:
        try:
            index, build_seconds = scan if algorithm == _REFERENCE else _timed(build, algorithm)
        except (ms.GeometryError, ms.LimitError, ms.InvalidTypeError, ms.PluginError) as error:
            if algorithms is not None:
                raise
            skipped[str(algorithm)] = _reason(str(algorithm), error)
            continue
        found, query_seconds = expected if index is scan[0] else _timed(search, index)
        label = label or _label(index.algorithm, chosen=algorithm == "auto")
        results.append(
            Result(
                algorithm=label,
                build_calls=index.stats.build_calls,
                query_calls=float(found.calls.mean()),
                query_calls_deviation=float(found.calls.std()),
                build_seconds=build_seconds,
                query_seconds=query_seconds / len(queries),
                memory_bytes=index.table_bytes,
                wrong_answers=_count_wrong(label, found, expected[0]),
            )
        )
        del index, found  # Two sets of quadratic tables might not fit at once.
    asked = f"k = {k}" if radius is None else f"radius = {radius}"
    title = f"{len(items):,} items, {len(queries):,} queries, {metric.label}, {asked}"
    return Comparison(title, tuple(results), skipped)


def _entries(algorithms: Any) -> list[tuple[str | None, Choice]]:
    """Return each algorithm with the label that the user gave it, if any."""
    if algorithms is None:
        algorithms = sorted(ms.list_algorithms(), key=lambda name: name != _REFERENCE)
    elif isinstance(algorithms, str) or not isinstance(algorithms, Iterable):
        algorithms = [algorithms]
    entries: list[tuple[str | None, Choice]] = (
        [(str(label), algorithm) for label, algorithm in algorithms.items()]
        if isinstance(algorithms, Mapping)
        else [(None, algorithm) for algorithm in algorithms]
    )
    if not entries:
        raise ms.InvalidValueError("algorithms is empty; pass None for all that apply")
    return entries


def _reason(name: str, error: Exception) -> str:
    return str(error).removeprefix(name).lstrip(": ").removesuffix("; or use algorithm='auto'")


def _label(algorithm: ms.Algorithm, chosen: bool) -> str:
    """Name an algorithm, with the parameters that are not its defaults."""
    parameters = inspect.signature(type(algorithm)).parameters
    changed = ", ".join(
        f"{name}={value!r}"
        for name, value in algorithm.params.items()
        if name in parameters and repr(value) != repr(parameters[name].default)
    )
    label = f"{algorithm.name}({changed})" if changed else algorithm.name
    return f"auto: {label}" if chosen else label


def _timed(work: Callable[[Any], _T], argument: Any) -> tuple[_T, float]:
    """Return a result and the seconds that it took, apart from compiling or loading code."""
    from numba.core import event

    for _ in range(2):
        compiling: list[float] = []
        result = None  # Frees a first attempt's tables.
        with event.install_timer("numba:compiler_lock", compiling.append):
            began = time.perf_counter()
            result = work(argument)
            seconds = time.perf_counter() - began
        seconds = max(seconds - sum(compiling), 0.0)
        # A first use also pays for imports, which would swamp a short time.
        if sum(compiling) < _NOTICEABLE_COMPILE_SECONDS or seconds > _CHEAP_TO_REPEAT_SECONDS:
            break
    assert result is not None
    return result, seconds


def _count_wrong(label: str, found: ms.Batch[Any], expected: ms.Batch[Any]) -> int:
    def same(first: Any, second: Any, *fields: str) -> bool:
        return all(np.array_equal(getattr(first, f), getattr(second, f)) for f in fields)

    if same(found, expected, "offsets", "ids", "distances"):
        return 0
    wrong = [n for n in range(len(found)) if not same(found[n], expected[n], "ids", "distances")]
    warnings.warn(
        f"{label} answered {len(wrong):,} of {len(found):,} queries wrongly: for query {wrong[0]} "
        f"it found {found[wrong[0]]}, and a full search {expected[wrong[0]]}. "
        "Test what the metric declares with ms.check_metric",
        RuntimeWarning,
        stacklevel=3,
    )
    return len(wrong)
