"""Files as the tables that `metricspace.match` takes, for ``join`` and ``dedupe``."""

from __future__ import annotations

import shlex
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import attrs
import click
import numpy as np

import metricspace as ms
from metricspace.cli import forms
from metricspace.cli.dataset import Dataset, read_rows, require_choice, spelling_of
from metricspace.cli.items import Recipe, counterparts, texts
from metricspace.cli.layout import Layout
from metricspace.cli.options import Options, layout_of
from metricspace.cli.rows import BadRows, Rows, listed
from metricspace.cli.specs import parse_metric
from metricspace.folding import fold

T = TypeVar("T")

# What the tables call a column that the file has no name for.
_LINE = "item"
# The list in a `Recipe` for the fields of each kind.
_TYPES = {"string": "texts", "set": "sets", "vector": "numeric", "date": "dates"}


@attrs.frozen(eq=False)
class Matching:
    """One file or two, made ready to be matched on their measured columns.

    Attributes
    ----------
    metric
        The user's, or ``"auto"``.
    keys
        For each file, the cells of each ``--by`` column, as text.
    """

    metric: Any
    datasets: list[Dataset]
    keys: list[dict[str, np.ndarray]]

    def left_out(self, *blanks: np.ndarray) -> str:
        """Return, for a summary, how many rows were bad or blank, with the library's `blanks`."""
        notes = [
            f"{count:,} {what}" + f" in {dataset.rows.origin}" * (len(blanks) > 1)
            for dataset, blank in zip(self.datasets, blanks, strict=True)
            for what, count in [
                ("blank", len(dataset.blank) + len(blank)),
                ("skipped", dataset.skipped),
            ]
            if count
        ]
        return f" ({', '.join(notes)})" if notes else ""

    def chosen(self, found: Any, max_distance: Any) -> str:
        """Return the options that repeat a run's automatic choices, for a summary."""
        metric = [f"--metric {_quoted(found.metric_text or '')}"] * (self.metric == "auto")
        cutoff = [f"--max-distance {found.max_distance}"] * (max_distance == "auto")
        return f"; chose {' '.join(metric + cutoff)}" if metric or cutoff else ""

    def run(self, find: Callable[..., T], **settings: Any) -> T:
        """Call `find_matches` or `find_groups`. An error about one row makes it a bad one."""
        while True:
            for dataset in self.datasets:
                dataset.require_items()
            tables = list(map(_measured, self.datasets))
            on = list(tables[0])
            for table, keys, dataset in zip(tables, self.keys, self.datasets, strict=True):
                table |= {name: cells[dataset.ids] for name, cells in keys.items()}
            by = list(self.keys[0]) or None
            try:
                return find(*map(ms.as_table, tables), on, metric=self.metric, by=by, **settings)
            except ms.MetricSpaceError as error:
                if (side := getattr(error, "side", None)) is None:
                    raise
                self.datasets[side == "right"].blame(error)


def read_matching(options: Options, *files: str) -> Matching:
    """Read the files that these options name. The first one's columns name the others'."""
    is_auto = options["metric"] in (None, "auto")
    metric: Any = "auto" if is_auto else parse_metric(options["metric"], options["geometry"])
    columns = options["columns"] or (() if is_auto else tuple(forms.field_kinds(metric)))
    layouts = [layout_of(options, file) for file in files]
    layouts = [attrs.evolve(each, columns=each.columns or columns) for each in layouts]
    skips, by = options["skip_bad_rows"], options["by"]
    tables = [read_rows(layout, [*layout.columns, *by], skips) for layout in layouts]
    is_place = not is_auto and forms.measures_places(metric)
    first = forms.measured_columns(tables[0], columns, list(map(tables[0].find, by)), is_place)
    if is_auto:  # Measuring a column of ids would make neighbors of unlike rows.
        require_choice("text", first, layouts[0])
    names = [first, *(_right_columns(rows, first, options) for rows in tables[1:])]
    settings = {"split": options["split"], "fold": options["fold"]}
    if is_auto or _goes_by_columns(metric, tables[0], first, options["form"]):
        recipe = _typed_alike(None if is_auto else metric, tables, names, layouts, **settings)
    else:
        recipe = forms.recipe_for(metric, tables[0], first, options["form"], **settings)
    datasets = [
        Dataset.of(rows, measured, recipe, spelling_of(layout), skips)
        for rows, measured, layout in zip(tables, names, layouts, strict=True)
    ]
    keys = [{f"by {n}": _key(rows, n, options["fold"]) for n in by} for rows in tables]
    for dataset, rows in zip(datasets, tables, strict=True):
        if is_auto or metric.name == "great_circle":
            _require_latitudes(dataset)
        if recipe.form != "record" and len(dataset.names) == 1 and rows.named:
            dataset.rows = rows  # Results show the cell, and not the set or vector made of it.
    return Matching(metric, datasets, keys)


