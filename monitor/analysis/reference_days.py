"""Choosing days to learn from: those that are settled, and those that were normal."""

import math
from collections.abc import Collection
from datetime import date, timedelta

import numpy as np
import pandas as pd

from monitor.analysis.history import History
from monitor.core.alerts import Subject
from monitor.core.counts import ConfusionCounts
from monitor.drift.as_of import REFERENCE_DAYS
from monitor.drift.reference import FEWEST_FIXED_DAYS, Needs
from monitor.metrics.compute import MetricKey, compute_metrics


def settled_days(history: History, version: str | None = None) -> list[date]:
    """Days that have ended, and are final or have a settled base rate."""
    model, rows = history.model, history.rows(version=version)
    windows, days = pd.factorize(rows["day"], sort=True)
    tally = history.cells(rows.assign(window=windows)).per_window(len(days))
    figures = compute_metrics(tally, model.policy_for(version), ["base_rate"])
    waiting = np.any(
        [figures[MetricKey("base_rate", c)].waiting for c in model.watched_classes], axis=0
    )
    doubted = np.bincount(windows, rows["outcome"] != rows["counted"], len(days)) > 0
    settled = ~waiting | ((tally.states["pending"] == 0) & ~doubted)
    now = math.inf if model.labels.complete else history.last_pass.as_of
    return [day for day in days[settled] if history.days[day].ends_at <= now]


def normal_days(history: History, before: date, alert: str, among: Collection[date]) -> list[date]:
    """What a span that starts on `before` is compared with, by the rules of that detector.

    Empty if there are too few such days.
    """
    model, stored = history.model, history.days
    start = max((day.ends_at for day in stored.values() if day.day < before), default=0)
    accepted = (a.since for a in history.acceptances if a.covers(Subject(alert, "down")))
    origin = max((since for since in accepted if since <= start), default=0)
    abnormal = [
        (found.began, found.ended or math.inf)
        for found in history.alerts
        if found.subject.alert == alert and not found.subject.group and found.origin >= origin
    ]
    days = [
        day
        for day in sorted(among)
        if day < before
        and stored[day].starts_at >= origin
        and not any(a < stored[day].ends_at and stored[day].starts_at < b for a, b in abnormal)
    ]
    if model.reference and model.alerting.reference and origin <= model.alerting.reference[0]:
        fixed = [day for day in days if model.reference.start <= day < model.reference.end]
        if len(fixed) >= FEWEST_FIXED_DAYS:
            return fixed
    lag = Needs().days
    trailing = [day for day in days if day < before - timedelta(days=lag)][-REFERENCE_DAYS:]
    chosen = trailing if len(trailing) >= lag else days[:lag]
    return chosen if len(chosen) >= FEWEST_FIXED_DAYS else []


def counts_of(
    history: History, days: Collection[date], version: str | None = None, outcome: str = "outcome"
) -> ConfusionCounts:
    rows = history.rows(version=version)
    return history.cells(rows[rows["day"].isin(days)].assign(window=0), outcome).per_window(1)[0]
