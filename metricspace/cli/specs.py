"""``--metric`` and ``--algorithm``: a name with parameters, or the user's own function."""

from __future__ import annotations

import ast
import contextlib
import importlib
import os
import re
import sys
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import click

import metricspace as ms

_FUNCTION = re.compile(r"(?P<module>[\w.]+|.+\.py):(?P<function>[\w.]+)")
_NAMED = re.compile(r"(?P<name>[\w.-]+)(?:\((?P<called>.*)\)|[:, ](?P<listed>.*))?", re.DOTALL)


def parse_metric(text: str, geometry: str | None = None) -> ms.Metric:
    """Return the metric that ``name``, ``name:p=3``, ``name(p=3)`` or ``module:function`` means."""
    if match := _FUNCTION.fullmatch(text):
        click.get_current_context().with_resource(_blaming(text))
        function = _import(match["module"], match["function"])
        if not isinstance(function, ms.Metric):
            return ms.Metric(function, geometry=geometry or "none")
        metric = function
    else:
        metric = _configured(text, "metric", ms.get_metric)
    if geometry not in (None, metric.geometry):
        raise click.UsageError(f"--geometry is for a function; {text} declares its own")
    return metric


def parse_algorithm(text: str) -> Any:
    """Return the algorithm that ``name``, ``name:pivots=16`` or ``name(pivots=16)`` means."""
    return text if text == "auto" else _configured(text, "algorithm", ms.get_algorithm)


def _configured(text: str, kind: str, get: Callable[..., Any]) -> Any:
    try:
        match = _NAMED.fullmatch(text.strip())
        if match is None:
            raise SyntaxError
        call = ast.parse(f"f({match['called'] or match['listed'] or ''})", mode="eval").body
        parameters = _parameters(call, kind, match["name"])
    except (SyntaxError, ValueError, TypeError) as error:
        if isinstance(error, ms.MetricSpaceError):
            raise
        raise click.UsageError(
            f"cannot read --{kind} {text!r}; write NAME, or NAME:PARAMETER=VALUE,PARAMETER=VALUE"
        ) from None
    try:
        return get(match["name"], **parameters)
    except (TypeError, ValueError) as error:
        raise click.UsageError(f"--{kind}: {error}") from None


def _parameters(call: ast.expr, kind: str, name: str) -> dict[str, Any]:
    if not isinstance(call, ast.Call) or not all(keyword.arg for keyword in call.keywords):
        raise SyntaxError
    given = {str(keyword.arg): keyword.value for keyword in call.keywords}
    for plugin in ms.list_plugins():
        if (plugin.kind, plugin.name) == (kind, name):
            unnamed = dict(zip(list(plugin.parameters)[: len(call.args)], call.args, strict=True))
            given = dict(**unnamed, **given)
    return {parameter: _value(node) for parameter, node in given.items()}


def _value(node: ast.expr | None) -> Any:
    """Read a Python literal in which a bare word is text and ``name(...)`` is a metric."""
    match node:
        case ast.Name(word):
            return {"inf": float("inf"), "true": True, "false": False}.get(word, word)
        case ast.Call(func=ast.Name(name)):
            return ms.get_metric(name, **_parameters(node, "metric", name))
        case ast.List(members):
            return list(map(_value, members))
        case ast.Tuple(members):
            return tuple(map(_value, members))
        case ast.Dict(keys, values):
            return dict(zip(map(_value, keys), map(_value, values), strict=True))
    return ast.literal_eval(node)  # type: ignore[arg-type]


def _import(module: str, name: str) -> Any:
    folder = os.getcwd()
    if module.endswith(".py"):
        path = Path(module).resolve(strict=True)
        folder, module = str(path.parent), path.stem
    # The user's folder comes first for this import only, so that it shadows none of ours later.
    sys.path.insert(0, folder)
    try:
        found = importlib.import_module(module)
    finally:
        sys.path.append(sys.path.pop(sys.path.index(folder)))
    for attribute in name.split("."):
        found = getattr(found, attribute)
    if not (callable(found) or isinstance(found, ms.Metric)):
        raise click.UsageError(f"--metric: {name} in {module} is not a function")
    return found


@contextlib.contextmanager
def _blaming(text: str) -> Iterator[None]:
    """Report what the user's code raises in one line, with the place."""
    try:
        yield
    except (ms.MetricSpaceError, click.ClickException, click.exceptions.Exit, OSError):
        raise
    except Exception as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        is_theirs = not frame.filename.startswith((os.path.dirname(ms.__file__), "<frozen"))
        place = f" ({frame.filename}, line {frame.lineno})" if is_theirs else ""
        cause = " ".join(str(error).split())
        raise click.UsageError(f"--metric {text}: {type(error).__name__}: {cause}{place}") from None
