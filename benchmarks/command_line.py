"""What the command line adds to the library's own time, beside pandas reading the same file.

Each time is of a whole process. The command's share is its time less that of a script that loads
the same items ready-made, builds the same index and runs the same search.
"""

from __future__ import annotations

import io
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
from harness import duration, main, same_distances

ROWS = 1_000_000
COMMAND = [sys.executable, "-m", "metricspace"]

LIBRARY = """
import sys, numpy as np, metricspace as ms
path, metric, query = sys.argv[1:]
if metric == "euclidean":
    items, query = np.load(path), np.array(query.split(","), float)
else:
    items = open(path).read().splitlines()
found = ms.Index(items, metric, expected_queries=1).nearest_batch([query], k=5)
print("distance", *found.distances, sep="\\n")
"""

PANDAS = """
import sys, time
began = time.perf_counter()
import pandas
imported = time.perf_counter()
pandas.read_csv(sys.argv[1])
print(time.perf_counter() - began, time.perf_counter() - imported)
"""


def _process(folder: str, *arguments: str | Path) -> tuple[float, bytes]:
    # An installed package has its bytecode, whatever this shell says about writing it.
    bytecode = {"PYTHONPYCACHEPREFIX": folder, "PYTHONDONTWRITEBYTECODE": ""}
    began = time.perf_counter()
    output = subprocess.check_output(arguments, env=os.environ | bytecode)
    return time.perf_counter() - began, output


def _compare(work: str, table: pd.DataFrame, columns: list[str], metric: str, query: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        csv, ready = Path(folder, "items.csv"), Path(folder, "items.npy")
        table.to_csv(csv, index=False)
        if metric == "euclidean":
            np.save(ready, np.ascontiguousarray(table[columns]))
        else:
            ready.write_text("\n".join(table[columns[0]]))
        search = ["search", csv, query, "-q", "-k5", "-m", metric, "--columns", ",".join(columns)]
        times = []
        for _ in range(3):
            command, ours = _process(folder, *COMMAND, *search)
            library, theirs = _process(folder, sys.executable, "-c", LIBRARY, ready, metric, query)
            if not same_distances(
                *(pd.read_csv(io.BytesIO(o))["distance"] for o in (ours, theirs))
            ):
                sys.exit(f"{work}: the command's answers and the library's differ")
            _, pandas = _process(folder, sys.executable, "-c", PANDAS, csv)
            times.append((command, library, *map(float, pandas.split())))
    command, library, *readings = np.min(times, axis=0)
    ours = f"{duration(command - library)} ({duration(command)} less {duration(library)})"
    for peer, reading in zip(("import and read_csv", "read_csv alone"), readings, strict=True):
        share = (command - library) / reading
        print(f"| {work} | {peer} {duration(reading)} | {ours} | {1 / share:.2f}× | |")


def _shops() -> pd.DataFrame:
    rng = np.random.default_rng(0)
    letters = rng.integers(ord("a"), ord("z") + 1, (ROWS, 12), dtype=np.uint8)
    return pd.DataFrame(
        {
            "name": letters.view("S12").ravel().astype(str),
            "lat": rng.uniform(-60, 70, ROWS).round(5),
            "lon": rng.uniform(-180, 180, ROWS).round(5),
            "city": rng.choice(["Zürich", "Paris", "Washington, DC", "Osaka"], ROWS),
        }
    )


def points() -> None:
    table = pd.DataFrame(np.random.default_rng(0).random((ROWS, 3)).round(6), columns=[*"xyz"])
    _compare("a million rows of 3 numbers", table, [*"xyz"], "euclidean", "0.5,0.5,0.5")


def places() -> None:
    _compare("a million shops, by place", _shops(), ["lat", "lon"], "euclidean", "51.5,-0.1")


def names() -> None:
    _compare("a million shops, by name", _shops(), ["name"], "levenshtein", "cornerbakery")


def streaming() -> None:
    """Peak memory should not depend on the number of queries."""
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        items, queries = Path(folder, "items.npy"), Path(folder, "queries.csv")
        np.save(items, rng.random((10_000, 2)))
        block = pd.DataFrame(rng.random((100_000, 2)).round(6)).to_csv(index=False, header=False)
        for blocks in (2, 10):
            queries.write_text("x,y\n" + block * blocks)
            began = time.perf_counter()
            search = [*COMMAND, "search", items, "--queries", queries, "-q", "-m", "euclidean"]
            process = subprocess.Popen(search, stdout=subprocess.DEVNULL)
            peak = 0
            while process.poll() is None:
                peak = max(peak, psutil.Process(process.pid).memory_info().rss)
                time.sleep(0.02)
            if process.returncode:
                sys.exit("the search failed")
            seconds = duration(time.perf_counter() - began)
            print(f"| {blocks * 100_000:,} queries | | {seconds} | | {peak / 1e6:.0f} MB |")


if __name__ == "__main__":
    main(points, places, names, streaming)
