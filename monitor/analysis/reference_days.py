"""The choice of days to learn from: those that are settled, and those that were normal."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from datetime import date

import numpy as np
import pandas as pd

from monitor.analysis.history import History
from monitor.core.alerts import SHIFT_ALERTS, Subject, in_force
from monitor.core.calendar import day_of, day_start
from monitor.core.counts import ConfusionCounts
from monitor.drift.reference import (
    Needs,
    Reference,
    Scope,
    Series,
    origin_of,
    reference_for,
    with_period,
)
from monitor.labels.as_of import CountsAsOf
from monitor.metrics.compute import MetricKey, compute_metrics


def settled_days(history: History, version: str | None = None) -> list[date]:
    """Lists the days that have ended, and are final or have a settled base rate."""
    model, rows = history.model, history.rows(version=version)
    windows, days = pd.factorize(rows["day"], sort=True)
    counts = history.cells(rows.assign(window=windows)).per_window(len(days))
    metrics = compute_metrics(counts, model.policy_for(version), ["base_rate"])
    waiting = np.any(
        [metrics[MetricKey("base_rate", c)].waiting for c in model.watched_classes], axis=0
    )
    doubted = np.bincount(windows, rows["outcome"] != rows["counted"], len(days)) > 0
    settled = ~waiting | ((counts.states["pending"] == 0) & ~doubted)
    now = math.inf if model.labels.complete else history.last_pass.as_of
    return [day for day in days[settled] if history.days[day].ends_at <= now]


@dataclass(frozen=True)
class Normal:
    """What a detector takes to be normal for a rate, and the days that it learnt that from."""

    reference: Reference
    days: list[date]


def normal_for(
    history: History,
    observed: CountsAsOf,
    key: MetricKey,
    start: int,
    on: int,
    among: Collection[date] | None = None,
) -> Normal | None:
    """Finds what to compare a span with: the reference that the metric's detector had at `on`.

    The span begins at `start`. `among` narrows the days that may be used.
    """
    model, zone = history.model, history.model.timezone
    assert key.of_class is not None
    subject = Subject(SHIFT_ALERTS[key.name].name, "down", None if model.binary else key.of_class)
    series = Series.of(key.name, observed, model.classes.index(key.of_class))
    if among is not None:
        usable = np.isin(observed.days[:-1], [day_start(day, zone) for day in among])
        series = series._replace(settled=series.settled & usable)
    origin = origin_of(subject, in_force(history.acceptances, history.alerts), start)
    own = [a for a in history.alerts if a.subject._replace(direction="down") == subject]
    day = min(observed.day_of(on), observed.today)
    scope = Scope(day, origin, None, [alert for alert in own if alert.origin == origin])
    scope = with_period(observed, series, scope, Needs(), model.alerting.reference)
    if found := reference_for(observed, series, scope, start):
        return Normal(found, [day_of(midnight, zone) for midnight in observed.days[found.days]])
    return None


def counts_of(
    history: History, days: Collection[date], version: str | None = None, outcome: str = "outcome"
) -> ConfusionCounts:
    """Adds up the confusion counts of these days, as one window."""
    rows = history.rows(version=version)
    return history.total(rows[rows["day"].isin(days)], outcome)
