"""The compiled ranking of a misspelling's candidates.

A candidate's cost is the channel's, plus its rarity, plus a few cues that concern the word as a
whole and so are beyond the channel's rules: whether it starts with the same letter, has the same
letters in any order, and sounds the same.
"""

from __future__ import annotations

import string
from typing import Any

import numpy as np

from metricspace.kernels import compiled, popcount, prefetch, stack
from metricspace.spell.channel import base_letter, channel_cost
from metricspace.spell.lookup import alike, differences, one_slip_away

#: A dictionary word: where its code points lie, edge marks included, its count and its traits.
ENTRY = np.dtype(
    [
        ("start", np.uint32),
        ("stop", np.uint32),
        ("count", np.float64),
        ("letters", np.uint64),
        ("initial", np.uint16),
        ("sound", np.uint16),
        ("sounds", np.uint32),
    ]
)

#: Below 1, because a rare word is more often misspelled than a common one.
RARITY_WEIGHT = 0.72

# The cues' weights come from a logistic regression on English misspellings.
_OTHER_INITIAL = 1.9
_PER_LETTER = 0.25
_OTHER_SOUND = 1.0
_PER_SOUND = 0.4
_PER_EDIT = -0.6  # Someone who makes one mistake in a word is likely to make another.

# Guesses at the cost of an edit and of a whole misspelling. They affect only the speed.
_USUAL_EDIT = 3.0
_USUAL_LIMIT = 8.0

# With more places than this to fill, tracking the worst of them costs more than it saves.
_MOST_TRACKED = 64

#: Room for the words that are one slip from another.
MOST_SLIPS = 192
_MOST_ALIKE = 16

# How English consonants sound: the letters, what the next two must be if it matters, and the
# sound, where "c" is that of "ship" or "chip". The first row that fits applies.
_SOUND_RULES = (
    ("p", "h", "", "f"),
    ("cst", "i", "aou", "c"),
    ("t", "c", "h", "c"),
    ("t", "u", "r", "c"),
    ("cs", "h", "", "c"),
    ("c", "eiy", "", "s"),
    ("d", "g", "", "j"),
    ("g", "eiy", "", "j"),
    ("g", "hn", "", ""),
    ("k", "n", "", ""),
    ("cq", "", "", "k"),
    ("z", "", "", "s"),
    ("aehiouwy", "", "", ""),
)
_ALPHABET = " " + string.ascii_lowercase


def _sound_table() -> np.ndarray:
    """Return the sound of a letter before two others, by place in the alphabet; 0 is silence."""
    table = np.empty((len(_ALPHABET),) * 3, np.uint8)
    table[:] = np.arange(len(_ALPHABET))[:, None, None]
    for *letters, sound in reversed(_SOUND_RULES):
        places = [list(map(_ALPHABET.index, choices or _ALPHABET)) for choices in letters]
        table[np.ix_(*places)] = _ALPHABET.index(sound)
    return table


_SOUNDS = _sound_table()
_BEFORE_A = ord("a") - 1
_K, _S, _X, _Z = map(_ALPHABET.index, "ksxz")


@compiled(inline=True)
def _place(letter: int) -> int:
    return letter - _BEFORE_A if _BEFORE_A < letter <= _BEFORE_A + _Z else 0


@compiled(allocates=False)
def traits_of(word: np.ndarray) -> tuple[np.uint16, np.uint64, np.uint16, np.uint32]:
    """Return the initial, the letters seen once and twice, a hash of the sounds, and their set."""
    letters = sound = sounds = previous = 0
    for at in range(1, len(word) - 1):
        place = _place(base_letter(word[at]))
        letters |= (letters & (1 << place)) << 32 | 1 << place
        heard = _SOUNDS[place, _place(word[at + 1]), _place(word[min(at + 2, len(word) - 1)])]
        for part in (_K, _S) if heard == _X else (int(heard), int(heard)):
            if part and part != previous:
                sound = (sound * 31 + part) & 0xFFFF
                sounds |= 1 << part
            previous = part
    initial = base_letter(word[1])
    return np.uint16(initial), np.uint64(letters), np.uint16(sound), np.uint32(sounds)


@compiled(allocates=False)
def fill_traits(entries: np.ndarray, codes: np.ndarray) -> None:
    """Work out the traits of entries whose `start` and `stop` are set."""
    for entry in entries:
        traits = traits_of(codes[entry.start : entry.stop])
        entry.initial, entry.letters, entry.sound, entry.sounds = traits


@compiled(inline=True, allocates=False)
def cues(entry: Any, traits: tuple[Any, ...], edits: float) -> float:
    """Return the cost of the cues for a word that is `edits` from one with these `traits`."""
    initial, letters, sound, sounds = traits
    return (
        _OTHER_INITIAL * (entry.initial != initial)
        + _PER_LETTER * popcount(entry.letters ^ letters)
        + _OTHER_SOUND * (entry.sound != sound)
        + _PER_SOUND * popcount(np.uint64(entry.sounds ^ sounds))
        + _PER_EDIT * edits
    )


