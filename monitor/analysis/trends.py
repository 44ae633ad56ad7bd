"""Rates over time, with what is normal for each, and the alerts and releases of that time."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from monitor.analysis.drift_input import DriftInput
from monitor.analysis.history import History
from monitor.analysis.normal_range import NormalRange, normal_range
from monitor.analysis.windows import Window
from monitor.core.alerts import Alert

_RATES = ("precision", "recall", "base_rate", "flag_rate")


class Release(NamedTuple):
    """The hour in which a version began to decide, or came back after a rollback."""

    at: int
    version: str


@dataclass(frozen=True)
class Trend:
    """One rate of one class, in windows that follow one another."""

    metric: str
    of_class: str
    windows: Sequence[Window]
    normal: NormalRange | None
    """What was normal at the end of the last window."""
    alerts: list[Alert]
    """The whole model's alerts about this rate."""
    releases: list[Release]


def trends(
    drift_input: DriftInput, windows: Sequence[Window], classes: Sequence[str]
) -> list[Trend]:
    if not windows:
        return []
    history, start, end = drift_input.history, windows[0].start, windows[-1].end
    releases = [release for release in _releases(history) if start <= release.at < end]
    last = int(min(end, history.last_pass.as_of))

    def alerts(name: str, of_class: str) -> list[Alert]:
        return [
            alert
            for alert in history.alerts
            if (alert.subject.spec.metric, alert.subject.group) == (name, None)
            and alert.subject.of_class in (None, of_class)
            and alert.began < end
            and (alert.mitigated or alert.ended or math.inf) > start
        ]

    return [
        Trend(
            name,
            of_class,
            windows,
            normal_range(drift_input, name, of_class, last, last),
            alerts(name, of_class),
            releases,
        )
        for of_class in classes
        for name in _RATES
    ]


def _releases(history: History) -> list[Release]:
    """Finds when each live version first appeared, and when it took over again after a day away.

    The versions of the first day are left out, as they may have run long before it.
    """
    if not history.model.predictions.model_version:
        return []
    rows = history.rows()
    rows = rows[["version", "hour", "n"]].assign(day=pd.factorize(rows["day"], sort=True)[0])
    daily = rows.groupby(["version", "day"]).agg(hour=("hour", "min"), n=("n", "sum")).reset_index()
    daily["share"] = daily["n"] / daily.groupby("day")["n"].transform("sum")
    stint = np.cumsum(daily.groupby("version")["day"].diff() != 1)
    stints = daily.groupby(stint).agg(
        {"version": "first", "day": "first", "hour": "first", "share": "max"}
    )
    is_news = (~stints["version"].duplicated() | (stints["share"] > 0.5)) & (stints["day"] > 0)
    return sorted(map(Release, stints["hour"][is_news].tolist(), stints["version"][is_news]))
