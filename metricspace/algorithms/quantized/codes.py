"""Eight-bit codes for items and queries, and the bounds on distance that their products give.

An item is moved to a *grid*, as ``y``, and a query as ``w``. Items then rank by their *score*:
``|y|² - 2 w·y`` for a distance, and ``-2 w·y`` for an inner product. Each vector is rounded to
multiples of a step of its own, which leaves ``y = y' + r`` and ``w = w' + e``. By Cauchy-Schwarz,

    |w·y - w'·y'| = |e·y + w'·r| <= |e| |y| + |w'| |r|,

which is about 1.5% of ``|w| |y|``, whatever the scale of either.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

import metricspace as ms
from metricspace import lanes
from metricspace.algorithms.alignment import aligned_zeros
from metricspace.algorithms.quantized.products import PANEL, QUAD, ZERO
from metricspace.kernels import compiled, wide_vectors
from metricspace.views.dense import DIRECTION_ERROR, Vectors, length_of, normalize

PRODUCTS, DIRECTIONS, SCALE, OFFSET = range(4)
"""Places in `Grid.facts`."""
SQUARE, STEP, ERROR = range(3)
"""The rows of a panel's `terms`."""
CODE_STEP, CODE_LENGTH, CODE_ERROR, GAIN, SHIFT, DOUBT = range(6)
"""Places in a query's facts. The first three are doubled, as they are in a score."""
QUERY_FACTS = 6

_FLOAT32_ROUNDING = 2.0**-19
"""Of a length: covers the few float32 operations that make a bound."""
_FLOAT64_ROUNDING = 1e-10
_SHORTEST, _LONGEST = 1e-15, 1e15
"""Products of lengths in this range neither overflow nor underflow in float32."""
_UNDERFLOW = 1e-300
_SAMPLE_ROWS = 127
_CHUNK_VALUES = 1 << 16


class Grid(NamedTuple):
    """The map from a row to ``gains * (row - center)``. It decides how well codes filter, only."""

    facts: np.ndarray
    """Whether the distance is minus a product. Whether rows stand for their directions. Grid units
    in a unit of distance. The center's length."""
    center: np.ndarray
    gains: np.ndarray


class Codes(NamedTuple):
    panels: np.ndarray
    terms: np.ndarray
    """(panel, term, item), in float32: the square in its score, rounded down; its step; ``|r|``."""
    lengths: np.ndarray
    """(panel, 2): the least and the greatest ``|y|``."""


class Tables(NamedTuple):
    """A `Grid`, which they can stand in for, the `Codes`, and the item at each of their places."""

    facts: np.ndarray
    center: np.ndarray
    gains: np.ndarray
    panels: np.ndarray
    terms: np.ndarray
    lengths: np.ndarray
    ids: np.ndarray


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


def grid_of(view: Vectors, center: np.ndarray, scale: float) -> Grid:
    gains = np.full(len(center), scale) if view.scales is None else scale * view.scales
    gains[gains < np.finfo(np.float64).tiny] = 0.0  # Their rounding error would not be small.
    offset = _lengths(np.array([center]))[0]
    grid = Grid(np.array([view.products, view.directions, scale, offset]), center.view(), gains)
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


@compiled(allocates=False, fastmath={"reassoc"})
def _round(row: np.ndarray, length: float, most: int, code: np.ndarray) -> tuple[float, float]:
    """Write a row's int8 code, from -`most` to `most`. Return its step, and a bound on the rest."""
    wide_vectors()
    if not _SHORTEST < length < _LONGEST:
        code[:] = 0
        return 0.0, max(length, _SHORTEST)
    largest, bits = 0, row.view(np.int64)
    for column in range(len(row)):
        largest = max(largest, bits[column] & 0x7FFF_FFFF_FFFF_FFFF)
    step = np.float64(np.float32(np.int64(largest).view(np.float64) / most))
    rest, density = 0.0, 1.0 / step
    for column in range(len(row)):
        steps = np.rint(row[column] * density)
        code[column] = np.int32(steps)
        rest += (row[column] - steps * step) ** 2
    return step, math.sqrt(rest) + _FLOAT32_ROUNDING * length


