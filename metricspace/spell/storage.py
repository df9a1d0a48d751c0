"""A speller on disk: its index's own file, with all that it knows attached."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

import metricspace as ms
from metricspace.spell.channel import FRAGMENT
from metricspace.spell.context import OwnContext
from metricspace.spell.dictionary import Dictionary
from metricspace.spell.hunspell import Lexicon
from metricspace.spell.language import Language
from metricspace.spell.letters import EDGE, unaccented
from metricspace.spell.model import ErrorModel, RuleValues
from metricspace.spell.wordlist import checked_counts
from metricspace.views import code_points

# The second format may also have a context of the user's own, and a Hunspell dictionary.
_VERSIONS = (1, 2)


def save(path: str | os.PathLike[str], language: Language) -> None:
    dictionary, model, context = language.dictionary, language.model, language.context
    counts = dictionary.counts()
    attachments = {
        "speller": _VERSIONS[-1],
        "words": _packed(counts),
        "counts": np.array(list(counts.values()), np.float64),
    }
    for name, rules in (("base", model.base), ("tallies", model.tallies)):
        attachments[f"{name}_fragments"] = rules.fragments.view(np.uint32).ravel()
        attachments[f"{name}_values"] = rules.values
    if context.words:
        attachments["context_words"] = _packed(context.words)
        attachments["context_triples"] = context.triples.ravel()
        attachments["context_counts"] = context.counts
    if lexicon := dictionary.lexicon:
        attachments["aff"] = np.frombuffer(lexicon.aff, np.uint8)
        attachments["dic"] = np.frombuffer(lexicon.dic, np.uint8)
        attachments["ruled_words"] = _packed(lexicon.rulings)
        attachments["rulings"] = np.array(list(lexicon.rulings.values()), np.uint8)
    if len(counts) < len(dictionary.words):
        dictionary = Dictionary(counts)  # So that a word's place in the file is its id.
    dictionary.index.save(path, attachments=attachments)


def load(path: str | os.PathLike[str]) -> Language:
    index = ms.load(path)
    parts, name = index.attachments, os.fspath(path)
    version = parts.get("speller")
    if not isinstance(version, int):
        raise ms.StorageError(
            f"{name} holds an index, not a speller; open it with metricspace.load"
        )
    if version not in _VERSIONS:
        raise ms.StorageError(f"{name} holds a speller of format {version}; upgrade metricspace")
    try:
        model = ErrorModel(_rules(parts, "base"), _rules(parts, "tallies"))
        return Language(_dictionary(parts, index), model, _context(parts))
    except ValueError as error:
        raise ms.StorageError(f"{name} holds a damaged speller: {error}") from error


def _packed(words: Iterable[str]) -> np.ndarray:
    return code_points(EDGE.join([*words, ""]))


def _words(parts: Mapping[str, Any], name: str) -> list[str]:
    text = _array(parts, name, np.uint32).tobytes().decode("utf-32-le", "surrogatepass")
    return text.split(EDGE)[:-1]


def _dictionary(parts: Mapping[str, Any], index: ms.Index[str]) -> Dictionary:
    pairs = zip(_words(parts, "words"), _array(parts, "counts", np.float64).tolist(), strict=True)
    dictionary = Dictionary(checked_counts(dict(pairs)), index, _lexicon(parts))
    # The ranking looks up, unchecked, each id that the index returns.
    words = list(map(unaccented, dictionary.words))
    if index.metric.name != "levenshtein" or index.next_id != len(words) or list(index) != words:
        raise ValueError("its index is not one of its words")
    return dictionary


def _lexicon(parts: Mapping[str, Any]) -> Lexicon | None:
    if "aff" not in parts:
        return None
    aff, dic, rulings = (_array(parts, name, np.uint8) for name in ("aff", "dic", "rulings"))
    ruled = zip(_words(parts, "ruled_words"), map(bool, rulings), strict=True)
    return Lexicon(aff.tobytes(), dic.tobytes(), dict(ruled))


def _context(parts: Mapping[str, Any]) -> OwnContext:
    if "context_words" not in parts:
        return OwnContext()
    words, counts = _words(parts, "context_words"), _array(parts, "context_counts", np.float64)
    triples = _array(parts, "context_triples", np.uint32).reshape(len(counts), 3)
    if (triples >= len(words)).any() or not ((counts >= 1) & (counts < 1e18)).all():
        raise ValueError("its context cannot be read")
    return OwnContext(tuple(words), triples, counts)


def _rules(parts: Mapping[str, Any], name: str) -> RuleValues:
    codes = _array(parts, f"{name}_fragments", np.uint32)
    values = _array(parts, f"{name}_values", np.float64)
    in_range = (codes <= 0x10FFFF).all() and ((values >= 0) & (values < 1e18)).all()
    if len(codes) != 2 * FRAGMENT * len(values) or not in_range:
        raise ValueError(f"its error model's {name} cannot be read")
    return RuleValues(codes.view(f"U{FRAGMENT}").reshape(-1, 2), values)


def _array(parts: Mapping[str, Any], name: str, dtype: type) -> np.ndarray:
    array = parts.get(name)
    if not isinstance(array, np.ndarray) or array.dtype != dtype or array.ndim != 1:
        raise ValueError(f"it has no array of {name}")
    return array.copy()
