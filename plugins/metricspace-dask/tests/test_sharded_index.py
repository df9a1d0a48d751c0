"""The tests run on real clusters."""

import math
import os
import signal
import time
from multiprocessing import resource_tracker

import dask
import dask.array as da
import dask.bag as db
import dask.dataframe as dd
import distributed
import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
import pytest
from metricspace_dask import ShardedIndex

import metricspace as ms
from metricspace.testing import SCENARIOS

KINDS = {"tied points", "words", "sets", "infinite distances", "asymmetric, with a lower bound"}


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(host="127.0.0.1", **options) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


def assert_same(batch, expected):
    for name in ("ids", "distances", "offsets"):
        assert getattr(batch, name).tolist() == getattr(expected, name).tolist()
    assert repr([found.items for found in batch]) == repr([found.items for found in expected])


@pytest.mark.parametrize("options", [{"shards": 3}, {"replicate": True}], ids=str)
@pytest.mark.parametrize(
    "scenario", [s for s in SCENARIOS if s.name in KINDS], ids=lambda s: s.name
)
def test_answers_are_those_of_one_index(client, scenario, options):
    rng = np.random.default_rng(0)
    items, queries, mask = scenario.draw(rng, 150), scenario.draw(rng, 9), rng.random(150) < 0.3
    one = ms.Index(items, scenario.metric, "full")
    sharded = ShardedIndex(items, scenario.metric, client=client, **options)
    radius = float(one.nearest(queries[0], 8).distances[-1])
    for k, keywords in [
        (1, {}),
        (4, {"ties": True}),
        (70, {"where": mask}),
        (3, {"max_distance": radius, "where": lambda item: len(item) != 3}),
    ]:
        expected = one.nearest_batch(queries, k, **keywords)
        batch = sharded.nearest_batch(queries, k, **keywords)
        assert batch.ids.tolist() == expected.ids.tolist()
        assert batch.distances.tolist() == expected.distances.tolist()
        assert batch.offsets.tolist() == expected.offsets.tolist()
    assert (
        sharded.within(queries[0], radius).ids.tolist()
        == one.within(queries[0], radius).ids.tolist()
    )
    assert len(sharded.nearest_batch([])) == 0


def test_dask_collections_and_learned_parameters(client):
    points = np.random.default_rng(0).random((200, 3)) * np.arange(200)[:, None]
    for items in (points, da.from_array(points, (30, 2)), da.from_array(points)):
        sharded = ShardedIndex(items, "seuclidean", client=client)
        expected = ms.Index(points, "seuclidean").nearest_batch(points[::20], 3)
        assert_same(sharded.nearest_batch(points[::20], 3), expected)
    words = ["cat", "cart", "dog", "dot", "cot"]
    bag = db.from_sequence([*words, ""], npartitions=6).filter(bool)
    expected = ms.Index(words, "levenshtein").within_batch(["cog"], 1)
    assert_same(
        ShardedIndex(bag, "levenshtein", client=client, shards=9).within_batch(["cog"], 1), expected
    )
    assert len(ShardedIndex([], "levenshtein", client=client).nearest("a")) == 0


def test_columns_are_matched_by_name(client):
    frame = pd.DataFrame({"x": [0, 1, 9], "y": [9, 1, 0]})
    sharded = ShardedIndex(frame, "euclidean", client=client)
    assert sharded.nearest_batch(frame[["y", "x"]]).ids.tolist() == [0, 1, 2]


def test_shards_agree_on_the_order_of_named_rows(client):
    rows = [{"x": 0, "y": 9}, {"x": 1, "y": 1}, {"y": 0, "x": 9}, {"y": 5, "x": 7}]
    metric = ms.get_metric("minkowski", p=1, weights={"y": 10, "x": 1})
    frame = pd.DataFrame(rows)
    for items in (rows, db.from_sequence(rows, npartitions=2), dd.from_pandas(frame, 2)):
        sharded = ShardedIndex(items, metric, "full", client=client, shards=2)
        for query in ((9, 0), {"y": 0, "x": 9}):
            assert sharded.nearest(query, 4).distances.tolist() == [0, 18, 52, 99]
        assert sharded.nearest_batch(pa.table(frame[["y", "x"]])).ids.tolist() == [0, 1, 2, 3]
    sharded = ShardedIndex(frame, "l1", "full", client=client)
    assert sharded.nearest((0, 0), 4, where=frame[::-1].x < 5).ids.tolist() == [1, 0]


