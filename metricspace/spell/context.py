"""How likely a word is after the two before it.

A model is a chain. It starts from the word's chance in the dictionary, and each n-gram that ends
in the word, from the shortest on, turns that chance into ``added + rest * chance``: `added` is
what the n-gram itself earns, and `rest` is the share that its first words leave to everything
else. The English model is applied first, and then one made from the user's own text.

Words are known by a 64-bit *key*, so any string has one. A table holds, for each n-gram, most of
its own key and then those two numbers, each as a byte of cost.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence

import attrs
import numpy as np

from metricspace.kernels import compiled, prefetch
from metricspace.spell.english import DATA
from metricspace.spell.letters import EDGE
from metricspace.views import code_points

#: The word that stands for both ends of a sentence, and one for a place with nothing to go on.
BOUNDARY, BLANK = "", " "
NO_TABLE = np.zeros(0, np.uint64)

_STEP = 0.25
_SHARES = np.exp(-_STEP * np.arange(256))
_EDGE = ord(EDGE)
_MIXER, _PAIRER = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xC2B2AE3D27D4EB4F)
_ONE, _BYTE, _HALF = np.uint64(1), np.uint64(8), np.uint64(32)
_COST, _COSTS = np.uint64(0xFF), np.uint64(0xFFFF)
_AHEAD = 16
_BATCH = 1 << 20

# The dictionary's share in a word's chance, beside each model's own count of it.
_DICTIONARY_SHARE = 0.5
# No word is so sure of what follows it, in another kind of text, as it was in the model's.
_LEAST_REST = 0.1
# Taken off each count in the user's text, to leave room for what it did not show.
_DISCOUNT = 0.75
# The user's own counts of words weigh half after this many words.
_HALF_TRUST = 20_000


@compiled(inline=True, allocates=False)
def _joined(first: np.uint64, second: np.uint64) -> np.uint64:
    mixed = first * _PAIRER + second
    return (mixed ^ (mixed >> _HALF)) * _MIXER


@compiled(inline=True, allocates=False)
def key_of(letters: np.ndarray) -> np.uint64:
    key = _MIXER
    for letter in letters:
        key = _joined(key, np.uint64(letter))
    return _joined(key, _PAIRER)


@compiled(allocates=False)
def _fill_keys(codes: np.ndarray, keys: np.ndarray) -> None:
    start = count = 0
    for stop in range(len(codes)):
        if codes[stop] == _EDGE:
            keys[count] = key_of(codes[start:stop])
            start, count = stop + 1, count + 1


def keys_of(words: Sequence[str]) -> np.ndarray:
    keys = np.empty(len(words), np.uint64)
    _fill_keys(code_points(EDGE.join([*words, ""])), keys)
    return keys


@compiled(allocates=False)
def _extend(firsts: np.ndarray, seconds: np.ndarray) -> None:
    for at in range(len(firsts)):
        firsts[at] = _joined(firsts[at], seconds[at])


def _longer(firsts: np.ndarray, seconds: np.ndarray) -> np.ndarray:
    """Return the keys of n-grams, given those of their first words and of their last."""
    keys = firsts.copy()
    _extend(keys, seconds)
    return keys


@compiled(inline=True, allocates=False)
def _home(table: np.ndarray, key: np.uint64) -> np.uint64:
    """Return the first slot to try. Slot 0 holds the share left to the chain's start."""
    return _ONE + (((key >> _HALF) * np.uint64(len(table) - 1)) >> _HALF)


@compiled(inline=True, allocates=False)
def _find(table: np.ndarray, key: np.uint64) -> np.uint64:
    slot = _home(table, key)
    while table[slot] and (table[slot] ^ key) > _COSTS:
        slot = slot + _ONE if slot + _ONE < len(table) else _ONE
    return slot


@compiled(allocates=False)
def _enter(table: np.ndarray, keys: np.ndarray, added: np.ndarray, rests: np.ndarray) -> None:
    for at in range(len(keys)):
        prefetch(table.ctypes.data + 8 * _home(table, keys[min(at + _AHEAD, len(keys) - 1)]))
        rest = np.uint64(rests[at] if at < len(rests) else 0)
        table[_find(table, keys[at])] = keys[at] & ~_COSTS | np.uint64(added[at]) << _BYTE | rest


