"""Telling prose from the code and markup around it.

The result is the text with everything else painted over, character for character, so that a place
in one is the same place in the other.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from typing import Any

from metricspace import InvalidValueError

#: Where something that is not prose starts and stops, and whether the letters that touch it are
#: part of it, as in "`int`s".
Span = tuple[int, int, bool]

_PLAIN_SUFFIXES = {"": None, ".txt": None, ".md": "markdown", ".mdx": "markdown", ".rst": "rst"}
_TABLE_SUFFIXES = (".csv", ".tsv", ".tab", ".psv")
_LIST_FOR_TOOLS = re.compile(
    r".*(?:requirements|constraints).*\.(?:txt|in)|robots\.txt|\.env|\.\w*ignore"
)
_NOT_LINE_END = re.compile(r"[^\r\n]")
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
_FIRST_WORDS = re.compile(r"(?i)\s*(?:(?P<html><!doctype html|<html)|(?P<xml><\?xml))")

_MAY_HAVE_BLOCKS = re.compile(r"```|~~~|    |\t|\]:")
_CODE_ELEMENTS = "code|kbd|math|pre|samp|script|style|svg|textarea|tt|var"
_EMBEDDED = re.compile(
    rf"(?is)<({_CODE_ELEMENTS})\b[^<>]*>(?:(?!<\1\b).){{0,50000}}?</\1\s*>"
    r"|<!--.{0,5000}?-->|<\?.{0,5000}?\?>|<%.{0,5000}?%>|\{\{.{0,500}?\}\}|\{%.{0,500}?%\}"
)
_CODE_SPAN = re.compile(r"(?s)(?<!`)(`++)(?:(?!\n\s*\n).){1,1000}?(?<!`)\1(?!`)")
_INLINE_MARKUP = re.compile(
    r"</?[A-Za-z][^<>]{0,2000}>"
    r"|\]\([^)\n]{0,2000}\)|\]\[[^\]\n]{0,200}\]|\[[\^!][^\]\n]{0,200}\]"
    r"|\$\$[^$]{1,5000}\$\$|\$(?![\s\d])[^$\n]{1,200}(?<!\s)\$"
)
_BRACKETED = re.compile(r"\[([^\[\]\n]{1,200})\]")
_FRONT_MATTER = re.compile(r"(?s)(---|\+\+\+)\r?\n(?=[\w-]+ ?[:=]).*?\n\1\s")
_RST_BLOCK = re.compile(r"(?m)^( *+)(?:(?=\.\. )|.*(?=::\r?$))(.*\n(?:\1[ \t].*\n?|[ \t\r]*\n)*)")
_SENTENCE = re.compile(r"\s*[\"“'‘(]?(?![a-z])[^\W\d_][^={}\[\]<>_$\\|]*")
_CODE_LINE = re.compile(
    r"""(?mx)^[ \t]*+(?:
        (?:[\w.\[\]*:<>]++,?[ ]){0,2}[\w.\[\]]++[ ]?[-+*/|&:]?=[ ]?[^\s=].*
      | .*(?:\{|[)\]}];|\w\(.*\):) | [}\])][,;]? | [\w.]++\(.*\)
      | import[ ][\w.]+(?:(?:,[ ]|[ ]as[ ])[\w.]+)*;? | from[ ][\w.]+[ ]import[ ].*
      | (?:\#include|\#define|typedef|>>>|\$)[ ].* | class[ ]\w+: | return[ ]\S+
      | (?:SELECT|INSERT|UPDATE|DELETE|CREATE)[ ].*\b(?:FROM|INTO|SET|TABLE)\b.*
    )[ \t\r]*$"""
)
# A text in which this share of the lines are plainly code is a program, strings and all.
_PROGRAM_SHARE, _FEWEST_PROGRAM_LINES = 0.25, 3
_LONGEST_CODE_LINE = 400

_TEX_PROSE = "caption|chapter|emph|footnote|item|paragraph|(?:sub)*section|text(?:bf|it|sc)?|title"
_TEX_CODE = re.compile(
    r"(?s)\\begin\{(?!document|abstract|itemize|enumerate|description|quot|center|figure|frame"
    r"|table|theorem|lemma|proof)([\w*]+)\}.*?(?:\\end\{\1\}|\Z)|\\verb(\S).*?\2|\\[\"'`^~=.]\{?\w"
    rf"|\\(?!(?:{_TEX_PROSE})\b)[a-zA-Z]+\*?(?:\[[^\]]*\]|\{{(?:[^{{}}]|\{{[^{{}}]*\}})*\}})+"
)
# Comments that tools read: "noqa", "//go:build", "#SBATCH", "# pylint: disable", "/*+ hint */".
_DIRECTIVE = re.compile(
    r"(?m)^[ \t]*(?:\#|//|--|/\*|;|%)[^\s#/*;%-].*|^\W*(?:[a-z][\w.-]*:|@\w|-\*-).*"
    r"|^.*\b(?:no(?:qa|sec|lint\w*|inspection)|NO[A-Z]+|[a-z]+lint|pragma|shellcheck|istanbul"
    r"|prettier|clang-\w+|vim?:|fall(?:s? ?)thr\w+)\b.*"
)
_WORD = re.compile(r"\w+")


def syntax_of(path: str | os.PathLike[str]) -> str | None:
    """Return the syntax that a file's name implies, or None for plain text."""
    name = os.path.basename(path).removesuffix(".gz")
    suffix = os.path.splitext(name)[1].lower()
    if suffix in _TABLE_SUFFIXES:
        return "csv"
    if _LIST_FOR_TOOLS.fullmatch(name):
        return "bash"  # Only their comments are prose, and those are like a shell's.
    if name == "-" or (suffix in _PLAIN_SUFFIXES and name.islower() and "." in name):
        return _PLAIN_SUFFIXES[suffix]
    from pygments.lexers import find_lexer_class_for_filename

    lexer = find_lexer_class_for_filename(name) or find_lexer_class_for_filename(name.lower())
    syntax = lexer.aliases[0] if lexer and lexer.aliases else None
    return {"text": None, "restructuredtext": "rst"}.get(syntax or "text", syntax)


