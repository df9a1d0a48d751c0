"""Checking and correcting running text."""

import itertools
import pickle
import string
import subprocess
import sys

import pytest

import metricspace as ms
from metricspace.spell import Speller, english_words, speller


def test_punctuation_and_capitals_survive():
    assert Speller(["hello", "world"]).correct_text("Helo, wrld! 42") == "Hello, world! 42"
    assert Speller(["the"]).correct_text("He") == "The"


@pytest.mark.parametrize(
    "frame",
    [
        "{}",
        "  {}\t\r\n\r\n{}\r{}\n",
        "“{},” she said—{}… ({}); '{}'--{}?",
        "**{}** well-{} {}-like\xa0{}.",
    ],
)
def test_only_the_misspelled_words_change(english, frame):
    assert english.correct_text(frame.replace("{}", "recieve")) == frame.replace("{}", "receive")


def test_clear_mistakes_are_corrected(english):
    assert (
        english.correct_text("Teh end ofthe sentance. I dont know alot in genral.\nWE RECIEVE IT")
        == "The end of the sentence. I don't know a lot in general.\nWE RECEIVE IT"
    )


@pytest.mark.parametrize(
    "text",
    [
        "3rd 1,000.50 0xdeadbeef 10km recieve2",
        "https://example.org/recieve?teh=1 www.recieve.org (recieve.org) teh@example.org",
        "recieve_data recieveData RecieveData recieve() os.recieve std::recieve `recieve`",
        "/usr/recieve ~/recieve src/recieve.py C:\\recieve --recieve $recieve #recieve <recieve>",
        "don't shouldn’t we'll y'all o'clock mightn't walrus's walruses' Cat’s goin'",
        "well-known mother-in-law co-operate e-mail",
        "The neighbour's favourite colour was grey, she realised, and blogged a selfie.",
        "cafe\u0301 café hy\xadphen ﬁne",
        "",
    ],
)
def test_right_text_has_no_findings(english, text):
    assert english.check_text(text) == []
    assert english.correct_text(text) == text


@pytest.mark.parametrize(
    ("text", "word"),
    [
        ("We met Kaylen there.", "Kaylen"),
        ("Ask Mr. Bennet now.", "Bennet"),
        ("It is territorially ours.", "territorially"),
        ("Then run fsck on it.", "fsck"),
        ("It is a new filesystem.", "filesystem"),
        ("What the fukc is it?", "fukc"),
        ("Her whole œuvre.", "œuvre"),
        ("It uses numpy inside.", "numpy"),
        ("Ask the WRLD about it.", "WRLD"),
        ("Set a breakpoint here.", "breakpoint"),
        ("It was a rôlé to play.", "rôlé"),
        ("My freind's house.", "freind"),
        ("It is a commit-\nmment.", "mment"),
        ("Then " + "xq" * 5000, "xq" * 5000),
    ],
    ids=lambda value: value[:20],
)
def test_a_doubtful_word_is_reported_but_not_changed(english, text, word):
    assert english.correct_text(text) == text
    assert [finding.word for finding in english.check_text(text)] == [word]


def test_a_toss_up_is_left_alone():
    speller = Speller(["bat", "cat"], english=False)
    assert speller.correct_text("zat catt") == "zat cat"


def test_findings_give_their_place(english):
    text = "😀 teh\r\n\r\nis wierd\rso-wierd\n" + "fine words " * 500 + "teh"
    findings = english.check_text(text, k=2)
    assert [(f.word, f.line, f.column) for f in findings] == [
        ("teh", 1, 3),
        ("wierd", 3, 4),
        ("wierd", 4, 4),
        ("teh", 5, 5501),
    ]
    for finding in findings:
        assert text[finding.start : finding.end] == finding.word
        assert list(finding.suggestions) == english.suggest(finding.word, 2)


def test_other_languages_keep_their_words_whole():
    speller = Speller(["école", "homme", "हिन्दी", "istanbul"])
    assert speller.check_text("l'école, qu’homme हिन्दी İstanbul") == []
    assert speller.correct_text("L'ecole d’home") == "L'école d’homme"


def test_too_many_unknown_words_are_refused(english, monkeypatch):
    junk = " ".join(map("".join, itertools.product(string.ascii_lowercase, repeat=4)))
    for call in (english.check_text, english.correct_text):
        with pytest.raises(ms.LimitError, match="a part at a time"):
            call(junk)
    monkeypatch.setattr(speller, "MOST_FINDINGS", 3)
    assert len(english.check_text("teh " * 3)) == 3
    with pytest.raises(ms.LimitError):
        english.check_text("teh " * 4)


