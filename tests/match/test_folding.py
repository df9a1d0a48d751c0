import pytest

from metricspace.folding import fold


@pytest.mark.parametrize(
    ("text", "folded"),
    [
        (" Blue  DOOR\tCafé ", "blue door cafe"),
        ("Cafe\u0301\u00a0Ｎｏ．１", "cafe no.1"),
        ("ŁÓDŹ, Straße, Ærø", "lodz, strasse, aero"),
        ("İSTANBUL ıspanak", "istanbul ispanak"),
        ("O’Brien–Smith soft\u00adware", "o'brien-smith software"),
        ("ΟΔΌΣ οδός", "οδοσ οδοσ"),
        ("", ""),
    ],
)
def test_case_accents_and_spacing_are_folded(text, folded):
    assert fold(text) == folded
    assert fold(folded) == folded


@pytest.mark.parametrize("text", ["ガス", "काम", "한국", "น้ํา"])
def test_marks_that_make_other_letters_stay(text):
    assert fold(text) == text
