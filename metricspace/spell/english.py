"""The embedded English data."""

from __future__ import annotations

import gzip
from importlib import resources


def english_words() -> dict[str, int]:
    """Return 80,000 lower-case English words with their counts in books, commonest first."""
    packed = (resources.files("metricspace") / "data" / "words_en_80k_books.tsv.gz").read_bytes()
    fields = gzip.decompress(packed).decode().split()
    return dict(zip(fields[::2], map(int, fields[1::2]), strict=True))
