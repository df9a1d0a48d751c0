"""No answer depends on what this or any other process compiled before."""

import itertools
import json
import os
import subprocess
import sys

import numpy as np
import pytest

from metricspace.kernels import compiled

HEADER = "import numpy as np\nfrom metricspace.kernels import compiled\n"
COMPILED = """
import logging
compiled_now = []
logger = logging.getLogger("metricspace.compiler")
logger.setLevel(logging.INFO)
logger.addFilter(compiled_now.append)
"""


@pytest.fixture
def empty(tmp_path):
    """The environment of a process that has no stored code."""
    folder = str(tmp_path / "code")
    return os.environ | {"METRICSPACE_CODE_DIR": folder, "PYTHONDONTWRITEBYTECODE": "1"}


def test_metrics_compiled_apart_work_together_in_any_order(python, empty):
    program = """
        import json, sys, scipy.sparse, metricspace as ms
        rows = scipy.sparse.csr_array([[3.0, 0, 4], [0, 1, 0], [1, 1, 1]])
        query = scipy.sparse.csr_array([[1.0, 0, 0]])
        indexes = (ms.Index(rows, name, "full") for name in sys.argv[1:])
        print(json.dumps([index.nearest(query, 3).distances.tolist() for index in indexes]))
    """
    right = {
        "euclidean": [2**0.5, 2**0.5, 20**0.5],
        "cityblock": [2, 2, 6],
        "chebyshev": [1, 1, 4],
    }
    together = [(*order, order[0]) for order in itertools.permutations(right)]
    for names in [*zip(right), *together[::2]]:
        assert json.loads(python(program, *names, env=empty)) == [right[name] for name in names]


def test_closures_compiled_in_forks_keep_their_own_code(python, empty, tmp_path):
    (tmp_path / "scales.py").write_text(
        f"{HEADER}def times(n):\n"
        "    @compiled\n    def inner(x):\n        return x * n\n"
        "    @compiled\n    def outer(x):\n        return inner(x)\n"
        "    return outer\n"
    )
    program = """
        import os
        from scales import times
        times(1.0).entry(0.0)
        for n in (2.0, 3.0):
            if not os.fork():
                times(n).entry(0.0)
                os._exit(0)
            os.wait()
        functions = [times(n) for n in (2.0, 3.0)]
        addresses = [f.entry(0.0).address for f in functions * 2]
        print(len(set(addresses)), addresses[:2] == addresses[2:], [f(1.0) for f in functions])
    """
    assert python(program, env=empty) == "2 True [2.0, 3.0]"


def test_stored_code_follows_every_value_that_it_holds(python, empty, tmp_path):
    bodies = ["settings.A", "B", "settings.TABLE[1]", "settings.PAIR[0]", "settings.default()"]
    (tmp_path / "user.py").write_text(
        f"{HEADER}import settings\nfrom settings import B\n"
        + "".join(f"@compiled\ndef f{i}():\n    return {b}\n" for i, b in enumerate(bodies))
    )
    program = f"{COMPILED}import user\nprint([getattr(user, f'f{{i}}')() for i in range(5)])\n"
    for n, compiles in ((1, True), (2, True), (1, False)):
        (tmp_path / "settings.py").write_text(
            f"{HEADER}A = B = {n}\nTABLE = np.array([0, {n}])\nPAIR = ({n}, 0)\n"
            f"@compiled\ndef default(x={n}):\n    return x\n"
        )
        printed = python(program + "print(bool(compiled_now))", env=empty)
        assert printed == f"{[n] * 5}\n{compiles}"


CALLERS = f"""{HEADER}
import numba
N = 1
@compiled
def inner():
    return N
@compiled
def middle():
    return inner()
@compiled
def first():
    return middle()
@compiled
def second():
    return middle()
@numba.njit
def by_numba():
    return middle()
@numba.njit
def numbas_own():
    return N
@compiled
def third():
    return numbas_own()
@compiled
def two():
    return 2
"""


@pytest.mark.parametrize(
    ("earlier", "change"),
    [("first", "N = 2"), ("first", "inner = user.two"), ("by_numba", "N = 2")],
)
def test_a_first_call_sees_the_present_values_whatever_ran_before(
    python, empty, tmp_path, earlier, change
):
    (tmp_path / "user.py").write_text(CALLERS)
    program = f"import user; user.{earlier}(); user.{change}; print(user.second())"
    assert python(program, env=empty) == "2"
    assert python(f"import user; user.{change}; print(user.second())", env=empty) == "2"


