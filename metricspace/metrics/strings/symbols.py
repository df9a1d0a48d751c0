"""Packs strings and token sequences as rows of uint32 *symbols*.

A character, a byte, or a token that is one character is its code point. Other tokens are numbered
from beyond Unicode as they are first stored, so unequal tokens never share a symbol.
"""

from __future__ import annotations

import array
import sys
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

import metricspace as ms
from metricspace.metrics.strings.pattern import NEVER_STORED
from metricspace.views import code_points

_FIRST_TOKEN = sys.maxunicode + 1
_SYMBOL = np.dtype(np.uint32)


class Alphabet:
    """The symbols of one index."""

    def __init__(self) -> None:
        self._tokens: dict[Any, int] = {}

    def symbol(self, token: Any, learn: bool) -> int:
        """Return a token's symbol; with `learn`, give a new token one of its own."""
        if isinstance(token, str) and len(token) == 1:
            return ord(token)
        symbol = self._tokens.get(token)
        if symbol is not None:
            return symbol
        if token != token:
            raise ValueError("it is not equal to itself")
        if not learn:
            # A query's symbols are compared with stored ones only, so all others can share one.
            return NEVER_STORED
        return self._tokens.setdefault(token, _FIRST_TOKEN + len(self._tokens))

    def pack(self, items: Any, learn: bool) -> ms.Ragged:
        """Return a row for each item, or raise `BadItem`."""
        try:
            text = "".join(items)
        except TypeError:
            return self._pack_sequences(items, learn)
        lengths = np.fromiter(map(len, items), np.int64, len(items))
        return ms.Ragged.from_lengths(code_points(text), lengths)

    def _pack_sequences(self, items: Iterable[Any], learn: bool) -> ms.Ragged:
        symbols, ends = array.array("I"), [0]
        for position, item in enumerate(items):
            for token in _tokens(item, position):
                try:
                    symbols.append(self.symbol(token, learn))
                except (TypeError, ValueError) as error:
                    problem = f"holds a token that cannot be compared ({error})"
                    raise ms.BadItem(position, problem, ms.InvalidTypeError) from None
            ends.append(len(symbols))
        return ms.Ragged(np.array(symbols, _SYMBOL), np.array(ends, np.int64))


def _tokens(item: Any, position: int) -> Sequence[Any]:
    if isinstance(item, (bytes, bytearray)):
        return item.decode("latin-1")
    if isinstance(item, ms.Row) and item.columns:
        problem = "is a row of a table; pass its column of strings, or pick that with key="
    elif isinstance(item, np.ndarray) and item.ndim == 1:
        return item.tolist()
    elif isinstance(item, Sequence):
        return item
    else:
        problem = "is not a string or a sequence of tokens"
    raise ms.BadItem(position, problem, ms.InvalidTypeError)
