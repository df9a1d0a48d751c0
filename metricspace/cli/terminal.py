"""Text on its way to or from a terminal."""

from __future__ import annotations

import contextlib
import re
import sys
from collections.abc import Iterable
from typing import Any

import click

from metricspace.writing import printable

__all__ = [
    "calls_saved",
    "counted",
    "printable",
    "progress_bar",
    "require_decoded",
    "say",
    "stdin_is_terminal",
]


def stdin_is_terminal() -> bool:
    """Tell whether standard input, which may be closed, is a terminal."""
    return sys.stdin is not None and sys.stdin.isatty()


def require_decoded(arguments: Iterable[str], noun: str) -> None:
    """Refuse an argument whose bytes were not text in the system's encoding."""
    for argument in arguments:
        if re.search("[\udc80-\udcff]", argument):
            encoding = sys.getfilesystemencoding()
            raise click.UsageError(f"the {noun} {argument!r} is not {encoding} text")


def say(message: str) -> None:
    """Write one line to standard error."""
    print(printable(message), file=sys.stderr, flush=True)


def counted(count: int, singular: str, plural: str | None = None) -> str:
    """Return a count with its noun, such as "1 row" or "1,200 rows"."""
    return f"{count:,} {singular if count == 1 else plural or singular + 's'}"


def calls_saved(calls: int, scan_calls: int) -> str:
    """Describe `calls` beside the `scan_calls` that measuring everything would take."""
    if calls >= scan_calls:
        return f"{counted(calls, 'distance call')}, none saved"
    saved = 1000 * (scan_calls - calls) // scan_calls / 10  # Rounded down: never a false 100%.
    return f"{counted(calls, 'distance call')} in place of {scan_calls:,}, {saved:g}% saved"


def progress_bar(unit: str, hidden: bool) -> Any:
    """Return a context with a counter for long work, or with None if nobody would see it."""
    if hidden or not sys.stderr.isatty():
        return contextlib.nullcontext()
    from tqdm import tqdm

    return tqdm(unit=f" {unit}", unit_scale=True, leave=False, delay=1)
