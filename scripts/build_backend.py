"""Hatchling, but a wheel's build also gets the libraries that compiling needs.

Hatchling's own setting for this would make an editable install fetch them twice for nothing.
"""

import os
import tomllib
from pathlib import Path
from typing import Any

from hatchling import build
from hatchling.build import *  # noqa: F403

_EXERCISED_EXTRAS = ("hunspell", "learn", "pandas", "sparse")


def get_requires_for_build_wheel(config_settings: dict[str, Any] | None = None) -> list[str]:
    project = tomllib.loads(Path("pyproject.toml").read_text("utf-8"))["project"]
    scope = os.environ.get("METRICSPACE_PRECOMPILE")
    needed = [] if scope == "none" else project["dependencies"]
    for extra in _EXERCISED_EXTRAS if scope == "all" else ():
        needed += project["optional-dependencies"][extra]
    return [*build.get_requires_for_build_wheel(config_settings), *needed]
