"""The build hook's process: writes a package's machine code under ``wheel/``."""

import os
import sys
from pathlib import Path

from metricspace.precompile import find_exercises, run_exercises


def main(package: str, scope: str) -> int:
    exercises, status = find_exercises(package), 0
    if scope == "common":
        exercises = [each for each in exercises if each.is_common] or exercises
    every_level = scope == "all" and not os.environ.get("METRICSPACE_PROCESSOR")
    for outcome in run_exercises(exercises, every_level=every_level):
        for name, content in outcome.files.items():
            if name.startswith(f"{package}/"):
                path = Path("wheel", name)
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content)
        unstored = f"cannot store {', '.join(outcome.unstored)}" if outcome.unstored else None
        problem = outcome.failure or outcome.lacks or unstored
        print(".".join(outcome.exercise), problem or f"compiled {outcome.compiled}", flush=True)
        status |= problem is not None
    return status


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
