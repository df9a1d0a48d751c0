"""Saved indexes open whole, and damaged ones not at all."""

import array
import collections
import copy
import datetime
import errno
import fractions
import os
import pathlib
import pickle
import zoneinfo

import attrs
import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import metricspace as ms
from metricspace.algorithms.vptree import VPTree
from metricspace.core.cache.keys import content_key
from metricspace.core.storage import codec, container

POINTS = np.random.default_rng(0).random((90, 2))


class Thing:
    def __init__(self, x):
        self.x = x


def by_x(a, b):
    return abs(a.x - b.x)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "index"


def test_a_fresh_process_loads_with_no_calls(python, path):
    ms.Index(["cat", "cart"], "levenshtein", "vptree").save(path)
    program = """
        import sys, metricspace as ms
        index = ms.load(sys.argv[1])
        print(index.stats.build_calls + index.stats.query_calls, index.nearest("carts").ids)
    """
    assert python(program, path) == "0 [1]"


def test_ids_survive_and_removed_items_do_not(path):
    index = ms.Index([{"public"}, {"secret"}, {"open"}, {"secret", "last"}], "jaccard")
    index.remove([1, 3])
    index.save(path)
    assert b"secret" not in path.read_bytes()
    loaded = ms.load(path)
    assert (loaded.ids.tolist(), loaded.add([{"new"}]).tolist()) == ([0, 2], [4])
    points = ms.Index(POINTS, "euclidean", "kdtree")
    points.remove(7)
    points.save(path)
    assert POINTS[7, 0].tobytes() not in path.read_bytes()


@pytest.mark.parametrize(
    "items",
    [
        [],
        ["\ud83d\ude00", "😀", "\0", b"\xff", bytearray(2), None, True, 1, 1.0, -(2**70), 1j],
        [(1, [2.0]), {1: {2}}, frozenset("a"), np.float32(1), np.arange(3), float("inf")],
        [datetime.date(2020, 1, 2), fractions.Fraction(1, 3), {"array": 0}],
        np.zeros((3, 2, 2), np.uint8),
        np.array([(1, "a")], [("n", "i4"), ("s", "U2")]),
        pd.DataFrame({"name": ["a", "b"], "size": [1, 2.5]}),
        scipy.sparse.csr_array(np.eye(3)),
    ],
)
def test_items_come_back_with_their_types(items, path):
    index = ms.Index(items, lambda a, b: 1)
    index.save(path)
    loaded = ms.load(path, metric=lambda a, b: 1)
    assert list(map(content_key, loaded)) == list(map(content_key, index))


Point = collections.namedtuple("Point", "x y")
BERLIN, EAST = zoneinfo.ZoneInfo("Europe/Berlin"), datetime.timezone(datetime.timedelta(hours=2))


def test_the_values_of_common_libraries_are_all_stored(path):
    items = [
        *(Point(1, 2), collections.Counter("aab"), collections.OrderedDict(a=1), range(1, 9, 2)),
        *(collections.defaultdict(int, a=1), collections.deque([1], 3), array.array("h", [1, 2])),
        *(pathlib.Path("a/b"), datetime.time(1, tzinfo=EAST), pd.Interval(0, 1)),
        datetime.datetime(2020, 1, 2, tzinfo=EAST),
        datetime.datetime(2020, 10, 25, 2, 30, fold=1, tzinfo=BERLIN),
        *(pd.Timestamp("2020-01-02 03:04+02:00"), pd.Timestamp("2020-01-02", tz=BERLIN)),
        *(pd.Series({"a": 1.5}, name=3), pd.Period("2020-03"), np.ma.array([1, 2], mask=[0, 1])),
        scipy.sparse.coo_array(np.eye(2)),
    ]
    ms.Index(items, lambda a, b: 1).save(path)
    assert list(map(repr, ms.load(path, metric=lambda a, b: 1))) == list(map(repr, items))


