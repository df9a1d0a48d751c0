"""The string kernels against independent implementations."""

import itertools
import math

import Levenshtein
import numpy as np
import pytest
from rapidfuzz import distance as rapidfuzz
from string_samples import ALPHABETS, CHINESE, family

import metricspace as ms

REFERENCES = {
    "levenshtein": Levenshtein.distance,
    "indel": rapidfuzz.Indel.distance,
    "osa": rapidfuzz.OSA.distance,
    "damerau_levenshtein": rapidfuzz.DamerauLevenshtein.distance,
    "normalized_levenshtein": rapidfuzz.Levenshtein.normalized_distance,
    "normalized_indel": rapidfuzz.Indel.normalized_distance,
    "jaro_winkler": rapidfuzz.JaroWinkler.distance,
    "weighted_levenshtein": Levenshtein.distance,
}


def assert_matches(metric, reference, strings):
    """Check every pair with no limit, with its own distance as the limit, and just below it."""
    index = ms.Index(strings, metric, "full")
    for query in strings:
        found = index.within(query, math.inf)
        expected = [reference(query, item) for item in found.items]
        np.testing.assert_allclose(found.distances, expected, rtol=0, atol=1e-12)
        assert len(found) == len(strings)
        radii = np.unique([found.distances, np.nextafter(found.distances, 0)])
        for radius, near in zip(
            radii, index.within_batch([query] * len(radii), radii), strict=True
        ):
            kept = found.distances <= radius
            assert near.ids.tolist() == found.ids[kept].tolist()
            assert near.distances.tolist() == found.distances[kept].tolist()


@pytest.mark.parametrize("name", REFERENCES)
def test_every_short_string(name):
    strings = ["".join(s) for n in range(5) for s in itertools.product("abc", repeat=n)]
    assert_matches(name, REFERENCES[name], strings)


@pytest.mark.parametrize("name", REFERENCES)
def test_any_unicode_across_word_boundaries(name):
    rng = np.random.default_rng(1)
    for letters, length in itertools.product((*ALPHABETS, CHINESE), (9, 30, 64, 128, 200)):
        assert_matches(name, REFERENCES[name], family(rng, letters, length, 10))


@pytest.mark.parametrize("name", REFERENCES)
def test_thousands_of_characters(name):
    assert_matches(name, REFERENCES[name], family(np.random.default_rng(2), "ACGé中", 2100, 5))


@pytest.mark.parametrize("name", REFERENCES)
def test_lower_bounds_hold(name):
    rng, metric = np.random.default_rng(3), ms.get_metric(name)
    strings = [*family(rng, "abcd中", 8, 14), *family(rng, "abcd中", 64, 8)]
    kernel = metric.kernel(strings)
    rows = kernel.pack(strings)
    rows.values.flags.writeable = kernel.constants.flags.writeable = False
    bounds = {}
    for i, j in itertools.product(range(len(strings)), repeat=2):
        bounds[i, j] = kernel.lower_bound(rows[i], rows[j], kernel.focus(rows[i], kernel.constants))
        assert bounds[i, j] <= metric(strings[i], strings[j])
    assert np.mean([bound > 0 for bound in bounds.values()]) > 0.8
