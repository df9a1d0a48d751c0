"""A file's columns keep their names and meaning, and no row is lost without a word."""

import csv
import datetime
import math
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import metricspace as ms
from metricspace.cli import delimited

FULL = ("--algorithm", "full")
JSON = ("--format", "jsonl")
EDITS = ("-m", "levenshtein", "--columns", "name", *FULL)
GLOBE = ("-m", "great_circle", *FULL)
RELEASED = Path(__file__).parent / "format-1"
# From latitude 60, longitude 10 to latitude 60, longitude 11.5.
KILOMETERS = 2 * 6371 * math.asin(math.cos(math.radians(60)) * math.sin(math.radians(0.75)))


class TestNamesDecide:
    @pytest.mark.parametrize("saved", [False, True])
    @pytest.mark.parametrize(
        "query",
        [
            ["lat=60,lon=10"],
            ["lng=10, Latitude=60"],
            ['{"lon": 10, "lat": 60}'],
            ["--queries", "same.csv"],
            ["--queries", "other.csv"],
            ["--queries", "other.csv", "--queries-columns", "Latitude,lng"],
        ],
        ids=str,
    )
    def test_longitude_may_come_first(self, cli, write, query, saved):
        write("p.csv", "lon,lat,name\n10,61,north\n11.5,60,east\n")
        write("same.csv", "lat,lon\n60,10\n")
        write("other.csv", "who,lng,Latitude\nme,10,60\n")
        assert not saved or cli("build", "p.csv", *GLOBE, "-o", "saved").status == 0
        (row,) = cli("search", "saved" if saved else "p.csv", *query, *GLOBE, *JSON).rows
        assert (row["id"], row["lon"], row["lat"], row["name"]) == (1, 11.5, 60, "east")
        assert row["distance"] == pytest.approx(KILOMETERS)

    def test_a_bare_pair_needs_the_latitude_first(self, cli, write):
        write("p.csv", "lon,lat\n10,61\n11.5,60\n")
        assert "lat=51.5,lon=-0.12" in cli("search", "p.csv", "60,10", *GLOBE).mistake
        assert cli("search", "p.csv", "60,10", "--columns", "lat,lon", *GLOBE).column("id") == ["1"]

    def test_a_field_may_be_longitude_first(self, cli, write):
        write("p.csv", "lon,lat\n10,61\n11.5,60\n")
        metric = "fields({(lon, lat): great_circle})"
        (row,) = cli("search", "p.csv", "lat=60,lon=10", "-m", metric, *FULL, *JSON).rows
        assert (row["id"], row["distance"]) == (1, pytest.approx(KILOMETERS))

    @pytest.mark.parametrize("metric", ["euclidean", "gower"])
    def test_in_queries_against_an_index_from_python(self, cli, write, metric):
        ms.Index(pd.DataFrame({"x": [0.0, 9.0], "y": [9.0, 0.0]}), metric, "full").save("saved")
        write("q.csv", "y,x\n0,9\n")
        (row,) = cli("search", "saved", "--queries", "q.csv", *JSON).rows
        assert (row["id"], row["distance"], row["x"], row["y"]) == (1, 0, 9, 0)

    def test_in_python_against_an_index_from_a_file(self, cli, write):
        cli("build", write("p.csv", "x,y\n0,9\n9,0\n"), "-m", "euclidean", *FULL, "-o", "saved")
        assert ms.load("saved").nearest({"y": 0, "x": 9})[0].id == 1


