"""``fieldwise`` against sums worked out in plain Python."""

import datetime
import math

import numpy as np
import pytest
from rapidfuzz.distance import Indel, JaroWinkler, Levenshtein

import metricspace as ms
from metricspace.testing import Conformance, Scenario


def word(rng):
    letters = "aabcdeefgЖ漢" if rng.random() < 0.9 else "ab"
    return "".join(rng.choice(list(letters), rng.integers(9)))


def arc(a, b):
    (lat, lon), (to_lat, to_lon) = np.radians([a, b])
    across = math.cos(lat) * math.cos(to_lat) * math.sin((to_lon - lon) / 2) ** 2
    return 2 * 6371 * math.asin(math.sqrt(math.sin((to_lat - lat) / 2) ** 2 + across))


def ratio(a, b):
    return len(a ^ b) / max(len(a | b), 1)


def members(rng):
    return frozenset(rng.integers(30, size=rng.integers(6)).tolist())


def date(rng):
    return datetime.date(2000, 1, 1) + datetime.timedelta(int(rng.integers(999)))


# A metric, the same in plain Python, what draws a value, and a weight that makes it about 1.
PARTS = [
    ("jaro_winkler", JaroWinkler.distance, word, 2),
    ("levenshtein", Levenshtein.distance, word, 0.25),
    ("normalized_levenshtein", Levenshtein.normalized_distance, word, 1),
    ("normalized_indel", Indel.normalized_distance, word, 1),
    ("discrete", lambda a, b: float(a != b), lambda rng: int(rng.integers(3)), 1),
    ("discrete", lambda a, b: float(a != b), lambda rng: int(rng.integers(999)), 0.5),
    ("manhattan", lambda a, b: abs(a - b), lambda rng: 1e9 + rng.normal(), 1),
    ("sqeuclidean", lambda a, b: math.dist(a, b) ** 2, lambda rng: tuple(rng.random(6)), 1),
    ("euclidean", math.dist, lambda rng: tuple(rng.integers(9, size=2) * 1e-40), 1e39),
    ("great_circle", arc, lambda rng: tuple(rng.uniform(-80, 80, 2)), 1e-4),
    ("jaccard", ratio, members, 1),
    ("days", lambda a, b: abs((a - b).days), date, 0.003),
    ("canberra", lambda a, b: abs(a - b) / (a + b), lambda rng: int(rng.integers(1, 9)), 1),
]


def by_hand(parts, rules, caps, query, item):
    total = counted = 0.0
    for (_, distance, _, weight), rule, cap, a, b in zip(
        parts, rules, caps, query, item, strict=True
    ):
        gaps = (a is None) + (b is None)
        if gaps and rule == "ignore":
            continue
        counted += weight
        if gaps:
            total += weight * (cap if rule == "cap" else rule * (gaps == 1))
        else:
            most = math.inf if rule in ("ignore", "cap") else 2 * rule
            total += weight * min(distance(a, b), cap or math.inf, most)
    return total * sum(part[3] for part in parts) / counted if counted else math.inf


@pytest.mark.parametrize("seed", range(len(PARTS)))
def test_any_mix_of_parts_and_rules_for_missing_values(seed):
    rng = np.random.default_rng(seed)
    parts = [PARTS[n] for n in [seed % len(PARTS), *rng.integers(len(PARTS), size=rng.integers(5))]]
    rules = [
        ["ignore", "cap", 0.1 / p[3], 2 / p[3]][rng.integers(4 if seed % 3 else 1)] for p in parts
    ]
    caps = [
        0.7 / p[3] if rule == "cap" or rng.random() < 0.2 else None
        for p, rule in zip(parts, rules, strict=True)
    ]
    pools = [[draw(rng) for _ in range(900)] for _, _, draw, _ in parts]
    gaps = rng.choice([0, 0.02, 0.3], len(parts))

    def fresh():
        drawn = zip(pools, gaps, strict=True)
        return tuple(None if rng.random() < gap else pool[rng.integers(900)] for pool, gap in drawn)

    def altered(item):
        return tuple(
            value if (dice := rng.random()) < 0.6 else None if dice < 0.7 else part[2](rng)
            for value, part in zip(item, parts, strict=True)
        )

    items = [fresh() for _ in range(4200)]
    queries = [*map(altered, items[:60]), *(fresh() for _ in range(40))]
    metrics, weights = {n: part[0] for n, part in enumerate(parts)}, [part[3] for part in parts]
    metric = ms.get_metric("fields", metrics=metrics, weights=weights, missing=rules, caps=caps)
    index, scan = ms.Index(items, metric, "fieldwise"), ms.Index(items, metric, "full")
    for query in queries[::90]:
        expected = sorted(by_hand(parts, rules, caps, query, item) for item in items)[:5]
        assert index.nearest(query, 5).distances == pytest.approx(expected, 1e-9, 1e-9)
    radii = scan.nearest_batch(queries, 3).to_arrays()[0][:, -1]
    for ask in (
        lambda each: each.nearest_batch(queries),
        lambda each: each.nearest_batch(queries, 7, ties=True),
        lambda each: each.within_batch(queries, radii),
    ):
        found, expected = ask(index), ask(scan)
        assert found.ids.tolist() == expected.ids.tolist()
        assert found.distances.tolist() == expected.distances.tolist()


