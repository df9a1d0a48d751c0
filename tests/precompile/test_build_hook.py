"""A plugin's wheel gets its code from the hook, and is still built if that fails."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

PROJECT = """
[project]
name = "tiny"
version = "1"

[project.entry-points.metricspace]
tiny = "tiny"

[tool.hatch.build.targets.wheel]
packages = ["tiny"]

[tool.hatch.build.targets.wheel.hooks.custom]
"""
PLUGIN = """
import metricspace as ms
from metricspace.kernels import compiled

@ms.hookimpl
def register_metrics(register):
    register(ms.Metric(max, name="tiny"))

@compiled
def usual():
    return 1

@compiled
def rare():
    return 2
"""
EXERCISES = """
import metricspace as ms
import tiny

def common_path():
    assert "tiny" in ms.list_metrics()
    tiny.usual()

def rare_path():
    tiny.rare()
"""


@pytest.fixture
def build(tmp_path):
    """Build a plugin's wheel; return its name and the functions in it, or None if that fails."""
    (tmp_path / "tiny").mkdir()
    (tmp_path / "pyproject.toml").write_text(PROJECT)
    (tmp_path / "tiny/__init__.py").write_text(PLUGIN)
    shutil.copy(Path(__file__).parents[2] / "plugins/metricspace-laesa/hatch_build.py", tmp_path)

    def build(scope, exercises=EXERCISES):
        (tmp_path / "tiny/exercises.py").write_text(exercises)
        command = [sys.executable, "-m", "hatchling", "build", "--target", "wheel"]
        env = os.environ | {"METRICSPACE_PRECOMPILE": scope}
        if subprocess.run(command, cwd=tmp_path, env=env, capture_output=True).returncode:
            return None
        (wheel,) = (tmp_path / "dist").iterdir()
        with zipfile.ZipFile(wheel) as archive:
            names = [Path(name).name for name in archive.namelist() if name.endswith(".code")]
        return wheel.name, sorted(name.partition("-")[0] for name in names)

    return build


def test_an_install_compiles_the_plugins_own_common_paths_for_one_level(build):
    name, functions = build("")
    assert functions == ["usual"]
    assert f"-cp3{sys.version_info.minor}-" in name


def test_an_install_survives_a_failure_and_a_release_does_not(build):
    broken = "import os\ndef common_path():\n    os._exit(1)\n"
    assert build("all", broken) is None
    assert build("", broken) == ("tiny-1-py2.py3-none-any.whl", [])
