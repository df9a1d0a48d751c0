"""Installs the plugin with pip, offline, into an environment that has everything else."""

import json
import site
import subprocess
import sysconfig
import venv
from pathlib import Path

PLUGIN = Path(__file__).parents[1]

WHERE_IT_SHOWS = """
import json
import metricspace as ms
from metricspace.bench import compare

metric = ms.Metric(lambda a, b: abs(a - b), geometry="metric")
comparison = compare(range(50), [7.2], metric)
assert comparison.ok
print(json.dumps({
    "by name": "laesa" in ms.list_algorithms(),
    "in auto": "  laesa: about" in ms.Index(range(50), metric).explain(),
    "in comparisons": "laesa" in comparison,
    "as a package": "metricspace-laesa" in [plugin.package for plugin in ms.list_plugins()],
}))
"""


def environment_without_the_plugin(folder):
    venv.create(folder, symlinks=True)
    paths = sysconfig.get_paths("venv", {"base": folder, "platbase": folder})
    entries = {each.name: each for path in site.getsitepackages() for each in Path(path).glob("*")}
    for name, entry in entries.items():
        if "laesa" not in name:
            Path(paths["purelib"], name).symlink_to(entry)
    return Path(paths["scripts"], "python")


def test_installing_it_is_what_makes_it_show_up(tmp_path):
    python = environment_without_the_plugin(tmp_path / "environment")

    def run(*arguments):
        done = subprocess.run([python, *arguments], cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    before = json.loads(run("-I", "-c", WHERE_IT_SHOWS))
    run("-m", "pip", "install", "--no-index", "--no-deps", "--no-build-isolation", PLUGIN)
    after = json.loads(run("-I", "-c", WHERE_IT_SHOWS))
    assert before == dict.fromkeys(after, False)
    assert after == dict.fromkeys(before, True)
