"""Files as people save them give the clean file's result, or a message that names the cause."""

import csv
import gzip
import io
import json
import random
import unicodedata
from pathlib import Path

import numpy as np
import pytest

from metricspace.cli import delimited
from metricspace.cli.dataset import read_rows
from metricspace.cli.layout import Layout

FULL = ("--algorithm", "full", "-q")
BY_PLACE = ("50,1", "-m", "euclidean", "--columns", "lat,lon", "-k", "9", *FULL)
BY_NAME = ("Café Blé", "-m", "levenshtein", "--columns", "name", "-k", "9", *FULL)
POINTS = ("0,0", "-m", "euclidean", "-k", "9", *FULL)


def resaved(text, decimal=".", **dialect):
    saved = io.StringIO()
    rows = [[cell.replace(".", decimal) for cell in row] for row in csv.reader(io.StringIO(text))]
    csv.writer(saved, **dialect).writerows(rows)
    return saved.getvalue()


SAME = {
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "no last line end": str.rstrip,
    "semicolons": lambda text: resaved(text, delimiter=";"),
    "tabs": lambda text: resaved(text, delimiter="\t"),
    "all quoted": lambda text: resaved(text, quoting=csv.QUOTE_ALL),
    "spaces before quotes": lambda text: resaved(text, quoting=csv.QUOTE_ALL).replace(
        '","', '", "'
    ),
    "title": lambda text: "Our shops\n" + text,
    "title with separators": lambda text: "Shops; all of them, by name,,\n,,,\n" + text,
    "separator line": lambda text: "sep=;\n" + resaved(text, delimiter=";"),
    "empty rows": lambda text: "\n" + text.replace("\n", "\n\n  \n,,,\n,\n"),
    "empty last column": lambda text: text.replace("\n", ",\n"),
    "spaces in names": lambda text: text.replace("name,lat,lon", " name , lat,lon "),
    "decomposed": lambda text: unicodedata.normalize("NFD", text),
}


@pytest.mark.parametrize("search", [BY_PLACE, BY_NAME], ids=["place", "name"])
@pytest.mark.parametrize("change", SAME)
def test_a_file_as_people_save_it_gives_the_same_result(cli, write, change, search):
    write("other.csv", SAME[change](Path("shops.csv").read_text("utf-8")))
    assert cli("search", "other.csv", *search).rows == cli("search", "shops.csv", *search).rows


def test_decimal_commas_other_case_gzip_and_a_named_encoding(cli, write):
    text = resaved(Path("shops.csv").read_text("utf-8"), ",", delimiter=";")
    write("de.csv.gz", gzip.compress(text.replace("lat;lon", "LAT;Lon").encode("cp1252")))
    assert "line 2: byte 0xE9" in cli("search", "de.csv.gz", *BY_PLACE).mistake
    found = cli("search", "de.csv.gz", *BY_PLACE, "--encoding", "cp1252")
    assert found.out.replace("LAT,Lon", "lat,lon") == cli("search", "shops.csv", *BY_PLACE).out


def test_strings_stay_strings_and_accents_match(cli, write):
    write("names.txt", "NA\n\nnull\n007\n7\n  Zoë  \n")
    queries = ["NA", "null", "007", unicodedata.normalize("NFD", "Zoë")]
    found = cli("search", "names.txt", *queries, "-m", "levenshtein", "--line-numbers", *FULL)
    assert found.column("item") == ["NA", "null", "007", "Zoë"]
    assert found.column("distance") == ["0"] * 4
    assert found.column("id") == ["0", "1", "2", "4"]
    assert found.column("line") == ["1", "3", "4", "6"]


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("p.txt", "3 4\n1.5 2\n", ()),
        ("p.txt", "[3, 4]\n(1.5,2)\n", ()),
        ("p.txt", "3;4\n1,5;2\n", ()),
        ("p.tsv", "x\ty\n3\t4\n1,5\t2\n", ()),
        ("p.csv", ",x,y\n0,3,4\n1,1.5,2\n", ()),
        ("p.csv", "Points\n\nx,y\n+3, 4e0\n1.5,2\n", ()),
        ("p.csv", "Points\nSurveyed in 2024\nx,y\n3,4\n1.5,2\n", ()),
        ("p.tsv", "x;y\n3;4\n1,5;2\n", ("--columns", "x,y")),
        ("p.json", '[\n {"x": 3, "y": 4},\n {"x": 1.5, "y": 2}\n]', ()),
        ("p.json", '{"x": 3, "y": 4}\n{"x": 1.5, "y": 2}\n', ()),
        ("p.csv", "sep=;\nx;y\n3;4\n1,5;2\n", ()),
        ("p.csv", 'at\n"[3, 4]"\n"[1.5, 2]"\n', ()),
        ("p.csv", "3,4\n1.5,2\n", ("--no-header",)),
        ("p.csv", "a,3,4\nb,1.5,2\n", ("--no-header", "--columns", "2,3")),
        ("p.csv", "title\n0,1\n3,4\n1.5,2\n", ("--header-line", "2")),
        ("p.csv", "x;y\n3;4\n1.500;2\n", ("--decimal", ".")),
        ("p.csv", '"x, m",y\n3,4\n1.5,2\n', ("--columns", '"x, m",y')),
        ("p.dat", "x:y\n3:4\n1.5:2\n", ("--delimiter", ":")),
        ("p.dat", 'x y\n"3" "4"\n1.5 "2"\n', ("--delimiter", " ")),
        ("p.jsonl", "[3, 4]\n\n[1.5, 2]\n", ()),
        ("p.jsonl", '{"x": 3, "y": 4}\n{"y": "2", "x": 1.5}\n', ()),
        ("p.jsonl", '{"at": [3, 4]}\n{"at": [1.5, 2], "a": 1}\n', ("--columns", "AT")),
    ],
)
def test_points_in_every_format(cli, write, name, content, options):
    found = cli("search", write(name, content), *POINTS, *options)
    assert [(row["id"], row["distance"]) for row in found.rows] == [("1", "2.5"), ("0", "5.0")]


