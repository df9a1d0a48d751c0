"""Users' text files are decoded exactly, or refused with the line and the cure."""

import codecs
import gzip

import pytest

import metricspace as ms
from metricspace.textfiles import open_text

TEXT = "café\r\nnaïve €\rlast\n"


def read(tmp_path, data, encoding=None, name="file.txt"):
    path = tmp_path / name
    path.write_bytes(data)
    with open_text(path, encoding) as file:
        return file.read()


@pytest.mark.parametrize(
    ("data", "encoding"),
    [
        (TEXT.encode(), None),
        (TEXT.encode("utf-8-sig"), None),
        (TEXT.encode("utf-8-sig"), "cp1252"),
        (codecs.BOM_UTF16_LE + TEXT.encode("utf-16-le"), None),
        (codecs.BOM_UTF16_BE + TEXT.encode("utf-16-be"), None),
        (TEXT.encode("utf-16"), "utf-16"),
        (TEXT.encode("utf-16-le"), "utf-16-le"),
        (TEXT.encode("cp1252"), "cp1252"),
    ],
)
def test_text_and_line_ends_come_back_unchanged(tmp_path, data, encoding):
    assert read(tmp_path, data, encoding) == TEXT


@pytest.mark.parametrize("text", ["", "a", "é", "x" + "é€" * 600_000], ids=len)
def test_any_length_is_read_whole(tmp_path, text):
    assert read(tmp_path, text.encode()) == text
    assert read(tmp_path, gzip.compress(text.encode()), name="file.txt.gz") == text


@pytest.mark.parametrize(
    ("data", "encoding", "message"),
    [
        (b"ok\n" * 500_000 + b"caf\xe9\n", None, "line 500001: byte 0xE9 .* --encoding cp1252"),
        (b"ok\ncaf\xc3", None, "line 2: byte 0xC3"),
        ("plain\n".encode("utf-16-le"), None, "line 1: a NUL .* utf-16-le"),
        ("plain\n".encode("utf-16-le"), "utf-16", "BOM"),
        (b"plain", "klingon", "unknown encoding 'klingon'"),
        (b"plain", "hex", "unknown encoding 'hex'"),
    ],
    ids=["windows", "cut short", "unmarked", "no byte order", "unknown", "not text"],
)
def test_an_encoding_is_never_guessed(tmp_path, data, encoding, message):
    with pytest.raises(ms.InvalidValueError, match=message):
        read(tmp_path, data, encoding)


def test_a_truncated_gzip_file_is_refused(tmp_path):
    with pytest.raises(ms.InvalidValueError, match="not a whole gzip file"):
        read(tmp_path, gzip.compress(TEXT.encode())[:-6], name="file.txt.gz")


def test_a_missing_file_is_reported_on_opening(tmp_path):
    with pytest.raises(FileNotFoundError):
        open_text(tmp_path / "absent.txt")
