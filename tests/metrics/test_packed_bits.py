"""Hashes in the forms that people store, against Python's own count of bits."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import metricspace as ms
from metricspace.testing import assert_exact, expected_neighbors

BITS = ms.get_metric("hamming", packed=True, count=True)


def as_octets(values, bits):
    return np.array([list(value.to_bytes(bits // 8)) for value in values], np.uint8)


FORMS = {
    "hex": lambda values, bits: [f"{value:0{bits // 4}x}" for value in values],
    "capital hex": lambda values, bits: np.array([f"{value:0{bits // 4}X}" for value in values]),
    "hex() of a number": lambda values, bits: list(map(hex, values)),
    "a column of hex": lambda values, bits: pd.DataFrame({"hash": FORMS["hex"](values, bits)}),
    "bytes": lambda values, bits: [value.to_bytes(bits // 8) for value in values],
    "void": lambda values, bits: as_octets(values, bits).view(f"V{bits // 8}").ravel(),
    "uint8": as_octets,
    "int8": lambda values, bits: as_octets(values, bits).view(np.int8),
    "columns of uint8": lambda values, bits: np.asfortranarray(as_octets(values, bits)),
    "lists of bytes": lambda values, bits: as_octets(values, bits).tolist(),
    "uint16": lambda values, bits: as_octets(values, bits).view(">u2").astype(np.uint16),
    "uint64": lambda values, bits: as_octets(values, bits).view(">u8").astype(np.uint64).squeeze(),
    "big-endian uint64": lambda values, bits: as_octets(values, bits).view(">u8"),
    "numbers": lambda values, bits: values,
    "signed numbers": lambda values, bits: [v - (v >> bits - 1 << bits) for v in values],
}
DISTANCES = {
    "hamming": lambda a, b, bits: (a ^ b).bit_count() / bits,
    "jaccard": lambda a, b, bits: (a ^ b).bit_count() / max((a | b).bit_count(), 1),
}


@pytest.mark.parametrize(
    ("items", "query"),
    [
        (["00ff", "0a10"], "0000"),
        ([b"\x00\xff", b"\x0a\x10"], b"\x00\x00"),
        (np.array([[0, 255], [10, 16]], np.uint8), np.zeros(2, np.uint8)),
        (np.array([0x00FF, 0x0A10], np.uint64), 0),
        ([0x00FF, 0x0A10], 0),
        (["0ff", "a10"], "000"),
    ],
)
def test_bits_are_counted_not_characters_or_bytes(items, query):
    found = ms.Index(items, BITS).nearest(query, 2)
    assert (found.ids.tolist(), found.distances.tolist()) == ([1, 0], [3, 8])
    assert BITS(query, items[0]) == 8


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("bits", [64, 192])
@pytest.mark.parametrize("name", DISTANCES)
def test_every_form_is_the_same_number(form, bits, name, tmp_path):
    rng = np.random.default_rng(0)
    values = [0, 2**bits - 1, 255, *(int.from_bytes(rng.bytes(bits // 8)) for _ in range(9))]
    ms.Index(FORMS[form](values, bits), ms.get_metric(name, packed=True)).save(tmp_path / "index")
    index = ms.load(tmp_path / "index")
    assert index.metric.params["bits"] == bits
    for other in {form} if form == "a column of hex" else {form, "hex", "numbers", "uint8"}:
        batch = index.nearest_batch(FORMS[other](values, bits), 4)
        for found, query in zip(batch, values, strict=True):
            row = [(DISTANCES[name](query, value, bits), id) for id, value in enumerate(values)]
            assert_exact(found, expected_neighbors(row, 4), other)
    assert index.nearest(index[5]).ids.tolist() == [5]


def test_the_length_outlives_the_items_that_set_it():
    index = ms.Index([1 << 100, 1 << 99, 3], ms.get_metric("hamming", packed=True))
    index.remove([0, 1])
    assert index.nearest(1 << 127).distances.tolist() == [3 / 128]


def test_bits_gives_room_for_longer_numbers():
    index = ms.Index([1, 2], ms.get_metric("hamming", packed=True, count=True, bits=100))
    assert index.nearest(1 << 99 | 2).distances.tolist() == [1]


@pytest.mark.parametrize(
    ("items", "message"),
    [
        (["00ff", "0a1"], "item 1 .* 12 bits, not 16"),
        (["00ff", "0g10"], "item 1 .* hexadecimal"),
        (["00ff", "0a  "], "item 1 .* hexadecimal"),
        (["00ff", None], "item 1 .* not packed bits"),
        ([b"\x00\xff", b"\x0a"], "item 1 .* 8 bits, not 16"),
        (np.array([b"\x0a\x10", b"\xff\x00"]), "item 1 .* drops trailing zero bytes"),
        ([b""], "item 0 .* no bits"),
        ([1, 2.0], "item 1 .* not packed bits"),
        (np.array([1.0, 2.0]), "item 0 .* not packed bits"),
        ([[0, 1], [0, 256]], "item 1 .* 256, which does not fit in 8 bits"),
        ([[0, 1], [0, 1, 2]], "item 1 .* 3 words"),
        (np.ones((2, 8), bool), "item 0 .* leave out packed=True"),
    ],
)
def test_what_is_not_a_hash_of_the_same_length_is_refused(items, message):
    with pytest.raises(ms.MetricSpaceError, match=message):
        ms.Index(items, BITS)


@pytest.mark.parametrize("query", [1 << 64, -(1 << 63) - 1, "ff", np.zeros(4, np.uint8)])
def test_a_query_of_another_length_is_refused(query):
    with pytest.raises(ms.InvalidValueError, match=r"64 bits|not 64"):
        ms.Index([1, 2], BITS).nearest(query)


@pytest.mark.parametrize("name", ["hamming", "jaccard", "dice"])
@pytest.mark.parametrize("items", [[255, 2576], np.array([255, 2576], np.uint64)])
def test_whole_numbers_are_refused_unless_declared_packed(name, items):
    with pytest.raises(ms.InvalidTypeError, match="packed=True"):
        ms.Index(items, name)


@pytest.mark.parametrize("name", ["hamming", "jaccard", "dice"])
def test_binary_bytes_are_refused_wherever_a_search_starts(name):
    items = [b"ab"] * 200 + [b"\x0a\x10"]
    fields = ms.get_metric("fields", metrics={"hash": name})
    for start in (
        lambda: ms.Index(items, name),
        lambda: ms.Index([], name).add(items),
        lambda: ms.distance_matrix(items, name),
        lambda: ms.Index([{"hash": item} for item in items], fields),
    ):
        with pytest.raises(ms.InvalidTypeError, match=r"item 200 .*packed=True"):
            start()
    with pytest.raises(ms.InvalidTypeError, match="packed=True"):
        ms.get_metric(name)(b"ab", b"a\xff")


def test_a_released_file_of_binary_bytes_still_opens():
    loaded = ms.load(Path(__file__).with_name("format-1") / "binary-bytes.index")
    loaded.update(add=[b"\x00\x00"], remove=[0])
    for index in loaded, pickle.loads(pickle.dumps(loaded)):
        found = index.nearest(b"\x00\x00", 3)
        assert (found.ids.tolist(), found.distances.tolist()) == ([3, 2, 1], [0, 1, 2])


def test_text_and_declared_bytes_are_compared_by_byte():
    items = [b"\x00\xff", b"\x0a\x10"]
    assert ms.Index(["né".encode(), b"n\te"], "hamming").nearest(b"n\t!").distances == [1 / 3]
    assert ms.get_metric("hamming", count=True, packed=False)(*items) == 2


@pytest.mark.parametrize("size", [8, 16])
def test_a_lone_hash_of_any_form_is_read_as_in_a_batch(size):
    rows = np.random.default_rng(size).integers(256, size=(40, size), dtype=np.uint8)
    rows[0, 0] = 200
    index = ms.Index(rows, ms.get_metric("hamming", packed=True, count=True))
    expected = np.unpackbits(rows ^ rows[0], axis=1).sum(axis=1)
    octets = rows[0].tobytes()
    number = int.from_bytes(octets)
    forms = [rows[0], octets, octets.hex(), hex(number), number, number - 2 ** (8 * size)]
    for form in [*forms, np.uint64(number)] if size == 8 else forms:
        found = index.nearest(form, 40)
        assert found.distances.tolist() == expected[found.ids].tolist()
    for form in (rows[0, 1:], octets[1:], octets.hex()[:-2] + " 0", 2 ** (8 * size)):
        with pytest.raises(ms.MetricSpaceError, match="the query"):
            index.nearest(form)
