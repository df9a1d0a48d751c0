"""The tables of `Hashes`, and how they are built."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

import metricspace as ms
from metricspace.algorithms.alignment import aligned_zeros
from metricspace.kernels import compiled
from metricspace.views import Overlap

BLOCK = 32
"""How many items a scan compares at once."""
MOST_FIELDS = 16


class Tables(NamedTuple):
    divisor: np.ndarray
    """What the number of differing bits is divided by."""
    fields: np.ndarray
    """Each one's word, its lowest bit, and how many bits it has. The widest is first."""
    starts: np.ndarray
    """For each field and value, where its items begin in `ids`."""
    ids: np.ndarray
    """For each field, the items in order of its value, and then of id."""
    blocks: np.ndarray
    """For each block of items and each word, that word of each item."""


@compiled(inline=True, allocates=False)
def value_of(word: int, shift: int, bits: int) -> int:
    return (word >> shift) & ((1 << bits) - 1)


@compiled(inline=True, allocates=False)
def most_bits(tables: Tables, radius: float) -> int:
    """Return a number of differing bits beyond which every item is outside `radius`."""
    # The quarter covers the rounding of the product.
    return int(min(radius * tables.divisor[0] + 0.25, 64.0 * tables.blocks.shape[1]))


@compiled(allocates=False)
def _sort_by_field(tables: Tables, field: int) -> None:
    (word, shift, bits), starts, ids = tables.fields[field], tables.starts[field], tables.ids[field]
    for id in range(len(ids)):
        starts[np.uint64(value_of(tables.blocks[id // BLOCK, word, id % BLOCK], shift, bits))] += 1
    for value in range(1, len(starts)):
        starts[value] += starts[value - 1]
    for id in range(len(ids) - 1, -1, -1):
        own = np.uint64(value_of(tables.blocks[id // BLOCK, word, id % BLOCK], shift, bits))
        starts[own] -= 1
        ids[starts[own]] = id


def _fields(rows: np.ndarray) -> np.ndarray:
    """Cut the bits that vary into fields with about as many values as there are items."""
    fields, wanted = [], max(len(rows).bit_length() - 1, 1)
    some = rows[:: len(rows) // 256 + 1, :MOST_FIELDS].view(np.uint64)
    for word, varying in enumerate(np.bitwise_or.reduce(some ^ some[0]).tolist()):
        low = max((varying & -varying).bit_length() - 1, 0)
        span = max(varying.bit_length() - low, 1)
        count = max(round(span / wanted), 1)
        bits = min(span // count, wanted + 1)
        fields += [(word, low + bits * number, bits) for number in range(count)]
    widest = sorted(fields, key=lambda field: -field[2])[:MOST_FIELDS]
    return np.array([field for field in widest if 2 * field[2] >= widest[0][2]])


def build(space: ms.Space) -> Tables:
    rows, divisor = space.rows, Overlap.of(space).divisor(space.tolerance)
    (size, width), (whole, rest) = rows.shape, divmod(len(rows), BLOCK)
    blocks = aligned_zeros((whole + bool(rest), width, BLOCK), np.int64)
    blocks[:whole] = rows[: size - rest].reshape(whole, BLOCK, width).transpose(0, 2, 1)
    blocks[whole:, :, :rest] = rows[size - rest :].T
    fields = _fields(rows)
    starts = np.zeros((len(fields), (1 << fields[0, 2]) + 1), np.uint32)
    ids = np.empty((len(fields), size), np.uint32)
    tables = Tables(divisor.max(keepdims=True), fields, starts, ids, blocks)
    space.in_parallel(lambda field: _sort_by_field(tables, field), len(fields))
    return tables
