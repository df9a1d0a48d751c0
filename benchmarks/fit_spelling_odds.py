"""Fit the weights in metricspace/spell/odds.py, and print them.

It reads texts with known mistakes as `correct_text` does, notes the evidence at each choice, and
fits a conditional logit. The present weights shape what is noted, so run it twice after a change.
"""

from __future__ import annotations

import difflib
import random
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

import misspelled
import numpy as np
from misspelled import FIT
from scipy.optimize import minimize

from metricspace.spell import Speller, odds
from metricspace.spell.alternatives import Alternatives, for_known
from metricspace.spell.english import often_confused, rare_words
from metricspace.spell.language import Language
from metricspace.spell.letters import fold
from metricspace.spell.markup import prose_of
from metricspace.spell.proofreading import Proofreader

KINDS = ("UNKNOWN", "KNOWN", "PAIR")
SHRINKAGE = 0.5
TOKEN = re.compile(r"[^\W\d_]+(?:['’][^\W\d_]+)*")

#: The evidence for each reading, the number of the right one with 0 for as typed, and a weight.
Choice = tuple[list[dict[str, float]], int, float]


class Recorder(Proofreader):
    def __init__(self, language: Language, text: str) -> None:
        super().__init__(language, text)
        self.noted: dict[tuple[str, int, int], tuple[Alternatives, dict[str, Any]]] = {}

    def judge(
        self, choices: Alternatives, start: int, stop: int, evidence: dict[str, Any]
    ) -> np.ndarray:
        kind = next(kind for kind in KINDS if getattr(odds, kind) is choices.weights)
        self.noted[kind, self.starts[start], stop - start] = choices, evidence
        return super().judge(choices, start, stop, evidence)


def mistakes(typed: str, meant: str) -> dict[int, tuple[int, str]]:
    """Map where each wrong word starts to how many words are wrong there, and what was meant."""
    tokens = list(TOKEN.finditer(typed))
    ours, theirs = [fold(token[0]) for token in tokens], list(map(fold, TOKEN.findall(meant)))
    found = {}
    for tag, start, stop, first, last in difflib.SequenceMatcher(None, ours, theirs).get_opcodes():
        for step in range(stop - start) if tag != "equal" else ():
            if stop - start == last - first and "".join(ours[start:stop]) != "".join(
                theirs[first:last]
            ):
                right = 1, theirs[first + step]
            else:
                right = stop - start, "?" if step else " ".join(theirs[first:last])
            found[tokens[start + step].start()] = right
    return found