class TestValuesKeepTheirMeaning:
    IDS = (1700000000000000001, 1700000000000000100)

    @pytest.mark.parametrize("name", ["p.csv", "p.jsonl", "p.parquet"])
    @pytest.mark.parametrize("metric", ["manhattan", "gower", "hamming", "fields({n: manhattan})"])
    def test_long_integers_are_exact_or_refused(self, cli, write, name, metric):
        write("p.csv", "n,m\n" + "".join(f"{n},0.5\n" for n in self.IDS))
        write("p.jsonl", "".join(f'{{"n": {n}, "m": 0.5}}\n' for n in self.IDS))
        pq.write_table(pa.table({"n": self.IDS, "m": [0.5, 0.5]}), "p.parquet")
        done = cli("dedupe", name, "-m", metric, "-r0", *FULL)
        assert str(self.IDS[0]) in done.mistake if done.status else done.rows == []

    def test_your_function_gets_long_integers_whole(self, cli, write):
        write("p.txt", "\n".join(map(str, self.IDS)))
        write("gaps.py", "def gap(a, b):\n    return abs(a - b)\n")
        found = cli("search", "p.txt", str(self.IDS[0]), "--as=number", "-k2", "-m", "gaps:gap")
        assert list(map(float, found.column("distance"))) == [0, 99]

    @pytest.mark.parametrize(
        ("form", "options"), [("%Y-%m-%d", ()), ("%d/%m/%Y", ("--date-format", "%d/%m/%Y"))]
    )
    def test_dates_differ_by_their_gap(self, cli, write, form, options):
        days = [f"{datetime.date(2024, 1, day):{form}}" for day in (11, 1, 3)]
        write("p.csv", "\n".join(["day", *days]))
        found = cli("search", "p.csv", "2024-01-01", "-m", "gower", "-k3", *FULL, *JSON, *options)
        assert found.column("distance") == pytest.approx([0, 0.2, 1])
        assert found.column("day") == [days[1], days[2], days[0]]

    @pytest.mark.parametrize("metric", ["days", "fields({day: days})"])
    def test_days_are_counted(self, cli, write, metric):
        write("p.csv", "day\n2024-03-01\n2024-02-01\n")
        found = cli("search", "p.csv", "2024-02-27", "-m", metric, "-k2", *FULL, *JSON)
        assert found.column("distance") == [3, 26]

    def test_the_order_of_day_and_month_is_never_guessed(self, cli, write):
        write("p.csv", "day\n01/02/2024\n03/04/2024\n")
        search = ("search", "p.csv", "01/02/2024", *FULL, "-m")
        assert "--date-format" in cli(*search, "gower").mistake
        assert cli(*search, "gower:categorical=[day]").column("distance") == ["0"]

    def test_ordered_categories_in_parquet(self, cli):
        sizes = pd.Categorical(["XL", "S", "L", "M"], ["S", "M", "L", "XL"], ordered=True)
        pd.DataFrame({"size": sizes}).to_parquet("p.parquet")
        found = cli("search", "p.parquet", "S", "-m", "gower", "-k4", *FULL, *JSON)
        assert found.column("distance") == pytest.approx([0, 1 / 3, 2 / 3, 1])

    def test_quoted_fractions_are_numbers_to_gower_and_quoted_codes_are_not(self, cli, write):
        rows = [("0.5", "10"), ("1.5", "11"), ("4.5", "90")]
        write("p.jsonl", "".join(f'{{"x": "{x}", "zip": "{code}"}}\n' for x, code in rows))
        found = cli("search", "p.jsonl", "0.5,10", "-m", "gower", "-k3", *FULL, *JSON)
        assert found.column("distance") == [0, (1 / 4 + 1) / 2, 1]

    def test_labels_are_equal_whatever_file_they_came_from(self, cli, write):
        pq.write_table(pa.table({"ok": [False, True], "key": self.IDS}), "p.parquet")
        write("p.csv", f"ok,key\nfalse,{self.IDS[0]}\ntrue,{self.IDS[1]}\n")
        for items, queries in [("p.parquet", "p.csv"), ("p.csv", "p.parquet")]:
            found = cli("search", items, "--queries", queries, "-m", "gower", *FULL, *JSON)
            assert (found.column("id"), found.column("distance")) == ([0, 1], [0, 0])

    def test_a_row_of_totals_is_kept_and_pointed_out(self, cli, write):
        done = cli("search", write("p.csv", "name,n\na,1\nb,2\nTotal,3\n"), "Total", *EDITS)
        assert done.column("id") == ["2"]
        assert "line 4 looks like totals" in done.err

    def test_a_typed_number_is_not_read_by_the_decimal_mark(self, cli, write):
        write("p.jsonl", '{"x": 1.234}\n{"x": "1.234"}\n')
        found = cli("search", "p.jsonl", "0", "-m", "manhattan", "-k2", "--decimal=,", *FULL)
        assert found.column("distance") == ["1.234", "1234.0"]

    def test_indented_lines_in_quoted_cells_survive_the_ends_of_blocks(self, cli, monkeypatch):
        monkeypatch.setattr(delimited, "_BLOCK_BYTES", 100)
        notes = [f'{n}:\n    "key": 1,\n    "other", "last"\nend' for n in range(50)]
        with open("p.csv", "w", newline="") as file:
            csv.writer(file).writerows([("name", "note"), *(("a", note) for note in notes)])
        assert cli("search", "p.csv", "a", "-k50", *EDITS, *JSON).column("note") == notes


