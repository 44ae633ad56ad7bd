"""What is known right now, over spans of the last days. This is what the gauges show.

Labels come late, so each metric is taken from the newest span in which it is settled, if that is
whole, large and recent enough. Its bounds, its estimate and the counts are those of the span that
ends now.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date, timedelta
from typing import NamedTuple

import numpy as np
import pandas as pd

from monitor.analysis.columns import by_name, days_from, largest_first
from monitor.analysis.drift_input import DriftInput
from monitor.analysis.features import FeatureRanking
from monitor.analysis.history import History
from monitor.analysis.reference_days import counts_of
from monitor.analysis.score_drift import score_shift
from monitor.analysis.scores import Scores
from monitor.analysis.threshold_tuning import Advice, Unsupported, advise, latest_basis
from monitor.config import Model
from monitor.core.alerts import VERSION, Alert, Group, Status
from monitor.core.arrays import Floats
from monitor.core.calendar import DAY, HOUR, day_end, days_between, hour_of
from monitor.core.counts import ConfusionCounts
from monitor.drift.estimate import Estimate
from monitor.drift.psi import ScoreShift
from monitor.labels.as_of import CountsAsOf
from monitor.labels.contradictions import Contradiction
from monitor.labels.delays import DelayCurve
from monitor.metrics.catalogue import METRICS
from monitor.metrics.compute import MetricKey, compute_metrics
from monitor.metrics.spans import Spans, longest_age
from monitor.store import LastPass

_MOST_VERSIONS = 5
_SPAN_DAYS = (1, 7, 28)
_DAILY_SPAN_DAYS = (7, 28)
"""The span lengths for what is counted by the day. One day would be just "today so far"."""


class LatestValue(NamedTuple):
    """One metric, with an element of each array for each group. NaN means that there is none."""

    value: Floats
    support: Floats
    settled_until: Floats
    """When the span that `value` describes ended."""
    bounds: tuple[Floats, Floats] | None = None


@dataclass(frozen=True)
class Span:
    """The spans of one length, for the whole model, or for each segment value or version."""

    days: int
    groups: Sequence[Group | None]
    metrics: dict[MetricKey, LatestValue]
    counts: ConfusionCounts | None = None
    estimates: dict[str, Estimate] = field(default_factory=dict)
    chance_precision: dict[str | None, float] = field(default_factory=dict)
    """The average precision that random scores would have had, by class."""
    score_shifts: dict[str, ScoreShift] = field(default_factory=dict)
    is_by_version: bool = False


@dataclass(frozen=True)
class Latest:
    """Everything that the gauges say about one model."""

    model: Model
    last_pass: LastPass
    spans: list[Span]
    segment_values_omitted: dict[str, int]
    held_days: Counter[str]
    """The number of held days, by the reason for which they are held."""
    days_under_other_settings: int
    days_uncorrected: int
    contradictions: list[Contradiction]
    delay_curves: dict[str, DelayCurve]
    alerts: list[Alert]
    statuses: Sequence[Status]
    advice: Advice | None
    features: FeatureRanking


def latest(
    history: History, drift_input: DriftInput, statuses: Sequence[Status], features: FeatureRanking
) -> Latest:
    """Works out everything that the gauges say about a model, as of the last pass."""
    model, recent = history.model, history.without_strays
    spans, omitted, advice = list(_of_the_model(recent, drift_input)), {}, None
    if model.predictions.tag:
        spans += _over_tags(recent, model.predictions.tag)
    alerted = [alert.subject.group for alert in history.alerts if alert.is_open]
    for segment in model.predictions.segments:
        rows = _by_day(recent, segment)
        sizes = largest_first(rows[rows["window"] > -max(_DAILY_SPAN_DAYS)], "value")
        values = {*sizes.index[: model.exported_segment_values]}
        values |= {group.value for group in alerted if group and group.column == segment}
        omitted[segment] = len(sizes.index.difference(list(values)))
        spans += _of_a_segment(recent, rows, [Group(segment, value) for value in values])
    if model.predictions.model_version:
        spans += _of_the_versions(recent)
    if model.scored_classes:
        scores = Scores(recent)
        spans += (_of_the_scores(scores, drift_input.observed, days) for days in _DAILY_SPAN_DAYS)
        with suppress(Unsupported):
            advice = advise(*latest_basis(scores), model.review_capacity) if model.binary else None
    return Latest(
        model=model,
        last_pass=history.last_pass,
        spans=spans,
        segment_values_omitted=omitted,
        held_days=Counter(day.held for day in history.days.values() if day.held),
        days_under_other_settings=len(history.under_other_settings),
        days_uncorrected=len(history.uncorrected),
        contradictions=history.contradictions,
        delay_curves=drift_input.delay_curves,
        alerts=history.alerts,
        statuses=statuses,
        advice=advice,
        features=features,
    )


def _of_the_model(history: History, drift_input: DriftInput) -> Iterator[Span]:
    """Gives the whole model's spans, which slide by the hour."""
    model, rows = history.model, _by_hour(history).assign(group=0)
    keys = [MetricKey(name) for name, spec in METRICS.items() if "model" in spec.gauges]
    if not model.binary:
        names = (name for name, spec in METRICS.items() if "class" in spec.gauges)
        keys += (MetricKey(name, of_class) for name in names for of_class in model.classes)
    for days in _SPAN_DAYS:
        spans = _spans(history, rows, 1, days * DAY // HOUR, HOUR)
        metrics = _slide(spans, keys, _hour_ends(history))
        estimates = drift_input.estimates(rows[rows["window"] > -spans.length].assign(window=0), 1)
        yield Span(days, [None], metrics, _counts_now(history, rows, spans), estimates)


def _of_the_versions(history: History) -> Iterator[Span]:
    """Gives the spans of the busiest live versions of late, which slide by the hour too."""
    rows, end_of = _by_hour(history), _hour_ends(history)
    figures = ["precision", "recall", "flag_rate"] if history.model.binary else ["accuracy"]
    keys = [MetricKey(name) for name in figures]
    for days in _SPAN_DAYS:
        length = days * DAY // HOUR
        sizes = largest_first(rows[rows["window"] > -length], "version")
        if names := sorted(sizes.index[:_MOST_VERSIONS]):
            group = by_name(rows["version"], {name: i for i, name in enumerate(names)}, -1)
            spans = _spans(history, rows.assign(group=group)[group >= 0], len(names), length, HOUR)
            groups = [Group(VERSION, name) for name in names]
            yield Span(days, groups, _slide(spans, keys, end_of), is_by_version=True)


def _over_tags(history: History, tag: str) -> Iterator[Span]:
    """Gives the averages that need a multilabel model's tags, which are counted by the day."""
    rows = _by_day(history, tag)
    group, tags = pd.factorize(rows["value"])
    keys = [
        MetricKey(n) for n, spec in METRICS.items() if "model" in spec.gauges and spec.needs_tags
    ]
    for days in _DAILY_SPAN_DAYS if len(tags) else ():
        spans = _spans(history, rows.assign(group=group), len(tags), days, DAY)
        spans = spans._replace(groups_are_tags=True)
        yield Span(days, [None], _slide(spans, keys, _day_ends(history)))


def _of_a_segment(history: History, rows: pd.DataFrame, groups: list[Group]) -> Iterator[Span]:
    groups, binary = sorted(groups), history.model.binary
    group = by_name(rows["value"], {found.value: i for i, found in enumerate(groups)}, -1)
    rows = rows.assign(group=group)[group >= 0]
    specs = (spec for spec in METRICS.values() if "segment" in spec.gauges)
    keys = [MetricKey(spec.name) for spec in specs if (spec.per_class if binary else spec.overall)]
    for days in _DAILY_SPAN_DAYS if groups else ():
        spans = _spans(history, rows, len(groups), days, DAY)
        metrics = _slide(spans, keys, _day_ends(history))
        yield Span(days, groups, metrics, _counts_now(history, rows, spans))


def _of_the_scores(scores: Scores, observed: CountsAsOf, days: int) -> Span:
    """Gives the span of `days` days that holds the score metrics and the shift in scores.

    The metrics are those of the newest span that settles the base rate of every class.
    """
    history, model = scores.history, scores.history.model
    recent = _up_to(history.today, days)
    shifts = {c: score_shift(scores, observed, recent, c) for c in model.watched_classes}
    span = Span(days, [None], {}, score_shifts={c: shift for c, shift in shifts.items() if shift})
    rates = [MetricKey("base_rate", of_class) for of_class in model.watched_classes]
    newest = _spans(history, _by_day(history).assign(group=0), 1, days, DAY).newest_settled(rates)
    lasts = [int(found.last_window[0]) for found in newest.values() if not np.isnan(found.value[0])]
    if not lasts:
        return span
    used = _up_to(history.today + timedelta(days=min(lasts)), days)
    counts = counts_of(history, used).map(lambda x: x[None])
    of_counts = compute_metrics(counts, model.label_policy, ["base_rate"])
    until = np.array([_day_ends(history)(min(lasts))])
    for key, column in scores.metrics([used], of_counts).items():
        scope = "class" if key.of_class else "model"
        wanted = scope in METRICS[key.name].gauges and not (model.binary and key.of_class)
        if wanted and not np.isnan(column.value[0]):
            span.metrics[key] = LatestValue(column.value, column.support, until)
            if key.name == "average_precision":
                own = (of_counts[k].value[0] for k in rates if key.of_class in (None, k.of_class))
                span.chance_precision[key.of_class] = float(np.mean([x for x in own if x > 0]))
    return span


def _slide(
    spans: Spans, keys: list[MetricKey], end_of: Callable[[int], float]
) -> dict[MetricKey, LatestValue]:
    """Finds each of the metrics that apply, in the newest span that settles it.

    `end_of` gives the instant at which a window ends.
    """
    found = {}
    for key, settled in spans.newest_settled(keys).items():
        ends = np.array([end_of(window) for window in settled.last_window.tolist()])
        support, until = np.where(np.isnan(settled.value), np.nan, [settled.support, ends])
        found[key] = LatestValue(settled.value, support, until, settled.bounds)
    return found


def _spans(history: History, rows: pd.DataFrame, groups: int, length: int, unit: int) -> Spans:
    """Makes spans of `length` windows of `unit` seconds.

    One that is to stand in for the present must be recent, and begin no earlier than the history.
    """
    policy, every = history.model.label_policy, _by_hour if unit == HOUR else _by_day
    first = int(every(history)["window"].to_numpy().min(initial=0))
    oldest = max(first + length - 1, -int(longest_age(policy) // unit))
    return Spans(history.cells(rows), rows["group"].to_numpy(), groups, length, policy, oldest)


def _counts_now(history: History, rows: pd.DataFrame, spans: Spans) -> ConfusionCounts:
    plain = spans._replace(cells=history.cells(rows, "counted"))
    return plain.ending(range(1)).map(lambda x: x[:, 0])


def _by_hour(history: History) -> pd.DataFrame:
    rows, this_hour = history.rows(), hour_of(history.last_pass.as_of, history.model.timezone)
    return rows.assign(window=(rows["hour"] - this_hour) // HOUR)


def _hour_ends(history: History) -> Callable[[int], float]:
    now = history.last_pass.as_of
    this_hour = hour_of(now, history.model.timezone)
    return lambda hour: min(now, this_hour + (hour + 1) * HOUR)


def _by_day(history: History, segment: str | None = None) -> pd.DataFrame:
    rows = history.rows(segment)
    return rows.assign(window=days_from(history.today, rows))


def _day_ends(history: History) -> Callable[[int], float]:
    today, zone, now = history.today, history.model.timezone, history.last_pass.as_of
    return lambda day: min(now, day_end(today + timedelta(days=day), zone))


def _up_to(last: date, days: int) -> list[date]:
    end = last + timedelta(days=1)
    return list(days_between(end - timedelta(days=days), end))
