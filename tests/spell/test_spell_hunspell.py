"""Hunspell dictionaries, with Hunspell itself as the oracle."""

import pickle
from pathlib import Path

import pytest
from click.testing import CliRunner

import metricspace as ms
from metricspace.cli.spell import spell
from metricspace.spell import Speller

hunspell = pytest.importorskip("hunspell")

AFF = """SET ISO8859-1
CHECKSHARPS
COMPOUNDBEGIN x
COMPOUNDEND z
ONLYINCOMPOUND o
FORBIDDENWORD d
NEEDAFFIX h
PFX U Y 1
PFX U 0 un .
SFX E Y 2
SFX E 0 e/N [^e]
SFX E e 0 e
SFX N Y 1
SFX N 0 n .
"""
DIC = """10
klar/UE
Straße/N
straße/Nzo
Haus/x
Hund
Hand
Arbeits/xo
schön/UEh
unklaren/d
tür/zo\tpo:noun
"""
RIGHT = "klar unklare klaren Klar Straßen STRASSE Haustür Arbeitsstraßen schöne"
WRONG = "unklaren straße Arbeits tür schön Türhaus Hundtür haus"


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "de.aff").write_text(AFF, encoding="latin-1")
    (tmp_path / "de.dic").write_text(DIC, encoding="latin-1")
    return tmp_path


def test_hunspell_decides_what_is_a_word(folder):
    speller, oracle = Speller.from_hunspell(folder / "de.dic"), hunspell.Hunspell("de", str(folder))
    right, wrong = RIGHT.split(), WRONG.split()
    assert [word for word in right + wrong if oracle.spell(word)] == right
    assert [word for word in [*right, *wrong, "字", "klar\0x", ""] if word in speller] == right
    assert [each.word for each in speller.check_text(" ".join(right + wrong))] == wrong
    for typed in wrong:
        assert all(all(map(oracle.spell, each.word.split())) for each in speller.suggest(typed))


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("unklaer", "unklare"),
        ("klarren", "klaren"),
        ("Strassen", "Straßen"),
        ("haus", "Haus"),
        ("Hausttür", "Haustür"),
        ("Haustuer", "Haustür"),
        ("arbetsstraße", "Arbeitsstraße"),
    ],
)
def test_forms_and_compounds_are_suggested(folder, typed, meant):
    speller = Speller.from_hunspell(folder / "de")
    assert speller.correct(typed) == speller.suggest(typed)[0].word == meant
    assert speller.correct_text(f"klar {typed} Haustür") == f"klar {meant} Haustür"


def test_counts_rank_and_add_no_words(folder):
    (folder / "counts").write_text("hund 50\nhand 2\nhnd 99\n")
    assert Speller.from_hunspell(folder / "de.aff", folder / "counts").correct("hnd") == "Hund"
    assert Speller.from_hunspell(folder / "de", {"Hand": 50, "Hund": 2}).correct("hnd") == "Hand"


def test_changes_and_the_files_are_saved(folder):
    speller = Speller.from_hunspell(folder / "de")
    speller.add("Kaylen")
    speller.remove(["Haustür", "Hund"])
    speller.save(folder / "speller")
    (folder / "de.dic").unlink()
    for each in (speller, Speller.load(folder / "speller"), pickle.loads(pickle.dumps(speller))):
        assert [word in each for word in ("Kaylen", "Haustür", "Hund", "Hausstraße")] == [
            True,
            False,
            False,
            True,
        ]
        assert [*map(each.correct, ["Kaylne", "Hund", "Hausstrase"])] == [
            "Kaylen",
            "Hand",
            "Hausstraße",
        ]


@pytest.mark.parametrize(
    ("declaration", "flag", "flags"),
    [("FLAG long", "Aa", "BbAa"), ("FLAG num", "12", "3,12"), ("AF 2\nAF B\nAF BA", "A", "2")],
)
def test_every_way_of_writing_flags(tmp_path, declaration, flag, flags):
    aff = f"SET UTF-8\n{declaration}\nSFX {flag} Y 1\nSFX {flag} ка ками [^-]ка\n"
    (tmp_path / "ru.aff").write_text(aff, encoding="utf-8", newline="\r\n")
    (tmp_path / "ru.dic").write_text(f"1\nелка/{flags}\n", encoding="utf-8", newline="\r\n")
    speller = Speller.from_hunspell(tmp_path / "ru")
    assert (len(speller), speller.correct("елкаим")) == (2, "елками")
    assert speller.correct_text("ёлками") == "ёлками"


def test_a_real_dictionary():
    speller = Speller.from_hunspell(Path(hunspell.__file__).with_name("dictionaries") / "en_US")
    assert "English" in repr(speller)
    assert speller.correct_text("We definately recieved it.") == "We definitely received it."


def test_the_command_and_bad_files(folder):
    result = CliRunner().invoke(
        spell, ["--dictionary", str(folder / "de.dic"), "-k", "1", "Haustr"]
    )
    assert (result.exit_code, result.output) == (1, "Haustr: Haustür\n")
    with pytest.raises(ms.InvalidValueError, match="from_hunspell"):
        Speller.from_file(folder / "de.dic", encoding="latin-1")
    (folder / "de.dic").write_text("Haus\n")
    with pytest.raises(ms.InvalidValueError, match="number of words"):
        Speller.from_hunspell(folder / "de")
    with pytest.raises(FileNotFoundError, match=r"fr\.aff"):
        Speller.from_hunspell(folder / "fr")
