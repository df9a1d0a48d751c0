"""String search beside RapidFuzz 4's Matcher, symscan and symspellpy.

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


def _time_matcher(folder: str, items: list[str], queries: Any, number: int, singly: bool) -> Run:
    sys.path.insert(0, folder)
    from rapidfuzz import distance, process

    matcher = process.Matcher(items, distance.Levenshtein.distance)

    def work() -> Any:
        if queries is None:
            found = matcher.within(score_cutoff=number, exclude_self=True, workers=THREADS)
            return found.query_indices, found.indices, found.scores
        if singly:
            return [matcher.topk([query], number).scores for query in queries]
        return matcher.topk(queries, number, workers=THREADS).scores

    return run(work, repeats=2)


def matcher(items: list[str], queries: Any, number: int, singly: bool = False) -> dict[str, Run]:
    """Time the `number` nearest to each query, or with no queries the pairs within `number`."""
    folder = os.environ.get("METRICSPACE_RAPIDFUZZ4") or sys.exit(__doc__)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        timed = pool.submit(_time_matcher, folder, items, queries, number, singly)
        return {"RapidFuzz Matcher": timed.result()}


def all_pairs(index: ms.Index[str], radius: int) -> Pairs:
    return tuple(map(np.concatenate, zip(*index.pairs(radius).blocks(), strict=True)))


def same_triples(ours: Pairs, theirs: Pairs) -> bool:
    first, second = (sorted(np.array(side, np.int64).T.tolist()) for side in (ours, theirs))
    return first == second


def same_pairs(ours: Pairs, theirs: Pairs) -> bool:
    """A peer may list each pair both ways."""
    return same_triples(ours, tuple(column[theirs[0] < theirs[1]] for column in theirs))


def race_nearest(label: str, items: list[str], queries: list[str], k: int, target: Any) -> None:
    index = ms.Index(items, "levenshtein")
    race(
        f"{label}, batch k={k}",
        lambda: index.nearest_batch(queries, k).distances,
        matcher(items, queries, k),
        same_distances,
        target=target,
        per=len(queries),
    )


def words() -> None:
    items, queries = dictionary()
    race_nearest("80,000 words", items, queries, 1, 20)
    race_nearest("80,000 words", items, queries, 10, None)


def radius() -> None:
    import symscan

    items, queries = dictionary()
    index = ms.Index(items, "levenshtein")

    def agree(batch: ms.Batch[str], theirs: Pairs) -> bool:
        rows = np.repeat(np.arange(len(batch)), np.diff(batch.offsets))
        return same_triples((rows, batch.ids, batch.distances), theirs)

    for edits, target in ((1, None), (2, 2)):
        cached = symscan.CachedRef(items, edits)
        race(
            f"80,000 words, batch within {edits}",
            lambda edits=edits: index.within_batch(queries, edits),
            {"symscan": lambda c=cached, edits=edits: c.get_neighbors_across(queries, edits)},
            agree,
            target=target,
            per=len(queries),
        )


def pairs() -> None:
    import symscan

    items, _ = dictionary()
    index, cached = ms.Index(items, "levenshtein"), symscan.CachedRef(items, 1)
    for edits, target in ((1, 1), (2, None)):
        race(
            f"80,000 words, build and pairs({edits})",
            lambda edits=edits: all_pairs(ms.Index(items, "levenshtein"), edits),
            {"symscan": lambda edits=edits: symscan.get_neighbors_within(items, edits)},
            same_pairs if edits == 1 else lambda ours, theirs: len(ours[0]) == len(theirs[0]),
            target=target,
        )
    race(
        "80,000 words, pairs(1), both built",
        lambda: all_pairs(index, 1),
        {"symscan": cached.get_neighbors_within},
        same_pairs,
        target=1,
    )
    items = data_lines("names_organisations.txt.gz")
    index = ms.Index(items, "levenshtein")
    peers = matcher(items, None, 3)
    race("organization names, pairs(3)", lambda: all_pairs(index, 3), peers, same_pairs, target=2)


def names() -> None:
    for k in (1, 10):
        race_nearest("organization names", *held_out("names_organisations.txt.gz", 1000), k, 2)


def dna() -> None:
    for k in (1, 10):
        race_nearest("18S DNA", *held_out("dna_18s.txt.gz", 100), k, 3)


def single() -> None:
    for label, (items, queries) in {
        "80,000 words": dictionary(),
        "organization names": held_out("names_organisations.txt.gz", 200),
        "18S DNA": held_out("dna_18s.txt.gz", 30),
    }.items():
        index, queries = ms.Index(items, "levenshtein"), queries[:: 1 + len(queries) // 300]
        race(
            f"{label}, one nearest at a time",
            lambda index=index, queries=queries: [index.nearest(q).distances for q in queries],
            matcher(items, queries, 1, singly=True),
            same_distances,
            per=len(queries),
        )


def build() -> None:
    import symscan
    from symspellpy import SymSpell, Verbosity

    items, queries = dictionary()

    def symspell() -> Any:
        speller = SymSpell()
        for word in items:
            speller.create_dictionary_entry(word, 1)
        return speller.lookup(queries[0], Verbosity.TOP)[0].distance

    race(
        "80,000 words, build and one query",
        lambda: ms.Index(items, "levenshtein").nearest(queries[0]).distances[0],
        {
            "symspellpy": run(symspell, repeats=0),
            "symscan": lambda: (
                symscan.CachedRef(items, 2).get_neighbors_across(queries[:1], 2)[2].min()
            ),
        },
        lambda ours, theirs: ours == theirs,
    )


if __name__ == "__main__":
    main(words, radius, pairs, names, dna, single, build)
