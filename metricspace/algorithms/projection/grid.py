"""Chooses, from a sample of the items, the map that turns them into codes.

These choices decide how well the codes filter, never whether they are right.
"""

from __future__ import annotations

import math

import numpy as np

from metricspace.algorithms.projection.tables import (
    PANEL,
    RESIDUAL,
    UNIT,
    Tables,
    aligned_zeros,
    as_panels,
    panels_for,
)

MOST_AXES = 3 * PANEL
"""Wider rows are shortened to this many principal axes or fewer, or not rotated at all."""

_SAMPLE_ROWS, _SAMPLE_VALUES, _FEWEST_ROWS = 2048, 1 << 22, 256
_TRIAL_QUERIES = 32
_TYPICAL_STEPS = 10_000  # Leaves room below EDGE for queries that lie farther out than the items.
_OUTLYING = 16
_CALL_COST = 150
"""Codes of the same width that could be scanned for the cost of each stray item in the trial."""


def filter_norm(p: float, width: int) -> tuple[float, float]:
    """Return a norm for the codes, and how many times the p-norm it can be."""
    if p == 1 or p > 6:
        return (1.0 if p == 1 else math.inf), 1.0
    return 2.0, max(width ** (0.5 - 1 / p), 1.0)


def plan_grid(
    rows: np.ndarray, p: float, scales: np.ndarray | None, rng: np.random.Generator
) -> Tables:
    """Return tables that can encode rows, but hold none yet."""
    size, width = rows.shape
    norm, stretch = filter_norm(p, width)
    count = min(size, _SAMPLE_ROWS, max(_SAMPLE_VALUES // width, _FEWEST_ROWS))
    sample = rows[rng.choice(size, count, replace=False)]
    center = np.quantile(sample[:127], 0.5, axis=0, method="lower").astype(np.float64)
    points, gains, scale = _to_grid(sample - center, scales, norm)

    axes, lost = np.zeros((0, width)), 0.0
    if norm == 2 and count >= _FEWEST_ROWS:
        axes, lost = _choose_axes(points, size, rng)
    columns = np.argsort(-points.var(axis=0), kind="stable")[: 0 if len(axes) else width]
    # Each of two codes is off by up to half a step in each coordinate, at each rounding.
    slack = width ** (1 / norm) + math.sqrt(len(axes)) + 0.01
    return Tables(
        facts=np.array([norm, scale * stretch, slack, lost, 0.0]),
        center=center,
        gains=gains,
        columns=columns.astype(np.uint32),
        basis=_as_basis(axes),
        leaves=aligned_zeros((0, -(-(len(axes) or width) // 2) + 1, 2 * PANEL)),
        ids=np.zeros(0, np.uint32),
        boxes=aligned_zeros((0, 0, 0, 0)),
    )


def _to_grid(
    moved: np.ndarray, scales: np.ndarray | None, norm: float
) -> tuple[np.ndarray, np.ndarray, float]:
    """Return the sample in grid steps, the steps in a unit of each column, and of distance."""
    if scales is None:
        scales = np.ones(moved.shape[1])
    moved *= scales
    sizes = np.abs(moved).max(axis=1)
    moved /= np.where(sizes > 0, sizes, 1.0)[:, None]
    lengths = sizes * (np.sqrt(np.einsum("ij,ij->i", moved, moved)) if norm == 2 else 1.0)
    apart = lengths[lengths > 0] if lengths.any() else np.ones(1)
    middle, high = np.quantile(apart, [0.5, 0.995], method="higher")
    extent = float(min(high, _OUTLYING * middle))
    scale = min(_TYPICAL_STEPS / max(extent, 1e-290), 1e300 / max(float(scales.max()), 1.0))
    gains = scales * scale
    gains[gains < np.finfo(np.float64).tiny] = 0.0  # Their rounding error would not be small.
    moved *= (sizes / np.maximum(lengths, extent) * _TYPICAL_STEPS)[:, None]
    return moved.astype(np.float32), gains, scale


def _choose_axes(
    points: np.ndarray, size: int, rng: np.random.Generator
) -> tuple[np.ndarray, float]:
    """Return the axes for the codes, if rotating pays, and the reduced distance they may hide."""
    width = points.shape[1]
    if width <= MOST_AXES:
        return _principal_axes(points, np.eye(width, dtype=np.float32)), 0.0
    queries, items = points[:_TRIAL_QUERIES], points[_TRIAL_QUERIES:]
    span = rng.standard_normal((width, MOST_AXES), np.float32)
    for _ in range(2):  # Subspace iteration (Halko, Martinsson and Tropp, 2011).
        span = np.linalg.qr(items.T @ (items @ span))[0]
    axes = _principal_axes(items, span)
    rotated, squares = points @ axes.T.astype(np.float32), np.einsum("ij,ij->i", points, points)
    true = squares[:_TRIAL_QUERIES, None] + squares[_TRIAL_QUERIES:] - 2 * queries @ items.T
    reach = np.partition(true, 2, axis=1)[:, 2:3]

    best, choice = float(size * width), (axes[:0], 0.0)
    for length in range(PANEL, MOST_AXES + 1, PANEL):
        kept = rotated[:, : length - 1]
        left = np.maximum(squares - np.einsum("ij,ij->i", kept, kept), 0.0)
        codes = np.column_stack([kept, np.sqrt(left)])
        products = codes[:_TRIAL_QUERIES] @ codes[_TRIAL_QUERIES:].T
        bounds = squares[:_TRIAL_QUERIES, None] + squares[_TRIAL_QUERIES:] - 2 * products
        strays = ((bounds < reach) & (true > reach)).sum(axis=1).mean()
        calls = strays * math.sqrt(size / len(items))
        import os
        if os.environ.get('SHOW'): print(length, calls, size*width, (size + 2 * width) * length)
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


def _as_basis(axes: np.ndarray) -> np.ndarray:
    """Round the axes to integers, shrinking them until no vector is lengthened."""
    count, width = axes.shape
    whole = np.zeros((panels_for(count) * PANEL, width + width % 2), np.int16)
    margin = 1 + 0.35 * (math.sqrt(count) + math.sqrt(width))
    while count:
        rounded = np.rint(axes * (UNIT - margin))
        if np.linalg.eigvalsh(rounded @ rounded.T)[-1] <= (UNIT - 0.5) ** 2:
            whole[:count, :width] = rounded
            break
        margin *= 2
    return as_panels(whole)
