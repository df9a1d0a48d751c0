"""Faults that string searches are known for."""

import functools
import subprocess
import sys
import unicodedata

import pytest

import metricspace as ms


@pytest.fixture(params=["auto", "words", "subsequences"])
def build(request):
    return functools.partial(ms.Index, algorithm=request.param)


def listed(found):
    return list(zip(found.ids.tolist(), found.distances.tolist(), strict=True))


def test_strings_need_only_the_name_of_the_metric(build):
    assert listed(build(["cat", "cart", "dog"], "levenshtein").nearest("carts")) == [(1, 1)]
    assert listed(build(["naïve", "knaves"], "levenshtein").nearest("naive", 2)) == [(0, 1), (1, 3)]


def test_osa_loses_nothing_to_the_triangle_inequality(build):
    assert listed(build(["to", "out"], "osa").within("ot", 1)) == [(0, 1), (1, 1)]
    assert ms.get_metric("osa")("to", "out") == 3
    assert ms.get_metric("damerau_levenshtein")("to", "out") == 2
    with pytest.raises(ms.GeometryError):
        ms.Index(["to", "out"], "osa", "bktree")


def test_a_self_join_measures_each_pair_at_most_once(build):
    assert list(build(["ann", "anne", "bob"], "levenshtein").pairs(1)) == [(0, 1, 1)]
    index = build(["cat", "cot", "cut", "dog"], "levenshtein")
    assert list(index.pairs(1)) == [(0, 1, 1), (0, 2, 1), (1, 2, 1)]
    assert index.stats.build_calls + index.stats.query_calls <= 6


def test_removing_needs_no_rebuild(build):
    index = build(["book", "boo", "cook"], "levenshtein")
    index.remove(0)
    assert index.within("book", 1).ids.tolist() == [1, 2]
    assert index.add(["look"]).tolist() == [3]


def test_one_saved_index_serves_every_limit(build, tmp_path):
    build(["rhythm"], "levenshtein").save(tmp_path / "index")
    index = ms.load(tmp_path / "index")
    assert listed(index.within("rithum", 2)) == []
    assert listed(index.within("rithum", 3)) == [(0, 3)]
    for length in (40, 10_000):
        assert listed(index.within("x" * length, 3)) == []


def test_another_process_loads_without_measuring(tmp_path):
    ms.Index(["cat", "cart"], "levenshtein", "words").save(tmp_path / "index")
    code = (
        "import sys, metricspace as ms; index = ms.load(sys.argv[1]);"
        "print(index.stats.build_calls, index.nearest('carts').ids)"
    )
    printed = subprocess.check_output([sys.executable, "-c", code, tmp_path / "index"], text=True)
    assert printed == "0 [1]\n"


def test_unicode_is_normalized_only_by_a_key(build):
    nfc = functools.partial(unicodedata.normalize, "NFC")
    assert listed(build(["café"], "levenshtein").nearest("cafe\u0301")) == [(0, 2)]
    assert listed(build(["café"], "levenshtein", key=nfc).nearest("cafe\u0301")) == [(0, 0)]


def test_costs_for_pairs_of_characters(build):
    metric = ms.get_metric("weighted_levenshtein", costs={("0", "O"): 0.2})
    assert listed(build(["CADE", "CODE"], metric).nearest("C0DE", 2)) == [(1, 0.2), (0, 1)]
    assert metric.geometry == "metric"


def test_each_normalization_has_its_own_name():
    assert 1 - ms.get_metric("normalized_levenshtein")("ab", "abc") == pytest.approx(2 / 3)
    assert 1 - ms.get_metric("normalized_indel")("ab", "abc") == pytest.approx(0.8)
