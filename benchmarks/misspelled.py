"""Texts and queries with known mistakes, each in two parts: one to fit on, and one to report on."""

from __future__ import annotations

import csv
import functools
import random
import re
import string
from collections import defaultdict
from collections.abc import Iterator
from zlib import crc32

from harness import data_lines, data_path

from metricspace.spell import english_words

FIT, REPORT = 0, 1

words = functools.cache(english_words)


def part_of(text: str) -> int:
    return crc32(text.encode()) % 2


def pairs(name: str, part: int | None = None) -> list[tuple[str, str]]:
    """Return a list's (wrong, right) pairs. All those of one right word are in the same part."""
    rows = (line.split("\t") for line in data_lines(f"misspellings_{name}.tsv"))
    return [(wrong, right) for wrong, right in rows if part in (None, part_of(right.lower()))]


def holbrook(part: int) -> list[tuple[str, str]]:
    """Return schoolchildren's sentences, as written and corrected, by alternate runs of fifty."""
    rows = enumerate(line.split("\t") for line in data_lines("sentences_holbrook.tsv"))
    return [(written, right) for number, (written, right) in rows if number // 50 % 2 == part]


def prose(part: int) -> dict[str, str]:
    """Return texts that are taken to be correct; docs/benchmarks.md says where they come from."""
    paths = sorted(data_path("prose" if part == REPORT else "prose_to_fit").glob("*.txt"))
    return {path.stem: path.read_text(encoding="utf-8") for path in paths}


def sentences_of(text: str) -> list[str]:
    """Return the sentences of six to forty words that have no markup."""
    found = (
        " ".join(sentence.split()) for sentence in re.split(r"(?<=[a-z][.!?])\s+|\n\s*\n", text)
    )
    plain = re.compile(r"[A-Z\"“][\w ,;:'’\"“”()-]+[.!?]")
    return [each for each in found if 5 <= each.count(" ") < 40 and plain.fullmatch(each)]


@functools.cache
def sentences(part: int) -> list[str]:
    return [sentence for text in prose(part).values() for sentence in sentences_of(text)]


def planted(
    mistakes: list[tuple[str, str]], part: int, rng: random.Random
) -> Iterator[tuple[str, str]]:
    """Put each mistake in a sentence in place of its word; yield that and the original."""
    places = _places(part)
    for wrong, right in mistakes:
        if right in places:
            sentence, start = rng.choice(places[right])
            yield sentence[:start] + wrong + sentence[start + len(right) :], sentence


@functools.cache
def _places(part: int) -> dict[str, list[tuple[str, int]]]:
    places = defaultdict(list)
    for sentence in sentences(part):
        for word in re.finditer(r"(?<!\S)[A-Za-z']+(?=[,;:.!?]?(?: |$))", sentence):
            places[word[0]].append((sentence, word.start()))
    return dict(places)


def slipped(word: str, rng: random.Random, letters: str = string.ascii_lowercase) -> str:
    """Return `word` with a letter left out, put in, changed, or swapped with the next."""
    while True:
        at, letter = rng.randrange(len(word)), rng.choice(letters)
        head, tail = word[:at], word[at:]
        swapped = tail[1:2] + tail[0] + tail[2:]
        typed = head + rng.choice([tail[1:], letter + tail, letter + tail[1:], swapped])
        if typed != word:
            return typed


def titles(part: int, *, listed: bool = True) -> list[str]:
    """Return titles of articles and papers, of two to six words, in lower case and shuffled.

    Either all of a title's words are `listed` among the 80,000, or some are not.
    """
    found = set()
    for name in ("match_titles.csv.gz", "match_dblp_acm_left.csv.gz"):
        lines = data_lines(name)
        rows = csv.DictReader(lines[:1] + lines[1 :: max(len(lines) // 10_000, 1)])
        found |= {(row["title"] or "").lower() for row in rows}
    kept = sorted(
        title
        for title in found
        if re.fullmatch(r"[a-z]+( [a-z]+){1,5}", title)
        and part_of(title) == part
        and listed == all(word in words() for word in title.split())
    )
    random.Random(0).shuffle(kept)
    return kept


def queries(kind: str, part: int, count: int) -> list[tuple[str, str]]:
    """Return (typed, meant) titles with one `kind` of mistake."""
    rng, made = random.Random(0), []
    for title in titles(part, listed=kind != "none, with unlisted words"):
        parts = title.split()
        long = [at for at, word in enumerate(parts) if len(word) > 3]
        if not long:
            continue
        at, gap = rng.choice(long), rng.randrange(len(parts) - 1)
        if "typo" in kind:
            parts[at] = slipped(parts[at], rng)
        if "joined" in kind:
            parts[gap : gap + 2] = [parts[gap] + parts[gap + 1]]
        if "split" in kind:
            cut = rng.randrange(1, len(parts[at]))
            parts[at] = f"{parts[at][:cut]} {parts[at][cut:]}"
        made.append((("" if "no spaces" in kind else " ").join(parts), title))
    return made[:count]
