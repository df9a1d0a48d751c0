"""``join``, and ``dedupe`` with no settings, answer for files as the library does for tables."""

import math
import random
import shlex

import openpyxl
import pandas as pd
import pytest

from metricspace import match

JSON = ("--format", "jsonl")
ORDERS = "id,name,land\n007,Acme Ltd,UK\n008,,UK\n009,Blue Door Cafe,FR\n010,Quixotic,UK\n"
FIRMS = "Name;id;land\nBLUE DOOR CAFÉ;1;FR\nACME Limited;2;UK\n;3;UK\nAcme Ltd;4;US\n"


@pytest.fixture
def join(cli, write):
    write("orders.csv", ORDERS)
    write("firms.csv", FIRMS)
    return lambda *options: cli("join", "orders.csv", "firms.csv", "--on", "name", *options)


@pytest.fixture
def people(write):
    """Two files of the same people, with slips in the second."""
    rng = random.Random(0)

    def word():
        return "".join(rng.choices("abcdefghiklmnoprstuv", k=7))

    left = pd.DataFrame({"name": [f"{word()} {word()}" for _ in range(60)]})
    left["zip"] = [rng.randrange(1000, 9999) for _ in range(60)]
    left["born"] = pd.to_datetime([rng.randrange(20_000) for _ in range(60)], unit="D")
    right = left.assign(name=left.name.str[1:], born=left.born + pd.Timedelta(days=1))
    right = right.sample(45, random_state=0)
    left.to_csv("left.csv", index=False)
    right.assign(truth=right.index).to_csv("right.csv", index=False)
    pd.concat([left, right[:20]]).to_csv("both.csv", index=False)
    return left, right


def test_a_workbook_has_every_left_row_with_both_files_columns(join):
    done = join("--max-distance", "0.9", "-o", "matched.xlsx")
    header, *rows = openpyxl.load_workbook("matched.xlsx").active.values
    assert header == ("id", "name", "land", "Name", "id_right", "land_right", "distance")
    assert [row[:5] for row in rows] == [
        ("007", "Acme Ltd", "UK", "Acme Ltd", "4"),
        ("008", None, "UK", None, None),
        ("009", "Blue Door Cafe", "FR", "BLUE DOOR CAFÉ", "1"),
        ("010", "Quixotic", "UK", None, None),
    ]
    assert [row[6] is None for row in rows] == [False, True, False, True]
    assert "2 of 4 rows matched (1 blank in orders.csv, 1 blank in firms.csv)" in done.err
    assert "however unlike" not in done.err and "however unlike" in join().err


def test_a_named_metric_with_equal_columns_and_folding(join):
    done = join("-m", "levenshtein", "--by", "land", "--fold", "--max-distance=4", "--how=inner")
    found = [(row["id"], row["id_right"], row["distance"]) for row in done.rows]
    assert found == [("007", "2", "4"), ("009", "1", "0")]


def test_the_k_best_or_one_to_one(join):
    assert (
        join("-mlevenshtein", "-k2").column("id")
        == ["007"] * 2 + ["008"] + ["009"] * 2 + ["010"] * 2
    )
    assert sorted(join("-mlevenshtein", "--one-to-one").column("id_right")) == ["", "1", "2", "4"]


def test_places_are_matched_by_name_across_formats(cli, write):
    write("homes.csv", "lon,lat,distance\n10,60,far\n,60,none\n10,0,near\n")
    pd.DataFrame({"Latitude": [61, 60], "lng": [10, 11.5]}).to_parquet("shops.parquet")
    done = cli("join", "homes.csv", "shops.parquet", "--on=lon,lat", "--max-distance=99", *JSON)
    along = 2 * 6371 * math.asin(math.cos(math.radians(60)) * math.sin(math.radians(0.75)))
    assert done.column("distance") == [pytest.approx(along), None, None]
    assert done.column("lng") == [11.5, None, None]
    assert done.column("distance_left") == ["far", "none", "near"]


@pytest.mark.parametrize(
    ("metric", "cells", "distance"),
    [
        ("jaccard", ("a b", "c", "b a d"), 1 / 3),
        ("euclidean", ("0 0", "9 9", "3 4"), 5),
        ("hamming:packed=true,count=true", ("a000", "a0ff", "aa10"), 3),
        ("auto", ("2024-01-01", "2023-01-01", "2024-01-08"), 7),
    ],
)
def test_any_metric_joins(cli, write, metric, cells, distance):
    write("a.csv", f"mine\n{cells[0]}\n")
    write("b.csv", f"theirs\n{cells[1]}\n{cells[2]}\n")
    (row,) = cli(
        "join", "a.csv", "b.csv", "--on=mine", "--right-on=theirs", "-m", metric, *JSON
    ).rows
    assert row == {"mine": cells[0], "theirs": cells[2], "distance": pytest.approx(distance)}


