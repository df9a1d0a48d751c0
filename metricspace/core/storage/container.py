"""The file: a JSON header and raw arrays under one checksum, replaced atomically."""

from __future__ import annotations

import contextlib
import io
import json
import math
import mmap
import os
import struct
import threading
from collections.abc import Iterator
from typing import Any

import numpy as np
import xxhash

from metricspace.core.errors import FileError, MissingFileError, StorageError, UnknownNameError
from metricspace.core.runtime.threads import spread
from metricspace.drafts import replacing

FORMAT = 1
_MAGIC = b"\x89MSPACE\n"
_PREFIX = struct.Struct("<8sQQ")
_ALIGNMENT = 64
_CHECKSUM_BYTES = 16
_READ_BYTES = 1 << 22

PathLike = str | os.PathLike[str]


def is_index_file(path: PathLike) -> bool:
    """Tell whether a file starts as a saved index does."""
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        return file.read(len(_MAGIC)) == _MAGIC


def raw_bytes(array: np.ndarray) -> memoryview:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8).data


def _aligned(offset: int) -> int:
    return -(-offset // _ALIGNMENT) * _ALIGNMENT


def _chunks(header: Any, arrays: list[np.ndarray]) -> Iterator[Any]:
    described = [[np.lib.format.dtype_to_descr(each.dtype), each.shape] for each in arrays]
    text = json.dumps({"arrays": described, "index": header}, ensure_ascii=False)
    encoded = text.encode("utf-8", "surrogatepass")
    yield _PREFIX.pack(_MAGIC, FORMAT, len(encoded)) + encoded
    offset = _PREFIX.size + len(encoded)
    for array in arrays:
        yield bytes(_aligned(offset) - offset)
        yield raw_bytes(array)
        offset = _aligned(offset) + array.nbytes


def write(path: PathLike, header: Any, arrays: list[np.ndarray]) -> None:
    """Replace the file at `path`, whole or not at all."""
    if os.path.exists(path) and not os.path.isfile(path):
        raise FileError(f"cannot save the index to {path}: it is not a regular file")
    try:
        with replacing(path) as draft, open(draft, "wb") as file:
            checksum = xxhash.xxh3_128()
            for chunk in _chunks(header, arrays):
                checksum.update(chunk)
                file.write(chunk)
            file.write(checksum.digest())
    except OSError as error:
        raise _file_error(f"cannot save the index to {path}", error) from error


def _file_error(what: str, error: OSError) -> FileError:
    kind = MissingFileError if isinstance(error, FileNotFoundError) else FileError
    ours = kind(f"{what}: {error.strerror or error}")
    ours.errno = error.errno
    return ours


def read(path: PathLike) -> tuple[Any, list[np.ndarray]]:
    """Return the header and the read-only arrays of a whole, undamaged file."""
    with opened(path) as content:
        return content


@contextlib.contextmanager
def opened(
    path: PathLike, workers: int = 1, mapped: bool = False, early: bool = False
) -> Iterator[tuple[Any, list[np.ndarray]]]:
    """Yield what `read` returns. The block ends without an error only if the file is undamaged.

    With `early`, a large file is hashed on another thread while the block is already running.
    With `mapped`, the arrays are the file's own pages, for as long as any of them lives.
    """
    try:
        whole, header_bytes = _content(path, workers, mapped)
    except OSError as error:
        raise _file_error(f"cannot read the index {path}", error) from error
    content, digests = whole[:-_CHECKSUM_BYTES], list[bytes]()

    def hash_content() -> None:
        digests.append(xxhash.xxh3_128_digest(content.data))

    def require_checksum() -> None:
        if digests != [whole[-_CHECKSUM_BYTES:].tobytes()]:
            problem = f"{path} is truncated or damaged: its checksum does not match"
            raise StorageError(problem) from None

    if not early or workers == 1 or len(content) < _READ_BYTES:
        hash_content()
        require_checksum()
        yield _parsed(path, content, header_bytes)
        return
    (hashing := threading.Thread(target=hash_content, daemon=True)).start()
    try:
        yield _parsed(path, content, header_bytes)
    finally:
        hashing.join()
        require_checksum()


def _parsed(path: PathLike, content: np.ndarray, header_bytes: int) -> tuple[Any, list[np.ndarray]]:
    with malformed(path):
        offset = _PREFIX.size + header_bytes
        parsed = json.loads(str(content[_PREFIX.size : offset].data, "utf-8", "surrogatepass"))
        arrays = []
        for description, shape in parsed["arrays"]:
            dtype = np.lib.format.descr_to_dtype(_as_tuples(description))
            if dtype.hasobject or not dtype.itemsize or min(shape, default=0) < 0:
                raise ValueError(f"an array of {dtype} with the shape {shape}")
            start = _aligned(offset)
            offset = start + math.prod(shape) * dtype.itemsize
            arrays.append(content[start:offset].view(dtype).reshape(shape))
        if offset != len(content):
            raise ValueError("the arrays do not fill the file")
        return parsed["index"], arrays


def _as_tuples(description: Any) -> Any:
    """JSON turned the fields of a structured dtype into lists."""
    if isinstance(description, str):
        return description
    return [(name, _as_tuples(kind), *map(tuple, shape)) for name, kind, *shape in description]


def _fill(content: np.ndarray, file: io.FileIO, workers: int) -> None:
    """Read a file into `content`, whose end stays as it is if the file has shrunk."""

    def read_at(start: int, stop: int) -> None:
        count = 1
        while count and start < stop:
            count = _read_into(file, content[start:stop].data, start)
            start += count

    workers = workers if hasattr(os, "preadv") else 1
    spread(
        len(content),
        lambda _: contextlib.nullcontext(read_at),
        workers,
        first=_READ_BYTES,
        fixed=True,
    )


def _read_into(file: io.FileIO, buffer: memoryview, offset: int) -> int:
    if hasattr(os, "preadv"):  # Threads can share a file only if they do not seek.
        return os.preadv(file.fileno(), [buffer], offset)
    file.seek(offset)
    return file.readinto(buffer) or 0


def _content(path: PathLike, workers: int, mapped: bool) -> tuple[np.ndarray, int]:
    with open(path, "rb", buffering=0) as file:
        size, prefix = os.fstat(file.fileno()).st_size, file.read(_PREFIX.size)
        if not prefix or not _MAGIC.startswith(prefix[: len(_MAGIC)]):
            raise StorageError(f"{path} is not a metricspace index")
        if size < _PREFIX.size + _CHECKSUM_BYTES:
            raise StorageError(f"{path} is truncated")
        _, version, header_bytes = _PREFIX.unpack(prefix)
        if version > FORMAT:
            raise StorageError(
                f"{path} is in format {version}, newer than this metricspace reads ({FORMAT}); "
                "upgrade metricspace"
            )
        if mapped:
            whole = np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), np.uint8)
        else:
            room = np.empty(size + _ALIGNMENT, np.uint8)
            whole = room[-room.ctypes.data % _ALIGNMENT :][:size]
            _fill(whole, file, workers)
    whole.setflags(write=False)
    return whole, header_bytes


@contextlib.contextmanager
def malformed(path: PathLike) -> Iterator[None]:
    """Report whatever goes wrong in interpreting a file's content as the file's fault."""
    try:
        yield
    except (StorageError, UnknownNameError, ImportError, MemoryError):
        raise
    except Exception as error:
        raise StorageError(
            f"{path} is not a valid index: {type(error).__name__}: {error}"
        ) from error
