"""The tables of ``fieldwise``.

The distinct *values* of all the fields are numbered together. Each field has a run of numbers whose
length is a multiple of `LANES`: its present values, one number for "missing", and then padding.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from metricspace.kernels import compiled, view
from metricspace.views.records import row_address, row_length

LANES = 16
SKETCH_WORDS = 4

UNBOUNDED, LABELS, SEQUENCES, POINTS, TERMS, SETS = range(6)
"""The kinds of field, by how their distances are bounded."""

KIND, ITEMSIZE, FIRST, MISSING, STOP, IGNORED, BLANKS_DIFFER, FIRST_KEY, STOP_KEY, EFFORT = range(
    10
)
"""The columns of `Tables.facts`. The effort of bounding all its values is counted in candidates."""
WEIGHT, SHARE, PENALTY, CAP = range(4)
"""The columns of `Tables.terms`. The shares add up to 1, and the last two include the weight."""

_SCATTER = np.uint64(0x9E3779B97F4A7C15)


class Tables(NamedTuple):
    facts: np.ndarray
    terms: np.ndarray
    seed: np.ndarray
    hashes: np.ndarray
    """Of each value's row. They rise within a field's present values."""
    values: np.ndarray
    """Items × fields: which value each holds."""
    starts: np.ndarray
    members: np.ndarray
    """``members[starts[v]:starts[v + 1]]`` are the items that hold the value v."""
    sample: np.ndarray
    """Fields × some items drawn at random: which value each holds."""
    sparse: np.ndarray
    """The items that lack two or more fields of those that are then ignored."""
    rules: np.ndarray
    """For each field, the numbers by which its kind of bound is computed."""
    features: np.ndarray
    """For each field of sequences, the bit that stands for each occurrence of each symbol."""
    sketches: np.ndarray
    """Values × `SKETCH_WORDS`: what a bound needs to know of each."""
    sketch_columns: np.ndarray
    """The same, transposed and flat."""
    keys: np.ndarray
    key_starts: np.ndarray
    holders: np.ndarray
    holder_weights: np.ndarray
    """For bags, end to end: the `terms`, `starts`, `ids` and `weights` that ``terms`` builds."""
    lead: np.ndarray
    """The field of terms by which a near match is looked up, if there is one."""
    lead_scale: np.ndarray
    """Its term is at least this times 1 less the cosine."""
    lead_sketches: np.ndarray


@compiled(inline=True)
def field_words(record: np.ndarray, field: int, itemsize: int) -> np.ndarray:
    count = (row_length(record[field]) * itemsize + 7) >> 3
    return view(row_address(record, field), count, np.uint64)


@compiled(inline=True, allocates=False)
def hash_of(record: np.ndarray, field: int, itemsize: int, seed: int) -> np.int64:
    state = np.uint64(seed + row_length(record[field])) * _SCATTER
    for word in field_words(record, field, itemsize):
        state = (state ^ word) * _SCATTER
        state ^= state >> np.uint64(29)
    return np.int64(state)


@compiled(inline=True, allocates=False)
def find(rising: np.ndarray, start: int, stop: int, wanted: int) -> int:
    """Return where a number is between `start` and `stop`, or -1."""
    count = stop - start
    while count > 1:
        half = count >> 1
        start += half * (rising[np.uint64(start + half)] <= wanted)
        count -= half
    return start if count and rising[start] == wanted else -1
