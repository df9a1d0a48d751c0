"""The errors that metricspace raises. Each is also the builtin error that fits it."""

from __future__ import annotations

import importlib
import reprlib
from types import ModuleType


class MetricSpaceError(Exception):
    """Base of all our errors."""

    position: int | None = None
    """If one item is at fault: its place among those being added, or among the queries."""


class InvalidValueError(MetricSpaceError, ValueError):
    """An item, query or argument has the right type but a value that cannot be used."""


class InvalidTypeError(MetricSpaceError, TypeError, ValueError):
    """An item, query or argument is of a kind that cannot be used."""


class DistanceError(MetricSpaceError, ValueError):
    """A distance came out as NaN, negative, or not a number at all."""

    positions: tuple[int, ...] = ()
    """The places of the query and the item, among the queries and the stored items."""


class GeometryError(MetricSpaceError, ValueError):
    """A metric lacks a property that the work needs, or contradicts one that it declares."""


class UnmetNeedsError(GeometryError):
    """A metric lacks something that an algorithm's `Needs` list."""


class ExecutorError(MetricSpaceError, RuntimeError):
    """An executor could not measure distances: a worker died, or something would not pickle."""


class LimitError(MetricSpaceError, ValueError):
    """The work would pass a stated limit, such as ``max_build_calls``."""


class TooLargeError(LimitError, MemoryError):
    """A result or an algorithm's tables would not fit in the memory allowed."""


class UnknownNameError(MetricSpaceError, LookupError, ValueError):
    """No installed plugin offers a metric or algorithm of this name."""


class UnknownIdError(MetricSpaceError, KeyError, IndexError):
    """No stored item has this id."""

    __str__ = Exception.__str__


class PluginError(MetricSpaceError, RuntimeError, ValueError):
    """Two plugins claim one name, or a plugin breaks its contract."""


class StorageError(MetricSpaceError, ValueError):
    """A saved index or a cache file cannot be read or written as asked."""


class FileError(StorageError, OSError):
    """The system refused to read or write a file, as when the disk is full."""


class MissingFileError(FileError, FileNotFoundError):
    """There is no such file or folder."""


class MissingExtraError(MetricSpaceError, ImportError):
    """An optional dependency is not installed."""


class BadItem(Exception):
    """Raised by a kernel's ``pack``; the index reports it with the item's id and value.

    Parameters
    ----------
    position
        The item's place in the sequence given to ``pack``.
    problem
        The rest of a sentence that starts with the item: "has 3 coordinates; expected 2".
    error
        The class of the error that the user gets.
    """

    def __init__(
        self, position: int, problem: str, error: type[MetricSpaceError] = InvalidValueError
    ) -> None:
        super().__init__(position, problem, error)
        self.position = int(position)
        self.problem = problem
        self.error = error

    def named(self, label: str, item: object) -> MetricSpaceError:
        """Return the user's error, calling the item `label`."""
        error = self.error(f"{label} ({brief(item)}) {self.problem}")
        error.position = self.position
        return error


_BRIEF = reprlib.Repr()
_BRIEF.maxstring = _BRIEF.maxother = 70


def brief(value: object) -> str:
    """Return a short, one-line ``repr`` for a message."""
    return " ".join(_BRIEF.repr(value).split())


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or raise an error that says how to install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"this needs {module.partition('.')[0]}, which is not installed; "
            f'in your copy of metricspace, run: pip install ".[{extra}]"'
        ) from error
