"""Dictionaries in files, and the command."""

import gzip
import io
import subprocess
import sys

import pytest
from click.testing import CliRunner

import metricspace as ms
from metricspace.cli import spell as command
from metricspace.spell import Speller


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
    "line", ["cat 1,20", "cat\t1 200", "cat,noun,3", "cat/SM", "cat\tmany", "cat -3", "c" * 20_000]
)
def test_a_line_that_cannot_be_read_is_named(tmp_path, line):
    for first in ("bat 2", "word,count"):
        (tmp_path / "words").write_text(f"{first}\n{line}\n")
        with pytest.raises(ms.InvalidValueError, match="words, line 2"):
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
    monkeypatch.setattr(command, "_BLOCK", size)
    assert [run("--file", "text", *more, text=text) for more in ([], ["--fix"])] == expected
    assert max(len(block) for block, _ in command._blocks(io.StringIO(text.decode()))) <= size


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
