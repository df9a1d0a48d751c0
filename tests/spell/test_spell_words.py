"""Correcting single words."""

import functools
import math
import os
import random
import string
import subprocess
import sys
import unicodedata

import Levenshtein
import numpy as np
import pytest

import metricspace as ms
from metricspace.spell import Speller, channel, english_words
from metricspace.views import code_points


def decomposed(text):
    return unicodedata.normalize("NFD", text)


def test_english_words_are_the_counts_from_books():
    words = english_words()
    assert len(words) == 80_000
    assert next(iter(words.items())) == ("the", 26_548_583_149)


@pytest.mark.parametrize(
    ("wrong", "right"),
    [
        ("speling", "spelling"),
        ("teh", "the"),
        ("fone", "phone"),
        ("nessasery", "necessary"),
        ("sikology", "psychology"),
        ("informqtioz", "information"),
        ("ofthe", "of the"),
        ("alot", "a lot"),
        ("didnt", "didn't"),
        ("youre", "you're"),
        ("weve", "we've"),
        ("thats", "that's"),
        ("ive", "I've"),
        ("Theyll", "They'll"),
        ("Febuary", "February"),
        ("RECIEVE", "RECEIVE"),
    ],
)
def test_english_misspellings(english, wrong, right):
    assert english.correct(wrong) == right
    best = english.suggest(wrong)[0]
    assert (best.word, best.distance) == (right, Levenshtein.distance(wrong.lower(), right.lower()))


@pytest.mark.parametrize(
    "word", ["thee", "Colour", "NASA", "selfie", "isn’t", "walrus's", "well-known", "42", "", "?!"]
)
def test_what_is_right_or_is_no_word_stays(english, word):
    assert english.correct(word) == word
    assert english.correct(word, max_distance=2) == word


def test_a_known_word_is_its_own_first_suggestion_however_rare():
    found = Speller({"the": 10**12, "thee": 1}).suggest("thee")
    assert [(each.word, each.distance) for each in found] == [("thee", 0), ("the", 1)]
    assert found[0].score > found[1].score


@pytest.mark.parametrize("junk", ["xqzjkw", "qwrtpsdfghjklzxcvbnm" * 2, "xq" * 5000, "字典"])
def test_junk_has_no_suggestion(english, junk):
    assert english.suggest(junk) == []
    assert english.correct(junk) == junk


def test_a_huge_token_is_answered_or_refused_at_once(english):
    assert english.suggest("xq" * 5000, max_distance=50) == []
    with pytest.raises(ms.LimitError, match="at most 200 characters"):
        english.suggest("xq" * 5000, max_distance=math.inf)


def test_the_edit_limit_is_chosen_for_each_query():
    speller = Speller(["rhythm"])
    assert speller.suggest("rithum", max_distance=2) == []
    assert [each[:2] for each in speller.suggest("rithum", max_distance=3)] == [("rhythm", 3)]
    assert speller.correct("rithum", max_distance=2) == "rithum"


@pytest.mark.parametrize("english_model", [None, True, False])
def test_a_missing_accent_beats_a_commoner_word(english_model):
    assert Speller({"école": 5, "cole": 50}, english=english_model).correct("ecole") == "école"


def test_any_number_of_accents_may_be_missing():
    speller = Speller(["żółć", "zola"])
    assert speller.suggest("zolc")[0][:2] == ("żółć", 4)
    assert [each.word for each in speller.suggest("zolc", max_distance=3)] == ["zola"]


@pytest.mark.parametrize("stored", ["café", decomposed("café")])
@pytest.mark.parametrize("typed", ["café", decomposed("café"), decomposed("CAFÉ")])
def test_composed_and_decomposed_accents_are_one_word(stored, typed):
    speller = Speller([stored])
    assert typed in speller
    assert speller.suggest(typed) == [(typed, 0, 0.0)]


def test_a_dictionary_keeps_its_capitals():
    speller = Speller(["Straße", "iPhone", "Polish", "polish"])
    assert list(map(speller.correct, ["strase", "iphon", "polsh"])) == [
        "Straße",
        "iPhone",
        "polish",
    ]
    assert len(speller) == 3


def test_an_empty_dictionary_changes_nothing():
    speller = Speller([])
    assert speller.suggest("word") == speller.suggest("word", max_distance=9) == []
    assert speller.correct_text("Some text.") == "Some text."
    assert [finding.word for finding in speller.check_text("Some text.")] == ["Some", "text"]