def prose_of(text: str, syntax: str | None, *, changing: bool) -> str:
    """Return `text` with all but its prose painted over.

    Docstrings and a table's cells are prose only if it is not for `changing`: programs read them.
    """
    if syntax == "csv":
        return _painted(text, [(0, len(text), False)]) if changing else text
    if syntax is None and (opening := _FIRST_WORDS.match(text)):
        syntax = opening.lastgroup
    if syntax in (None, "markdown", "md", "rst") and not text.startswith("#!"):
        return _marked_up_prose(text, syntax)
    from pygments import lexers, util

    try:
        lexer = lexers.get_lexer_by_name(syntax) if syntax else lexers.guess_lexer(text[:200])
    except util.ClassNotFound:
        raise InvalidValueError(
            f"unknown syntax {syntax!r}; give a name that Pygments knows, such as 'python', "
            "'markdown' or 'html'"
        ) from None
    if lexer.name == "Text only" and syntax:
        return text
    if lexer.name in ("HTML", "TeX"):
        return _document_prose(text, lexer)
    return _comments(text, lexer, changing)


def _painted(text: str, spans: Iterable[Span]) -> str:
    pieces: list[str] = []
    copied = 0
    for start, stop, sticks in sorted(spans):
        if stop > copied:
            start = max(start, copied)
            in_word = text[start - 1 : start].isalpha() and text[stop : stop + 1].isalpha()
            paint = "_" if sticks or in_word else "\0"
            pieces += text[copied:start], _NOT_LINE_END.sub(paint, text[start:stop])
            copied = stop
    return "".join(pieces) + text[copied:]


def _matches(pattern: re.Pattern[str], text: str, sticks: bool = False) -> Iterator[Span]:
    return ((*match.span(), sticks) for match in pattern.finditer(text))


