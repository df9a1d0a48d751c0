"""Chooses, from a sample of the items, the map that turns them into codes.

These choices decide how well the codes filter, never whether they are right.
"""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

import metricspace as ms
from metricspace.algorithms.alignment import aligned_zeros
from metricspace.algorithms.projection.tables import (
    MOST_AXES,
    PANEL,
    RESIDUAL,
    UNIT,
    Tables,
    as_panels,
    filter_norm,
    panels_for,
)
from metricspace.algorithms.projection.timings import FEWEST_ROWS, rotation_seconds
from metricspace.views import Vectors
from metricspace.views.dense import DIRECTION_ERROR

_SAMPLE_ROWS, _SAMPLE_VALUES = 2048, 1 << 20
_TRIAL_QUERIES = 32
_TYPICAL_STEPS = 10_000  # Leaves room below EDGE for queries that lie farther out than the items.
_OUTLYING = 16
_CALL_COST = 150
"""Codes of the same width that could be scanned for the cost of each stray item in the trial."""


@functools.cache
def _blas_libraries() -> list[Any]:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas").lib_controllers


@contextlib.contextmanager
def _one_blas_thread() -> Iterator[None]:
    """Keep BLAS's threads asleep: they would spin on the cores that the search is about to use.

    A library that is already down to one is left alone, so overlapping builds restore it rightly.
    """
    counts = [(each, count) for each in _blas_libraries() if (count := each.num_threads or 1) > 1]
    try:
        for library, _ in counts:
            library.set_num_threads(1)
        yield
    finally:
        for library, count in counts:
            library.set_num_threads(count)


