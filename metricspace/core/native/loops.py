"""The loops that answer queries. They call every algorithm by address, so they compile once."""

from __future__ import annotations

import numpy as np

from metricspace.core.native.blocks import has_block_form, measure_block
from metricspace.core.native.collector import begin, collect_block, finish
from metricspace.core.native.host import Probe, ask_host
from metricspace.core.native.jit import call_with_words, compiled, prefetch, view
from metricspace.core.native.layout import (
    FAILED,
    RUNNING,
    SEARCH,
    SEGMENT_WIDTH,
    SIZE,
    START,
    WORD_COUNT,
    WORDS,
)
from metricspace.core.native.measure import aim, locate_query, release
from metricspace.core.native.objects import locate_row, word_at
from metricspace.core.native.probe import confirm_gaps, offer, offer_all

_AHEAD = 6
# A kernel is too quick for each of its distances to be checked against the declared geometry.
_QUERIES_A_WATCH = 64
# A scan's table of queries by items has this many distances, but no fewer or more rows than these.
_TABLE_SIZE, _FEWEST_ROWS, _MOST_ROWS = 1 << 16, 32, 256
_LONGEST_ROW = 1 << 15


@compiled(inline=True)
def _begin_watch(probe: Probe) -> None:
    probe.watching = probe.on_measure != 0 or probe.answered % _QUERIES_A_WATCH == 0
    probe.answered += 1
    if probe.watching:
        probe.countdown = 0
        to_landmarks = view(probe.to_landmarks, probe.landmark_count, np.float64)
        for column in range(probe.landmark_count):
            to_landmarks[column] = np.nan


@compiled(inline=True)
def _read_request(probe: Probe, number: int) -> None:
    probe.own = word_at(probe.own_slots, number) if probe.own_slots else -1
    probe.floor = probe.own if probe.later_only else 0
    probe.filtered = probe.own_slots | probe.removed | probe.mask | probe.verdicts | probe.stopped
    if probe.max_distances:
        probe.max_distance = view(probe.max_distances, number + 1, np.float64)[number]


@compiled
def answer(probe: Probe, number: int) -> int:
    """Search for one query; return how many neighbors are waiting in the workspace."""
    context = aim(probe, number)
    _read_request(probe, number)
    if probe.max_calls:
        probe.call_limit, probe.countdown = probe.calls + probe.max_calls, 0
    if probe.watched:
        _begin_watch(probe)
    begin(probe, probe.max_distance)

    for index in range(0 if probe.scan else probe.segment_count):
        probe.segment = probe.segments + 8 * SEGMENT_WIDTH * index
        segment = view(probe.segment, SEGMENT_WIDTH, np.int64)
        probe.base, probe.segment_size = segment[START], segment[SIZE]
        if probe.base + probe.segment_size <= probe.floor or probe.stopped:
            continue
        if segment[SEARCH]:
            call_with_words(segment[SEARCH], segment[WORDS:], segment[WORD_COUNT])
        else:
            ask_host(probe, probe.on_search, index, 0.0)

    # Then what no algorithm covers: the newest items, or the few that a filter keeps.
    probe.base, probe.segment_size = 0, probe.size
    if probe.scan:
        for place in range(probe.scan_count):
            offer(probe, word_at(probe.scan, place))
    elif probe.indexed < probe.size:
        offer_all(probe, probe.indexed, probe.size)
    release(probe, context)
    return finish(probe)


@compiled(allocates=False)
def answer_alone(probe: Probe, row: int) -> int:
    """`answer` a lone query. `row` is the ``id`` of its packed row, or 0 if it has none."""
    if row:
        probe.query_values, probe.query_width = locate_row(row)
        probe.query_offsets = 0
    probe.calls = 0
    return answer(probe, np.int64(0))


