"""Training, adding, removing, saving and sharing a speller."""

import pickle
import random
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import metricspace as ms
from metricspace.spell import Speller, english_words

SCANNED = [("rnap", "map"), ("tirne", "time"), ("narne", "name"), ("srnall", "small")]


@pytest.fixture(scope="module")
def common():
    return dict(list(english_words().items())[:5000])


@pytest.mark.parametrize("english_model", [True, False])
def test_training_carries_over_to_other_words(english_model):
    speller = Speller(["came", "cane", "carve"], english=english_model)
    assert speller.correct("carne") != "came"
    speller.train(SCANNED)
    assert speller.correct("carne") == "came"
    assert "map" not in speller


def test_training_adds_up_and_leaves_other_spellers_alone(common):
    whole, in_parts, untrained = Speller(common), Speller(common), Speller(common)
    before = untrained.suggest("rnode")
    whole.train(dict(SCANNED))
    in_parts.train(SCANNED[:2])
    in_parts.train(iter(SCANNED[2:]))
    assert whole.suggest("rnode") == in_parts.suggest("rnode") != before
    assert untrained.suggest("rnode") == before
    assert whole.correct("recieve") == "receive"


def test_added_words_are_known_and_suggested(common):
    speller = Speller(common)
    assert speller.correct_text("run kubernets") == "run kubernets"
    speller.add("Kubernetes")
    assert speller.correct_text("run kubernets") == "run Kubernetes"
    speller.remove("KUBERNETES")
    assert "kubernetes" not in speller
    assert speller.suggest("kubernets") == []


def test_a_failed_change_changes_nothing():
    speller = Speller(["cat", "dog"])
    with pytest.raises(KeyError, match="'cow' is not in"):
        speller.remove(["cat", "cow"])
    with pytest.raises(ms.InvalidTypeError):
        speller.add(["hen", 5])
    assert ("cat" in speller, "hen" in speller, len(speller)) == (True, False, 2)


def test_any_changes_give_what_a_fresh_speller_gives(tmp_path):
    rng = random.Random(0)

    def made_up():
        return "".join(rng.choices("abcdé", k=rng.randint(2, 7)))

    speller, counts = Speller([]), {}
    for step in range(24):
        added = {made_up(): rng.randint(1, 9) for _ in range(rng.choice([0, 1, 5, 900]))}
        speller.add(added)
        counts |= {word: counts.get(word, 0) + count for word, count in added.items()}
        removed = rng.sample(sorted(counts), int(len(counts) * rng.choice([0, 0.1, 0.9, 1])))
        speller.remove(removed)
        for word in removed:
            del counts[word]
        if step % 8 == 7:
            speller.save(tmp_path / "speller")
            speller = Speller.load(tmp_path / "speller")
        fresh = Speller(counts, english=False)
        assert len(speller) == len(counts)
        for query in (made_up() for _ in range(10)):
            assert speller.suggest(query) == fresh.suggest(query)
        assert speller.correct_query(query * 2) == fresh.correct_query(query * 2)


def test_threads_search_while_another_adds_and_removes(common):
    speller = Speller(common)

    def change():
        for number in range(60):
            word = "zzyzx" + "abcdefgh"[number % 8] * (1 + number // 8)
            speller.add(word)
            if number % 2:
                speller.remove(word)

    def search():
        for _ in range(300):
            assert all(each.word.startswith("zzyzx") for each in speller.suggest("zzyzxq"))
            assert speller.correct("recieve") == "receive"

    with ThreadPoolExecutor(4) as pool:
        for job in [pool.submit(work) for work in (search, change, search, search)]:
            job.result()
    assert len(speller) == len(common) + 30


@pytest.mark.parametrize("english_model", [True, False])
def test_a_saved_or_pickled_speller_keeps_its_words_and_training(tmp_path, english_model):
    speller = Speller({"come": 3, "corn": 9, "École": 2, "secret": 1}, english=english_model)
    speller.train(SCANNED)
    speller.remove("secret")
    speller.save(tmp_path / "speller")
    assert [path.name for path in tmp_path.iterdir()] == ["speller"]
    copies = [Speller.load(tmp_path / "speller"), pickle.loads(pickle.dumps(speller))]
    for _ in range(2):
        for copy in copies:
            for query in ("corne", "ecole", "secrt"):
                assert copy.suggest(query) == speller.suggest(query)
        for each in (speller, *copies):
            each.train([("c0rn", "corn")])


def test_one_saved_speller_serves_every_limit(tmp_path):
    Speller(["rhythm"]).save(tmp_path / "speller")
    speller = Speller.load(tmp_path / "speller")
    assert speller.suggest("rithum", max_distance=2) == []
    assert speller.correct("rithum", max_distance=3) == "rhythm"


def test_other_files_are_refused(tmp_path):
    path = tmp_path / "file"
    ms.Index(["cat"], "levenshtein").save(path)
    with pytest.raises(ms.StorageError, match="not a speller"):
        Speller.load(path)
    Speller(["cat"]).save(path)
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(ms.StorageError):
        Speller.load(path)


@pytest.mark.parametrize(
    ("words", "changes"),
    [
        (["cat", "dog", "hen"], {}),
        (["dog", "cat"], {}),
        (["cat", "dog"], {"speller": 3}),
        (["cat", "dog"], {"counts": np.array([1.0])}),
        (["cat", "dog"], {"counts": np.array([1.0, np.nan])}),
        (["cat", "dog"], {"words": np.array([2**31], np.uint32)}),
        (["cat", "dog"], {"base_values": np.zeros(3)}),
        (["cat", "dog"], {"tallies_fragments": "text"}),
        (["cat", "dog"], {"context_words": np.array([10], np.uint32)}),
        (["cat", "dog"], {"aff": np.zeros(3, np.uint8)}),
    ],
)
def test_parts_that_do_not_fit_together_are_refused(tmp_path, words, changes):
    path = tmp_path / "speller"
    Speller(["cat", "dog"]).save(path)
    ms.Index(words, "levenshtein").save(path, attachments={**ms.load(path).attachments, **changes})
    with pytest.raises(ms.StorageError, match="speller"):
        Speller.load(path)


@pytest.mark.parametrize(
    ("name", "for_fone", "score"),
    [("english", "phone", -4.7728851), ("neutral", "bone", -3.0906234)],
)
def test_a_file_of_the_first_release_opens_whole(name, for_fone, score, tmp_path):
    """Version 0.1.0 wrote these files and gave these answers. Never make them again."""
    opened = Speller.load(Path(__file__).with_name("format-1") / f"{name}.speller")
    opened.save(tmp_path / "again")
    for speller in (opened, Speller.load(tmp_path / "again")):
        assert len(speller) == 8
        assert "peanut butter" in speller and "ёлка" in speller and "secret" not in speller
        assert speller.suggest("corne")[0] == ("come", 2, pytest.approx(score))
        assert [*map(speller.correct, ["ecole", "strase", "fone"])] == ["École", "Straße", for_fone]