def test_what_numba_compiled_with_earlier_values_is_not_stored(python, empty, tmp_path):
    (tmp_path / "user.py").write_text(CALLERS)
    python("import user; user.numbas_own(); user.N = 2; user.third()", env=empty)
    assert python("import user; user.N = 2; print(user.third())", env=empty) == "2"


def test_values_that_no_name_in_the_source_shows_are_followed(python, empty, tmp_path):
    program = f"""{HEADER}
import numba, lazy, trace

@numba.extending.overload(np.i0)
def _(x):
    return lambda x: trace.N

functions = lambda: np.i0(0), lambda: lazy.N, lambda: getattr(lazy, "N"), lambda: trace.N
print([compiled(function)() for function in functions])
"""
    for n in (1, 2):
        (tmp_path / "trace.py").write_text(f"N = {n}")  # The name of a standard module.
        (tmp_path / "lazy.py").write_text("import trace\n__getattr__ = trace.__getattribute__")
        assert python(program, env=empty) == str([n] * 4)


def test_a_scripts_own_classes_are_its_own_on_every_run(python, empty):
    program = f"""{HEADER}
import collections
Pair = collections.namedtuple("Pair", "a b")
class Refusal(Exception): ...

@compiled
def pair(a):
    if a < 0:
        raise Refusal("negative")
    return Pair(a, a)

try:
    pair(-1)
except Refusal:
    print(type(pair(1)) is Pair)
"""
    assert [python(program, env=empty) for _ in range(2)] == ["True"] * 2


def test_functions_that_read_equal_large_arrays_each_read_their_own():
    def reader(table):
        return compiled(lambda place: table[place])

    first, second = np.ones(200_000), np.ones(200_000)
    assert reader(first)(7) == 1
    first[7] = 0
    assert reader(second)(7) == 1


def test_a_damaged_file_is_compiled_again(python, empty, tmp_path):
    (tmp_path / "user.py").write_text(f"{HEADER}@compiled\ndef f():\n    return 7\n")
    count = "sum(record.args == ('f',) for record in compiled_now)"
    program = f"{COMPILED}import user\nprint(user.f(), {count})"
    assert python(program, env=empty) == "7 1"
    (file,) = (tmp_path / "code").glob("f-*")
    whole = file.read_bytes()
    for damaged in (b"", whole[: len(whole) // 2], whole[:-99] + bytes(99)):
        file.write_bytes(damaged)
        assert python(program, env=empty) == "7 1"
    assert python(program, env=empty) == "7 0"


def test_a_child_forked_while_a_thread_loads_code_and_commits_can_search(python):
    program = """
        import os, signal, threading, time, metricspace as ms
        cache = ms.DistanceCache(path="cache.sqlite")
        metric = ms.Metric(lambda a, b: abs(a - b), name="gap", version=1)
        stop = threading.Event()

        def search(start):
            return ms.Index(range(start, start + 50), metric, cache=cache).nearest(start).ids[0]

        def keep_busy():
            while not stop.is_set():
                search(time.time_ns() % 10**9)

        threading.Thread(target=keep_busy).start()
        codes = []
        for attempt in range(6):
            time.sleep(0.02)
            if not os.fork():
                signal.alarm(200)
                os._exit(int(search(-100 * attempt)))
            codes.append(os.wait()[1])
        stop.set()
        print(codes)
    """
    assert python(program) == str([0] * 6)


def test_disabling_numba_is_explained(empty):
    program = "import metricspace as ms; ms.Index([1, 2], 'euclidean').nearest(1)"
    env = empty | {"NUMBA_DISABLE_JIT": "1"}
    done = subprocess.run([sys.executable, "-c", program], env=env, capture_output=True, text=True)
    assert "cannot run with NUMBA_DISABLE_JIT" in done.stderr.splitlines()[-1]


def test_a_fork_waits_for_an_import_that_a_search_began(python, tmp_path):
    (tmp_path / "slow.py").write_text(
        "import time, __main__\n__main__.importing.set()\ntime.sleep(0.3)\nSCALE = 2\n"
    )
    program = """
        import os, signal, threading, metricspace as ms
        importing = threading.Event()

        def gap(a, b):
            import slow
            return slow.SCALE * abs(a - b)

        def search():
            return int(ms.Index([5, 9], gap, "full").nearest(1).distances[0])

        ms.Index([5, 9], max, "full").nearest(1)
        threading.Thread(target=search).start()
        importing.wait()
        if not os.fork():
            signal.alarm(60)
            os._exit(search())
        print(os.waitstatus_to_exitcode(os.wait()[1]))
    """
    assert python(program) == "8"
