"""The paper's experiment: the calls to find the nearest of n uniform points in the unit square."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import attrs
import numpy as np

import metricspace as ms
from metricspace.bench import plots, published, text
from metricspace.bench.comparing import Choice, compare
from metricspace.bench.results import OptionalPath, Result

_QUERIES_A_SIZE = 1800
_ADDITIONS = ("annulus", "balltree", "vptree", "laesa", "pivots", "simplex")
_LABELS = {"annulus": "annulus, own start"}


def sets_at(size: int, sets: int | None) -> int:
    """Return how many sets to draw: by default, more where they are small, cheap and unalike."""
    return max(3000 // size, 4) if sets is None else ms.whole_number(sets, "sets")


def papers_algorithms() -> dict[str, Choice]:
    """Return the five algorithms as the paper has them, under its names."""
    return {
        published.FULL: "full",
        published.ORCHARD: "orchard",
        published.MARKED: "orchard-marked",
        published.ANNULUS: ms.get_algorithm("annulus", start="random"),
        published.AESA: "aesa",
    }


@attrs.frozen(kw_only=True)
class Calls:
    """One algorithm's calls at one size, over all the sets."""

    build: float
    mean: float
    deviation: float
    wrong_answers: int

    @classmethod
    def pooled(cls, results: Sequence[Result]) -> Calls:
        means = np.array([result.query_calls for result in results])
        within = np.mean([result.query_calls_deviation**2 for result in results])
        return cls(
            build=float(np.mean([result.build_calls for result in results])),
            mean=float(means.mean()),
            deviation=float(np.sqrt(within + means.var())),
            wrong_answers=sum(result.wrong_answers for result in results),
        )


def point_sets(rng: np.random.Generator, sets: int, size: int) -> np.ndarray:
    """Draw sets of uniform points, as a Latin hypercube across the sets.

    Each set by itself is independent uniform points. But the item that a seed picks as a pivot,
    whose place sways all of a set's queries, lies in another strip of the square in each set. So a
    few sets give the means of very many.
    """
    strips = rng.permuted(np.broadcast_to(np.arange(sets), (size, 2, sets)), axis=2)
    return np.moveaxis((strips + rng.random((size, 2, 1))) / sets, 2, 0)