def examples(language: Language) -> Iterator[tuple[str, str, float]]:
    """Yield what was typed, what was meant, and a weight that stands for how usual the kind is."""
    rng, sentences = random.Random(0), misspelled.sentences(FIT)
    real = 3 * misspelled.pairs("wikipedia", FIT) + misspelled.pairs("aspell", FIT)
    real = [pair for pair in real if pair[0] not in rare_words()]
    wrong = {right: wrong for wrong, right in real if wrong.isalpha() and len(right) > 4}
    for text in misspelled.prose(FIT).values():
        for page in (text[at : at + 25_000] for at in range(0, min(len(text), 600_000), 25_000)):
            share = rng.choice([0, 0, 0.02, 0.1])
            habits = {word: typo for word, typo in wrong.items() if rng.random() < share}
            typed = [
                wrong.get(part, part) if rng.random() < share else habits.get(part, part)
                for part in page.split(" ")
            ]
            yield " ".join(typed), page, 1.0
    yield from ((sentence, sentence, 1.0) for sentence in rng.sample(sentences, 3000))
    children = misspelled.holbrook(FIT)
    yield from ((*pair, 1.0) for pair in children)
    for at in range(0, len(children), 10):
        yield *map(" ".join, zip(*children[at : at + 10], strict=True)), 1.0
    yield from ((*pair, 1.5) for pair in misspelled.planted(real, FIT, rng))

    running = re.findall(r"\b[a-z]{2,}\b", " ".join(rng.sample(sentences, 2000)))
    slips = [(misspelled.slipped(word, rng), word) for word in rng.sample(running, 2500)]
    long = [word for word in running if len(word) > 3]
    splits = [
        (f"{w[: (at := rng.randrange(1, len(w)))]} {w[at:]}", w) for w in rng.sample(long, 600)
    ]
    confusions = []
    for word in rng.sample(running, 6000):
        if word in language.dictionary.ids and (others := for_known(language, word)):
            chances = np.exp(-others.errors) * (others.errors > 0)
            if rng.random() < 20 * chances.sum():
                confusions.append((rng.choices(others.readings, chances)[0], word))
    others_of = often_confused()
    usual = Counter(word for word in running if word in others_of)
    meant = rng.choices(list(usual), np.sqrt(list(usual.values())), k=2000)
    homophones = [(rng.choice(others_of[word]), word) for word in meant]
    for made, weight in ((slips, 0.5), (splits, 1.0), (confusions, 0.03), (homophones, 0.4)):
        yield from ((*pair, weight) for pair in misspelled.planted(made, FIT, rng))
    for sentence in rng.sample(sentences, 900):
        at = rng.choice([space.start() for space in re.finditer(" ", sentence)])
        if sentence[at - 1 : at + 3].replace(" ", "", 1).isalpha():
            moved = (
                sentence[at + 1] + " " + sentence[at + 2]
                if at % 4 == 0
                else sentence[at + 1 : at + 3]
            )
            yield sentence[:at] + moved + sentence[at + 3 :], sentence, 0.3


def choices_made(language: Language) -> dict[str, list[Choice]]:
    made = defaultdict(list)
    for typed, meant, weight in examples(language):
        wrong = {} if typed == meant else mistakes(typed, meant)
        reader = Recorder(language, prose_of(typed, None, changing=True))
        reader.edits()
        for (kind, start, size), (choices, evidence) in reader.noted.items():
            words, right = wrong.get(start, (0, ""))
            if words == size and right in choices.readings:
                label = 1 + choices.readings.index(right)
            elif not words or (kind == "PAIR" and words == 1):
                label = 0
            else:
                continue
            columns = {
                name: np.broadcast_to(value, len(choices.readings))
                for name, value in evidence.items()
            }
            rows = [
                {**own, **{name: column[row] for name, column in columns.items()}}
                for row, own in enumerate(choices.evidence)
            ]
            made[kind].append((rows, label, weight))
    return made


def fitted(choices: list[Choice]) -> dict[str, float]:
    names = list(dict.fromkeys(name for rows, _, _ in choices for name in rows[0]))
    table = np.array(
        [[row.get(name, 0) for name in names] for rows, _, _ in choices for row in ({}, *rows)],
        float,
    )
    sizes = np.array([len(rows) + 1 for rows, _, _ in choices])
    starts, weights = np.cumsum(sizes) - sizes, np.array([weight for _, _, weight in choices])
    right = starts + [label for _, label, _ in choices]
    shrinkage = SHRINKAGE * (np.array(names) != "start")

    def loss(guess: np.ndarray) -> tuple[float, np.ndarray]:
        scores = table @ guess
        totals = np.logaddexp.reduceat(scores, starts)
        shares = np.exp(scores - totals.repeat(sizes)) * weights.repeat(sizes)
        slope = shares @ table - weights @ table[right] + 2 * shrinkage * guess
        return weights @ (totals - scores[right]) + shrinkage @ guess**2, slope

    best = minimize(loss, np.zeros(len(names)), jac=True, method="BFGS", options={"gtol": 0.05}).x
    return dict(zip(names, best.round(2).tolist(), strict=True))


if __name__ == "__main__":
    for kind, choices in choices_made(Speller()._language).items():
        print(f"{kind} = {fitted(choices)}")
