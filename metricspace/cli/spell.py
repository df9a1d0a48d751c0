"""``metricspace spell``: check or correct words and text."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable, Iterable
from typing import Any

import click

from metricspace import MetricSpaceError
from metricspace.cli.terminal import counted, printable, require_decoded, say, stdin_is_terminal
from metricspace.spell import Finding, Speller
from metricspace.spell.wordlist import read_counts

FOUND, FAILED = 1, 2

_FILE_NAME = re.compile(r"\S*[^\s.]{2}\.[^\W\d]\w{0,3}|[.~]*/\S+")
# How messages from the library name what is an option here.
_AS_OPTIONS = {
    "--encoding": "--dictionary-encoding",
    "counts=True": "--counts",
    "counts=False": "--no-counts",
    "from_hunspell": "--dictionary",
}


@click.command()
@click.argument("words", nargs=-1, metavar="[WORD]...")
@click.option(
    "--file", "paths", multiple=True, metavar="PATH",
    help="A file or folder to check; repeat for more.  [default: standard input]",
)  # fmt: skip
@click.option("--fix", is_flag=True, help="Print the corrected words or text.")
@click.option("--in-place", is_flag=True, help="Correct the files themselves.")
@click.option("--diff", is_flag=True, help="Show what would be corrected, and change nothing.")
@click.option("--dictionary", metavar="FILE", help="A word list, or Hunspell's .dic file.")
@click.option("--accept", multiple=True, metavar="FILE", help="More words that are right.")
@click.option("--counts/--no-counts", default=None, help="Whether lists' numbers are counts.")
@click.option("--syntax", metavar="NAME", help="Such as python or html.  [default: by file name]")
@click.option("-k", type=click.IntRange(1), default=5, show_default=True, help="Suggestions each.")
@click.option("--max-distance", type=click.IntRange(0), help="The most edits to each WORD.")
@click.option("--encoding", metavar="NAME", help="The text's, such as cp1252.  [default: UTF-8]")
@click.option("--dictionary-encoding", metavar="NAME", help="The word lists'.  [default: UTF-8]")
@click.pass_context
def spell(
    ctx: click.Context,
    words: tuple[str, ...],
    paths: tuple[str, ...],
    fix: bool,
    in_place: bool,
    diff: bool,
    syntax: str | None,
    k: int,
    max_distance: int | None,
    encoding: str | None,
    **lists: Any,
) -> None:
    """Check or correct the spelling of words, texts or folders.

    Each unknown word is reported with its suggestions and, in a text, its line and column. The
    exit status is 1 if any is reported, or if --diff shows a change. Code and markup are never
    changed: in a program, only comments are.

    \b
    Examples:
      metricspace spell recieve wierd
      metricspace spell --file docs --file README.md --accept names.txt
      metricspace spell --fix < draft.txt > fixed.txt
      metricspace spell --in-place --file notes.txt
    """
    if words:
        _check_words(words, bool(paths or in_place or diff or syntax))
    else:
        _check_paths(
            paths, fix, in_place, diff, max_distance, [lists["dictionary"], *lists["accept"]]
        )
    shown = sys.stdout.encoding if sys.stdout.isatty() else "utf-8"
    sys.stdout.reconfigure(  # type: ignore[union-attr]
        encoding=shown, errors="backslashreplace", newline="" if fix or diff else None
    )
    speller = _speller(**lists)
    if words:
        ctx.exit(_fix_or_report_words(speller, words, fix, k, max_distance))

    from metricspace.spell.documents import Document, files_in

    def handle(path: str) -> bool:
        document = Document(path, encoding, syntax)
        if in_place:
            if changed := document.correct_in_place(speller):
                say(f"{path}: corrected {counted(changed, 'line')}")
            return False
        if diff:
            return _write(document.difference(speller))
        if fix:
            _write(document.corrected(speller))
            return False
        found = False
        for finding in document.findings(speller, k):
            print(printable(f"{path}:{finding.line}:{finding.column}: {_described(finding)}"))
            found = True
        return found

    files = files_in(paths or ["-"])
    if not files:
        raise click.ClickException(f"found no text or source file in {', '.join(paths)}")
    ctx.exit(int(handle(files[0])) if len(files) == 1 else _handle_each(files, handle))


def _check_words(words: tuple[str, ...], has_file_options: bool) -> None:
    if has_file_options:
        raise click.UsageError("give either words or --file with its options, not both")
    require_decoded(words, "word")
    for word in words:
        if _FILE_NAME.fullmatch(word) or (os.path.exists(word) and not word.isalpha()):
            raise click.UsageError(f"{word} is not a word; to check a file, give --file {word}")
        if os.path.exists(word):
            say(f"checking the word {word}; for the file or folder, give --file {word}")


def _check_paths(
    paths: tuple[str, ...],
    fix: bool,
    in_place: bool,
    diff: bool,
    max_distance: int | None,
    lists: list[str],
) -> None:
    reads_input = not paths or "-" in paths
    are_several = len(paths) > 1 or any(map(os.path.isdir, paths))
    for is_wrong, problem in (
        (
            max_distance is not None,
            "--max-distance applies to words given as arguments, not to a text",
        ),
        (not paths and stdin_is_terminal(), "give some words, --file, or a text on standard input"),
        (reads_input and "-" in lists, "the text and a word list cannot both be standard input"),
        (in_place and diff, "give either --in-place or --diff, not both"),
        (in_place and reads_input, "--in-place needs --file, and cannot change standard input"),
        (
            fix and are_several and not (in_place or diff),
            "--fix prints one text; for several, add --in-place or --diff",
        ),
    ):
        if is_wrong:
            raise click.UsageError(problem)


def _handle_each(files: list[str], handle: Callable[[str], bool]) -> int:
    """Go on past a file that cannot be handled, and return the worst status."""
    status = 0
    for path in files:
        try:
            status = max(status, FOUND * handle(path))
        except BrokenPipeError:
            raise
        except (MetricSpaceError, OSError) as error:
            cause = getattr(error, "strerror", None) or str(error)
            say(f"error: {cause if cause.startswith(path) else f'{path}: {cause}'}")
            status = FAILED
    return status


def _speller(
    dictionary: str | None,
    accept: tuple[str, ...],
    counts: bool | None,
    dictionary_encoding: str | None,
) -> Speller:
    try:
        accepted = [
            word for path in accept for word in read_counts(path, dictionary_encoding, counts)
        ]
        if dictionary is None:
            speller = Speller()
        elif os.path.isfile(re.sub(r"(\.dic|\.aff)?$", ".aff", dictionary, count=1)):
            speller = Speller.from_hunspell(dictionary)
        else:
            speller = Speller.from_file(dictionary, encoding=dictionary_encoding, counts=counts)
    except ValueError as error:
        message = re.sub("|".join(_AS_OPTIONS), lambda name: _AS_OPTIONS[name[0]], str(error))
        raise click.ClickException(message) from error
    if not len(speller):
        raise click.ClickException(f"the dictionary {dictionary} has no words")
    if new := [word for word in accepted if word not in speller]:
        speller.add(new)
    return speller


def _write(pieces: Iterable[str]) -> bool:
    """Print a user's text, which a terminal must not obey. Tell whether there was any."""
    wrote, on_terminal = False, sys.stdout.isatty()
    for piece in pieces:
        sys.stdout.write(printable(piece, keep="\t\n") if on_terminal else piece)
        wrote = True
    return wrote


def _fix_or_report_words(
    speller: Speller, words: Iterable[str], fix: bool, k: int, max_distance: int | None
) -> int:
    status = 0
    for word in (part for argument in words for part in argument.split()):
        if fix:
            print(printable(speller.correct(word, max_distance)))
            continue
        suggestions = [each.word for each in speller.suggest(word, k, max_distance)]
        if word in suggestions[:1] or not any(map(str.isalpha, word)):
            print(printable(f"{word}: ok"))
        else:
            print(printable(f"{word}: {_listed(suggestions)}"))
            status = FOUND
    return status


def _described(finding: Finding) -> str:
    word = finding.word if len(finding.word) <= 100 else finding.word[:97] + "..."
    return f"{word}: {_listed([each.word for each in finding.suggestions])}"


def _listed(suggestions: list[str]) -> str:
    return ", ".join(suggestions) or "(no suggestions)"
