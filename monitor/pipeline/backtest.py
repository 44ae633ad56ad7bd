"""The alerts that history would have raised. This reads the source, and never the store."""

from dataclasses import replace
from datetime import timedelta

import numpy as np
import pandas as pd

from monitor.analysis.drift_input import empty_cube, largest_groups
from monitor.analysis.history import integers
from monitor.config import Model
from monitor.core.alerts import VERSION, Alert
from monitor.core.calendar import DAY, HOUR, after_the_last_pause, day_of, day_start
from monitor.drift.cube import CountCube
from monitor.drift.replay import WHOLE_MODEL, Changes, Timeline, replay
from monitor.source import arrivals, open_source, scan_changes

_DAYS_AT_ONCE = 92


def backtest(model: Model, now: float) -> list[Alert]:
    with open_source(model) as source:
        days = after_the_last_pause(sorted(scan_changes(source, now).days))
        batches = (days[i : i + _DAYS_AT_ONCE] for i in range(0, len(days), _DAYS_AT_ONCE))
        found = [rows for batch in batches if len(rows := arrivals(source, batch, now))]
    if not found:
        return []
    events = _by_group(model, pd.concat(found, ignore_index=True))
    if model.labels.complete:
        model = _as_it_was_filled(model, events)
    last_day = day_of(min(now, events["known_at"].max()), model.timezone) + timedelta(days=1)
    making = events[events["previous"].isna() & events["column"].notna()]
    groups = [
        g for name, own in making.groupby("column") for g in largest_groups(model, str(name), own)
    ]
    cube = empty_cube(model, days[0], last_day, groups)

    index: dict[object, int] = {group: i for i, group in enumerate(groups)}
    pairs = zip(events["column"].tolist(), events["value"].tolist(), strict=True)
    events["group"] = [index.get(pair, WHOLE_MODEL) for pair in pairs]
    events = events[events["column"].isna() | (events["group"] != WHOLE_MODEL)]
    group, time, known_at = integers(events, "group", "time", "known_at")
    # Groups are scored by the day, so nothing of theirs needs to be known before it ends.
    ends = cube.days[cube.day(time) + 1]
    events["known_at"] = np.where(group == WHOLE_MODEL, known_at, np.maximum(known_at, ends))

    start, end = int(cube.days[0]), min(int(now), day_start(last_day, model.timezone) + HOUR)

    def timeline(cube: CountCube, rows: pd.DataFrame) -> Timeline:
        # A finished export was not yet complete at the moments that are replayed.
        return Timeline(cube, _changes(rows), replace(model.label_policy, complete=False))

    whole = timeline(empty_cube(model, days[0], last_day, []), events[group == WHOLE_MODEL])
    alerts = replay(whole, model.alerting, start, end)
    if cube.groups:
        # They are most of the work and never page, so they get a longer stride.
        grouped = timeline(cube, events)
        found_too = replay(
            grouped, model.alerting, start, end, only=["PrecisionDrop"], stride=7 * DAY
        )
        why = {(a.subject, a.opened_at): a.explanation for a in found_too}
        alerts = [
            replace(a, explanation=why.get((a.subject, a.opened_at), a.explanation)) for a in alerts
        ]
        alerts += (alert for alert in found_too if alert.subject.group)
    return sorted(alerts, key=lambda alert: alert.opened_at)


def _as_it_was_filled(model: Model, events: pd.DataFrame) -> Model:
    """Gives the model with a maturity that covers nearly all the delays of its labels.

    A finished export needs no maturity, but a replay of how it filled up does.
    """
    labels = events[events["previous"].notna() & events["column"].isna()]
    delays, n = labels["known_at"] - labels["time"], labels["n"]
    nearly_all = np.quantile(delays, 0.999, weights=n, method="inverted_cdf") if len(n) else 0
    maturity = max(model.labels.maturity, float(nearly_all))
    return model.model_copy(
        update={"labels": model.labels.model_copy(update={"maturity": maturity})}
    )


def _by_group(model: Model, events: pd.DataFrame) -> pd.DataFrame:
    """Gives the events a `column` that names their segment column, or is null for the model.

    The whole model's events are also copied under their version. A shadow version keeps only those.
    """
    events["column"] = events["segment"].map(dict(enumerate(model.predictions.segments)))
    # All that matters of a prediction with no decision is that it was made.
    is_prediction = events["previous"].isna() & (events["segment"] < 0)
    events = events[(events["predicted"] >= 0) | is_prediction]
    parts = [events[~events["version"].isin(model.shadow_versions)]]
    if model.predictions.model_version:
        whole = events[(events["segment"] < 0) & (events["predicted"] >= 0)]
        parts.append(whole.assign(column=VERSION, value=whole["version"]))
    return pd.concat(parts, ignore_index=True)


def _changes(events: pd.DataFrame) -> Changes:
    moved = events[events["previous"].notna()]
    both = pd.concat([events, moved.assign(actual=moved["previous"], n=-moved["n"])])
    return Changes(*integers(both, *Changes._fields))
