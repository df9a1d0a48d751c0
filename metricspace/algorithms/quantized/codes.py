"""Codes for items and queries, and the bounds on distance that their products give.

An item is moved to a *grid*, as ``y``, and a query as ``w``. Items then rank by their *score*:
``|y|² - 2 w·y`` for a distance, and ``-2 w·y`` for an inner product. Each vector is rounded to
multiples of a step of its own, which leaves ``y = y' + r`` and ``w = w' + e``. By Cauchy-Schwarz,

    |w·y - w'·y'| = |e·y + w'·r| <= |e| |y| + |w'| |r|,

which for eight bits is about 1.5% of ``|w| |y|``, whatever the scale of either.

That is the worst case. If the grid is turned at random, what is lost in rounding points anywhere,
and the error is about normal, with a deviation of the bound over the root of the width (Gao and
Long, 2024). Approximate search allows for a few deviations only, and so can do with shorter codes.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

import metricspace as ms
from metricspace import lanes
from metricspace.algorithms.alignment import aligned_zeros
from metricspace.algorithms.copies import NO_COPIES, group_copies, has_many_copies
from metricspace.algorithms.quantized.products import PANEL, QUAD, panel_rows, word_count
from metricspace.kernels import compiled, wide_vectors
from metricspace.views.dense import DIRECTION_ERROR, Vectors, length_of, normalize

PRODUCTS, DIRECTIONS, OFFSET, SCALE, BITS, SHARE = range(6)
"""Places in `Grid.facts`."""
SQUARE, STEP, ERROR = range(3)
"""The rows of a panel's `terms`."""
CODE_STEP, CODE_LENGTH, CODE_ERROR, GAIN, SHIFT, DOUBT, LIKELY = range(7)
"""Places in a query's facts. The first three are doubled, as they are in a score."""
QUERY_FACTS = 7

_FLOAT32_ROUNDING = 2.0**-19
"""Of a length: covers the few float32 operations that make a bound."""
_FLOAT64_ROUNDING = 1e-10
_SHORTEST, _LONGEST = 1e-15, 1e15
"""Products of lengths in this range neither overflow nor underflow in float32."""
_UNDERFLOW = 1e-300
_TWO_BIT_STEP, _FOUR_BIT_STEP = 0.996, 0.335
"""The steps that lose least of normal values, in their deviations (Max, 1960)."""
_LIKELY_DEVIATIONS = 5.0
_SAMPLE_ROWS = 127
_CHUNK_VALUES = 1 << 16
_EACH_BYTE = 0x0101_0101


class Grid(NamedTuple):
    """The map from a row to ``gains * (row - center)``, and how that is rounded."""

    facts: np.ndarray
    """Whether the distance is minus a product. Whether rows stand for their directions. The
    center's length. Grid units in a unit of distance. The bits of an item's code. The share of the
    worst error that bounds allow for."""
    center: np.ndarray
    gains: np.ndarray
    signs: np.ndarray
    """For `_turn`; empty if the grid is not turned."""


class Codes(NamedTuple):
    panels: np.ndarray
    terms: np.ndarray
    """(panel, term, item), in float32: the square in its score, rounded down; its step; ``|r|``.
    The square at a spare place is NaN, which is within no bound."""
    lengths: np.ndarray
    """(panel, 2): the least and the greatest ``|y|``."""


class Tables(NamedTuple):
    """A `Grid`, which they can stand in for, the `Codes`, and the items at their places."""

    facts: np.ndarray
    center: np.ndarray
    gains: np.ndarray
    signs: np.ndarray
    panels: np.ndarray
    terms: np.ndarray
    lengths: np.ndarray
    ids: np.ndarray
    """The item at each place; or, if there are `copies`, its group of equal rows."""
    copies: np.ndarray


