"""Matching records of five fields: an exact search beside DuckDB with blocking rules.

The people are made up from real words and place names. Each query is one of them, altered as in
the FEBRL data: typing errors, and sometimes a value that is missing or replaced.
"""

from __future__ import annotations

import functools
from typing import Any

import duckdb
import harness
import numpy as np
import pandas as pd

import metricspace as ms

SIZE = 100_000
NAMES = ["given", "surname", "street", "town"]
METRIC = ms.get_metric(
    "fields",
    metrics=dict.fromkeys(NAMES, "jaro_winkler") | {"born": "levenshtein"},
    weights={"born": 0.125},
    missing=dict.fromkeys(NAMES, 0.5) | {"born": 4},
)


@functools.cache
def _pools() -> dict[str, np.ndarray]:
    words = [line.split("\t")[0] for line in harness.data_lines("words_en_80k_books.tsv.gz")]
    words = [word for word in words[3000:] if 4 <= len(word) <= 9]
    towns = [line.split("\t")[1].lower() for line in harness.data_lines("cities.tsv.gz")[1:]]
    towns = [town for town in towns if town.isascii()]
    streets = [f"{word} {kind}" for word in words[:5000] for kind in ("road", "street", "lane")]
    pools = [words[5000:10_000], words[10_000:50_000], streets, towns[::20]]
    return {name: np.array(pool, object) for name, pool in zip(NAMES, pools, strict=True)}


def _people(rng: np.random.Generator) -> pd.DataFrame:
    def skewed(pool: np.ndarray) -> np.ndarray:
        weights = 1 / (np.arange(len(pool)) + 30)
        return rng.choice(pool, SIZE, p=weights / weights.sum())

    born = np.datetime64("1930-01-01") + rng.integers(80 * 365, size=SIZE)
    columns = {name: skewed(pool) for name, pool in _pools().items()}
    return pd.DataFrame(columns | {"born": np.char.replace(born.astype(str), "-", "")})


def _altered(people: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    def alter(value: str, other: str, dice: float, at: float) -> str | None:
        place = int(at * len(value))
        if dice < 0.2:
            new = other[0] if dice < 0.14 else ""
            return value[:place] + new + value[place + (dice > 0.05) :]
        return None if dice < 0.22 else other if dice < 0.25 else value

    columns = {
        name: list(map(alter, values, rng.permutation(values), rng.random(SIZE), rng.random(SIZE)))
        for name, values in people.to_dict("list").items()
    }
    return pd.DataFrame(columns)


def _term(name: str) -> str:
    a, b = f"q.{name}", f"p.{name}"
    if name == "born":
        return f"coalesce(least(levenshtein({a}, {b}), 8) / 8, 0.5)"
    return f"coalesce(1 - jaro_winkler_similarity({a}, {b}), 0.5)"


def _blocked(people: pd.DataFrame, queries: pd.DataFrame, rules: list[str]) -> np.ndarray:
    """Return each query's least distance within the blocks, or infinity."""
    connection = duckdb.connect(config={"threads": harness.THREADS})
    for name, table in (("p", people), ("q", queries)):
        connection.from_df(table.assign(id=np.arange(len(table)))).create(name)
    total = " + ".join(map(_term, people.columns))
    blocks = " UNION ALL ".join(
        f"SELECT q.id, {total} AS distance FROM q JOIN p USING ({rule})" for rule in rules
    )
    found = connection.sql(f"SELECT id, min(distance) d FROM ({blocks}) GROUP BY id").fetchnumpy()
    distances = np.full(len(queries), np.inf)
    distances[found["id"]] = found["d"]
    return distances


def _ours(people: pd.DataFrame, queries: pd.DataFrame) -> np.ndarray:
    return ms.Index(people, METRIC, progress=False).nearest_batch(queries).distances


def _never_better(ours: Any, theirs: Any) -> bool:
    print(f"The blocks hold the nearest record of {np.mean(theirs < ours + 1e-9):.1%} of queries.")
    return bool((ours < theirs + 1e-9).all())


def _race(work: str, people: pd.DataFrame, queries: pd.DataFrame, *rules: list[str]) -> None:
    ours = harness.run(lambda: _ours(people, queries))
    for each in rules:
        peer = {
            f"DuckDB, on {' or '.join(each)}": functools.partial(_blocked, people, queries, each)
        }
        harness.race(work, ours, peer, _never_better)


def copies() -> None:
    people = _people(rng := np.random.default_rng(0))
    rules = ["surname", "born"], ["surname, town"]
    _race(f"{SIZE:,} altered copies", people, _altered(people, rng), *rules)


def strangers() -> None:
    rng = np.random.default_rng(0)
    _race("5,000 strangers", _people(rng), _people(rng)[:5000], ["surname", "born"])


if __name__ == "__main__":
    harness.main(copies, strangers)
