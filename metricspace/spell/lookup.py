"""A hash table of a dictionary's words, for compiled code that must try many strings.

A word's hash is a polynomial of its unaccented letters, so that of a longer or an edited string
follows from it in one step. The table is one array: slots that hold part of a hash above an id,
then a Bloom filter, which turns most absent strings away with one read.
"""

from __future__ import annotations

import numpy as np

from metricspace.kernels import compiled
from metricspace.spell.channel import base_letter

#: The hash of no letters, and the power of the base that the first letter is multiplied by.
NOTHING, BASE = np.uint64(0), np.uint64(0x9E3779B97F4A7C15)
_INVERSE = np.uint64(pow(int(BASE), -1, 1 << 64))

_ONE, _HALF, _LOW = np.uint64(1), np.uint64(32), np.uint64(0xFFFFFFFF)
_CHECK, _BIT = np.uint64(24), np.uint64(63)
_REMOVED = _LOW


def blank_table(words: int) -> np.ndarray:
    """Return a table with room for at least this many words."""
    return np.zeros(9 * (words // 3 + 1), np.uint64)


def has_room(table: np.ndarray, words: int) -> bool:
    return 9 * words < 5 * len(table)


@compiled(inline=True, allocates=False)
def extended(hashed: np.uint64, power: np.uint64, letter: int) -> tuple[np.uint64, np.uint64]:
    """Return the hash of a string with one more letter, and the power for the next."""
    return hashed + power * np.uint64(base_letter(letter)), power * BASE


@compiled(inline=True, allocates=False)
def hash_of(letters: np.ndarray) -> np.uint64:
    hashed, power = NOTHING, BASE
    for letter in letters:
        hashed, power = extended(hashed, power, letter)
    return hashed


@compiled(inline=True, allocates=False)
def _place(table: np.ndarray, hashed: np.uint64) -> tuple[np.uint64, np.uint64]:
    """Return the number of slots, and the first one to try."""
    slots = np.uint64(len(table) // 9 * 8)
    return slots, ((hashed >> _HALF) * slots) >> _HALF


@compiled(inline=True, allocates=False)
def _filter(table: np.ndarray, hashed: np.uint64) -> tuple[np.uint64, np.uint64]:
    """Return where a hash's word of the filter is, and its two bits there."""
    slots, slot = _place(table, hashed)
    one, other = (hashed >> _HALF) & _BIT, (hashed >> np.uint64(38)) & _BIT
    return slots + (slot >> np.uint64(3)), _ONE << one | _ONE << other


@compiled(allocates=False)
def enter(
    table: np.ndarray, entries: np.ndarray, codes: np.ndarray, ids: np.ndarray, present: bool
) -> None:
    """Put some words in the table, or take them out."""
    for id in ids:
        hashed = hash_of(codes[entries[id].start + 1 : entries[id].stop - 1])
        slots, slot = _place(table, hashed)
        value = (hashed << _CHECK) & ~_LOW | np.uint64(id + 1)
        while table[slot] and table[slot] != value:
            slot = slot + _ONE if slot + _ONE < slots else NOTHING
        table[slot] = value if present else _REMOVED
        word, bits = _filter(table, hashed)
        table[word] |= bits


@compiled(allocates=False)
def _probe(table: np.ndarray, size: int, hashed: np.uint64, ids: np.ndarray, count: int) -> int:
    slots, slot = _place(table, hashed)
    while table[slot]:
        value = table[slot]
        id = np.int64(value & _LOW) - 1
        if (value ^ (hashed << _CHECK)) <= _LOW and id < size and count < len(ids):
            is_new = True
            for earlier in range(count):
                is_new &= ids[earlier] != id
            ids[count] = id
            count += is_new
        slot = slot + _ONE if slot + _ONE < slots else NOTHING
    return count


@compiled(inline=True, allocates=False)
def matches(table: np.ndarray, size: int, hashed: np.uint64, ids: np.ndarray, count: int) -> int:
    """Append to the `count` in `ids` those below `size` that have this hash; return the total."""
    word, bits = _filter(table, hashed)
    if table[word] & bits == bits:
        return _probe(table, size, hashed, ids, count)
    return count


@compiled(inline=True, allocates=False)
def differences(codes: np.ndarray, start: int, stop: int, letters: np.ndarray) -> int:
    """Count the accents in which a word, with its edge marks, and `letters` differ.

    Returns -1 if they differ in more than that.
    """
    if stop - start - 2 != len(letters):
        return -1
    count = 0
    for place in range(len(letters)):
        if base_letter(codes[start + 1 + place]) != base_letter(letters[place]):
            return -1
        count += codes[start + 1 + place] != letters[place]
    return count


@compiled(allocates=False)
def alike(table: np.ndarray, size: int, letters: np.ndarray, ids: np.ndarray) -> int:
    """Find the words that are `letters` but for accents; return how many are in `ids`."""
    return matches(table, size, hash_of(letters), ids, np.int64(0))


@compiled(allocates=False)
def one_slip_away(
    table: np.ndarray, size: int, alphabet: np.ndarray, letters: np.ndarray, ids: np.ndarray
) -> int:
    """Add to `alike` the words with one letter more, fewer or different, or two swapped."""
    whole = hash_of(letters)
    count = matches(table, size, whole, ids, np.int64(0))
    head, power = NOTHING, BASE
    for place in range(len(letters) + 1):
        moved = head + (whole - head) * BASE
        for letter in alphabet:
            count = matches(table, size, moved + power * np.uint64(letter), ids, count)
        if place == len(letters):
            break
        through, next_power = extended(head, power, letters[place])
        tail = whole - through
        count = matches(table, size, head + tail * _INVERSE, ids, count)
        for letter in alphabet:
            count = matches(table, size, head + tail + power * np.uint64(letter), ids, count)
        if place + 1 < len(letters):
            one, other = base_letter(letters[place]), base_letter(letters[place + 1])
            change = (np.uint64(other) - np.uint64(one)) * (power - next_power)
            count = matches(table, size, whole + change, ids, count)
        head, power = through, next_power
    return count
