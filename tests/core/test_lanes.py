"""Lanes compute what NumPy does, on this processor and on one with no wide vectors."""

import os

import pytest

PROGRAM = """
    import numpy as np
    from metricspace import lanes
    from metricspace.kernels import compiled

    @compiled(inline=True)
    def first(values, count):
        return lanes.load(values, 0, count)

    @compiled
    def complement(values, out):
        lanes.store(out, 0, ~first(values, 16))

    @compiled
    def keep_above(values, limit, out):
        some = first(values, 16)
        kept = lanes.store_where(out, 1, some, some > limit)
        return kept, lanes.bits(some > limit), lanes.least(some), lanes.total(some + some)

    values, out = np.arange(16, dtype=np.uint64), np.zeros(16, np.uint64)
    complement(values, out)  # The first use of lanes is inside a callee.
    assert (out == ~values).all()

    rng = np.random.default_rng(0)
    for dtype in (np.int16, np.int32, np.float32, np.float64):
        for _ in range(200):
            values, limit = rng.integers(-9, 9, 16).astype(dtype), int(rng.integers(-10, 10))
            out, above = np.zeros(17, dtype), values > limit
            kept, *summaries = keep_above(values, limit, out)
            assert out[1 : 1 + kept].tolist() == values[above].tolist()
            assert summaries == [above @ 2 ** np.arange(16), values.min(), 2 * values.sum()]
    print("equal")
"""


@pytest.mark.parametrize("processor", [{}, {"NUMBA_CPU_NAME": "generic"}], ids=["own", "generic"])
def test_lanes_match_numpy(python, processor):
    assert python(PROGRAM, env=os.environ | processor) == "equal"
