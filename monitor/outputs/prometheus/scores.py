"""Ranking, calibration, score drift and threshold advice, as gauge samples."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import date, timedelta

import numpy as np

from monitor.analysis.history import History, days_from
from monitor.analysis.reference_days import counts_of
from monitor.analysis.scores import Scores
from monitor.analysis.threshold_tuning import Unsupported, advise, latest_basis, score_shift
from monitor.core.calendar import day_end, days_between
from monitor.core.counts import ConfusionCounts
from monitor.metrics.compute import compute_metrics
from monitor.metrics.matrix import MetricKey
from monitor.metrics.spans import Spans
from monitor.outputs.prometheus.names import gauge_of
from monitor.store import Sample

DAILY_SPANS = (7, 28)
"""For what is counted by the day. "Today so far" is no span to watch."""


def of_scores(history: History) -> Iterator[Sample]:
    model, scores = history.model, Scores(history)
    if not model.scored_classes:
        return
    today = history.today
    for length in DAILY_SPANS:
        for name, labels, value in (
            *_settled(scores, today, length),
            *_shifts(scores, today, length),
        ):
            yield Sample(name, labels | {"window": f"{length}d"}, value)
    if model.binary:
        with suppress(Unsupported):
            yield from _advice(scores)


def _settled(scores: Scores, today: date, length: int) -> Iterator[Sample]:
    history, model = scores.history, scores.history.model
    keys = [MetricKey("base_rate", name) for name in model.watched_classes]
    rows = history.rows()
    cells = history.cells(rows.assign(slot=days_from(today, rows)))
    spans = Spans(cells, 0 * cells.n, 1, length).newest_settled(model.label_policy, keys).values()
    if not (lasts := [int(span.last_slot[0]) for span in spans if not np.isnan(span.value[0])]):
        return
    last = today + timedelta(days=min(lasts))
    days = _span(last, length)
    of_counts = compute_metrics(
        ConfusionCounts(counts_of(history, days).counts[None]), model.label_policy
    )
    until = min(history.last_pass.as_of, day_end(last, model.timezone))
    for key, figure in scores.figures([days], of_counts).items():
        if np.isnan(figure.value[0]) or (model.binary and key.of_class):
            continue
        prefix, labels = ("class_", {"class": key.of_class}) if key.of_class else ("", {})
        named = labels | {"figure": key.name}
        yield Sample(prefix + gauge_of(key.name), labels, figure.value[0])
        yield Sample(f"{prefix}support_rows", named, figure.support[0])
        yield Sample(f"{prefix}settled_until_timestamp_seconds", named, until)
        if key.name == "average_precision":
            rates = [of_counts[k].value[0] for k in keys if key.of_class in (None, k.of_class)]
            baseline = np.mean([rate for rate in rates if rate > 0])
            yield Sample(f"{prefix}average_precision_baseline_ratio", labels, baseline)


def _shifts(scores: Scores, today: date, length: int) -> Iterator[Sample]:
    model = scores.history.model
    for of_class in model.watched_classes:
        if shift := score_shift(scores, _span(today, length), of_class):
            prefix, labels = ("", {}) if model.binary else ("class_", {"class": of_class})
            yield Sample(f"{prefix}score_stability_index", labels, shift.index)
            yield Sample(f"{prefix}score_stability_limit", labels, shift.limit)


def _advice(scores: Scores) -> Iterator[Sample]:
    """A gauge cannot carry a caution, so advice that needs one is not exported."""
    advice = advise(*latest_basis(scores), scores.history.model.review_capacity)
    if advice.cautions:
        return
    for goal, choice in advice.goals.items():
        assert choice.threshold is not None
        yield Sample("advised_threshold", {"goal": goal}, choice.threshold)
        yield Sample("advised_daily_flags", {"goal": goal}, choice.flags_per_day)
    if advice.saving is not None:
        yield Sample("advised_daily_saving", {}, advice.saving / len(advice.days))


def _span(last: date, length: int) -> list[date]:
    end = last + timedelta(days=1)
    return list(days_between(end - timedelta(days=length), end))
