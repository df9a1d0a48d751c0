"""Two ways to run the command: as the installed program, and in this process for speed."""

import csv
import io
import json
import subprocess
import sys
import sysconfig
from pathlib import Path
from typing import NamedTuple

import pytest

from metricspace.cli import run

SHOPS = """\
name,lat,lon,code
Café Blé,51.5,-0.125,007
NA,48.85,2.35,008
"Joe's ""Best"", Inc",-33.9,151.25,009
null,40.7,-74,010
Cafe Ble,51.25,-0.5,011
"""


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def rows(self):
        assert self.status == 0, self.err
        if self.out.startswith("{"):
            return [json.loads(line) for line in self.out.split("\n")[:-1]]
        return list(csv.DictReader(io.StringIO(self.out)))

    def column(self, name):
        return [row[name] for row in self.rows]

    @property
    def mistake(self):
        """The one line that a user's mistake gets."""
        assert self.status == 2, self
        assert self.err.startswith("error: ") and self.err.count("\n") == 1, self.err
        return self.err


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Work in a folder that has shops.csv; the fixture writes more files there."""
    monkeypatch.chdir(tmp_path)

    def write(name, content):
        Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
        return name

    write("shops.csv", SHOPS)
    return write


@pytest.fixture
def program(write):
    return str(Path(sysconfig.get_path("scripts"), "metricspace"))


@pytest.fixture
def installed(program):
    def installed(*arguments, stdin=b""):
        done = subprocess.run([program, *arguments], input=stdin, capture_output=True)
        return Outcome(done.returncode, done.stdout.decode(), done.stderr.decode())

    return installed


@pytest.fixture
def cli(write, capsys, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())

    def cli(*arguments):
        return Outcome(run(list(arguments)), *capsys.readouterr())

    return cli
