"""A model's gauges. A pass stores them, and every scrape until the next pass repeats them."""

import math
from collections.abc import Iterator
from typing import get_args

from monitor.analysis.latest import Latest, Span
from monitor.core.arrays import Floats, Ints
from monitor.core.counts import ConfusionCounts
from monitor.core.labels import LabelPolicy
from monitor.labels.contradictions import ContradictionKind
from monitor.metrics.catalogue import METRICS
from monitor.metrics.matrix import Matrices
from monitor.outputs.prometheus import drift
from monitor.store import Sample
from monitor.store.records import Hold

# A matrix grows with the square of the classes, and each segment value would repeat it.
_MOST_CLASSES_IN_A_MATRIX, _MOST_CLASSES_IN_A_SEGMENTS_MATRIX = 20, 3

_Column = tuple[str, dict[str, str], Floats | Ints]
"""A gauge's name, its labels, and its value in each of a span's groups."""


def snapshot(latest: Latest) -> list[Sample]:
    """Gives all of a model's gauge samples.

    A value that is not known has no sample, as NaN would spoil any sum over the series.
    """
    samples = [
        *(
            sample
            for span in latest.spans
            for sample in _of_a_span(span, latest.model.label_policy)
        ),
        *_of_the_store(latest),
        *_of_the_advice(latest),
        *drift.of_features(latest.features),
        *drift.of_feeds(latest),
        *drift.of_alerts(latest),
        *drift.of_detectors(latest.statuses),
    ]
    model = {"model": latest.model.name}
    return [Sample(name, model | own, float(x)) for name, own, x in samples if math.isfinite(x)]


def _of_a_span(span: Span, policy: LabelPolicy) -> Iterator[Sample]:
    window, by_segment = {"window": f"{span.days}d"}, any(span.groups)
    columns = list(_metrics(span))
    if span.counts:
        most = _MOST_CLASSES_IN_A_SEGMENTS_MATRIX if by_segment else _MOST_CLASSES_IN_A_MATRIX
        columns += _counts(span.counts, policy, with_matrix=len(policy.classes) <= most)
    groups = [{"segment": g.column, "value": g.value} if g else {} for g in span.groups]
    scope = "segment_" * by_segment
    if span.is_by_version:
        scope, groups = "version_", [{"version": own["value"]} for own in groups]
    for name, labels, values in columns:
        for group, value in zip(groups, values.tolist(), strict=True):
            yield Sample(scope + name, group | window | labels, value)

    for of_class, chance in span.chance_precision.items():
        prefix, labels = _class(of_class)
        yield Sample(f"{prefix}average_precision_baseline_ratio", labels | window, chance)
    for name, shift in span.score_shifts.items():
        prefix, labels = _class(None if policy.binary else name)
        yield Sample(f"{prefix}score_stability_index", labels | window, shift.index)
        yield Sample(f"{prefix}score_stability_limit", labels | window, shift.limit)


def _metrics(span: Span) -> Iterator[_Column]:
    for key, found in span.metrics.items():
        (prefix, labels), spec = _class(key.of_class), METRICS[key.name]
        named = labels | {"figure": key.name}
        yield prefix + spec.gauge, labels, found.value
        yield f"{prefix}support_rows", named, found.support
        yield f"{prefix}settled_until_timestamp_seconds", named, found.settled_until
        if found.bounds and math.isfinite(spec.range[1]):  # a cost is no ratio
            yield f"{prefix}lower_bound_ratio", named, found.bounds[0]
            yield f"{prefix}upper_bound_ratio", named, found.bounds[1]
    for name, (value, low, high) in span.estimates.items():
        if not math.isnan(value[0]):
            yield f"{name}_estimate_ratio", {}, value
            yield "estimate_low_ratio", {"figure": name}, low
            yield "estimate_high_ratio", {"figure": name}, high


def _counts(counts: ConfusionCounts, policy: LabelPolicy, with_matrix: bool) -> Iterator[_Column]:
    if with_matrix:
        matrix, coverage = counts.matrix(policy), counts.label_coverage
        amounts = Matrices(counts, policy).by_amount.logged if policy.has_amounts else None
        for j, predicted in enumerate(policy.classes):
            yield "label_coverage_ratio", {"predicted": predicted}, coverage[:, j]
            for i, actual in enumerate(policy.classes):
                cell = {"actual": actual, "predicted": predicted}
                yield "matrix_rows", cell, matrix[:, i, j]
                if amounts is not None:
                    yield "matrix_amount", cell, amounts[:, i, j]
    yield from (("prediction_rows", {"state": state}, n) for state, n in counts.states.items())
    yield from (("invalid_rows", {"reason": reason}, n) for reason, n in counts.invalid.items())


def _class(name: str | None) -> tuple[str, dict[str, str]]:
    """Gives the prefix and the label of a gauge that is about one class."""
    return ("class_", {"class": name}) if name else ("", {})


def _of_the_advice(latest: Latest) -> Iterator[Sample]:
    """Gives the samples of the advice on thresholds.

    A gauge cannot carry a caution, so advice that needs one is not exported.
    """
    if not (advice := latest.advice) or advice.cautions:
        return
    for goal, choice in advice.goals.items():
        assert choice.threshold is not None
        yield Sample("advised_threshold", {"goal": goal}, choice.threshold)
        yield Sample("advised_daily_flags", {"goal": goal}, choice.flags_per_day)
    if advice.saving is not None:
        yield Sample("advised_daily_saving", {}, advice.saving / len(advice.days))


def _of_the_store(latest: Latest) -> Iterator[Sample]:
    yield Sample("last_success_timestamp_seconds", {}, latest.last_pass.as_of)
    if clock := latest.last_pass.delivered_until(latest.model):
        yield Sample("label_clock_timestamp_seconds", {}, clock)
    for reason, rows in latest.last_pass.skipped.items():
        yield Sample("skipped_rows", {"reason": reason}, rows)
    for hold in get_args(Hold):
        yield Sample("held_dates", {"reason": hold}, latest.held_days[hold])
    yield Sample("dates_under_other_settings", {}, latest.days_under_other_settings)
    yield Sample("dates_uncorrected", {}, latest.days_uncorrected)
    for segment, values in latest.segment_values_omitted.items():
        yield Sample("segment_values_omitted", {"segment": segment}, values)
    found = {contradiction.kind for contradiction in latest.contradictions}
    for kind in get_args(ContradictionKind):
        yield Sample("contradiction", {"kind": kind}, kind in found)
