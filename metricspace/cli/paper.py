"""``metricspace paper``: repeat the paper's experiment, and the one on size and dimension."""

from __future__ import annotations

from pathlib import Path

import click

import metricspace as ms
from metricspace.cli.terminal import say


@click.command()
@click.option(
    "--sets",
    type=click.IntRange(1, 10_000),
    help="Random point sets at each size. The paper has 1000; the default is from 4 to 30.",
)
@click.option(
    "--up-to",
    type=click.IntRange(min=100),
    default=2000,
    show_default=True,
    help="Leave out the paper's sizes above this.",
)
@click.option(
    "--largest",
    type=(int, int),
    default=(100_000, 100),
    metavar="POINTS DIMENSIONS",
    show_default=True,
    help="The last of the ten data sets that are timed.",
)
@click.option("--seed", type=click.IntRange(0), default=0, help="Seeds the points and the builds.")
@click.option(
    "-o",
    "--output",
    type=click.Path(file_okay=False, writable=True, path_type=Path),
    default="metricspace-paper",
    show_default=True,
    help="The folder for figure1.png, scaling.png and a CSV file of each.",
)
@click.pass_context
def paper(
    ctx: click.Context,
    sets: int | None,
    up_to: int,
    largest: tuple[int, int],
    seed: int,
    output: Path,
) -> None:
    """Recompute the paper's tables and figure, with later algorithms added.

    Counts distance calls as in Tables 5 and 6 and Figure 1 of Gordon Lesti's "Fast Nearest
    Neighbour Classification", then times brute force, the KD-tree and the ball tree as size and
    dimension grow. Every answer is checked; the status is 1 if one is wrong.

    \b
    Example:
      metricspace paper --sets 20 -o results
    """
    from tqdm import tqdm

    from metricspace.bench import published
    from metricspace.bench.paper import reproduce, sets_at
    from metricspace.bench.scaling import measure_scaling, shapes_up_to
    from metricspace.bench.text import csv_text

    sizes, shapes = [size for size in published.SIZES if size <= up_to], shapes_up_to(largest)
    output.mkdir(parents=True, exist_ok=True)
    can_plot = _can_plot(output)
    if "laesa" not in ms.list_algorithms():
        say("LAESA is left out; from the repository, run: pip install ./plugins/metricspace-laesa")

    def bar(label: str, total: int) -> tqdm:
        shape = "{desc}: {percentage:.0f}%|{bar}| {remaining} left"
        return tqdm(desc=label, total=total, bar_format=shape, leave=False, disable=None)

    with bar("Counting calls", sum(sets_at(size, sets) * size**2 for size in sizes)) as counting:
        calls = reproduce(sets, sizes, seed=seed, advance=lambda size: counting.update(size**2))
    click.echo(calls.tables() + "\n")
    (output / "figure1.csv").write_text(csv_text(calls.records()), encoding="utf-8")
    if can_plot:
        calls.plot(output / "figure1.png")

    with bar("Timing", len(shapes)) as timing:
        times = measure_scaling(shapes, seed=seed, advance=timing.update)
    click.echo(times.table())
    (output / "scaling.csv").write_text(csv_text(times.records()), encoding="utf-8")
    if can_plot:
        times.plot(output / "scaling.png")

    say(f"Wrote the {'plots and their ' if can_plot else ''}CSV files in {output}")
    if any(record["wrong_answers"] for record in calls.records() + times.records()):
        ctx.exit(1)


def _can_plot(folder: Path) -> bool:
    """The tables are worth having without the plots, so a missing extra is only reported."""
    from metricspace.bench import check_plot_path

    try:
        check_plot_path(folder / "figure1.png")
    except ms.MissingExtraError as error:
        say(f"The plots are left out: {error}")
        return False
    return True