def test_repeats_count_and_so_do_zeros():
    assert Speller(["bat", "cat", "cat"], english=False).correct("zat") == "cat"
    assert Speller({"bat": 0, "cat": 0.25}, english=False).correct("zat") == "cat"
    assert Speller({"bat": 0}).correct("zat") == "bat"


def test_a_series_of_counts_is_a_mapping():
    pandas = pytest.importorskip("pandas")
    words = pandas.Series(["bat", "cat", "cat"])
    for source in (words, words.value_counts()):
        assert Speller(source, english=False).correct("zat") == "cat"


@pytest.mark.parametrize("english_model", [True, False])
def test_a_limit_gives_exactly_the_words_within_it_and_pruning_keeps_the_best(english_model):
    rng = random.Random(0)

    def made_up():
        return "".join(rng.choices("aeésth", k=rng.randint(1, 7)))

    words = {made_up(): rng.choice([1, 1, 1, 50, 3000]) for _ in range(400)}
    speller = Speller(words, english=english_model)
    for _ in range(100):
        query, limit = made_up(), rng.randint(0, 4)
        everything = speller.suggest(query, 1000, limit)
        distances = {word: Levenshtein.distance(query, word) for word in words}
        assert {each.word: each.distance for each in everything if " " not in each.word} == {
            word: distance for word, distance in distances.items() if distance <= limit
        }
        scores = [each.score for each in everything]
        assert scores == sorted(scores, reverse=True)
        for k in (1, 3):
            assert speller.suggest(query, k, limit) == everything[:k]
        assert speller.correct(query) == [*speller.suggest(query), (query,)][0][0]


def test_the_channel_finds_the_cheapest_way_to_apply_its_rules():
    """A surcharge puts the unlearned edits out of reach, which leaves a plain recursion."""
    rng = random.Random(1)

    def letters(least, most):
        return "".join(rng.choices("abc", k=rng.randint(least, most)))

    costs = {(letters(1, 3), letters(1, 3)): rng.randint(1, 9) for _ in range(150)}
    table = channel.rule_table(np.array(list(costs)), np.array(list(costs.values())))

    @functools.cache
    def cheapest(meant, typed):
        ways = [*costs.items(), *(((c, c), 0) for c in "abc")]
        return min(
            (
                cost + cheapest(meant[len(source) :], typed[len(target) :])
                for (source, target), cost in ways
                if meant.startswith(source) and typed.startswith(target)
            ),
            default=math.inf if meant or typed else 0,
        )

    for _ in range(200):
        meant, typed = f"a{letters(0, 5)}b", f"b{letters(0, 5)}c"
        codes = code_points(f"\n{meant}\n"), code_points(f"\n{typed}\n")
        cost = channel.channel_cost(*codes, 500.0, table, 1e3, np.empty((10, 10)))
        assert min(cost, 500) == min(cheapest(meant, typed), 500)


def test_ties_are_alphabetical_whatever_the_order_of_the_words_or_the_process():
    program = (
        "from metricspace.spell import Speller\n"
        "speller = Speller({'dat', 'bat', 'fat', 'cat'}, english=False)\n"
        "print(*(each.word for each in speller.suggest('zat', 3)))"
    )
    environment = os.environ | {"PYTHONHASHSEED": "7"}
    printed = subprocess.check_output([sys.executable, "-c", program], env=environment, text=True)
    assert printed.split() == ["bat", "cat", "dat"]
    assert Speller(["fat", "dat", "cat", "bat"], english=False).correct("zat") == "bat"


def test_another_language_is_not_ranked_as_english():
    words = {"casa": 20, "tasa": 100, "queso": 50, "perro": 50, "ciudad": 50}
    assert Speller(words, english=True).correct("kasa") == "casa"
    assert Speller(words).correct("kasa") == "tasa"
    assert Speller(words).suggest("kasa") == Speller(words, english=False).suggest("kasa")


def test_an_english_word_list_is_ranked_as_english():
    words = ["phone", "bone", "done", "gone"]
    assert Speller(words).correct("fone") == "phone"
    assert Speller(words, english=False).correct("fone") == "bone"