def plan_grid(view: Vectors, rows: np.ndarray, rng: np.random.Generator) -> Grid:
    """Center a sample of the rows, and give them a typical length of 1."""
    sample = view.points(rows[rng.choice(len(rows), min(_SAMPLE_ROWS, len(rows)), replace=False)])
    scales = np.ones(rows.shape[1]) if view.scales is None else view.scales

    def typical(points: np.ndarray) -> float:
        lengths = np.sort(_lengths(points * scales))
        return float(lengths[(len(lengths) + np.count_nonzero(lengths == 0) - 1) // 2])

    center = np.sort(sample, axis=0)[len(sample) // 2]
    length, centered = typical(sample), typical(sample - center)
    # A center that gains little would only blur the rows that are much shorter than it.
    center, length = (center, centered) if centered < 0.9 * length else (0 * center, length)
    scale = min(1 / max(length or 1.0, 1e-290), 1e300 / max(float(scales.max()), 1.0))
    return grid_of(view, center, scale)


def grid_of(
    view: Vectors, center: Any, scale: float, bits: int = 8, share: float = 1.0, signs: Any = ()
) -> Grid:
    gains = np.full(len(center), scale) if view.scales is None else scale * view.scales
    gains[gains < np.finfo(np.float64).tiny] = 0.0  # Their rounding error would not be small.
    facts = [view.products, view.directions, _lengths(np.array([center]))[0], scale, bits, share]
    grid = Grid(np.array(facts), center.view(), gains, np.array(signs, np.float64))
    for array in grid:
        array.setflags(write=False)
    return grid


@compiled
def _lengths(points: np.ndarray) -> np.ndarray:
    lengths = np.empty(len(points))
    for number in range(len(points)):
        lengths[number] = length_of(points[number])
    return lengths


@compiled(allocates=False)
def _move(grid: Grid, row: np.ndarray) -> float:
    """Move a float64 row to the grid, in place. Return its length, or infinity for a long one."""
    wide_vectors()
    if grid.facts[DIRECTIONS]:
        normalize(row)
    for column in range(len(row)):
        row[column] = (row[column] - grid.center[column]) * grid.gains[column]
    length = length_of(row)
    return length if length < _LONGEST else np.inf


@compiled
def _turn(signs: np.ndarray, row: np.ndarray) -> None:
    """Rotate a row in place, so that each coordinate has a share in every other.

    Each round flips signs, and shuffles together the sums and differences of the two halves.
    """
    wide_vectors()
    flipped, half, odd = np.empty(len(signs)), len(signs) // 2, len(signs) % 2
    left, right, pairs = flipped[:half], flipped[half:], row[odd:]
    for _ in range(int(math.log2(len(signs))) + 4 if half else 0):
        for column in range(len(signs)):
            flipped[column] = signs[column] * row[column]
        row[0] = flipped[-1]
        for column in range(half):
            pairs[np.uint64(2 * column)] = (left[column] + right[column]) * math.sqrt(0.5)
            pairs[np.uint64(2 * column + 1)] = (left[column] - right[column]) * math.sqrt(0.5)


@compiled(allocates=False, fastmath={"reassoc"})
def _round(
    grid: Grid, row: np.ndarray, length: float, bits: int, most: int, code: np.ndarray
) -> tuple[float, float]:
    """Write the int8 code of a row on the grid. Return its step, and what to allow for the rest.

    A code of eight bits runs from -`most` to `most`. Shorter ones are spread over all of int8.
    """
    wide_vectors()
    if not _SHORTEST < length < _LONGEST:
        code[:] = 0
        return 0.0, max(length, _SHORTEST)
    if bits == 8:
        largest, patterns = 0, row.view(np.int64)
        for column in range(len(row)):
            largest = max(largest, patterns[column] & 0x7FFF_FFFF_FFFF_FFFF)
        density, shift = most / float(np.int64(largest).view(np.float64)), 0.5
    else:
        density = math.sqrt(len(row)) / length / (_TWO_BIT_STEP if bits == 2 else _FOUR_BIT_STEP)
        shift = 0.0
    half, unit, middle = float(1 << bits - 1), float(256 >> bits), float(128 >> bits)
    along = square = 0.0
    for column in range(len(row)):
        steps = min(max(np.floor(row[column] * density + shift), -half), half - 1.0) * unit + middle
        code[column] = np.int32(steps)
        along += steps * row[column]
        square += steps * steps
    # With this step the rest is at right angles to the row, and so nearly to any near query.
    step = np.float64(np.float32(length * length / along))
    rest = (1.0 + _FLOAT64_ROUNDING) * length * length + step * (step * square - 2.0 * along)
    return step, grid.facts[SHARE] * math.sqrt(rest) + _FLOAT32_ROUNDING * length


@compiled
def _grid_lengths(grid: Grid, rows: np.ndarray, lengths: np.ndarray) -> None:
    for number in range(len(rows)):
        lengths[number] = _move(grid, rows[number])


@compiled(inline=True, allocates=False)
def _packed(code: np.ndarray, row: int, depth: int, bits: int) -> int:
    """Return an item's four bytes in one of the `depth` rows of a panel, from its int8 code."""
    word, top = 0, (0xFF00 >> bits & 0xFF) * _EACH_BYTE
    for part in range(1 if bits == 8 else 8 // bits):
        word = word >> bits | (code[np.uint64(part * depth + row)] ^ 128 * _EACH_BYTE) & top
    return word


@compiled
def _fill(grid: Grid, rows: np.ndarray, codes: Codes) -> None:
    """Encode float64 rows, which are overwritten."""
    bits, depth, words = int(grid.facts[BITS]), codes.panels.shape[1], codes.panels.view(np.uint32)
    code = np.zeros(word_count(rows.shape[1]), np.uint32)
    signs = grid.signs
    for number in range(len(rows)):
        panel, place = divmod(number, PANEL)
        length, terms = _move(grid, rows[number]), codes.terms[panel]
        if len(signs):
            _turn(signs, rows[number])
        terms[STEP, place], terms[ERROR, place] = _round(
            grid, rows[number], length, bits, np.int64(127), code.view(np.int8)
        )
        has_square = length < np.inf and not grid.facts[PRODUCTS]
        terms[SQUARE, place] = length * length * (1.0 - _FLOAT32_ROUNDING) if has_square else 0.0
        for row in range(depth):
            words[panel, row, np.uint64(place)] = _packed(code, row, depth, bits)
        codes.lengths[panel, 0] = min(codes.lengths[panel, 0], length)
        codes.lengths[panel, 1] = max(codes.lengths[panel, 1], length)


def _chunk_rows(width: int) -> int:
    return max(_CHUNK_VALUES // width // PANEL, 1) * PANEL


def _lengths_on(space: ms.Space, grid: Grid, rows: np.ndarray) -> np.ndarray:
    """Return the length of each row on the grid."""
    lengths, step = np.empty(len(rows)), _chunk_rows(len(grid.center))

    def measure_chunk(number: int) -> None:
        chunk = slice(number * step, (number + 1) * step)
        _grid_lengths(grid, rows[chunk].astype(np.float64), lengths[chunk])

    space.in_parallel(measure_chunk, -(-len(rows) // step))
    return lengths


def distinct_rows(space: ms.Space, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows to encode, and the tables' `copies`."""
    if not has_many_copies(space.rows, rng):
        return space.rows, NO_COPIES
    firsts, copies = group_copies(space.rows)
    return space.rows[firsts], copies


def encode_rows(space: ms.Space, grid: Grid, rows: np.ndarray, order: np.ndarray) -> Codes:
    """Return the codes of ``rows[order]``."""
    count, step = -(-len(order) // PANEL), _chunk_rows(len(grid.center))
    depth = panel_rows(rows.shape[1], int(grid.facts[BITS]))
    codes = Codes(
        panels=aligned_zeros((count, depth, QUAD), np.uint8),
        terms=aligned_zeros((count, 3, PANEL), np.float32),
        lengths=np.tile([_LONGEST, _SHORTEST], (count, 1)),
    )
    codes.terms[-1, SQUARE] = np.nan

    def encode_chunk(number: int) -> None:
        some = rows[order[number * step : (number + 1) * step]].astype(np.float64, copy=False)
        _fill(grid, some, Codes(*(table[number * step // PANEL :] for table in codes)))

    space.in_parallel(encode_chunk, -(-len(order) // step))
    return codes


def exact_tables(
    space: ms.Space, rows: np.ndarray, copies: np.ndarray, rng: np.random.Generator
) -> Tables:
    """Return tables whose bounds always hold."""
    view = Vectors.of(space)
    grid = plan_grid(view, rows, rng)
    # The likeliest neighbors come first: long rows for a product, and else the central ones.
    lengths = _lengths_on(space, grid, rows)
    order = np.argsort(-lengths if view.products else lengths, kind="stable")
    ids = np.pad(order.astype(np.uint32), (0, -len(order) % PANEL))
    return Tables(*grid, *encode_rows(space, grid, rows, order), ids, copies)


@compiled
def encode_query(grid: Grid, query: np.ndarray, words: np.ndarray, facts: np.ndarray) -> None:
    """Fill in a float64 query's `words`, which must hold zeros, and its `QUERY_FACTS`."""
    row, scale = query.copy(), grid.facts[SCALE]
    if grid.facts[PRODUCTS]:
        # The ranking depends only on the query's direction, and the center adds the same to all.
        size, toward_center = normalize(row), 0.0
        length = 1.0 if size else 0.0
        for column in range(len(row)):
            toward_center += row[column] * grid.center[column]
        facts[GAIN], facts[SHIFT] = 1.0 / size, toward_center
        facts[DOUBT] = _FLOAT64_ROUNDING * grid.facts[OFFSET] + _UNDERFLOW / size + _UNDERFLOW
    else:
        length = _move(grid, row)
        facts[GAIN], facts[SHIFT] = scale, -length * length
        facts[DOUBT] = _FLOAT64_ROUNDING * length * length
    if len(grid.signs):
        _turn(grid.signs, row)
    code, total = words[1:].view(np.int8), 0
    step, error = _round(grid, row, length, np.int64(8), lanes.largest_byte(), code)
    for column in range(len(row)):
        total += code[column]
    words[0] = total
    facts[CODE_STEP], facts[CODE_ERROR] = 2.0 * step, 2.0 * error
    facts[CODE_LENGTH] = 2.0 * (length + error)
    facts[LIKELY] = 1.0 + min(_LIKELY_DEVIATIONS / math.sqrt(len(row)) / grid.facts[SHARE], 1.0)
    if grid.facts[PRODUCTS]:
        facts[SHIFT], facts[DOUBT] = 2.0 * scale * facts[SHIFT], 2.0 * scale * facts[DOUBT]


@compiled(inline=True, allocates=False)
def highest_score(grid: Grid, facts: np.ndarray, radius: float) -> float:
    """Return a score that no item within `radius` of the query is above."""
    if grid.facts[PRODUCTS]:
        score = 2.0 * grid.facts[SCALE] * (radius * facts[GAIN])
    else:
        score = (
            (radius + _UNDERFLOW + DIRECTION_ERROR * grid.facts[DIRECTIONS]) * facts[GAIN]
        ) ** 2
    score += _FLOAT64_ROUNDING * abs(score) + facts[SHIFT] + facts[DOUBT]
    return score if score == score else np.inf


@compiled(inline=True, allocates=False)
def panel_floor(grid: Grid, facts: np.ndarray, least: float, greatest: float) -> float:
    """Return a score that no item of a length from `least` to `greatest` is below."""
    if grid.facts[PRODUCTS]:
        return -facts[CODE_LENGTH] * greatest
    length = min(max(0.5 * facts[CODE_LENGTH], least), greatest)
    return length * (length * (1.0 - _FLOAT32_ROUNDING) - facts[CODE_LENGTH])


@compiled(inline=True, allocates=False)
def least_scores(terms: np.ndarray, products: Any, facts: np.ndarray) -> Any:
    """Return the least scores of a panel's items, before `query_error` is taken off them."""
    dots = lanes.convert(products, np.float32) * lanes.load(terms, STEP * PANEL, PANEL)
    scores = lanes.multiply_add(dots, -facts[CODE_STEP], lanes.load(terms, SQUARE * PANEL, PANEL))
    return lanes.multiply_add(lanes.load(terms, ERROR * PANEL, PANEL), -facts[CODE_LENGTH], scores)


@compiled(inline=True, allocates=False)
def query_error(facts: np.ndarray, greatest: float) -> float:
    """Return how far rounding the query can move the score of an item no longer than this."""
    return facts[CODE_ERROR] * greatest


@compiled(inline=True, allocates=False)
def score_range(terms: np.ndarray, place: int, facts: np.ndarray, error: float) -> float:
    """Return how far above its lower bound an item's score is likely to be at most.

    `error` is the `query_error`. The worst case is rare, and a search checks for it afterward.
    """
    rounding = _FLOAT32_ROUNDING * terms[SQUARE, place] + facts[DOUBT]
    return facts[LIKELY] * (facts[CODE_LENGTH] * terms[ERROR, place] + error) + 2.0 * rounding
