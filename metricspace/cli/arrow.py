"""Conversions between Arrow and NumPy.

pyarrow's own (``array``, ``scalar``, ``to_numpy``) import pandas wherever it is installed,
which takes longer than reading a million rows.
"""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

TEXT = pa.large_string()


def from_texts(texts: Iterable[str]) -> pa.Array:
    """Return an Arrow array of strings."""
    encoded = [text.encode(errors="replace") for text in texts]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int64)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(TEXT, len(encoded), buffers)


def to_numpy(array: pa.Array) -> np.ndarray:
    """Return a read-only NumPy view of an array of numbers that has no nulls."""
    return np.from_dlpack(array)


def take(array: pa.Array, positions: np.ndarray) -> pa.Array:
    """Return the elements at `positions`."""
    buffer = pa.py_buffer(np.ascontiguousarray(positions, dtype=np.int64))
    return array.take(pa.Array.from_buffers(pa.int64(), len(positions), [None, buffer]))


def where(flags: pa.Array) -> np.ndarray:
    """Return the positions of the true flags."""
    return to_numpy(pc.indices_nonzero(flags)).astype(np.int64)
