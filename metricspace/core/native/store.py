"""The files that keep compiled code, each under a hash of all that it depends on."""

from __future__ import annotations

import contextlib
import hashlib
import os
from pathlib import Path

_CHECKSUM_BYTES = hashlib.sha256().digest_size


def folders(source: str) -> list[Path]:
    """Return where the code of a function from the file `source` may be kept, best first."""
    chosen = os.environ.get("METRICSPACE_CODE_DIR") or os.environ.get("NUMBA_CACHE_DIR")
    if chosen:
        return [Path(chosen)]
    beside = [Path(source).parent / "__pycache__"] if os.path.isfile(source) else []
    caches = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return [*beside, Path(caches, "metricspace")] if os.path.isabs(caches) else beside


def read(places: list[Path], key: str) -> bytes | None:
    """Return what is stored under `key`. A damaged file counts as absent."""
    for folder in places:
        with contextlib.suppress(OSError):
            stored = (folder / f"{key}.code").read_bytes()
            content = stored[_CHECKSUM_BYTES:]
            if stored[:_CHECKSUM_BYTES] == _checksum(key, content):
                return content
    return None


def write(places: list[Path], key: str, content: bytes) -> None:
    """Store `content` in the first folder that takes it. Failing costs only a later compilation."""
    for folder in places:
        draft = folder / f"{key}.{os.urandom(6).hex()}.tmp"
        try:
            folder.mkdir(parents=True, exist_ok=True)
            draft.write_bytes(_checksum(key, content) + content)
            draft.replace(folder / f"{key}.code")
            return
        except OSError:
            with contextlib.suppress(OSError):
                draft.unlink()


def _checksum(key: str, content: bytes) -> bytes:
    return hashlib.sha256(key.encode() + content).digest()
