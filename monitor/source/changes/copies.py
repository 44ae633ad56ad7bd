"""The change scan of a large source whose rows must be copied before they can be counted.

Most passes copy only the days that can still get labels. Once in a round, a pass copies all days
that other large sources recheck, or more if labels come later than that. Earlier days stay as the
last scan saw them.
"""

import math
from collections.abc import Collection
from dataclasses import replace
from datetime import date

import pandas as pd
import sqlalchemy as sa

from monitor.config import Model
from monitor.core.calendar import DAY, day_of, day_start
from monitor.core.scans import A_MONTH, ChangeScan, ScannedDay
from monitor.source.changes import counting, label_queries
from monitor.source.changes.recheck_schedule import ROUND, days_rechecked
from monitor.source.connection import Source
from monitor.source.dialects.base import EARLIEST, Reach
from monitor.source.dialects.time_bounds import can_be_bounded
from monitor.source.rows import ids, prediction_rows, timed_between

_UNMATCHED = "label_without_prediction"
_ROOM_FOR_LATER = 1.5  # so that a label is found even if it is later than any so far


def lead_and_lag(source: Source, now: float, traced: pd.DataFrame) -> tuple[float, float]:
    """Measures a scan's `label_lead` and `label_lag` on `counting.labels_by_prediction`."""
    times = traced.loc[traced["bucket"] >= 0, ["bucket", "first", "last"]].astype(float).dropna()
    recent = times[times["last"] > now - days_rechecked(source.model) * DAY]
    leads, lags = times["bucket"] - times["first"], recent["last"] - recent["bucket"]
    if source.model.is_one_table:
        return _longest_life_of_an_id(source), max([0, *lags])
    return max([0, *leads]), max([0, *lags])


def is_due_for_recheck(now: float, last: ChangeScan) -> bool:
    return not 0 <= now - last.rechecked_at < ROUND


def span(
    model: Model, now: float, last: ChangeScan, clock: float | None, *, recheck: bool
) -> tuple[float, float]:
    """Gives the time from which a pass needs predictions, and how much earlier it needs labels.

    `clock` is the label clock of the last pass.
    """
    if clock is None or not last.days:
        return 0, 0  # no day is final yet
    newest = day_start(max(last.days), model.timezone)
    since, rechecked = min(clock, newest) - model.labels.maturity - DAY, days_rechecked(model) * DAY
    if not recheck:
        return since, last.label_lead
    since = min(since, now - max(rechecked, _ROOM_FOR_LATER * last.label_lag))
    return since, max(last.label_lead, rechecked)


def start_of_context(model: Model, last: ChangeScan, days: Collection[date]) -> float:
    """Gives the time from which rows are needed to tell whether these days are being purged.

    That is a month before the first of them, or the day before it that has any rows.
    """
    if not days:
        return math.inf
    if not model.labels.time:
        return 0  # only the labels of all earlier days can tell
    first = min(days)
    previous = max((day for day in last.days if day < first), default=first)
    return day_start(min(first - A_MONTH, previous), model.timezone)


def shrunk(scan: ChangeScan, last: ChangeScan, held: Collection[date]) -> list[date]:
    """Lists the days that have lost rows since the `last` scan, or had and have changed again."""

    def has_shrunk(day: date, old: ScannedDay) -> bool:
        new = scan.days.get(day, ScannedDay())
        has_lost = new.rows < old.rows or (new.label_rows or 0) < (old.label_rows or 0)
        return has_lost or (day in held and new.checksum != old.checksum)

    return [d for d in {*last.days, *held} if has_shrunk(d, last.days.get(d, ScannedDay()))]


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
    unmatched = (
        last.skipped[_UNMATCHED] if last and not recheck else _unmatched(source, now, clock or now)
    )
    scan = replace(scan, days=earlier | copied, skipped=scan.skipped | {_UNMATCHED: unmatched})
    if not last:
        return replace(scan, rechecked_at=now)

    rechecked_at, files = now if recheck else last.rechecked_at, scan.files
    if files and not recheck:  # what has changed in them may be in an earlier day
        files = replace(files, next_row_at=min(files.next_row_at, rechecked_at + ROUND))
    return replace(
        scan,
        label_rows=last.label_rows + _matched(scan) - _matched(last),
        newest_label=scan.newest_label or last.newest_label,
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


def _longest_life_of_an_id(source: Source) -> float:
    """In one table, a label may be in an earlier row of the same id."""
    rows = prediction_rows(source, "has_id", where=sa.true())
    life = (sa.func.max(rows.c.at) - sa.func.min(rows.c.at)).label("life")
    lives = sa.select(life).where(rows.c.has_id == 1, rows.c.at >= EARLIEST).group_by(*ids(rows))
    return float(source.fetch(sa.select(sa.func.max(lives.subquery().c.life)))[0][0] or 0)
