"""An install of the wheels compiles nothing, and needs nowhere to write."""

import ast
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from metricspace.core.native import processor

ROOT = Path(__file__).parents[2]
PROJECTS = [ROOT, ROOT / "plugins/metricspace-laesa", ROOT / "plugins/metricspace-timeseries"]
PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]

WATCH = """
import atexit, logging, os, sys

compiled = []
logger = logging.getLogger("metricspace.compiler")
logger.setLevel(logging.INFO)
logger.addFilter(lambda record: compiled.append(record.args[0]))

@atexit.register
def report():
    if compiled or "numba" in sys.modules:
        print("numba was imported, and compiled", compiled, file=sys.stderr, flush=True)
        os._exit(1)
"""

# At real sizes and with other data than the exercises have, so that they are put to the test.
JOBS = {
    "words": '["%x" % number for number in rng.integers(1 << 30, size=30_000)], "levenshtein"',
    "places": 'rng.uniform(-80, 80, (30_000, 2)), "great_circle"',
    "points": 'rng.integers(999, size=(30_000, 3)).tolist(), "euclidean"',
    "embeddings": 'rng.normal(size=(9_000, 384)).astype(np.float32), "cosine"',
    "sets": '[set(row) for row in rng.zipf(1.5, (9_000, 20)).tolist()], "jaccard"',
    "series": 'rng.normal(size=(900, 50)).cumsum(axis=1), "dtw"',
    "function": 'range(3_000), ms.Metric(lambda a, b: abs(a - b), geometry="metric")',
}


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The wheels as ``make wheel`` builds them, but for one level, installed and read-only."""
    wheels, site = tmp_path_factory.mktemp("wheels"), tmp_path_factory.mktemp("site")
    settings = {"METRICSPACE_PRECOMPILE": "all", "METRICSPACE_PROCESSOR": processor.chosen().name}
    build = [*PIP, "wheel", "--no-deps", "--no-build-isolation", "--wheel-dir", wheels, *PROJECTS]
    subprocess.run(build, env=os.environ | settings, check=True)
    install = [*PIP, "install", "--no-deps", "--no-index", "--target", site, *wheels.iterdir()]
    subprocess.run(install, check=True, capture_output=True)
    paths = [site, *site.rglob("*")]
    for path in paths:
        path.chmod(path.stat().st_mode & ~0o222)
    yield site
    # The superuser could have written in spite of the modes.
    assert {site, *site.rglob("*")} == set(paths)
    for path in paths:
        path.chmod(path.stat().st_mode | 0o200)


@pytest.fixture
def fresh(installed, python, tmp_path):
    """Run a program on the install with an empty home, and fail if it compiles anything."""
    (home := tmp_path / "home").mkdir()
    env = {"HOME": str(home), "PYTHONPATH": str(installed), "PYTHONDONTWRITEBYTECODE": "1"}
    yield lambda program, *arguments: python(WATCH + textwrap.dedent(program), *arguments, env=env)
    assert not list(home.iterdir())


@pytest.mark.parametrize("job", JOBS)
def test_a_first_query_a_first_batch_and_a_first_add(fresh, installed, job):
    program = f"""
        import numpy as np, metricspace as ms
        rng = np.random.default_rng(1)
        items, metric = {JOBS[job]}
        index = ms.Index(items[:-300], metric)
        found = [index.nearest(items[7]).distances[0]]
        found += [index.nearest_batch(items[:300], 5).distances[::5].max()]
        index.add(items[-300:])
        found += [index.nearest(items[-1]).distances[0]]
        print(max(found) < 1e-6, ms.__file__)
    """
    assert fresh(program) == f"True {installed / 'metricspace/__init__.py'}"


def test_the_command_line(fresh, tmp_path):
    (tmp_path / "shops.csv").write_text("name,lat,lon\nOslo,59.9,10.7\nRome,41.9,12.5\n")
    program = "from metricspace.cli import run; assert run(sys.argv[1:]) in (0, 1)"
    assert "receive" in fresh(program, "spell", "recieve")
    places = ("--metric", "great_circle", "--columns", "lat,lon", "-k", "1")
    assert "Rome" in fresh(program, "search", "shops.csv", "42,12", *places)


def compiled_functions(site):
    """Yield the module and name of each function that is written under ``@compiled``."""
    for path in site.glob("metricspace*/**/*.py"):
        module = ".".join(path.relative_to(site).with_suffix("").parts).removesuffix(".__init__")
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            decorators = map(ast.unparse, getattr(node, "decorator_list", ()))
            if any(each.startswith("compiled") for each in decorators):
                yield f"{module}.{node.name}"


def test_the_exercises_compile_nothing_and_reach_every_compiled_function(fresh, installed):
    program = """
        from metricspace.precompile import find_exercises, running
        for exercise in find_exercises():
            outcome = running.run_here(exercise)
            assert not (outcome.failure or outcome.lacks or outcome.unstored), outcome
            print(*(f"{module}.{name.split('.')[-1]}" for module, name in outcome.reached))
    """
    unreached = set(compiled_functions(installed)) - set(fresh(program).split())
    assert not unreached, f"no exercise reaches {', '.join(sorted(unreached))}"
