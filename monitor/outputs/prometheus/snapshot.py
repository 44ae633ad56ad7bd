"""What a model's history says now, as gauge samples."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import cache
from itertools import product
from typing import get_args

import numpy as np
import pandas as pd

from monitor.analysis.contradictions import ContradictionKind
from monitor.analysis.drift_input import MOST_VALUES, DriftInput
from monitor.analysis.history import History, by_name, days_from, largest_first
from monitor.core.alerts import Status
from monitor.core.arrays import Floats, Ints, divide
from monitor.core.calendar import DAY, HOUR, day_end, hour_of
from monitor.core.counts import ConfusionCounts
from monitor.core.labels import LabelPolicy
from monitor.metrics.compute import compute_metrics
from monitor.metrics.matrix import MetricKey
from monitor.metrics.spans import Spans
from monitor.outputs.prometheus import drift
from monitor.outputs.prometheus.names import gauge_of
from monitor.outputs.prometheus.scores import DAILY_SPANS, of_scores
from monitor.store import Sample

SPAN_DAYS = (1, 7, 28)

_OF_POSITIVES = ("precision", "recall", "f1", "specificity", "base_rate", "flag_rate")
_OF_ALL_CLASSES = ("accuracy", "macro_f1")
_MOST_CLASSES_IN_A_MATRIX = 20

_Column = tuple[str, dict[str, str], Floats | Ints]
"""A metric, its labels, and its value in each scope. NaN is no sample."""


@dataclass(frozen=True)
class _Scopes:
    """The model, or a segment column's values. Slot 0 is the hour or day that runs now."""

    prefix: str
    labels: list[dict[str, str]]
    keys: list[MetricKey]
    rows: pd.DataFrame
    """With a `slot` and a `scope`."""
    slot_end: Callable[[int], float]


def snapshot(history: History, drift_input: DriftInput, statuses: Sequence[Status]) -> list[Sample]:
    recent = history.without_strays
    samples = [
        *_of_model(recent, drift_input),
        *_of_store(history),
        *drift.of_feeds(drift_input),
        *drift.of_alerts(history.alerts, statuses, history.last_pass.as_of),
        *drift.of_detectors(statuses),
        *of_scores(recent),
    ]
    for segment in history.model.predictions.segments:
        samples += _of_segment(recent, segment)
    model = {"model": history.model.name}
    return [
        Sample(name, model | labels, float(value))
        for name, labels, value in samples
        if math.isfinite(value)
    ]


