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
from metricspace.testing.oracle import assert_exact, expected_neighbors
from metricspace.testing.scenarios import SCENARIOS, Scenario


@attrs.define
class _Trial:
    """An index beside a plain dict of what it should hold."""

    scenario: Scenario
    rng: np.random.Generator
    index: ms.Index[Any]
    stored: dict[int, Any]

    def draw(self, count: int) -> Any:
        return self.scenario.draw(self.rng, count)

    def distances(self, query: Any) -> list[tuple[float, int]]:
        metric = self.index.metric
        return [(float(metric(query, item)), id) for id, item in self.stored.items()]

    def check(self, queries: int, where: Any = None, kept: Callable[[int], Any] = bool) -> None:
        """Compare every kind of query, singly and in a batch, with the oracle."""
        asked = [*self.draw(queries), *list(self.stored.values())[:1]]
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
                expected = expected_neighbors(row, k, limit, ties)
                assert_exact(found, expected, f"{note}, k={k}, limit={limit}, ties={ties}")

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
    """

    algorithm: ClassVar[str | ms.Algorithm]
    scenarios: ClassVar[Sequence[Scenario]] = SCENARIOS
    size: ClassVar[int] = 200
    seed: ClassVar[int] = 0

    def _trials(self, size: int, **options: Any) -> Iterator[_Trial]:
        served = 0
        for number, scenario in enumerate(self.scenarios):
            rng = np.random.default_rng([self.seed, number, size])
            try:
                ms.Index(scenario.draw(rng, 1), scenario.metric, self.algorithm)
            except ms.GeometryError:
                continue
            items, served = scenario.draw(rng, size), served + 1
            index = ms.Index(items, scenario.metric, self.algorithm, seed=self.seed, **options)
            yield _Trial(scenario, rng, index, dict(enumerate(items)))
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
                assert_exact(found, expected_neighbors(row, 3), f"{name}, graph(3)")
            for found, row in zip(index.graph(radius=radius), rows.values(), strict=True):
                assert_exact(found, expected_neighbors(row, None, radius), f"{name}, graph")
            if index.metric.geometry == "none":
                continue
            pairs = [(i, j, d) for i, row in rows.items() for d, j in row if i < j and d <= radius]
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
            one, many = (ms.Index(*recipe, cache=False, workers=count) for count in (1, 3))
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

    def test_calls_are_counted_and_errors_surface(self) -> None:
        for trial in self._trials(self.size // 4):
            if trial.index.metric.kernel is None and trial.index.metric.vectorized is None:
                _check_a_watched_function(trial, self.algorithm)


def _check_a_watched_function(trial: _Trial, algorithm: str | ms.Algorithm) -> None:
    metric, queries, calls = trial.index.metric, trial.draw(3), []
    broken: list[BaseException] = []
    real = set(map(id, [*trial.stored.values(), *queries]))

    def watched(query: Any, item: Any) -> float:
        calls.append(item)
        _require({id(query), id(item)} <= real, "the function was given something not an item")
        if broken:
            raise broken.pop()
        return metric.distance(query, item)

    watching = attrs.evolve(metric, distance=watched, bounded=None)
    trial.index = ms.Index(list(trial.stored.values()), watching, algorithm, cache=False)
    broken.append(interrupt := KeyboardInterrupt())
    try:
        trial.index.nearest(queries[0])
    except KeyboardInterrupt as error:
        _require(error is interrupt, "the function's exception was replaced")
    else:
        raise AssertionError("the function's exception was lost")
    batch, stats = trial.index.nearest_batch(queries, 2), trial.index.stats
    _require(stats.build_calls + stats.query_calls == len(calls), "the counts are not the calls")
    for found, query in zip(batch, queries, strict=True):
        distances = [(metric(query, item), id) for id, item in trial.stored.items()]
        assert_exact(found, expected_neighbors(distances, 2), "after an exception")
