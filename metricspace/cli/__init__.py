"""The ``metricspace`` command: the list of subcommands, and how each of them ends."""

from __future__ import annotations

import gc
import importlib
import logging
import os
import signal
import sys
import warnings
from typing import NoReturn

import click

import metricspace as ms  # Loads nothing until it is used, by when Ctrl-C is handled.
from metricspace.cli.terminal import say

# Each is a click command in the module of the same name.
COMMANDS = (
    "search",
    "build",
    "join",
    "dedupe",
    "classify",
    "compare",
    "check",
    "plugins",
    "compile",
    "spell",
    "demo",
    "paper",
)

MISTAKE = 2
INTERRUPTED = 130  # What a shell reports for SIGINT and SIGPIPE.
PIPE_CLOSED = 141

# Rows and results make millions of objects and no cycles.
_OBJECTS_BETWEEN_COLLECTIONS = 200_000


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
      metricspace join orders.csv customers.csv --on name -o matched.xlsx
      metricspace dedupe customers.csv --on name,city
    """
    if ctx.invoked_subcommand is None:
        click.echo(ctx.get_help())


def main() -> NoReturn:
    """Run the command line and exit."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    sys.stderr = sys.stderr or open(os.devnull, "w")  # noqa: SIM115
    if sys.stdout is None:
        say("error: standard output is closed")
        sys.exit(MISTAKE)
    warnings.showwarning = lambda message, *_, **__: say(f"warning: {message}")
    if sys.stderr.isatty():
        _announce_compiling()
    interrupts = []

    def interrupt(number: int, frame: object) -> None:
        interrupts.append(number)
        raise KeyboardInterrupt

    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, interrupt)
    try:
        status = run(sys.argv[1:])
    except Exception:
        # An extension module that is interrupted as it loads reports that as an ImportError.
        if not interrupts:
            raise
        status = INTERRUPTED
    # Python flushes once more as it exits, and complains if the pipe or the disk has failed.
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    gc.freeze()  # Spares the last collection, which would visit everything that numba loaded.
    sys.exit(status)


class _CompilingNotice(logging.Handler):
    """Says once why a first run is slow."""

    def emit(self, record: logging.LogRecord) -> None:
        self.setLevel(logging.CRITICAL)
        say("compiling for this processor; later runs will start at once")


def _announce_compiling() -> None:
    logger = logging.getLogger("metricspace.compiler")
    logger.setLevel(logging.INFO)
    logger.addHandler(_CompilingNotice())


def run(arguments: list[str]) -> int:
    """Run one command and return its exit status."""
    # Not commands.main(), which prints usage with each error and "Aborted!" after Ctrl-C.
    try:
        with commands.make_context("metricspace", arguments) as ctx:
            commands.invoke(ctx)
        sys.stdout.flush()
    except click.exceptions.Exit as stop:
        return stop.exit_code
    except (KeyboardInterrupt, click.Abort):
        return INTERRUPTED
    except BrokenPipeError:
        return PIPE_CLOSED
    except (click.ClickException, ms.MetricSpaceError, OSError, MemoryError) as error:
        say(f"error: {_cause(error)}")
        return MISTAKE
    return 0


def _cause(error: Exception) -> str:
    if isinstance(error, click.ClickException):
        return " ".join(error.format_message().split())
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return str(error) or "out of memory"
