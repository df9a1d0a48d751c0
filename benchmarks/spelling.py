"""Spelling correction beside symspellpy, RapidFuzz and Hunspell: words, text, queries, prefixes.

The English model learned from no misspelling in these lists. Its few weights were fitted on the
Holbrook and Norvig lists, so only the other two are true tests. Texts and queries are scored on
the part of their data that nothing was fitted on.
"""

from __future__ import annotations

import functools
import random
import re
import subprocess
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterable
from importlib import resources

import misspelled
from harness import data_lines, data_path, duration, main, race, run
from misspelled import REPORT, words
from rapidfuzz import process
from rapidfuzz.distance import OSA, Levenshtein
from symspellpy import SymSpell, Verbosity

from metricspace.spell import Speller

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
    for name in ("wikipedia", "aspell", "holbrook", "norvig1"):
        rights = misspellings(name)
        pairs = sum(map(len, rights.values()))
        peer, ours, default = (
            sum(correct(wrong) in rights[wrong] for wrong in rights)
            for correct in (symspell_corrector(), same_words.correct, speller().correct)
        )
        for unit, count in (("pairs", pairs), ("words", len(rights))):
            scores = f"symspellpy {peer / count:.1%} | {ours / count:.1%}"
            print(f"| {name}, {count:,} {unit} | {scores} | | |")
        print(f"| {name}, pairs, default dictionary | | {default / pairs:.1%} | | |")


def speed() -> None:
    for name in ("wikipedia", "norvig1", "aspell"):
        rights = misspellings(name)

        def hits(correct: Callable[[str], str], rights: dict[str, set[str]] = rights) -> int:
            return sum(correct(wrong) in right for wrong, right in rights.items())

        race(
            f"`correct`, {name}",
            functools.partial(hits, speller().correct),
            {"symspellpy": functools.partial(hits, symspell_corrector())},
            lambda ours, theirs: ours >= theirs,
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
        ("start to first correction", duration),
        ("peak resident memory", "{:.0f} MB".format),
        ("private memory at the end", "{:.0f} MB".format),
    )
    for (work, shown), our, their in zip(rows, ours, peer, strict=True):
        figures = f"symspellpy {shown(their)} | {shown(our)} | {their / our:.2f}×"
        print(f"| {work} | {figures} | |")


def text() -> None:
    """Correct sentences one at a time, with mistakes that no weight was fitted on."""
    correct = speller().correct_text

    def errors(pairs: Iterable[tuple[str, str]]) -> int:
        return sum(Levenshtein.distance(a.lower().split(), b.lower().split()) for a, b in pairs)

    children = misspelled.holbrook(REPORT)
    left = errors((correct(written), right) for written, right in children) / errors(children)
    print(f"| Holbrook, {len(children)} sentences: errors removed | | {1 - left:.1%} | | |")
    every = misspelled.pairs("wikipedia", REPORT)
    listed = [
        pair for pair in every if pair[1].lower() in words() and pair[0].lower() not in words()
    ]
    for name, pairs in (("listed pairs", listed), ("all pairs", every)):
        planted = list(misspelled.planted(pairs, REPORT, random.Random(0)))
        restored = 0
        for typed, meant in planted:
            ours, theirs = typed.split(), meant.lower().split()
            at = next(at for at, word in enumerate(meant.split()) if word != ours[at])
            restored += theirs[at] in correct(typed).lower().split()[max(at - 1, 0) : at + 2]
        share = f"{restored / len(planted):.1%}"
        print(f"| Wikipedia's in prose, {len(planted):,} {name}: restored | | {share} | | |")


def prose() -> None:
    """Count the words that `correct_text` changes in correct texts, whole and by the sentence.

    Every change counts as false, though some mend real or deliberate errors.
    """
    for name, whole in misspelled.prose(REPORT).items():
        sentences = misspelled.sentences_of(whole)
        for way, texts in (("whole", [whole]), ("by the sentence", sentences)):
            changed = count = 0
            for each in texts:
                corrected = speller().correct_text(each).split("\n")
                for before, after in zip(each.split("\n"), corrected, strict=True):
                    count += len(before.split())
                    changed += (Counter(before.split()) - Counter(after.split())).total()
            rate = 1000 * changed / count
            print(f"| changes in 1,000 words, {name}, {way} ({count:,}) | | {rate:.2f} | | |")