def blurred_share(distances: np.ndarray, width: int) -> float:
    """Return the share of a sample's pairs that differ by no more than a grid's rounding."""
    if not distances.size:
        return 0.0
    extent = np.sort(distances, axis=None)[distances.size * 9 // 10]
    blurred = (distances > 0) & (distances < 4 * math.sqrt(width) / _TYPICAL_STEPS * extent)
    return np.count_nonzero(blurred) / distances.size


def plan_grid(space: ms.Space, rng: np.random.Generator) -> Tables:
    """Return tables that can encode rows, but hold none yet."""
    view = Vectors.of(space)
    (size, width), p, scales = space.rows.shape, view.p, view.scales
    (norm, stretch), rotates = filter_norm(p, width), rotation_seconds(space, p) > 0
    count = min(max(_SAMPLE_VALUES // width, FEWEST_ROWS), _SAMPLE_ROWS if rotates else FEWEST_ROWS)
    sample = view.points(space.rows[rng.choice(size, min(count, size), replace=False)])
    some = np.sort(sample[:63], axis=0)
    center = some[len(some) // 2].copy()
    points, gains, scale = _to_grid(sample - center, scales, norm)

    axes, lost = np.zeros((0, width)), 0.0
    with _one_blas_thread() if rotates else contextlib.nullcontext():
        if rotates:
            axes, lost = _choose_axes(points, size)
        basis, kept = _as_basis(axes)
    columns = np.zeros(0) if len(axes) else np.argsort(-points.var(axis=0), kind="stable")
    # Each of two codes is off by up to half a step in each coordinate, at each rounding.
    slack = width ** (1 / norm) + math.sqrt(len(axes)) + 0.01
    slack += DIRECTION_ERROR * scale * view.directions
    return Tables(
        facts=np.array(
            [norm, scale * stretch, slack, lost, 1.0 if lost else kept, 0, view.directions, 0]
        ),
        center=center,
        gains=gains,
        columns=columns.astype(np.uint32),
        basis=basis,
        leaves=aligned_zeros((0, -(-(len(axes) or width) // 2) + 1, 2 * PANEL), np.int16),
        ids=np.zeros(0, np.uint32),
        boxes=aligned_zeros((0, 0, 0, 0), np.int16),
    )


def _to_grid(
    moved: np.ndarray, scales: np.ndarray | None, norm: float
) -> tuple[np.ndarray, np.ndarray, float]:
    """Return the sample in grid steps, the steps in a unit of each column, and of distance."""
    if scales is None:
        scales = np.ones(moved.shape[1])
    else:
        moved *= scales
    sizes = np.maximum(moved.max(axis=1), -moved.min(axis=1))
    moved /= np.where(sizes > 0, sizes, 1.0)[:, None]
    lengths = sizes * (np.sqrt(np.einsum("ij,ij->i", moved, moved)) if norm == 2 else 1.0)
    apart = np.sort(lengths[lengths > 0]) if lengths.any() else np.ones(1)
    extent = min(float(apart[-1 - len(apart) // 200]), _OUTLYING * float(apart[len(apart) // 2]))
    scale = min(_TYPICAL_STEPS / max(extent, 1e-290), 1e300 / max(float(scales.max()), 1.0))
    gains = scales * scale
    gains[gains < np.finfo(np.float64).tiny] = 0.0  # Their rounding error would not be small.
    moved *= (sizes / np.maximum(lengths, extent) * _TYPICAL_STEPS)[:, None]
    return moved.astype(np.float32), gains, scale


def _choose_axes(points: np.ndarray, size: int) -> tuple[np.ndarray, float]:
    """Return the axes for the codes, if rotating pays, and the reduced distance they may hide."""
    width = points.shape[1]
    if width <= MOST_AXES:
        return _principal_axes(points, np.eye(width, dtype=np.float32)), 0.0
    queries, items = points[:_TRIAL_QUERIES], points[_TRIAL_QUERIES:]
    # A step of subspace iteration (Halko, Martinsson and Tropp, 2011), from some of the items.
    span = np.linalg.qr(items.T @ (items @ items[:MOST_AXES].T))[0]
    axes = _principal_axes(items, span)
    rotated, squares = points @ axes.T.astype(np.float32), np.einsum("ij,ij->i", points, points)
    true = squares[:_TRIAL_QUERIES, None] + squares[_TRIAL_QUERIES:] - 2 * queries @ items.T
    reach = np.partition(true, 2, axis=1)[:, 2:3]

    best, choice = float(size * width), (axes[:0], 0.0)
    for length in range(PANEL, MOST_AXES + 1, PANEL):
        kept = rotated[:, : length - 1]
        left = np.maximum(squares - np.einsum("ij,ij->i", kept, kept), 0.0)
        # Among ties, the trial would accept axes that are hardly better than random ones.
        by_chance = (1 - length / width) * squares[:_TRIAL_QUERIES].sum()
        if left[:_TRIAL_QUERIES].sum() > 0.6 * by_chance:
            continue
        codes = np.column_stack([kept, np.sqrt(left)])
        products = codes[:_TRIAL_QUERIES] @ codes[_TRIAL_QUERIES:].T
        bounds = squares[:_TRIAL_QUERIES, None] + squares[_TRIAL_QUERIES:] - 2 * products
        strays = ((bounds < reach) & (true > reach)).sum(axis=1).mean()
        calls = strays * math.sqrt(size / len(items))
        if (cost := (size + 2 * width) * length + _CALL_COST * calls * width) < best:
            hidden = 3 * float(left[:_TRIAL_QUERIES].mean()) + 1
            best, choice = cost, (np.insert(axes[: length - 1], RESIDUAL, 0.0, axis=0), hidden)
    return choice


def _principal_axes(points: np.ndarray, span: np.ndarray) -> np.ndarray:
    """Return orthonormal rows within the span of some columns, the greatest variance first."""
    inside = points @ span
    inside -= inside.mean(axis=0)
    turn = np.linalg.eigh((inside.T @ inside).astype(np.float64))[1]
    return (span @ turn[:, ::-1]).T


def _as_basis(axes: np.ndarray) -> tuple[np.ndarray, float]:
    """Round the axes to integers, shrinking them until no vector is lengthened.

    Also return the least share of its length that a vector in their span keeps.
    """
    count, width = axes.shape
    whole = np.zeros((panels_for(count) * PANEL, width + width % 2), np.int16)
    margin, kept = 1 + 0.35 * (math.sqrt(count) + math.sqrt(width)), 1.0
    while count:
        rounded = np.rint(axes * (UNIT - margin))
        squares = np.linalg.eigvalsh(rounded @ rounded.T)
        if squares[-1] <= (UNIT - 0.5) ** 2:
            whole[:count, :width], kept = rounded, math.sqrt(max(squares[0] - 1, 0)) / UNIT
            break
        margin *= 2
    return as_panels(whole), kept
