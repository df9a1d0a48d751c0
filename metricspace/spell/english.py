"""The embedded English data. NOTICE.md, beside the files, says where each comes from."""

from __future__ import annotations

import csv
import functools
import gzip
import heapq
import itertools
from collections.abc import Iterator, Mapping
from importlib import resources
from zlib import crc32

from metricspace.spell.letters import EDGE, code_points, fold
from metricspace.spell.model import RuleValues

#: How the file of rules writes an edge mark.
WRITTEN_EDGE = "|"

_BOOKS = "words_en_80k_books.tsv.gz"

# Of the commonest words of French, German or Spanish, under half are also English words.
_SAMPLE = 1000
_ENGLISH_SHARE = 0.7


def _rows(name: str) -> Iterator[list[str]]:
    file = resources.files("metricspace") / "data" / name
    with file.open("rb") as packed, gzip.open(packed, "rt", encoding="utf-8") as lines:
        yield from csv.reader(lines, delimiter="\t")


def english_words() -> dict[str, int]:
    """Return 80,000 lower-case English words with their counts in books, commonest first."""
    return {word: int(count) for word, count in _rows(_BOOKS)}


def english_dictionary() -> dict[str, float]:
    """Return `english_words` with the British spellings, contractions and others that it lacks."""
    rows = itertools.chain(_rows(_BOOKS), _rows("words_en_extra.tsv.gz"))
    return {word: float(count) for word, count in rows}


@functools.cache
def rare_words() -> frozenset[str]:
    """Return words and variant spellings that are right, but more often typed by mistake."""
    return frozenset(word for (word,) in _rows("words_en_rare.txt.gz"))


@functools.cache
def english_rules() -> RuleValues:
    """Return the costs of the edits that writers of English make."""
    return RuleValues.of(
        {
            (intended.replace(WRITTEN_EDGE, EDGE), typed.replace(WRITTEN_EDGE, EDGE)): float(cost)
            for intended, typed, cost in _rows("errors_en.tsv.gz")
        }
    )


def looks_english(counts: Mapping[str, float]) -> bool:
    """Tell whether most of a dictionary's commonest words are English."""
    # Ties go by a checksum, so that a list with no counts gives a fair and repeatable sample.
    sample = heapq.nlargest(
        _SAMPLE, counts, key=lambda word: (counts[word], crc32(code_points(word).data))
    )
    known = english_dictionary()
    return sum(fold(word) in known for word in sample) > _ENGLISH_SHARE * len(sample)