def test_one_slip_is_mended_in_another_script():
    rng = random.Random(2)
    cyrillic = str.maketrans(string.ascii_lowercase, "абцдефгхийклмнопщрстувшжыз")
    words = [word.translate(cyrillic) for word in list(english_words())[:3000] if len(word) > 7]
    speller = Speller(words)
    for word in rng.sample(words, 50):
        cut = rng.randrange(len(word))
        assert speller.correct(word[:cut] + "ю" + word[cut:]) == word


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Speller("words.txt"), "from_file"),
        (lambda: Speller(5), "iterable of words"),
        (lambda: Speller(["a", None]), "must be a string"),
        (lambda: Speller(["a\nb"]), "line end"),
        (lambda: Speller(["a" * 101]), "over 100 characters"),
        (lambda: Speller({"a": -1}), "count of 'a'"),
        (lambda: Speller({"a": math.nan}), "count of 'a'"),
        (lambda: Speller({"a": "3"}), "count of 'a'"),
        (lambda: Speller(["a"]).correct(b"a"), "must be a string"),
        (lambda: Speller(["a"]).correct_text(None), "must be a string"),
        (lambda: Speller(["a"]).suggest("b", k=0), "k"),
        (lambda: Speller(["a"]).suggest("a", max_distance=-1), "max_distance"),
        (lambda: Speller(["a"]).suggest("a", max_distance=math.nan), "max_distance"),
        (lambda: Speller(["a"]).train(("ab", "ba")), "pair"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ms.MetricSpaceError, match=message):
        call()


def test_a_swap_beats_two_common_words_run_together(english):
    assert [english.correct(word) for word in ("theif", "ofthe")] == ["thief", "of the"]


def test_two_words_are_found_once_their_counts_have_risen():
    speller = Speller({"sun": 1, "hat": 1, "sunhut": 1e6})
    assert speller.correct("sunhat") == "sunhut"
    speller.add({"sun": 1e12, "hat": 1e12})
    assert speller.correct("sunhat") == "sun hat"


@pytest.mark.parametrize("token", ["3rd", "5pm", "2kg", "mp3", "H2O", "b2b", "1990s", "win10"])
def test_a_token_with_digits_stays(english, token):
    assert english.correct(token) == english.correct(token, max_distance=2) == token
    assert english.suggest(token) == [(token, 0, 0.0)]


def test_digits_change_only_when_asked_for_or_trained():
    speller = Speller(["PlayStation 5", "AB1234", "corn"])
    assert speller.correct("playstaton 5") == "PlayStation 5"
    assert speller.correct("PlayStation 4") == "PlayStation 4"
    assert speller.correct("AB1243", max_distance=2) == "AB1234"
    assert speller.correct("c0rn") == "c0rn"
    speller.train([("b0at", "boat"), ("d0g", "dog")])
    assert speller.correct("c0rn") == "corn"


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("Strasse", "Straße"),
        ("ueben", "üben"),
        ("Uebergroesse", "Übergröße"),
        ("Steuerpruefung", "Steuerprüfung"),
        ("blaabaer", "blåbær"),
        ("ISTANBL", "İSTANBUL"),
        ("Ijsje", "IJsjes"),
        ("ΟΔΣ", "ΟΔΟΣ"),
    ],
)
def test_a_correction_follows_the_ways_of_its_language(typed, meant):
    rare = "Straße üben Übergröße Steuerprüfung blåbær istanbul ılık ırmak ijs ijsjes οδός"
    speller = Speller(dict.fromkeys(rare.split(), 1) | {"Trasse": 20, "leben": 20, "eben": 20})
    assert speller.correct(typed) == meant


@pytest.mark.parametrize(
    ("words", "text"),
    [
        ("groß Straße", "GROSS STRASSE GROẞ"),
        ("еще ее елка", "Ещё её ёлка"),
        ("ещё её ёлка", "Еще ее елка"),
        ("ırmak ılık için", "Irmak ILIK İÇİN"),
        ("οδός", "ΟΔΟΣ Οδός"),
        ("ijs", "IJs"),
        ("și țară", "şi ţară"),
    ],
)
def test_capitals_and_optional_marks_are_right(words, text):
    speller = Speller(words.split())
    assert all(word in speller for word in text.split())
    assert (speller.check_text(text), speller.correct_text(text)) == ([], text)


def test_the_quick_answer_is_the_first_suggestion_and_within_one_slip(english):
    rng, common = random.Random(3), [word for word in list(english_words())[:3000] if len(word) > 7]
    restored = 0
    for word in rng.sample(common, 300):
        at, letter = rng.randrange(len(word) - 1), rng.choice(string.ascii_lowercase)
        middle = rng.choice(["", letter, letter + word[at], word[at + 1] + word[at]])
        typed = word[:at] + middle + word[at + 1 + (middle == word[at + 1] + word[at]) :]
        found = english.suggest(typed)
        assert english.correct(typed) == found[0].word
        assert [each.score for each in found] == sorted(
            (each.score for each in found), reverse=True
        )
        restored += found[0].word == word
    assert restored > 270
