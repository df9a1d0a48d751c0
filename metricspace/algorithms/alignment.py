"""Arrays that start on a line of the processor's cache, so that no vector load straddles two."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

_LINE_BYTES = 64


def aligned_zeros(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    size, step = math.prod(shape), np.dtype(dtype).itemsize
    room = np.zeros(size + _LINE_BYTES // step, dtype)
    start = -room.ctypes.data % _LINE_BYTES // step
    return room[start : start + size].reshape(shape)


def aligned_copy(array: np.ndarray) -> np.ndarray:
    copy = aligned_zeros(array.shape, array.dtype)
    copy[...] = array
    return copy
