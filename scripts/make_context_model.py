"""Make the speller's English context model, in metricspace/data, from CMU Sphinx's trigrams.

    apt-get install pocketsphinx-en-us
    python scripts/make_context_model.py /usr/share/pocketsphinx/model/en-us/en-us.lm.bin

Sphinx gives each n-gram its whole probability. This keeps what each adds to the shorter one,
and drops those that add least. `metricspace.spell.context.english_context` reads the result.
"""

from __future__ import annotations

import argparse
import math
from pathlib import Path
from typing import NamedTuple

import numpy as np

DATA = Path(__file__).parent.parent / "metricspace" / "data"

MOST_PAIRS, MOST_TRIPLES = 1_500_000, 1_200_000
#: The costs in the file are whole numbers of this many nats, as in the speller's tables.
STEP = 0.25

MAGIC = b"Trie Language Model\x03"
LEVELS = 1 << 16
UNIGRAM = np.dtype([("chance", "<f4"), ("rest", "<f4"), ("first_child", "<u4")])


class Grams(NamedTuple):
    """N-grams of one length, and for each the share of chance that it leaves to shorter ones."""

    words: np.ndarray
    chances: np.ndarray
    rests: np.ndarray


def probability(logs: np.ndarray) -> np.ndarray:
    return np.exp(logs.astype(np.float64) * math.log(1.0001))


def bit_fields(raw: bytes, start: int, rows: int, widths: list[int]) -> tuple[np.ndarray, int]:
    """Return the columns of a table of packed bits, and where in `raw` the next table starts."""
    words = np.ndarray(len(raw) - 7, "<u8", raw, strides=(1,))
    bits = 8 * start + sum(widths) * np.arange(rows + 1)[:, None] + np.cumsum([0, *widths[:-1]])
    fields = (words[bits >> 3] >> (bits & 7).astype(np.uint64)).astype(np.int64)
    size = ((rows + 1) * sum(widths) + 7) // 8 + 8
    return (fields & ((1 << np.array(widths)) - 1)).T, start + size


def read_sphinx(raw: bytes) -> tuple[list[str], Grams, Grams, Grams]:
    """Read Sphinx's binary trie, in which the children of a word are the words before it."""
    if not raw.startswith(MAGIC):
        raise SystemExit("this is not a Sphinx trie of trigrams")
    ones, twos, threes, _ = np.frombuffer(raw, "<u4", 4, len(MAGIC)).tolist()
    start = len(MAGIC) + 16
    levels = probability(np.frombuffer(raw, "<f4", 3 * LEVELS, start)).reshape(3, LEVELS)
    unigrams = np.frombuffer(raw, UNIGRAM, ones + 1, start := start + 12 * LEVELS)
    widths = [ones.bit_length(), 16, 16, threes.bit_length()]
    (before, rest, chance, first_child), start = bit_fields(
        raw, start + unigrams.nbytes, twos, widths
    )
    (earliest, last_chance), start = bit_fields(raw, start, threes, widths[:2])

    last = np.repeat(np.arange(ones), np.diff(unigrams["first_child"]))
    twos = len(last)
    pairs = np.column_stack([before[:twos], last])
    parents = np.repeat(np.arange(twos), np.diff(first_child[: twos + 1]))
    threes = len(parents)
    return (
        raw[start + 4 :].decode().split("\0")[:ones],
        Grams(np.arange(ones), *(probability(unigrams[name][:ones]) for name in UNIGRAM.names[:2])),
        Grams(pairs, levels[0][chance[:twos]], levels[1][rest[:twos]]),
        Grams(
            np.column_stack([earliest[:threes], pairs[parents]]),
            levels[2][last_chance[:threes]],
            np.ones(threes),
        ),
    )


