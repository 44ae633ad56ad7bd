"""The change scan of a large source whose rows must be copied before they can be counted.

Most passes copy only the days that can still get labels. Once in a round, a pass copies all days
that other large sources recheck, or more if labels come later than that. Earlier days stay as the
last scan saw them.
"""

from dataclasses import replace

import pandas as pd
import sqlalchemy as sa

from monitor.config import Model
from monitor.core.calendar import DAY, day_of, day_start
from monitor.core.scans import ChangeScan
from monitor.source.changes import counting, label_queries
from monitor.source.changes.recheck_schedule import ROUND, days_rechecked
from monitor.source.connection import Source
from monitor.source.dialects.base import Reach
from monitor.source.dialects.time_bounds import can_be_bounded
from monitor.source.rows import timed_between

_UNMATCHED = "label_without_prediction"
_ROOM_FOR_LATER = 1.5  # so that a label is found even if it is later than any so far


def lead_and_lag(model: Model, now: float, traced: pd.DataFrame) -> tuple[float, float]:
    """Measures a scan's `label_lead` and `label_lag` on `counting.labels_by_prediction`."""
    times = traced.loc[traced["bucket"] >= 0, ["bucket", "first", "last"]].astype(float).dropna()
    recent = times[times["last"] > now - days_rechecked(model) * DAY]
    leads, lags = times["bucket"] - times["first"], recent["last"] - recent["bucket"]
    return max([0, *leads]), max([0, *lags])


def is_due_for_recheck(now: float, last: ChangeScan) -> bool:
    return not 0 <= now - last.rechecked_at < ROUND


def reach(
    model: Model, now: float, last: ChangeScan, clock: float | None, *, recheck: bool
) -> Reach:
    """Gives how far back a pass must copy. `clock` is the label clock of the last one."""
    if clock is None or not last.days:
        return Reach()  # no day is final yet
    newest = day_start(max(last.days), model.timezone)
    since, lead = min(clock, newest) - model.labels.maturity - DAY, last.label_lead
    if recheck:
        since = min(since, now - max(days_rechecked(model) * DAY, _ROOM_FOR_LATER * last.label_lag))
        lead = max(lead, days_rechecked(model) * DAY)
    return from_midnight(model, since, lead)


def from_midnight(model: Model, since: float, label_lead: float = 0) -> Reach:
    if since <= 0 or not can_be_bounded(model.predictions):
        return Reach()
    midnight = day_start(day_of(since, model.timezone), model.timezone)
    return Reach(midnight, max(0, midnight - label_lead))


def completed(
    source: Source, scan: ChangeScan, last: ChangeScan | None, clock: float | None, *, recheck: bool
) -> ChangeScan:
    """Turns the scan of a copy into one of the whole source, with what the `last` scan saw."""
    since, now = source.dialect.reach.predictions, scan.as_of
    if not since:
        return replace(scan, rechecked_at=now)
    first = day_of(since, source.model.timezone)
    copied = {day: seen for day, seen in scan.days.items() if day >= first}
    earlier = {day: seen for day, seen in last.days.items() if day < first} if last else {}
    # A label of an earlier day finds no prediction in a short copy, which proves nothing.
    unmatched = _unmatched(source, now, clock or now) if recheck else None
    scan = replace(scan, days=earlier | copied, rechecked_at=now)
    if not last:
        return replace(scan, skipped=scan.skipped | {_UNMATCHED: unmatched or 0})

    rechecked_at, files = now if recheck else last.rechecked_at, scan.files
    if files and not recheck:  # what has changed in them may be in an earlier day
        files = replace(files, next_row_at=min(files.next_row_at, rechecked_at + ROUND))
    return replace(
        scan,
        label_rows=last.label_rows + _matched(scan) - _matched(last),
        newest_label=scan.newest_label or last.newest_label,
        skipped=scan.skipped
        | {_UNMATCHED: last.skipped[_UNMATCHED] if unmatched is None else unmatched},
        files=files,
        label_lead=max(scan.label_lead, last.label_lead),
        label_lag=scan.label_lag if recheck else last.label_lag,
        rechecked_at=rechecked_at,
    )


def _matched(scan: ChangeScan) -> int:
    return sum(day.label_rows or 0 for day in scan.days.values())


def _unmatched(source: Source, now: float, clock: float) -> int:
    """Counts the watched labels that match no prediction. Without a time, none can be told."""
    if not source.labels.time:
        return 0
    copied = source.dialect.reach.predictions + source.model.labels.maturity
    since = max(label_queries.watched_since(source, clock), copied)
    where = timed_between(source, source.labels, since, now)
    return sum(
        n for _, n in source.fetch(counting.unmatched_by_bucket(source, now, where, sa.true()))
    )
