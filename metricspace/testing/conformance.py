"""The tests that hold an algorithm to the promises of `Index`."""

from __future__ import annotations

import pickle
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, ClassVar

import attrs
import numpy as np

import metricspace as ms
from metricspace.testing.oracle import assert_exact, assert_true, expected_neighbors
from metricspace.testing.scenarios import SCENARIOS, Scenario
from metricspace.testing.watching import WatchedFunction, WatchedKernel

_USUAL_RECALL = 0.9
_RECALL_QUERIES = 40
# A few dozen queries show a recall only roughly.
_RECALL_SLACK = 0.15


@attrs.define
class _Trial:
    """An index beside a plain dict of what it should hold."""

    scenario: Scenario
    rng: np.random.Generator
    index: ms.Index[Any]
    stored: dict[int, Any]
    recall: float | None

    def draw(self, count: int) -> Any:
        return self.scenario.draw(self.rng, count)

    def distances(self, query: Any) -> list[tuple[float, int]]:
        metric = self.index.metric
        return [(float(metric(query, item)), id) for id, item in self.stored.items()]

    def require_answer(
        self,
        found: ms.Neighbors[Any],
        row: list[tuple[float, int]],
        note: str,
        k: int | None,
        limit: float | None = None,
        ties: bool = False,
        capped: bool = False,
    ) -> None:
        """An answer that says it is exact is the oracle's. Any other holds only true neighbors."""
        if found.exact:
            return assert_exact(found, expected_neighbors(row, k, limit, ties), note)
        _require(capped or self.recall is not None, f"{note}: the answer is not proven exact")
        if k is not None and not ties:
            least = 0 if capped or limit is not None else min(k, len(row))
            _require(least <= len(found) <= k, f"{note}: there are {len(found)} neighbors")
        assert_true(found, expected_neighbors(row, None, limit), note)

    def check(self, queries: int, where: Any = None, kept: Callable[[int], Any] = bool) -> None:
        """Compare every kind of query, singly and in a batch, with the oracle."""
        # The first item is often a root or a pivot. Any other will do for the rest.
        stored = list(self.stored.values())
        other = self.rng.integers(len(stored) + 1)
        asked = [*self.draw(queries), *stored[:1], *stored[other : other + 1]]
        rows = [[p for p in self.distances(q) if where is None or kept(p[1])] for q in asked]
        # Radii that are exactly some item's distance test the boundary.
        radii = [sorted(row)[self.rng.integers(len(row)) // 4][0] if row else 1.0 for row in rows]
        note = f"{self.scenario.name}, {len(self.stored)} items"
        for k, limited, ties in [
            *((k, False, False) for k in (1, 2, 7, 130, len(self.stored) + 3)),
            *((k, False, True) for k in (1, 5)),
            (3, True, False),
            (None, True, False),
        ]:
            limits = radii if limited else None
            if k is None:
                batch = self.index.within_batch(asked, limits, where=where)
                single = self.index.within(asked[0], radii[0], where=where)
            else:
                options = {"ties": ties, "where": where}
                batch = self.index.nearest_batch(asked, k, max_distance=limits, **options)
                first = radii[0] if limited else None
                single = self.index.nearest(asked[0], k, max_distance=first, **options)
            for found, row, radius in [
                (single, rows[0], radii[0]),
                *zip(batch, rows, radii, strict=True),
            ]:
                limit = radius if limited else None
                asking = f"{note}, k={k}, limit={limit}, ties={ties}"
                self.require_answer(found, row, asking, k, limit, ties)

    def change(self, add: int, remove: int) -> None:
        gone = self.rng.permutation(list(self.stored))[:remove].tolist()
        items = self.draw(add)
        ids = self.index.update(add=items, remove=gone)
        for id in gone:
            del self.stored[id]
        self.stored.update(zip(ids.tolist(), items, strict=True))
        _require(self.index.ids.tolist() == list(self.stored), "the index holds other ids")


def _require(condition: Any, problem: str) -> None:
    if not condition:
        raise AssertionError(problem)


class Conformance:
    """Subclass this under a name that starts with ``Test``, and set `algorithm`.

    Attributes
    ----------
    algorithm
        A registered name or an `Algorithm`.
    scenarios
        What to run it on. Those whose metric it refuses are passed over, but one must remain.
    size, seed
        The largest index to build, and the seed of all the data.
    recall
        What to pass as ``recall=``; by default 0.9 for an approximate algorithm, and else nothing.
    """

    algorithm: ClassVar[str | ms.Algorithm]
    scenarios: ClassVar[Sequence[Scenario]] = SCENARIOS
    size: ClassVar[int] = 200
    seed: ClassVar[int] = 0
    recall: ClassVar[float | None] = None

    def _trials(self, size: int, **options: Any) -> Iterator[_Trial]:
        algorithm, recall, served = self.algorithm, self.recall, 0
        if isinstance(algorithm, str) and algorithm != "auto":
            algorithm = ms.get_algorithm(algorithm)
        if recall is None and isinstance(algorithm, ms.Algorithm) and algorithm.approximate:
            recall = _USUAL_RECALL
        for number, scenario in enumerate(self.scenarios):
            rng = np.random.default_rng([self.seed, number, size])
            try:
                ms.Index(scenario.draw(rng, 1), scenario.metric, algorithm, recall=recall)
            except ms.GeometryError:
                continue
            items, served = scenario.draw(rng, size), served + 1
            index = ms.Index(
                items, scenario.metric, algorithm, seed=self.seed, recall=recall, **options
            )
            yield _Trial(scenario, rng, index, dict(enumerate(items)), recall)
        _require(served, "the algorithm refuses every scenario; add one that it can serve")

    def test_every_query_kind_matches_a_sort(self) -> None:
        for trial in self._trials(self.size):
            trial.check(5)

    def test_tiny_collections(self) -> None:
        for size in (0, 1, 2, 3, 17):
            for trial in self._trials(size, cache=False):
                trial.check(1)

    def test_filters(self) -> None:
        for trial in self._trials(self.size // 2):
            for share in (0.6, 0.2, 0.03, 0.0):
                mask = trial.rng.random(trial.index.next_id) < share
                trial.check(1, mask, mask.__getitem__)
            trial.check(1, lambda item: True, lambda id: True)

    def test_updates(self) -> None:
        for trial in self._trials(self.size):
            for add, remove in ((1, 3), (40, 0), (0, self.size * 3 // 4), (5, 10**9), (35, 1)):
                trial.change(add, remove)
                trial.check(1)

    def test_graph_pairs_and_groups(self) -> None:
        for trial in self._trials(40):
            trial.change(2, 3)
            index, name = trial.index, trial.scenario.name
            rows = {
                i: [p for p in trial.distances(x) if p[1] != i] for i, x in trial.stored.items()
            }
            radius = sorted(p[0] for row in rows.values() for p in row)[len(rows)]
            for found, row in zip(index.graph(3), rows.values(), strict=True):
                trial.require_answer(found, row, f"{name}, graph(3)", 3)
            for found, row in zip(index.graph(radius=radius), rows.values(), strict=True):
                trial.require_answer(found, row, f"{name}, graph", None, radius)
            if index.metric.geometry == "none":
                continue
            pairs = [(i, j, d) for i, row in rows.items() for d, j in row if i < j and d <= radius]
            if trial.recall is not None:
                _require(set(index.pairs(radius)) <= set(pairs), f"{name}: a pair is false")
                continue
            _require(list(index.pairs(radius)) == pairs, f"{name}: pairs({radius}) is wrong")
            labels = {id: id for id in rows}
            for i, j, _ in pairs:
                low, high = sorted((labels[i], labels[j]))
                labels = {id: low if label == high else label for id, label in labels.items()}
            groups = np.unique(list(labels.values()), return_inverse=True)[1]
            _require((index.groups(radius) == groups).all(), f"{name}: groups({radius}) is wrong")

    def test_saving_and_pickling(self) -> None:
        for trial in self._trials(self.size // 2):
            metric = trial.scenario.metric
            for add, remove in ((0, 0), (3, 5)):
                trial.change(add, remove)
                with tempfile.TemporaryDirectory() as folder:
                    trial.index.save(path := Path(folder, "index"))
                    trial.index = ms.load(path, metric=metric, algorithm=trial.index.algorithm)
                trial.check(1)
            if isinstance(metric, str):
                trial.index = pickle.loads(pickle.dumps(trial.index))
                trial.check(1)

    def test_threads_change_neither_answers_nor_counts(self) -> None:
        for trial in self._trials(self.size // 2):
            # Counts repeat only for a named algorithm: auto's choice may rest on a clock.
            recipe = list(trial.stored.values()), trial.scenario.metric, trial.index.algorithm
            one, many = (
                ms.Index(*recipe, cache=False, workers=count, recall=trial.recall)
                for count in (1, 3)
            )
            queries = trial.draw(20)
            expected = one.nearest_batch(queries, 3)
            with ThreadPoolExecutor(3) as pool:
                for batch in pool.map(many.nearest_batch, [queries] * 3, [3] * 3):
                    same = np.array_equal(batch.ids, expected.ids)
                    same &= np.array_equal(batch.calls, expected.calls)
                    _require(same, f"{trial.scenario.name}: threads changed an answer or a count")
            single, triple = one.stats, many.stats
            counts = (single.build_calls, 3 * single.query_calls)
            _require(counts == (triple.build_calls, triple.query_calls), "the totals differ")

    def test_a_cap_on_calls_holds(self) -> None:
        for trial in self._trials(self.size // 2, cache=False):
            queries = trial.draw(2)
            rows = list(map(trial.distances, queries))
            for cap in (1, 4, 30, 10**9):
                note = f"{trial.scenario.name}, max_calls={cap}"
                batch = trial.index.nearest_batch(queries, 3, max_calls=cap)
                _require(batch.calls.max() <= cap, f"{note}: took {batch.calls.max()} calls")
                for found, row in zip(batch, rows, strict=True):
                    trial.require_answer(found, row, note, 3, capped=cap < 10**9)

    def test_the_recall_is_reached(self) -> None:
        """An exact algorithm finds every nearest item. A tie is as good as the item itself."""
        for trial in self._trials(self.size):
            queries = trial.draw(1 if trial.recall is None else _RECALL_QUERIES)
            least = [min(trial.distances(query))[0] for query in queries]
            batch = trial.index.nearest_batch(queries)
            share = np.mean(
                [[a] == b.distances.tolist() for a, b in zip(least, batch, strict=True)]
            )
            wanted = (trial.recall or 1.0) - _RECALL_SLACK
            _require(share >= wanted, f"{trial.scenario.name}: the recall is {share:.2f}")

    def test_calls_are_counted_and_errors_surface(self) -> None:
        for trial in self._trials(self.size // 4):
            _check_a_failing_filter(trial)
            if trial.index.metric.vectorized is None:
                _check_a_watched_metric(trial)


def _raised(work: Callable[[], Any], lost: str) -> BaseException:
    try:
        work()
    except (Exception, KeyboardInterrupt) as error:
        return error
    raise AssertionError(lost)


def _check_a_failing_filter(trial: _Trial) -> None:
    interrupt, (query,) = KeyboardInterrupt(), trial.draw(1)

    def broken(item: Any) -> bool:
        raise interrupt

    error = _raised(lambda: trial.index.nearest(query, where=broken), "the filter's error was lost")
    _require(error is interrupt, f"the filter's error was replaced by {error!r}")


def _check_a_watched_metric(trial: _Trial) -> None:
    """Set the index's counts beside the metric's own, before and after the metric fails."""
    metric, name = trial.index.metric, trial.scenario.name
    items, queries = list(trial.stored.values()), list(trial.draw(3))
    rows = list(map(trial.distances, queries))
    watch = WatchedKernel(metric) if metric.kernel else WatchedFunction(metric, items + queries)
    options: dict[str, Any] = {"cache": False, "workers": 1, "recall": trial.recall}
    index = ms.Index(items, watch.metric, trial.index.algorithm, **options)
    _require(index.stats.build_calls == watch.calls, f"{name}: the build's calls are miscounted")

    for search in (lambda: index.nearest(queries[0]), lambda: index.nearest_batch(queries)):
        watch.fail_once()
        error = _raised(search, f"{name}: the metric's error was lost")
        _require(watch.is_the_failure(error), f"{name}: its error was replaced by {error!r}")
    if metric.kernel is None:
        counted = index.stats.build_calls + index.stats.query_calls
        _require(counted == watch.calls, f"{name}: the calls of a failed search are miscounted")

    for cap in (None, 5):
        made, counted = watch.calls, index.stats.query_calls
        batch = index.nearest_batch(queries, 2, max_calls=cap)
        made, counted = watch.calls - made, index.stats.query_calls - counted
        # With a kernel, an algorithm may also tally what it computes by itself, once for each item.
        own = len(items) * len(queries) if metric.kernel and cap is None else 0
        problem = f"{name}: {counted} calls were counted, and the metric got {made}"
        _require(made <= counted == batch.calls.sum() <= made + own, problem)
        for found, row in zip(batch, rows, strict=True):
            trial.require_answer(found, row, f"{name}, after an error", 2, capped=cap is not None)
