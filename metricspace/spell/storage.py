"""A speller on disk: its index's own file, with the words and the error model attached."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

import numpy as np

import metricspace as ms
from metricspace.spell.channel import FRAGMENT
from metricspace.spell.dictionary import Dictionary
from metricspace.spell.letters import EDGE, code_points, unaccented
from metricspace.spell.model import ErrorModel, RuleValues
from metricspace.spell.wordlist import checked_counts

_VERSION = 1


def save(path: str | os.PathLike[str], dictionary: Dictionary, model: ErrorModel) -> None:
    counts = dictionary.counts()
    if len(counts) < len(dictionary.words):
        dictionary = Dictionary(dict(counts))  # So that a word's place in the file is its id.
    attachments = {
        "speller": _VERSION,
        "words": code_points("".join(word + EDGE for word in counts)),
        "counts": np.array(list(counts.values()), np.float64),
    }
    for name, rules in (("base", model.base), ("tallies", model.tallies)):
        attachments[f"{name}_fragments"] = rules.fragments.view(np.uint32).ravel()
        attachments[f"{name}_values"] = rules.values
    dictionary.index.save(path, attachments=attachments)


def load(path: str | os.PathLike[str]) -> tuple[Dictionary, ErrorModel]:
    index = ms.load(path)
    parts, name = index.attachments, os.fspath(path)
    version = parts.get("speller")
    if not isinstance(version, int):
        raise ms.StorageError(
            f"{name} holds an index, not a speller; open it with metricspace.load"
        )
    if version != _VERSION:
        raise ms.StorageError(f"{name} holds a speller of format {version}; upgrade metricspace")
    try:
        model = ErrorModel(_rules(parts, "base"), _rules(parts, "tallies"))
        return _dictionary(parts, index), model
    except ValueError as error:
        raise ms.StorageError(f"{name} holds a damaged speller: {error}") from error


def _dictionary(parts: Mapping[str, Any], index: ms.Index[str]) -> Dictionary:
    text = _array(parts, "words", np.uint32).tobytes().decode("utf-32-le", "surrogatepass")
    pairs = zip(text.split(EDGE)[:-1], _array(parts, "counts", np.float64).tolist(), strict=True)
    dictionary = Dictionary(checked_counts(dict(pairs)), index)
    # The ranking looks up, unchecked, each id that the index returns.
    words = list(map(unaccented, dictionary.words))
    if index.metric.name != "levenshtein" or index.next_id != len(words) or list(index) != words:
        raise ValueError("its index is not one of its words")
    return dictionary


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
