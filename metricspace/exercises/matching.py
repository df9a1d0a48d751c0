"""Joins and duplicates, under each kind of metric that ``"auto"`` chooses."""

import numpy as np

from metricspace.exercises._samples import COUNT, strings
from metricspace.match import find_groups, find_matches


def joins_and_duplicates() -> None:
    rng = np.random.default_rng(0)
    table = {
        "name": strings(20),
        "town": strings(6),
        "size": rng.random(COUNT),
        "year": rng.integers(1900, 2000, COUNT),
        "lat": rng.uniform(-60, 60, COUNT),
        "lon": rng.uniform(-60, 60, COUNT),
    }
    for on in (["name"], ["name", "town"], ["size"], ["year"], ["lat", "lon"], list(table)):
        find_matches(table, table, on, max_distance="auto", one_to_one=True)
        find_groups(table, on)