@compiled(inline=True)
def _rows_of_a_table(probe: Probe, queries: int) -> int:
    """Return how many queries to measure against all the items at once, or 0 to search for each."""
    searches = probe.indexed | probe.later_only | probe.max_calls | probe.known
    filters = probe.removed | probe.mask | probe.verdicts | probe.scan
    if searches | filters or probe.size > _LONGEST_ROW or not has_block_form(probe):
        return 0
    return min(max(_TABLE_SIZE // probe.size, _FEWEST_ROWS), _MOST_ROWS, queries)


@compiled(inline=True)
def _answer_from(probe: Probe, number: int, row: np.ndarray, has_gaps: bool) -> int:
    """`answer` a query from its row of a table."""
    _read_request(probe, number)
    begin(probe, probe.max_distance)
    if probe.own >= 0:
        row[probe.own] = np.nan
    probe.calls += len(row) - (probe.own >= 0)
    collect_block(probe, 0, row)
    if has_gaps and not probe.stopped:
        _answer_the_rest(probe, number, row)
    return finish(probe)


@compiled
def _answer_the_rest(probe: Probe, number: int, row: np.ndarray) -> None:
    context = aim(probe, number)
    confirm_gaps(probe, 0, row)
    release(probe, context)


@compiled(inline=True)
def _copy_found(probe: Probe, distances: np.ndarray, ids: np.ndarray, start: int) -> None:
    found_distances = view(probe.found_distances, probe.found, np.float64)
    found_ids = view(probe.found_slots, probe.found, np.int64)
    for place in range(probe.found):
        target = np.uint64(start + place)
        distances[target], ids[target] = found_distances[place], found_ids[place]


@compiled
def answer_many(
    probe: Probe,
    first: int,
    order: np.ndarray,
    width: int,
    distances: np.ndarray,
    ids: np.ndarray,
    counts: np.ndarray,
    calls: np.ndarray,
    exact: np.ndarray,
) -> tuple[int, int]:
    """Answer the queries ``first + order``, noting each one's count and calls by its number.

    An answer that was cut short is marked in `exact`. With a `width`, each answer goes to its own
    row of `distances` and `ids`. Without, answers are laid end to end until one does not fit, and
    that one stays in the workspace. Returns how many queries and neighbors were copied out.
    """
    table = np.empty(_rows_of_a_table(probe, len(order)) * probe.size)
    return _answer_each(probe, first, order, width, (distances, ids, counts, calls, exact), table)


@compiled(allocates=False)
def _answer_each(
    probe: Probe, first: int, order: np.ndarray, width: int, out: tuple, table: np.ndarray
) -> tuple[int, int]:
    distances, ids, counts, calls, exact = out
    used, place, size, has_gaps = 0, len(table), probe.size, False
    limit = np.inf if probe.max_distances else probe.max_distance
    address = np.int64(table.ctypes.data)
    probe.last_number = first + order[-1] if len(order) else 0
    for done in range(len(order)):
        probe.position = order[done]
        number, before = first + probe.position, probe.calls
        if len(table):  # Then no algorithm has changed the order.
            if place == len(table):
                some = range(number, number + min(len(table) // size, len(order) - done))
                probe.stopped, place = RUNNING, 0
                has_gaps = measure_block(probe, some, range(size), limit, address, 8 * size)
            row = view(address + 8 * place, size, np.float64)
            counts[number] = _answer_from(probe, number, row, has_gaps)
            place += size
        else:
            # The order scatters the reads and writes, so fetch those of a later query now.
            ahead = first + order[min(done + _AHEAD, len(order) - 1)]
            query = locate_query(probe, ahead)[0]
            prefetch(query)
            prefetch(query + 16)
            prefetch(counts.ctypes.data + 8 * ahead)
            prefetch(calls.ctypes.data + 8 * ahead)
            for at in range(ahead * width, ahead * width + min(2 * width - 1, 32), 8):
                prefetch(distances.ctypes.data + 8 * at)
                prefetch(ids.ctypes.data + 8 * at)
            counts[number] = answer(probe, number)
        calls[number] = probe.calls - before
        if probe.stopped:
            if probe.stopped == FAILED:
                return done, used
            exact[number] = False
        if width:
            _copy_found(probe, distances, ids, number * width)
        elif used + probe.found <= len(ids):
            _copy_found(probe, distances, ids, used)
            used += probe.found
        else:
            return done, used
    return len(order), used


@compiled
def scatter(
    numbers: np.ndarray, offsets: np.ndarray, values: np.ndarray, target: np.ndarray
) -> None:
    """Move answers that were laid end to end, for the queries `numbers`, to their own rows."""
    used = np.uint64(0)
    for number in numbers:
        for place in range(offsets[number], offsets[number + 1]):
            target[np.uint64(place)] = values[used]
            used += np.uint64(1)