def test_a_series_is_matched_to_a_dask_frames_labels(client):
    frame = pd.DataFrame({"x": [0, 1, 2, 3]}, index=[30, 10, 0, 20])
    remote = dd.from_pandas(frame, 2, sort=False)
    sharded = ShardedIndex(remote, "l1", "full", client=client)
    for mask in (
        (frame.x > 1).sort_index(),
        frame.x > 1,
        remote.sort_values("x", ascending=False).x > 1,
    ):
        found = sharded.nearest(0, 4, where=mask)
        assert [row["x"] for row in found.items] == found.ids.tolist() == [2, 3]


def test_a_dask_arrays_masked_values_stay_missing(client):
    rows = da.from_array(np.ma.masked_equal([[0, 99], [1, 1], [5, 99]], 99), 1, asarray=False)
    found = ShardedIndex(rows, "nan_euclidean", "full", client=client).nearest((0, 0), 3)
    assert found.distances.tolist() == pytest.approx([0, 2**0.5, 50**0.5])


def test_negative_distances_and_ties_merge_in_the_order_of_a_plain_sort(client):
    rng = np.random.default_rng(0)
    items, queries = rng.integers(-2, 3, (2, 60, 3)).astype(float)
    table = -queries @ items.T
    order = np.argsort(table, axis=1, kind="stable")
    sharded = ShardedIndex(
        da.from_array(items, 20), "inner_product", "full", client=client, shards=3
    )
    batch = sharded.nearest_batch(queries, 7)
    assert batch.to_arrays()[1].tolist() == order[:, :7].tolist()
    assert np.array_equal([found.items for found in batch], items[order[:, :7]])
    assert sharded.nearest(queries[5], 7).ids.tolist() == order[5, :7].tolist()
    for found, row, ids in zip(
        sharded.nearest_batch(queries, 7, ties=True), table, order, strict=True
    ):
        assert found.ids.tolist() == ids[row[ids] <= row[ids[6]]].tolist()


