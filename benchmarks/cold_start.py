"""The time of a first process, from a fresh install of the wheel, and the cost of shipping code.

python benchmarks/cold_start.py start PYTHON    # PYTHON has the wheel installed
python benchmarks/cold_start.py whole PYTHON    # whole jobs, beside peers in this environment
python benchmarks/cold_start.py levels          # code for the level, and for the very processor
python benchmarks/cold_start.py compiling       # with no stored code at all
"""

from __future__ import annotations

import json
import math
import os
import pickle
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

REPEATS = 5
SETUP = "import numpy as np, metricspace as ms; rng = np.random.default_rng(0); "
JOBS = {
    "words": "ms.Index(['apple', 'maple', 'apply', 'ample'], 'levenshtein').nearest('appel', 2)",
    "places": "ms.Index(rng.uniform(-80, 80, (5000, 2)), 'great_circle').nearest((51, 0), 3)",
    "embeddings": "x = rng.random((2000, 384), 'f4'); ms.Index(x, 'cosine').nearest_batch(x[:9])",
    "sets": "ms.Index([{n % 7, n % 11, n} for n in range(2000)], 'jaccard').nearest({1, 2}, 3)",
    "a Python function": "ms.Index(range(500), lambda a, b: abs(a - b)).nearest(7.2, 3)",
}
COMMANDS = {
    "metricspace spell recieve": "spell recieve",
    "metricspace search": "search shops.csv 42,12 --metric great_circle --columns lat,lon",
}
# Each whole job reads `items` and `queries`, and leaves the ten least distances of each in `found`.
READ = "import pickle, numpy as np; items, queries = pickle.load(open('job', 'rb')); "
OURS = (
    "import metricspace as ms; found = ms.Index(items, {!r}).nearest_batch(queries, 10).distances"
)
PEERS = {
    "levenshtein": "from rapidfuzz import distance, process; "
    "matcher = process.Matcher(items, distance.Levenshtein.distance); "
    "found = matcher.topk(queries, 10, workers=-1).scores",
    "euclidean": "from pykdtree.kdtree import KDTree; found = KDTree(items).query(queries, 10)[0]",
    "inner_product": "import faiss; flat = faiss.IndexFlatIP(items.shape[1]); flat.add(items); "
    "found = -flat.search(queries, 10)[0]",
}


def run(command: list[str], folder: str, **settings: str) -> tuple[float, str]:
    """Return the seconds and the output of a process whose home is empty."""
    with tempfile.TemporaryDirectory() as home:
        began = time.perf_counter()
        done = subprocess.run(
            command, cwd=folder, env={"HOME": home, **settings}, capture_output=True, text=True
        )
        elapsed = time.perf_counter() - began
    assert done.returncode in (0, 1) and "Traceback" not in done.stderr, done.stderr
    return elapsed, done.stdout


def start(python: str) -> None:
    runs = {f"import {name}": ["-c", f"import {name}"] for name in ("numpy", "numba")}
    runs |= {name: ["-c", SETUP + job] for name, job in JOBS.items()}
    runs |= {name: ["-m", "metricspace", *words.split()] for name, words in COMMANDS.items()}
    times: dict[str, list[float]] = {name: [] for name in runs}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "shops.csv").write_text("name,lat,lon\nOslo,59.9,10.7\nRome,41.9,12.5\n")
        for _ in range(REPEATS):
            for name, arguments in runs.items():
                # Nothing can be stored here, so each run is a first one.
                command = [python, *arguments]
                times[name].append(run(command, folder, METRICSPACE_CODE_DIR=os.devnull)[0])
    numpy, numba = min(times["import numpy"]), min(times["import numba"])
    print("| First process | Seconds | × `import numba` | × `import numpy` |\n|---|---|---|---|")
    for name, each in times.items():
        print(f"| {name} | {min(each):.2f} | {min(each) / numba:.1f} | {min(each) / numpy:.1f} |")


def _whole_jobs() -> list[tuple[str, str, Any, Any]]:
    import numpy as np
    from harness import data_path
    from strings import dictionary

    points = np.random.default_rng(0).random((2_000_000, 3))
    vectors = np.load(data_path("embeddings.npy"))
    jobs = [
        ("words", "levenshtein", *dictionary()),
        ("3-d points", "euclidean", *np.split(points, 2)),
        ("embeddings", "inner_product", vectors[5000:], vectors[:5000]),
    ]
    return [(name, metric, items[:1000], asked[:1]) for name, metric, items, asked in jobs] + jobs


