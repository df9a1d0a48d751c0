"""The figures in Gordon Lesti, "Fast Nearest Neighbour Classification" (TU Berlin, 2016)."""

from __future__ import annotations

SIZES = tuple(range(100, 2001, 100))

FULL, ORCHARD, MARKED, ANNULUS, AESA = ALGORITHMS = (
    "Full Search",
    "Orchard",
    "Orchard, mark bits",
    "Annulus",
    "AESA",
)

# Table 6: the mean and the standard deviation of the calls for a query, at each of the sizes.
_MEANS = {
    FULL: SIZES,
    ORCHARD: (29, 39, 46, 53, 57, 63, 68, 73, 78, 79, 84, 86, 89, 90, 97, 100, 102, 104, 109, 113),
    MARKED: (20, 26, 30, 35, 40, 42, 44, 46, 50, 51, 56, 56, 59, 60, 63, 66, 67, 69, 71, 73),
    ANNULUS: (
        *(46, 82, 117, 160, 189, 228, 263, 303, 341, 367),
        *(409, 442, 466, 510, 541, 573, 624, 660, 664, 740),
    ),
    AESA: (4,) * len(SIZES),
}
_DEVIATIONS = {
    FULL: (0,) * len(SIZES),
    ORCHARD: (13, 17, 21, 25, 27, 29, 32, 33, 36, 37, 38, 40, 43, 43, 47, 46, 48, 49, 52, 52),
    MARKED: (8, 11, 13, 15, 17, 19, 19, 21, 22, 23, 24, 26, 27, 27, 27, 29, 29, 31, 32, 33),
    ANNULUS: (
        *(23, 46, 69, 94, 119, 144, 162, 190, 213, 232),
        *(264, 277, 301, 339, 350, 374, 401, 429, 442, 487),
    ),
    AESA: (1,) * len(SIZES),
}


def build_calls(algorithm: str, size: int) -> int:
    """Return the calls for preprocessing, from Table 5."""
    return {FULL: 0, ANNULUS: size}.get(algorithm, size * (size - 1) // 2)


def query_calls(algorithm: str, size: int) -> tuple[int, int]:
    """Return the mean and the deviation of the calls for a query, from Table 6."""
    row = SIZES.index(size)
    return _MEANS[algorithm][row], _DEVIATIONS[algorithm][row]
