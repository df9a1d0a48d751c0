"""The Hatch build hook that puts machine code in a wheel.

Hatch loads this file by its path, perhaps where nothing else is installed, so it imports no part
of `metricspace` and compiles in another process.

``METRICSPACE_PRECOMPILE`` says how much:

``common``, the default
    The common exercises, or all of a package that marks none, for this processor. If that fails,
    the wheel is built with what there is.
``all``
    Every exercise, for every level unless ``METRICSPACE_PROCESSOR`` names one. It must succeed.
``none``
    Nothing.
"""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

_SCOPES = ("common", "all", "none")


class PrecompileHook(BuildHookInterface[Any]):
    """Runs the exercises of the wheel's packages, and adds the code of their own functions."""

    _scratch: tempfile.TemporaryDirectory[str] | None = None

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        scope = os.environ.get("METRICSPACE_PRECOMPILE") or "common"
        if scope not in _SCOPES:
            raise ValueError(f"METRICSPACE_PRECOMPILE must be one of {_SCOPES}, not {scope!r}")
        if version == "editable" or scope == "none":
            return
        self._scratch = tempfile.TemporaryDirectory()
        scratch = Path(self._scratch.name)
        self._declare_entry_points(scratch)
        for package in (Path(self.root, each) for each in self.build_config.packages):
            paths = [scratch, package.parent, *filter(None, [os.environ.get("PYTHONPATH")])]
            status = subprocess.call(
                [sys.executable, "-m", "metricspace.precompile", package.name, scope],
                cwd=scratch,
                env=os.environ
                | {"PYTHONPATH": os.pathsep.join(map(str, paths)), "XDG_CACHE_HOME": str(scratch)},
            )
            if status and scope == "all":
                raise RuntimeError(f"{package.name} could not be compiled; the cause is above")
            if status:
                self.app.display_warning(f"Some of {package.name} will compile when first used.")
            if (code := scratch / "wheel" / package.name).is_dir():
                build_data["force_include"][str(code)] = package.name
                build_data |= {"pure_python": False, "infer_tag": True}

    def _declare_entry_points(self, folder: Path) -> None:
        """Let the registry find the project's plugins, though it is not installed."""
        name, version = self.metadata.core.name, self.metadata.version
        points = self.metadata.core.entry_points.get("metricspace", {})
        record = folder / f"{name.replace('-', '_')}-{version}.dist-info"
        record.mkdir()
        (record / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}")
        lines = ["[metricspace]", *(f"{key} = {value}" for key, value in points.items())]
        (record / "entry_points.txt").write_text("\n".join(lines), "utf-8")

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        if self._scratch is not None:
            self._scratch.cleanup()
