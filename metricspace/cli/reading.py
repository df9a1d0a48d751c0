"""Files of any format as blocks of `Rows`."""

from __future__ import annotations

import io
import json
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import attrs
import numpy as np

from metricspace import InvalidValueError, LimitError
from metricspace.cli.layout import Layout, line_blocks
from metricspace.cli.rows import WHOLE, Rows, concatenate, objects
from metricspace.cli.tables import read_table
from metricspace.textfiles import open_text

MAX_JSON_KEYS = 4096
_ARRAY_BLOCK_BYTES = 4 << 20


def read_blocks(layout: Layout, wanted: Sequence[str] = ()) -> Iterator[Rows]:
    """Yield a file's data rows a block at a time, leaving out empty rows.

    Parameters
    ----------
    layout
        The file.
    wanted
        The columns that the command will ask a table for.
    """
    match layout.file_format(has_columns=bool(layout.columns)):
        case "text":
            blocks = _lines(layout, line_blocks(layout))
        case "jsonl":
            blocks = _by_key(_json_lines(layout, line_blocks(layout)))
        case "json":
            blocks = _by_key(_json_document(layout))
        case "npy":
            blocks = _read_array(layout)
        case table_format:
            blocks = read_table(layout, wanted, tabs=table_format == "tsv")
    return filter(len, blocks)


def read_all(layout: Layout, wanted: Sequence[str] = ()) -> Rows:
    """Return all of a file's data rows, of which there must be some."""
    blocks = list(read_blocks(layout, wanted))
    if not blocks:
        raise InvalidValueError(f"{layout.name} has no data rows")
    return concatenate(blocks)


def from_arguments(arguments: Sequence[str]) -> Rows:
    """Return queries typed on the command line."""
    for argument in arguments:
        if re.search("[\udc80-\udcff]", argument):
            encoding = sys.getfilesystemencoding()
            raise InvalidValueError(f"the query {argument!r} is not {encoding} text")
    return Rows("", np.arange(1, len(arguments) + 1), {WHOLE: objects(arguments)}, unit="query")


def json_values(rows: Rows, name: str) -> list[Any]:
    """Return the values that a column of JSON texts stands for."""
    values = []
    for position, text in enumerate(rows.values(name)):
        try:
            values.append(json.loads(text))
        except (ValueError, RecursionError) as error:
            cause = error.msg if isinstance(error, json.JSONDecodeError) else "too large or deep"
            raise rows.bad_cell(
                position, name, f"expected one whole JSON value on the line: {cause}"
            ) from None
    return values


def _lines(layout: Layout, blocks: Iterable[tuple[int, bytes]]) -> Iterator[Rows]:
    for first_line, block in blocks:
        texts = objects(list(map(str.strip, block.decode().split("\n"))))
        filled = np.flatnonzero(texts)
        yield Rows(layout.name, first_line + filled, {WHOLE: texts[filled]})


def _json_lines(layout: Layout, blocks: Iterable[tuple[int, bytes]]) -> Iterator[Rows]:
    for rows in filter(len, _lines(layout, blocks)):
        try:
            yield attrs.evolve(rows, columns={WHOLE: objects(json_values(rows, WHOLE))})
        except InvalidValueError as error:
            if rows.columns[WHOLE][0] not in ("[", "[{"):
                raise
            advice = f"for one JSON array, give {layout.prefix}input-format json"
            raise InvalidValueError(f"{error}; {advice}") from None


def _json_document(layout: Layout) -> Iterator[Rows]:
    """Read one array or, since exports of objects by the line are often named .json too, those."""
    with open_text(layout.path, layout.encoding, option=f"{layout.prefix}encoding") as file:
        text = file.read()
    if not text.lstrip().startswith("["):
        yield from _json_lines(layout, [(1, text.encode())])
        return
    try:
        values = json.loads(text)
    except json.JSONDecodeError as error:
        raise InvalidValueError(
            f"{layout.name}, line {error.lineno}: expected one JSON array: {error.msg}; "
            f"for one value a line, give {layout.prefix}input-format jsonl"
        ) from None
    except (ValueError, RecursionError):
        raise InvalidValueError(f"{layout.name}: a JSON value is too large or deep") from None
    yield Rows(layout.name, np.arange(len(values)), {WHOLE: objects(values)}, unit="element")


def _by_key(blocks: Iterable[Rows]) -> Iterator[Rows]:
    """Give JSON objects a column for each key."""
    has_keys = None
    keys: dict[str, None] = {}
    for rows in filter(len, blocks):
        values = rows.columns[WHOLE]
        has_keys = isinstance(values[0], dict) if has_keys is None else has_keys
        for position, value in enumerate(values):
            if isinstance(value, dict) != has_keys:
                raise rows.bad_cell(position, WHOLE, "JSON objects and other values are mixed")
            if has_keys and not value.keys() <= keys.keys():
                keys |= dict.fromkeys(value)
                if len(keys) > MAX_JSON_KEYS:
                    raise LimitError(
                        f"{rows.place(position)}: over {MAX_JSON_KEYS:,} different keys"
                    )
        columns = {key or '""': objects([value.get(key) for value in values]) for key in keys}
        yield attrs.evolve(rows, columns=columns if has_keys else rows.columns, from_json=True)


def _read_array(layout: Layout) -> Iterator[Rows]:
    try:
        if layout.path == "-":
            array = np.lib.format.read_array(io.BytesIO(sys.stdin.buffer.read()))
        else:
            array = np.asarray(np.lib.format.open_memmap(layout.path, mode="r"))
    except (ValueError, EOFError) as error:
        raise InvalidValueError(f"{layout.name} is not a usable .npy file: {error}") from None
    if array.ndim == 0 or array.dtype.kind not in "biufU":
        raise InvalidValueError(
            f"{layout.name} holds a {array.ndim}-d array of {array.dtype}; "
            "expected rows of real numbers or strings"
        )
    step = _ARRAY_BLOCK_BYTES // max(array[:1].nbytes, 1) + 1
    for start in range(0, len(array), step):
        block = array[start : start + step]
        yield Rows(layout.name, start + np.arange(len(block)), {WHOLE: block}, unit="row")
