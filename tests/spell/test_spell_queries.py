"""Search queries and completions."""

import random

import pytest
from rapidfuzz.distance import OSA

import metricspace as ms
from metricspace.spell import Speller, english_words


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("whereis th elove", "where is the love"),
        ("cheap flihgts to new yrok", "cheap flights to new york"),
        ("hary poter and the goblet of fier", "harry potter and the goblet of fire"),
        ("howtomakebread", "how to make bread"),
        ("thequickbrwnfox", "the quick brown fox"),
        ("wea ther forecast", "weather forecast"),
        ("nessasery documents", "necessary documents"),
        ("united stated of america", "united states of america"),
        ("NewYork  Tmes, 2024?", "New York  Times, 2024?"),
        ("THEBEST RECIPIES", "THE BEST RECIPES"),
        ('"chocolat cake" -recieve site:teh.org', '"chocolate cake" -recieve site:teh.org'),
    ],
)
def test_a_query_is_read_whole(english, typed, meant):
    assert english.correct_query(typed) == meant


@pytest.mark.parametrize(
    "query",
    [
        *("", " ", "a", "iphone 13 pro 256gb", "mp3 player", "c++ tutorial", "covid-19 news"),
        *(
            "kubernetes tutorial",
            "the walrus's well-known\tcafé",
            "cafe\u0301 ﬁne",
            "字典",
            "x" * 2000,
        ),
    ],
    ids=lambda query: query[:20],
)
def test_a_right_query_stays(english, query):
    assert english.correct_query(query) == query


def test_a_query_in_a_closed_vocabulary():
    speller = Speller(["red", "shoes", "shoe", "lace", "shoelace", "größe"])
    assert speller.correct_query("redshoes grosse") == "red shoes größe"
    assert speller.correct_query("shoe lace zzzz") == "shoe lace zzzz"
    assert Speller([]).correct_query("any thing") == "any thing"


def test_a_long_text_is_no_query(english):
    with pytest.raises(ms.LimitError, match="correct_text"):
        english.correct_query("a " * 1001)


def test_completions_are_the_commonest_that_begin_so():
    counts = dict(list(english_words().items())[:20_000])
    speller = Speller(counts)
    for prefix in ("", "t", "un", "inter", "comp"):
        expected = [word for word in counts if word.startswith(prefix)][:5]
        assert [(each.word, each.distance) for each in speller.complete(prefix)] == [
            (word, 0) for word in expected
        ]

    rng = random.Random(0)
    found = 0
    for word in rng.sample([word for word in counts if len(word) > 7], 100):
        at = rng.randrange(7)
        typed = word[:at] + "q" + word[at + 1 : 8]
        completions = speller.complete(typed)
        found += word in [each.word for each in completions]
        for entry, distance, _ in completions:
            assert distance == min(
                OSA.distance(typed, entry[:end]) for end in range(len(entry) + 1)
            )
    assert found > 90


def test_completions_follow_changes_capitals_and_accents():
    speller = Speller({"New York": 9, "Newark": 5, "école": 2})
    assert [each.word for each in speller.complete("nwe y")] == ["New York"]
    assert [each.word for each in speller.complete("Eco")] == ["École"]
    speller.add({"newt": 99})
    speller.remove("newark")
    assert [each.word for each in speller.complete("new", k=9)] == ["newt", "New York"]
    assert (
        speller.complete("zzz") == speller.complete("new" * 999) == Speller([]).complete("a") == []
    )


@pytest.mark.parametrize("text", ["We met at the café with her fiancé.", "internet café near me"])
def test_a_right_accent_stays_though_the_plain_word_is_commoner(english, text):
    assert english.correct_text(text) == english.correct_query(text) == text
