"""``metricspace compile``, on an installed plugin."""

import os
import subprocess
import sys

import pytest

EXERCISES = """
from metricspace.kernels import compiled

@compiled
def _one():
    return 1

def works():
    _one()

def needs_an_extra():
    import no_such_library

def breaks():
    raise ValueError("on purpose")
"""
# The built-in exercises are left to the test of the wheel.
PROGRAM = """
import sys, metricspace.precompile as precompile
from metricspace.cli import run
found = [each for each in precompile.find_exercises() if each.module.startswith("tiny")]
precompile.find_exercises = lambda: found
sys.exit(run(["compile", "--this-processor"]))
"""


@pytest.fixture
def compile_into(tmp_path):
    files = {
        "tiny/__init__.py": "",
        "tiny/exercises.py": EXERCISES,
        "tiny-1.dist-info/METADATA": "Name: tiny\nVersion: 1\n",
        "tiny-1.dist-info/entry_points.txt": "[metricspace]\ntiny = tiny\n",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)

    def run(folder):
        env = os.environ | {"METRICSPACE_CODE_DIR": str(folder)}
        command = [sys.executable, "-c", PROGRAM]
        return subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)

    return run


def test_it_compiles_once_and_says_what_it_could_not_run(compile_into, tmp_path):
    compile_into(tmp_path / "code")
    assert len(list((tmp_path / "code").glob("_one-*.code"))) == 1
    again = compile_into(tmp_path / "code")
    assert sorted(again.stdout.splitlines()) == [
        "Compiled 0 functions.",
        "tiny: needs_an_extra skipped: No module named 'no_such_library'",
        "tiny: works ready",
    ]
    assert (again.returncode, again.stderr) == (1, "tiny: breaks failed: ValueError: on purpose\n")


def test_having_nowhere_to_write_is_an_error(compile_into):
    done = compile_into(os.devnull)
    assert done.returncode == 2
    assert "set METRICSPACE_CODE_DIR to a folder that can be written" in done.stderr