def test_a_named_tuple_among_tuples_is_stored_with_them(path):
    index = ms.Index(list(map(tuple, POINTS.tolist())), "euclidean")
    index.add([Point(5.0, 6.0)])
    index.save(path)
    loaded = pickle.loads(pickle.dumps(ms.load(path)))
    assert (list(loaded), loaded[90].y) == (list(index), 6.0)
    assert type(ms.load(path, items=list(index))[90]) is Point


def test_memory_mapped_rows_are_stored(path, tmp_path):
    np.save(tmp_path / "points.npy", POINTS)
    mapped = np.load(tmp_path / "points.npy", mmap_mode="r")
    for items in (mapped, list(mapped)):
        ms.Index(items, lambda a, b: 1).save(path)
        assert np.array_equal(list(ms.load(path, metric=lambda a, b: 1)), POINTS)


@pytest.mark.parametrize("items", [[1, Thing(2)], [pd.Index([1])]])
def test_items_that_would_be_left_out_are_refused_and_the_old_file_stays(items, path):
    path.write_bytes(b"old")
    with pytest.raises(ms.StorageError, match=f"nothing was saved, because item {len(items) - 1}"):
        ms.Index(items, lambda a, b: 1).save(path)
    assert path.read_bytes() == b"old"


def test_the_longest_names_can_be_saved_to(tmp_path):
    ms.Index([1], "euclidean").save(long := tmp_path / ("語" * 82))
    assert list(ms.load(long)) == [1]


def test_a_pickled_cache_outlives_its_folder(tmp_path):
    (folder := tmp_path / "gone").mkdir()
    metric = ms.Metric(by_x, name="by_x", version=1)
    cache = ms.DistanceCache(item_key=vars, path=folder / "cache")
    pickled = pickle.dumps(ms.Index([Thing(1), Thing(5)], metric, cache=cache))
    folder.rename(tmp_path / "moved")
    assert pickle.loads(pickled).nearest(Thing(4)).ids.tolist() == [1]
    folder.rename(tmp_path / "moved again")
    folder.touch()
    with pytest.warns(UserWarning, match="memory only"):
        assert pickle.loads(pickled).nearest(Thing(4)).ids.tolist() == [1]


def test_attachments_are_kept(path):
    ms.Index([1], "euclidean").save(path, attachments={"counts": np.arange(3), "note": "hi"})
    ms.load(path).save(path)
    attachments = ms.load(path).attachments
    assert (attachments["counts"].tolist(), attachments["note"]) == ([0, 1, 2], "hi")


def test_own_objects_and_functions_are_passed_again_and_checked(path):
    things = [Thing(x * x) for x in range(300)]
    ms.Index(things, ms.Metric(by_x, geometry="metric"), "vptree").save(path)
    loaded = ms.load(path, metric=by_x, items=things)
    assert loaded.nearest(Thing(50)).items == [things[7]]
    assert (loaded.stats.build_calls, loaded.algorithm.name) == (0, "vptree")
    swapped = [*things[:5], things[6], things[5], *things[7:]]
    for given, message in [
        ({}, r"metric= \(by_x.*and items="),
        ({"metric": lambda a, b: 2 * by_x(a, b), "items": things}, "when the index was saved"),
        ({"metric": by_x, "items": swapped}, "another order"),
        ({"metric": by_x, "items": things[1:]}, "300 items"),
    ]:
        with pytest.raises(ms.StorageError, match=message):
            ms.load(path, **given)


def test_a_key_is_passed_again_and_checked(path):
    ms.Index(["Ab", "aC", "xyz"], "levenshtein", key=str.lower).save(path)
    assert ms.load(path, key=str.lower).nearest("AC").distances.tolist() == [0]
    for key in (None, str):
        with pytest.raises(ms.StorageError, match="key"):
            ms.load(path, key=key)


def test_a_missing_metric_is_named(path):
    ms.register(ms.Metric(max, name="larger"))
    ms.Index([1, 2], "larger").save(path)
    assert ms.load(path).metric.name == "larger"
    ms.unregister("larger")
    with pytest.raises(ms.UnknownNameError, match="'larger'"):
        ms.load(path)


