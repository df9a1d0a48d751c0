"""Each fact about numba's internals that `core/native` relies on.

After an upgrade of numba, one of these should fail before anything crashes.
"""

import ctypes
import os

import numba
import numpy as np
import pytest
from numba.core import intrinsics, types
from numba.core.registry import cpu_target

from metricspace.core.native import jit, layout, linker, objects
from metricspace.core.native.jit import array_words, call_for_float, call_with_words, compiled

CONTEXT = cpu_target.target_context


@pytest.mark.parametrize("ndim", [1, 3])
def test_the_fields_of_an_array(ndim):
    model = CONTEXT.data_model_manager[types.Array(types.float32, ndim, "C")]
    fields = ("meminfo", "parent", "nitems", "itemsize", "data", "shape", "strides")
    assert model._fields == fields


@pytest.mark.parametrize("layout_name", ["C", "A"])
def test_a_tuple_of_arrays_is_passed_as_the_words_of_each_in_turn(layout_name):
    arrays = np.zeros(2, np.uint8), np.zeros((2, 3))
    kinds = [numba.typeof(each).copy(layout=layout_name) for each in arrays]
    passed = CONTEXT.get_arg_packer([types.Tuple(kinds)]).argument_types
    assert len(passed) == sum(len(array_words(each)) for each in arrays)
    assert {str(each) for each in passed if not each.is_pointer} == {"i64"}


def test_a_record_is_passed_as_one_pointer():
    (passed,) = CONTEXT.get_arg_packer([numba.from_dtype(layout.PROBE)]).argument_types
    assert passed.is_pointer


def test_a_function_takes_places_for_its_result_and_its_error_and_returns_a_status():
    kind = CONTEXT.call_conv.get_function_type(types.float64, (types.int64,))
    assert str(kind.return_type) == "i32"
    assert [each.is_pointer for each in kind.args] == [True, True, False]


@compiled
def corner(table, flags):
    if flags[0]:
        raise ValueError("flagged")
    return table[-1, -1] + table.size


def test_c_can_call_machine_code_by_that_convention():
    table, flags = np.arange(6.0).reshape(2, 3), np.zeros(1, np.uint8)
    words = array_words(table) + array_words(flags)
    kind = ctypes.CFUNCTYPE(ctypes.c_int32, *[ctypes.c_void_p] * (2 + len(words)))
    function = kind(corner.entry(table, flags).address)
    result, error = ctypes.c_double(), ctypes.c_void_p()
    assert function(ctypes.byref(result), ctypes.byref(error), *words) == 0
    assert result.value == 11
    flags[0] = 1
    assert function(ctypes.byref(result), ctypes.byref(error), *words) > 0
    assert error.value


@compiled
def call(address, words, count):
    call_with_words(address, words, count)


@compiled
def copy_last(arrays):
    arrays[0][0] = arrays[-1][-1]


@pytest.mark.parametrize("count", [2, 27])
def test_a_callee_ignores_spare_arguments(count):
    arrays = tuple(np.full(3, float(number)) for number in range(count))
    used = [word for array in arrays for word in array_words(array)]
    words = np.array(used + [-1] * (layout.MAX_WORDS - len(used)))
    call(copy_last.entry(arrays).address, words, len(used))
    assert arrays[0].tolist() == [count - 1, 0, 0]


def test_an_exception_unwinds_a_call_by_address_to_numbas_own_code():
    @numba.njit
    def refuse(value):
        if value < 0:
            raise ArithmeticError("negative")
        return value

    @compiled
    def through(address, value):
        return call_for_float(address, (value,), np.float64)

    address = jit.entry(refuse, 0.0).address
    assert through(address, 2.0) == 2
    with pytest.raises(ArithmeticError, match="negative"):
        through(address, -2.0)


def test_the_hash_reads_the_right_places_in_an_array():
    array = np.zeros((2, 3, 4), np.float32)
    words = (ctypes.c_int64 * 16).from_address(id(array))
    assert words[objects.CLASS] == id(np.ndarray)
    assert words[objects.DTYPE] == id(array.dtype)
    assert words[objects.DIMENSIONS] & 0xFFFF_FFFF == 3
    assert words[objects.FLAGS] & 0xFFFF == array.flags.num & 0xFFFF
    in_dtype = (ctypes.c_int64 * 8).from_address(id(array.dtype))
    assert in_dtype[objects.ITEM_SIZE] == 4


def test_the_linker_offers_the_same_mathematics_as_numba():
    assert set(linker._runtime_symbols()) >= intrinsics.INTR_MATH


def test_importing_numba_later_leaves_its_extensions_and_their_memory_alone(python, tmp_path):
    (tmp_path / "user.py").write_text(
        "import numpy as np\nfrom metricspace.kernels import compiled\n"
        "@compiled\ndef ones(n):\n    return np.ones(n)\n"
    )
    python("import user; user.ones(3)")
    program = """
        import sys, user
        from metricspace.core.native import linker
        early = user.ones(3)
        assert "numba" not in sys.modules
        import numba
        memory = numba.core.runtime._nrt_python
        assert memory.c_helpers == linker.extension("core.runtime._nrt_python").c_helpers
        print(numba.njit(lambda values: values + 1)(early).sum())
        del early
    """
    # This allocator aborts if memory is freed in another way than it was allocated.
    assert python(program, env=os.environ | {"PYTHONMALLOC": "debug"}) == "6.0"