@compiled
def _grid_lengths(grid: Grid, rows: np.ndarray, lengths: np.ndarray) -> None:
    for number in range(len(rows)):
        lengths[number] = _move(grid, rows[number])


@compiled
def _fill(grid: Grid, rows: np.ndarray, codes: Codes) -> None:
    """Encode float64 rows, which are overwritten."""
    quads, words = codes.panels.shape[1], codes.panels.view(np.uint32)
    code = np.zeros(quads, np.uint32)
    for number in range(len(rows)):
        panel, place = divmod(number, PANEL)
        length, terms = _move(grid, rows[number]), codes.terms[panel]
        terms[STEP, place], terms[ERROR, place] = _round(
            rows[number], length, 127, code.view(np.int8)
        )
        if length < np.inf and not grid.facts[PRODUCTS]:
            terms[SQUARE, place] = length * length * (1.0 - _FLOAT32_ROUNDING)
        for quad in range(quads):
            words[panel, quad, place] = code[quad] ^ np.uint32(ZERO * 0x0101_0101)
        codes.lengths[panel, 0] = min(codes.lengths[panel, 0], length)
        codes.lengths[panel, 1] = max(codes.lengths[panel, 1], length)


def _chunk_rows(width: int) -> int:
    return max(_CHUNK_VALUES // width // PANEL, 1) * PANEL


def grid_lengths(space: ms.Space, grid: Grid) -> np.ndarray:
    """Return the length of each item on the grid."""
    rows, lengths, step = space.rows, np.empty(len(space)), _chunk_rows(len(grid.center))

    def measure_chunk(number: int) -> None:
        chunk = slice(number * step, (number + 1) * step)
        _grid_lengths(grid, rows[chunk].astype(np.float64), lengths[chunk])

    space.in_parallel(measure_chunk, -(-len(rows) // step))
    return lengths


def encode_items(space: ms.Space, grid: Grid, ids: np.ndarray, rows: Any = None) -> Codes:
    """Return the codes of these items, in this order. The last panel's spare places are unused.

    `rows` are encoded in place of the space's own, if they are given.
    """
    rows = space.rows if rows is None else rows
    count, step = -(-len(ids) // PANEL), _chunk_rows(len(grid.center))
    codes = Codes(
        panels=aligned_zeros((count, -(-rows.shape[1] // 4), QUAD), np.uint8),
        terms=aligned_zeros((count, 3, PANEL), np.float32),
        lengths=np.tile([_LONGEST, _SHORTEST], (count, 1)),
    )

    def encode_chunk(number: int) -> None:
        some = rows[ids[number * step : (number + 1) * step]].astype(np.float64, copy=False)
        _fill(grid, some, Codes(*(table[number * step // PANEL :] for table in codes)))

    space.in_parallel(encode_chunk, -(-len(ids) // step))
    return codes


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
    code, total = words[1:].view(np.int8), 0
    step, error = _round(row, length, lanes.largest_byte(), code)
    for column in range(len(row)):
        total += code[column]
    words[0] = -ZERO * total
    facts[CODE_STEP], facts[CODE_ERROR] = 2.0 * step, 2.0 * error
    facts[CODE_LENGTH] = 2.0 * (length + error)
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
def greatest_scores(terms: np.ndarray, products: Any, facts: np.ndarray, error: float) -> Any:
    """Return the greatest scores of a panel's items: their lower bounds plus `score_range`."""
    squares, errors = (
        lanes.load(terms, SQUARE * PANEL, PANEL),
        lanes.load(terms, ERROR * PANEL, PANEL),
    )
    spread = errors * (2.0 * facts[CODE_LENGTH]) + squares * (2.0 * _FLOAT32_ROUNDING)
    return least_scores(terms, products, facts) + spread + (error + 2.0 * facts[DOUBT])


@compiled(inline=True, allocates=False)
def score_range(terms: np.ndarray, place: int, facts: np.ndarray, error: float) -> float:
    """Return how far above its lower bound an item's score can be, given the `query_error`."""
    rounding = _FLOAT32_ROUNDING * terms[SQUARE, place]
    return 2.0 * (facts[CODE_LENGTH] * terms[ERROR, place] + error + rounding + facts[DOUBT])
