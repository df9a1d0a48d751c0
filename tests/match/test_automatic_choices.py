"""Made-up people and shops, whose true matches are known."""

import datetime
import string

import numpy as np
import pytest

import metricspace as ms
from metricspace.cli.specs import parse_metric
from metricspace.match import find_groups, find_matches


def word(rng):
    return "".join(rng.choice(list(string.ascii_lowercase), rng.integers(5, 10)))


def people(rng, count):
    first, last = ([word(rng) for _ in range(size)] for size in (60, 200))
    return [
        {
            "name": f"{rng.choice(first)} {rng.choice(last)}",
            "postcode": int(rng.integers(10_000, 99_999)),
            "land": "uk",
            "note": word(rng),
        }
        for _ in range(count)
    ]


def retyped(person, rng):
    name, at = person["name"], rng.integers(len(person["name"]))
    return {**person, "name": name[:at] + name[at + 1 :], "note": word(rng)}


def f1(found, true):
    return 2 * len(found & true) / (len(found) + len(true))


def pairs(matches):
    return set(zip(matches.left_rows.tolist(), matches.right_rows.tolist(), strict=True))


@pytest.mark.parametrize("shared", [300, 150, 30])
@pytest.mark.parametrize("one_to_one", [False, True])
def test_weights_and_cutoff_find_the_matches_and_can_be_passed_back(shared, one_to_one):
    rng = np.random.default_rng(shared)
    everyone = people(rng, 600)
    left = everyone[:300]
    right = [retyped(person, rng) for person in everyone[:shared] + everyone[300 + shared :]]
    on, options = list(left[0]), {"one_to_one": one_to_one}
    found = find_matches(left, right, on, max_distance="auto", **options)
    assert f1(pairs(found), {(row, row) for row in range(shared)}) > 0.93
    weights = found.metric.params["weights"]
    assert min(weights["name"], weights["postcode"]) > 2 * max(weights["land"], weights["note"])
    for metric in (found.metric, parse_metric(found.metric_text)):
        again = find_matches(
            left, right, on, metric=metric, max_distance=found.max_distance, **options
        )
        assert pairs(again) == pairs(found) and (again.distances == found.distances).all()


def test_groups_of_several_sizes_are_found():
    rng = np.random.default_rng(0)
    everyone, sources = people(rng, 300), rng.integers(300, size=500).tolist()
    table = [retyped(everyone[source], rng) for source in sources]
    found = find_groups(table, list(table[0]))
    assert np.mean(found.labels == [sources.index(source) for source in sources]) > 0.97


def two_word_names(rng, count):
    """Distinct names from so few words that many strangers share one."""
    words = [word(rng) for _ in range(2 * count)]
    picks = rng.choice(count * count, count, replace=False).tolist()
    return [f"{words[pick // count]} {words[count + pick % count]}" for pick in picks]


@pytest.mark.parametrize("copies", [0, 10])
def test_strangers_that_share_a_word_are_no_duplicates(copies):
    names = two_word_names(np.random.default_rng(0), 200)
    found = find_groups({"name": names + [f"{name}s" for name in names[:copies]]}, "name")
    assert found.labels[200:].tolist() == list(range(copies))
    assert np.sum(found.labels[:200] != np.arange(200)) <= 2


@pytest.mark.parametrize("rows", [100, 300])
@pytest.mark.parametrize("one_to_one", [False, True])
def test_few_partners_bring_few_false_matches(rows, one_to_one):
    names, shared = two_word_names(np.random.default_rng(rows), 2 * rows), rows // 10
    left, right = names[:rows], [f"{name}s" for name in names[:shared]] + names[rows + shared :]
    tables = {"name": left}, {"name": right}
    found = find_matches(*tables, "name", max_distance="auto", one_to_one=one_to_one)
    assert f1(pairs(found), {(row, row) for row in range(shared)}) > 0.85


def test_a_shared_word_makes_no_duplicate_in_a_small_table():
    names = ["Mary Smith", "Mary Jones", "John Smith", "Zebra Travel", "Zebra Travels"]
    assert find_groups({"name": names}, "name").labels.tolist() == [0, 1, 2, 3, 3]


def test_text_that_is_all_iso_dates_differs_by_its_gap():
    left, right = {"day": ["2024-01-31", ""]}, {"day": ["2023-01-31", "2024-02-01", None]}
    found = find_matches(left, right, "day")
    assert (found.right_rows.tolist(), found.distances.tolist()) == ([1], [1])
    assert find_matches(left, {"day": ["2023-01-31", "soon"]}, "day").metric.name == "tfidf"


