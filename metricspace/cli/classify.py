"""``metricspace classify``."""

from __future__ import annotations

from typing import Any

import click
import numpy as np

import metricspace as ms
from metricspace.cli import options as shared
from metricspace.cli.dataset import Dataset, read_dataset
from metricspace.cli.items import texts
from metricspace.cli.output import Fields, Writer, results
from metricspace.cli.queries import Queries
from metricspace.cli.rows import name_key
from metricspace.cli.specs import parse_algorithm
from metricspace.cli.terminal import calls_saved, counted, say
from metricspace.writing import as_text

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
@shared.recall_option
@shared.max_calls_option
@shared.reading_options
@shared.output_options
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
    with results(options) as writer:
        metric, dataset = read_dataset(options, label)
        labels = _labels(dataset, dataset.rows.find(label))
        model = KNeighborsClassifier(
            n_neighbors=options["k"],
            weights=options["weights"],
            metric=metric,
            algorithm=parse_algorithm(options["algorithm"] or "auto"),
            recall=options["recall"],
            max_calls=options["max_calls"],
            tie_break="nearest",
            n_jobs=-1 if metric.kernel else None,
        )
        # Fitting all the rows first also reports a bad one by its line, not its place in a fold.
        _require_voters(model.n_neighbors, len(dataset))
        dataset.attempt(lambda items: model.fit(items, labels[dataset.ids]), metric)
        labels = labels[dataset.ids]
        if not typed and options["queries"] is None:
            folds = folds or min(_DEFAULT_FOLDS, len(labels))
            score = _cross_validate(model, dataset, labels, folds)
            writer.write(Fields(**{name: [value] for name, value in score.items()}))
            if len(dataset.blank) and not options["quiet"]:
                say(f"scored on {dataset.described(metric)}")
            return
        if folds:
            score = _cross_validate(model, dataset, labels, folds)
            say(f"{folds}-fold cross-validated accuracy: {score['accuracy']:.1%}")
        summary = _predict(model, dataset, queries, label, writer)
    if not options["quiet"]:
        say(summary)


def _labels(dataset: Dataset, name: str) -> np.ndarray:
    """Return the label of every row. An item without one is a bad row."""
    labels = np.array(texts(dataset.rows, name), dtype=object)
    dataset.refuse(labels[dataset.ids] == "", name, "the label is empty")
    return labels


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
    known = correct = 0
    for batch in queries.batches(model.metric, dataset.recipe, besides=label):
        predicted: list[str] = batch.attempt(lambda q: model.predict(q).tolist() if len(q) else [])
        everyone = np.arange(len(batch))
        fields = queries.fields(batch, everyone)
        fields.add("label", predicted)
        queries.add_columns(fields, batch, everyone)
        writer.write(fields)
        queries.note_results(len(batch), len(batch) * model.n_neighbors)
        for name in [name for name in batch.rows.columns if name_key(name) == name_key(label)][:1]:
            truths = list(map(as_text, batch.rows.values(name, batch.ids)))
            known += sum(map(bool, truths))
            correct += sum(map(str.__eq__, truths, predicted))
    cost = calls_saved(model.index_.stats.query_calls, queries.asked * len(dataset))
    score = (
        f"; {correct:,} of {known:,} known labels right ({correct / known:.1%})" if known else ""
    )
    return f"{queries} labeled from {dataset.described(model.metric)}: {cost}{score}"
