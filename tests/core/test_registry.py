"""Finding plugins, and what it costs to start."""

import os
import shutil
import textwrap
from pathlib import Path

import pytest

import metricspace as ms

OFFERS = """
    import metricspace as ms

    @ms.hookimpl
    def {hook}(register):
        register(ms.Metric(lambda a, b: abs(a - b), name={name!r}))
"""


def install(folder, package, source):
    (folder / f"{package}.py").write_text(textwrap.dedent(source))
    (info := folder / f"{package}-1.0.dist-info").mkdir()
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package}\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(f"[metricspace]\nsame_entry_name = {package}\n")


def test_a_broken_plugin_warns_once_and_the_rest_load(python, tmp_path):
    install(tmp_path, "a_crashes", "raise ImportError('no such thing')")
    install(tmp_path, "b_misspelt", OFFERS.format(hook="register_metric", name="lost"))
    install(tmp_path, "c_half", OFFERS.format(hook="register_metrics", name="half") + "        1/0")
    install(tmp_path, "d_works", OFFERS.format(hook="register_metrics", name="works"))
    program = """
        import warnings, metricspace as ms
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            names = set(ms.list_metrics()) & set(ms.list_metrics())
        print(sorted(names & {"lost", "half", "works", "euclidean"}))
        for warning in caught:
            print(warning.message)
    """
    names, *warnings = python(program).splitlines()
    assert names == "['euclidean', 'works']"
    assert len(warnings) == 3
    for warning, package in zip(warnings, ("a_crashes", "b_misspelt", "c_half"), strict=True):
        assert package in warning


def test_a_clash_names_both_packages(python, tmp_path):
    for package in ("first", "second"):
        install(tmp_path, package, OFFERS.format(hook="register_metrics", name="mine"))
    program = """
        import metricspace as ms
        ms.get_metric("euclidean")
        try:
            ms.get_metric("mine")
        except ms.PluginError as error:
            print(error)
    """
    assert python(program) == "the metric name 'mine' is claimed by first and second"


def test_unknown_names_and_parameters_get_suggestions():
    with pytest.raises(ms.UnknownNameError, match="did you mean 'levenshtein'"):
        ms.get_metric("Levenstein")
    with pytest.raises(ms.UnknownNameError, match="did you mean 'kdtree'"):
        ms.Index([1], "euclidean", "kd_tree")
    with pytest.raises(ms.InvalidTypeError, match="it takes leaf_size"):
        ms.get_algorithm("kdtree", leaves=3)


def test_a_script_can_register_a_factory():
    def scaled(factor=1):
        return ms.Metric(lambda a, b: factor * abs(a - b))

    ms.register(scaled, name="scaled")
    try:
        metric = ms.get_metric("scaled", factor=3)
        assert (metric.name, metric.params, metric(1, 2)) == ("scaled", {"factor": 3}, 3)
        with pytest.raises(ms.PluginError, match="this program"):
            ms.register(scaled, name="scaled")
        ms.register(ms.Metric(max), name="scaled", replace=True)
        assert ms.get_metric("scaled")(1, 2) == 2
        with pytest.raises(ms.PluginError, match="metricspace-search"):
            ms.register(scaled, name="euclidean", replace=True)
    finally:
        ms.unregister("scaled")
    assert "scaled" not in ms.list_metrics()


def test_listing_imports_neither_numba_nor_any_extra(python):
    program = """
        import sys, metricspace as ms
        assert all(plugin.needs and plugin.summary for plugin in ms.list_plugins())
        print(sorted({"numba", "scipy", "sklearn", "pandas", "matplotlib"} & set(sys.modules)))
    """
    assert python(program) == "[]"


SEARCH = """
    import sys, metricspace as ms

    index = ms.Index([[x, 0.0] for x in range(99)], "euclidean", "kdtree")
    index.nearest([1, 1]), index.nearest_batch([[1, 1]] * 999, 2)
    print("numba" in sys.modules)
"""


def test_a_second_process_does_not_even_import_the_compiler(python):
    python(SEARCH)
    assert python(SEARCH) == "False"


def test_stored_code_is_dropped_when_a_callee_in_another_file_changes(python, tmp_path):
    header = "from metricspace.kernels import compiled\n"
    caller = "from callee import inner\n@compiled\ndef outer():\n    return inner()\n"
    (tmp_path / "caller.py").write_text(header + caller)
    for value in ("1", "22"):
        (tmp_path / "callee.py").write_text(
            f"{header}@compiled\ndef inner():\n    return {value}\n"
        )
        assert python("from caller import outer; print(outer())") == value


def test_an_install_with_nowhere_to_write_works(python, tmp_path):
    package = Path(ms.__file__).parent
    shutil.copytree(package, tmp_path / "metricspace", ignore=shutil.ignore_patterns("__pycache__"))
    # Files in place of the cache folders stop even root.
    for marker in (tmp_path / "metricspace").rglob("__init__.py"):
        (marker.parent / "__pycache__").touch()
    (blocked := tmp_path / "blocked").touch()
    env = os.environ | dict.fromkeys(
        ["HOME", "XDG_CACHE_HOME", "METRICSPACE_CODE_DIR"], str(blocked)
    )
    program = "import metricspace as ms; print(ms.Index([1, 5], max).nearest(0).ids, ms.__file__)"
    assert python(program, env=env) == f"[0] {tmp_path / 'metricspace' / '__init__.py'}"