def test_tables_are_rebuilt_only_when_they_cannot_be_used(path, monkeypatch):
    ms.Index(POINTS, "euclidean", "vptree").save(path)
    assert ms.load(path).stats.build_calls == 0
    for name, value in (("table_version", 2), ("restore", ms.Algorithm.restore)):
        with monkeypatch.context() as patch:
            patch.setattr(VPTree, name, value)
            loaded = ms.load(path)
        assert loaded.stats.build_calls > 0
        assert loaded.nearest(POINTS[5]).ids.tolist() == [5]


def test_files_of_other_kinds_are_named_as_such(path):
    ms.Index([1], "euclidean").save(path)
    content = path.read_bytes()
    for changed, message in [
        (content[:8] + b"\2" + content[9:], "format 2, newer"),
        (content[:-1], "truncated"),
        (pickle.dumps([1]), "not a metricspace index"),
        (b"", "not a metricspace index"),
    ]:
        path.write_bytes(changed)
        with pytest.raises(ms.StorageError, match=message):
            ms.load(path)
    with pytest.raises(FileNotFoundError, match="absent"):
        ms.load(path.with_name("absent"))


def test_every_damaged_file_is_refused(path):
    ms.Index(POINTS, "euclidean", "kdtree").save(path)
    content, rng = path.read_bytes(), np.random.default_rng(0)
    for place in rng.integers(len(content), size=1000):
        flipped = bytes([content[place] ^ 1 << rng.integers(8)])
        for damaged in (content[:place], content[:place] + flipped + content[place + 1 :]):
            path.write_bytes(damaged)
            with pytest.raises(ms.StorageError):
                ms.load(path)


