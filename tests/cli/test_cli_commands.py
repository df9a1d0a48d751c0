"""What each subcommand answers, and what it says to a mistake."""

import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import metricspace as ms
from metricspace.cli import COMMANDS, delimited, run

FULL = ("--algorithm", "full")
NAMES = ("--columns", "name", "-m", "levenshtein", *FULL)
PLACES = ("--columns", "lat,lon", "-m", "euclidean", *FULL)
JSON = ("--format", "jsonl")

FUNCTIONS = """
import math

def gap(a, b):
    return abs(a - b)

def squared(a, b):
    return (a - b) ** 2

def apart(a, b):
    return 0 if a == b else math.inf

def by_fields(a, b):
    return (a["code"] != b["code"]) + abs(a["lat"] - b["lat"])

def broken(a, b):
    return 1 / 0
"""


@pytest.fixture
def functions(write):
    write("numbers.txt", "0\n1\n3\n7\n")
    write("my_distances.py", FUNCTIONS)
    yield
    sys.modules.pop("my_distances", None)


@pytest.mark.parametrize("command", [[], *([name] for name in COMMANDS)], ids=str)
def test_every_help_has_an_example(cli, command):
    done = cli(*command, "--help")
    assert done.status == 0
    assert " ".join(["metricspace", *command]) in done.out.partition("Example")[2]


