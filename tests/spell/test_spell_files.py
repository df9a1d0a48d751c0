"""Dictionaries in files, and the command."""

import gzip
import os
import subprocess
import sys

import pytest
from click.testing import CliRunner

import metricspace as ms
from metricspace.cli import spell as command
from metricspace.spell import Speller, documents


@pytest.mark.parametrize(
    "content",
    [
        "bat 2\ncafé 5\ncat 1200\n".encode(),
        "bat\t2\r\n\r\ncafé\t5\r\ncat\t1.2e3".encode("utf-8-sig"),
        "word count\rbat 2\rcafé 5\rcat 1200\r".encode("utf-16"),
        '# pets\n"word","count"\n"bat","2"\n,\ncafé, 5,\ncat,1000\ncat,200\n'.encode(),
        "word;n\nbat;2\ncafe\u0301;5\ncat;1200\n".encode(),
        "      2 bat\n      5 café\n   1200 cat\n".encode(),
        ("bat\n" * 2 + " café \n" * 5 + "cat\n" * 1200).encode(),
        'Pets, 2024 survey\n\nWord,Frequency\nbat,2\ncafé,5\ncat,"1,200"\n'.encode(),
        "sep=;\nword;count\nbat;2\ncafé;5\ncat;1\xa0200\n".encode(),
    ],
    ids=["spaces", "tabs", "utf-16", "csv", "semicolons", "uniq", "repeats", "title", "sep="],
)
def test_dictionaries_as_people_save_them(tmp_path, content):
    (tmp_path / "words").write_bytes(content)
    (tmp_path / "words.gz").write_bytes(gzip.compress(content))
    expected = Speller({"bat": 2, "café": 5, "cat": 1200}, english=False)
    for name in ("words", "words.gz"):
        speller = Speller.from_file(tmp_path / name, english=False)
        assert len(speller) == 3
        assert speller.suggest("zat", max_distance=3) == expected.suggest("zat", max_distance=3)


@pytest.mark.parametrize(
    "line", ["cat\t1 200", "cat 1 200", "cat,noun,3", "cat/SM", "cat\tmany", "cat -3", "c" * 20_000]
)
def test_a_line_that_cannot_be_read_is_named(tmp_path, line):
    for first in ("bat 2", "word,count"):
        (tmp_path / "words").write_text(f"{first}\n{line}\n")
        with pytest.raises(ms.InvalidValueError, match=r"words, .*line 2"):
            Speller.from_file(tmp_path / "words")


@pytest.mark.parametrize(
    "lines",
    [
        ["air fryer", "toaster"],
        ["air fryer", "Xbox 360", "7 Up"],
        ["Xbox 360", "7 Up"],
        ["air fryer", "iphone 12"],
        ["Wii", "Xbox 360", "AC/DC", "km/h"],
    ],
)
def test_entries_with_spaces_and_numbers_are_whole(tmp_path, lines):
    for text in ("\n".join(lines), "".join(f"{line}\t7\n" for line in lines)):
        (tmp_path / "words").write_text(text)
        speller = Speller.from_file(tmp_path / "words")
        assert sorted(each.word for each in speller.complete("", 9)) == sorted(lines)


@pytest.mark.parametrize(
    "text",
    ["Xbox 360", "Xbox 360\nPlayStation 5\nWii", "air fryer\nxbox 360\nbat 2", "xbox 360\nbat,2"],
)
def test_a_number_that_may_be_a_count_is_asked_about(tmp_path, text):
    (tmp_path / "words").write_text(text)
    with pytest.raises(ms.InvalidValueError, match=r"box 360' may be one entry.*counts=False"):
        Speller.from_file(tmp_path / "words")
    assert "xbox" in Speller.from_file(tmp_path / "words", counts=True)
    assert "xbox 360" in Speller.from_file(tmp_path / "words", counts=False)