def test_the_cutoff_is_in_the_units_of_any_metric():
    rng = np.random.default_rng(0)
    places = rng.uniform((50, 0), (52, 3), (400, 2))
    moved = places[100:] + rng.normal(0, 2e-4, (300, 2))
    left, right = ({"lat": side[:, 0], "lon": side[:, 1]} for side in (places[:300], moved))
    found = find_matches(left, right, ["lat", "lon"], max_distance="auto")
    assert f1(pairs(found), {(row + 100, row) for row in range(200)}) > 0.97
    assert 0.05 < found.max_distance < 3


def test_branches_of_a_chain_are_told_apart_by_place():
    rng = np.random.default_rng(0)
    names = rng.choice([word(rng) for _ in range(5)], 200).tolist()
    places = rng.uniform((50, 0), (52, 3), (200, 2))
    left, right = (
        {"name": names, "lat": side[:, 0], "lon": side[:, 1]}
        for side in (places, places + rng.normal(0, 5e-4, places.shape))
    )
    found = find_matches(left, right, list(left), max_distance="auto")
    assert f1(pairs(found), {(row, row) for row in range(200)}) > 0.97
    again = find_matches(left, right, list(left), metric=parse_metric(found.metric_text))
    assert again.distances[found.left_rows].tolist() == found.distances.tolist()


@pytest.mark.parametrize(
    ("asked", "far", "near"),
    [
        (1000, 1900, 999),
        (10.5, 10.75, 10.45),
        ("2020-02-01", "2020-02-11", "2020-01-31"),
        (datetime.date(2020, 2, 1), datetime.date(2020, 2, 11), datetime.date(2020, 1, 31)),
    ],
)
def test_quantities_differ_by_their_gap_and_a_blank_is_no_evidence(asked, far, near):
    left = {"name": ["acme", "acme", "zebra"], "x": [asked, None, asked]}
    right = {"name": ["acme", "acme", "acme", "quux"], "x": [far, near, None, asked]}
    found = find_matches(left, right, ["name", "x"])
    assert found.right_rows[0] == 1
    assert found.distances[1] > found.distances[0]
    assert isinstance(found.metric, ms.Metric) and found.metric.name == "fields"


def test_a_lone_candidate_in_a_block_is_not_a_match_by_default():
    rng = np.random.default_rng(0)
    left = [f"{word(rng)} trading" for _ in range(200)]
    right = left[:100] + [f"{word(rng)} trading" for _ in range(100)]
    tables = ({"name": names, "block": np.arange(200)} for names in (left, right))
    found = find_matches(*tables, "name", by="block", max_distance="auto")
    assert found.left_rows.tolist() == list(range(100))


@pytest.mark.parametrize("other", [[41, 41, 41, 70], ["smith", "smith", "smith", "jones"]])
def test_one_equal_column_of_two_makes_no_duplicate_in_a_small_table(other):
    table = {"name": ["catherine", "catherinne", "robert", "olga"], "other": other}
    assert find_groups(table, ["name", "other"]).labels.tolist() == [0, 0, 2, 3]


def test_rows_that_share_only_a_town_and_a_blank_are_no_duplicates():
    table = {
        "name": ["Ann Lee", "Bob Ray", "", "", "Cy Do", "Di Fox", "Ann Lee"],
        "town": ["Paris", "Rome", "Lyon", "Lyon", "Oslo", "Bern", "Paris"],
    }
    assert find_groups(table, list(table)).labels.tolist() == [0, 1, 2, 3, 4, 5, 0]


def test_long_identifiers_are_text_and_a_bad_place_is_named():
    left, right = {"id": [2**62 + 1]}, {"id": [2**62, 2**62 + 1]}
    assert find_matches(left, right, "id").right_rows.tolist() == [1]
    table = {"name": ["a", "b"], "lat": [1.0, 99.0], "lon": [1.0, 1.0]}
    with pytest.raises(ms.InvalidValueError, match=r"^row 1 of table"):
        find_groups(table, list(table))


def test_a_column_that_is_blank_on_one_side_is_left_out():
    left, right = {"name": ["acme"], "x": [2.5]}, {"name": ["", None], "x": [9.0, 2.5]}
    found = find_matches(left, right, ["name", "x"])
    assert (found.right_rows.tolist(), found.distances.tolist()) == ([1], [0])


@pytest.mark.parametrize(
    "table",
    [
        {"id": ["INV-100234", "INV-100235", "INV-200871"]},
        {"id": [100234, 100235, *range(200_000, 900_000, 50_000)]},
        {"id": [f"INV-{7919**3 * n % 10**9 + end}" for n in range(1, 99) for end in (0, 1)]},
        {"name": ["University of York", "University of Cork", "Quux"]},
        {"name": ["acme", "acme", "quux"], "id": [100234, 100235, 200000]},
        {"name": ["acme", "acme", "quux"], "id": ["INV-100234", "INV-100235", "INV-200000"]},
        {"name": ["acme", "acme", "quux"], "paid": [10.5, 12.75, 300.1]},
        {"name": ["acme", "acme", "quux"], "lat": [51.5, 52.0, -33.9], "lon": [0.0, 0.0, 151.0]},
    ],
)
def test_different_things_are_no_duplicates_by_default(table):
    labels = find_groups(table, list(table)).labels.tolist()
    assert labels == list(range(len(labels)))


