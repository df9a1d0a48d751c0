"""`compare`: run algorithms side by side on the same items and queries."""

from __future__ import annotations

import inspect
import time
import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple, TypeVar

import numpy as np

import metricspace as ms
from metricspace.bench.results import Comparison, Result
from metricspace.kernels import seconds_compiling

_T = TypeVar("_T")
_REFERENCE = "full"
_NOTICEABLE_COMPILE_SECONDS = 2e-3
_CHEAP_TO_REPEAT_SECONDS = 1.0

Choice = str | ms.Algorithm


class _Entry(NamedTuple):
    """One index to build."""

    algorithm: Choice
    label: str | None = None
    """The user's own, if any."""
    recall: float | None = None


def compare(
    items: Iterable[Any],
    queries: Iterable[Any],
    metric: str | ms.Metric | Callable[[Any, Any], float],
    algorithms: Choice | Iterable[Choice] | Mapping[str, Choice] | None = None,
    *,
    k: int = 1,
    radius: float | None = None,
    recall: float | Iterable[float] | None = None,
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
    recall
        One recall or several. ``"auto"`` and each approximate algorithm are run at every one.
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

    def build(entry: _Entry, contents: Any = items) -> ms.Index[Any]:
        return ms.Index(
            contents,
            metric,
            entry.algorithm,
            recall=entry.recall,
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

    entries = _at_each_recall(_entries(algorithms), recall)
    for entry in entries:
        # A bad recall, an unknown name or an unmet need is refused before any work.
        build(entry if algorithms is not None else entry._replace(algorithm=_REFERENCE), [])

    scan = _timed(build, _Entry(_REFERENCE))
    expected = _timed(search, scan[0])
    results, skipped = [], {}
    for entry in entries:
        try:
            index, build_seconds = scan if entry.algorithm == _REFERENCE else _timed(build, entry)
        except (ms.GeometryError, ms.LimitError, ms.InvalidTypeError, ms.PluginError) as error:
            if algorithms is not None:
                raise
            skipped[str(entry.algorithm)] = _reason(str(entry.algorithm), error)
            continue
        found, query_seconds = expected if index is scan[0] else _timed(search, index)
        label = entry.label or _label(index.algorithm, chosen=entry.algorithm == "auto")
        label += "" if entry.recall is None else f" at {entry.recall}"
        approximate = index.algorithm.approximate
        results.append(
            Result(
                algorithm=label,
                build_calls=index.stats.build_calls,
                query_calls=float(found.calls.mean()),
                query_calls_deviation=float(found.calls.std()),
                build_seconds=build_seconds,
                query_seconds=query_seconds / len(queries),
                memory_bytes=index.table_bytes,
                wrong_answers=_count_wrong(label, found, expected[0], approximate),
                recall=_recall(found, expected[0]),
                asked_recall=entry.recall if approximate else None,
            )
        )
        del index, found  # Two sets of quadratic tables might not fit at once.
    asked = f"k = {k}" if radius is None else f"radius = {radius}"
    title = f"{len(items):,} items, {len(queries):,} queries, {metric.label}, {asked}"
    return Comparison(title, tuple(results), skipped)


def _entries(algorithms: Any) -> list[_Entry]:
    if algorithms is None:
        algorithms = sorted(ms.list_algorithms(), key=lambda name: name != _REFERENCE)
    elif isinstance(algorithms, str) or not isinstance(algorithms, Iterable):
        algorithms = [algorithms]
    entries = (
        [_Entry(algorithm, str(label)) for label, algorithm in algorithms.items()]
        if isinstance(algorithms, Mapping)
        else [_Entry(algorithm) for algorithm in algorithms]
    )
    if not entries:
        raise ms.InvalidValueError("algorithms is empty; pass None for all that apply")
    return entries


def _at_each_recall(entries: list[_Entry], recall: Any) -> list[_Entry]:
    """Repeat the entries that can be approximate, once for each recall."""
    recalls = list(recall) if isinstance(recall, Iterable) else [] if recall is None else [recall]

    def is_approximate(choice: Choice) -> bool:
        if isinstance(choice, str):
            return choice == "auto" or ms.get_algorithm(choice).approximate
        return choice.approximate

    return [
        entry._replace(recall=each)
        for entry in entries
        for each in (recalls if recalls and is_approximate(entry.algorithm) else [None])
    ]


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
    for _ in range(2):
        result = None  # Frees a first attempt's tables.
        compiled_before, began = seconds_compiling(), time.perf_counter()
        result = work(argument)
        compiling = seconds_compiling() - compiled_before
        seconds = max(time.perf_counter() - began - compiling, 0.0)
        # A first use also pays for imports, which would swamp a short time.
        if compiling < _NOTICEABLE_COMPILE_SECONDS or seconds > _CHEAP_TO_REPEAT_SECONDS:
            break
    assert result is not None
    return result, seconds


def _recall(found: ms.Batch[Any], expected: ms.Batch[Any]) -> float:
    """Return the share of the true neighbors that were found, or others just as near."""
    if not len(expected.ids):
        return 1.0
    reaches = expected.distances[np.maximum(expected.offsets[1:] - 1, 0)]
    near = found.distances <= np.repeat(reaches, np.diff(found.offsets))
    return min(np.count_nonzero(near) / len(expected.ids), 1.0)


def _is_true(found: ms.Neighbors[Any], expected: ms.Neighbors[Any]) -> bool:
    """Tell whether an answer that may lack neighbors agrees with the full one, as far as known."""
    true = dict(zip(expected.ids.tolist(), expected.distances.tolist(), strict=True))
    reach = max(true.values(), default=-np.inf)
    return len(found.ids) <= len(true) and all(
        distance == true[id] if id in true else distance >= reach
        for id, distance in zip(found.ids.tolist(), found.distances.tolist(), strict=True)
    )


def _count_wrong(
    label: str, found: ms.Batch[Any], expected: ms.Batch[Any], approximate: bool
) -> int:
    def same(first: Any, second: Any, fields: Iterable[str] = ("ids", "distances")) -> bool:
        return all(np.array_equal(getattr(first, f), getattr(second, f)) for f in fields)

    if same(found, expected, ("offsets", "ids", "distances")):
        return 0
    is_right = _is_true if approximate else same
    if not (wrong := [n for n in range(len(found)) if not is_right(found[n], expected[n])]):
        return 0
    warnings.warn(
        f"{label} answered {len(wrong):,} of {len(found):,} queries wrongly: for query {wrong[0]} "
        f"it found {found[wrong[0]]}, and a full search {expected[wrong[0]]}. "
        "Test what the metric declares with ms.check_metric",
        RuntimeWarning,
        stacklevel=3,
    )
    return len(wrong)