def test_dates_in_two_forms_are_not_compared_as_text(cli, write):
    write("a.csv", "day\n2024-02-01\n")
    write("b.csv", "day\n02/01/2024\n01/02/2024\n")
    join = ("join", "a.csv", "b.csv", "--on", "day")
    assert "--right-date-format" in cli(*join).mistake
    assert cli(*join, "--right-date-format", "%d/%m/%Y").column("day_right") == ["01/02/2024"]


@pytest.mark.parametrize(
    ("on", "left", "right"),
    [
        ("p", "100", ["1000", "99", "251"]),
        ("name,p", "10.5", ["110.5", "9.9", "251.0"]),
        ("p", "2024-02-01", ["2023-02-01", "2024-01-31", "2024-12-01"]),
    ],
)
def test_one_bad_cell_does_not_make_quantities_text(cli, write, on, left, right):
    write("a.csv", f"name,p\nAnn,{left}\n")
    write("b.csv", "name,p\n" + "".join(f"Ann,{cell}\n" for cell in [*right, "#DIV/0!"]))
    assert "#DIV/0!" in cli("join", "a.csv", "b.csv", "--on", on).mistake
    assert "#DIV/0!" in cli("dedupe", "b.csv", "--on", on).mistake
    done = cli("join", "a.csv", "b.csv", "--on", on, "--skip-bad-rows")
    assert list(map(str, done.column("p_right"))) == [right[1]]


def test_codes_beside_other_columns_may_be_mistyped(cli, write):
    write("a.csv", "name,code\nAnn,4O215\nBob,77301\nCy,10115\n")
    write("b.csv", "name,code\nAnn,98765\nAnn,40215\n")
    assert (
        str(cli("join", "a.csv", "b.csv", "--on", "name,code").column("code_right")[0]) == "40215"
    )


def test_bad_rows_of_either_file_can_be_skipped(cli, write):
    write("a.csv", "name,lat,lon\nAnn,1,1\nBob,north,2\nCy,3,3\n")
    write("b.csv", "name,lat,lon\nAnn,95,1\nCy\nCy,3,3\nAnne,1,1\n")
    done = cli("join", "a.csv", "b.csv", "--on", "name,lat,lon", "--skip-bad-rows")
    assert [(row["name"], row["name_right"]) for row in done.rows] == [
        ("Ann", "Anne"),
        ("Cy", "Cy"),
    ]
    assert "2 of 3 rows matched (1 skipped in a.csv, 2 skipped in b.csv)" in done.err


def test_join_chooses_as_the_library_does_and_says_how_to_repeat_it(cli, people):
    join = ("join", "left.csv", "right.csv", "--on", "name,zip,born", "--one-to-one", *JSON)
    done = cli(*join, "--max-distance", "auto")
    left, right = people
    assert done.column("truth") == [str(n) if n in right.index else None for n in range(60)]
    table = match.join(left, right, ["name", "zip", "born"], one_to_one=True, max_distance="auto")
    distances = [math.nan if each is None else each for each in done.column("distance")]
    assert distances == pytest.approx(table.distance.tolist(), nan_ok=True)
    assert cli(*join, *shlex.split(done.err.partition("chose")[2])).out == done.out


def test_dedupe_needs_no_settings_and_says_how_to_repeat_it(cli, people):
    done = cli("dedupe", "both.csv", "--on=name,zip,born", "--all", *JSON)
    groups = {row["id"]: row["group"] for row in done.rows}
    assert [groups[id] for id in range(80)] == [*range(60), *people[1].index[:20]]
    chosen = shlex.split(done.err.partition("chose")[2])
    assert cli("dedupe", "both.csv", "--on=name,zip,born", "--all", *JSON, *chosen).out == done.out


def test_a_cutoff_does_not_chain_as_a_radius_does(cli, write):
    dedupe = ("dedupe", write("p.txt", "aaaa\naaab\naabb\n"), "-m", "levenshtein")
    assert cli(*dedupe, "--radius=1", "--groups").column("item") == ["aaaa", "aaab", "aabb"]
    assert cli(*dedupe, "--max-distance=1").column("item") == ["aaaa", "aaab"]


@pytest.mark.parametrize("on", ["name", "lat,lon"])
@pytest.mark.parametrize(
    "files", [("join", "a.csv", "b.csv"), ("join", "b.csv", "a.csv"), ("dedupe", "a.csv")]
)
def test_a_file_whose_compared_columns_are_all_blank_is_named(cli, write, files, on):
    write("a.csv", "id,name,lat,lon\n1,,,\n2,,,\n")
    write("b.csv", "id,name,lat,lon\n1,Ann,1,1\n")
    assert "a.csv has only blank or bad rows" in cli(*files, "--on", on).err