def test_a_small_join_keeps_typing_errors_and_leaves_strangers():
    left = {"name": ["Zebra Travels", "Mary Smith", "INV-100234", "inv 100871"]}
    right = {"name": ["Zebra Travel", "Mary Smithson-Jones", "INV-100235", "INV-100871"]}
    found = find_matches(left, right, "name", max_distance="auto")
    assert pairs(found) >= {(0, 0), (3, 3)} and (2, 2) not in pairs(found)
    again = find_matches(left, right, "name", max_distance=found.max_distance)
    assert pairs(again) == pairs(found)
    left, right = {"name": ["Bank of York", "Quux"]}, {"name": ["Bank of Cork", "Zebra"]}
    assert pairs(find_matches(left, right, "name", max_distance=0.55)) == {(0, 0)}
    assert pairs(find_matches(left, right, "name", max_distance="auto")) == set()


def test_neither_copies_nor_a_sample_mislead_the_cutoff(monkeypatch):
    monkeypatch.setattr("metricspace.match.finding._ROWS_FOR_A_CUTOFF", 100)
    names = two_word_names(np.random.default_rng(0), 450)
    left, right = names[:300], [f"{name}s" for name in names[150:]] * 12
    found = find_matches({"name": left}, {"name": right}, "name", max_distance="auto")
    assert f1(pairs(found), {(row + 150, row) for row in range(150)}) > 0.97


@pytest.mark.parametrize("shared", [0, 30])
@pytest.mark.parametrize("one_to_one", [False, True])
def test_rows_that_share_only_a_town_do_not_match(shared, one_to_one):
    rng = np.random.default_rng(0)
    towns = [word(rng) for _ in range(300)]
    rows = [
        {"name": f"{word(rng)} {word(rng)}", "town": str(rng.choice(towns))} for _ in range(600)
    ]
    copies = [row | {"name": row["name"][1:]} for row in rows[:shared]]
    right, on = copies + rows[300 + shared :], ["name", "town"]
    found = find_matches(rows[:300], right, on, max_distance="auto", one_to_one=one_to_one)
    assert len(pairs(found) ^ {(row, row) for row in range(shared)}) <= 3
    table = {name: [row[name] for row in rows[:300] + copies] for name in on}
    assert find_groups(table, on).labels.tolist() == [*range(300), *range(shared)]


@pytest.mark.parametrize("lands", [["uk"], ["uk", "fr", "de"]])
def test_a_column_that_most_rows_share_hides_no_duplicate(lands):
    rng = np.random.default_rng(0)
    names, sources = two_word_names(rng, 100), rng.integers(100, size=200).tolist()
    table = {
        "name": [names[source] + "s" * rng.integers(3) for source in sources],
        "land": [lands[source % len(lands)] for source in sources],
    }
    found = find_groups(table, list(table))
    assert np.mean(found.labels == [sources.index(source) for source in sources]) > 0.97


@pytest.mark.parametrize("on", [["x"], ["lat", "lon"]])
@pytest.mark.parametrize("count", [30, 1000])
@pytest.mark.parametrize("copied", [0, 5])
def test_points_that_are_close_by_chance_seldom_match(on, count, copied):
    rng = np.random.default_rng(0)
    points, others = rng.uniform(40, 50, (2, count, len(on)))
    copies = points[:copied] + 1e-7

    def table(*parts):
        return dict(zip(on, np.concatenate(parts).T, strict=True))

    labels = find_groups(table(points, copies), on).labels
    assert labels[count:].tolist() == list(range(copied))
    assert len(set(labels[:count])) >= count - 1
    found = find_matches(table(points), table(copies, others), on, max_distance="auto")
    assert pairs(found) == {(row, row) for row in range(copied)}


def test_places_with_noise_still_match():
    rng = np.random.default_rng(0)
    places = rng.uniform(40, 50, (1000, 2))
    moved = places[:500] + rng.normal(scale=0.01, size=(500, 2))
    left, right = ({"lat": each[:, 0], "lon": each[:, 1]} for each in (moved, places))
    found = find_matches(left, right, ["lat", "lon"], max_distance="auto")
    assert f1(pairs(found), {(row, row) for row in range(500)}) > 0.95


@pytest.mark.parametrize("towns", [["Leeds"], ["Leeds", "York", "Hull"]])
def test_flats_of_one_house_differ_beside_another_column(towns):
    table = {
        "address": [f"{row // 2} High St Flat {row % 2}" for row in range(60)],
        "town": [towns[row // 2 % len(towns)] for row in range(60)],
    }
    assert find_groups(table, list(table)).labels.tolist() == list(range(60))
