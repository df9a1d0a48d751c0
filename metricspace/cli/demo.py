"""``metricspace demo``."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from typing import Any

import click
import numpy as np

import metricspace as ms
from metricspace.cli.terminal import calls_saved

_MISSPELLINGS = ("acommodate", "seperate", "definately", "rythm", "neighbr")
_PLACES = ((0.5, 0.5, 0.5), (0.1, 0.9, 0.25), (2.0, 2.0, 2.0))
_LETTER_SETS = ("metric", "spaceship", "quizzical")
_POINTS = 200_000


@click.command()
def demo() -> None:
    """Search words, points and sets; show the neighbors, calls saved and time.

    \b
    Example:
      metricspace demo
    """
    from metricspace.spell import english_words

    words = list(english_words())
    click.echo("The first run compiles each kind of search, which takes a few seconds.")
    _show("English words, by edit distance", words, "levenshtein", _MISSPELLINGS)
    points = np.random.default_rng(0).random((_POINTS, 3))
    _show("random points in a cube", points, "euclidean", _PLACES, name=_point)
    _show("words as sets of their letters", words, "jaccard", _LETTER_SETS, key=frozenset)


def _point(point: Any) -> str:
    return f"({', '.join(f'{x:.2f}' for x in point)})"


def _show(
    title: str,
    items: Any,
    metric: str,
    queries: Sequence[Any],
    name: Callable[[Any], str] = str,
    key: Callable[[Any], Any] | None = None,
) -> None:
    click.secho(f"\n{len(items):,} {title} ({metric})", bold=True)
    began = time.perf_counter()
    index = ms.Index(items, metric, key=key)
    index.nearest(queries[0], k=3)  # Loads the compiled search, which belongs to the set-up.
    ready = time.perf_counter()
    results = [index.nearest(query, k=3) for query in queries]
    each = (time.perf_counter() - ready) / len(queries)

    width = max(len(name(query)) for query in queries)
    for query, found in zip(queries, results, strict=True):
        neighbors = ", ".join(f"{name(n.item)} at {n.distance:.3g}" for n in found)
        click.echo(f"  {name(query):{width}}  ->  {neighbors}")
    cost = calls_saved(sum(found.calls for found in results), len(queries) * len(index))
    click.echo(f"  {index.algorithm.name}: {cost}")
    click.echo(f"  time: {ready - began:.2f} s to set up, {each * 1000:.2f} ms a query")