def people(rng, count):
    towns = [word(rng) for _ in range(9)]
    return [
        {
            "name": None if rng.random() < 0.05 else word(rng) + word(rng),
            "town": towns[rng.integers(9)],
            "born": int(rng.integers(1940, 2000)),
            "street": " ".join(word(rng) for _ in range(3)),
        }
        for _ in range(count)
    ]


PEOPLE = ms.get_metric(
    "fields",
    metrics={"name": "jaro_winkler", "town": "levenshtein", "born": "l1", "street": "tfidf"},
    weights={"town": 0.1, "born": 0.05},
    missing="ignore",
)


def test_auto_chooses_it_and_a_near_match_takes_few_calls():
    items = people(np.random.default_rng(0), 4000)
    index = ms.Index(items, PEOPLE)
    found = index.nearest_batch([item | {"born": item["born"] + 1} for item in items[:200]])
    assert index.algorithm.name == "fieldwise"
    assert found.ids.tolist() == list(range(200))
    assert found.calls.mean() < 10


def test_gower_with_gaps_in_its_numbers():
    rng = np.random.default_rng(0)
    table = np.where(rng.random((4200, 3)) < 0.1, np.nan, rng.integers(200, size=(4200, 3)))
    items, queries = table[:4100], table[4100:]
    asked, low, high = queries[:, None], np.nanmin(items, axis=0), np.nanmax(items, axis=0)
    either = np.fmax(asked, items)
    farthest = np.nan_to_num(np.maximum(either - low, high - either))
    terms = np.where(np.isnan(asked - items), farthest, abs(asked - items)) / (high - low)
    distances, _ = ms.Index(items, "gower", "fieldwise").nearest_batch(queries, 3).to_arrays()
    np.testing.assert_allclose(distances, np.sort(terms.mean(axis=2))[:, :3])


class TestFieldwise(Conformance):
    algorithm = "fieldwise"
    size = 1100
    scenarios = (Scenario("people", PEOPLE.fitted(people(np.random.default_rng(0), 50)), people),)


def phrases(rng, count):
    pool = [word(rng) + word(rng) for _ in range(400)]
    return [" ".join(rng.choice(pool, 3)) for _ in range(count)]


def assert_answers_as_a_scan(index, scan, queries, radius):
    kept = np.arange(index.next_id) % 3 > 0
    for ask in (
        lambda each: each.nearest_batch(queries),
        lambda each: each.nearest_batch(queries, 3, where=kept),
        lambda each: each.nearest_batch(queries, 9, max_distance=radius),
        lambda each: each.nearest_batch(queries, 2, max_distance=radius, ties=True),
        lambda each: each.within_batch(queries, radius),
    ):
        found, expected = ask(index), ask(scan)
        assert found.ids.tolist() == expected.ids.tolist()
        assert found.distances.tolist() == expected.distances.tolist()
    assert list(index.pairs(radius)) == list(scan.pairs(radius))


@pytest.mark.parametrize(("missing", "cap"), [("cap", 1), ("cap", 0.6), (0.3, None), ("ignore", 1)])
def test_a_field_of_text_leads_the_search(missing, cap):
    rng = np.random.default_rng(0)
    names = phrases(rng, 500)
    items = [
        (None if pick < 9 else names[pick] + "s" * (pick % 2 * rng.integers(3)), rng.random())
        for pick in rng.integers(500, size=1100)
    ]
    parts = {"metrics": {0: "tfidf", 1: "l1"}, "weights": [0.8, 0.4], "caps": [cap, 0.5]}
    metric = ms.get_metric("fields", missing=missing, **parts)
    queries = [(name and name[1:], size + 0.1) for name, size in items[:90]] + [("", 0.5)]
    index, scan = ms.Index(items, metric, "fieldwise"), ms.Index(items, metric, "full")
    for radius in (0.15, 0.45):
        assert_answers_as_a_scan(index, scan, queries, radius)


def test_terms_measures_few_of_many_equal_texts():
    rng = np.random.default_rng(0)
    names = phrases(rng, 12)
    items = [*rng.choice([*names, "", names[0].upper()], 900).tolist(), *phrases(rng, 100)]
    queries = [name[1:] for name in names] + names[:3] + ["", "quux"]
    index, scan = ms.Index(items, "tfidf", "terms"), ms.Index(items, "tfidf", "full")
    assert index.nearest_batch(queries[:12], 2).calls.max() < 12
    assert index.graph(2).ids.tolist() == scan.graph(2).ids.tolist()
    for each in (index, scan):
        each.remove(range(0, 200, 2))
    assert_answers_as_a_scan(index, scan, queries, 0.5)