def test_an_adaptive_cluster_is_made_to_start_a_worker():
    options = {"n_workers": 0, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(host="127.0.0.1", **options) as cluster:
        cluster.adapt(minimum=0, maximum=1, interval="100ms")
        with distributed.Client(cluster, set_as_default=False) as client:
            assert ShardedIndex([1, 5], "l1", "full", client=client).nearest(4).items == [5]


def logged(folder, seconds=0.0):
    def distance(a, b):
        with open(folder / str(os.getpid()), "a") as log:
            log.write(".")
        time.sleep(seconds)
        return abs(a - b)

    return ms.Metric(distance, geometry="metric")


@pytest.mark.parametrize("replicate", [False, True])
def test_every_worker_builds_and_the_counts_add_up(client, tmp_path, replicate):
    metric = logged(tmp_path, 0.001)
    sharded = ShardedIndex(range(200), metric, "vptree", client=client, replicate=replicate)
    assert len([log for log in tmp_path.iterdir() if log.stat().st_size > 100]) == 2
    assert "vptree" in sharded.explain()
    batch, stats = sharded.nearest_batch([0.2, 150.2, 77.7]), sharded.stats
    assert batch.ids.tolist() == [0, 150, 78]
    assert stats.build_calls + stats.query_calls == sum(
        f.stat().st_size for f in tmp_path.iterdir()
    )
    assert (stats.query_calls, stats.queries) == (batch.calls.sum(), 3)


@pytest.mark.parametrize("options", [{"shards": 3}, {"replicate": True}], ids=str)
def test_a_cap_holds_for_all_the_shards_together(client, options):
    sharded = ShardedIndex(range(30), lambda a, b: abs(a - b), "full", client=client, **options)
    for cap in (1, 10, 30):
        for found in (
            sharded.nearest(cap + 0.5, 2, max_calls=cap),
            sharded.within(cap + 0.25, 99, max_calls=cap),
        ):
            assert (found.calls, found.exact) == (cap, cap == 30)
    assert sharded.nearest(3).exact


def test_approximate_shards_say_that_they_are(client):
    points, queries = np.random.default_rng(0).random((2, 600, 2)).tolist()
    sharded = ShardedIndex(points, math.dist, "anchors", client=client, recall=0.9)
    found = sharded.nearest_batch(queries[:40])
    nearest = [min(math.dist(query, point) for point in points) for query in queries[:40]]
    assert np.mean(found.distances == nearest) >= 0.85
    assert found.calls.mean() < 300 and not found.exact.any()


def test_the_first_round_bounds_the_second(client):
    metric = ms.Metric(lambda a, b: abs(a - b), geometry="metric")
    sharded = ShardedIndex(range(2000), metric, "vptree", client=client)
    assert (
        sharded.nearest(5, k=50).calls
        < ms.Index(range(1000), metric, "vptree").nearest(5, 50).calls + 5
    )


def test_errors_arrive_as_themselves_and_name_the_right_item(client):
    sharded = ShardedIndex(
        [1, 2, 3, 4], lambda a, b: 1 / a if b < 4 else a - 1, "full", client=client
    )
    with pytest.raises(ZeroDivisionError):
        sharded.nearest(0)
    with pytest.raises(ms.DistanceError, match=r"query 1 \(0.5\) to item 3 \(4\)"):
        sharded.nearest_batch([2, 0.5])
    assert sharded.nearest(1).items == [4]
    with pytest.raises(ms.InvalidValueError, match=r"item 3 "):
        ShardedIndex([0, 1, 2, math.nan], "euclidean", client=client)
    with pytest.raises(ms.InvalidValueError, match="k must be"):
        sharded.nearest(1, k=0)
    with pytest.raises(ms.InvalidValueError, match="next_id = 4"):
        sharded.nearest(1, where=[True])


def test_a_plugin_that_the_workers_lack_is_named(client, monkeypatch):
    from metricspace.core import registry

    only_here = ms.Plugin("metric", "only_here", "some-plugin", ms.Metric(max))
    monkeypatch.setattr(registry._REGISTRY, "_plugins", [*ms.list_plugins(), only_here])
    with pytest.raises(ms.UnknownNameError, match="install the plugin some-plugin"):
        ShardedIndex([1, 2], "only_here", client=client)


def test_a_large_array_stays_off_the_client(client):
    def growth(rows):
        before = psutil.Process().memory_info().rss
        items = da.random.default_rng(0).random((rows, 8), chunks=(rows // 4, 8))
        with ShardedIndex(items, "euclidean", "full", client=client) as sharded:
            assert len(sharded.nearest(np.zeros(8), 3).items) == 3
            return psutil.Process().memory_info().rss - before

    growth(200_000)
    assert growth(2_000_000) < 16e6  # The items are 128 MB.


@pytest.mark.parametrize("replicate", [False, True])
def test_a_worker_killed_in_a_batch_changes_no_answer(client, tmp_path, replicate):
    def distance(a, b):
        if a == 20.25 and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return abs(a - b)

    client.wait_for_workers(2)
    metric, queries = ms.Metric(distance, geometry="metric"), np.arange(40) + 0.25
    sharded = ShardedIndex(range(300), metric, "vptree", client=client, replicate=replicate)
    batch = sharded.nearest_batch(queries, 3)
    assert (tmp_path / "died").exists()
    assert_same(batch, ms.Index(range(300), metric).nearest_batch(queries, 3))


def test_a_collection_that_changed_before_its_worker_was_lost_is_refused(client, tmp_path):
    def index_of(name):
        np.save(tmp_path / name, np.arange(9.0))
        items = da.from_delayed(dask.delayed(np.load)(tmp_path / name), (9,), float)
        return ShardedIndex(items, "euclidean", "full", client=client)

    client.wait_for_workers(2)
    same, reordered = index_of("same.npy"), index_of("reordered.npy")
    np.save(tmp_path / "reordered.npy", np.arange(9.0)[::-1])
    client.restart_workers(list(client.nthreads()))
    assert same.nearest(2).ids.tolist() == [2]
    with pytest.raises(ms.InvalidValueError, match="other items than before from the id 0"):
        reordered.nearest(2)


def test_its_own_cluster_is_on_loopback_and_is_closed():
    resource_tracker.ensure_running()  # Python's own helper process outlives any cluster.
    this = psutil.Process()
    others = set(this.children(recursive=True))
    with ShardedIndex([1, 5], lambda a, b: abs(a - b), shards=1) as sharded:
        found = sharded.nearest(4)
        workers = set(this.children(recursive=True)) - others
        sockets = [each for process in (this, *workers) for each in process.net_connections()]
        assert {each.laddr.ip for each in sockets if each.status == "LISTEN"} == {"127.0.0.1"}
    assert found.items == [5]
    assert workers
    assert not psutil.wait_procs(workers, timeout=30)[1]
    with pytest.raises(ms.InvalidValueError, match="closed"):
        sharded.nearest(4)
