"""The likeliest entries that begin with about what was typed."""

from __future__ import annotations

import numpy as np

from metricspace.kernels import compiled
from metricspace.spell.channel import channel_cost
from metricspace.spell.language import Language
from metricspace.spell.letters import EDGE, unaccented
from metricspace.views import code_points

# The index gives the commonest of the nearest entries, and this many more than are wanted.
_SPARE = 27
# The fewest letters in which one edit is looked for, and two if that finds nothing.
_ONE_EDIT, _TWO_EDITS = 3, 5
# Most prefixes are typed right, and their mistakes are more often slips than the model expects.
_ANY_EDIT, _CHANNEL_SHARE = 4.0, 0.5
_EDGE = ord(EDGE)


@compiled
def _rank(
    typed: np.ndarray,
    ids: np.ndarray,
    edits: np.ndarray,
    places: int,
    entries: np.ndarray,
    codes: np.ndarray,
    scale: float,
    rules: np.ndarray,
    surcharge: float,
    costs: np.ndarray,
) -> None:
    """Write the cost of each entry, or infinity if it is surely not among the best `places`."""
    grid, beginning = (
        np.empty((len(typed) + 3, len(typed) + 1)),
        np.empty(len(typed) + 2, np.uint32),
    )
    best = np.full(min(places, len(ids)), np.inf)
    for at in range(len(ids)):
        entry, most, worst = entries[ids[at]], int(edits[at]), best.argmax()
        least = scale - np.log(entry.count) + _ANY_EDIT * most
        channel = limit = (best[worst] - least) / _CHANNEL_SHARE + 1e-9
        shortest, longest = (
            max(len(typed) - most, 2),
            min(len(typed) + most, entry.stop - entry.start),
        )
        for size in range(shortest, longest + 1 if limit >= 0 else 0):
            for place in range(size - 1):
                beginning[place] = codes[entry.start + place]
            beginning[size - 1] = _EDGE
            channel = min(
                channel, channel_cost(beginning[:size], typed, channel, rules, surcharge, grid)
            )
        costs[at] = least + _CHANNEL_SHARE * channel if channel < limit else np.inf
        best[worst] = min(best[worst], costs[at])


def completions(language: Language, prefix: str, places: int) -> list[tuple[float, str, int]]:
    """Return the best completions of a folded prefix, as (cost, folded entry, edits)."""
    (index, numbers), dictionary = language.prefixes, language.dictionary
    bare = unaccented(prefix)
    near = index.nearest(bare, places + _SPARE, max_distance=int(len(bare) >= _ONE_EDIT))
    if not len(near) and len(bare) >= _TWO_EDITS:
        near = index.nearest(bare, places + _SPARE, max_distance=2)
    if not len(near):
        return []
    ids, costs = numbers[near.ids], np.empty(len(near))
    _rank(
        code_points(EDGE + prefix + EDGE), ids, near.distances, places, *dictionary.arrays[1:],
        dictionary.scale, *language.model.settings[:2], costs,
    )  # fmt: skip
    words = map(dictionary.words.__getitem__, ids.tolist())
    return sorted(zip(costs.tolist(), words, map(int, near.distances.tolist()), strict=True))[
        :places
    ]
