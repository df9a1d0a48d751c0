"""The embedded English data. NOTICE.md, beside the files, says where each comes from."""

from __future__ import annotations

import functools
import gzip
import heapq
import itertools
import re
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from zlib import crc32

import numpy as np

from metricspace.spell.channel import FRAGMENT
from metricspace.spell.letters import EDGE, fold
from metricspace.spell.model import RuleValues
from metricspace.views import code_points

DATA = Path(__file__).parent.parent / "data"

#: How the file of rules writes an edge mark.
WRITTEN_EDGE = "|"

_BOOKS = "words_en_80k_books.tsv.gz"

# Of the commonest words of French, German or Spanish, under half are also English words.
_SAMPLE = 1000
_ENGLISH_SHARE = 0.7

_SHORTHAND = frozenset({"afaik", "brb", "btw", "idk", "iirc", "imo", "pls", "plz", "tbh", "thx"})
_OFFENSIVE = re.compile(
    r"fuck|\b(?:(?:bull)?shit|cunt|bitch|whore|slut|asshole|nigger|fag(?:got)?)(?:e?s|ty)?\b"
)

# The error model learned only from strings that are no words, so it does not know these.
_CONFUSED = """
    accept/except advice/advise affect/effect affects/effects allowed/aloud
    bare/bear board/bored brake/break breath/breathe buy/by/bye cant/can't cereal/serial
    choose/chose cite/sight/site coarse/course complement/compliment dear/deer desert/dessert
    fair/fare flour/flower for/four form/from forth/fourth hear/here heard/herd hes/he's
    hole/whole hour/our ill/i'll its/it's knew/new knight/night know/no/now knows/nose later/latter
    lead/led lets/let's loose/lose loosing/losing mail/male meat/meet of/off one/won pair/pear
    passed/past peace/piece plain/plane principal/principle quiet/quite read/red right/write
    road/rode role/roll sail/sale scene/seen sea/see shes/she's some/sum son/sun stair/stare
    steal/steel tail/tale than/then their/there/they're though/thought/through threw/through
    to/too/two waist/waste wait/weight wear/where/were/we're weak/week weather/whether
    whats/what's which/witch who's/whose wont/won't wood/would your/you're
"""


@functools.cache
def often_confused() -> dict[str, list[str]]:
    """Return, for some words, the others that are often meant when they are written."""
    others = defaultdict(list)
    for group in _CONFUSED.split():
        for word, other in itertools.permutations(group.split("/"), 2):
            others[word].append(other)
    return dict(others)


def _columns(name: str, count: int) -> list[list[str]]:
    text = gzip.decompress((DATA / name).read_bytes()).decode()
    cells = text.replace("\n", "\t").replace(WRITTEN_EDGE, EDGE).split("\t")[:-1]
    return [cells[column::count] for column in range(count)]


def english_words() -> dict[str, int]:
    """Return 80,000 lower-case English words with their counts in books, commonest first."""
    words, counts = _columns(_BOOKS, 2)
    return dict(zip(words, map(int, counts), strict=True))


def english_dictionary() -> dict[str, float]:
    """Return `english_words` with the British spellings, contractions and others that it lacks."""
    dictionary: dict[str, float] = {}
    for name in (_BOOKS, "words_en_extra.tsv.gz"):
        words, counts = _columns(name, 2)
        dictionary.update(zip(words, map(float, counts), strict=True))
    return dictionary


@functools.cache
def rare_words() -> frozenset[str]:
    """Return words, variant spellings and terms of computing that are right, but not suggested."""
    return _SHORTHAND.union(*_columns("words_en_rare.txt.gz", 1))


def is_offensive(word: str) -> bool:
    """Tell whether a folded word is one that nobody wants put into their text for them."""
    return bool(_OFFENSIVE.search(word))


@functools.cache
def english_rules() -> RuleValues:
    """Return the costs of the edits that writers of English make."""
    intended, typed, costs = _columns("errors_en.tsv.gz", 3)
    fragments = np.array([intended, typed], f"U{FRAGMENT}").T.copy()
    return RuleValues(fragments, np.array(costs, np.float64))


def looks_english(counts: Mapping[str, float]) -> bool:
    """Tell whether most of a dictionary's commonest words are English."""
    # Ties go by a checksum, so that a list with no counts gives a fair and repeatable sample.
    least = min(heapq.nlargest(_SAMPLE, counts.values()), default=0)
    sample = heapq.nlargest(
        _SAMPLE,
        (word for word, count in counts.items() if count >= least),
        key=lambda word: (counts[word], crc32(code_points(word).data)),
    )
    known = english_dictionary()
    return sum(fold(word) in known for word in sample) > _ENGLISH_SHARE * len(sample)
