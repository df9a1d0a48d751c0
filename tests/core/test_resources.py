"""Failures leak nothing, name their cause, and respect the limits of the machine."""

import os
import types

import attrs
import numba
import numpy as np
import pytest

import metricspace as ms
from metricspace.core.runtime import cgroups, limits, progress
from metricspace.probe import shell_gap, visit


def test_a_search_that_fails_frees_what_it_allocated(python):
    program = """
        import contextlib, numba, numpy as np, psutil, metricspace as ms

        def distance(a, b):
            if a[0] > 1 and b[0] > 0.5:
                raise KeyError("far")
            return abs(a[0] - b[0])

        points, process = np.random.default_rng(0).random((50_000, 1)), psutil.Process()
        cases = [(distance, 2.0, None), (numba.njit(distance), 2.0, None)]
        for function, query, where in [*cases, (cases[1][0], 0.5, lambda item: {}[1])]:
            metric = ms.Metric(function, geometry="metric")
            index = ms.Index(points, metric, ms.get_algorithm("laesa", pivots=2))
            sizes = []
            for _ in range(200):
                with contextlib.suppress(KeyError):
                    index.nearest([query], where=where)
                    raise SystemExit("no error")
                sizes.append(process.memory_info().rss)
            print(sizes[-1] - sizes[10] < 8e6)
    """
    assert python(program).split() == ["True"] * 3


@pytest.mark.parametrize("wrap", [lambda function: function, numba.njit])
def test_an_exception_names_its_pair(wrap):
    def distance(a, b):
        if b[0] == 2:
            raise KeyError("two")
        return 1.0

    with pytest.raises(KeyError, match="two") as caught:
        ms.Index(np.array([[1.0], [2.0]]), wrap(distance), "full").nearest([7.0])
    assert caught.value.__notes__ == [
        "This was raised while measuring distance from the query ([7.0]) to item 1 (array([2.]))."
    ]


def test_an_interrupt_waits_for_one_slow_compiled_distance(python):
    program = """
        import ctypes, signal, numba, numpy as np, metricspace as ms

        send = getattr(ctypes.CDLL(None), "raise")
        send.argtypes = [ctypes.c_int]

        @numba.njit
        def distance(a, b):
            if a[0] == b[0]:
                send(signal.SIGINT.value)
            return 1.0

        index = ms.Index(np.arange(99.0)[:, None], distance, "full")
        try:
            index.nearest([2.0])
        except KeyboardInterrupt:
            print(index.stats.query_calls)
    """
    assert python(program.replace("signal.SIGINT.value", "2")) == "3"


def test_a_hopeless_batch_is_refused_after_a_few_queries(monkeypatch):
    monkeypatch.setattr(limits, "available_bytes", lambda: 8e9)
    index = ms.Index(np.zeros((200_000, 1)), "euclidean", "full")
    with pytest.raises(ms.TooLargeError, match="20,000,000,000 neighbors"):
        index.within_batch(np.zeros((100_000, 1)), 1)
    assert index.stats.query_calls <= 12 * 200_000


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        (
            "0::/job/step",
            {
                "job/cpu.max": "150000 100000",
                "job/step/cpu.max": "max 100000",
                "job/memory.max": "1000",
                "job/memory.current": "700",
                "job/memory.stat": "anon 500\ninactive_file 200",
                "job/step/memory.max": "max",
            },
        ),
        (
            "4:cpu,cpuacct:/docker/abc\n3:memory:/docker/abc",
            {
                "cpu/cpu.cfs_quota_us": "150000",
                "cpu/cpu.cfs_period_us": "100000",
                "memory/memory.limit_in_bytes": "1000",
                "memory/memory.usage_in_bytes": "700",
                "memory/memory.stat": "inactive_file 1\ntotal_inactive_file 200",
            },
        ),
    ],
)
def test_a_container_sees_its_own_limits(membership, files, tmp_path, monkeypatch):
    for name, text in (files | {"membership": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(cgroups, "ROOT", tmp_path)
    monkeypatch.setattr(cgroups, "MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(limits, "_core_limit", cgroups.core_limit)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64))
    assert (limits.available_cores(), limits.available_bytes()) == (2, 500)


@pytest.mark.parametrize("compiles", [False, True])
def test_waiting_for_the_compiler_is_not_taken_for_a_slow_job(compiles, monkeypatch, caplog):
    clock = types.SimpleNamespace(now=1.0)
    monkeypatch.setattr(progress, "time", types.SimpleNamespace(monotonic=lambda: clock.now))
    monkeypatch.setattr(progress, "_last_compilation", 0.0)
    job = progress.Progress("Searching", 40_000, "queries", False)
    for _ in range(9):
        clock.now += 1
        if compiles:
            progress.note_compilation()
        job.advance(16)
    assert ("will take" in caplog.text) is not compiles


def test_arrays_given_to_the_probe_work_or_are_explained():
    gaps = []

    @attrs.frozen
    class AtOnce(ms.Algorithm):
        name = "at_once"

        def build(self, space, rng):
            return {}

        def search(self, tables, probe):
            gaps.extend(shell_gap(probe, 3.0, np.array([0.0, 2, 5]), np.array([1.0, 4, 6])))
            visit(probe, np.arange(2))

    with pytest.raises(ms.PluginError, match=r"^at_once passed .* one id at a time[^\n]*$"):
        ms.Index([1, 2], ms.Metric(max, integer=True), AtOnce).nearest(1)
    assert gaps == [2, 0, 2]
