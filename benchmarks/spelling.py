"""Spelling correction beside symspellpy: accuracy, speed, start-up and false corrections.

The English model learned from no misspelling in these lists. Its few weights were fitted on the
Holbrook and Norvig lists, so only the other two are true tests.
"""

from __future__ import annotations

import functools
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from importlib import resources

from harness import data_lines, data_path, duration, main, race
from symspellpy import SymSpell, Verbosity

from metricspace.spell import Speller, english_words

BOOKS = resources.files("metricspace") / "data" / "words_en_80k_books.tsv.gz"

OUR_START = """
from metricspace.spell import Speller
print(Speller().correct("speling"))
"""
PEER_START = f"""
import gzip
from symspellpy import SymSpell, Verbosity
speller = SymSpell()
speller.load_dictionary(gzip.open({str(BOOKS)!r}, "rt"), 0, 1, separator="\\t")
print(speller.lookup("speling", Verbosity.TOP)[0].term)
"""
# getrusage would report the peak of the parent that the child was forked from.
# Private memory leaves out the libraries' mapped files, which processes share.
PRINT_MEMORY = """
status = dict(line.split(":", 1) for line in open("/proc/self/status"))
print(status["VmHWM"].split()[0], status["RssAnon"].split()[0])
"""

words = functools.cache(english_words)
speller = functools.cache(Speller)


@functools.cache
def symspell() -> SymSpell:
    peer = SymSpell()
    for word, count in words().items():
        peer.create_dictionary_entry(word, count)
    return peer


def symspell_corrector() -> Callable[[str], str]:
    lookup = symspell().lookup
    return lambda word: lookup(word, Verbosity.TOP, include_unknown=True)[0].term


def misspellings(name: str) -> dict[str, set[str]]:
    """Return the right words of each wrong one, where the dictionary has them but not it."""
    rights = defaultdict(set)
    for line in data_lines(f"misspellings_{name}.tsv"):
        wrong, right = line.lower().split("\t")
        if right in words() and wrong not in words():
            rights[wrong].add(right)
    return rights


def accuracy() -> None:
    """Print the share of pairs that the first suggestion gets right, and the share of words.

    A misspelling that is listed with several right words can be right for only one of its pairs.
    Both spellers have the same 80,000 words, except in the row for our default dictionary.
    """
    same_words = Speller(words())
    for name, target in (("wikipedia", 92), ("aspell", 74), ("holbrook", 0), ("norvig1", 0)):
        rights = misspellings(name)
        pairs = sum(map(len, rights.values()))
        peer, ours, default = (
            sum(correct(wrong) in rights[wrong] for wrong in rights)
            for correct in (symspell_corrector(), same_words.correct, speller().correct)
        )
        verdict = f"{target}%{'' if 100 * ours >= target * pairs else ', missed'}" if target else ""
        for unit, count, note in (("pairs", pairs, verdict), ("words", len(rights), "")):
            scores = f"symspellpy {peer / count:.1%} | {ours / count:.1%}"
            print(f"| {name}, {count:,} {unit} | {scores} | | {note} | |")
        print(f"| {name}, pairs, default dictionary | | {default / pairs:.1%} | | | |")


def speed() -> None:
    for name, target in (("wikipedia", 2), ("norvig1", None), ("aspell", None)):
        rights = misspellings(name)

        def hits(correct: Callable[[str], str], rights: dict[str, set[str]] = rights) -> int:
            return sum(correct(wrong) in right for wrong, right in rights.items())

        race(
            f"`correct`, {name}",
            functools.partial(hits, speller().correct),
            {"symspellpy": functools.partial(hits, symspell_corrector())},
            lambda ours, theirs: ours >= theirs,
            target=target,
            per=len(rights),
        )


def start() -> None:
    """Time new processes, the best of three each, from their start to their first correction."""

    def launch(program: str) -> tuple[float, ...]:
        began = time.perf_counter()
        command = [sys.executable, "-u", "-c", program + PRINT_MEMORY]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as child:
            answer, seconds = child.stdout.readline(), time.perf_counter() - began
            if answer != "spelling\n":
                sys.exit(f"start: the answer was {answer!r}")
            return seconds, *(int(size) * 1024 / 1e6 for size in child.stdout.read().split())

    ours, peer = (min(launch(program) for _ in range(3)) for program in (OUR_START, PEER_START))
    rows = (
        ("start to first correction", duration, "no slower"),
        ("peak resident memory", "{:.0f} MB".format, "no larger"),
        ("private memory at the end", "{:.0f} MB".format, ""),
    )
    for (work, shown, target), our, their in zip(rows, ours, peer, strict=True):
        verdict = target + ", missed" * (bool(target) and our > their)
        figures = f"symspellpy {shown(their)} | {shown(our)} | {their / our:.2f}×"
        print(f"| {work} | {figures} | {verdict} | |")


def prose() -> None:
    """Count the words that `correct_text` changes in each text file of the folder "prose".

    They come from Debian's r-cran-janeaustenr, debian-reference-en, dict-devil, jargon-text and
    python3.11-doc. Every change counts as false, though some mend real or deliberate errors.
    """
    for path in sorted(data_path("prose").glob("*.txt")):
        lines = path.read_text(encoding="utf-8").split("\n")
        corrected = speller().correct_text("\n".join(lines)).split("\n")
        changed = 0
        for before, after in zip(lines, corrected, strict=True):
            kept = set(after.split())
            changed += sum(word not in kept for word in before.split())
        count = sum(len(line.split()) for line in lines)
        rate = 1000 * changed / count
        verdict = f"under 1{'' if rate < 1 else ', missed'}"
        print(f"| changes in 1,000 words, {path.stem} ({count:,}) | | {rate:.2f} | | {verdict} | |")


if __name__ == "__main__":
    main(accuracy, speed, start, prose)