def test_streamed_results_match_a_plain_sort(cli, write, monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", 500)
    items, queries = np.random.default_rng(0).integers(-20, 20, (2, 300, 2)).tolist()
    write("items.csv", "x,y\n" + "".join(f"{x},{y}\n" for x, y in items))
    write("q.csv", "who,Y,X\n" + "".join(f"q{n},{y},{x}\n" for n, (x, y) in enumerate(queries)))
    search = ("search", "items.csv", "--queries", "q.csv", "-m", "euclidean", *FULL, *JSON)
    distances = np.sqrt(((np.array(queries)[:, None] - items) ** 2).sum(axis=2))
    ranked = [sorted(zip(row, range(300), strict=True)) for row in distances.tolist()]
    for options, k, radius in [("-k3", 3, 99), ("-r2", 300, 2), ("-k2 -r1", 2, 1)]:
        expected = [
            (f"q{n}", n, *query, rank, id, distance, *items[id])
            for n, query in enumerate(queries)
            for rank, (distance, id) in enumerate(ranked[n][:k], 1)
            if distance <= radius
        ]
        fields = ("query_who", "query", "query_X", "query_Y", "rank", "id", "distance", "x", "y")
        rows = cli(*search, *options.split()).rows
        assert [tuple(map(row.get, fields)) for row in rows] == expected


def test_memory_does_not_grow_with_the_number_of_queries(write, monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", 2000)
    peaks = []
    for count in (10, 1_000, 8_000):
        write("q.csv", "lat,lon\n" + "50.25,1.5\n" * count)
        with open("out.csv", "w") as out, monkeypatch.context() as patch:
            patch.setattr(sys, "stdout", out)
            tracemalloc.start()
            assert run(["search", "shops.csv", "--queries", "q.csv", "-q", *PLACES]) == 0
            peaks.append(tracemalloc.get_traced_memory()[1])
            tracemalloc.stop()
        assert Path("out.csv").read_bytes().count(b"\n") == count + 1
    assert peaks[2] < peaks[1] + 150_000


def test_a_query_may_start_with_a_minus_sign(cli):
    assert cli("search", "shops.csv", "-33,151", *PLACES).column("code") == ["009"]


def test_no_result_still_gives_a_header(cli):
    done = cli("search", "shops.csv", "zzz", "-r0", *NAMES)
    assert done.out == "query,rank,id,distance,item,lat,lon,code\n"
    assert "1 with no result" in done.err


def test_ties_and_several_text_columns(cli, write):
    write("p.csv", "first,last\nAnn,Lee\nAnn,Loe\nBo,\n")
    search = ("search", "p.csv", "--columns", "first,last", "-m", "levenshtein", *FULL)
    assert cli(*search, "Ann Lie", "Bo", "--ties", "--select", "first,last,item").out == (
        "first,last,item\nAnn,Lee,Ann Lee\nAnn,Loe,Ann Loe\nBo,,Bo\n"
    )


@pytest.mark.parametrize("metric", ["minkowski:p=1", "minkowski(1)", "minkowski:p=1,weights=[1,1]"])
def test_a_metric_takes_parameters(cli, write, metric):
    done = cli("search", write("p.txt", "3,4\n"), "0,0", "-m", metric, *FULL)
    assert done.column("distance") == ["7.0"]


@pytest.mark.parametrize(
    ("name", "content", "query", "options"),
    [
        ("s.txt", "3\n1 2\n", "1,2,4", ()),
        ("s.jsonl", "[3]\n[1, 2]\n", "1 2 4", ()),
        ("s.jsonl", '["c"]\n["a a", "b"]\n', '["a a", "b", "d"]', ()),
        ("s.csv", "tags\nc\na a | b\n", "b|d|a a", ("--split", "|", "--delimiter", ",")),
        ("s.csv", "a,b,c,d\n0,0,1,0\n1,1,0,0\n", "1,1,0,1", ()),
        ("s.csv", "a,b\ntea,\negg,ham\n", "ham egg jam", ("--as", "set")),
    ],
)
def test_sets_in_every_format(cli, write, name, content, query, options):
    (row,) = cli("search", write(name, content), query, "-m", "jaccard", *FULL, *options).rows
    assert (row["id"], float(row["distance"])) == ("1", pytest.approx(1 / 3))


@pytest.mark.parametrize(
    ("name", "content", "query", "options"),
    [
        ("h.txt", "00ff\n0a10\n", "0000", ()),
        ("h.csv", "n,hash\na,00FF\nb,0a10\n", "0000", ("--columns", "hash")),
        ("h.txt", "255\n2576\n", "0", ()),
        ("h.txt", "0x00ff\n0xa10\n", "0x0", ()),
        ("h.txt", "0255\n2576\n", "0", ("--as", "integer")),
        ("h.jsonl", f"{255 << 56}\n2576\n", "0", ()),
        ("h.jsonl", "[0, 255]\n[10, 16]\n", "[0, 0]", ()),
        ("h.npy", np.array([[0, 255], [10, 16]], np.uint8), "0000", ()),
        ("h.npy", np.array([255 << 56, 2576], np.uint64), "0", ()),
    ],
)
def test_packed_hashes_in_every_form(cli, write, name, content, query, options):
    write(name, content) if isinstance(content, str) else np.save(name, content)
    metric = ("-m", "hamming:packed=true,count=true", *FULL)
    assert cli("build", name, *metric, *options, "-o", "saved").status == 0
    for source in ([name, *metric, *options], ["saved"]):
        found = cli("search", *source, query, "-k2", *JSON)
        assert [(row["id"], row["distance"]) for row in found.rows] == [(1, 3), (0, 8)]


def test_digits_that_could_be_hex_or_decimal_are_not_guessed(cli, write):
    search = ("search", write("h.txt", "1010\n2576\n"), "0000", "-m", "jaccard:packed=true")
    assert "--as hex or --as integer" in cli(*search).mistake


def test_inner_product_has_negative_distances_and_radii(cli, write):
    search = ("search", write("p.txt", "1,0\n5,4\n-2,0\n"), "1,0", "-m", "inner_product", *FULL)
    assert cli(*search, "-k3").column("distance") == ["-5.0", "-1.0", "2.0"]
    assert cli(*search, "--radius", "-1").column("id") == ["1", "0"]


def test_a_cap_on_calls_says_which_answers_are_proven(cli, write):
    write("p.txt", "".join("a" * size + "\n" for size in range(1, 41)))
    search = ("search", "p.txt", "a" * 40, "-m", "levenshtein", *FULL, *JSON, "--max-calls")
    done = cli(*search, "5")
    (row,) = done.rows
    assert (row["exact"], row["distance"]) == (False, 40 - len(row["item"]))
    assert "5 distance calls" in done.err and "1 not proven" in done.err
    assert [(row["exact"], row["id"]) for row in cli(*search, "40").rows] == [(True, 39)]


def test_hamming_compares_cells_or_characters(cli, write):
    hamming = ("-m", "hamming:count=true", "-k2", *FULL)
    write("p.csv", "a,b,c\nred,x,1\nblue,y,2\n")
    assert cli("search", "p.csv", "red,y,1", *hamming).column("distance") == ["1", "2"]
    write("p.txt", "0011\n1100\n")
    assert cli("search", "p.txt", "0001", *hamming).column("distance") == ["1", "3"]


def test_gower_reads_numbers_and_categories(cli, write):
    write("p.csv", "age;color\n20,0;red\n30;blue\n60;red\n")
    assert cli("build", "p.csv", "-m", "gower", *FULL, "-o", "saved").status == 0
    found = cli("search", "saved", "30,red", "-k3", *JSON)
    assert found.column("id") == [0, 2, 1]
    assert found.column("distance") == [0.125, 0.375, 0.5]


def test_each_field_is_read_as_its_own_metric_needs(cli, write):
    write("p.csv", "Zip,x,y,tags,note\n1234,3,4,a b,first\n")
    metric = "fields({zip: levenshtein, (x, y): euclidean, tags: jaccard}, weights={zip: 10})"
    assert cli("build", "p.csv", "-m", metric, *FULL, "-o", "saved").status == 0
    write("q.csv", "tags,y,x,ZIP\na,0,0,1235\n")
    found = cli("search", "saved", "1235,0,0,a", "--queries", "q.csv")
    assert [(row["distance"], row["note"]) for row in found.rows] == [("15.5", "first")] * 2


def test_users_text_stays_text_in_csv(cli, write):
    write("p.jsonl", '{"name": "=1+1", "@a": "-2+3", "b": "-2.5", "c": "x\\r=1", "id": "\\ud800"}')
    (row,) = cli("search", "p.jsonl", "+cmd", *NAMES).rows
    assert (row["query"], row["item"], row["'@a"], row["b"]) == ("'+cmd", "'=1+1", "'-2+3", "-2.5")
    assert (row["c"], row["id"], row["item_id"]) == ("x\r=1", "0", r"\ud800")
    (row,) = cli("search", "p.jsonl", "+cmd", *NAMES, *JSON).rows
    assert (row["item"], row["c"], row["item_id"]) == ("=1+1", "x\r=1", "\ud800")


def test_a_table_lines_up_wide_characters(cli, write):
    write("p.csv", "name,note\n東京,[b]x[/b]\nRome,y\n")
    lines = cli("search", "p.csv", "Rome", "-k2", *NAMES, "--format", "table").out.splitlines()
    assert lines == [
        "query  rank  id  distance  item  note",
        "Rome      1   1         0  Rome  y",
        "Rome      2   0         4  東京  [b]x[/b]",
    ]


@pytest.mark.usefixtures("functions")
class TestYourOwnFunction:
    NUMBERS = ("numbers.txt", "--as", "number")

    @pytest.mark.parametrize("metric", ["my_distances:gap", "./my_distances.py:gap"])
    def test_it_is_imported(self, cli, metric):
        assert cli("search", *self.NUMBERS, "6", "-m", metric).column("id") == ["3"]

    def test_it_gets_records_in_which_codes_are_text(self, cli):
        search = ("search", "shops.csv", "--columns", "code,lat", "-m", "my_distances:by_fields")
        found = cli(*search, "010,41.2", '{"lat": 41.2, "code": "10"}', *JSON, "--select=*,item")
        assert found.column("item") == [{"code": "010", "lat": 40.7}] * 2
        assert found.column("distance") == [0.5, 1.5]

    def test_an_infinite_distance_is_valid_json(self, cli):
        found = cli("search", *self.NUMBERS, "6", "-m", "my_distances:apart", *JSON)
        assert found.column("distance") == ["inf"]

    def test_its_exception_gets_one_line_with_the_place(self, cli):
        mistake = cli("search", *self.NUMBERS, "6", "-m", "my_distances:broken").mistake
        assert "ZeroDivisionError" in mistake and "my_distances.py, line 17" in mistake

    def test_an_index_needs_it_named_again(self, cli):
        gap = ("-m", "my_distances:gap")
        assert cli("build", *self.NUMBERS, *gap, "-o", "n.index").status == 0
        assert "--metric" in cli("search", "n.index", "6").mistake
        assert cli("search", "n.index", "6", "-m", "my_distances:squared").mistake
        assert cli("search", "n.index", "6", *gap).column("id") == ["3"]

    def test_dedupe_needs_it_declared_symmetric(self, cli):
        dedupe = ("dedupe", *self.NUMBERS, "-r1", "-m", "my_distances:gap", *FULL)
        assert "--geometry symmetric" in cli(*dedupe).mistake
        assert cli(*dedupe, "--geometry", "symmetric").column("other_id") == ["1"]

    def test_check_shows_the_lines_that_break_a_rule(self, cli):
        assert cli("check", *self.NUMBERS, "-m", "my_distances:gap").status == 0
        done = cli("check", *self.NUMBERS, "-m", "my_distances:squared")
        assert done.status == 1
        assert "triangle" in done.out and "numbers.txt, line 3" in done.out


@pytest.mark.parametrize(
    ("name", "options", "query"),
    [("shops.csv", PLACES, "50,1"), ("shops.csv", NAMES, "nul"), ("p.jsonl", NAMES, "b")],
)
def test_an_index_answers_as_its_data_does(cli, write, name, options, query):
    write("p.jsonl", '{"name": "a", "n": [1, 2.5]}\n\n{"name": "b", "m": null}\n')
    search = (query, "-k9", "--line-numbers", *JSON)
    assert cli("build", name, *options, "-o", "saved").status == 0
    expected = cli("search", name, *search, *options).rows
    assert cli("search", "saved", *search).rows == expected
    assert cli("search", "saved", *search, *options).rows == expected


def test_an_index_is_not_mistaken_for_what_it_is_not(cli, write):
    assert "is not an index" in cli("build", "shops.csv", *NAMES, "-o", "shops.csv").mistake
    assert cli("build", "shops.csv", *PLACES, "-o", "saved").status == 0
    assert cli("search", "saved", "1,1", "-m", "manhattan").mistake
    assert "already built" in cli("search", "saved", "1,1", "--columns", "lon,lat").mistake
    assert "needs the data file" in cli("check", "saved", "-m", "euclidean").mistake
    write("saved", Path("saved").read_bytes()[:-9])
    assert "saved" in cli("search", "saved", "1,1").mistake


def test_an_index_saved_from_python_can_be_searched(cli):
    index = ms.Index(["cat", "cart", "dog"], "levenshtein", "full")
    index.remove(0)
    index.save("words")
    assert cli("search", "words", "cat").out == "query,rank,id,distance,item\ncat,1,1,1,cart\n"


def test_dedupe_gives_pairs_or_groups(cli, write):
    write("p.csv", "name,id\nbob,a\nann,b\nrob,c\nanne,d\nzed,e\nannex,f\n")
    dedupe = ("dedupe", "p.csv", *NAMES, *JSON, "-r1")
    pairs = [(r["id"], r["other_id"], r["other_item_id"]) for r in cli(*dedupe).rows]
    assert pairs == [(0, 2, "c"), (1, 3, "d"), (3, 5, "f")]
    groups = [(r["group"], r["size"], r["id"]) for r in cli(*dedupe, "--groups").rows]
    assert groups == [(0, 2, 0), (0, 2, 2), (1, 3, 1), (1, 3, 3), (1, 3, 5)]
    assert cli(*dedupe, "--all").column("group") == [0, 0, 1, 1, 1, 4]
    assert cli("dedupe", "p.csv", *NAMES, "-r0").out.count("\n") == 1
    assert cli("dedupe", "p.csv", *NAMES, "-r0", "--groups").out == "group,size,id,item,item_id\n"


class TestClassify:
    TRAIN = ("classify", "train.csv", "--label", "kind", "-m", "levenshtein", *FULL)

    @pytest.fixture(autouse=True)
    def train(self, write):
        write("train.csv", "word,Kind\ncat,007\ncot,007\ncut,007\nhorse,NA\nhouse,NA\nmouse,zoo\n")

    def test_it_labels_queries_and_scores_those_whose_label_is_known(self, cli, write):
        write("new.csv", "word,kind\ncats,007\nhorses,zoo\nmousey,\n")
        done = cli(*self.TRAIN, "--queries", "new.csv")
        assert done.column("label") == ["007", "NA", "zoo"]
        assert "1 of 2 known labels right" in done.err

    def test_a_split_vote_goes_to_the_nearest(self, cli):
        assert cli(*self.TRAIN, "mouse", "-k2").column("label") == ["zoo"]

    def test_it_takes_a_recall_and_a_cap_on_calls(self, cli):
        done = cli(*self.TRAIN, "cats", "--recall", "0.9", "--max-calls", "2")
        assert done.column("label") == ["007"]
        assert "2 distance calls in place of 6" in done.err

    def test_without_queries_it_cross_validates(self, cli):
        (score,) = cli(*self.TRAIN, "--cv", "6", *JSON).rows
        # Each row is left out in turn, and only the lone zoo has no neighbor of its kind.
        assert score == {"accuracy": 5 / 6, "correct": 5, "rows": 6, "folds": 6}

    def test_its_mistakes(self, cli, write, monkeypatch):
        assert "only 6 rows" in cli(*self.TRAIN, "cat", "-k7").mistake
        assert "cannot make 7 folds" in cli(*self.TRAIN, "--cv", "7").mistake
        assert "cannot also be" in cli(*self.TRAIN, "--columns", "kind").mistake
        write("train.csv", "word,kind\ncat,a\ndog,\n")
        assert "line 3, column 'kind': the label is empty" in cli(*self.TRAIN, "cat").mistake
        monkeypatch.setitem(sys.modules, "sklearn", None)
        assert "[learn]" in cli(*self.TRAIN, "cat").mistake


def test_compare_reports_calls_and_draws_them(cli, write):
    compare = ("compare", "shops.csv", *NAMES, "-a", "vptree")
    scan, tree = cli(*compare, *JSON, "--plot", "calls.svg").rows
    assert (scan["algorithm"], scan["query_calls"], scan["build_calls"]) == ("full", 4, 0)
    assert (tree["algorithm"], tree["wrong_answers"]) == ("vptree", 0)
    assert "<svg" in Path("calls.svg").read_text("utf-8")
    write("q.txt", "a\nb\nc\n")
    table = cli(*compare, "--queries", "q.txt", "--sample", "2", "--format", "table").out
    assert "5 items, 2 queries" in table and table.count("exact") == 2


def test_recall_allows_an_approximate_index_with_true_distances(cli, write, functions):
    write("p.txt", "".join(f"{n}\n" for n in range(0, 3000, 10)))
    options = ("p.txt", "--as=number", "-m", "my_distances:squared", "-a", "anchors")
    assert "recall" in cli("build", *options, "-o", "saved").mistake
    assert cli("build", *options, "--recall", "0.9", "-o", "saved").status == 0
    (row,) = cli("search", "saved", "1234", "-m", "my_distances:squared", *JSON).rows
    assert (row["exact"], row["distance"]) == (False, (1234 - row["item"]) ** 2)
    rows = cli("compare", *options, "--recall=0.8", "--recall=0.9", "--sample=20", *JSON).rows
    assert [row["asked_recall"] for row in rows] == [0.8, 0.9]
    assert all(row["recall"] >= 0.7 and row["query_calls"] < 280 for row in rows)


def test_plugins_lists_needs_and_packages(cli):
    rows = {row["name"]: row for row in cli("plugins").rows}
    assert rows.keys() == {*ms.list_metrics(), *ms.list_algorithms()}
    assert (rows["vptree"]["kind"], rows["vptree"]["package"]) == (
        "algorithm",
        "metricspace-search",
    )
    assert "metric" in rows["vptree"]["needs"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("serch", "No such command"),
        ("search absent.csv a -m levenshtein", "does not exist"),
        ("search shops.csv a", "--metric is missing"),
        ("search shops.csv a -m levenshtein", "choose what to measure with --columns"),
        ("search shops.csv a -m levenshtein --columns nome", "its columns are 'name', 'lat'"),
        ("search shops.csv 1,2 -m euclidean", "choose columns of numbers with --columns"),
        ("search shops.csv 1,x -m euclidean --columns lat,lon", "query 1: 'x' is not a number"),
        ("search shops.csv 1,2,3 -m euclidean --columns lat,lon", "3 coordinates; expected 2"),
        ("search far.csv 1,2 -m great_circle", "far.csv, line 3: "),
        ("search shops.csv --queries q.csv -m levenshtein --columns name", "--queries-columns"),
        ("search shops.csv --queries q.txt -m levenshtein --columns name", "--queries-encoding"),
        ("search shops.csv --queries q.csv -m euclidean --columns lat", "q.csv, line 3, column"),
        ("search shops.csv caf\udce9 -m levenshtein --columns name", "is not"),
        ("spell caf\udce9", "is not"),
        ("search - --queries - -m levenshtein", "cannot hold both"),
        ("search shops.csv a -m levenshtein -k 0", "-k"),
        ("search shops.csv a -m levenshtein --columns name -r -1", "0 or more"),
        ("search shops.csv a -m levenshtein -r nan", "not nan"),
        ("search shops.csv a -m levenshtein --delimiter ab", "one ASCII character"),
        ("search shops.csv a -m levenshtein --columns name -a kdtree", "kdtree"),
        ("search shops.csv a -m levenshtein --columns name -a vptre", "did you mean 'vptree'"),
        ("search shops.csv a -m minkowski:q=3", "it takes p"),
        ("search shops.csv a -m minkowski(3,4,5,6,7)", "NAME:PARAMETER=VALUE"),
        ("search shops.csv a -m minkowski:p=[", "NAME:PARAMETER=VALUE"),
        ("search shops.csv a -m absent_module:f", "No module named 'absent_module'"),
        ("search shops.csv a -m math:absent", "no attribute 'absent'"),
        ("search shops.csv a -m math:pi", "not a function"),
        ("search shops.csv a -m cosine --geometry metric", "declares its own"),
        ("compare shops.csv -m levenshtein --plot calls.doc", ".png"),
        ("compare far.csv -m great_circle", "far.csv, line 3: "),
        ("compare shops.csv -m euclidean --columns lat --queries q2.txt", "q2.txt, line 1: "),
        ("dedupe shops.csv -m levenshtein -a full", "--radius is missing"),
        ("dedupe shops.csv", "choose what to measure"),
        ("dedupe shops.csv -r 1", "--metric is missing"),
        ("dedupe shops.csv -r 1 -m levenshtein --by code", "neither"),
        ("dedupe shops.csv --max-distance near", "not a valid float"),
        ("join shops.csv q.csv --on name", "choose with --right-on"),
        ("join shops.csv q.csv --on name --right-on lat,lon", "one column for each"),
        ("join shops.csv shops.csv --on name --by town", "no column 'town'"),
        ("join shops.csv far.csv --on lat,lon", "far.csv, line 3, column 'lat'"),
        ("join shops.csv far.csv --on lat,lon -m haversine", "far.csv, line 3: "),
        ("join - - --on name", "cannot hold both"),
        ("build shops.csv -m levenshtein -o absent/x", "no folder absent"),
    ],
)
def test_a_mistake_names_its_cause(cli, write, arguments, message):
    write("q.csv", "lat\n1\nnorth\n")
    write("q2.txt", "1 2\n")
    write("far.csv", "lat,lon\n1,2\n95,2\n")
    write("q.txt", b"caf\xe9\n")
    assert message in cli(*arguments.split()).mistake


def test_the_demo_finds_the_right_words(cli):
    done = cli("demo")
    assert done.status == 0
    assert "separate at 1" in done.out and "rhythm at 1" in done.out
    assert done.out.count("distance calls") == done.out.count("time:") == 3
