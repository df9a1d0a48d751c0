"""The command line, whose arrays come from Arrow and from mapped files, and so may be read-only."""

import contextlib
import io
from pathlib import Path

import numpy as np

from metricspace.cli import run
from metricspace.exercises._samples import vectors


def _run(command: str) -> None:
    with contextlib.redirect_stderr(io.StringIO()) as errors:
        status = run([*command.split(), "-q", "-o", "results.csv"])
    if status:
        raise RuntimeError(f"metricspace {command}: {errors.getvalue()}")


def common_small_table() -> None:
    Path("shops.csv").write_text("name,lat,lon\nBakery,51.5,-0.1\nCafe,48.9,2.4\n")
    for options in (
        "-m great_circle",
        "-m euclidean --columns lat,lon",
        "-m levenshtein --columns name",
    ):
        _run(f"search shops.csv 50,1 {options}")
        _run(f"search shops.csv --queries shops.csv {options}")


def vectors_in_files() -> None:
    import pyarrow as pa
    import pyarrow.parquet

    for dtype in (np.float32, np.float64):
        rows = vectors(32, dtype)
        np.save("rows.npy", rows)
        pyarrow.parquet.write_table(pa.table({"row": list(rows)}), "rows.parquet")
        for name in ("rows.npy", "rows.parquet"):
            for metric in ("euclidean", "cosine", "inner_product"):
                _run(f"search {name} --queries {name} -m {metric}")
