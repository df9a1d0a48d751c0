"""``metricspace classify``."""

from __future__ import annotations

from typing import Any

import click
import numpy as np

import metricspace as ms
from metricspace.cli import options as shared
from metricspace.cli.dataset import Dataset, read_dataset
from metricspace.cli.items import spelled, texts
from metricspace.cli.output import Writer, add_fields
from metricspace.cli.queries import Queries
from metricspace.cli.rows import Rows, fold
from metricspace.cli.specs import parse_algorithm
from metricspace.cli.terminal import calls_saved, counted, say

_DEFAULT_FOLDS = 5


@click.command(cls=shared.TakesNegativeNumbers)
@shared.items_argument("TRAIN")
@click.argument("typed", metavar="[QUERY]...", nargs=-1)
@click.option("--label", metavar="COLUMN", required=True, help="The column to predict.")
@shared.queries_options
@shared.metric_option
@click.option("-k", metavar="N", type=click.IntRange(1), default=1, help="Voters.  [default: 1]")
@click.option(
    "--weights",
    type=click.Choice(["uniform", "distance"]),
    default="uniform",
    help="With `distance`, nearer neighbors count for more.",
)
@click.option(
    "--cv",
    "folds",
    metavar="N",
    type=click.IntRange(2),
    help=f"Score by N-fold cross-validation.  [default: {_DEFAULT_FOLDS}, if there are no queries]",
)
@shared.algorithm_option
@shared.reading_options
@shared.format_option
@shared.quiet_option
def classify(typed: tuple[str, ...], label: str, folds: int | None, **options: Any) -> None:
    """Label each query by a vote of its nearest rows, or score that by cross-validation.

    A split vote goes to the nearest voter. Results have the fields query and label. Needs the
    extra `learn`.

    \b
    Examples:
      metricspace classify known.csv --label category --queries new.csv -m levenshtein -k 3
      metricspace classify flowers.csv --label species --metric euclidean --cv 10
    """
    ms.require("sklearn", "learn")
    from metricspace.learn import KNeighborsClassifier

    queries = Queries(typed, options)
    dataset = read_dataset(options, label)
    labels = _labels(dataset.rows, dataset.rows.find(label))
    model = KNeighborsClassifier(
        n_neighbors=options["k"],
        weights=options["weights"],
        metric=dataset.metric,
        algorithm=parse_algorithm(options["algorithm"] or "auto"),
        tie_break="nearest",
        n_jobs=-1 if dataset.metric.kernel else None,
    )
    writer = Writer(options["output_format"])
    # Fitting all the rows first also reports a bad one by its own line, not its place in a fold.
    _require_voters(model.n_neighbors, len(labels))
    with dataset.located():
        model.fit(dataset.items, labels)
    if not typed and options["queries"] is None:
        score = _cross_validate(model, dataset, labels, folds or min(_DEFAULT_FOLDS, len(labels)))
        writer.write({name: [value] for name, value in score.items()})
        return
    if folds:
        score = _cross_validate(model, dataset, labels, folds)
        say(f"{folds}-fold cross-validated accuracy: {score['accuracy']:.1%}")
    summary = _predict(model, dataset, queries, label, writer)
    if not options["quiet"]:
        say(summary)


def _labels(rows: Rows, name: str) -> np.ndarray:
    labels = texts(rows, name)
    if "" in labels:
        raise rows.bad_cell(labels.index(""), name, "the label is empty")
    return np.array(labels, dtype=object)


def _require_voters(k: int, rows: int) -> None:
    if k > rows:
        raise click.UsageError(f"-k is {k}, but there are only {counted(rows, 'row')} to vote")


def _cross_validate(model: Any, dataset: Dataset, labels: np.ndarray, folds: int) -> dict[str, Any]:
    from sklearn.model_selection import KFold, StratifiedKFold, cross_val_predict

    if not 2 <= folds <= len(labels):
        raise click.UsageError(f"{counted(len(labels), 'row')} cannot make {max(folds, 2)} folds")
    _, classes, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    # Files are often sorted by label, so the folds are shuffled.
    splitter = StratifiedKFold if sizes.min() >= folds else KFold
    splits = list(splitter(folds, shuffle=True, random_state=0).split(labels, classes))
    _require_voters(model.n_neighbors, min(len(training) for training, _ in splits))
    correct = int((cross_val_predict(model, dataset.items, classes, cv=splits) == classes).sum())
    return {
        "accuracy": correct / len(labels),
        "correct": correct,
        "rows": len(labels),
        "folds": folds,
    }


def _predict(model: Any, dataset: Dataset, queries: Queries, label: str, writer: Writer) -> str:
    asked = known = correct = 0
    for batch in queries.batches(dataset.recipe, besides=label):
        with batch.located():
            predicted = model.predict(batch.items).tolist()
        everyone = np.arange(len(batch))
        others = batch.other_columns(everyone)
        fields = {"query": batch.pick(everyone), "label": predicted}
        add_fields(fields, others, "query_")
        writer.write(fields)
        queries.note_results(len(batch), len(batch) * model.n_neighbors)
        asked += len(batch)
        for truths in [values for name, values in others if fold(name) == fold(label)][:1]:
            spellings = list(map(spelled, truths))
            known += sum(map(bool, spellings))
            correct += sum(map(str.__eq__, spellings, predicted))
    cost = calls_saved(model.index_.stats.query_calls, asked * len(dataset.items))
    score = (
        f"; {correct:,} of {known:,} known labels right ({correct / known:.1%})" if known else ""
    )
    return f"{counted(asked, 'query', 'queries')} labeled from {dataset}: {cost}{score}"
