"""Spelling correction over a Levenshtein index of a dictionary."""

from metricspace.spell.english import english_words
from metricspace.spell.speller import Finding, Speller
from metricspace.spell.suggestions import Suggestion

__all__ = ["Finding", "Speller", "Suggestion", "english_words"]
