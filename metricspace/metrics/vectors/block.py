"""The commonest distances from a query to a tile of items, for their block forms.

Each sum is taken in the order that `distances` or `products` takes it, so the bits are the same.
A pair that those treat with special care is left to them, as NaN.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from metricspace import lanes
from metricspace.kernels import compiled
from metricspace.metrics.tiles import LANES, column_of, in_tiles
from metricspace.metrics.vectors import distances, products
from metricspace.metrics.vectors.distances import SHORT, TINY


def _series(term: Callable[..., Any]) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """Compile two ways to add up ``term(pair, column)``, where `pair` starts with the query."""

    @compiled(inline=True, allocates=False)
    def add(total: Any, pair: Any, first: int, stop: int, step: int) -> Any:
        """Add the terms of a range of columns to `total`, in turn."""
        while first < stop:
            total += term(pair, first)
            first += step
        return total

    @compiled(inline=True, allocates=False)
    def two_parts(pair: Any, first: int, second: int, stop: int, step: int) -> Any:
        """Add two such sums, each of which has a term."""
        one = add(term(pair, first), pair, first + step, stop, step)
        return one + add(term(pair, second), pair, second + step, stop, step)

    return add, two_parts


@compiled(inline=True, allocates=False)
def _square(pair: Any, column: int) -> Any:
    query, tile, sign = pair
    gap = column_of(tile, column) + sign * query[np.uint64(column)]
    return gap * gap


@compiled(inline=True, allocates=False)
def _product(pair: Any, column: int) -> Any:
    return column_of(pair[1], column) * pair[0][np.uint64(column)]


@compiled(inline=True, allocates=False)
def _own_square(pair: Any, column: int) -> Any:
    return column_of(pair[1], column) * column_of(pair[1], column)


@compiled(inline=True, allocates=False)
def _gap(pair: Any, column: int) -> Any:
    return lanes.magnitude(column_of(pair[1], column) - pair[0][np.uint64(column)])


def _by_sixteens(term: Callable[..., Any], by_fours: bool) -> Callable[..., Any]:
    """Compile ``total(pair, width)``, in the order of a sum of squares or else of products."""
    add, two_parts = _series(term)

    @compiled(inline=True, allocates=False)
    def total(pair: Any, width: int) -> Any:
        sixteens = width // 16 * 16
        whole = width // 4 * 4 if by_fours and width >= 8 else sixteens
        result = zero = lanes.splat(0.0, LANES)
        for parity in range(2 if whole else 0):
            half = zero
            for lane in range(parity, 4, 2):
                part = zero
                if sixteens:
                    part = two_parts(pair, lane, lane + 8, sixteens, 16)
                    part += two_parts(pair, lane + 4, lane + 12, sixteens, 16)
                half += add(part, pair, sixteens + lane, whole, 4)
            result += half
        return add(result, pair, whole, width, 1)

    return total


_sum_of_squares = _by_sixteens(_square, True)
_sum_of_products = _by_sixteens(_product, False)
_sum_of_own_squares = _by_sixteens(_own_square, False)
_add_gaps, _ = _series(_gap)


@compiled(inline=True, allocates=False)
def _sqeuclidean(query: np.ndarray, tile: np.ndarray, constants: np.ndarray) -> Any:
    return _sum_of_squares((query, tile, -1.0), len(query))


@compiled(inline=True, allocates=False)
def _euclidean(query: np.ndarray, tile: np.ndarray, constants: np.ndarray) -> Any:
    total = _sqeuclidean(query, tile, constants)
    return lanes.choose((total > TINY) & (total < np.inf), lanes.square_roots(total), np.nan)


@compiled(inline=True, allocates=False)
def _manhattan(query: np.ndarray, tile: np.ndarray, constants: np.ndarray) -> Any:
    whole, pair = 0 if len(query) < SHORT else len(query) // 8 * 8, (query, tile)
    total = zero = lanes.splat(0.0, LANES)
    for lane in range(8 if whole else 0):
        near = _add_gaps(_gap(pair, lane), pair, lane + 32, whole, 32)
        near += _add_gaps(_gap(pair, lane + 8), pair, lane + 40, whole, 32)
        far = _add_gaps(_gap(pair, lane + 16), pair, lane + 48, whole, 32)
        total += near + (far + _add_gaps(zero, pair, lane + 24, whole, 32))
    return _add_gaps(total, pair, whole, len(query), 1)


@compiled(inline=True, allocates=False)
def _chebyshev(query: np.ndarray, tile: np.ndarray, constants: np.ndarray) -> Any:
    largest = lanes.splat(0.0, LANES)
    for column in range(len(query)):
        largest = lanes.greater(_gap((query, tile), column), largest)
    return largest


@compiled(inline=True, allocates=False)
def _cosine(query: np.ndarray, tile: np.ndarray, constants: np.ndarray) -> Any:
    chord = _sum_of_squares((query, tile, -1.0), len(query))
    opposite = _sum_of_squares((query, tile, 1.0), len(query))
    return lanes.choose(chord < 1.0, chord * 0.5, lanes.quotients(chord * 2.0, chord + opposite))


@compiled(inline=True, allocates=False)
def _inner_product(query: np.ndarray, tile: np.ndarray, constants: np.ndarray) -> Any:
    return 0.0 - _sum_of_products((query, tile), len(query))


@compiled(inline=True, allocates=False)
def _keep_own_squares(tile: np.ndarray, width: int) -> None:
    lanes.store(tile, width * LANES, _sum_of_own_squares((tile, tile), width))


@compiled(inline=True, allocates=False)
def _cosine_of_any_length(query: np.ndarray, tile: np.ndarray, constants: np.ndarray) -> Any:
    both = _sum_of_products((query, tile), len(query))
    ours, theirs = products.products_of(query, query)[0], column_of(tile, len(query))
    size = lanes.square_roots(lanes.quotients(both * both, theirs * ours))
    is_plain = size < 1.0 - products.margin_of(len(query))
    is_plain &= lanes.lesser(theirs, ours) >= 1.0 / products.SAFE_SQUARE
    is_plain &= lanes.greater(theirs, ours) <= products.SAFE_SQUARE
    return lanes.choose(is_plain, lanes.choose(both < 0.0, size + 1.0, 1.0 - size), np.nan)


_ANY_COSINE = products.on_rows_of_any_length(distances.cosine, products.one_minus)

BLOCKS = {
    distances.euclidean: in_tiles(distances.euclidean, _euclidean),
    distances.sqeuclidean: in_tiles(distances.sqeuclidean, _sqeuclidean),
    distances.manhattan: in_tiles(distances.manhattan, _manhattan),
    distances.chebyshev: in_tiles(distances.chebyshev, _chebyshev),
    distances.cosine: in_tiles(distances.cosine, _cosine),
    products.inner_product: in_tiles(products.inner_product, _inner_product),
    _ANY_COSINE: in_tiles(_ANY_COSINE, _cosine_of_any_length, prepare=_keep_own_squares),
}
"""The block form of each distance on dense rows that has its own."""
