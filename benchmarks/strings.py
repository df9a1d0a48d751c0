"""String search beside RapidFuzz 4's Matcher and symscan.

python-Levenshtein holds this environment at RapidFuzz 3, so version 4 runs in a subprocess:

    pip install --target rapidfuzz4 "rapidfuzz>=4"
    METRICSPACE_RAPIDFUZZ4=rapidfuzz4 python benchmarks/strings.py
"""

from __future__ import annotations

import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import numpy as np
from harness import THREADS, Run, data_lines, main, race, run, same_distances

import metricspace as ms

Pairs = tuple[np.ndarray, np.ndarray, np.ndarray]


def first_column(name: str) -> list[str]:
    return [line.partition("\t")[0] for line in data_lines(name)]


def dictionary() -> tuple[list[str], list[str]]:
    return first_column("words_en_80k_books.tsv.gz"), first_column("misspellings_wikipedia.tsv")


def held_out(name: str, count: int) -> tuple[list[str], list[str]]:
    """Split a file at random into items and `count` queries."""
    lines = data_lines(name)
    asked = set(np.random.default_rng(0).choice(len(lines), count, replace=False).tolist())
    items = [line for place, line in enumerate(lines) if place not in asked]
    return items, [lines[place] for place in sorted(asked)]


def _time_matcher(folder: str, items: list[str], queries: Any, number: int, how: str) -> Run:
    sys.path.insert(0, folder)
    from rapidfuzz import distance, process

    built = process.Matcher(items, distance.Levenshtein.distance)

    def work() -> Any:
        matcher = process.Matcher(items, distance.Levenshtein.distance) if how == "whole" else built
        if queries is None:
            found = matcher.within(score_cutoff=number, exclude_self=True, workers=THREADS)
            return found.query_indices, found.indices, found.scores
        if how == "singly":
            return [matcher.topk([query], number).scores for query in queries]
        return matcher.topk(queries, number, workers=THREADS).scores

    return run(work)


def matcher(items: list[str], queries: Any, number: int, how: str = "batch") -> dict[str, Run]:
    """Time the `number` nearest to each query, or with no queries the pairs within `number`.

    `how` is "batch", "singly", or "whole" for a batch that includes the build.
    """
    folder = os.environ.get("METRICSPACE_RAPIDFUZZ4") or sys.exit(__doc__)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        timed = pool.submit(_time_matcher, folder, items, queries, number, how)
        return {"RapidFuzz Matcher": timed.result()}


def all_pairs(index: ms.Index[str], radius: int) -> Pairs:
    return tuple(map(np.concatenate, zip(*index.pairs(radius).blocks(), strict=True)))


def same_triples(ours: Pairs, theirs: Pairs) -> bool:
    first, second = (np.array(side, np.int64)[:, np.lexsort(side[:2])] for side in (ours, theirs))
    return np.array_equal(first, second)


def same_pairs(ours: Pairs, theirs: Pairs) -> bool:
    """A peer may list each pair both ways."""
    return same_triples(ours, tuple(column[theirs[0] < theirs[1]] for column in theirs))


def race_nearest(label: str, items: list[str], queries: list[str]) -> None:
    index = ms.Index(items, "levenshtein")
    for k in (1, 10):
        race(
            f"{label}, batch k = {k}",
            lambda k=k: index.nearest_batch(queries, k).distances,
            matcher(items, queries, k),
            same_distances,
            per=len(queries),
        )
    race(
        f"{label}, build and {len(queries):,} queries, k = 10",
        lambda: ms.Index(items, "levenshtein").nearest_batch(queries, 10).distances,
        matcher(items, queries, 10, "whole"),
        same_distances,
    )


def words() -> None:
    race_nearest("80,000 words", *dictionary())


def radius() -> None:
    import symscan

    items, queries = dictionary()
    index = ms.Index(items, "levenshtein")

    def agree(batch: ms.Batch[str], theirs: Pairs) -> bool:
        rows = np.repeat(np.arange(len(batch)), np.diff(batch.offsets))
        return same_triples((rows, batch.ids, batch.distances), theirs)

    for edits in (1, 2):
        cached = symscan.CachedRef(items, edits)
        race(
            f"80,000 words, batch within {edits}",
            lambda edits=edits: index.within_batch(queries, edits),
            {"symscan": lambda c=cached, edits=edits: c.get_neighbors_across(queries, edits)},
            agree,
            per=len(queries),
        )
        race(
            f"80,000 words, build and {len(queries):,} queries within {edits}",
            lambda edits=edits: ms.Index(items, "levenshtein").within_batch(queries, edits),
            {"symscan": lambda edits=edits: symscan.get_neighbors_across(queries, items, edits)},
            agree,
        )
    many, cached = [word[1:] + "e" for word in items], symscan.CachedRef(items, 1)
    race(
        "80,000 words, a batch of as many within 1",
        lambda: index.within_batch(many, 1),
        {"symscan": lambda: cached.get_neighbors_across(many, 1)},
        agree,
        per=len(many),
    )


def pairs() -> None:
    import symscan

    items, _ = dictionary()
    index, cached = ms.Index(items, "levenshtein"), symscan.CachedRef(items, 1)
    for edits in (1, 2):
        race(
            f"80,000 words, build and pairs({edits})",
            lambda edits=edits: all_pairs(ms.Index(items, "levenshtein"), edits),
            {"symscan": lambda edits=edits: symscan.get_neighbors_within(items, edits)},
            same_pairs,
        )
    race(
        "80,000 words, pairs(1), both built",
        lambda: all_pairs(index, 1),
        {"symscan": cached.get_neighbors_within},
        same_pairs,
    )
    items = data_lines("names_organisations.txt.gz")
    index = ms.Index(items, "levenshtein")
    peers = matcher(items, None, 3)
    race("organization names, pairs(3)", lambda: all_pairs(index, 3), peers, same_pairs)


def names() -> None:
    race_nearest("organization names", *held_out("names_organisations.txt.gz", 1000))


def dna() -> None:
    race_nearest("18S DNA", *held_out("dna_18s.txt.gz", 100))


def single() -> None:
    for label, (items, queries) in {
        "80,000 words": dictionary(),
        "organization names": held_out("names_organisations.txt.gz", 200),
        "18S DNA": held_out("dna_18s.txt.gz", 30),
    }.items():
        index, queries = ms.Index(items, "levenshtein"), queries[:: 1 + len(queries) // 300]
        for k in (1, 10):
            race(
                f"{label}, one query at a time, k = {k}",
                lambda index=index, asked=queries, k=k: [
                    index.nearest(q, k).distances for q in asked
                ],
                matcher(items, queries, k, "singly"),
                same_distances,
                per=len(queries),
            )


if __name__ == "__main__":
    main(words, radius, pairs, names, dna, single)