def test_old_and_technical_forms_are_left_alone(english):
    text = "'Tis true, and 'twere well: it consisteth of eligibilities, kept in \".bak\" files."
    assert english.correct_text(text) == text


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("Ths is a tst", "This is a test"),
        ("I know youre late but weve started", "I know you're late but we've started"),
        ("I think thats what ive seen.", "I think that's what I've seen."),
        ("She drank a glass of watr.", "She drank a glass of water."),
        ("I can't watr to see you.", "I can't wait to see you."),
        ("We went home to gether.", "We went home together."),
        ("It is defin itely true.", "It is definitely true."),
        ("He left becauseof the rain.", "He left because of the rain."),
        ("It is much bigger then that.", "It is much bigger than that."),
        ("I cant go, and I wont be there.", "I can't go, and I won't be there."),
        ("Kaylen and Zorbin recieve it.", "Kaylen and Zorbin receive it."),
        ("I don't no what to do.", "I don't know what to do."),
    ],
)
def test_the_neighbors_decide(english, typed, meant):
    assert english.correct_text(typed) == meant
    assert english.correct_text(meant) == meant


def test_one_plain_mistake_in_a_long_text_is_corrected(english):
    text = "It was a long day, and we were glad to be home. " * 3000
    assert english.correct_text(text + "We recieve it. " + text) == text + "We receive it. " + text


@pytest.mark.parametrize("is_closed", [True, False])
def test_phrases_are_matched_whole(is_closed):
    others = (
        ["a", "some", "and", "batter"] if is_closed else [*list(english_words())[:2000], "batter"]
    )
    speller = Speller([*others, "PlayStation 5", "peanut butter", "vitamin C"])
    assert speller.correct_text("a playstaton 5") == "a PlayStation 5"
    assert speller.correct_text("some peanut\nbuter, and") == "some peanut\nbutter, and"
    assert (
        speller.correct_query("a playstaton 5 and peanut buter")
        == "a PlayStation 5 and peanut butter"
    )
    assert speller.check_text("(peanut butter), a PlayStation 5.") == []
    assert [each.word for each in speller.check_text("some peanut batter")] == ["peanut"]
    for text in ("a playstaton 4", "some peanut batter", "a vitamin", "peanut butter"):
        assert speller.correct_text(text) == text


def test_a_context_can_be_trained_in_any_language_and_is_saved(tmp_path):
    speller = Speller(["der", "die", "hund", "hand", "bellt", "linke"])
    typed = "der hnd bellt, die linke hnd"
    assert speller.correct_text(typed) == typed
    speller.train_context("Der Hund bellt.")
    speller.train_context(iter(["Die linke Hand."] * 2))
    speller.save(tmp_path / "speller")
    for each in (speller, Speller.load(tmp_path / "speller"), pickle.loads(pickle.dumps(speller))):
        assert each.correct_text(typed) == "der hund bellt, die linke hand"
        assert each.correct_query("derhnd bellt") == "der hund bellt"
    with pytest.raises(ms.InvalidTypeError, match="must be a string"):
        speller.train_context([None])


def test_words_alone_load_no_context_and_stored_code_needs_no_compiler(english):
    (
        english.suggest("teh"),
        english.complete("teh"),
        english.correct_text("teh"),
        english.correct_query("teh"),
    )
    program = (
        "import sys\n"
        "from metricspace.spell import Speller, context\n"
        "speller = Speller()\n"
        "speller.suggest('teh'), speller.complete('teh'), speller.check_text('teh')\n"
        "print(context.english_context.cache_info().currsize)\n"
        "speller.correct_text('teh'), speller.correct_query('teh')\n"
        "print('numba' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "0\nFalse\n"


@pytest.mark.parametrize(
    "foreign",
    [
        "Das ist ein kleiner Test, und wir haben keine Zeit.",
        "Lorem ipsum dolor sit amet, consectetur adipiscing elit.",
        "Nous avons une petite maison dans le jardin.",
        "Esta es una prueba muy corta del programa.",
    ],
)
def test_another_language_is_left_alone(english, foreign):
    assert english.correct_text(f"We recieve it. {foreign}") == f"We receive it. {foreign}"
