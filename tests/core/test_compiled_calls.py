"""A `compiled` function, called from Python, behaves as numba's own would."""

import math
from typing import NamedTuple

import numba
import numpy as np
import pytest

from metricspace.kernels import compiled, seconds_compiling


class Span(NamedTuple):
    values: np.ndarray
    scale: float


@compiled
def total(values):
    result = 0.0
    for value in values.flat:
        result += value
    return result


@compiled
def same(value):
    return value


@compiled
def scaled(span, shift=0.0):
    return Span(span.values * span.scale + shift, 1.0)


def test_each_dtype_and_layout_gets_its_own_code():
    grid = np.arange(12.0).reshape(3, 4)
    arrays = [grid, grid.astype(np.int8), grid.T, grid[:, ::2], grid[0], np.frombuffer(bytes(16))]
    for array in arrays * 2:
        assert total(array) == array.sum()


def test_each_layout_of_a_record_gets_its_own_stored_code(python, tmp_path):
    (tmp_path / "user.py").write_text(
        "from metricspace.kernels import compiled\n"
        "@compiled\ndef last(records):\n    return records[-1].b\n"
    )
    program = """
        import sys, numpy as np, user
        plain = {"names": ["a", "b"], "formats": ["i4", "i4"], "offsets": [0, 4], "itemsize": 8}
        changes = [{}, {"offsets": [4, 0]}, {"itemsize": 16}, {"formats": ["i4", "f4"]}]
        found = [user.last(np.array([(1, 2), (3, 4)], plain | each)) for each in changes]
        print(found, "numba" in sys.modules)
    """
    python(program)
    assert python(program) == "[4, 4, 4, 4.0] False"


def test_an_array_in_the_other_byte_order_is_refused_not_misread():
    values = np.arange(4.0)
    assert total(values) == 6
    with pytest.raises(numba.TypingError):
        total(values.astype(values.dtype.newbyteorder()))


def test_a_read_only_array_is_not_written_by_code_for_a_writable_one():
    @compiled
    def clear(values):
        values[0] = 0

    values = np.ones(2)
    clear(values)
    values.flags.writeable = False
    with pytest.raises(numba.TypingError):
        clear(values)


def test_scalars_and_tuples_keep_their_types():
    for value in [1, 1.5, True, None, "é", (1, 2.5), (2.5, 1), ((1,), 2), (1, (2,))] * 2:
        assert repr(same(value)) == repr(value)
    assert same(np.uint64(2**63)) == 2**63
    with pytest.raises(OverflowError):
        same(2**63)


def test_a_dtype_is_an_argument():
    @compiled
    def width(dtype):
        return np.empty(1, dtype).itemsize

    assert [width(each) for each in (np.int8, np.int32, np.dtype("i2"))] == [1, 4, 2]


def test_named_tuples_defaults_and_keywords():
    span = Span(np.arange(3.0), 2.0)
    assert type(scaled(span)) is Span
    assert scaled(span).values.tolist() == [0, 2, 4]
    assert scaled(shift=1.0, span=span).values.tolist() == [1, 3, 5]
    with pytest.raises(TypeError, match="span"):
        scaled()


def test_an_exception_keeps_its_class_and_its_values():
    @compiled
    def refuse(value):
        if value:
            raise ValueError("too large", value)
        raise KeyError("nothing")

    for value, kind, arguments in ((0, KeyError, ("nothing",)), (7, ValueError, ("too large", 7))):
        with pytest.raises(kind) as raised:
            refuse(value)
        assert raised.value.args == arguments


def test_arguments_and_functions_that_only_numba_can_handle():
    @compiled
    def count(*values):
        return len(values)

    @compiled
    def upto(stop):
        yield stop - 1
        yield stop

    assert same(numba.typed.List([1, 2]))[1] == 2
    assert count(1, 2, 3) == 3
    assert list(upto(2)) == [1, 2]


@numba.njit
def by_numba(value):
    return same(value) + math.sin(value)


def test_it_calls_and_is_called_by_numbas_own_functions():
    @compiled
    def outer(value):
        return 2 * by_numba(value)

    assert outer(1.0) == 2 * by_numba(1.0) == 2 * (1 + math.sin(1))


@compiled
def is_even(number):
    if number == 0:
        return True
    return is_odd(number - 1)


@compiled
def is_odd(number):
    if number == 0:
        return False
    return is_even(number - 1)


def test_functions_may_call_each_other_in_a_circle():
    assert [is_even(10), is_odd(10), is_odd(7)] == [True, False, True]


def test_numbas_options_and_printing_work(python, tmp_path):
    (tmp_path / "user.py").write_text(
        "import numba\nfrom metricspace.kernels import compiled\n"
        "@compiled(parallel=True, locals={'total': numba.int64})\n"
        "def triangle(n):\n    total = 0\n"
        "    for i in numba.prange(n):\n        total += i\n"
        "    print('sum', total)\n"
    )
    assert python("import user; user.triangle(5)") == "sum 10"


def test_compiling_is_timed_and_later_calls_are_not():
    @compiled
    def one():
        return 1

    before = seconds_compiling()
    one()
    after = seconds_compiling()
    one()
    assert before < after == seconds_compiling()


def test_a_scripts_functions_travel_to_a_process_that_lacks_them(python):
    sender = """
        import pathlib, pickle
        from metricspace.kernels import compiled, low_bits

        @compiled
        def factorial(n):
            if n == 0:
                return 1
            return n * factorial(n - 1)

        pathlib.Path("sent").write_bytes(pickle.dumps((factorial, compiled(lambda: 7), low_bits)))
    """
    receiver = """
        import pathlib, pickle
        from metricspace.kernels import low_bits
        factorial, seven, imported = pickle.loads(pathlib.Path("sent").read_bytes())
        print(factorial(4), seven(), imported is low_bits)
    """
    python(sender)
    assert python(receiver) == "24 7 True"
