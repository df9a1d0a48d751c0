"""What the plots share. They never touch pyplot, so they need no display and keep no state."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import metricspace as ms


def check_plot_path(path: str | PathLike[str]) -> None:
    """Raise now if a plot could not be saved at `path`, rather than after the work."""
    canvas = ms.require("matplotlib.backend_bases", "plot").FigureCanvasBase
    path, formats = Path(path), canvas.get_supported_filetypes()
    if path.suffix[1:].lower() not in formats:
        raise ms.InvalidValueError(
            f"{path}: a plot's name must end in .png, .svg, .pdf or the like"
        )
    if not path.parent.is_dir():
        raise ms.InvalidValueError(f"{path}: there is no folder {path.parent}")


def panels(
    count: int, inches: tuple[float, float], share_y: bool = False, below: float = 0.0
) -> tuple[Any, Any]:
    """Return a figure and its axes, side by side.

    `below` is the height in inches of one more, which lies under them and is the figure's last.
    """
    width, height = inches
    library = ms.require("matplotlib.figure", "plot")
    figure = library.Figure((width, height + below), layout="constrained")
    parts = figure.subfigures(2, height_ratios=[height, below]) if below else [figure]
    row = parts[0].subplots(1, count, sharey=share_y)
    for part in parts[1:]:
        part.subplots()
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
        axes.set_axisbelow(True)
    return figure, row


def log_bars(axes: Any, title: str, values: Sequence[float], write: Callable[[float], str]) -> None:
    """Draw a labeled bar for each value on a log scale, where 0 is a bar of no length."""
    positive = [value for value in values if value > 0] or [1.0]
    left = min(positive) / 3
    bars = axes.barh(range(len(values)), [max(value - left, 0) for value in values], left=left)
    axes.bar_label(bars, list(map(write, values)), padding=3, fontsize="small")
    room_for_labels = (max(positive) / left) ** 0.45
    axes.set(title=title, xscale="log", xlim=(left, max(positive) * room_for_labels))
    axes.set_xlabel("log scale", fontsize="small", color="gray")
    axes.tick_params(axis="x", which="both", bottom=False, labelbottom=False)


def saved(figure: Any, path: str | PathLike[str] | None) -> Any:
    if path is not None:
        check_plot_path(path)
        figure.savefig(path, dpi=110)
    return figure
