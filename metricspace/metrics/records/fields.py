"""``fields``: a weighted sum of metrics, each over one field of a record."""

from __future__ import annotations

import functools
import math
import numbers
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import attrs

import metricspace as ms
from metricspace.metrics.records.kernel import RecordKernel
from metricspace.metrics.records.parts import IGNORE, Part, Value, columns_in, rescaled, term

SUMMARY = "A weighted sum of metrics over the fields of a record"

_SUM_ERROR = 1e-15
# As for any distance, a negative one no larger than this is rounding.
_ROUNDING = 1e-6


def plain(given: Any) -> Any:
    """Return settings as a file can hold them: a Series as a dict, or if unlabeled as a list."""
    if isinstance(given, Mapping) or (named := ms.named_values(given)) is None:
        return given
    names, values = named
    return values if names == tuple(range(len(names))) else dict(zip(names, values, strict=True))


def by_field(given: Any, names: Sequence[Hashable], what: str, default: Any) -> list[Any]:
    """Return each field's setting, from a mapping, a sequence in their order, or one for all."""
    if given is None or isinstance(given, (str, numbers.Real)) or callable(given):
        return [default if given is None else given] * len(names)
    if isinstance(given := plain(given), Mapping):
        require_known(given, names, what)
        return [given.get(name, default) for name in names]
    if not hasattr(given, "__len__") or len(given) != len(names):
        raise ms.InvalidValueError(
            f"{what} must be a mapping by field, or have an entry for each of {list(names)}"
        )
    return list(given)


def require_known(given: Any, names: Sequence[Hashable], what: str) -> None:
    known = set(names)
    if unknown := [name for name in given if name not in known]:
        raise ms.InvalidValueError(f"{what} names {unknown[0]!r}, which is not in {list(names)}")


def weights_of(given: Any, names: Sequence[Hashable]) -> list[float]:
    weights = by_field(given, names, "weights", 1.0)
    for name, weight in zip(names, weights, strict=True):
        if not isinstance(weight, numbers.Real) or not 0 <= float(weight) < math.inf:
            raise ms.InvalidValueError(
                f"the weight of {name!r} must be a finite number from 0 up, not {weight!r}"
            )
    if not any(weights):
        raise ms.InvalidValueError("at least one field needs a weight above 0")
    return list(map(float, weights))


def _is_positive(value: Any) -> bool:
    return isinstance(value, numbers.Real) and float(value) > 0


def _part(name: Hashable, metric: ms.Metric, weight: float, rule: Any, cap: Any, key: Any) -> Part:
    if cap is not None and not _is_positive(cap):
        raise ms.InvalidValueError(f"the cap of {name!r} must be a distance above 0, not {cap!r}")
    if key is not None and not callable(key):
        raise ms.InvalidTypeError(f"the key of {name!r} must be a function, not {key!r}")
    if not (rule is None or rule in ("ignore", "cap") or _is_positive(rule)):
        raise ms.InvalidValueError(
            f"missing must be a distance above 0, 'ignore', 'cap' or None; for {name!r} it is "
            f"{rule!r}"
        )
    if rule == "cap" and cap is None:
        raise ms.InvalidValueError(f"missing='cap' needs a cap for {name!r}; give caps=")
    penalty = IGNORE if rule == "ignore" else cap if rule == "cap" else rule
    return Part(
        name,
        metric,
        weight,
        weight,
        None if penalty is None else float(penalty),
        key=key,
        most=math.inf if cap is None else float(cap),
        blanks_differ=rule == "cap",
    )


def _prepare(reader: ms.RecordReader, parts: Sequence[Part], record: Any) -> tuple[Value, ...]:
    try:
        table = reader.read([record])
        read = [part.values(table) for part in parts]
    except ms.BadItem as bad:
        raise bad.named("a record", record) from None
    return tuple(
        Value(missing, None if value is None else part.prepared(value))
        for ((value,), (missing,)), part in zip(read, parts, strict=True)
    )


def _distance(parts: Sequence[Part], query: Sequence[Value], item: Sequence[Value]) -> float:
    """Add up as `RecordKernel` does, for parts that only Python can call."""
    total = counted = ignored = 0.0
    for part, ours, theirs in zip(parts, query, item, strict=True):
        if part.penalty == IGNORE and (ours.missing or theirs.missing):
            ignored += part.share
            continue
        distance = 0.0
        if ours.prepared is not None and theirs.prepared is not None:
            distance = float(part.metric.distance(ours.prepared, theirs.prepared))
            if not distance >= -_ROUNDING:
                return distance  # It is refused; the other parts must not hide it.
        is_charged = ours.missing + theirs.missing in (1, 1 + part.blanks_differ)
        counted += part.share
        total += part.weight * term.py_func(distance, is_charged, part.penalty or 0.0, part.cap)
    return rescaled.py_func(total, counted, ignored)