def _of_model(history: History, drift_input: DriftInput) -> Iterator[Sample]:
    model, now = history.model, history.last_pass.as_of
    rows, this_hour = history.rows(), hour_of(now, model.timezone)
    rows = rows.assign(slot=(rows["hour"] - this_hour) // HOUR, scope=0)
    keys = [MetricKey("accuracy")] if model.predictions.tag else [*map(MetricKey, _OF_ALL_CLASSES)]
    if model.binary:
        keys += map(MetricKey, _OF_POSITIVES + (("cost",) if model.costs else ()))
    else:
        keys += (MetricKey(*pair) for pair in product(_OF_POSITIVES, model.classes))
    scopes = _Scopes("", [{}], keys, rows, lambda slot: min(now, this_hour + (slot + 1) * HOUR))
    for days in SPAN_DAYS:
        yield from _of_span(history, scopes, days, days * DAY // HOUR)
        span = rows[rows["slot"] > -days * DAY // HOUR].assign(slot=0)
        for name, (value, low, high) in drift_input.estimates(span, 1).items():
            if not np.isnan(value[0]):
                window = {"window": f"{days}d"}
                yield Sample(f"{name}_estimate_ratio", window, value[0])
                yield Sample("estimate_low_ratio", window | {"figure": name}, low[0])
                yield Sample("estimate_high_ratio", window | {"figure": name}, high[0])


def _of_segment(history: History, segment: str) -> Iterator[Sample]:
    model, now = history.model, history.last_pass.as_of
    today, rows = history.today, history.rows(segment)
    rows["slot"] = days_from(today, rows)
    recent = largest_first(rows[rows["slot"] > -max(DAILY_SPANS)], "value")
    largest = sorted(recent.index[:MOST_VALUES])
    yield Sample("segment_values_omitted", {"segment": segment}, len(recent) - len(largest))

    names = ("precision", "recall", "base_rate", "flag_rate") if model.binary else _OF_ALL_CLASSES
    rows["scope"] = by_name(rows["value"], {value: i for i, value in enumerate(largest)}, -1)
    scopes = _Scopes(
        prefix="segment_",
        labels=[{"segment": segment, "value": value} for value in largest],
        keys=[MetricKey(name) for name in names],
        rows=rows[rows["scope"] >= 0],
        slot_end=cache(
            lambda slot: min(now, day_end(today + timedelta(days=slot), model.timezone))
        ),
    )
    for days in DAILY_SPANS if largest else ():
        yield from _of_span(history, scopes, days, days)


def _of_span(history: History, scopes: _Scopes, days: int, length: int) -> Iterator[Sample]:
    policy, where = (
        history.model.label_policy,
        (scopes.rows["scope"].to_numpy(), len(scopes.labels), length),
    )
    counted = Spans(history.cells(scopes.rows, "counted"), *where).ending(range(1))
    # A matrix grows with the square of the classes, and each segment value would repeat it.
    with_matrix = len(policy.classes) <= (3 if scopes.prefix else _MOST_CLASSES_IN_A_MATRIX)
    columns = [
        *_counts(ConfusionCounts(counted.counts[:, 0]), policy, with_matrix),
        *_figures(Spans(history.cells(scopes.rows), *where), scopes, policy),
    ]
    for name, labels, values in columns:
        for scope, value in zip(scopes.labels, values.tolist(), strict=True):
            if value == value:
                yield Sample(scopes.prefix + name, {**scope, "window": f"{days}d", **labels}, value)


def _figures(spans: Spans, scopes: _Scopes, policy: LabelPolicy) -> Iterator[_Column]:
    current = compute_metrics(spans.ending(range(1)), policy)
    for key, settled in spans.newest_settled(policy, scopes.keys).items():
        prefix, labels = ("class_", {"class": key.of_class}) if key.of_class else ("", {})
        named, absent = labels | {"figure": key.name}, 0 * settled.value
        until = np.array([scopes.slot_end(slot) for slot in settled.last_slot.tolist()])
        yield prefix + gauge_of(key.name), labels, settled.value
        yield f"{prefix}support_rows", named, settled.support + absent
        yield f"{prefix}settled_until_timestamp_seconds", named, until + absent
        if key.name != "cost":
            yield f"{prefix}lower_bound_ratio", named, current[key].low[:, 0]
            yield f"{prefix}upper_bound_ratio", named, current[key].high[:, 0]


def _counts(tally: ConfusionCounts, policy: LabelPolicy, with_matrix: bool) -> Iterator[_Column]:
    if with_matrix:
        matrix, coverage = tally.matrix(policy), divide(tally.labelled.sum(-2), tally.decided)
        for j, predicted in enumerate(policy.classes):
            yield "label_coverage_ratio", {"predicted": predicted}, coverage[:, j]
            for i, actual in enumerate(policy.classes):
                yield "matrix_rows", {"actual": actual, "predicted": predicted}, matrix[:, i, j]
    yield from (("prediction_rows", {"state": state}, n) for state, n in tally.states.items())
    yield from (("invalid_rows", {"reason": reason}, n) for reason, n in tally.invalid.items())


def _of_store(history: History) -> Iterator[Sample]:
    yield Sample("last_success_timestamp_seconds", {}, history.last_pass.as_of)
    if clock := history.last_pass.label_clock(history.model):
        yield Sample("label_clock_timestamp_seconds", {}, clock)
    for reason, rows in history.last_pass.skipped.items():
        yield Sample("skipped_rows", {"reason": reason}, rows)
    holds = Counter(day.held for day in history.days.values())
    for hold in ("retention", "reload"):
        yield Sample("held_dates", {"reason": hold}, holds[hold])
    yield Sample("dates_under_other_settings", {}, len(history.under_other_settings))
    found = {contradiction.kind for contradiction in history.contradictions}
    yield from (
        Sample("contradiction", {"kind": kind}, kind in found)
        for kind in get_args(ContradictionKind)
    )
