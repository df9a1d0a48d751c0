"""The files that keep machine code, each named by a hash of all that it depends on."""

from __future__ import annotations

import contextlib
import hashlib
import os
import sys
from collections.abc import Callable
from typing import Any

from metricspace.drafts import replacing

CORE = __name__.partition(".")[0]
SHIPPED = "_machine_code"
"""The folder, at the top of a package, in which its wheel has a folder for each level."""
_CHECKSUM_BYTES = hashlib.sha256().digest_size


def shipped_folder(module: str, level: str) -> str | None:
    """Return where a module's package has the code for a level that it was installed with."""
    package = sys.modules.get(module.partition(".")[0])
    folders = (os.path.join(root, SHIPPED, level) for root in getattr(package, "__path__", ()))
    return next(filter(os.path.isdir, folders), None)


def cache_folders(function: Callable[..., Any]) -> list[str]:
    """Return where code that was compiled after installing may be kept, best first."""
    chosen = os.environ.get("METRICSPACE_CODE_DIR") or os.environ.get("NUMBA_CACHE_DIR")
    if chosen:
        return [chosen]
    source = function.__code__.co_filename
    folders = []
    if os.path.isfile(source):
        folders.append(os.path.join(os.path.dirname(source), "__pycache__"))
    caches = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    if os.path.isabs(caches):
        folders.append(os.path.join(caches, "metricspace"))
    return folders


def read(folders: list[str], name: str) -> bytes | None:
    """Return what the first of the folders keeps under `name`. A damaged file counts as absent."""
    for folder in folders:
        with contextlib.suppress(OSError), open(os.path.join(folder, name), "rb") as file:
            checksum, content = file.read(_CHECKSUM_BYTES), file.read()
            if checksum == _checksum(name, content):
                return content
    return None


def write(folders: list[str], name: str, content: bytes) -> None:
    """Keep `content` in the first folder that takes it. Failing costs only a later compilation."""
    for folder in folders:
        with contextlib.suppress(OSError):
            os.makedirs(folder, exist_ok=True)
            with replacing(os.path.join(folder, name)) as draft:
                draft.write_bytes(sealed(name, content))
            return


def sealed(name: str, content: bytes) -> bytes:
    """Return the bytes of the file that keeps `content`."""
    return _checksum(name, content) + content


def _checksum(name: str, content: bytes) -> bytes:
    return hashlib.sha256(name.encode() + content).digest()
