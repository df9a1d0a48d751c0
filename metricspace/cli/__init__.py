"""The ``metricspace`` command: the list of subcommands, and how each of them ends."""

from __future__ import annotations

import importlib
import os
import sys
import warnings
from typing import NoReturn

import click

from metricspace import MetricSpaceError
from metricspace.cli.terminal import say

# Each is a click command in the module of the same name.
COMMANDS = (
    "search",
    "build",
    "dedupe",
    "classify",
    "compare",
    "check",
    "plugins",
    "spell",
    "demo",
    "paper",
)

MISTAKE = 2
INTERRUPTED = 130  # What a shell reports for SIGINT and SIGPIPE.
PIPE_CLOSED = 141


class _Commands(click.Group):
    """A group that imports a subcommand only when it is wanted."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        return getattr(importlib.import_module(f"{__name__}.{cmd_name}"), cmd_name)


@click.group(
    cls=_Commands,
    invoke_without_command=True,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="metricspace-search")
@click.pass_context
def commands(ctx: click.Context) -> None:
    """Exact nearest-neighbor search over any item under any distance.

    \b
    Examples:
      metricspace search names.txt "Jon Smyth" --metric levenshtein -k 3
      metricspace search shops.csv 51.5,-0.12 --metric great_circle --columns lat,lon
      metricspace dedupe customers.csv --columns name --metric levenshtein --radius 2
    """
    if ctx.invoked_subcommand is None:
        click.echo(ctx.get_help())


def main() -> NoReturn:
    """Run the command line and exit."""
    warnings.showwarning = lambda message, *_, **__: say(f"warning: {message}")
    try:
        status = _run(sys.argv[1:])
        sys.stdout.flush()
    except (KeyboardInterrupt, click.Abort):
        status = INTERRUPTED
    except BrokenPipeError:
        status = PIPE_CLOSED
    except (click.ClickException, MetricSpaceError, OSError, MemoryError) as error:
        say(f"error: {_cause(error)}")
        status = MISTAKE
    # Python flushes once more as it exits, and complains if the pipe or the disk has failed.
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    sys.exit(status)


def _run(arguments: list[str]) -> int:
    # Not commands.main(), which prints usage with each error and "Aborted!" after Ctrl-C.
    try:
        with commands.make_context("metricspace", arguments) as ctx:
            commands.invoke(ctx)
    except click.exceptions.Exit as stop:
        return stop.exit_code
    return 0


def _cause(error: Exception) -> str:
    if isinstance(error, click.ClickException):
        return " ".join(error.format_message().split())
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return str(error) or "out of memory"
