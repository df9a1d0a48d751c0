"""Parquet files and workbooks, read and written, checked by the libraries that users have."""

import csv
import datetime
import gzip
import io
import os
from pathlib import Path

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from metricspace.bench.text import csv_text
from metricspace.cli import delimited, exports

FULL = ("--algorithm", "full", "-q")
EDITS = ("-m", "levenshtein", "--columns", "name", *FULL)
PLACES = ("50,1", "-m", "euclidean", "--columns", "lat,lon", "-k9", *FULL)


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    return book


def cells_of(path):
    header, *rows = openpyxl.load_workbook(path).active.rows
    return [dict(zip((cell.value for cell in header), row, strict=True)) for row in rows]


@pytest.mark.parametrize("name", ["p.parquet", "p.xlsx"])
def test_they_answer_as_the_csv_does(cli, name):
    shops = pd.read_csv("shops.csv", dtype={"code": str}, keep_default_na=False)
    shops.to_excel("p.xlsx")
    shops.set_axis([5, 3, 8, 1, 0]).to_parquet("p.parquet")
    select = ("--select", "id,distance,name,code")
    expected = cli("search", "shops.csv", *PLACES, *select).rows
    assert cli("search", name, *PLACES, *select).rows == expected
    assert cli("search", "shops.csv", "--queries", name, *EDITS).column("id") == list("01234")


def test_a_sheet_is_found_by_its_columns_or_its_name(cli):
    table = [["Shops"], [], [None, "name", "n"], [None, "Ann", 1], [], [None, "Bob", 2]]
    workbook(notes=[["Read me"]], shops=table, old=[["name"], ["Rob"]]).save("p.xlsx")
    done = cli("search", "p.xlsx", "Rob", "--line-numbers", *EDITS)
    assert done.out == "query,rank,id,distance,item,line,n\nRob,1,1,1,Bob,6,2\n"
    assert "the sheet 'shops'" in done.err
    assert cli("search", "p.xlsx", "Rob", "--sheet", "old", *EDITS).column("item") == ["Rob"]
    assert "'notes', 'shops'" in cli("search", "p.xlsx", "Rob", "--sheet=x", *EDITS).mistake


def test_a_sheets_cells_keep_their_types(cli):
    day = datetime.date(2024, 1, 31)
    book = workbook(one=[["name", "zip", "day", "x"], ["a", 7, day, 0.1], ["b", 8, day, "#DIV/0!"]])
    book.active["B2"].number_format = "000"
    book.save("p.xlsx")
    (row,) = cli("search", "p.xlsx", "a", *EDITS, "--format", "jsonl").rows
    assert (row["zip"], row["day"], row["x"]) == ("007", "2024-01-31", 0.1)
    assert cli("search", "p.xlsx", "a", *EDITS, "-o", "out.xlsx").status == 0
    assert cells_of("out.xlsx")[0]["day"].value.date() == day
    mistake = cli("search", "p.xlsx", "0", "-m", "manhattan", "--columns", "x").mistake
    assert "row 3, column 'x': '#DIV/0!' is not a number" in mistake


def test_text_stays_text_in_a_workbook(cli):
    texts = ["007", "=1+1", "#N/A", "1e5", "https://example.org", "1700000000000000001", "a\nb"]
    awkward = ["bell\x07", "_x000D_", "a\rb"]
    pq.write_table(pa.table({"name": ["a"] * 10, "=note": texts + awkward}), "p.parquet")
    assert cli("search", "p.parquet", "a", "-k10", *EDITS, "-o", "out.xlsx") == (0, "", "")
    rows = cells_of("out.xlsx")
    assert [(r["=note"].value, r["=note"].data_type) for r in rows[:7]] == [(t, "s") for t in texts]
    assert (rows[3]["id"].value, rows[3]["distance"].value) == (3, 0)
    again = ("search", "out.xlsx", "a", "-k10", "-mlevenshtein", "--columns=item", "--format=jsonl")
    assert cli(*again, *FULL).column("=note") == texts + awkward


