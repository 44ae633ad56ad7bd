"""The alerts that history would have raised. This reads the source, and never the store."""

from dataclasses import dataclass, replace
from datetime import timedelta

import numpy as np
import pandas as pd

from monitor.analysis.columns import integers
from monitor.analysis.drift_input import empty_cube, largest_groups
from monitor.config import Model
from monitor.core.alerts import VERSION, Alert, AlertPolicy, Group
from monitor.core.calendar import DAY, HOUR, after_the_last_pause, day_of, day_start
from monitor.core.summaries import NO_BAND
from monitor.drift.cube import Part, Rows
from monitor.drift.replay import replay
from monitor.drift.timeline import Changes, Timeline
from monitor.source import Source, arrivals, count_rows, open_source
from monitor.source.arrivals import BY_BAND, WHOLE_MODEL

_DAYS_AT_ONCE = 92


@dataclass(frozen=True)
class Past:
    """A model's history, ready to be replayed from `start` to `end`."""

    timeline: Timeline
    start: int
    end: int

    def alerts(self, alerting: AlertPolicy, stride: int = DAY) -> list[Alert]:
        timeline, span = self.timeline, (self.start, self.end)
        alerts = replay(timeline, alerting, *span, stride=stride, by_group=False)
        if timeline.cube.groups:
            # They are most of the work and never page, so they get a longer stride.
            found = replay(timeline, alerting, *span, only=["PrecisionDrop"], stride=7 * DAY)
            alerts += (alert for alert in found if alert.subject.group)
        return sorted(alerts, key=lambda alert: alert.opened_at)


def backtest(model: Model, now: float) -> list[Alert]:
    with open_source(model) as source:
        past = read_past(source, now)
    return past.alerts(model.alerting) if past else []


def read_past(source: Source, now: float) -> Past | None:
    """Counts every prediction and every label by when it was known. None if there are no rows."""
    model, (scanned, _) = source.model, count_rows(source, now)
    days = after_the_last_pause(sorted(scanned))
    batches = (days[i : i + _DAYS_AT_ONCE] for i in range(0, len(days), _DAYS_AT_ONCE))
    if not (found := [rows for batch in batches if len(rows := arrivals(source, batch, now))]):
        return None
    events = pd.concat(found, ignore_index=True)
    events = events.astype(dict.fromkeys(events.columns.difference(["version", "value"]), float))
    if model.labels.complete:
        model = _as_it_was_filled(model, events)
    groups, changes = _changes(model, events)

    last_day = day_of(min(now, events["known_at"].max()), model.timezone) + timedelta(days=1)
    cube = empty_cube(model, days[0], last_day, groups, changes["bands"].rows.key)
    midnights = [day_start(day, model.timezone) for day in days if scanned[day].dated]
    # A finished export was not yet complete at the moments that are replayed.
    policy = replace(model.label_policy, complete=False)
    timeline = Timeline(cube, changes, policy, np.isin(cube.days[:-1], midnights))
    end = min(int(now), day_start(last_day, model.timezone) + HOUR)
    return Past(timeline, int(cube.days[0]), end)


def _as_it_was_filled(model: Model, events: pd.DataFrame) -> Model:
    """Gives the model with a maturity that covers nearly all the delays of its labels.

    A finished export needs no maturity, but a replay of how it filled up does.
    """
    labels = events[events["previous"].notna() & (events["part"] == WHOLE_MODEL)]
    delays, n = labels["known_at"] - labels["time"], labels["n"]
    nearly_all = np.quantile(delays, 0.999, weights=n, method="inverted_cdf") if len(n) else 0
    maturity = max(model.labels.maturity, float(nearly_all))
    return model.model_copy(
        update={"labels": model.labels.model_copy(update={"maturity": maturity})}
    )


def _changes(model: Model, events: pd.DataFrame) -> tuple[list[Group], dict[Part, Changes]]:
    """Sorts the result of `arrivals` into the parts of a count cube, and names its groups."""
    # All that matters of a prediction with no decision is that it was made.
    events = events[(events["predicted"] >= 0) | events["previous"].isna()]
    moved = events[events["previous"].notna()]
    left = moved.assign(actual=moved["previous"], delay=moved["previous_delay"])
    left[["n", "retries"]] *= -1
    events = pd.concat([events, left], ignore_index=True)

    part, decided = events["part"], events["predicted"] >= 0
    live = ~events["version"].isin(model.shadow_versions)
    by_column = {
        name: events[live & (part == i)] for i, name in enumerate(model.predictions.segments)
    }
    if model.predictions.model_version:
        by_column[VERSION] = events[part == WHOLE_MODEL].assign(value=events["version"])
    groups: list[Group] = []
    keyed = {}
    for column, rows in by_column.items():
        own = largest_groups(model, column, rows[rows["predicted"] >= 0])
        places = {group.value: len(groups) + i for i, group in enumerate(own)}
        keyed[column] = rows.assign(key=rows["value"].map(places)).dropna(subset="key")
        groups += own

    nothing, cells = events[:0].assign(key=0), events[live & (part == WHOLE_MODEL)]
    in_groups = pd.concat([nothing, *keyed.values()])
    flags = events[live & (part == BY_BAND) & (events["predicted"] >= model.binary)]
    delays = events[live & decided & events["delay"].notna()]
    parts: dict[Part, pd.DataFrame] = {
        "cells": cells.assign(key=0),
        "versions": keyed.get(VERSION, nothing),
        "groups": in_groups[in_groups["predicted"] >= 0],
        "bands": flags.assign(key=flags["band"].fillna(NO_BAND)),
        "delays": delays.assign(key=delays["delay"]),
    }
    return groups, {
        name: Changes(integers(rows, "known_at")[0], Rows(*integers(rows, *Rows._fields)))
        for name, rows in parts.items()
    }
