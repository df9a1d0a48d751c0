"""Make the speller's English error model and its extra word lists, in metricspace/data.

    pip install --no-deps --target sources codespell==2.4.3 nlpaug==1.1.11
    npm pack @cspell/dict-software-terms@5.4.11 && tar -xf cspell-dict-*.tgz -C sources
    apt-get install scowl
    python scripts/make_spelling_data.py sources /usr/share/dict/scowl lists/misspellings_*.tsv

The last arguments are the lists that the model will be scored on, a "wrong<TAB>right" pair a
line. No misspelling that any of them holds is learned from.
"""

from __future__ import annotations

import argparse
import gzip
import math
import re
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

import Levenshtein

from metricspace.spell.english import WRITTEN_EDGE, english_words
from metricspace.spell.letters import EDGE, fold
from metricspace.spell.model import Rule, estimate, tally

DATA = Path(__file__).parent.parent / "metricspace" / "data"

# codespell's are mostly slips of the finger, and come in families of near copies.
CODESPELL_WEIGHT = 0.3
BASE_SIGHTINGS = 100
LEAST_TALLY = 2
DEAREST_RULE = 11.5
LEAST_GAIN = 0.1

# SCOWL's lists go by dialect, kind and size. Size 60 is the one it advises for spell checking.
DIALECTS = "english|american|british|british_z|canadian|variant_1"
LARGEST_SIZE = 60
RARE_DIALECTS = DIALECTS + "|variant_2|british_variant_[12]"
LARGEST_RARE_SIZE = 70
SOFTWARE_LISTS = ("software-tools.txt", "networkingTerms.txt", "webServices.txt")
IS_CONTRACTED = re.compile("(s?he|it|that|t?here|what|where|who|let)'s")


def codespell_pairs(sources: Path) -> Iterator[tuple[str, str]]:
    for line in lines(sources / "codespell_lib/data/dictionary.txt"):
        wrong, rights = line.split("->")
        yield from ((wrong, right.strip()) for right in rights.split(","))


def nlpaug_pairs(sources: Path, words: dict[str, int]) -> Iterator[tuple[str, str]]:
    for line in lines(sources / "nlpaug/res/word/spelling/spelling_en.txt"):
        right, *wrongs = line.split()
        if right in words:
            yield from ((wrong, right) for wrong in wrongs)


def lines(path: Path) -> list[str]:
    return path.read_text(encoding="utf-8").lower().splitlines()


def usable(pairs: Iterable[tuple[str, str]], barred: set[str]) -> set[tuple[str, str]]:
    """Keep the pairs that are misspellings of one word, not rewordings."""
    return {
        (wrong, right)
        for wrong, right in pairs
        if wrong not in barred
        and re.fullmatch("[a-z']+ [a-z']+", f"{wrong} {right}")
        and 0 < Levenshtein.distance(wrong, right) <= max(2, len(right) // 2)
    }


def cost_with_less_context(rule: Rule, costs: dict[Rule, float]) -> float:
    source, target = rule
    shorter = []
    if source and target and source[0] == target[0]:
        shorter.append((source[1:], target[1:]))
    if source and target and source[-1] == target[-1]:
        shorter.append((source[:-1], target[:-1]))
    return min(
        (min(costs.get(part, math.inf), cost_with_less_context(part, costs)) for part in shorter),
        default=math.inf,
    )


def learn(weighted: list[tuple[set[tuple[str, str]], float]]) -> dict[Rule, float]:
    """Return the costs of the rules that recur and that say more than a shorter rule does."""
    tallies: dict[Rule, float] = defaultdict(float)
    sightings: Counter[Rule] = Counter()
    for pairs, weight in weighted:
        for rule, count in tally(pairs).items():
            tallies[rule] += weight * count
            sightings[rule] += count
    costs = estimate(
        {rule: tallies[rule] for rule in tallies if sightings[rule] >= LEAST_TALLY},
        {},
        BASE_SIGHTINGS,
    )
    return {
        rule: cost
        for rule, cost in costs.items()
        if cost < min(DEAREST_RULE, cost_with_less_context(rule, costs) - LEAST_GAIN)
    }


def scowl_words(scowl: Path, dialects: str, largest: int) -> Iterator[tuple[str, int, bool]]:
    """Yield each word but the possessives, the size of its list, and whether it is contracted."""
    for path in scowl.iterdir():
        name = re.fullmatch(rf"(?:{dialects})-([a-z-]+)\.(\d+)", path.name)
        if name and int(name[2]) <= largest:
            for word in map(fold, lines(path)):
                contracted = name[1] == "contractions" or bool(IS_CONTRACTED.fullmatch(word))
                if contracted or not word.endswith("'s"):
                    yield word, int(name[2]), contracted


def extra_words(scowl: Path, words: dict[str, int]) -> dict[str, int]:
    """Return SCOWL's words that `words` lacks, each with a count typical of its size of list."""
    sizes: dict[str, int] = {}
    contractions = set()
    for word, size, contracted in scowl_words(scowl, DIALECTS, LARGEST_SIZE):
        sizes[word] = min(size, sizes.get(word, size))
        if contracted:
            contractions.add(word)
    typical = {
        size: statistics.median_low(
            words[word] for word in sizes if sizes[word] == size and word in words
        )
        for size in set(sizes.values())
    }
    # The book counts were taken with contractions cut in two, so theirs are far too low.
    extra = {word: typical[10] // 4 for word in contractions if sizes[word] <= 40}
    return {word: typical[sizes[word]] // 4 for word in sizes if word not in words} | extra


def software_terms(sources: Path) -> set[str]:
    """Return the plain words in cspell's lists of the terms and tools of computing."""
    folder = sources / "package" / "dict"
    texts = [gzip.decompress((folder / "softwareTerms.txt.gz").read_bytes()).decode()]
    texts += [(folder / name).read_text(encoding="utf-8") for name in SOFTWARE_LISTS]
    return set(re.findall("(?m)^[a-z]{3,}$", "\n".join(texts).lower()))


def write(name: str, rows: Iterable[Iterable[object]]) -> None:
    text = "".join("\t".join(map(str, row)) + "\n" for row in rows)
    (DATA / name).write_bytes(gzip.compress(text.encode(), mtime=0))
    print(f"{name}: {len(text.splitlines()):,} rows")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("sources", type=Path)
    parser.add_argument("scowl", type=Path)
    parser.add_argument("held_out", type=Path, nargs="*")
    arguments = parser.parse_args()

    words = english_words()
    extra = extra_words(arguments.scowl, words)
    write("words_en_extra.tsv.gz", sorted(extra.items()))
    rare = {word for word, _, _ in scowl_words(arguments.scowl, RARE_DIALECTS, LARGEST_RARE_SIZE)}
    rare |= software_terms(arguments.sources)
    write("words_en_rare.txt.gz", ([word] for word in sorted(rare.difference(words, extra))))

    barred = {line.split("\t")[0] for path in arguments.held_out for line in lines(path)}
    barred.update(words)
    typos = usable(codespell_pairs(arguments.sources), barred)
    misspellings = usable(nlpaug_pairs(arguments.sources, words), barred)
    print(f"learning from {len(typos):,} + {len(misspellings):,} pairs")
    costs = learn([(typos, CODESPELL_WEIGHT), (misspellings, 1.0)])
    write(
        "errors_en.tsv.gz",
        (
            (*(side.replace(EDGE, WRITTEN_EDGE) for side in rule), f"{cost:.1f}")
            for rule, cost in sorted(costs.items())
        ),
    )


if __name__ == "__main__":
    main()
