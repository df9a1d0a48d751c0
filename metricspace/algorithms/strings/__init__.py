"""Bit-sliced filters for strings and token sequences.

Both hold one bit an item in each *plane*, so that one instruction works on a *block* of 512 items.
Both find, for every item of a promising length, a number of symbols that it can have in common with
the query at most. The metric's rule turns that into a lower bound, and the lowest bounds are
offered first. They need no triangle inequality.

`Trie` serves the distances to the beginnings of items.
"""

from metricspace.algorithms.strings.subsequences import Subsequences
from metricspace.algorithms.strings.trie import Trie
from metricspace.algorithms.strings.words import Words

__all__ = ["Subsequences", "Trie", "Words"]