def test_types_pass_from_parquet_to_parquet_and_are_never_rounded(cli):
    moment = datetime.datetime(2024, 1, 31, 12, tzinfo=datetime.UTC)
    others = {
        "key": pa.array([2**63 + 1, None], pa.uint64()),
        "at": pa.array([moment, None], pa.timestamp("ms", "Europe/Oslo")),
        "share": [0.1 + 0.2, 1.0],
        "tags": [["x"], []],
    }
    pq.write_table(pa.table({"name": ["a", "ab"], **others}), "p.parquet")
    assert cli("build", "p.parquet", *EDITS, "-o", "saved").status == 0
    for source in ("p.parquet", "saved"):
        assert cli("search", source, "a", "-k2", *EDITS, "-o", "out.parquet").status == 0
        written = pq.read_table("out.parquet", columns=list(others))
        assert written.equals(pq.read_table("p.parquet", columns=list(others)))
    assert cli("search", "saved", "a", "-o", "out.xlsx").status == 0
    values = [cells_of("out.xlsx")[0][name].value for name in others]
    assert values == [str(2**63 + 1), "2024-01-31T13:00:00+01:00", 0.1 + 0.2, '["x"]']


def test_fields_may_appear_and_change_type_in_later_batches(cli, write, monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", 16)
    write("q.jsonl", '{"name": "a", "n": 1, "m": 1}\n{"name": "b", "n": 2.5, "m": "x", "z": 3}\n')
    assert cli("search", "shops.csv", "--queries", "q.jsonl", *EDITS, "-o", "o.parquet").status == 0
    assert pq.read_table("o.parquet", columns=["query_n", "query_m", "query_z"]).to_pydict() == {
        "query_n": [1, 2.5],
        "query_m": ["1", "x"],
        "query_z": [None, 3],
    }


def test_no_results_still_make_a_file_with_the_fields(cli):
    assert cli("dedupe", "shops.csv", "-r0", *EDITS, "-o", "out.parquet").status == 0
    schema = pq.read_schema("out.parquet")
    assert (schema.field("id").type, schema.field("other_code").type) == (pa.int64(), pa.string())


def test_the_name_picks_a_text_format(cli):
    for name, start in [("o.tsv", b"query\t"), ("o.JSONL", b'{"query'), ("o.csv.gz", b"query,")]:
        assert cli("search", "shops.csv", "NA", *EDITS, "-o", name).status == 0
        data = Path(name).read_bytes()
        assert (gzip.decompress(data) if name.endswith(".gz") else data).startswith(start)


@pytest.mark.parametrize("name", ["out.csv", "out.parquet", "out.xlsx"])
def test_a_failure_leaves_the_old_file_and_nothing_else(cli, write, monkeypatch, name):
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", 64)
    write("q.csv", "lat,lon\n" + "1,2\n" * 100 + "north,2\n")
    write(name, "old")
    assert (
        "line 102" in cli("search", "shops.csv", *PLACES, "--queries", "q.csv", "-o", name).mistake
    )
    assert Path(name).read_text() == "old"
    assert sorted(os.listdir()) == [name, "q.csv", "shops.csv"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("-o shops.csv", "is being read"),
        ("-o out.doc", "end the name in .csv"),
        ("-o absent/out.csv", "no folder absent"),
        ("--format xlsx", "give -o FILE"),
        ("-k4 -o out.xlsx", "a sheet holds 3 rows"),
        ("-o out.xlsx", "longer than a cell's 8 characters"),
    ],
)
def test_what_cannot_be_written_is_refused(cli, monkeypatch, options, message):
    monkeypatch.setattr(exports, "_SHEET_ROWS", 4)
    monkeypatch.setattr(exports, "_CELL_CHARACTERS", 8)
    assert message in cli("search", "shops.csv", "Corner Bakery", *EDITS, *options.split()).mistake
    assert os.listdir() == ["shops.csv"]


def test_the_command_line_and_bench_write_cells_alike(cli):
    texts = ["x;=1+1;", "=1+1", "＝1", "-2.5", "-2+3", 'a "b"', "a\tb"]
    pq.write_table(pa.table({"name": ["a"] * 7, "note": texts}), "p.parquet")
    written = cli("search", "p.parquet", "a", "-k7", *EDITS, "--select", "note").out
    assert written == csv_text([{"note": text} for text in texts])
    expected = ["note", "x;=1+1;", "'=1+1", "'＝1", "-2.5", "'-2+3", 'a "b"', "a\tb"]
    for separator in ",;":
        assert [
            cell for (cell,) in csv.reader(io.StringIO(written), delimiter=separator)
        ] == expected
