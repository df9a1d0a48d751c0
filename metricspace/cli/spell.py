"""``metricspace spell``: check or correct words and text."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable, Iterator
from typing import TextIO

import click

from metricspace.cli.terminal import printable
from metricspace.spell import Finding, Speller
from metricspace.spell.prose import Locator
from metricspace.textfiles import open_text

FOUND = 1

# Small enough that no block can pass the speller's limits for one text, and longer than any
# run without a space that it would look into.
_BLOCK = 90_000
_UP_TO_LAST_LINE = re.compile(r".*(?:\n|\r(?=[^\n]))", re.DOTALL)  # Never inside a CR LF.
_UP_TO_LAST_SPACE = re.compile(r".*[^\S\r]", re.DOTALL)


@click.command()
@click.argument("words", nargs=-1, metavar="[WORD]...")
@click.option("--file", "path", metavar="FILE", help="A text to check.  [default: standard input]")
@click.option("--fix", is_flag=True, help="Print the corrected words or text.")
@click.option("--dictionary", metavar="FILE", help="A word a line, with or without counts.")
@click.option("-k", type=click.IntRange(1), default=5, show_default=True, help="Suggestions each.")
@click.option("--max-distance", type=click.IntRange(0), help="The most edits to each WORD.")
@click.option("--encoding", metavar="NAME", help="The text's, such as cp1252.  [default: UTF-8]")
@click.option("--dictionary-encoding", metavar="NAME", help="The dictionary's.  [default: UTF-8]")
@click.pass_context
def spell(
    ctx: click.Context,
    words: tuple[str, ...],
    path: str | None,
    fix: bool,
    dictionary: str | None,
    k: int,
    max_distance: int | None,
    encoding: str | None,
    dictionary_encoding: str | None,
) -> None:
    """Check or correct the spelling of words or a text.

    Each unknown word is reported with its suggestions and, in a text, its line and column. The
    exit status is 1 if any is reported. With --fix the output is UTF-8, only clear mistakes in a
    text are changed, and the status is 0.

    \b
    Examples:
      metricspace spell recieve wierd
      metricspace spell --file notes.txt
      metricspace spell --fix < draft.txt > fixed.txt
    """
    if words and path:
        raise click.UsageError("give either words or --file, not both")
    if not words and max_distance is not None:
        raise click.UsageError("--max-distance applies to words given as arguments, not to a text")
    if not words and not path and sys.stdin.isatty():
        raise click.UsageError("give some words, --file, or a text on standard input")
    if not words and dictionary == (path or "-") == "-":
        raise click.UsageError("the text and the dictionary cannot both be standard input")

    shown = sys.stdout.encoding if sys.stdout.isatty() else "utf-8"
    sys.stdout.reconfigure(  # type: ignore[union-attr]
        encoding=shown, errors="backslashreplace", newline="" if fix else None
    )
    if words:
        speller = _speller(dictionary, dictionary_encoding)
        found = _fix_or_report_words(speller, words, fix, k, max_distance)
    else:
        with open_text(path or "-", encoding) as file:
            speller = _speller(dictionary, dictionary_encoding)
            if fix:
                for block, is_prose in _blocks(file):
                    sys.stdout.write(speller.correct_text(block) if is_prose else block)
            found = not fix and _report_text(speller, file, path or "-", k)
    ctx.exit(FOUND if found else 0)


def _speller(path: str | None, encoding: str | None) -> Speller:
    if path is None:
        return Speller()
    try:
        speller = Speller.from_file(path, encoding=encoding)
    except ValueError as error:
        message = str(error).replace("--encoding", "--dictionary-encoding")
        raise click.ClickException(message) from error
    if not len(speller):
        raise click.ClickException(f"the dictionary {path} has no words")
    return speller


def _fix_or_report_words(
    speller: Speller, words: Iterable[str], fix: bool, k: int, max_distance: int | None
) -> bool:
    found = False
    for word in (part for argument in words for part in argument.split()):
        if fix:
            print(printable(speller.correct(word, max_distance)))
            continue
        suggestions = [each.word for each in speller.suggest(word, k, max_distance)]
        if word in suggestions[:1] or not any(map(str.isalpha, word)):
            print(printable(f"{word}: ok"))
        else:
            print(printable(f"{word}: {_listed(suggestions)}"))
            found = True
    return found


def _report_text(speller: Speller, file: TextIO, name: str, k: int) -> bool:
    found = False
    origin = (1, 1)
    for block, is_prose in _blocks(file):
        for finding in speller.check_text(block, k) if is_prose else ():
            line, column = _moved(origin, finding.line, finding.column)
            print(printable(f"{name}:{line}:{column}: {_described(finding)}"))
            found = True
        origin = _moved(origin, *Locator(block).locate(len(block)))
    return found


def _moved(origin: tuple[int, int], line: int, column: int) -> tuple[int, int]:
    """Return the place in the file of a line and column of the block that starts at `origin`."""
    return origin[0] + line - 1, column + (origin[1] - 1 if line == 1 else 0)


def _described(finding: Finding) -> str:
    word = finding.word if len(finding.word) <= 100 else finding.word[:97] + "..."
    return f"{word}: {_listed([each.word for each in finding.suggestions])}"


def _listed(suggestions: list[str]) -> str:
    return ", ".join(suggestions) or "(no suggestions)"


def _blocks(file: TextIO) -> Iterator[tuple[str, bool]]:
    """Cut a text into blocks of bounded size, at line ends if it has any, or else at spaces.

    Each comes with whether it is prose, and not part of a run too long for any block.
    """
    text, mid_run = file.read(_BLOCK), False
    while text:
        if mid_run:
            space = re.search(r"\s", text)
            cut, is_prose, mid_run = space.start() if space else len(text), False, not space
        elif len(text) < _BLOCK:
            cut, is_prose = len(text), True
        else:
            whole = _UP_TO_LAST_LINE.match(text) or _UP_TO_LAST_SPACE.match(text)
            cut, is_prose, mid_run = (whole.end(), True, False) if whole else (1, False, True)
        yield text[:cut], is_prose
        text = text[cut:] + file.read(cut)
