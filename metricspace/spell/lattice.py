"""The cheapest way to read some letters as words, wherever their spaces were typed.

A *reading* of the letters up to a place is a chain of words. Each place keeps its few cheapest
readings, and from there every word that the next letters spell, or nearly spell, makes a longer
one (a beam search).
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from metricspace.kernels import compiled, stack
from metricspace.spell.channel import MISSING_ACCENT, channel_cost
from metricspace.spell.context import key_of, surprise
from metricspace.spell.letters import EDGE
from metricspace.spell.lookup import BASE, NOTHING, differences, extended, matches, one_slip_away
from metricspace.spell.novelty import strangeness
from metricspace.spell.ranking import MOST_SLIPS, cues, slip_edits, traits_of


class Costs(NamedTuple):
    """What a reading pays, beside the surprise of its words."""

    extra_space: float
    missing_space: float
    #: Whoever has left out one space between some letters will leave out more.
    next_missing_space: float
    slip: float
    #: The error model knows prose, not haste, so these cap what it asks for a slip.
    wrong_letter: float
    missing_letter: float
    #: Added to a slip that gave another word.
    real_word: float
    #: A word that the dictionary lacks pays this, and a share of its strangeness.
    unlisted: float
    strangeness_share: float
    unlisted_chance: float
    #: Paid by a word of one or two letters, such as an initial, that was not typed apart.
    scrap: float


_EXTRA, _MISSING, _NEXT_MISSING, _SLIP, _WRONG_LETTER, _MISSING_LETTER = range(6)
_REAL, _UNLISTED, _STRANGE, _CHANCE, _SCRAP = range(6, len(Costs._fields))

#: The id of letters that are kept as they were typed.
AS_TYPED = -1

_READING = np.dtype(
    [
        ("cost", np.float64),
        ("key", np.uint64),
        ("key_before", np.uint64),
        ("id", np.int32),
        ("start", np.int32),
        ("rank_before", np.int64),
    ]
)
_WIDTH = 4
# A reading is dropped if it costs this much more than one of as many letters, or more.
_BEAM = 9.0
_LEAST_SHORT_WORD = 3e-4
# Each letter beyond these makes it likelier that an unknown run is several words.
_LONG_NAME = 11
_SHORTEST_MENDED, _LONGEST_MENDED = 3, 20
_SPACE, _EDGE = ord(" "), ord(EDGE)


@compiled(allocates=False)
def _go_on(
    readings: np.ndarray,
    english: np.ndarray,
    own: np.ndarray,
    start: int,
    stop: int,
    id: int,
    word: np.ndarray,
    chance: float,
    paid: float,
) -> None:
    """Add a word to each reading that ends at `start`."""
    key, ends = key_of(word), readings[stop]
    for rank in range(_WIDTH):
        before = readings[start, rank]
        worst = min(ends[_WIDTH - 1].cost, ends[0].cost + _BEAM)
        if before.cost + paid >= worst or before.cost > readings[start, 0].cost + _BEAM:
            return
        cost = before.cost + paid
        cost += surprise(english, own, before.key_before, before.key, key, chance)
        if cost < worst:
            place = _WIDTH - 1
            while place and ends[place - 1].cost > cost:
                ends[place] = ends[place - 1]
                place -= 1
            end = ends[place]
            end.cost, end.key, end.key_before = cost, key, before.key
            end.id, end.start, end.rank_before = id, start, rank


@compiled(inline=True, allocates=False)
def _spacing(spaces: np.ndarray, costs: np.ndarray, start: int, stop: int) -> float:
    """Return what it costs that the letters from `start` to `stop` are one word."""
    cost = 0.0
    for place in range(start + 1, stop):
        cost += costs[_EXTRA] * spaces[place]
    if not spaces[stop]:
        cost += costs[_MISSING] if spaces[start] else costs[_NEXT_MISSING]
    return cost


@compiled(inline=True)
def _with_edges(letters: np.ndarray, room: np.ndarray) -> np.ndarray:
    room[0] = room[len(letters) + 1] = _EDGE
    for place in range(len(letters)):
        room[place + 1] = letters[place]
    return room[: len(letters) + 2]


@compiled
def read(
    typed: np.ndarray,
    offers: np.ndarray,
    costs: np.ndarray,
    english: np.ndarray,
    own: np.ndarray,
    letter_model: np.ndarray,
    alphabet: np.ndarray,
    longest: int,
    table: np.ndarray,
    entries: np.ndarray,
    codes: np.ndarray,
    total: float,
    rules: np.ndarray,
    surcharge: float,
    cue_weight: float,
    suspect_start: int,
    suspect_stop: int,
    path: np.ndarray,
) -> int:
    """Write the best reading's words as rows of (start, stop, id, cost), last first; count them.

    `typed` has single spaces, and places do not count them. `offers` are further words, as rows of
    (start, stop, id, error). A slip is looked for in each run of letters, and in any letters
    between the two `suspect` places.
    """
    letters, spaces = np.empty(len(typed), np.uint32), np.zeros(len(typed) + 1, np.bool_)
    length = 0
    for letter in typed:
        spaces[length] |= letter == _SPACE
        letters[length] = letter
        length += letter != _SPACE
    spaces[0] = spaces[length] = True

    readings = np.zeros((length + 1, _WIDTH), _READING)
    for place in range(length + 1):
        for rank in range(_WIDTH):
            readings[place, rank].cost = np.inf if place or rank else 0.0
    ids, room = stack(MOST_SLIPS, np.int64), np.empty(length + 2, np.uint32)
    grid = np.empty((longest + 4, longest + 4))

    for start in range(length):
        reach, so_far = min(start + longest + 1, length), readings[start, 0].cost
        farther = np.inf
        for stop in range(start + 1, reach + 1):
            farther = min(farther, readings[stop, 0].cost)
        if so_far == np.inf or (so_far > farther + _BEAM / 2 and not spaces[start]):
            continue
        run_stop = start + 1
        while spaces[start] and not spaces[run_stop]:
            run_stop += 1

        hashed, power, is_listed = NOTHING, BASE, False
        for stop in range(start + 1, reach + 1):
            hashed, power = extended(hashed, power, letters[stop - 1])
            count = matches(table, len(entries), hashed, ids, np.int64(0))
            is_run = spaces[start] and stop == run_stop
            for id in ids[: count if is_run else 0]:
                entry = entries[id]
                is_listed |= differences(codes, entry.start, entry.stop, letters[start:stop]) == 0
            for id in ids[:count]:
                entry = entries[id]
                accents = differences(codes, entry.start, entry.stop, letters[start:stop])
                if accents >= 0:
                    paid = _spacing(spaces, costs, start, stop) + MISSING_ACCENT * accents
                    word, chance = codes[entry.start + 1 : entry.stop - 1], entry.count / total
                    if is_run and is_listed and accents:
                        paid += costs[_SLIP] + costs[_REAL]
                    elif not is_run and len(word) < 3 and chance < _LEAST_SHORT_WORD:
                        paid += costs[_SCRAP]
                    _go_on(readings, english, own, start, stop, id, word, chance, paid)

        if spaces[start] and not is_listed:
            run = letters[start:run_stop]
            strange = strangeness(letter_model, _with_edges(run, room))
            paid = costs[_UNLISTED] + costs[_STRANGE] * strange + max(len(run) - _LONG_NAME, 0)
            _go_on(
                readings,
                english,
                own,
                start,
                run_stop,
                np.int64(AS_TYPED),
                run,
                costs[_CHANCE],
                paid,
            )

        for offer in offers:
            if offer[0] == start:
                stop, id = int(offer[1]), int(offer[2])
                word, chance = letters[start:stop], costs[_CHANCE]
                if id != AS_TYPED:
                    word = codes[entries[id].start + 1 : entries[id].stop - 1]
                    chance = entries[id].count / total
                _go_on(readings, english, own, start, stop, id, word, chance, offer[3])

        for stop in range(start + 1, reach + 1):
            is_run = spaces[start] and stop == run_stop
            is_suspect = suspect_start <= start and stop <= suspect_stop
            if not (is_run or (is_suspect and _SHORTEST_MENDED <= stop - start <= _LONGEST_MENDED)):
                continue
            least = costs[_SLIP] + _spacing(spaces, costs, start, stop)
            if is_run and is_listed:
                least += costs[_REAL]
            count = one_slip_away(table, len(entries), alphabet, letters[start:stop], ids)
            slipped = _with_edges(letters[start:stop], room)
            traits = traits_of(slipped)
            for id in ids[:count]:
                entry = entries[id]
                chance, word = entry.count / total, codes[entry.start : entry.stop]
                # The words before may make this one far likelier than its count does.
                spare = readings[stop, 0].cost + _BEAM - so_far - least + np.log(chance)
                edits = slip_edits(word, slipped) if spare > 0 else 0
                if edits:
                    # A letter left out and a swap are likelier than any one wrong letter.
                    is_short = len(word) > len(slipped) or edits == 2
                    most = costs[_MISSING_LETTER] if is_short else costs[_WRONG_LETTER]
                    error = cue_weight * cues(entry, traits, edits)
                    error += channel_cost(word, slipped, most - error, rules, surcharge, grid)
                    paid = least + min(error, most)
                    _go_on(readings, english, own, start, stop, id, word[1:-1], chance, paid)

    stop, rank, count = length, 0, 0
    while stop:
        end = readings[stop, rank]
        cost = end.cost - readings[end.start, end.rank_before].cost
        path[count, 0], path[count, 1], path[count, 2], path[count, 3] = (
            end.start,
            stop,
            end.id,
            cost,
        )
        stop, rank, count = end.start, end.rank_before, count + 1
    return count