def reproduce(
    sets: int | None = None,
    sizes: Sequence[int] = published.SIZES,
    *,
    seed: int = 0,
    additions: Sequence[str] | None = None,
    advance: Callable[[int], Any] = lambda size: None,
) -> Reproduction:
    """Count the calls of the paper's algorithms and of later ones, checking every answer.

    Parameters
    ----------
    sets
        How many random sets to draw at each size; by default from 4 to 30. They share 1,800
        queries and get at least one each, so 1,000 sets is the paper's own experiment.
    sizes
        Some of the paper's sizes.
    additions
        The names of more algorithms; by default the metric trees and pivot tables installed.
    advance
        Called with its size as each set is finished.
    """
    if not len(sizes) or not set(sizes) <= set(published.SIZES):
        raise ms.InvalidValueError("sizes must be some of the paper's: 100, 200 and so on to 2000")
    if additions is None:
        additions = [name for name in _ADDITIONS if name in ms.list_algorithms()]
    algorithms = papers_algorithms() | {_LABELS.get(name, name): name for name in additions}
    calls: dict[str, list[Calls]] = {label: [] for label in algorithms}
    for size in sizes:
        rng = np.random.default_rng([ms.whole_number(seed, "seed", 0), size])
        options: dict[str, Any] = {"seed": seed, "workers": None, "progress": False}
        comparisons, count = [], sets_at(size, sets)
        for points in point_sets(rng, count, size):
            asked = rng.random((max(_QUERIES_A_SIZE // count, 1), 2))
            comparisons.append(compare(points, asked, "euclidean", algorithms, **options))
            advance(size)
        for label, row in calls.items():
            row.append(Calls.pooled([comparison[label] for comparison in comparisons]))
    return Reproduction(tuple(sizes), calls)


@attrs.frozen
class Reproduction:
    """The counts from `reproduce`: for each algorithm, its `Calls` at each of the sizes."""

    sizes: tuple[int, ...]
    calls: dict[str, list[Calls]]

    @property
    def additions(self) -> list[str]:
        return [label for label in self.calls if label not in published.ALGORITHMS]

    def _cells(self, label: str) -> list[tuple[int, Calls]]:
        return list(zip(self.sizes, self.calls[label], strict=True))

    def records(self) -> list[dict[str, Any]]:
        """Return a flat dict for each algorithm and size, with the paper's figures if any."""
        records = []
        for label in self.calls:
            for size, calls in self._cells(label):
                theirs: tuple[int | None, ...] = (None, None, None)
                if label in published.ALGORITHMS:
                    theirs = published.build_calls(label, size), *published.query_calls(label, size)
                names = ("published_build", "published_mean", "published_deviation")
                ours = {"algorithm": label, "n": size, **attrs.asdict(calls)}
                records.append(ours | dict(zip(names, theirs, strict=True)))
        return records

    def gap(self, label: str) -> float:
        """Return an algorithm's largest relative difference from the means in Table 6."""
        cells = self._cells(label)
        return max(abs(c.mean / published.query_calls(label, n)[0] - 1) for n, c in cells)

    def tables(self) -> str:
        """Return Tables 5 and 6 beside the published values, then the same for the additions."""

        def table(title: str, labels: Sequence[str], cell: Callable[..., str]) -> str:
            columns = [
                [label, *(cell(label, *at) for at in self._cells(label))] for label in labels
            ]
            rows = list(zip(["n", *map(str, self.sizes)], *columns, strict=True))
            return f"{title}\n{text.aligned(rows)}"

        def build(label: str, size: int, calls: Calls) -> str:
            known = label in published.ALGORITHMS
            theirs = f" ({published.build_calls(label, size):,})" if known else ""
            return f"{calls.build:,.0f}{theirs}"

        def query(label: str, size: int, calls: Calls) -> str:
            known = label in published.ALGORITHMS
            theirs = " ({} ± {})".format(*published.query_calls(label, size)) if known else ""
            return f"{text.count(calls.mean)} ± {text.count(calls.deviation)}{theirs}"

        gaps = ", ".join(
            f"{self.gap(label):.1%} for {label}"
            for label in (published.ORCHARD, published.MARKED, published.ANNULUS)
        )
        parts = [
            table("Table 5: calls to preprocess (published)", published.ALGORITHMS, build),
            table("Table 6: calls a query (published)", published.ALGORITHMS, query),
            f"Largest difference from a published mean: {gaps}.",
        ]
        if self.additions:
            parts += [
                table("Beyond the paper: calls to preprocess", self.additions, build),
                table("Beyond the paper: calls a query", self.additions, query),
            ]
        return "\n\n".join(parts)

    def plot(self, path: OptionalPath = None) -> Any:
        """Return Figure 1 beside the same plot with the additions, saved to `path` if given."""
        figure, (left, right) = plots.panels(2, (13, 5.2))
        for number, label in enumerate(published.ALGORITHMS[1:]):
            means, color = [calls.mean for calls in self.calls[label]], f"C{number}"
            deviations = [calls.deviation for calls in self.calls[label]]
            bars = {"elinewidth": 0.6, "capsize": 2, "capthick": 0.6}
            left.errorbar(self.sizes, means, deviations, color=color, label=label, **bars)
            theirs = [published.query_calls(label, size)[0] for size in self.sizes]
            left.plot(self.sizes, theirs, "o", color=color, markerfacecolor="white", markersize=4.5)
        left.plot([], [], "o", color="gray", markerfacecolor="white", label="published means")
        left.set(title="The paper's Figure 1, recomputed (mean ± deviation)")
        left.set_ylim(bottom=0)
        left.legend(frameon=False, loc="upper left")

        colors = dict(zip(self.calls, ["black", *(f"C{n}" for n in range(99))], strict=False))
        for label in sorted(self.calls, key=lambda label: -self.calls[label][-1].mean):
            row, style = self.calls[label], "--" if label in published.ALGORITHMS else "-"
            legend = f"{label}: {text.count(row[-1].mean)} / {row[-1].build:,.0f}"
            right.plot(self.sizes, [c.mean for c in row], style, color=colors[label], label=legend)
        right.set(title="With later algorithms (solid), on a log scale", yscale="log")
        right.yaxis.set_major_formatter("{x:,.0f}")
        heading = f"Calls a query / to build, at n = {self.sizes[-1]:,}"
        beside = {"loc": "center left", "bbox_to_anchor": (1, 0.5), "alignment": "left"}
        right.legend(title=heading, frameon=False, **beside)
        for axes in (left, right):
            axes.set(xlabel="n, uniform points in the unit square", ylabel="distance calls a query")
            axes.grid(alpha=0.25)
        return plots.saved(figure, path)