def _geometry(parts: Sequence[Part]) -> str:
    rungs = [part.metric.geometry for part in parts]
    if len(parts) > 1 or parts[0].penalty is not None or parts[0].cap < math.inf:
        rungs.append("metric")  # A sum of Hilbert metrics need not be one.
    if any(part.penalty == IGNORE or part.blanks_differ for part in parts):
        rungs.append("symmetric")
    return min(rungs, key=ms.GEOMETRIES.index)


def _is_whole(part: Part) -> bool:
    factors = part.weight, part.penalty or 0.0, 0.0 if part.most == math.inf else part.most
    return part.metric.integer and part.penalty != IGNORE and all(x % 1 == 0 for x in factors)


def sum_of(parts: Sequence[Part], reader: ms.RecordReader, **declarations: Any) -> ms.Metric:
    """Return the metric that adds up these parts, compiled if they all are."""
    parts = [part for part in parts if part.weight]
    # Sums of whole numbers are exact, while they stay far below 2**53.
    integer = all(_is_whole(part) and part.weight < 2**20 for part in parts)
    tolerance = max(part.metric.tolerance for part in parts)
    is_compiled = all(part.metric.kernel is not None for part in parts)
    return ms.Metric(
        functools.partial(_distance, parts),
        prepare=functools.partial(_prepare, reader, parts),
        kernel=functools.partial(RecordKernel, reader, parts) if is_compiled else None,
        # It changes with any part's, so that saved tables are built again.
        version="+".join(dict.fromkeys(str(part.metric.version) for part in parts)),
        geometry=_geometry(parts),
        integer=integer,
        tolerance=tolerance + (0.0 if integer else _SUM_ERROR * len(parts)),
        kind="record",
        proven=all(part.metric.proven for part in parts),
        **declarations,
    )


def fields(
    metrics: Mapping[Hashable, Any],
    weights: Any = None,
    missing: Any = None,
    caps: Any = None,
    keys: Any = None,
) -> ms.Metric:
    """Return a weighted sum of metrics over the fields of a record.

    Parameters
    ----------
    metrics
        A metric for each field: a name, a `Metric` or a function. A field is a key, a column, an
        attribute or a position; or a tuple of those, for a metric that takes a row.
    weights
        By field; 1 where none is given.
    missing
        What None, NaN, NA or NaT means, for all fields or by field. None refuses them. A number is
        their distance, before the weight, from any present value; present values are then at most
        twice that apart, which keeps a metric a metric. ``"ignore"`` leaves the field out and
        scales up the others. ``"cap"`` puts them at the field's cap from everything, each other
        included. Those two are only symmetric.
    caps
        The most that a field's distance counts for, before the weight; for all fields or by field.
    keys
        A function to apply to each present value, for all fields or by field.
    """
    if not isinstance(metrics, Mapping) or not metrics or () in metrics:
        raise ms.InvalidTypeError(
            "metrics must map fields to metrics: {'name': 'levenshtein', ('x', 'y'): 'euclidean'}"
        )
    names = list(metrics)
    given = {"weights": weights, "missing": missing, "caps": caps, "keys": keys}
    settings = zip(
        names,
        weights_of(weights, names),
        *(by_field(given[what], names, what, None) for what in ("missing", "caps", "keys")),
        strict=True,
    )
    parts = [_part(name, ms.as_metric(metrics[name]), *rest) for name, *rest in settings]
    if signed := [part.field for part in parts if part.metric.signed]:
        raise ms.InvalidValueError(
            f"the metric of {signed[0]!r} can be negative, and a sum that stops early needs parts "
            "from 0 up"
        )
    reader = ms.RecordReader(
        tuple(dict.fromkeys(each for name in names for each in columns_in(name)))
    )
    # The parts' versions belong in a cache's key.
    metric = sum_of(parts, reader, summary=SUMMARY, params={"parts": [p.metric for p in parts]})
    is_plain = all(each is plain(each) for each in given.values())
    if is_plain and all(part.metric.fit is None for part in parts):
        return metric
    chosen = {what: plain(each) for what, each in given.items() if each is not None}
    return attrs.evolve(metric, fit=functools.partial(_fit, reader, parts, chosen))


def _fit(
    reader: ms.RecordReader, parts: Sequence[Part], settings: dict[str, Any], items: Any
) -> ms.Metric:
    table, metrics = reader.read(items), {}
    for part in parts:
        if part.metric.fit is None:
            metrics[part.field] = part.metric
            continue
        values, absent = part.values(table)
        positions = [position for position, gone in enumerate(absent) if not gone]
        if not positions:
            raise ms.InvalidValueError(f"no item has a value of {part.field!r} to learn from")
        try:
            metrics[part.field] = part.metric.fitted(part.items([values[at] for at in positions]))
        except ms.BadItem as bad:
            raise part.blame(bad, positions[bad.position]) from None
    return ms.get_metric("fields", metrics=metrics, **settings)
