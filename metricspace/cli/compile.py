"""``metricspace compile``."""

from __future__ import annotations

import click

import metricspace as ms
from metricspace.cli.terminal import counted, printable, say


@click.command()
@click.option(
    "--this-processor",
    is_flag=True,
    help="Leave out the other levels of x86-64, which an image may be run on.",
)
@click.option("--common", is_flag=True, help="Compile only the most used paths.")
def compile(this_processor: bool, common: bool) -> None:
    """Compile now all that would be compiled on first use, for metricspace and its plugins.

    The code is kept beside the source, or in METRICSPACE_CODE_DIR if that is set.

    \b
    Example:
      metricspace compile
    """
    from metricspace.precompile import find_exercises, run_exercises

    exercises = [each for each in find_exercises() if each.is_common or not common]
    compiled, failed = 0, 0
    for outcome in run_exercises(exercises, every_level=not this_processor):
        name = ".".join(outcome.exercise).replace(".exercises.", ": ")
        if outcome.unstored:
            raise ms.StorageError(
                f"the code of {outcome.unstored[0]} cannot be kept; "
                "set METRICSPACE_CODE_DIR to a folder that can be written"
            )
        if outcome.failure:
            say(f"{name} failed: {outcome.failure.splitlines()[-1]}")
        else:
            note = f"skipped: {outcome.lacks}" if outcome.lacks else "ready"
            click.echo(printable(f"{name} {note}"))
        compiled, failed = compiled + outcome.compiled, failed + bool(outcome.failure)
    click.echo(f"Compiled {counted(compiled, 'function')}.")
    click.get_current_context().exit(1 if failed else 0)
