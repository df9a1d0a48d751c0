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

    @compiled
    def roots_over_partners(values, out):
        some = lanes.load_within(values, 1, lanes.splat(2.0, 16))
        roots = lanes.square_roots(some)
        lanes.store_within(out, 1, lanes.quotients(roots, lanes.exchanged(some, 3)))

    for size in range(2, 20):
        values, out = rng.random(size), np.zeros(21)
        roots_over_partners(values, out[:size])
        some = np.append(values, [2.0] * 16)[1:17]
        expected = (np.sqrt(some) / some[np.arange(16) ^ 3])[: size - 1].tolist()
        assert out.tolist() == [0, *expected] + [0] * (20 - len(expected))

    @compiled
    def byte_products(unsigned, signed, totals):
        factors = lanes.load(unsigned, 0, 256), lanes.load(signed, 0, 256)
        lanes.store(totals, 0, lanes.add_byte_products(lanes.load(totals, 0, 64), *factors))
        return lanes.largest_byte()

    most = byte_products(np.zeros(256, np.uint8), np.zeros(256, np.int8), np.zeros(64, np.int32))
    for _ in range(20):
        unsigned, signed = rng.choice([0, 7, 255], 256), rng.choice([-most, 3, most], 256)
        totals = np.arange(64, dtype=np.int32)
        byte_products(unsigned.astype(np.uint8), signed.astype(np.int8), totals)
        assert (totals == np.arange(64) + (unsigned * signed).reshape(64, 4).sum(axis=1)).all()

    @compiled
    def as_floats(values, out):
        for start in range(0, len(values), 16):
            lanes.store(out[0], start, lanes.load_floats(values, start, 16))
        for place in range(len(values)):
            out[1, place] = lanes.float_at(values, place)

    halves = np.arange(2**16).astype(np.uint16).view(np.float16)
    for values in halves[np.isfinite(halves)], np.arange(-128, 128).astype(np.int8):
        out = np.zeros((2, len(values)))
        as_floats(values.view(np.uint16) if values.dtype == np.float16 else values, out)
        assert (out == values).all()
    print("equal")
"""


@pytest.mark.parametrize("processor", [{}, {"NUMBA_CPU_NAME": "generic"}], ids=["own", "generic"])
def test_lanes_match_numpy(python, processor):
    assert python(PROGRAM, env=os.environ | processor) == "equal"