def _right_columns(rows: Rows, left: list[str], options: Options) -> list[str]:
    if not (wanted := options["right_columns"]):
        try:
            return counterparts(rows.columns, left) or list(map(rows.find, left))
        except ms.InvalidValueError as error:
            raise ms.InvalidValueError(f"{error}; choose with --right-on") from None
    if len(wanted) != len(left):
        raise click.UsageError(f"--right-on needs one column for each of {listed(left)}")
    names = list(map(rows.find, wanted))
    return (ms.lat_lon(left) and counterparts(names, left)) or names


def _goes_by_columns(metric: ms.Metric, rows: Rows, names: list[str], form: str | None) -> bool:
    """Tell whether the library makes this metric's items of typed columns."""
    if (kind := forms.kind_of(metric)) == "vector" and len(names) == 1:
        # The one cell may hold a whole vector.
        return not form and rows.named and bool(forms.numeric_columns(rows, names))
    return not form and (kind in ("string", "vector") or metric.name in ("tfidf", "fields"))


def _typed_alike(
    metric: ms.Metric | None,
    tables: Sequence[Rows],
    names: Sequence[list[str]],
    layouts: Sequence[Layout],
    **settings: Any,
) -> Recipe:
    """Type each column as the metric needs. If that says nothing, go by its cells."""
    if not tables[0].named:
        return Recipe("text", names[0], **settings)

    def holding(
        kind: str, guess: Callable[[Rows, list[str]], list[str]], at: int
    ) -> Iterator[bool]:
        """Tell of each file whether a column is of this kind.

        A cell of another kind is a bad row. But beside other columns, whole numbers and dates may
        be mistyped codes, which are best compared as text.
        """
        recipe = Recipe("record", [_LINE], **{kind: [_LINE]})  # type: ignore[arg-type]
        for rows, own, layout in zip(tables, names, layouts, strict=True):
            try:
                name = [own[at]]
                yield bool(guess(rows, name) and recipe.table(rows, name, spelling_of(layout)))
            except BadRows:
                yield len(own) == 1 or forms.has_fractions(rows, own[at])

    kinds = forms.field_kinds(metric) if metric else {}
    # A field keeps the spelling that the metric knows it by.
    spelled = {tables[0].find(field): field for field in kinds}
    columns = [spelled.get(name, name) for name in names[0]]
    place = ms.lat_lon([*columns, ""]) or ()
    usual = forms.kind_of(metric) if metric else "any"
    typed: dict[str, Any] = {name: [] for name in _TYPES.values()}
    for at, name in enumerate(columns):
        kind = "vector" if name in place and not metric else kinds.get(name, usual)
        if kind in _TYPES:
            typed[_TYPES[kind]].append(name)
        elif any(holding("dates", forms.date_columns, at)):  # As text, two forms would not match.
            typed["dates"].append(name)
        else:
            is_numeric = all(holding("numeric", forms.numeric_columns, at))
            typed["numeric" if is_numeric else "texts"].append(name)
    return Recipe("record", columns, dicts=False, **typed, **settings)


def _require_latitudes(dataset: Dataset) -> None:
    """Find all places beyond the poles at once, where the library would take a run for each."""
    columns = dataset.recipe.columns
    if (
        len(dataset)
        and (place := ms.lat_lon([*columns, ""]))
        and place[0] in dataset.recipe.numeric
    ):
        latitudes = ms.as_table(dataset.items)[place[0]].values.astype(float)
        name = dataset.names[columns.index(str(place[0]))]
        dataset.refuse(abs(latitudes) > 90, name, "a latitude is from -90 to 90 degrees")


def _quoted(text: str) -> str:
    """Quote text for a shell, in double quotes if that spares escaping single ones."""
    return f'"{text}"' if "'" in text and not set(text) & set('"$`\\!') else shlex.quote(text)


def _key(rows: Rows, name: str, folds: bool) -> np.ndarray:
    cells = texts(rows, rows.find(name))
    return np.array([text or None for text in (map(fold, cells) if folds else cells)], object)


def _measured(dataset: Dataset) -> dict[str, Any]:
    """Return the items as columns: their own, or else one that holds each whole."""
    items, recipe = dataset.items, dataset.recipe
    if not (isinstance(items, ms.Frame) or recipe.form == "record"):
        return {", ".join(recipe.columns) or _LINE: items}
    table = ms.as_table(items)
    columns: dict[str, Any] = {name: table[name] for name in recipe.columns}
    for name in recipe.numeric:
        # A year or a postal code may be compared as text, which must not end in ".0".
        values = table[name].tolist()
        if all(value is None or value == int(value) for value in values):
            columns[name] = [None if value is None else int(value) for value in values]
    return columns
