"""Times metricspace beside its peers in one run, checks that the answers agree, and prints ratios.

A benchmark script defines one function a topic, each calling `race`, and ends with ``main(...)``.
Real data is read from the folder that the environment variable METRICSPACE_DATA names.
"""

from __future__ import annotations

import argparse
import gc
import gzip
import os
import sys
import threading
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import psutil

THREADS = len(os.sched_getaffinity(0))
"""What both sides get."""

_SECONDS_EACH = 0.5


def data_path(name: str) -> Path:
    path = Path(os.environ.get("METRICSPACE_DATA", "data"), name)
    if not path.exists():
        sys.exit(f"{path} is missing; set METRICSPACE_DATA to its folder (see docs/benchmarks.md)")
    return path


def data_lines(name: str) -> list[str]:
    opener: Any = gzip.open if name.endswith(".gz") else open
    with opener(data_path(name), "rt", encoding="utf-8") as file:
        return file.read().splitlines()


def data_arrays(name: str) -> Mapping[str, np.ndarray]:
    return np.load(data_path(name), allow_pickle=False)


class Run(NamedTuple):
    answer: Any
    seconds: float
    peak_bytes: int


def run(work: Callable[[], Any], repeats: int = 7) -> Run:
    """Run once to warm up and watch memory, then keep the best of up to `repeats` timed runs.

    The peak is the growth of the resident set, sampled each millisecond, so it sees a peer's C
    allocations too. With ``repeats=0``, for long work, the first run is the timed one.
    """
    process, finished = psutil.Process(), threading.Event()
    gc.collect()
    sizes = [process.memory_info().rss]

    def watch() -> None:
        while not finished.wait(0.001 if repeats else 0.05):
            sizes.append(process.memory_info().rss)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        began = time.perf_counter()
        answer = work()
        first = time.perf_counter() - began
    finally:
        finished.set()
        watcher.join()
    peak = max(*sizes, process.memory_info().rss) - sizes[0]
    times: list[float] = []
    while len(times) < repeats and (len(times) < 2 or sum(times) < _SECONDS_EACH):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return Run(answer, min(times, default=first), peak)


def same_distances(ours: Any, theirs: Any, tolerance: float = 1e-5) -> bool:
    """Compare distances, not ids: peers break ties in their own ways."""
    ours, theirs = np.ravel(ours), np.ravel(theirs)
    return ours.shape == theirs.shape and np.allclose(ours, theirs, tolerance, tolerance * 1e-3)


def race(
    work: str,
    ours: Callable[[], Any] | Run,
    peers: Mapping[str, Callable[[], Any] | Run],
    agree: Callable[[Any, Any], bool],
    *,
    per: int = 1,
    repeats: int = 7,
) -> float:
    """Print a row that sets us against the fastest peer, and return how many times faster we are.

    ``agree(our answer, a peer's answer)`` must hold for every peer. Work that was timed
    apart is given as its `Run`. Times are divided by `per`.
    Both sides get the same warm-up and `repeats`.
    """
    our_run = ours if isinstance(ours, Run) else run(ours, repeats)
    runs = {n: peer if isinstance(peer, Run) else run(peer, repeats) for n, peer in peers.items()}
    for name, peer_run in runs.items():
        if not agree(our_run.answer, peer_run.answer):
            sys.exit(f"{work}: our answers and {name}'s differ")
    name, best = min(runs.items(), key=lambda entry: entry[1].seconds)
    ratio = best.seconds / our_run.seconds
    memory = f"{our_run.peak_bytes / 1e6:.0f} / {best.peak_bytes / 1e6:.0f} MB"
    times = f"{name} {duration(best.seconds / per)} | {duration(our_run.seconds / per)}"
    print(f"| {work} | {times} | {ratio:.2f}× | {memory} |", flush=True)
    return ratio


def duration(seconds: float) -> str:
    scale, unit = next(
        (pair for pair in ((1.0, "s"), (1e-3, "ms"), (1e-6, "µs")) if seconds >= pair[0]),
        (1e-9, "ns"),
    )
    return f"{seconds / scale:.3g} {unit}"


def main(*topics: Callable[[], None]) -> None:
    """Run the topics named on the command line, or all of them."""
    by_name = {topic.__name__: topic for topic in topics}
    parser = argparse.ArgumentParser()
    parser.add_argument("topics", nargs="*", metavar="TOPIC", help=", ".join(by_name))
    chosen = parser.parse_args().topics or list(by_name)
    if unknown := set(chosen) - set(by_name):
        parser.error(f"no such topic: {', '.join(unknown)}")
    print("| work | fastest peer | ours | ratio | peak memory, ours / peer's |")
    print("|---|---|---|---|---|")
    for name in chosen:
        by_name[name]()
