"""Bits that come packed: as hex strings, bytes, whole numbers, or rows of words.

Every form spells one number, most significant part first, so ``"00ff"``, ``b"\\x00\\xff"``, 255 and
the bytes ``[0, 255]`` are the same hash. Its row is that number in 64-bit words.
"""

from __future__ import annotations

import numbers
import re
from typing import Any

import numpy as np

import metricspace as ms
from metricspace.metrics.sets.overlap import Bits

_BYTES = (bytes, bytearray, memoryview)
_HEX = re.compile(r"(0[xX])?([0-9a-fA-F]+)")
_DIGITS = re.compile("[0-9a-fA-F]+")
_WORD = np.dtype(">i8")
# Control characters, and what stands in for bytes that are not UTF-8.
_NOT_TEXT = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f\ufffd]")
_WORD_SIZES = (8, 16, 32, 64)
_PACKED_HINT = "for hashes and other packed bits, use ms.get_metric({!r}, packed=True)"
_FIXED_BYTES_HINT = "; a NumPy array of dtype S drops trailing zero bytes, so view it as dtype V"


def refuse_whole_numbers(name: str, items: Any) -> None:
    if _is_whole(items[0]):
        problem = f"is a whole number, not a set or a row; {_PACKED_HINT.format(name)}"
        raise ms.BadItem(0, problem, ms.InvalidTypeError)


def doubt_about_bytes(name: str, items: Any) -> ms.BadItem | None:
    """Name the first item that is bytes but no text, and so most likely a hash."""
    for position, item in enumerate(items if isinstance(items[0], _BYTES) else ()):
        if isinstance(item, _BYTES) and _NOT_TEXT.search(bytes(item).decode(errors="replace")):
            hint = f"{_PACKED_HINT.format(name)}, or packed=False to compare whole bytes"
            return ms.BadItem(position, f"is bytes that are not text; {hint}", ms.InvalidTypeError)
    return None


def _is_whole(value: Any) -> bool:
    return isinstance(value, numbers.Integral) and not isinstance(value, bool)


def _only_value(item: Any) -> Any:
    """Return the text or bytes in a row of one cell, or else the item itself."""
    is_cell = isinstance(item, np.ndarray) and item.shape == (1,) and item.dtype.kind in "OUT"
    return item[0] if is_cell else item


def _as_number(item: Any, position: int) -> tuple[int, int | None] | None:
    """Return an item's value and, if it is written at a fixed length, its bits; None for a row."""
    if isinstance(item, str):
        if not (match := _HEX.fullmatch(item)):
            raise ms.BadItem(position, "is not a string of hexadecimal digits")
        # Python's hex() drops leading zeros.
        return int(match[2], 16), None if match[1] else 4 * len(item)
    if isinstance(item, (*_BYTES, np.void)):
        octets = item.tobytes() if isinstance(item, np.void) else bytes(item)
        return int.from_bytes(octets), 8 * len(octets)
    return (int(item), None) if _is_whole(item) else None


def _as_words(item: Any, position: int) -> list[int]:
    is_row = isinstance(item, (list, tuple)) or (isinstance(item, np.ndarray) and item.ndim == 1)
    words = item.tolist() if isinstance(item, np.ndarray) else item
    if is_row and words and all(map(_is_whole, words)):
        return list(map(int, words))
    problem = "is not packed bits: hex digits, bytes, a whole number, or a row of whole numbers"
    if is_row and words and isinstance(words[0], (bool, np.bool_)):
        problem = "is a row of booleans, which is not packed; leave out packed=True"
    raise ms.BadItem(position, problem, ms.InvalidTypeError)