@compiled(allocates=False)
def _id_of(table: np.ndarray, entries: np.ndarray, codes: np.ndarray, letters: np.ndarray) -> int:
    ids = stack(_MOST_ALIKE, np.int64)
    for id in ids[: alike(table, len(entries), letters, ids)]:
        if differences(codes, entries[id].start, entries[id].stop, letters) == 0:
            return id
    return -1


@compiled
def shortlist(
    typed: np.ndarray,
    ids: np.ndarray,
    edits: np.ndarray,
    places: int,
    allowance: float,
    ceiling: float,
    table: np.ndarray,
    entries: np.ndarray,
    codes: np.ndarray,
    scale: float,
    rules: np.ndarray,
    surcharge: float,
    cue_weight: float,
    missing_space: float,
    rows: np.ndarray,
) -> int:
    """Write rows of (cost, id, second id or -1), and return how many.

    They hold at least the cheapest `places` of the words `ids`, with their ties, and every way to
    cut `typed` into two words. A word that is `edits` away is left out if it costs more than
    `ceiling`, or if it changes over a third of the letters at a channel cost above `allowance`.
    `scale` is the log of the dictionary's total count.
    """
    traits = traits_of(typed)
    for id in ids:
        prefetch(entries.ctypes.data + entries.itemsize * id)
    head_starts = np.empty(len(ids))
    favorite, favorite_cost, longest = 0, np.inf, 0
    for at in range(len(ids)):
        entry = entries[ids[at]]
        prefetch(codes.ctypes.data + codes.itemsize * entry.start)
        rarity = scale - np.log(entry.count)
        head_starts[at] = cue_weight * cues(entry, traits, edits[at]) + RARITY_WEIGHT * rarity
        longest = max(longest, int(np.int64(entry.stop - entry.start)))
        guess = head_starts[at] + _USUAL_EDIT * edits[at]
        if guess < favorite_cost:
            favorite, favorite_cost = at, guess

    grid = np.empty((longest + 1, len(typed) + 1))
    best = stack(_MOST_TRACKED, np.float64)
    for place in range(min(places, _MOST_TRACKED)):
        best[place] = ceiling
    worst = count = 0
    for turn in range(len(ids)):
        # The favorite goes first, because a low cost cuts short the work on all the others.
        at = favorite if turn == 0 else turn - (turn <= favorite)
        limit = best[worst] - head_starts[at] + 1e-9
        if 3 * edits[at] > len(typed) - 2:
            limit = min(limit, allowance)
        if limit < 0:
            continue
        entry = entries[ids[at]]
        word = codes[entry.start : entry.stop]
        tried = min(limit, _USUAL_LIMIT) if turn == 0 else limit
        channel = channel_cost(word, typed, tried, rules, surcharge, grid)
        if tried < min(channel, limit):
            channel = channel_cost(word, typed, limit, rules, surcharge, grid)
        if channel <= limit:
            rows[count, 0], rows[count, 1], rows[count, 2] = head_starts[at] + channel, ids[at], -1
            count += 1
            if places <= _MOST_TRACKED:
                best[worst] = min(best[worst], head_starts[at] + channel)
                for place in range(places):
                    if best[place] > best[worst]:
                        worst = place

    for cut in range(2, len(typed) - 1):
        first = _id_of(table, entries, codes, typed[1:cut])
        second = _id_of(table, entries, codes, typed[cut:-1]) if first >= 0 else -1
        if second >= 0:
            rarity = 2 * scale - np.log(entries[first].count) - np.log(entries[second].count)
            rows[count, 0], rows[count, 1], rows[count, 2] = missing_space + rarity, first, second
            count += 1
    return count


@compiled
def best_slip(
    typed: np.ndarray,
    ceiling: float,
    alphabet: np.ndarray,
    table: np.ndarray,
    entries: np.ndarray,
    codes: np.ndarray,
    scale: float,
    rules: np.ndarray,
    surcharge: float,
    cue_weight: float,
    missing_space: float,
) -> int:
    """Return the word one slip away that costs least; -1 if none is alone and below `ceiling`."""
    ids, edits = stack(MOST_SLIPS, np.int64), stack(MOST_SLIPS, np.float64)
    count = one_slip_away(table, len(entries), alphabet, typed[1:-1], ids)
    for at in range(count):
        edits[at] = slip_edits(codes[entries[ids[at]].start : entries[ids[at]].stop], typed)
    rows = np.empty((count + len(typed), 3))
    count = shortlist(
        typed, ids[:count], edits[:count], np.int64(1), np.inf, ceiling, table, entries, codes,
        scale, rules, surcharge, cue_weight, missing_space, rows,
    )  # fmt: skip
    best = -1
    for row in range(count):
        if rows[row, 0] <= ceiling:
            is_alone = rows[row, 0] < ceiling and rows[row, 2] < 0
            best, ceiling = int(rows[row, 1]) if is_alone else -1, rows[row, 0]
    return best


@compiled(inline=True, allocates=False)
def slip_edits(word: np.ndarray, typed: np.ndarray) -> int:
    """Return the Levenshtein distance, without accents, of two words at most one slip apart."""
    if len(word) != len(typed):
        return 1
    edits = 0
    for place in range(len(word)):
        edits += base_letter(word[place]) != base_letter(typed[place])
    return edits