@pytest.mark.parametrize("count", ["NaN", "inf", "n/a", "#DIV/0!", "about 120"])
def test_a_first_word_with_a_bad_count_is_no_header(tmp_path, count):
    (tmp_path / "words").write_text(f"apple\t{count}\npear\t5\n")
    with pytest.raises(ms.InvalidValueError, match="words, line 1"):
        Speller.from_file(tmp_path / "words")


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "words").write_text("hello\nworld\ncafé\n", encoding="utf-8")

    def run(*arguments, text=b""):
        (tmp_path / "text").write_bytes(text)
        options = ["--dictionary", "words", *arguments]
        result = CliRunner().invoke(command.spell, options, catch_exceptions=False)
        return result.exit_code, result.stdout_bytes.decode() + result.stderr

    return run


def test_words_as_arguments(run):
    assert run("Helo", "world", "zzz") == (1, "Helo: Hello\nworld: ok\nzzz: (no suggestions)\n")
    assert run("hello") == (0, "hello: ok\n")
    assert run("--fix", "helo", "wrd", "--max-distance", "1") == (0, "hello\nwrd\n")


def test_a_file_is_reported_or_fixed(run):
    text = b"hello\r\n  wrld, cafe!"
    assert run("--file", "text", text=text) == (1, "text:2:3: wrld: world\ntext:2:9: cafe: café\n")
    assert run("--file", "text", "--fix", text=text) == (0, "hello\r\n  world, café!")
    assert run("--file", "text", "--encoding", "cp1252", text=b"caf\xe9") == (0, "")


@pytest.mark.parametrize("size", range(12, 20))
def test_blocks_do_not_show(run, monkeypatch, size):
    text = b"hello wrld\r\n\r\nhello hello hello wrld hello helo\rwrld\r\n" * 3
    expected = [run("--file", "text", *more, text=text) for more in ([], ["--fix"])]
    monkeypatch.setattr(documents, "_BLOCK", size)
    assert [run("--file", "text", *more, text=text) for more in ([], ["--fix"])] == expected
    assert (
        max(len(block.text) for block in documents.Document("text", None, None)._blocks()) <= size
    )


@pytest.mark.parametrize("length", [9_000, 18_000, 18_001, 50_000])
@pytest.mark.parametrize("space", [" ", "\r", "\r\n"])
def test_a_long_run_of_data_passes_through(run, length, space):
    data = "helo," * (length - 1) + "helo"
    text = f"wrld{space}{data}{space}wrld"
    assert run("--file", "text", "--fix", text=text.encode()) == (0, text.replace("wrld", "world"))
    place = f"1:{len(data) + 7}" if space == " " else "3:1"
    assert run("--file", "text", text=text.encode())[1].endswith(f"\ntext:{place}: wrld: world\n")


def test_mistakes_in_use(run):
    assert "not both" in run("helo", "--file", "text")[1]
    assert "has no words" in run("helo", "--dictionary", "text")[1]
    assert "--dictionary-encoding cp1252" in run("helo", "--dictionary", "text", text=b"\xe9\n")[1]


