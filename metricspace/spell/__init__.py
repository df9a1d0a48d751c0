"""Spelling correction over a Levenshtein index of a dictionary."""

from metricspace.spell.english import english_words

__all__ = ["english_words"]