def _race_for_accuracy(
    work: str,
    cases: list[tuple[str, str]],
    ours: Callable[[str], Container[str]],
    name: str,
    peer: Callable[[str], Container[str]],
    timed: int = 300,
) -> None:
    """Print how often each side's answers hold the right one, then race on the first `timed`."""

    def hits(answers: Callable[[str], Container[str]], some: list[tuple[str, str]]) -> float:
        return sum(meant in answers(typed) for typed, meant in some) / len(some)

    shares = f"{name} {hits(peer, cases):.1%} | {hits(ours, cases):.1%}"
    print(f"| {work}, {len(cases):,} | {shares} | | |")
    our_run, peer_run = (run(functools.partial(hits, side, cases[:timed])) for side in (ours, peer))
    # The row above says how far the answers differ.
    race(f"{work}, time", our_run, {name: peer_run}, lambda *_: True, per=timed)


def queries() -> None:
    """Titles with one mistake. symspellpy has its own bigrams, and segments what has no spaces."""
    peer = symspell()
    bigrams = resources.files("symspellpy") / "frequency_bigramdictionary_en_243_342.txt"
    peer.load_bigram_dictionary(str(bigrams), 0, 2)

    def theirs(typed: str, kind: str) -> list[str]:
        if kind == "no spaces":
            return [peer.word_segmentation(typed, max_edit_distance=0).corrected_string]
        return [peer.lookup_compound(typed, 2)[0].term]

    for kind in ("typo", "joined", "split", "no spaces", "none", "none, with unlisted words"):
        _race_for_accuracy(
            f"`correct_query`, {kind}",
            misspelled.queries(kind, REPORT, 1000),
            lambda typed: [speller().correct_query(typed).lower()],
            "symspellpy",
            functools.partial(theirs, kind=kind),
        )


def complete() -> None:
    """Prefixes of four to eight letters with a slip. RapidFuzz has them cut, commonest first."""
    rng, entries = random.Random(REPORT), list(words())
    cases = [
        (misspelled.slipped(word[: rng.randint(4, min(len(word), 8))], rng), word)
        for word in rng.sample([word for word in entries[:20_000] if len(word) > 4], 1000)
    ]
    beginnings = {size: [word[:size] for word in entries] for size in range(3, 10)}

    def theirs(typed: str) -> list[str]:
        found = process.extract(typed, beginnings[len(typed)], scorer=OSA.distance, limit=5)
        return [entries[place] for _, _, place in found]

    same_words = Speller(words())
    _race_for_accuracy(
        "`complete`, in the first five",
        cases,
        lambda typed: [each.word.lower() for each in same_words.complete(typed)],
        "RapidFuzz",
        theirs,
    )


def hunspell(name: str, part: int = REPORT) -> None:
    """Words of a running text with one slip each, from the folder "hunspell", with no counts."""
    from hunspell import Hunspell

    folder = data_path("hunspell")
    ours, peer = Speller.from_hunspell(folder / name), Hunspell(name, str(folder))
    running = re.findall(r"[^\W\d_]+", (folder / f"{name}.txt").read_text(encoding="utf-8"))
    distinct = sorted(word for word in set(running) if misspelled.part_of(word) == part)
    right = [word for word in distinct if len(word) > 3 and word[1:].islower() and peer.spell(word)]
    letters = "".join(letter for letter, _ in Counter("".join(right).lower()).most_common(30))
    rng = random.Random(0)
    typos = [(misspelled.slipped(word, rng, letters), word) for word in rng.sample(right, 2000)]
    tried = distinct + [typed for typed, _ in typos]
    alike = sum((word in ours) == peer.spell(word) for word in tried) / len(tried)
    print(f"| {name}, {len(tried):,} strings judged as Hunspell does | | {alike:.1%} | | |")
    _race_for_accuracy(
        f"{name}, first suggestion",
        [(typed, word.lower()) for typed, word in typos if not peer.spell(typed)][:250],
        lambda typed: [each.word.lower() for each in ours.suggest(typed)[:1]],
        "Hunspell",
        lambda typed: [each.lower() for each in peer.suggest(typed)[:1]],
        timed=20,
    )


def german() -> None:
    hunspell("de_DE")


def russian() -> None:
    hunspell("ru_RU")


if __name__ == "__main__":
    main(accuracy, speed, start, text, prose, queries, complete, german, russian)