def whole(python: str) -> None:
    """Time whole jobs at k = 10, from the start of Python: a small one, and a large one."""
    for_peers = {name: value for name, value in os.environ.items() if name.startswith("OPENBLAS")}
    for_peers["PYTHONPATH"] = os.path.abspath(os.environ["METRICSPACE_RAPIDFUZZ4"])
    sides = (python, {"METRICSPACE_CODE_DIR": os.devnull}), (sys.executable, for_peers)
    print("| Whole job | Ours, s | The peer's, s | Ratio |\n|---|---|---|---|")
    for name, metric, items, queries in _whole_jobs():
        times, sums = [math.inf, math.inf], [0.0, 0.0]
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "job").write_bytes(pickle.dumps((items, queries)))
            for side, job in [*enumerate((OURS.format(metric), PEERS[metric]))] * 3:
                code = f"{READ}{job}; print(np.sum(found, dtype=float))"
                seconds, output = run([sides[side][0], "-c", code], folder, **sides[side][1])
                times[side], sums[side] = min(times[side], seconds), float(output)
        assert math.isclose(*sums, rel_tol=1e-5), f"{name}: the answers differ"
        work, (ours, theirs) = f"{len(queries):,} among {len(items):,} {name}", times
        print(f"| {work} | {ours:.2f} | {theirs:.2f} | {theirs / ours:.2f} |", flush=True)


def compiling() -> None:
    print("| With no stored code | Seconds |\n|---|---|")
    for name, job in JOBS.items():
        with tempfile.TemporaryDirectory() as empty:
            settings = dict.fromkeys(("METRICSPACE_CODE_DIR", "NUMBA_CACHE_DIR"), empty)
            settings["PYTHONPATH"] = os.environ.get("PYTHONPATH", "")
            elapsed, _ = run([sys.executable, "-c", SETUP + job], empty, **settings)
        print(f"| {name} | {elapsed:.1f} |")


def warm() -> None:
    """Print the time of a batch on one thread, for each kind of data."""
    import numpy as np

    import metricspace as ms

    rng = np.random.default_rng(0)
    letters = np.array(list("etaoinshrdlucm"))
    flat = rng.normal(size=(10_500, 20)) @ rng.normal(size=(20, 128))
    cases = {
        "points": (rng.random((110_000, 3)), 10_000, "euclidean", "kdtree"),
        "embeddings": (flat.astype(np.float32), 500, "cosine", "projection"),
        "noise": (rng.normal(size=(10_300, 384)).astype(np.float32), 300, "cosine", "quantized"),
        "words": (
            ["".join(rng.choice(letters, size)) for size in rng.integers(4, 10, 21_000)],
            *(1_000, "levenshtein", "words"),
        ),
        "sets": (
            [set(row) for row in (rng.zipf(1.2, (12_000, 30)) % 5000).tolist()],
            *(2_000, "jaccard", "inverted"),
        ),
        "bits": (rng.random((20_500, 256)) < 0.5, 500, "hamming", "full"),
    }
    times = {}
    for name, (items, queries, metric, algorithm) in cases.items():
        index, laps = ms.Index(items[queries:], metric, algorithm, workers=1), []
        for _ in range(1 + REPEATS):
            began = time.perf_counter()
            index.nearest_batch(items[:queries], 10)
            laps.append(time.perf_counter() - began)
        times[name] = min(laps)
    print(json.dumps(times))


def levels() -> None:
    runs: dict[str, list[dict[str, float]]] = {"": [], "native": []}
    for _ in range(3):  # Where memory happens to lie differs from process to process.
        for level, results in runs.items():
            env = os.environ | {"METRICSPACE_PROCESSOR": level}
            command = [sys.executable, __file__, "warm"]
            results.append(json.loads(subprocess.check_output(command, env=env)))
    print(
        "| Batch, k = 10 | The level's code, ms | The processor's, ms | Ratio |\n|---|---|---|---|"
    )
    for name in runs[""][0]:
        level, own = (1e3 * min(each[name] for each in results) for results in runs.values())
        print(f"| {name} | {level:.1f} | {own:.1f} | {level / own:.2f} |")


if __name__ == "__main__":
    topics = {topic.__name__: topic for topic in (start, whole, levels, compiling, warm)}
    topics[sys.argv[1]](*sys.argv[2:])
