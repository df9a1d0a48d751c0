"""Spelling out the words that a Hunspell dictionary describes by stems and affixes.

This only supplies words to suggest. Hunspell itself has the last word on each, so a rule that is
not followed here costs a suggestion, and never gives a wrong one.
"""

from __future__ import annotations

import functools
import itertools
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from metricspace import InvalidValueError
from metricspace.spell.wordlist import LONGEST_WORD

#: Languages such as Turkish and Finnish have billions of forms. No stem gets more than a few
#: shares of the room that is left.
MOST_FORMS = 2_500_000
_MOST_SHARES = 8

_ENCODING = re.compile(rb"(?m)^(?:\xef\xbb\xbf)?SET[ \t]+(?:microsoft-)?(\S+)")
_ENTRY = re.compile(r"(?m)^(\S(?:\\/|[^/\t\r\n])*?)(?:/(\S*)|[ \t]+\w\w:|[ \t]*(?=[\t\r\n]|\Z)).*")
_CONDITION_PART = re.compile(r"\[[^\]]*\]|.")
_COMPOUNDING = ("COMPOUNDFLAG", "COMPOUNDBEGIN", "COMPOUNDMIDDLE", "COMPOUNDEND", "COMPOUNDLAST")
Flags = frozenset[str]


class _Affix(NamedTuple):
    stripped: str
    added: str
    flags: Flags
    crosses: bool
    condition: re.Pattern[str]
    reach: int


class Form(NamedTuple):
    """A word, or a part of compounds."""

    text: str
    affixes: int
    stands_alone: bool
    compounds: bool