def test_a_full_disk_leaves_the_old_file(path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    ms.Index([1], "euclidean").save(path)
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(ms.StorageError, match="No space left"):
        ms.Index([1, 2], "euclidean").save(path)
    assert (len(ms.load(path)), os.listdir(path.parent)) == (1, ["index"])


def test_saving_keeps_a_link_and_private_permissions(path):
    ms.Index([1], "euclidean").save(path)
    path.chmod(0o600)
    (link := path.with_name("link")).symlink_to(path)
    ms.Index([1, 2], "euclidean").save(link)
    assert (link.is_symlink(), len(ms.load(path)), path.stat().st_mode & 0o777) == (True, 2, 0o600)


def test_a_read_only_file_is_not_replaced(python, tmp_path):
    program = """
        import os, metricspace as ms
        first, second = ms.Index([1], "euclidean"), ms.Index([1, 2], "euclidean")
        first.save("index"), second.save("other")
        os.chmod("index", 0o444)
        if not os.getuid():  # Nothing is read-only to root.
            os.chmod(".", 0o777), os.setreuid(65534, 0)
        try:
            second.save("index")
        except ms.StorageError as error:
            print(error, len(ms.load("index")))
    """
    assert python(program) == "cannot save the index to index: Permission denied 1"


def test_kills_during_save_leave_a_whole_file(python, path):
    program = """
        import os, random, signal, sys, time
        import numpy as np
        import metricspace as ms

        indexes = [ms.Index(np.zeros((size, 1)), "euclidean", "full") for size in (9999, 50_000)]
        indexes[0].save(sys.argv[1])
        random.seed(0)
        sizes = set()
        for _ in range(200):
            if not (child := os.fork()):
                while True:
                    indexes[1].save(sys.argv[1]), indexes[0].save(sys.argv[1])
            time.sleep(random.uniform(0, 0.02))
            os.kill(child, signal.SIGKILL), os.waitpid(child, 0)
            sizes.add(len(ms.load(sys.argv[1])))
        print(sizes <= {9999, 50_000})
    """
    assert python(program, path) == "True"


@pytest.mark.parametrize(
    ("name", "forged"),
    [
        ("table", np.zeros((99, 8))),
        ("table", np.zeros((100, 3))),
        ("columns", np.full(100, 99, "i1")),
    ],
)
def test_forged_landmarks_are_refused(path, counted, name, forged):
    ms.Index(range(100), ms.Metric(counted, geometry="metric"), "vptree").save(path)
    header, arrays = container.read(path)
    kept = codec.decode(header["landmarks"], arrays) | {name: forged}
    container.write(path, header | {"landmarks": codec.encode(kept, arrays)}, arrays)
    with pytest.raises(ms.StorageError, match=f"damaged: {name}"):
        ms.load(path, metric=counted)


def test_a_forged_header_is_refused_or_harmless(path):
    ms.Index(POINTS, "euclidean", "kdtree").save(path)
    header, arrays = container.read(path)
    nonsense = [None, -1, 2**62, 0.5, "x", True, [], [[1]], {"array": 0}, {"array": 99}, {"os": 1}]
    nonsense += [{"tuple": ["euclidean"]}, {"dict": [["a"], [1]]}, {"frame": [1, 2]}]
    refused = 0
    for name in header:
        for value in nonsense:
            container.write(path, header | {name: value}, arrays)
            try:
                assert len(ms.load(path).nearest([0.5, 0.5], k=99)) == 90
            except ms.MetricSpaceError:
                refused += 1
    assert refused > len(header) * len(nonsense) // 2


def test_copies_and_pickles_are_independent():
    index = ms.Index(POINTS, "euclidean", "vptree")
    index.update(add=[[2, 2]], remove=0)
    for twin in (copy.copy(index), copy.deepcopy(index), pickle.loads(pickle.dumps(index))):
        assert twin.stats == index.stats
        twin.add([[3, 3]])
        assert twin.nearest([9, 9], k=2).ids.tolist() == [91, 90]
    index.add([[4, 4]])
    assert twin[91].tolist() == [3, 3]


def test_a_changed_copy_of_a_metric_is_not_saved_by_name(path):
    doubled = attrs.evolve(ms.get_metric("euclidean"), distance=lambda a, b: 2.0, kernel=None)
    ms.Index([1, 2], doubled, "full").save(path)
    with pytest.raises(ms.StorageError, match="metric="):
        ms.load(path)


def test_times_and_missing_values_come_back(path):
    stamp = pd.Timestamp("2020-01-02 03:04:05.000000006")
    items = [stamp, stamp.tz_localize("Europe/Oslo"), stamp - pd.Timestamp(0), pd.NaT, pd.NA]
    items += [datetime.datetime(2020, 1, 2, 3, tzinfo=datetime.UTC), datetime.timedelta(1, 2, 3)]
    ms.Index(items, lambda a, b: 1).save(path)
    assert list(map(repr, ms.load(path, metric=lambda a, b: 1))) == list(map(repr, items))


@pytest.mark.parametrize("kind", [list, np.array])
def test_parameters_are_saved_as_they_were_when_the_metric_was_made(kind, path):
    weights = kind([1.0, 2.0])
    index = ms.Index([[0, 0]], ms.get_metric("minkowski", p=1, weights=weights))
    weights[1] = 50
    index.save(path)
    assert ms.load(path).nearest([1, 1]).distances.tolist() == [3]


def test_a_set_with_several_nans_opens_again(tmp_path, monkeypatch):
    rows = np.array([[1, np.nan, np.nan], [1, 2, 3], [2, 3, 4]]).tolist()
    with monkeypatch.context() as as_in_the_first_release:
        as_in_the_first_release.setattr(
            "metricspace.metrics.sets.overlap.holds_nan", lambda _: False
        )
        ms.Index(list(map(set, rows)), "jaccard").save(tmp_path / "sets.ms")
    found = ms.load(tmp_path / "sets.ms").nearest({2, 3}, k=3)
    assert (found.ids.tolist(), found.distances.tolist()) == ([1, 2, 0], [1 / 3, 1 / 3, 1])
