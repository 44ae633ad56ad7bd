"""The change scan finds the days that have changed in the source.

A small source is read whole, and each day gets a checksum of its predictions and labels. Of a large
one, only what is younger than the maturity is counted, and older days are rechecked on a schedule.
"""

from collections.abc import Collection
from dataclasses import replace
from datetime import date, timedelta
from uuid import uuid4

import pandas as pd
import sqlalchemy as sa

from monitor.config.fingerprint import reading_digest
from monitor.core.calendar import day_end, day_of, day_start, days_between
from monitor.core.summaries import ChangeScan, ScannedDay
from monitor.errors import AfterscoreError
from monitor.source.changes import counting, recent_labels
from monitor.source.changes.counting import FUTURE, NO_TIME
from monitor.source.changes.recheck_schedule import days_to_recheck, watched_since
from monitor.source.connection import Relation, Source
from monitor.source.dialects.base import EARLIEST
from monitor.source.rows import Span, merged, timed_in

SMALL = 250_000
"""A source with at most this many rows, in both tables together, is read whole on every pass."""

_MOST_DAYS_BY_INDEX = 1500


def scan_changes(
    source: Source,
    now: float,
    last: ChangeScan | None = None,
    *,
    full: bool = False,
    also: Collection[date] = (),
) -> ChangeScan:
    """Scans the source, and gives each day a checksum that changes when it needs a recount.

    `full` gives the scan a new `generation`, which makes every day due for a recount. The days in
    `also` are counted whatever their age.
    """
    if last and last.settings != reading_digest(source.model):
        last = None
    if last and not (last.is_small or full):
        return _revised(source, now, last, also)
    scan = _whole(source, now, checksum=bool(last and last.is_small))
    if scan.is_small and not (last and last.is_small):
        scan = _whole(source, now, checksum=True)
    # A full recount is noted here and not in the pass, so that it too resumes.
    return replace(scan, generation=_new_checksum() if full or not last else last.generation)


def in_doubt(source: Source, scan: ChangeScan) -> ChangeScan | None:
    """Gives a scan that has every day recounted, if a small source has lost labels since `scan`.

    Otherwise it gives None. Without this, a reload that ends with the same rows would hide that a
    recount saw only some of them.
    """
    if not scan.is_small:
        return None  # its days are rechecked on a schedule anyway
    label_counts = source.frame(
        counting.labels_by_bucket(source, scan.as_of, sa.true(), scan.as_of)
    )
    shrunk = label_counts.loc[label_counts["bucket"] != FUTURE, "n"].sum() < scan.label_rows
    return replace(scan, generation=_new_checksum()) if shrunk else None


def labels_by_day(source: Source, scan: ChangeScan) -> dict[date, int]:
    """Counts labels by the day of their prediction. For a large source this joins every label."""
    if all(day.label_rows is not None for day in scan.days.values()):
        return {day: seen.label_rows for day, seen in scan.days.items() if seen.label_rows}
    every = counting.labels_by_prediction(source, scan.as_of, sa.true(), checksum=False)
    return {day: x["n"] for day, x in counting.by_day(source, source.frame(every), n="sum").items()}


def _whole(source: Source, now: float, *, checksum: bool) -> ChangeScan:
    prediction_counts, days = _count_predictions(source, now, None, set(), checksum=checksum)
    label_counts = source.frame(counting.labels_by_bucket(source, now, sa.true(), now))
    skipped = _skipped(prediction_counts, label_counts)
    if skipped["prediction_without_time"] and not days and not skipped["prediction_in_future"]:
        raise _unreadable(source, source.predictions)
    if skipped["label_with_unreadable_time"] and label_counts["last"].isna().all():
        raise _unreadable(source, source.labels)

    newest = _newest(label_counts)
    label_rows = int(label_counts.loc[label_counts["bucket"] != FUTURE, "n"].sum())
    is_small = sum(day.rows for day in days.values()) + sum(skipped.values()) + label_rows <= SMALL
    buckets, unmatched, since = {}, 0, watched_since(source, now, newest)
    if checksum:
        traced = source.frame(counting.labels_by_prediction(source, now, sa.true(), checksum=True))
        labels = counting.by_day(source, traced, n="sum", checksum="sum")
        for day, seen in days.items():
            rows, total = labels.get(day, {"n": 0, "checksum": 0}).values()
            days[day] = replace(
                seen, checksum=f"{seen.checksum}-{rows:x}-{total:x}", label_rows=rows
            )
        unmatched = int(traced.loc[traced["own"].notna(), "n"].sum())
    if not is_small:
        buckets = recent_labels.begin(source, now, label_counts, since)
        unmatched = sum(bucket.unmatched for bucket in buckets.values())
    skipped["label_without_prediction"] = unmatched
    settings = reading_digest(source.model)
    return ChangeScan(now, settings, is_small, days, label_rows, newest, skipped, buckets, since)


