"""Prints the API reference, made from the docstrings of every public name.

python scripts/make_reference.py > docs/reference.md
"""

from __future__ import annotations

import functools
import importlib
import inspect
import pkgutil
import re
import sys
import textwrap
from collections.abc import Iterator
from typing import Any

import metricspace

NOT_PUBLIC = "algorithms cli core data drafts exercises folding metrics textfiles writing"
HEAD = """# API reference

Every public name, from its docstring. `scripts/make_reference.py` writes this page. Metrics and
algorithms are chosen by name: see [Metrics](metrics.md) and [Algorithms](algorithms.md).
"""


def _inline(text: str) -> str:
    return " ".join(text.replace("``", "`").split())


def _entries(text: str) -> Iterator[str]:
    """Turn terms, each with an indented description, into list items."""
    for entry in re.split(r"(?<! and)\n+(?=\S)", text.strip()):
        term, _, description = entry.partition("\n ")
        term = term.partition(" : ")[0]
        term = _inline(term) if "`" in term else f"`{term}`"
        yield f"- {term}: {_inline(description)}".rstrip(": ")


def _paragraphs(text: str) -> Iterator[str]:
    for paragraph in re.split(r"\n\n+(?=\S)|(?<=::)\n\n+", text.strip()):
        if paragraph.startswith((">>>", " ")):
            yield f"```py\n{textwrap.dedent(paragraph)}\n```"
        elif paragraph.startswith("``") and "\n    " in paragraph:
            yield "\n".join(_entries(paragraph))
        else:
            yield re.sub("::$", ":", paragraph.replace("``", "`"))


def _markdown(docstring: str | None) -> Iterator[str]:
    """Translate a NumPy-style docstring."""
    summary, *sections = re.split(r"^(\w[\w ]*)\n-{3,}\n", docstring or "", flags=re.M)
    yield from _paragraphs(summary) if summary else ()
    for title, body in zip(sections[::2], sections[1::2], strict=True):
        is_list = title in ("Parameters", "Attributes", "Raises")
        yield f"{title}:"
        yield from ["\n".join(_entries(body))] if is_list else _paragraphs(body)


def _signature(name: str, function: Any) -> str:
    """Return a call without annotations, and with only those defaults that are plain values."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return name
    shown = []
    for parameter in parameters:
        default = parameter.default
        is_plain = isinstance(default, (str, int, float, type(None))) or default == ()
        if not is_plain and default is not parameter.empty:
            default = ...
        if parameter.name != "self":
            shown.append(parameter.replace(annotation=parameter.empty, default=default))
    return name + str(inspect.Signature(shown)).replace("Ellipsis", "...")


def _is_ours(thing: Any) -> bool:
    return getattr(thing, "__module__", "").startswith("metricspace")


def _members(kind: type, listed: list[Any]) -> Iterator[tuple[str, Any]]:
    """Yield a class's documented members, but for those of a base that has its own entry."""
    seen = set()
    for base in filter(_is_ours, kind.__mro__):
        if base is not kind and base in listed:
            return
        for name, member in vars(base).items():
            if isinstance(member, (classmethod, staticmethod)):
                member = getattr(kind, name)
            is_attribute = isinstance(member, (property, functools.cached_property))
            function = getattr(member, "fget", None) or getattr(member, "func", member)
            is_new = not name.startswith("_") and name not in seen
            if is_new and inspect.isroutine(function) and _is_ours(function) and function.__doc__:
                seen.add(name)
                yield name if is_attribute else _signature(name, function), function


def _module(name: str) -> Iterator[str]:
    module = importlib.import_module(name)
    yield f"## {name}"
    yield from _markdown(inspect.getdoc(module))
    things = {each: getattr(module, each) for each in getattr(module, "__all__", ())}
    classes = list(filter(inspect.isclass, things.values()))
    others: list[str] = []
    for title, thing in things.items():
        # A compiled function keeps its Python original.
        thing = getattr(thing, "py_func", thing)
        if not (inspect.isclass(thing) or inspect.isfunction(thing)) or not _is_ours(thing):
            others += [] if f"`{title}" in (module.__doc__ or "") else [f"`{title}`"]
            continue
        if not thing.__doc__:
            if f"`{title}" not in (module.__doc__ or ""):
                sys.exit(f"{name}.{title} is public, and no docstring describes it")
            continue
        is_error = inspect.isclass(thing) and issubclass(thing, Exception)
        yield f"### {title}"
        yield from () if is_error else [f"`{_signature(title, thing)}`"]
        yield from _markdown(inspect.cleandoc(thing.__doc__))
        for call, member in _members(thing, classes) if inspect.isclass(thing) else ():
            yield f"**`{title}.{call}`**"
            yield from _markdown(inspect.cleandoc(member.__doc__))
    yield from [f"The guides describe {', '.join(others)}."] if others else ()


if __name__ == "__main__":
    found = sorted(module.name for module in pkgutil.iter_modules(metricspace.__path__))
    public = [name for name in found if name[0] != "_" and name not in NOT_PUBLIC.split()]
    names = ["metricspace", *(f"metricspace.{name}" for name in public)]
    parts = [part for name in names for part in _module(name)]
    sys.stdout.buffer.write("\n\n".join([HEAD.rstrip(), *parts]).encode() + b"\n")
