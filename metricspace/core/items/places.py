"""Finds the latitude and the longitude among the names of columns."""

from __future__ import annotations

import functools
import re
from collections.abc import Hashable, Iterable

_LATITUDE = re.compile("lat(itud[eo]?)?s?")
_LONGITUDE = re.compile("(longitud[eo]?|long?|lng)s?")
_WORD = re.compile("[A-Z]?[a-z]+|[A-Z]+(?![a-z])")


def lat_lon(names: Iterable[Hashable]) -> tuple[Hashable, Hashable] | None:
    """Return the names of the latitude and the longitude, if these columns hold just one place.

    Those are two names that differ only in saying so, such as ``stop_lat`` and ``stop_lon``; or
    else the only names with such words. Where there are two columns, one such name is enough.

    Examples
    --------
    >>> lat_lon(["name", "Lng", "Latitude"])
    ('Latitude', 'Lng')
    """
    return _lat_lon(tuple(names))


@functools.lru_cache(64)
def _lat_lon(names: tuple[Hashable, ...]) -> tuple[Hashable, Hashable] | None:
    latitudes, longitudes = _by_rest(_LATITUDE, names), _by_rest(_LONGITUDE, names)
    pairs = {
        (a, b) for rest in latitudes for a in latitudes[rest] for b in longitudes.get(rest, ())
    }
    if pairs:
        return pairs.pop() if len(pairs) == 1 else None
    north, east = _with_word(_LATITUDE, names), _with_word(_LONGITUDE, names)
    if len(names) == 2:
        north = north or [name for name in names if name not in east]
        east = east or [name for name in names if name not in north]
    return (north[0], east[0]) if len(north) == len(east) == 1 and north != east else None


def _by_rest(word: re.Pattern[str], names: Iterable[Hashable]) -> dict[object, list[Hashable]]:
    """Group the names that hold `word` by what stands around it."""
    groups: dict[object, list[Hashable]] = {}
    for name in names:
        text = str(name).strip().lower()
        for found in word.finditer(text):
            groups.setdefault((text[: found.start()], text[found.end() :]), []).append(name)
    return groups


def _with_word(word: re.Pattern[str], names: Iterable[Hashable]) -> list[Hashable]:
    return [n for n in names if any(word.fullmatch(w.lower()) for w in _WORD.findall(str(n)))]