def test_standard_input_and_the_embedded_dictionary():
    arguments = [sys.executable, "-m", "metricspace", "spell", "-k", "1"]
    done = subprocess.run(arguments, input="It is\nso wierd.", capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (1, "-:2:4: wierd: weird\n", "")


def test_every_file_and_folder_is_checked(run, tmp_path):
    for name in ("a.txt", "b.txt", "docs/c.md", "docs/.git/d.txt", "docs/e.png", "docs/deep/f.py"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("hello" if name == "b.txt" else "# wrld")
    assert run("--file", "a.txt", "--file", "b.txt") == (1, "a.txt:1:3: wrld: world\n")
    assert run("--file", "docs") == (
        1,
        "docs/c.md:1:3: wrld: world\ndocs/deep/f.py:1:3: wrld: world\n",
    )
    assert run("--file", "docs", "--accept", "text", text=b"wrld\n") == (0, "")
    status, printed = run("--file", "text", "--file", "gone", "--file", "a.txt", text=b"caf\xe9")
    assert (status, printed.count("error: "), "a.txt:1:3" in printed) == (2, 2, True)
    assert "add --in-place or --diff" in run("--fix", "--file", "docs")[1]
    for name in ("a.txt", "notes.md", "docs/deep"):
        status, printed = run(name)
        assert (status, f"give --file {name}" in printed) == (2, True)


@pytest.mark.parametrize(
    ("encoding", "mark", "options"),
    [
        ("utf-8", "", []),
        ("utf-8", "\ufeff", []),
        ("utf-16-be", "\ufeff", []),
        ("utf-16-le", "\ufeff", ["--encoding", "cp1252"]),
        ("cp1252", "", ["--encoding", "cp1252"]),
    ],
)
def test_in_place_only_the_words_change(run, tmp_path, encoding, mark, options):
    before, after = (
        f"{mark}café {word}\r\nhello\r{word}\n{word}".encode(encoding) for word in ("wrld", "world")
    )
    (tmp_path / "a.txt").write_bytes(before)
    (tmp_path / "a.txt").chmod(0o640)
    (tmp_path / "link").symlink_to("a.txt")
    (tmp_path / "b.txt.gz").write_bytes(gzip.compress(before))
    assert run("--in-place", "--file", "link", "--file", "b.txt.gz", *options)[0] == 0
    assert (
        (tmp_path / "a.txt").read_bytes()
        == gzip.decompress((tmp_path / "b.txt.gz").read_bytes())
        == after
    )
    assert (tmp_path / "a.txt").stat().st_mode & 0o777 == 0o640
    assert sorted(os.listdir()) == ["a.txt", "b.txt.gz", "link", "text", "words"]


def test_a_file_that_cannot_hold_a_correction_is_left(run, tmp_path):
    status, printed = run(
        "--in-place", "--file", "text", "--encoding", "ascii", "--file", "words", text=b"wrld cafe"
    )
    assert (status, "'é', which ascii lacks" in printed) == (2, True)
    assert (tmp_path / "text").read_bytes() == b"wrld cafe"


def test_a_diff_changes_nothing(run, tmp_path):
    diff = "--- text\n+++ text\n@@ -1,2 +1,2 @@\n-wrld\r\n+world\r\n hello\n"
    diff += "\\ No newline at end of file\n"
    assert run("--diff", "--file", "text", text=b"wrld\r\nhello") == (1, diff)
    assert (tmp_path / "text").read_bytes() == b"wrld\r\nhello"
    assert run("--diff", "--file", "text", text=b"hello") == (0, "")


def test_a_fence_holds_across_blocks(run, monkeypatch):
    monkeypatch.setattr(documents, "_BLOCK", 16)
    text = "helo\n````\n" + "wrld\n```\n" * 9 + "````\nhelo\n"
    assert run("--fix", "--file", "text", text=text.encode()) == (0, text.replace("helo", "hello"))
    assert run("--file", "text", text=text.encode()) == (
        1,
        "text:1:1: helo: hello\ntext:22:1: helo: hello\n",
    )


def test_lists_for_tools_are_not_prose(run, tmp_path):
    (tmp_path / "requirements-dev.txt").write_text("wrld\n# helo\n")
    assert run("--fix", "--file", "requirements-dev.txt") == (0, "wrld\n# hello\n")


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
def test_a_terminal_gets_no_escape_codes_and_closed_input_one_line(run, tmp_path):
    (tmp_path / "text").write_text("\x1b[2J wrld\tand\x07\n")
    arguments = [sys.executable, "-m", "metricspace", "spell", "--dictionary", "words", "--fix"]
    reader, terminal = os.openpty()
    subprocess.run([*arguments, "--file", "text"], stdout=terminal, check=True)
    assert os.read(reader, 1000) == b"\\x1b[2J world\tand\\x07\r\n"
    os.close(reader), os.close(terminal)
    done = subprocess.run(arguments, preexec_fn=lambda: os.close(0), capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n"), "standard input" in done.stderr) == (
        2,
        1,
        True,
    )


def test_the_cells_of_a_table_are_reported_but_are_data(run, tmp_path):
    (tmp_path / "a.csv").write_text("hello,wrld\n")
    assert run("--file", "a.csv") == (1, "a.csv:1:7: wrld: world\n")
    assert run("--fix", "--file", "a.csv") == (0, "hello,wrld\n")
    assert run("--fix", "--file", "a.csv", "--syntax", "text") == (0, "hello,world\n")