def bits_of(items: Any) -> int:
    """Return how many bits these items have. Whole numbers get a multiple of 64 that holds all."""
    first = _only_value(items[0])
    if isinstance(first, (np.ndarray, np.integer)) and first.dtype.kind in "iu" and first.size:
        return 8 * first.nbytes
    if (number := _as_number(first, 0)) is None:
        return 8 * len(_as_words(first, 0))
    if number[1] == 0:
        raise ms.BadItem(0, "has no bits")
    if number[1] is not None:
        return number[1]
    if set(map(type, items)) == {int}:
        largest = max(max(items), -2 * min(items) - 1)
    else:
        found = (_as_number(_only_value(item), place) for place, item in enumerate(items))
        largest = max(max(number[0], -2 * number[0] - 1) for number in found if number)
    return 64 * max(-(-largest.bit_length() // 64), 1)


def _unsigned(value: int, bits: int, position: int) -> int:
    """Read a negative value in two's complement, as databases hand hashes back."""
    if not -(1 << bits - 1) <= value < 1 << bits:
        problem = f"has {value}, which does not fit in {bits} bits"
        raise ms.BadItem(position, f"{problem}; pass bits= to the metric if hashes are longer")
    return value & ((1 << bits) - 1)


class Packed(Bits):
    """Hashes and fingerprints of `width` bits, which are never unpacked."""

    def pack(self, items: Any) -> np.ndarray:
        table = self._in_bulk(items)
        if table is None:
            size = -(-self.width // 8)
            values = (self._value(item, position) for position, item in enumerate(items))
            joined = b"".join(value.to_bytes(size) for value in values)
            table = np.frombuffer(joined, np.uint8).reshape(len(items), size)
        if table.itemsize == 8:
            return np.ascontiguousarray(table, table.dtype.newbyteorder("=")).view(np.int64)
        if table.itemsize > 1:
            table = np.ascontiguousarray(table, table.dtype.newbyteorder(">")).view(np.uint8)
        octets = np.ascontiguousarray(table).view(np.uint8)
        if spare := -octets.shape[1] % 8:
            octets = np.hstack([np.zeros((len(octets), spare), np.uint8), octets])
        return octets.view(_WORD).astype(np.int64)

    def plain_row(self, query: Any) -> np.ndarray | None:
        if self.width % 64:
            return None
        kind, size = type(query), self.width // 8
        if kind is int and query >= 0 and query.bit_length() <= self.width:
            query = query.to_bytes(size)
        elif kind is str and len(query) == 2 * size and _DIGITS.fullmatch(query):
            query = bytes.fromhex(query)
        elif kind is np.uint64:
            query = int(query).to_bytes(8)
        elif kind is np.ndarray and query.dtype == np.uint8 and query.ndim == 1:
            query = query.tobytes()
        elif kind is not bytes:
            return None
        return np.frombuffer(query, _WORD).astype(np.int64) if len(query) == size else None

    def _in_bulk(self, items: Any) -> np.ndarray | None:
        """Return a table of words, if the items are of one plain form and all are valid."""
        if not isinstance(items, list):
            table = np.asarray(items) if isinstance(items, (np.ndarray, ms.Frame)) else np.zeros(0)
            fits = (
                table.dtype.kind in "iu" and table.ndim <= 2 and 8 * table[:1].nbytes == self.width
            )
            return table.reshape(len(table), -1) if fits else None
        kinds, size = set(map(type, items)), self.width / 8
        try:
            if kinds == {int} and size == 8:
                return np.array(items, np.uint64 if min(items) >= 0 else np.int64)[:, None]
            if kinds == {bytes} and set(map(len, items)) == {size}:
                return np.frombuffer(b"".join(items), np.uint8).reshape(len(items), int(size))
            if kinds == {str} and set(map(len, items)) == {2 * size}:
                octets = bytes.fromhex("".join(items))
                return np.frombuffer(octets, np.uint8).reshape(len(items), int(size))
        except (OverflowError, ValueError):
            pass  # Reading them one by one finds the item that is the cause.
        return None

    def _value(self, item: Any, position: int) -> int:
        if (number := _as_number(item := _only_value(item), position)) is not None:
            # Bytes cannot spell a length that is not a multiple of 8, nor digits one of 4.
            unit = 4 if isinstance(item, str) else 8
            if number[1] not in (None, -(-self.width // unit) * unit):
                hint = _FIXED_BYTES_HINT if isinstance(item, bytes) else ""
                raise ms.BadItem(position, f"has {number[1]} bits, not {self.width}{hint}")
            return _unsigned(number[0], self.width, position)
        words, value = _as_words(item, position), 0
        word_size = -(-self.width // (8 * len(words))) * 8
        is_narrower = isinstance(item, np.ndarray) and 8 * item.itemsize < word_size
        if word_size not in _WORD_SIZES or word_size * len(words) >= self.width + 8 or is_narrower:
            raise ms.BadItem(position, f"has {len(words)} words, which are not {self.width} bits")
        for word in words:
            value = value << word_size | _unsigned(word, word_size, position)
        return _unsigned(value, self.width, position)
