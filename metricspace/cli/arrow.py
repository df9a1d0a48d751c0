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
    return from_buffers(np.cumsum([0, *map(len, encoded)]), b"".join(encoded))


def text_buffers(array: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Return where each string of an array starts and the last one ends, and their UTF-8."""
    _, starts, text = array.buffers()
    offsets = np.frombuffer(starts, np.int64, len(array) + 1, 8 * array.offset)
    return offsets, np.frombuffer(text, np.uint8, offsets[-1])


def from_buffers(offsets: np.ndarray, text: np.ndarray | bytes) -> pa.Array:
    """Undo `text_buffers`."""
    buffers = [None, pa.py_buffer(np.ascontiguousarray(offsets, np.int64)), pa.py_buffer(text)]
    return pa.Array.from_buffers(TEXT, len(offsets) - 1, buffers)


def to_numpy(array: pa.Array) -> np.ndarray:
    """Return a read-only NumPy view of an array of numbers that has no nulls."""
    return np.from_dlpack(array)


def take(array: pa.Array, positions: np.ndarray) -> pa.Array:
    """Return the elements at `positions`."""
    buffer = pa.py_buffer(np.ascontiguousarray(positions, dtype=np.int64))
    return array.take(pa.Array.from_buffers(pa.int64(), len(positions), [None, buffer]))


def where(flags: pa.Array) -> np.ndarray:
    """Return the positions of the true flags."""
    return to_numpy(pc.indices_nonzero(flags)).view(np.int64)