class TestBlanks:
    @pytest.fixture(autouse=True)
    def firms(self, write):
        write("p.csv", "n,name\n1,Acme Ltd\n2,\n3,  \n4,Acme Ltd.\n5,QX\n")

    @pytest.mark.parametrize("saved", [False, True])
    def test_they_match_nothing_and_are_counted(self, cli, saved):
        assert not saved or cli("build", "p.csv", *EDITS, "-o", "saved").status == 0
        dedupe = ("dedupe", "saved" if saved else "p.csv", "-r2", *EDITS, *JSON)
        done = cli(*dedupe)
        assert [(row["id"], row["other_id"], row["other_n"]) for row in done.rows] == [(0, 3, "4")]
        assert "2 blank" in done.err
        rows = [(row["group"], row["n"], row["item"]) for row in cli(*dedupe, "--all").rows]
        assert rows[1:4] == [(0, "4", "Acme Ltd."), (1, "2", None), (2, "3", None)]

    def test_a_blank_query_has_no_result(self, cli):
        done = cli("search", "p.csv", "--queries", "p.csv", *EDITS)
        assert done.column("query_n") == done.column("n") == ["1", "4", "5"]
        assert "5 queries (2 blank)" in done.err

    def test_nothing_but_blanks(self, cli, write):
        write("q.csv", "n,name\n1,\n")
        assert cli("search", "p.csv", "--queries", "q.csv", *EDITS).out.startswith("query,rank")
        assert "only blank" in cli("search", "q.csv", "a", *EDITS).mistake


class TestBadRows:
    ROWS = "n,lat,lon\na,1,1\nb,,2\nc,3\nd,95,4\ne,north,5\nf,6,6\n"

    def test_they_are_errors_by_default(self, cli, write):
        write("q.csv", "lat,lon\n1,1\n,2\n")
        mistake = cli("search", "shops.csv", "--queries", "q.csv", *GLOBE).mistake
        assert "q.csv, line 3, column 'lat': the empty cell" in mistake

    def test_an_option_skips_and_lists_them(self, cli, write):
        write("p.csv", self.ROWS)
        write("q.csv", self.ROWS)
        done = cli("search", "p.csv", "--queries", "q.csv", "--skip-bad-rows", *GLOBE, *JSON)
        found = [(row["query"], row["query_n"], row["id"], row["n"]) for row in done.rows]
        assert found == [(0, "a", 0, "a"), (5, "f", 5, "f")]
        for name in "pq":
            assert all(f"skipped {name}.csv, line {line}" in done.err for line in (3, 4, 5, 6))
        assert done.err.count("4 skipped") == 2

    def test_many_that_the_metric_refuses(self, cli, write):
        latitudes = [95 if n % 7 == 0 else n / 10 for n in range(600)]
        write("p.csv", "lat,lon\n" + "".join(f"{lat},0\n" for lat in latitudes))
        done = cli("search", "p.csv", "0,0", "-k600", "--skip-bad-rows", "-q", *GLOBE, *JSON)
        assert done.column("id") == [n for n in range(600) if n % 7]
        assert done.err.count("skipped") == 86

    def test_in_json_lines_and_labels(self, cli, write):
        write("p.jsonl", '{"name": "a"\n{"name": "b"}\n[1]\n{"name": "c", "kind": "x"}\n')
        done = cli("classify", "p.jsonl", "b", "--label", "kind", "--skip-bad-rows", *EDITS)
        assert done.column("label") == ["x"]
        assert done.err.count("skipped p.jsonl") == 3


