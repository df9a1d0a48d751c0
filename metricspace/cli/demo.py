"""``metricspace demo``."""

from __future__ import annotations

import itertools
import multiprocessing.pool
import operator
import os
import signal
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any

import click
import numpy as np

import metricspace as ms
from metricspace.cli.terminal import calls_saved

_PATIENCE_SECONDS = 3.0
_NEXT = """
Every answer is exact. Now try a file of your own:
  metricspace search names.txt "Jon Smyth" --metric levenshtein -k 3
  metricspace --help"""


@click.command()
def demo() -> None:
    """Search points, words and sets; show the neighbors, calls saved and time.

    \b
    Example:
      metricspace demo
    """
    click.secho("metricspace: the nearest neighbors of any item, under any distance", bold=True)
    scenes = (_points, _words, _sets)
    # numba compiles on one thread, so a first run is quicker with a process for each scene.
    # They inherit the ignored signal, which leaves Ctrl-C to this one.
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        pool = multiprocessing.get_context("spawn").Pool(min(len(scenes), os.cpu_count() or 1))
    finally:
        signal.signal(signal.SIGINT, handler)
    with pool:
        began, texts = time.monotonic(), pool.imap(operator.call, scenes)
        for _ in scenes:
            click.echo("\n" + _awaited(texts, began))
    click.echo(_NEXT)


def _awaited(texts: multiprocessing.pool.IMapIterator, began: float) -> str:
    """Return the next text, telling a terminal what the wait is for if it is long."""
    status, spokes = "", itertools.cycle("|/-\\")
    try:
        while True:
            try:
                return texts.next(timeout=0.1)
            except multiprocessing.TimeoutError:
                seconds = time.monotonic() - began
            if seconds > _PATIENCE_SECONDS and sys.stderr.isatty():
                status = f"{next(spokes)} compiling for this processor, once only: {seconds:.0f} s"
                click.echo(f"\r{status}", nl=False, err=True)
    finally:
        if status:
            click.echo(f"\r{' ' * len(status)}\r", nl=False, err=True)


def _points() -> str:
    points = np.random.default_rng(0).integers(0, 1000, (200_000, 3)).astype(float)
    places = ((500, 500, 500), (100, 900, 250), (750, 125, 999))
    return _scene("random points in a cube", points, "euclidean", places, k=2, name=_point)


def _words() -> str:
    from metricspace.spell import english_words

    typed = ("acommodate", "seperate", "definately", "rythm")
    return _scene("English words, by edits", list(english_words()), "levenshtein", typed)


def _sets() -> str:
    from metricspace.spell import english_words

    typed = ("metric", "neighbor", "quizzical")
    words = list(english_words())
    return _scene("words as sets of their letters", words, "jaccard", typed, key=frozenset)


def _point(point: Any) -> str:
    return f"({', '.join(f'{x:.0f}' for x in point)})"


def _scene(
    title: str,
    items: Any,
    metric: str,
    queries: Sequence[Any],
    k: int = 3,
    name: Callable[[Any], str] = str,
    key: Callable[[Any], Any] | None = None,
) -> str:
    """Run some searches, and return them as styled text."""
    index = ms.Index(items, metric, key=key, progress=False)
    index.nearest(queries[0], k)  # Loads the compiled search.
    began = time.perf_counter()
    results = [index.nearest(query, k) for query in queries]
    microseconds = 1e6 * (time.perf_counter() - began) / len(queries)

    rows = [
        [name(query), *(f"{name(n.item)} at {n.distance:.2g}" for n in found)]
        for query, found in zip(queries, results, strict=True)
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [click.style(f"{len(index):,} {title} ({metric})", bold=True)]
    for row in rows:
        query, nearest, *others = map(str.ljust, row, widths)
        lines.append(
            f"  {query}  ->  {click.style(nearest, 'green')}  {'  '.join(others)}".rstrip()
        )
    cost = calls_saved(sum(found.calls for found in results), len(queries) * len(index))
    lines.append(click.style(f"  {index.algorithm.name} index: {cost}", "cyan"))
    lines.append(click.style(f"  time: {microseconds:.0f} microseconds a query", "cyan"))
    return "\n".join(lines)