def _marked_up_prose(text: str, syntax: str | None) -> str:
    """Read Markdown or reStructuredText, or plain text that may have some of either in it."""
    spans = []
    if front := _FRONT_MATTER.match(text):
        spans.append((*front.span(), False))
    if syntax == "rst" or (syntax is None and "::" in text):
        spans += [(*block.span(2), False) for block in _RST_BLOCK.finditer(text)]
    if syntax != "rst" and _MAY_HAVE_BLOCKS.search(text):
        spans += _markdown_code(text, surely=syntax is not None)
    text = _painted(text, spans)
    code = list(_code_lines(text))
    if code and syntax is None:
        lines = sum(bool(line.strip(" \t\0")) for line in text.splitlines())
        if len(code) > _PROGRAM_SHARE * lines and len(code) >= _FEWEST_PROGRAM_LINES:
            code = [(0, len(text), False)]
    text = _painted(text, [*code, *_matches(_CODE_SPAN, text, True)])
    return _painted(text, [*_matches(_EMBEDDED, text), *_matches(_INLINE_MARKUP, text)])


def _code_lines(text: str) -> Iterator[Span]:
    for line in _LINE.finditer(text):
        if len(line[0]) <= _LONGEST_CODE_LINE and _CODE_LINE.match(line[0]):
            yield *line.span(), False


def _markdown_code(text: str, surely: bool) -> Iterator[Span]:
    """Yield the blocks of code and the labels of links. Plain text may also indent its prose."""
    from markdown_it import MarkdownIt

    found: dict[str, Any] = {}
    blocks = MarkdownIt().disable("inline").parse(text, found)
    starts = [*(line.start() for line in _LINE.finditer(text)), len(text)]
    for block in blocks:
        is_code = block.type == "code_block" and (surely or not _SENTENCE.fullmatch(block.content))
        if block.map and (is_code or block.type == "fence"):
            yield starts[block.map[0]], starts[min(block.map[1], len(starts) - 1)], False
    labels = found.get("references", {})
    for match in _BRACKETED.finditer(text) if labels else ():
        if " ".join(match[1].upper().split()) in labels:
            yield *match.span(), False
    for reference in labels.values():
        yield starts[reference["map"][0]], starts[reference["map"][1]], False


def _tokens(text: str, lexer: Any) -> Iterator[tuple[int, int, Any]]:
    """Yield where each token starts and stops, and its kind, until the lexer goes astray."""
    from pygments.token import Error

    # Lexers expect line feeds. These changes move nothing but a line's last backslash.
    source = text.replace("\\\r\n", " \\\n").replace("\r\n", " \n").replace("\r", "\n") + "\n"
    start = 0
    for _, kind, value in lexer.get_tokens_unprocessed(source):
        if not source.startswith(value, start) or (kind in Error and value in "\"'`"):
            return
        yield start, min(start + len(value), len(text)), kind
        start += len(value)


def _all_but(kept: Iterable[tuple[int, int]], length: int) -> Iterator[Span]:
    reached = 0
    for start, stop in (*kept, (length, length)):
        if start > reached:
            yield reached, start, False
        reached = stop


def _document_prose(text: str, lexer: Any) -> str:
    from pygments.token import Text

    kept = [(start, stop) for start, stop, kind in _tokens(text, lexer) if kind in Text]
    code = _matches(_TEX_CODE, text, True) if lexer.name == "TeX" else _matches(_EMBEDDED, text)
    return _painted(text, [*_all_but(kept, len(text)), *code])


def _comments(text: str, lexer: Any, changing: bool) -> str:
    from pygments.token import Comment, Name, String

    kinds = {Comment, Comment.Single, Comment.Multiline, Comment.Singleline}
    if not changing:
        kinds.add(String.Doc)
    kept, names = [], set()
    for start, stop, kind in _tokens(text, lexer):
        if kind in kinds:
            kept.append((start, stop))
        elif kind in Name:
            names.add(text[start:stop])
    spans = list(_all_but(kept, len(text)))
    for start, stop in kept:
        comment = text[start:stop]
        bare = re.sub(r"(?m)^[ \t]*[#/*;%-]+", lambda marks: " " * len(marks[0]), comment)
        named = ((*word.span(), False) for word in _WORD.finditer(comment) if word[0] in names)
        inner = (*_matches(_DIRECTIVE, comment), *_code_lines(bare), *named)
        for first, last, sticks in (*inner, *_matches(_CODE_SPAN, comment, True)):
            spans.append((start + first, start + last, sticks))
    return _painted(text, spans)
