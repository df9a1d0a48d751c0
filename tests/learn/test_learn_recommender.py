import collections
import math
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.exceptions import NotFittedError

import metricspace as ms
from metricspace.learn import NeighborRecommender, Recommendation

BASKETS = [{"tea", "milk"}, {"tea", "milk", "jam"}, {"beer", "nuts"}, {"tea"}]
RATINGS = {
    "first": {"a": 5, "b": 4, "c": 2},
    "second": {"a": 4, "c": 2, "d": 3},
    "third": {"e": 5},
}


def items(recommendations):
    return [each.item for each in recommendations]


def jaccard(a, b):
    return 1 - len(a & b) / len(a | b)


def cosine(a, b):
    product = sum(a[item] * b[item] for item in a.keys() & b.keys())
    return 1 - product / math.hypot(*a.values()) / math.hypot(*b.values())


def test_items_are_ranked_and_their_lenders_named():
    milk, jam = NeighborRecommender().fit(BASKETS).recommend(["tea"])
    total = 1 + 1 / 2 + 1 / 3
    assert milk[:3] == ("milk", pytest.approx((1 / 2 + 1 / 3) / total), (0, 1))
    assert jam == Recommendation("jam", pytest.approx(1 / 3 / total), (1,), pytest.approx([2 / 3]))


@pytest.mark.parametrize("rated", [False, True])
def test_against_a_plain_calculation(rated):
    rng = np.random.default_rng(0)

    def user(choices):
        chosen = rng.choice(choices, rng.integers(2, 7), replace=False).tolist()
        return {item: rng.uniform(1, 5) if rated else 1.0 for item in chosen}

    users, queries = [user(20) for _ in range(60)], [user(25) for _ in range(15)]
    form, distance = (dict, cosine) if rated else (set, jaccard)
    model = NeighborRecommender(7).fit(map(form, users))
    for query, found in zip(queries, model.recommend_batch(map(form, queries), 99), strict=True):
        nearest = sorted((distance(form(query), form(each)), id) for id, each in enumerate(users))
        similar = {id: 1 - far for far, id in nearest[:7] if far < 1}
        scores = collections.Counter()
        for id, weight in similar.items():
            for item in users[id].keys() - query.keys():
                scores[item] += weight * users[id][item] / sum(similar.values())
        assert {each.item: each.score for each in found} == pytest.approx(dict(scores))
        assert [each.score for each in found] == sorted((e.score for e in found), reverse=True)
        for each in found:
            assert each.neighbors == tuple(id for id in similar if each.item in users[id])


def test_the_mean_predicts_a_rating():
    model = NeighborRecommender(ranking="mean").fit(RATINGS)
    found = pickle.loads(pickle.dumps(model)).recommend({"a": 5})
    assert [each[:2] for each in found] == [("b", 4), ("d", 3), ("c", 2)]
    assert found[2].neighbors == ("first", "second")


@pytest.mark.parametrize("user", [set(), {"caviar"}, {}, {"caviar": 5}])
@pytest.mark.parametrize("users", [BASKETS, RATINGS])
def test_a_user_with_nothing_in_common_borrows_nothing(users, user):
    assert NeighborRecommender().fit(users).recommend(user) == []


def test_tables_of_ratings():
    expected = NeighborRecommender().fit(RATINGS).recommend({"a": 5, "z": 1})
    frame = pd.DataFrame(RATINGS).T
    model = NeighborRecommender().fit(frame)
    assert model.recommend(pd.Series({"a": 5, "b": np.nan, "z": 1})) == expected
    assert model.recommend_batch(pd.DataFrame({"z": [1], "a": [5]})) == [expected]
    model.fit(sparse.coo_array(frame.fillna(0).to_numpy()))
    by_position = model.recommend_batch(np.array([[5, 0, 0, 0, 0]]))[0]
    assert frame.columns[items(by_position)].tolist() == items(expected)


def test_a_function_gets_the_users_themselves():
    model = NeighborRecommender(1, metric=lambda a, b: len(a ^ b)).fit(BASKETS)
    assert items(model.recommend({"milk", "jam"})) == ["tea"]
    model = NeighborRecommender(1, metric=cosine, weights="uniform").fit(RATINGS)
    assert items(model.recommend({"d": 2})) == ["a", "c"]


def test_equal_scores_go_by_popularity_and_then_in_order():
    model = NeighborRecommender().fit([{"key", "z", "m", "b", 3}, {"z"}])
    assert items(model.recommend({"key"})) == ["z", "b", "m", 3]
    assert items(model.recommend({"key"}, 2)) == ["z", "b"]


def test_the_score_is_the_hit_rate():
    model = NeighborRecommender().fit(BASKETS)
    assert (
        model.score([{"tea"}, {"tea"}, {"beer"}, {"beer"}], ["jam", "milk", "nuts", "tea"], 1)
        == 0.5
    )


@pytest.mark.parametrize("user", ["tea", 7, [["tea"]], {"tea": "good"}, {"tea": math.inf}])
def test_a_bad_user_is_named(user):
    with pytest.raises(ms.MetricSpaceError, match="user 1"):
        NeighborRecommender().fit([{"tea"}, user])


def test_recommending_before_fitting():
    with pytest.raises(NotFittedError):
        NeighborRecommender().recommend({"tea"})