class Rules:
    """What an .aff file says about the forms of words."""

    def __init__(self, aff: bytes) -> None:
        named = _ENCODING.search(aff)
        self.encoding = named[1].decode("latin-1") if named else "iso8859-1"
        try:
            text = aff.decode(self.encoding, "replace").removeprefix("\ufeff")
        except LookupError:
            raise InvalidValueError(f"Python cannot read the encoding {self.encoding!r}") from None
        lines: dict[str, list[list[str]]] = defaultdict(list)
        for name, *fields in filter(None, map(str.split, text.split("\n"))):
            if fields:
                lines[name].append(fields)
        self._flag_type = next(iter(lines["FLAG"]), [""])[0]
        self._aliases = [fields[0] for fields in lines["AF"][1:]]
        #: Pairs of what is often typed and what was meant.
        self.replacements = [(fields[0], fields[1]) for fields in lines["REP"] if len(fields) > 1]

        def marks(*names: str) -> Flags:
            return frozenset().union(*(self._split(line[0]) for n in names for line in lines[n]))

        self._barred = marks("FORBIDDENWORD", "NOSUGGEST")
        self._unfinished = marks("NEEDAFFIX", "PSEUDOROOT")
        self._bound, self._compounding = marks("ONLYINCOMPOUND"), marks(*_COMPOUNDING)
        self._circumfix = marks("CIRCUMFIX")
        self._affixes = {kind: self._read_affixes(lines[kind], kind) for kind in ("PFX", "SFX")}
        self._reach = {
            kind: max((affix.reach for group in groups.values() for affix in group), default=0)
            for kind, groups in self._affixes.items()
        }
        self._fitting = functools.lru_cache(1 << 16)(self._find_fitting)
        self._flags = functools.cache(self._read_flags)

    def _split(self, flags: str) -> list[str]:
        if self._flag_type == "num":
            return flags.split(",")
        return re.findall("..?" if self._flag_type == "long" else ".", flags)

    def _read_flags(self, flags: str) -> Flags:
        if flags.isdigit() and 0 < int(flags) <= len(self._aliases):
            flags = self._aliases[int(flags) - 1]
        return frozenset(self._split(flags))

    def _read_affixes(self, lines: list[list[str]], kind: str) -> dict[str, list[_Affix]]:
        groups: dict[str, list[_Affix]] = defaultdict(list)
        crosses, left = False, 0
        for flag, stripped, added, condition, *_ in (line + ["."] * 3 for line in lines):
            if not left:
                crosses, left = stripped == "Y", int(added) if added.isdigit() else 0
                continue
            left -= 1
            added, _, flags = added.partition("/")
            parts = [_pattern_for(part) for part in _CONDITION_PART.findall(condition)]
            pattern = re.compile("".join(parts) + "$" if kind == "SFX" else "^" + "".join(parts))
            stripped, added = ("" if text == "0" else text for text in (stripped, added))
            reach = max(len(parts), len(stripped))
            groups[flag].append(
                _Affix(stripped, added, self._read_flags(flags), crosses, pattern, reach)
            )
        return groups

    def _find_fitting(self, kind: str, flags: Flags, end: str) -> list[_Affix]:
        """Return the affixes of some flags that fit a word with this end."""
        has = end.endswith if kind == "SFX" else end.startswith
        return [
            affix
            for flag in sorted(flags)
            for affix in self._affixes[kind].get(flag, ())
            if has(affix.stripped) and affix.condition.search(end)
        ]

    def _suffixed(self, word: str, flags: Flags) -> Iterator[tuple[str, _Affix]]:
        for affix in self._fitting("SFX", flags, word[-self._reach["SFX"] :]) if flags else ():
            yield word[: len(word) - len(affix.stripped)] + affix.added, affix

    def _prefixed(self, word: str, flags: Flags) -> Iterator[tuple[str, _Affix]]:
        for affix in self._fitting("PFX", flags, word[: self._reach["PFX"]]):
            yield affix.added + word[len(affix.stripped) :], affix

    def _derived(self, stem: str, flags: Flags) -> Iterator[tuple[str, tuple[_Affix, ...]]]:
        """Yield a stem's forms with their affixes, roughly the simplest first."""
        once = [(word, (affix,)) for word, affix in self._suffixed(stem, flags)]
        yield stem, ()
        yield from once
        for word, prefix in self._prefixed(stem, flags) if self._affixes["PFX"] else ():
            yield word, (prefix,)
            yield from (
                (both, (prefix, suffix)) for both, suffix in self._suffixed(word, prefix.flags)
            )
        for word, (first,) in once:
            if first.flags:
                yield from (
                    (two, (first, second)) for two, second in self._suffixed(word, first.flags)
                )
        for word, (suffix,) in once if self._affixes["PFX"] else ():
            for both, prefix in self._prefixed(word, flags | suffix.flags):
                if prefix.crosses and suffix.crosses:
                    yield both, (prefix, suffix)

    def forms(self, dic: bytes) -> Iterator[Form]:
        """Yield the forms of the stems in a .dic file. Some may come more than once."""
        entries = _ENTRY.findall(dic.decode(self.encoding, "replace").partition("\n")[2])
        stems = [(stem.replace("\\/", "/"), self._flags(flags)) for stem, flags in entries]
        barred = {stem for stem, flags in stems if flags & self._barred}
        stems = [
            (stem, flags)
            for stem, flags in stems
            if not flags & self._barred and len(stem) <= LONGEST_WORD // 2 and stem.isprintable()
        ]
        barred.difference_update(stem for stem, _ in stems)
        room = MOST_FORMS
        for number, (stem, flags) in enumerate(stems):
            share = max(_MOST_SHARES * room // (len(stems) - number + _MOST_SHARES), 1)
            for word, affixes in itertools.islice(self._derived(stem, flags), share):
                if (form := self._form(word, flags, affixes)) and word not in barred:
                    room -= 1
                    yield form

    def _form(self, word: str, flags: Flags, affixes: tuple[_Affix, ...]) -> Form | None:
        """Describe a stem with some affixes, unless it needs another."""
        marks = [affix.flags for affix in affixes]
        if any(marks):
            flags = flags.union(*marks)
            if sum(bool(each & self._circumfix) for each in marks) == 1:
                return None
        if flags & self._unfinished and all(each & self._unfinished for each in marks):
            return None
        if not word or word != word.strip("-"):
            return None
        return Form(word, len(affixes), not flags & self._bound, bool(flags & self._compounding))


def _pattern_for(part: str) -> str:
    """Translate a letter, a dot or a class of letters, in which a hyphen is only a hyphen."""
    if part == "." or len(part) < 3:
        return part if part == "." else re.escape(part)
    negated = part[1] == "^" and len(part) > 3
    return f"[{'^' * negated}{re.escape(part[1 + negated : -1])}]"