@pytest.mark.parametrize(
    ("cells", "options"),
    [
        (["1,250.5", "98,000", "7"], ()),
        (["1.250,5", "98.000", "7"], ()),
        (["1\xa0250,5", "98\xa0000", "7"], ()),
        (["1'250.5", "98 000", "7"], ()),
        (["1250.5", "98,000", "7"], ("--decimal", ".")),
    ],
    ids=str,
)
@pytest.mark.parametrize("separator", ",;\t")
def test_thousands_are_read_where_they_can_be_nothing_else(cli, write, cells, options, separator):
    write("p.csv", f"x{separator}y\n" + "".join(f'"{cell}"{separator}0\n' for cell in cells))
    found = cli("search", "p.csv", *POINTS, *options)
    assert found.column("distance") == ["7.0", "1250.5", "98000.0"]
    found = cli("search", "p.csv", "7,0", "-m", "gower", "-k9", "--format=jsonl", *FULL, *options)
    assert found.column("x") == [7, 1250.5, 98000]


def test_a_no_break_space_is_a_space(cli, write):
    write("p.csv", "name\nCafé\xa0Blé\n")
    assert cli("search", "p.csv", *BY_NAME).column("distance") == ["0"]


def test_a_list_with_unquoted_commas_has_no_title(cli, write):
    write("p.csv", "name\nSmith, John\nDoe, Jane\n")
    assert "line 2: 2 cells" in cli("search", "p.csv", "Doe", "-m", "levenshtein").mistake


