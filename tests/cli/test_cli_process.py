"""The installed program, as a shell sees it: pipes, terminals, signals and exit statuses."""

import logging
import os
import signal
import subprocess
import sys
from subprocess import PIPE

import pytest

from metricspace.cli import COMMANDS, _CompilingNotice

WORDS = ("-m", "levenshtein", "--algorithm", "full")
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs signals and terminals")


def test_items_from_standard_input_give_csv_and_a_summary(installed):
    done = installed("search", "-", "carts", *WORDS, "-k", "2", stdin=b"cat\ncart\ndog\n")
    assert done.out == "query,rank,id,distance,item\ncarts,1,1,1,cart\ncarts,2,0,2,cat\n"
    assert "1 query among 3 items" in done.err and "saved" in done.err


def test_an_index_built_by_one_process_serves_another_without_the_data(installed):
    assert installed("build", "shops.csv", "--columns", "name", *WORDS, "-o", "x").status == 0
    os.remove("shops.csv")
    (found,) = installed("search", "x", "--format", "jsonl", stdin=b"nul\n").rows
    result = {"query": "nul", "rank": 1, "id": 3, "distance": 1, "item": "null"}
    assert found == result | {"lat": "40.7", "lon": "-74", "code": "010"}


def test_a_mistake_gets_one_line_and_status_2(installed):
    assert (
        "did you mean 'levenshtein'"
        in installed("search", "shops.csv", "a", "-mlevenstein").mistake
    )


@pytest.mark.parametrize("arguments", [["--help"], ["plugins"]])
def test_help_and_plugins_do_not_import_numba(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "metricspace", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "click" in imported
    assert not imported & {"numba", "pandas", "sklearn", "matplotlib"}
    assert all(word in done.stdout for word in (COMMANDS if "--help" in arguments else ["vptree"]))


def test_a_closed_pipe_ends_quietly(program, write):
    write("many.txt", "word\n" * 30_000)
    command = [program, "search", "many.txt", "word", "--radius", "0", *WORDS]
    with subprocess.Popen(command, stdout=PIPE, stderr=PIPE) as process:
        assert process.stdout.readline().startswith(b"query,")
        process.stdout.close()
        assert process.stderr.read() == b""
    assert process.returncode == 141


@posix_only
def test_queries_are_answered_as_they_arrive_until_ctrl_c(program):
    command = [program, "search", "shops.csv", "--columns", "name", *WORDS, "--format", "jsonl"]
    with subprocess.Popen(command, stdin=PIPE, stdout=PIPE, stderr=PIPE, bufsize=0) as process:
        for query in (b"nul", b"NAN"):
            process.stdin.write(query + b"\n")
            assert query in process.stdout.readline()
        process.send_signal(signal.SIGINT)
        assert process.stderr.read() == b""
    assert process.returncode == 130


@posix_only
def test_a_terminal_gets_a_table_with_no_escapes(program, write):
    write("evil.txt", "\x1b[2Jb\x9b\u202e\n")
    ours, theirs = os.openpty()
    subprocess.run([program, "search", "evil.txt", "b", *WORDS, "-q"], stdout=theirs, check=True)
    os.close(theirs)
    header, row = os.read(ours, 1000).decode().splitlines()
    os.close(ours)
    assert header == "query  rank  id  distance  item"
    assert row == r"b         1   0         6  \x1b[2Jb\x9b\u202e"


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a full device")
def test_a_full_disk_is_reported(program):
    with open("/dev/full", "w") as full:
        done = subprocess.run([program, "plugins"], stdout=full, stderr=PIPE, text=True)
    assert (done.returncode, done.stderr) == (2, "error: No space left on device\n")


def test_a_terminal_is_told_once_that_code_is_being_compiled(capsys):
    logger = logging.Logger("compiler")
    logger.addHandler(_CompilingNotice())
    logger.info("compiling one")
    logger.info("compiling another")
    assert capsys.readouterr().err.count("compiling") == 1


@posix_only
@pytest.mark.parametrize("arguments", ["shops.csv --columns name", "- a", "- a --input-format npy"])
def test_a_closed_standard_input_gets_one_line(program, arguments):
    command = f"'{program}' search {arguments} -m levenshtein -a full <&-"
    done = subprocess.run(command, shell=True, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (2, "error: standard input is closed; name a file\n")


def test_a_search_of_a_table_does_not_import_pandas(write):
    search = ["search", "shops.csv", "1,2", "-m", "great_circle", "-a", "full", "-o", "o.parquet"]
    command = [sys.executable, "-X", "importtime", "-m", "metricspace", *search]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "pyarrow.csv" in imported
    assert not imported & {"pandas.core", "openpyxl", "tqdm"}


@posix_only
def test_rows_of_a_table_are_answered_as_they_arrive(program):
    command = [program, "search", "shops.csv", "--columns", "name", *WORDS, "--format", "jsonl"]
    command += ["--queries-input-format", "csv"]
    with subprocess.Popen(command, stdin=PIPE, stdout=PIPE, stderr=PIPE, bufsize=0) as process:
        process.stdin.write(b"name,n\n" + b"nul,1\n" * 30)
        assert all(b"null" in process.stdout.readline() for _ in range(30))
        process.stdin.write(b'"N\nA",2\n')
        assert b'"query_n": "2"' in process.stdout.readline()
        process.stdin.close()
        assert process.wait() == 0
