"""How the time of each feature for tables grows, through each interface, on awkward inputs.

Each job runs on 100, 5,000 and 50,000 made-up rows. A row of the output gives its processor time,
the growth over the last tenfold step, and the peak memory of the largest run. The first argument
chooses a topic, and others the jobs whose names hold any of them. It needs Linux.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import gc
import re
import signal
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from harness import duration

import metricspace as ms
from metricspace import learn
from metricspace.cli import run as command_line
from metricspace.match import dedupe, join

SIZES = 100, 5000, 50_000
MOST_SECONDS = 12
ALPHABETS = {
    "Latin": ("bcdfghklmnprstvz", "aeiou"),
    "Cyrillic": ("бвгджзклмнпрстфх", "аеиоуйё"),
    "Chinese": ("".join(map(chr, range(0x4E00, 0x5000))), [""]),
}
LIBRARIES = {"pandas": pd.DataFrame, "polars": pl.from_pandas, "pyarrow": pa.table}
PERSON = ["name", "town", "born", "income"]
FIELDS = ms.get_metric(
    "fields",
    metrics={"name": "jaro_winkler", "town": "levenshtein", "born": "days", "income": "manhattan"},
    weights={"name": 4, "town": 0.2, "born": 0.01, "income": 0.001},
    caps={"name": 1, "town": 5, "born": 100, "income": 1000},
    missing="cap",
)

Job = tuple[str, Callable[[], Any]]


@functools.cache
def _words(script: str) -> np.ndarray:
    rng, (first, second) = np.random.default_rng(0), ALPHABETS[script]
    syllables = rng.choice([a + b for a in first for b in second], (30_000, 4)).tolist()
    return np.array(["".join(each[: 2 + at % 3]) for at, each in enumerate(syllables)], object)


@functools.cache
def people(size: int, seed: int = 1, script: str = "Latin", words: int = 3) -> pd.DataFrame:
    rng, pool = np.random.default_rng(seed), _words(script)

    def skewed(*shape: int) -> np.ndarray:
        return pool[(len(pool) * rng.random(shape) ** 2).astype(int)]

    return pd.DataFrame(
        {
            "name": list(map(" ".join, skewed(size, words))),
            "town": pool[rng.integers(300, size=size)],
            "born": np.datetime64("1940-01-01") + rng.integers(25_000, size=size),
            "income": rng.lognormal(10, 1, size).round(2),
            "block": np.arange(size) // 5,
        }
    )


def mistyped(table: pd.DataFrame) -> pd.DataFrame:
    names = [name[: at % 7] + name[at % 7 + 1 :] for at, name in enumerate(table["name"])]
    return table.assign(name=names).sample(frac=1, random_state=0, ignore_index=True)


def with_nulls(table: pd.DataFrame, seed: int) -> pd.DataFrame:
    return table.mask(np.random.default_rng(seed).random(table.shape) < 0.4)


def widened(table: pd.DataFrame, columns: int) -> pd.DataFrame:
    numbers = np.random.default_rng(0).normal(size=(len(table), columns)).round(3)
    return pd.concat([table, pd.DataFrame(numbers).add_prefix("x")], axis=1)


def matching(size: int) -> Iterator[Job]:
    right, strangers = people(size), people(size, 2)
    left, few = mistyped(right), right.iloc[np.arange(size) % 20].reset_index(drop=True)
    auto, sole = {"max_distance": "auto"}, {"one_to_one": True}

    def joining(name: str, left: Any, right: Any, on: Any = "name", **options: Any) -> Job:
        return f"join: {name}", functools.partial(join, left, right, on, **options)

    def grouping(name: str, table: Any, on: Any = "name", **options: Any) -> Job:
        return f"dedupe: {name}", functools.partial(dedupe, table, on, **options)

    for library, convert in LIBRARIES.items():
        yield joining(f"names, {library}", convert(left), convert(right))
    yield joining("k=10", left, right, k=10)
    yield joining("automatic cutoff", left, right, **auto)
    yield joining("one to one", left, right, **sole)
    yield joining("no matches", strangers, right, **auto)
    yield joining("no matches, one to one", strangers, right, **sole)
    yield joining("20 distinct names", mistyped(few), few)
    yield joining("20 distinct names, one to one", mistyped(few), few, **sole)
    yield joining(
        "numbers far apart, one to one",
        left,
        right.assign(income=-right["income"]),
        "income",
        **sole,
    )
    yield joining("by, blocks of 5", left, right, by="block")
    yield joining("by, 300 blocks", left, right, by="town")
    yield joining("by, blocks of 5, four columns", left, right, PERSON, by="block", **auto)
    yield joining("four columns", left, right, PERSON, **auto)
    yield joining("four columns, no matches", strangers, right, PERSON, **auto)
    yield joining(
        "four columns, 40% null", with_nulls(left, 0), with_nulls(right, 1), PERSON, **auto
    )
    yield joining("dates", left, right, "born")
    yield joining("200 other columns", widened(left, 200), widened(right, 200), max_distance=0.1)
    for script in ("Cyrillic", "Chinese"):
        yield joining(script, mistyped(table := people(size, 1, script)), table)
    yield joining(
        "a tenth as many texts of 200 words",
        mistyped(table := people(size // 10, words=200)),
        table,
    )
    both = pd.concat([right[: size // 2], mistyped(right[: size // 2])], ignore_index=True)
    yield grouping("names", both)
    yield grouping("no duplicates", right)
    yield grouping("four columns", both, PERSON)
    yield grouping("by, blocks of 10", both, by="block")
    yield grouping("20 distinct names", few)
    yield grouping("each name twice", pd.concat([right[: size // 2]] * 2))
    group = [f"Northern Lights Trading Company branch {at}" for at in range(size // 25)]
    yield grouping(
        "a 25th in one group", pd.DataFrame({"name": [*group, *right["name"]]}), max_distance=0.5
    )
    spellings = [
        f"{'acme' if at % 2 else 'ACME'}{' ' * (at % 97 + 1)}ltd{' ' * (at // 97)}"
        for at in range(size // 10)
    ]
    yield grouping("a tenth spell one name", pd.DataFrame({"name": [*spellings, *right["name"]]}))


def _searched(items: Any, metric: Any, queries: Any, k: int = 1, **options: Any) -> Any:
    return ms.Index(items, metric, progress=False).nearest_batch(queries, k, **options).to_frame()


def _one_by_one(index: ms.Index, queries: Any, **options: Any) -> None:
    for query in queries:
        index.nearest(query, **options)


def indexes(size: int) -> Iterator[Job]:
    right = people(size)[PERSON]
    left, strangers = mistyped(right), people(size, 2)[PERSON][: size // 10]
    numbers = widened(right[[]], 3)
    for library, convert in LIBRARIES.items():
        for name, metric in (("fields", FIELDS), ("gower", "gower")):
            yield (
                f"{name}: {library}",
                functools.partial(_searched, convert(right), metric, convert(left)),
            )
        table = convert(numbers)
        yield f"euclidean: {library}", functools.partial(_searched, table, "euclidean", table)
        rows = [convert(numbers[at : at + 1]) for at in range(100)]
        yield (
            f"100 queries of one row: {library}",
            functools.partial(_one_by_one, ms.Index(table, "euclidean"), rows),
        )
    yield (
        "euclidean: NumPy",
        functools.partial(_searched, numbers.to_numpy(), "euclidean", numbers.to_numpy()),
    )
    yield (
        "fields: a tenth as many strangers",
        functools.partial(_searched, right, FIELDS, strangers),
    )
    yield (
        "gower: 40% null, a tenth as queries",
        functools.partial(_searched, with_nulls(right, 0), "gower", with_nulls(strangers, 1)),
    )
    wide = widened(right, 40)
    yield (
        "gower: 44 columns, 100 queries",
        functools.partial(_searched, wide, "gower", wide[:100], 5),
    )
    records = left[:100].to_dict("records")
    yield (
        "gower: 100 queries of one dict",
        functools.partial(_one_by_one, ms.Index(right, "gower"), records),
    )
    yield "tfidf: Series", functools.partial(_searched, right["name"], "tfidf", left["name"])
    index, mask = ms.Index(numbers, "euclidean"), (numbers["x0"] > 0).sample(frac=1, random_state=0)
    yield (
        "100 queries under a shuffled mask",
        functools.partial(_one_by_one, index, numbers.to_numpy()[:100], where=mask),
    )


def estimators(size: int) -> Iterator[Job]:
    table = people(size)
    numbers, labels = widened(table[[]], 6), table["town"]

    def predicted(model: Any, X: Any, y: Any) -> Any:
        return model.fit(X, y).predict(X[: size // 5])

    def classifying(name: str, X: Any, y: Any = labels, **options: Any) -> Job:
        return f"classifier: {name}", functools.partial(
            predicted, learn.KNeighborsClassifier(**options), X, y
        )

    yield classifying("NumPy", numbers.to_numpy(), table["block"].to_numpy() % 7)
    for library, convert in LIBRARIES.items():
        yield classifying(f"{library}, labels of text", convert(numbers))
    yield classifying("gower", table[["born", "income", "block"]], metric="gower")
    yield classifying("tfidf", table["name"], metric="tfidf")
    yield classifying("cosine", numbers, metric="cosine")
    copies = numbers.round().clip(-1, 1).iloc[:, :2]
    yield classifying("9 distinct rows", copies)
    yield (
        "regressor",
        functools.partial(predicted, learn.KNeighborsRegressor(), numbers, table["income"]),
    )
    yield "transformer", functools.partial(learn.KNeighborsTransformer().fit_transform, numbers)
    for name, X in (("", numbers), (": 9 distinct rows", copies)):
        yield f"outliers{name}", functools.partial(learn.LocalOutlierFactor().fit_predict, X)
        yield f"DBSCAN{name}", functools.partial(learn.DBSCAN(0.7).fit_predict, X)
    yield (
        "DBSCAN: tfidf",
        functools.partial(learn.DBSCAN(0.3, metric="tfidf").fit_predict, table["name"]),
    )


def _succeed(arguments: list[str]) -> None:
    if status := command_line(arguments):
        sys.exit(status)


def commands(size: int) -> Iterator[Job]:
    """The process's start is left out. Workbooks have a tenth of the rows."""
    right = people(size)
    left = mistyped(right)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for name, table in (("left", left), ("right", right), ("wide", widened(right, 50))):
            table.to_csv(f"{name}.csv", index=False)
            table.to_parquet(f"{name}.parquet")
        for name, table in (("left", left), ("right", right)):
            table[: size // 10].to_excel(f"{name}.xlsx", index=False)
        for line in (
            "join left.csv right.csv --on name -o out.csv",
            "join left.parquet right.parquet --on name -o out.parquet",
            "join left.xlsx right.xlsx --on name -o out.xlsx",
            "join left.csv wide.csv --on name -o out.csv",
            "join left.parquet wide.parquet --on name -o out.csv",
            "join left.csv right.csv --on name,town,born,income --max-distance auto -o out.jsonl",
            "dedupe right.csv --on name --all -o out.csv",
            "search right.csv --queries left.csv --on name -m tfidf -o out.csv",
            "search right.csv --queries left.csv --on town,born,income -m gower -o out.csv",
            "build right.parquet --on town,born,income -m gower -o right.index",
            "search right.index --queries left.parquet -o out.parquet",
            "classify right.csv --label town --on income -m euclidean --queries left.csv -o a.csv",
        ):
            arguments = [*line.split(), "--quiet"]
            yield f"`{line}`", functools.partial(_succeed, arguments)


def _megabytes(field: str) -> float:
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1000


class _TooSlow(BaseException):
    pass


def _give_up(*_: Any) -> None:
    raise _TooSlow


def measured(work: Callable[[], Any], limit: float) -> tuple[float, float]:
    """Return the processor time, infinite if it passes the limit, and the growth of memory."""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before, began = _megabytes("VmRSS"), time.process_time()
    signal.setitimer(signal.ITIMER_PROF, limit)
    try:
        work()
        seconds = time.process_time() - began
    except (_TooSlow, ms.LimitError):
        seconds = np.inf
    signal.setitimer(signal.ITIMER_PROF, 0)
    return seconds, _megabytes("VmHWM") - before


def main(wanted: list[str]) -> None:
    warnings.filterwarnings("ignore", "The number of unique classes")
    signal.signal(signal.SIGPROF, _give_up)
    print(f"| job | {' | '.join(f'{size:,} rows' for size in SIZES)} | growth | peak memory |")
    print("|---" * (len(SIZES) + 3) + "|")
    for topic in (matching, indexes, estimators, commands):
        if wanted and topic.__name__ not in wanted:
            continue
        times: dict[str, list[float]] = {}
        for size in SIZES:
            for name, work in topic(size):
                if wanted[1:] and not any(word in name for word in wanted[1:]):
                    continue
                earlier = times.setdefault(name, [])
                is_hopeless = bool(earlier) and earlier[-1] > MOST_SECONDS / 6
                if size == SIZES[0]:
                    work()  # Loads the compiled code.
                # While a limit is set, the clock counts only whole ticks.
                limit = MOST_SECONDS if size == SIZES[-1] else 0
                seconds, peak = (np.inf, 0) if is_hopeless else measured(work, limit)
                earlier.append(seconds)
                if size == SIZES[-1]:
                    cells = [duration(each) if each < np.inf else "gave up" for each in earlier]
                    ending = (
                        f"{seconds / earlier[-2]:.0f}× | {peak:.0f} MB"
                        if seconds < np.inf
                        else " | "
                    )
                    print(f"| {name} | {' | '.join(cells)} | {ending} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
