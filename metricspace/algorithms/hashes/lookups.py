"""Finds near items by the values of their fields, in steps.

With ``m`` fields, step ``t`` looks in table ``t % m`` at every value that differs from the query's
in exactly ``t // m`` bits. An item that steps 0 to ``t`` have all missed differs from the query by
more than ``t`` bits in the fields together.
"""

from __future__ import annotations

import numpy as np

from metricspace import costs
from metricspace.algorithms.hashes.tables import Tables, value_of
from metricspace.kernels import compiled, prefetch, stack, trailing_zeros
from metricspace.probe import Probe, excludes, expect, later_query_row, offer

_AT_ONCE = 32
"""How many look-ups wait for memory together."""
_QUERIES_A_FETCH = 2
_WORDS_A_LOOKUP = costs.JUMP / (8 * costs.BYTE)


@compiled(inline=True, allocates=False)
def scan_cost(tables: Tables) -> float:
    """Return the time of a scan, in look-ups. Measuring a candidate counts as one too."""
    return tables.blocks.size / _WORDS_A_LOOKUP


@compiled(inline=True, allocates=False)
def steps_cost(tables: Tables, first: int, last: int, enough: float) -> float:
    """Count the look-ups and usual candidates of some steps, until they are more than `enough`."""
    total, count = 0.0, len(tables.fields)
    for step in range(first, last + 1):
        bits, ways = tables.fields[step % count, 2], 1.0
        for flipped in range(step // count):
            ways *= (bits - flipped) / (flipped + 1)
        total += ways * (1 + tables.ids.shape[1] / (1 << bits))
        if total > enough:
            break
    return total


@compiled(inline=True, allocates=False)
def _next_flips(flips: int) -> int:
    """Return the next larger number that has as many bits set; after 0, one too large for any."""
    carried = flips + (flips & -flips)
    return carried | (flips ^ carried) >> (trailing_zeros(flips) + 2) if flips else 1 << 62


@compiled(inline=True, allocates=False)
def take_step(tables: Tables, probe: Probe, query: np.ndarray, step: int, budget: float) -> float:
    """Offer one step's items. Returns what is left of `budget`, which is negative if it gave up."""
    flipped, field = divmod(step, len(tables.fields))
    (word, shift, bits), starts, ids = tables.fields[field], tables.starts[field], tables.ids[field]
    own, flips = value_of(query[word], shift, bits), (1 << flipped) - 1
    values, bound = stack(_AT_ONCE, np.int64), step / tables.divisor[0]
    while flips < 1 << bits:
        count = 0
        while count < _AT_ONCE and flips < 1 << bits:
            values[count] = own ^ flips
            prefetch(starts.ctypes.data + 4 * values[count])
            count, flips = count + 1, _next_flips(flips)
        for value in values[:count]:
            prefetch(ids.ctypes.data + 4 * np.int64(starts[value]))
            budget -= 1 + np.int64(starts[value + 1]) - np.int64(starts[value])
        if budget < 0:
            break
        for value in values[:count]:
            for id in ids[starts[value] : starts[value + 1]]:
                expect(probe, id)
        for value in values[:count]:
            for id in ids[starts[value] : starts[value + 1]]:
                # An item nearer than `bound` was offered in an earlier step.
                if excludes(probe, bound, id):
                    break
                offer(probe, id)
    return budget


@compiled(inline=True, allocates=False)
def fetch_first_steps(tables: Tables, probe: Probe, query: np.ndarray, last: int) -> None:
    """Start fetching what the steps that flip no bit will read, so that their waits overlap.

    Each of the three reads needs the one before, so in a batch they are made for three queries.
    """
    far = later_query_row(probe, 3 * _QUERIES_A_FETCH, np.int64)
    middle = later_query_row(probe, 2 * _QUERIES_A_FETCH, np.int64) if len(far) else query
    near = later_query_row(probe, _QUERIES_A_FETCH, np.int64) if len(far) else query
    fields = tables.fields[: last + 1]
    for field, (word, shift, bits) in enumerate(fields):
        if len(far):
            prefetch(tables.starts[field].ctypes.data + 4 * value_of(far[word], shift, bits))
        start = tables.starts[field, value_of(middle[word], shift, bits)]
        prefetch(tables.ids[field].ctypes.data + 4 * np.int64(start))
    for field, (word, shift, bits) in enumerate(fields):
        value, starts = value_of(near[word], shift, bits), tables.starts[field]
        for id in tables.ids[field, starts[value] : starts[value + 1]][:_AT_ONCE]:
            expect(probe, id)
