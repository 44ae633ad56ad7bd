"""Finding a large source's new and late predictions.

Each pass counts back to where predictions have lately been landing. Older days are counted when
they are due for a recheck.
"""

from collections.abc import Collection
from dataclasses import replace
from datetime import date
from typing import NamedTuple

import pandas as pd
import sqlalchemy as sa

from monitor.core.calendar import DAY, HOUR, day_of, day_start, days_between
from monitor.core.scans import ChangeScan, RecentRows, ScannedDay, new_token
from monitor.source.changes import counting, recent_rows
from monitor.source.changes.counting import BUCKET
from monitor.source.connection import Source
from monitor.source.dialects.base import Select

MANY_ROWS = 20_000
"""With so many earlier in the newest day, those are counted only once an hour."""


class NewPredictions(NamedTuple):
    rows: RecentRows
    days: dict[date, ScannedDay]
    """Every day of the source. One that has gained or lost settled rows has a new checksum."""
    counts: pd.DataFrame
    """The newest days by bucket, with the rows that have no time or a future one."""
    has_changed: bool


def newest_by_bucket(source: Source, now: float, since: int, seen_until: float) -> Select:
    where = counting.since_or_stray(source, source.predictions, since)
    return counting.predictions_by_bucket(source, now, where, seen_until)


def find(source: Source, now: float, last: ChangeScan, also: Collection[date]) -> NewPredictions:
    assert last.tracking is not None
    zone, before = source.model.timezone, last.tracking.predictions
    newest_day = day_of(before.settled_until, zone)
    midnight = day_start(newest_day, zone)
    since = counting.start_of(before.settled_until - max(BUCKET, recent_rows.longest_lag(before)))
    earlier_today = sum(n for start, n in before.buckets.items() if midnight <= start < since)
    is_due = earlier_today < MANY_ROWS or now // HOUR != last.as_of // HOUR
    can_skip = since > midnight and counting.has_a_time_index(source)
    if not can_skip or (is_due and _rows_between(source, midnight, since) != earlier_today):
        since, earlier_today = midnight, 0
    counts = source.frame(newest_by_bucket(source, now, since, before.seen_until))
    rows, _, upset, has_changed = recent_rows.compare(before, counts, since, now)
    found = counting.scanned_days(source, counts[counts["bucket"] >= since])
    if earlier_today:
        found[newest_day] = ScannedDay(earlier_today + _rows(found, newest_day))
    changed = set(counting.days_of(source, upset))

    # Just after midnight, even rows that are nearly on time belong to the day before.
    reach = min(max(HOUR, recent_rows.longest_lag(rows)), source.model.labels.maturity + DAY)
    first = day_of(before.seen_until - reach, zone)
    earlier = {*days_between(first, newest_day), *(day for day in also if day < newest_day)}
    found |= counting.rows_by_day(source, sorted(earlier), now)
    gains = {day: _rows(found, day) - _rows(last.days, day) for day in earlier}
    changed |= {day for day, n in gains.items() if n}
    if filled := [day for day, n in gains.items() if n > 0]:
        start = day_start(min(filled), zone)
        rows = recent_rows.with_lags(rows, now, [before.seen_until - start])

    days = {d: old for d, old in last.days.items() if d < newest_day and d not in earlier}
    for day, seen in found.items():
        is_same = day in last.days and day not in changed
        days[day] = replace(seen, checksum=last.days[day].checksum if is_same else new_token())
    return NewPredictions(rows, dict(sorted(days.items())), counts, has_changed)


def _rows_between(source: Source, start: int, end: int) -> int:
    table = source.predictions
    count = sa.select(sa.func.count()).select_from(table.sql).where(source.near(table, start, end))
    return int(source.fetch(count)[0][0])


def _rows(days: dict[date, ScannedDay], day: date) -> int:
    return days.get(day, ScannedDay()).rows