def test_folding_makes_look_alikes_equal_and_shows_them_as_written(cli, write):
    names = ["Blue Door Cafe", "BLUE DOOR CAFÉ", "Blue  Door  Cafe"]
    write("p.csv", "\n".join(["name", *names, "Red Door Cafe"]))
    assert cli("dedupe", "p.csv", "-r0", *EDITS).rows == []
    assert cli("dedupe", "p.csv", "-r0", "--groups", "--fold", *EDITS).column("item") == names
    assert cli("build", "p.csv", "--fold", *EDITS, "-o", "saved").status == 0
    found = cli("search", "saved", "bLUE door café", "-r0")
    assert (found.column("item"), found.column("query")[0]) == (names, "bLUE door café")


class TestFields:
    def test_measured_columns_stay_columns_in_the_files_order(self, cli):
        done = cli("search", "shops.csv", "40.7,-74", *GLOBE)
        assert done.out.splitlines() == [
            "query,rank,id,distance,name,lat,lon,code",
            '"[40.7, -74.0]",1,3,0.0,null,40.7,-74,010',
        ]

    def test_select_chooses_and_orders_them(self, cli):
        search = ("search", "shops.csv", "NA", *EDITS, "--select")
        assert cli(*search, "Code,name,distance").out == "code,name,distance\n008,NA,0\n"
        assert "there are 'query', 'rank'" in cli(*search, "nome").mistake

    def test_typed_queries_leave_room_for_a_files_columns(self, cli, write):
        write("q.csv", "who,lat,lon\nme,1,2\n")
        found = cli("search", "shops.csv", "3,4", "--queries", "q.csv", *GLOBE)
        assert (found.column("query_who"), found.column("query_lon")) == (["", "me"], ["", "2"])

    @pytest.mark.parametrize("name", ["p.npy", "p.csv", "p.parquet"])
    def test_wide_vectors_are_left_out_unless_asked_for(self, cli, name):
        vectors = np.eye(20)
        np.save("p.npy", vectors)
        pd.DataFrame(vectors).add_prefix("x").to_csv("p.csv", index=False)
        pq.write_table(pa.table({"vector": vectors.tolist()}), "p.parquet")
        search = ("search", name, "--queries", name, "-m", "euclidean", *FULL, *JSON)
        assert cli(*search).rows[19] == {"query": 19, "rank": 1, "id": 19, "distance": 0}
        asked = cli(*search, "--select", "item,query_item")
        assert asked.column("item") == asked.column("query_item") == vectors.tolist()


@pytest.mark.parametrize(
    ("name", "query", "expected"),
    [
        ("places", "48,2", {"id": 1, "lat": 48.85, "lon": 2.35, "name": "NA", "code": "008"}),
        ("names", "nul", {"id": 3, "item": "null", "lat": "40.7", "code": "010", "line": 5}),
        ("records", "null,41", {"id": 3, "name": "null", "lat": 40.7, "lon": "-74"}),
    ],
)
def test_indexes_that_the_first_release_built_still_answer(cli, name, query, expected):
    shutil.copy(RELEASED / f"{name}.index", "saved")
    (row,) = cli("search", "saved", query, "--line-numbers", *JSON).rows
    assert {field: row[field] for field in expected} == expected


def test_an_old_index_that_took_longitude_for_latitude_now_answers_rightly(cli):
    shutil.copy(RELEASED / "swapped.index", "saved")
    (row,) = cli("search", "saved", "lat=60,lon=10", *JSON).rows
    assert (row["id"], row["lat"], row["distance"]) == (1, 60, pytest.approx(KILOMETERS, 1e-5))