def rows_of(wanted: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Return where each of the `wanted` pairs of words is in `pairs`."""
    keys = pairs @ [1 << 32, 1]
    order = np.argsort(keys)
    return order[np.searchsorted(keys[order], wanted @ [1 << 32, 1])]


def most_telling(
    history: np.ndarray, chances: np.ndarray, added: np.ndarray, count: int
) -> np.ndarray:
    """Mark the n-grams whose loss would cost a text most (Seymore and Rosenfeld, 1996)."""
    worth = history * chances * np.log(chances / np.maximum(chances - added, 1e-12))
    return worth > max(np.sort(worth)[-count], 0)


def steps(chances: np.ndarray) -> np.ndarray:
    return np.clip(np.round(-np.log(np.maximum(chances, 1e-99)) / STEP), 0, 255).astype(np.uint8)


def as_children(parents: np.ndarray, words: np.ndarray, parent_count: int) -> dict[str, np.ndarray]:
    """Describe sorted n-grams by small numbers, a byte at a time, which compress well."""
    gaps = np.where(np.diff(parents, prepend=-1), words, np.diff(words, prepend=0))
    columns = {"children": np.bincount(parents, minlength=parent_count), "gaps": gaps}
    return {
        name: column.astype("<u4").view(np.uint8).reshape(-1, 4).T[:3].copy()
        for name, column in columns.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", type=Path)
    vocabulary, ones, twos, threes = read_sphinx(parser.parse_args().model.read_bytes())
    opening, closing = vocabulary.index("<s>"), vocabulary.index("</s>")
    ones.chances[opening] = ones.chances[closing]

    heads = rows_of(threes.words[:, :2], twos.words)
    tails = rows_of(threes.words[:, 1:], twos.words)
    first, second = twos.words.T
    two_added = np.maximum(twos.chances - ones.rests[first] * ones.chances[second], 0)
    three_added = np.maximum(threes.chances - twos.rests[heads] * twos.chances[tails], 0)
    history = ones.chances[first] * twos.chances
    triples = most_telling(history[heads], threes.chances, three_added, MOST_TRIPLES)
    pairs = most_telling(ones.chances[first], twos.chances, two_added, MOST_PAIRS)
    pairs[heads[triples]] = True
    one_rests = ones.rests + np.bincount(first, two_added * ~pairs, len(vocabulary))
    two_rests = twos.rests + np.bincount(heads, three_added * ~triples, len(first))

    # One word, the empty one, stands for both ends of a sentence.
    vocabulary[opening] = ""
    words = np.argsort(-ones.chances, kind="stable")
    words = words[words != closing]
    number = np.zeros(len(vocabulary), np.int64)
    number[words] = np.arange(len(words))
    number[closing] = number[opening]

    pairs = np.flatnonzero(pairs & (first != closing) & (second != opening))
    pairs = pairs[np.lexsort(number[twos.words[pairs]].T[::-1])]
    place = np.full(len(first), -1)
    place[pairs] = np.arange(len(pairs))
    third = threes.words[:, 2]
    triples = np.flatnonzero(triples & (place[heads] >= 0) & (third != opening))
    triples = triples[np.lexsort((number[third[triples]], place[heads[triples]]))]

    two_links = as_children(number[first[pairs]], number[second[pairs]], len(words))
    three_links = as_children(place[heads[triples]], number[third[triples]], len(pairs))
    path = DATA / "context_en.npz"
    np.savez_compressed(
        path,
        words=np.frombuffer("\n".join(vocabulary[word] for word in words).encode(), np.uint8),
        added=steps(np.concatenate([ones.chances[words], two_added[pairs], three_added[triples]])),
        rests=steps(np.concatenate([one_rests[words], two_rests[pairs]])),
        **{name: np.hstack([two_links[name], three_links[name]]) for name in two_links},
    )
    sizes = f"{len(words):,} words, {len(pairs):,} pairs, {len(triples):,} triples"
    print(f"{path.name}: {sizes}, {path.stat().st_size:,} bytes")


if __name__ == "__main__":
    main()