def _table(keys: np.ndarray, added: np.ndarray, rests: np.ndarray, rest: float) -> np.ndarray:
    """Hash n-grams with their costs. The longest come last, and need no `rests`."""
    table = np.zeros(len(keys) * 5 // 3 + 3, np.uint64)
    table[0] = _as_costs(np.array(rest))
    _enter(table, keys, added, rests)
    return table


def _as_costs(shares: np.ndarray) -> np.ndarray:
    return np.clip(np.round(-np.log(np.maximum(shares, 1e-99)) / _STEP), 0, 255).astype(np.uint8)


@compiled(inline=True, allocates=False)
def _step(
    table: np.ndarray, history: np.uint64, word: np.uint64, chance: float
) -> tuple[float, bool]:
    """Apply the n-gram of `history` and `word`. Also tell whether `history` is known."""
    known = table[_find(table, history)]
    if not known:
        return chance, False
    found = table[_find(table, _joined(history, word))]
    added = _SHARES[found >> _BYTE & _COST] if found else 0.0
    return (1 - _LEAST_REST) * (
        added + _SHARES[known & _COST] * chance
    ) + _LEAST_REST * chance, True


@compiled(inline=True, allocates=False)
def _applied(
    table: np.ndarray, first: np.uint64, second: np.uint64, word: np.uint64, chance: float
) -> float:
    if not len(table):
        return chance
    rest, found = _SHARES[table[0] & _COST], table[_find(table, word)]
    chance = rest * chance + ((1 - rest) * _SHARES[found >> _BYTE & _COST] if found else 0.0)
    chance, goes_on = _step(table, second, word, chance)
    return _step(table, _joined(first, second), word, chance)[0] if goes_on else chance


@compiled(allocates=False)
def surprise(
    english: np.ndarray,
    own: np.ndarray,
    first: np.uint64,
    second: np.uint64,
    word: np.uint64,
    chance: float,
) -> float:
    """Return the cost of `word`, whose `chance` the dictionary gives, after two others."""
    chance = _applied(english, first, second, word, chance)
    return -np.log(_applied(own, first, second, word, chance))


def _whole_numbers(planes: np.ndarray) -> np.ndarray:
    """Put together numbers that were stored a byte at a time."""
    return planes[0] | planes[1].astype(np.int32) << 8 | planes[2].astype(np.int32) << 16


@compiled(allocates=False)
def _fill_tree(keys: np.ndarray, words: int, children: np.ndarray, gaps: np.ndarray) -> None:
    """Given the keys of the `words`, fill in those of their children and grandchildren."""
    count = 0
    for parent in range(len(children)):
        word = 0
        for _ in range(children[parent]):
            word += gaps[count]
            keys[words + count] = _joined(keys[parent], keys[word])
            count += 1


@functools.cache
def english_context() -> np.ndarray:
    """Return the table of the embedded model, which scripts/make_context_model.py wrote."""
    with np.load(DATA / "context_en.npz") as file:
        words, added = file["words"].tobytes().decode().split(EDGE), file["added"]
        keys = np.resize(keys_of(words), len(added))
        _fill_tree(keys, len(words), _whole_numbers(file["children"]), _whole_numbers(file["gaps"]))
        return _table(keys, added, file["rests"], _DICTIONARY_SHARE)


@attrs.frozen(eq=False, slots=False)
class OwnContext:
    """What a user's text showed: how often each three of its `words` came in a row."""

    words: tuple[str, ...] = ()
    triples: np.ndarray = attrs.Factory(lambda: np.zeros((0, 3), np.uint32))
    counts: np.ndarray = attrs.Factory(lambda: np.zeros(0))

    @classmethod
    def of(cls, passages: Iterable[Sequence[str]]) -> OwnContext:
        """Count some sequences of folded words, each of which starts with two blanks."""
        context = cls()
        words: list[str] = []
        for passage in passages:
            words += passage
            if len(words) > max(len(context.counts), _BATCH):
                context, words = context.merged(cls._uncounted(words)), []
        return context.merged(cls._uncounted(words))

    @classmethod
    def _uncounted(cls, words: list[str]) -> OwnContext:
        numbers: dict[str, int] = {}
        line = np.array([numbers.setdefault(word, len(numbers)) for word in words], np.uint32)
        triples = np.column_stack([line[:-2], line[1:-1], line[2:]])
        triples = triples[triples[:, 2] != numbers.get(BLANK)]
        return cls(tuple(numbers), triples, np.ones(len(triples)))

    def merged(self, other: OwnContext) -> OwnContext:
        numbers = {word: number for number, word in enumerate(self.words)}
        renumbered = [numbers.setdefault(word, len(numbers)) for word in other.words]
        rows = np.concatenate([self.triples, np.array(renumbered, np.uint32)[other.triples]])
        if not len(rows):
            return self
        order = np.lexsort(rows.T)
        rows, counts = rows[order], np.concatenate([self.counts, other.counts])[order]
        starts = np.flatnonzero(np.r_[True, (rows[1:] != rows[:-1]).any(axis=1)])
        return OwnContext(tuple(numbers), rows[starts], np.add.reduceat(counts, starts))

    @functools.cached_property
    def table(self) -> np.ndarray:
        if not len(self.counts):
            return NO_TABLE
        blank = keys_of([BLANK])[0]
        first, second, word = keys_of(self.words)[self.triples.T]
        total = self.counts.sum()
        ones, places = np.unique(word, return_inverse=True)
        added = [(ones, np.bincount(places, self.counts) / total)]
        rests = []
        for history, is_usable in (
            (second, second != blank),
            (_longer(first, second), (first != blank) & (second != blank)),
        ):
            history, counts = history[is_usable], self.counts[is_usable]
            grams, samples, places = np.unique(_longer(history, word[is_usable]), True, True)
            counts = np.bincount(places, counts)
            histories, places = np.unique(history[samples], return_inverse=True)
            totals = np.bincount(places, counts)
            added.append((grams, (counts - _DISCOUNT) / totals[places]))
            rests.append((histories, _DISCOUNT * np.bincount(places) / totals))

        keys = np.unique(np.concatenate([keys for keys, _ in added + rests]))
        columns = np.zeros(len(keys)), np.ones(len(keys))
        for column, parts in zip(columns, (added, rests), strict=True):
            for some, shares in parts:
                column[np.searchsorted(keys, some)] = shares
        trust = (1 - _DICTIONARY_SHARE) * total / (total + _HALF_TRUST)
        return _table(
            keys, _as_costs(columns[0]), _as_costs(columns[1]), min(1 - trust, _SHARES[1])
        )
