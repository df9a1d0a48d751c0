"""The prefix edit distances, and the trie that indexes them."""

import random

import pytest
from rapidfuzz.distance import OSA, Levenshtein

import metricspace as ms
from metricspace.testing import Conformance, Scenario, assert_exact, expected_neighbors


def _words(rng, count):
    return ["".join(rng.choice(list("abc"), rng.integers(7))) for _ in range(count)]


class TestTrie(Conformance):
    algorithm = "trie"
    scenarios = (Scenario("beginnings", "prefix_osa", _words),)


@pytest.mark.parametrize(("name", "whole"), [("levenshtein", Levenshtein), ("osa", OSA)])
@pytest.mark.parametrize("shared", [0, 30, 60])
def test_the_distance_is_the_least_to_any_beginning(name, whole, shared):
    rng = random.Random(shared)
    start = "".join(rng.choices("ab中", k=shared))

    def made_up():
        return start[rng.randrange(2) :] + "".join(rng.choices("ab中", k=rng.randrange(8)))

    items = [made_up() for _ in range(120)]
    indexes = [ms.Index(items, f"prefix_{name}", each) for each in ("trie", "words", "full")]
    for query in (made_up() for _ in range(20)):
        distances = [
            (min(whole.distance(query, item[:end]) for end in range(len(item) + 1)), id)
            for id, item in enumerate(items)
        ]
        for index in indexes:
            assert_exact(index.nearest(query, 7), expected_neighbors(distances, 7))
            assert set(index.within(query, 1).ids) == {id for far, id in distances if far <= 1}


def test_the_first_ids_of_many_ties_take_few_calls():
    items = [format(number * 7919 % 99991, "05") for number in range(20_000)]
    index = ms.Index(items, "prefix_levenshtein", "trie")
    found = index.nearest("4", k=5)
    assert found.items == [item for item in items if item[0] == "4"][:5]
    assert found.calls < 50
