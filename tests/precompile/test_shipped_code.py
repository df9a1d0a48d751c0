"""Code that a package carries is used where it fits, and nowhere else."""

import os
import shutil
import subprocess
import sys

import pytest

from metricspace.core.native import processor

pytestmark = pytest.mark.skipif(not processor.is_x86(), reason="only x86-64 has levels")

SOURCE = """
import numpy as np
from metricspace import lanes
from metricspace.kernels import compiled

LIMIT = 5

@compiled
def small(values):
    some, kept = lanes.load(values, 0, 16), np.empty(16, np.int32)
    return kept[: lanes.store_where(kept, 0, some, some < LIMIT)], lanes.register_bytes()

def run():
    kept, register_bytes = small(np.arange(16, dtype=np.int32)[::-1].copy())
    return kept.tolist(), register_bytes
"""
PROGRAM = "import sys, shipped; print(*shipped.run(), 'numba' in sys.modules)"


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """A package with its code for every level, and a cache that has only the core's."""
    root = tmp_path_factory.mktemp("built")
    (root / "shipped").mkdir()
    (root / "shipped/__init__.py").write_text(SOURCE)
    (root / "shipped/exercises.py").write_text("import shipped\ndef once():\n    shipped.run()\n")
    command = [sys.executable, "-m", "metricspace.precompile", "shipped", "all"]
    subprocess.run(command, cwd=root, env=environment(root), check=True, capture_output=True)
    shutil.copytree(root / "wheel", root, dirs_exist_ok=True)
    for file in (root / "cache").glob("small-*"):
        file.unlink()
    return root


def environment(root):
    kept = {name: value for name, value in os.environ.items() if name != "METRICSPACE_PROCESSOR"}
    return kept | {"METRICSPACE_CODE_DIR": str(root / "cache"), "PYTHONDONTWRITEBYTECODE": "1"}


@pytest.fixture
def run(built, tmp_path):
    """Run the package from another folder than it was built in."""
    shutil.copytree(built, tmp_path, dirs_exist_ok=True)

    def run(*emulator, **settings):
        command, env = [*emulator, sys.executable, "-c", PROGRAM], environment(tmp_path) | settings
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
        return done.stdout.strip() or done.stderr.strip().splitlines()[-1]

    return run


@pytest.mark.parametrize(
    "level", processor.levels_within(processor.this_model()), ids=lambda level: level.name
)
def test_each_level_that_this_processor_can_run_is_there(run, level):
    register_bytes = 64 if "v4" in level.name else 32
    assert run(METRICSPACE_PROCESSOR=level.name) == f"[4, 3, 2, 1, 0] {register_bytes} False"


def test_an_edited_source_file_never_runs_the_shipped_code(run, tmp_path):
    (tmp_path / "shipped/__init__.py").write_text(SOURCE.replace("LIMIT = 5", "LIMIT = 2"))
    assert run().startswith("[1, 0] ")


def test_a_processor_below_every_level_compiles(run):
    assert run(NUMBA_CPU_NAME="generic") == "[4, 3, 2, 1, 0] 16 True"


def test_a_level_that_the_processor_lacks_is_refused(run):
    printed = run(NUMBA_ENABLE_AVX="0", METRICSPACE_PROCESSOR="x86-64-v3")
    assert printed.endswith("'x86-64-v3', but this processor can run only code for native")


@pytest.mark.skipif(not shutil.which("qemu-x86_64"), reason="QEMU's user mode is not installed")
@pytest.mark.parametrize(
    ("model", "ending"), [("Haswell", "32 False"), ("Haswell,-bmi2", "16 True")]
)
def test_an_older_processor_gets_no_instruction_that_it_lacks(run, model, ending):
    assert run("qemu-x86_64", "-cpu", model) == f"[4, 3, 2, 1, 0] {ending}"