def test_arrays(cli):
    np.save("p.npy", np.array([[3, 4], [1.5, 2]]))
    assert cli("search", "p.npy", *POINTS).column("distance") == ["2.5", "5.0"]
    np.save("p.npy", np.array([[3, 4], [np.nan, 2]]))
    assert "p.npy, row 1" in cli("search", "p.npy", *POINTS).mistake
    np.save("p.npy", np.array([{}, 1], dtype=object))
    assert "not a usable .npy file" in cli("search", "p.npy", *POINTS).mistake


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("p.csv", "x,y\n1,2\n\n3,oops\n", "p.csv, line 4, column 'y': 'oops' is not a number"),
        ("p.csv", 'x,y\n"1\n",2\n3,\n', "line 4, column 'y': the empty cell"),
        ("p.csv", "x,y\n1,NaN\n", "line 2, column 'y': 'NaN'"),
        ("p.csv", "x,y\n1,1e999\n", "not a finite number"),
        ("p.csv", 'x,y\n1.5,"1,234"\n', "give --decimal . if ',' separates thousands"),
        ("p.csv", 'x,y\n"1,234.5","12,34"\n', "'12,34' does not fit the decimal mark '.'"),
        ("p.csv", "x,y\n1,12 34\n", "'12 34' is not a number"),
        ("p.json", "[1, 2]\n[3, 4]\n", "give --input-format jsonl): Extra data: line 2"),
        ("p.json", '[{"x": 1, "y": 2}, {"x": 1}]', "p.json, element 1, column 'y'"),
        ("p.jsonl", "[\n[1, 2]\n]", "give --input-format json"),
        ("p.csv", "x;y\n1;1.234\n", "could be a fraction or thousands; give --decimal ."),
        ("p.tsv", "x\ty\n1\t1,234\n", "could be a fraction or thousands; give --decimal ,"),
        ("p.csv", "x;y\n1,5;1.234\n", "column 'y': '1.234' does not fit the decimal mark ','"),
        ("p.csv", "x,y\n1,2\n3\n", "line 3: 1 cell, but line 1 has 2"),
        ("p.csv", "x,y\n1,2,3\n", "line 2: 3 cells, but line 1 has 2"),
        ("p.csv", "Points\nx,y\na,b\n", "--header-line if line 1 is a title"),
        ("p.csv", "1,2\n3,4\n", "--no-header"),
        ("p.csv", 'x,y\n1,"2\n3,4\n', "line 2: a quote opens a cell but does not close it"),
        ("p.csv", 'x,y\n1,"2\n3,4\n5,"6\n', "line 2: a quote opens"),
        ("p.csv", "x,y\n", "no data rows"),
        ("p.csv", "", "no header and no rows"),
        ("p.txt", "1,2\n\n1,2,3\n", "p.txt, line 3: "),
        ("p.txt", "1,2\n1,,2\n", "p.txt, line 2: the empty cell"),
        ("p.jsonl", "[1, 2]\n[1,\n", "line 2: expected one whole JSON value"),
        ("p.jsonl", "[" * 100_000, "too large or deep"),
        ("p.jsonl", '{"x": 1, "y": 2}\n{"x": 1}\n', "line 2, column 'y'"),
        ("p.jsonl", '{"x": 1, "y": 2}\n[1, 2]\n', "line 2: JSON objects and other values"),
        ("p.npy", "1,2\n", "not a usable .npy file"),
        ("p.xlsx", b"PK\x03\x04\x00\x00\xe9", "not a usable Excel workbook"),
        ("p.parquet", "x,y\n1,2\n", "not a usable Parquet file"),
        ("p.xls", "x", "use .xlsx or .csv"),
        ("p.csv", "x,y,\n1,2,\n3,0x10,\n", "'0x10' is not a number"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_file_is_refused_with_its_place(cli, write, name, content, message):
    assert message in cli("search", write(name, content), *POINTS).mistake


def test_a_data_row_is_never_taken_for_the_header(cli, write):
    write("p.csv", "x,y\n3,4\n1,2\n5,6\n")
    assert "no column '1'" in cli("search", "p.csv", *POINTS, "--columns", "1,2").mistake


def test_a_repeated_column_name_matters_only_if_it_is_measured(cli, write):
    write("p.csv", "name,a,a\nCafe,1,2\n")
    assert list(cli("search", "p.csv", *BY_NAME).rows[0].values())[-2:] == ["1", "2"]
    write("p.csv", "name,name\nCafe,Bar\n")
    assert "more than one column" in cli("search", "p.csv", *BY_NAME).mistake


def test_quotes_can_be_ordinary_text(cli, write):
    write("p.tsv", 'name\tsize\n"Weird" Al\t5"\n')
    assert "--no-quotes" in cli("search", "p.tsv", *BY_NAME).mistake
    assert cli("search", "p.tsv", *BY_NAME, "--no-quotes").column("item") == ['"Weird" Al']


@pytest.mark.parametrize(
    ("start", "filling"), [("name\n", "x"), ('name\n"', "x" * 99 + "\n")], ids=len
)
def test_an_endless_line_or_cell_is_refused(cli, write, start, filling):
    write("p.csv", start + filling * (3 * delimited.MAX_LINE_BYTES // len(filling)))
    mistake = cli("search", "p.csv", *BY_NAME).mistake
    assert "line 2" in mistake and "limit of 16 MiB" in mistake


def test_a_long_cell_below_the_limit_is_kept(cli, write):
    write("p.csv", f'name,note\nCafe,"{"word, " * 500_000}end"\n')
    found = cli("search", "p.csv", *BY_NAME, "--format", "jsonl")
    assert len(found.column("note")[0]) == 3_000_003


@pytest.mark.parametrize("seed", range(12))
def test_cells_and_lines_do_not_depend_on_where_blocks_end(write, monkeypatch, seed):
    rng = random.Random(seed)
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", rng.choice([1, 7, 64, 4096]))
    separator, line_end = rng.choice(",;\t"), rng.choice(["\n", "\r\n"])
    quoting = rng.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL])
    saved, lines, rows = io.StringIO(), [], []
    writer = csv.writer(saved, delimiter=separator, lineterminator=line_end, quoting=quoting)
    writer.writerow("abc")
    pieces = [*'é€x,;\t" \n', '\n  "" ', ', "']
    for _ in range(120):
        saved.write(line_end * (rng.random() < 0.1))
        row = ["".join(rng.choices(pieces, k=rng.randrange(6))) for _ in range(3)]
        if any(map(str.strip, row)):
            lines.append(saved.getvalue().count("\n") + 1)
            rows.append([cell.strip() for cell in row])
        writer.writerow(row)
    read = read_rows(Layout(write("t.csv", saved.getvalue())))
    assert list(map(list, zip(*map(read.values, "abc"), strict=True))) == rows
    assert read.lines.tolist() == lines


def test_json_rows_may_gain_keys_in_a_later_block(cli, write, monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", 16)
    records = [{"name": "a"}, {"name": "b"}, {"name": "Café Blé", "tags": [1, {"x": None}]}]
    write("p.jsonl", "\n".join(map(json.dumps, records)))
    found = cli("search", "p.jsonl", *BY_NAME, "--format", "jsonl")
    assert found.column("tags") == [[1, {"x": None}], None, None]


def test_vectors_are_written_as_json_with_or_without_gaps(cli, write):
    for content, items in (("1e-7,-2", [[1e-7, -2]]), ("1,2\n,3", [[1, 2], [None, 3]])):
        found = cli("search", write("p.txt", content), "0,0", "-m", "nan_euclidean", "-k9", *FULL)
        assert list(map(json.loads, found.column("item"))) == items
