"""What `compare` returns."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from os import PathLike
from typing import Any

import attrs

import metricspace as ms
from metricspace.bench import plots, text
from metricspace.drafts import replacing

OptionalPath = str | PathLike[str] | None


@attrs.frozen(kw_only=True)
class Result:
    """What one algorithm cost.

    Attributes
    ----------
    algorithm
        Its label.
    query_calls, query_calls_deviation
        The mean and the standard deviation of the distance calls for one query.
    build_seconds, query_seconds
        Wall-clock time without compilation, for the build and for a mean query.
    memory_bytes
        The size of its tables. The items are not counted.
    wrong_answers
        How many queries it did not answer exactly as a full search does. An approximate algorithm
        may leave neighbors out, so its answer is wrong only if a distance in it is false.
    recall
        The share of the true neighbors that it found. An item as near as the k-th counts as one.
    asked_recall
        What an approximate algorithm was asked for; None for an exact one.
    """

    algorithm: str
    build_calls: int
    query_calls: float
    query_calls_deviation: float
    build_seconds: float
    query_seconds: float
    memory_bytes: int
    wrong_answers: int
    recall: float = 1.0
    asked_recall: float | None = None


@attrs.frozen(repr=False)
class Comparison:
    """A `Result` for each algorithm; iterate over it, or look one up by its label.

    Attributes
    ----------
    title
        The work, in words.
    skipped
        The installed algorithms that could not serve, with the reasons.
    """

    title: str
    results: tuple[Result, ...]
    skipped: Mapping[str, str]

    @property
    def ok(self) -> bool:
        """Whether every answer was right."""
        return not any(result.wrong_answers for result in self)

    def __iter__(self) -> Iterator[Result]:
        return iter(self.results)

    def __len__(self) -> int:
        return len(self.results)

    def __contains__(self, label: object) -> bool:
        return any(result.algorithm == label for result in self)

    def __getitem__(self, label: str) -> Result:
        for result in self:
            if result.algorithm == label:
                return result
        labels = ", ".join(result.algorithm for result in self)
        raise ms.UnknownNameError(f"no result is labeled {label!r}; there are {labels}")

    def records(self) -> list[dict[str, Any]]:
        """Return a flat dict for each result, as ``pandas.DataFrame`` takes them."""
        return [attrs.asdict(result) for result in self]

    def table(self) -> str:
        """Return the results as a table for people, with what was skipped below it."""
        header = "algorithm,build calls,calls a query,build time,time a query,memory,answers"
        rows = [
            [
                result.algorithm,
                f"{result.build_calls:,}",
                f"{text.count(result.query_calls)} ± {text.count(result.query_calls_deviation)}",
                text.duration(result.build_seconds),
                text.duration(result.query_seconds),
                text.memory(result.memory_bytes),
                _verdict(result),
            ]
            for result in self
        ]
        notes = [f"skipped {name}: {reason}" for name, reason in self.skipped.items()]
        return "\n".join([self.title, text.aligned([header.split(","), *rows]), *notes])

    __repr__ = table

    def to_csv(self, path: OptionalPath = None) -> str:
        """Return the `records` as CSV, and write that to `path` if one is given."""
        return _written(text.csv_text(self.records()), path)

    def to_json(self, path: OptionalPath = None) -> str:
        """Return the title, `records` and `skipped` as JSON, and write it to `path` if given."""
        whole = {"title": self.title, "results": self.records(), "skipped": dict(self.skipped)}
        return _written(json.dumps(whole, indent=2) + "\n", path)

    def plot(self, path: OptionalPath = None) -> Any:
        """Return a matplotlib figure with a bar chart of each cost, saved to `path` if given.

        If any result is approximate, a chart of recall against calls comes below them.
        """
        ranked = sorted(self, key=lambda result: result.query_calls)
        below = 4.0 if any(result.asked_recall for result in self) else 0.0
        figure, panels = plots.panels(5, (14, 1.4 + 0.32 * len(self)), share_y=True, below=below)
        if below:
            _plot_recall(figure.axes[-1], ranked)
        for axes, (title, field, write) in zip(panels, _CHARTS, strict=True):
            plots.log_bars(axes, title, [getattr(result, field) for result in ranked], write)
        labels = [r.algorithm + (" (WRONG)" if r.wrong_answers else "") for r in ranked]
        panels[0].set_yticks(range(len(self)), labels, parse_math=False)
        panels[0].invert_yaxis()
        figure.suptitle(self.title, parse_math=False)
        return plots.saved(figure, path)


_CHARTS = (
    ("calls a query", "query_calls", text.count),
    ("build calls", "build_calls", text.count),
    ("time a query", "query_seconds", text.duration),
    ("build time", "build_seconds", text.duration),
    ("memory", "memory_bytes", text.memory),
)


def _verdict(result: Result) -> str:
    if result.wrong_answers:
        return f"{result.wrong_answers:,} WRONG"
    return "exact" if result.asked_recall is None else f"recall {result.recall:.3f}"


def _plot_recall(axes: Any, results: list[Result]) -> None:
    """Draw a point for each result, and join those of one algorithm at several recalls."""
    curves: dict[str, list[Result]] = {}
    for result in results:
        name = result.algorithm.removesuffix(f" at {result.asked_recall}")
        curves.setdefault(name, []).append(result)
    for name, points in curves.items():
        calls, recalls = [each.query_calls for each in points], [each.recall for each in points]
        axes.plot(calls, recalls, "o-" if points[0].asked_recall else "s", label=name)
    axes.set(xscale="log", xlabel="calls a query", ylabel="recall")
    for label in axes.legend(loc="center left", bbox_to_anchor=(1, 0.5)).get_texts():
        label.set_parse_math(False)


def _written(content: str, path: OptionalPath) -> str:
    if path is not None:
        with replacing(path) as draft:
            draft.write_text(content, encoding="utf-8")
    return content