def _revised(source: Source, now: float, last: ChangeScan, also: Collection[date]) -> ChangeScan:
    zone, since = source.model.timezone, watched_since(source, now, last.newest_label)
    where = counting.since_or_stray(source, source.labels, since)
    label_counts = source.frame(counting.labels_by_bucket(source, now, where, last.as_of))
    touched, buckets = recent_labels.revise(source, now, last, label_counts, since)
    # Only the buckets that both scans have watched say anything about the total.
    both = max(since or 0, last.watched_since or 0)
    had, has = (
        sum(bucket.rows for start, bucket in each.items() if recent_labels.is_watched(start, both))
        for each in (last.label_buckets, buckets)
    )

    due = touched.union(days_to_recheck(source, now, last), also)
    young = watched_since(source, now, day_start(max(last.days), zone) if last.days else None)
    first = day_of(young, zone) if young else None
    prediction_counts, counted = _count_predictions(source, now, first, due, checksum=False)
    days = {day: old for day, old in last.days.items() if first and day < first and day not in due}
    for day, seen in counted.items():
        old = last.days.get(day)
        days[day] = (
            old if old and old.rows == seen.rows else replace(seen, checksum=_new_checksum())
        )

    if not source.model.labels.time:
        open_since = last.as_of - source.model.labels.maturity
        due |= {day for day in days if day_end(day, zone) > open_since}
    new_checksum = _new_checksum()
    days |= {day: replace(days[day], checksum=new_checksum) for day in due & days.keys()}
    unmatched = sum(bucket.unmatched for bucket in buckets.values())
    skipped = _skipped(prediction_counts, label_counts) | {"label_without_prediction": unmatched}
    return replace(
        last,
        as_of=now,
        days=dict(sorted(days.items())),
        label_rows=last.label_rows + has - had,
        watched_since=since,
        newest_label=_newest(label_counts) or last.newest_label,
        skipped=skipped,
        label_buckets=buckets,
    )


def _count_predictions(
    source: Source, now: float, first: date | None, also: set[date], *, checksum: bool
) -> tuple[pd.DataFrame, dict[date, ScannedDay]]:
    """Counts the predictions of the days from `first` on, and of the days in `also`.

    It gives a frame of the buckets that were read, which include the rows that belong to no day,
    and then the days.
    """
    table, zone = source.predictions, source.model.timezone
    earlier = {day for day in also if first and day < first}
    by_index = [] if checksum else _days_for_the_index(source, now, first)
    days: dict[date, ScannedDay] = {}
    if by_index:
        days = {
            d: ScannedDay(n) for d, n in counting.rows_by_day(source, [*by_index, *earlier]) if n
        }
        before = EARLIEST if first == by_index[0] else day_start(by_index[0], zone)
        where = counting.since_or_stray(source, table, day_end(by_index[-1], zone), before)
    else:
        where = counting.since_or_stray(source, table, day_start(first, zone) if first else None)
        if spans := merged(Span(day_start(day, zone), day_end(day, zone)) for day in earlier):
            where |= timed_in(source, table, spans)

    prediction_counts = source.frame(
        counting.predictions_by_bucket(source, now, where, checksum=checksum)
    )
    for day, found in counting.by_day(
        source, prediction_counts, n="sum", dated="max", checksum="sum"
    ).items():
        if not first or day >= first or day in earlier:
            new_checksum = f"{found['n']:x}-{found['checksum']:x}"
            days.setdefault(day, ScannedDay(found["n"], bool(found["dated"]), new_checksum))
    return prediction_counts, dict(sorted(days.items()))


def _days_for_the_index(source: Source, now: float, first: date | None) -> list[date]:
    """Lists the past days from `first` on, if an index on the time can count them by itself."""
    table, zone = source.predictions, source.model.timezone
    order = table.time and table.time.is_indexed and source.dialect.order(table.time, table.config)
    if not order or order.slack:
        return []
    today = day_of(now, zone)
    first = first or day_of(counting.oldest(source, table) or now, zone)
    return list(days_between(max(first, today - timedelta(days=_MOST_DAYS_BY_INDEX)), today))


def _skipped(prediction_counts: pd.DataFrame, label_counts: pd.DataFrame) -> dict[str, int]:
    return {
        "prediction_without_time": int(
            prediction_counts.loc[prediction_counts["bucket"] == NO_TIME, "n"].sum()
        ),
        "prediction_in_future": int(
            prediction_counts.loc[prediction_counts["bucket"] == FUTURE, "n"].sum()
        ),
        "label_in_future": int(label_counts.loc[label_counts["bucket"] == FUTURE, "n"].sum()),
        "label_with_unreadable_time": int(label_counts["bad_times"].sum()),
    }


def _newest(label_counts: pd.DataFrame) -> float | None:
    times = label_counts.loc[label_counts["bucket"] >= 0, "last"]
    return float(times.max()) if len(times) else None


def _new_checksum() -> str:
    return uuid4().hex[:12]


def _unreadable(source: Source, table: Relation) -> AfterscoreError:
    assert table.time is not None
    role, value = table.role, source.dialect.text(table.time)
    example = sa.select(value).select_from(table.sql).where(sa.func.trim(value) != "").limit(1)
    such_as = "".join(f", such as {row[0][:40]!r}," for row in source.fetch(example))
    return AfterscoreError(
        f"{role}.time: no value in {table.time.name!r} of {table.place}{such_as} is a readable "
        "time after 1970. Times are read as ISO 8601 (2026-03-01 14:30:00), unless "
        f"{role}.time_format is epoch_seconds, epoch_millis, epoch_micros or a strptime pattern "
        "such as '%d/%m/%Y %H:%M'"
    )
