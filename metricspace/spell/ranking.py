"""The compiled ranking of a misspelling's candidates.

A candidate's cost is the channel's, plus its rarity, plus a few cues that concern the word as a
whole and so are beyond the channel's rules: whether it starts with the same letter, has the same
letters in any order, and sounds the same.
"""

from __future__ import annotations

import string

import numpy as np

from metricspace.kernels import compiled, popcount, prefetch
from metricspace.spell.channel import base_letter, channel_cost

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
def _traits(word: np.ndarray) -> tuple[np.uint16, np.uint64, np.uint16, np.uint32]:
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
        traits = _traits(codes[entry.start : entry.stop])
        entry.initial, entry.letters, entry.sound, entry.sounds = traits


@compiled
def shortlist(
    typed: np.ndarray,
    ids: np.ndarray,
    edits: np.ndarray,
    places: int,
    allowance: float,
    entries: np.ndarray,
    codes: np.ndarray,
    rules: np.ndarray,
    surcharge: float,
    cue_weight: float,
) -> list[tuple[float, int]]:
    """Return (cost, id) for at least the cheapest `places` candidates and their ties.

    The candidates are `ids`, each `edits` away from `typed`. One that changes over a third of
    the letters is left out if its channel cost is above `allowance`. Costs leave out the
    dictionary's total count, which is common to all.
    """
    initial, letters, sound, sounds = _traits(typed)
    for id in ids:
        prefetch(entries.ctypes.data + entries.itemsize * id)
    head_starts = np.empty(len(ids))
    favorite, favorite_cost, longest = 0, np.inf, 0
    for at in range(len(ids)):
        entry = entries[ids[at]]
        prefetch(codes.ctypes.data + codes.itemsize * entry.start)
        cues = (
            _OTHER_INITIAL * (entry.initial != initial)
            + _PER_LETTER * popcount(entry.letters ^ letters)
            + _OTHER_SOUND * (entry.sound != sound)
            + _PER_SOUND * popcount(np.uint64(entry.sounds ^ sounds))
            + _PER_EDIT * edits[at]
        )
        head_starts[at] = cue_weight * cues - RARITY_WEIGHT * np.log(entry.count)
        longest = max(longest, int(np.int64(entry.stop - entry.start)))
        guess = head_starts[at] + _USUAL_EDIT * edits[at]
        if guess < favorite_cost:
            favorite, favorite_cost = at, guess

    grid = np.empty((longest + 1, len(typed) + 1))
    best = np.full(min(places, _MOST_TRACKED), np.inf)
    worst = 0
    found = []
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
            found.append((head_starts[at] + channel, ids[at]))
            if places <= _MOST_TRACKED:
                best[worst] = min(best[worst], head_starts[at] + channel)
                for place in range(places):
                    if best[place] > best[worst]:
                        worst = place
    return found
