"""The embedded English data. NOTICE.md, beside the files, says where each comes from."""

from __future__ import annotations

import functools
import gzip
import heapq
from collections.abc import Mapping
from importlib import resources
from zlib import crc32

import numpy as np

from metricspace.spell.channel import FRAGMENT
from metricspace.spell.letters import EDGE, code_points, fold
from metricspace.spell.model import RuleValues

#: How the file of rules writes an edge mark.
WRITTEN_EDGE = "|"

# Of the commonest words of French, German or Spanish, under half are also English words.
_SAMPLE = 1000
_ENGLISH_SHARE = 0.7


def _fields(name: str) -> list[str]:
    packed = (resources.files("metricspace") / "data" / name).read_bytes()
    return gzip.decompress(packed).decode().replace("\n", "\t").split("\t")[:-1]


def _counts(name: str) -> dict[str, int]:
    fields = _fields(name)
    return dict(zip(fields[::2], map(int, fields[1::2]), strict=True))


def english_words() -> dict[str, int]:
    """Return 80,000 lower-case English words with their counts in books, commonest first."""
    return _counts("words_en_80k_books.tsv.gz")


def english_dictionary() -> dict[str, int]:
    """Return `english_words` with the British spellings, contractions and others that it lacks."""
    words = english_words()
    words.update(_counts("words_en_extra.tsv.gz"))
    return words


@functools.cache
def english_rules() -> RuleValues:
    """Return the costs of the edits that writers of English make."""
    fields = [field.replace(WRITTEN_EDGE, EDGE) for field in _fields("errors_en.tsv.gz")]
    fragments = np.array([fields[::3], fields[1::3]], f"U{FRAGMENT}").T.copy()
    return RuleValues(fragments, np.array(fields[2::3], np.float64))


def looks_english(counts: Mapping[str, float]) -> bool:
    """Tell whether most of a dictionary's commonest words are English."""
    # Ties go by a checksum, so that a list with no counts gives a fair and repeatable sample.
    sample = heapq.nlargest(
        _SAMPLE, counts, key=lambda word: (counts[word], crc32(code_points(word).data))
    )
    known = english_dictionary()
    return sum(fold(word) in known for word in sample) > _ENGLISH_SHARE * len(sample)
