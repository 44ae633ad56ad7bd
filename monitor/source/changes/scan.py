"""The change scan finds the days that have changed in the source.

A small source is read whole, and each day gets a checksum of its predictions and labels. A large
one is counted whole once, and revision.py takes it from there, or copies.py if its rows must be
copied to be counted. Unchanged files are not read.
"""

import math
from collections.abc import Collection
from dataclasses import replace
from datetime import date, timedelta

import pandas as pd
import sqlalchemy as sa

from monitor.config.fingerprint import reading_digest
from monitor.core import scans
from monitor.core.calendar import DAY, day_of, day_start, days_between
from monitor.core.scans import (
    Changes,
    ChangeScan,
    Files,
    ScannedDay,
    Tracking,
    Unfinished,
    new_token,
)
from monitor.errors import AfterscoreError
from monitor.source.changes import copies, counting, label_queries, recent_rows
from monitor.source.changes.counting import BUCKET, FUTURE, NO_PREDICTION, NO_TIME
from monitor.source.changes.new_labels import NewLabels
from monitor.source.changes.recheck_schedule import days_to_recheck
from monitor.source.changes.revision import revised
from monitor.source.connection import Relation, Source
from monitor.source.dialects.base import Reach
from monitor.source.rounded_ids import refuse_rounded_ids

SMALL = 250_000  # REMOVE: monitor.core.scans.SMALL_SOURCE

_MOST_DAYS_BY_INDEX = 1500


def scan_changes(
    source: Source,
    now: float,
    last: ChangeScan | None,
    clock: float | None,
    *,
    full: bool = False,
    also: Collection[date] = (),
    thorough: bool = False,
    unfinished: Unfinished = Unfinished(),  # noqa: B008
    since: float = 0,
) -> Changes:
    """Scans the source, and gives each day a checksum that changes when it needs a recount.

    `clock` is the last pass's label clock. `full` makes every day due for a recount, and `also`
    makes some days due. `thorough` has dense labels counted now, and not only once an hour.
    The last two say how far back rows must be copied; `since` is for a trial, which needs fewer.
    """
    signature = source.signature()
    if last and not _can_go_on_from(source, last, now):
        last = None
    if last and not (full or also) and _is_as_it_was(source, now, last, signature):
        return Changes(replace(last, as_of=now))
    if source.dialect.copies_rows:
        last = None if full else last
        unfinished = replace(unfinished, due=[*unfinished.due, *also])
        return Changes(_of_a_copy(source, now, signature, last, clock, unfinished, since))
    if signature or not (last and last.tracking):
        refuse_rounded_ids(source)
    if last and (tracking := last.tracking) and not full:
        if not (last.files and last.files.signature == signature):
            last = replace(last, files=Files(signature, changed_at=now) if signature else None)
        # A replica's clock may be a little behind that of the one that made the last pass.
        return revised(
            NewLabels(source, max(now, *last.seen), last, tracking, clock, thorough), also
        )

    was_small = bool(last and last.is_small)
    scan = _whole(source, now, signature, checksum=was_small)
    if scan.is_small and not was_small:
        scan = _whole(source, now, signature, checksum=True)
    # A full recount is noted here and not in the pass, so that it too resumes.
    goes_on = last and scan.is_small and not full
    return Changes(replace(scan, generation=last.generation if last and goes_on else new_token()))


def count_rows(source: Source, now: float) -> tuple[dict[date, ScannedDay], int]:
    """Counts each day's predictions, and all labels, up to `now`."""
    source.reach_to(Reach())
    prediction_counts, days = _count_predictions(source, now, checksum=False)
    label_counts, labels = _count_labels(source, now, only_recent=False)
    skipped = counting.skipped(prediction_counts, label_counts)
    _refuse_unreadable_times(source, days, skipped, label_counts)
    return days, labels


def in_doubt(source: Source, scan: ChangeScan) -> ChangeScan | None:
    """Gives a scan that has every day recounted, if a small source has lost labels since `scan`.

    Otherwise it gives None. Without this, a reload that ends with the same rows would hide that a
    recount saw only some of them.
    """
    if source.dialect.copies_rows:
        return None  # the scan and the recounts saw the same rows
    if not scan.is_small:
        return None  # a day that has lost labels is looked at again anyway
    _, labels = _count_labels(source, scan.as_of, only_recent=False)
    return replace(scan, generation=new_token()) if labels < scan.label_rows else None


def labels_by_day(source: Source, scan: ChangeScan) -> dict[date, int]:
    """Counts labels by the day of their prediction. For a large source this joins every label."""
    if all(day.label_rows is not None for day in scan.days.values()):
        return {day: seen.label_rows for day, seen in scan.days.items() if seen.label_rows}
    every = counting.labels_by_prediction(source, scan.as_of, sa.true(), sa.true())
    return {day: x["n"] for day, x in counting.by_day(source, source.frame(every), n="sum").items()}


def _can_go_on_from(source: Source, last: ChangeScan, now: float) -> bool:
    """It cannot if rows are read otherwise now, or if it took in rows far in the future."""
    was_ahead = not last.is_small and max(last.seen) > now + BUCKET
    has_moved = not last.is_small and source.dialect.copies_rows
    return last.settings == reading_digest(source.model) and not (was_ahead or has_moved)


def _is_as_it_was(source: Source, now: float, last: ChangeScan, signature: str | None) -> bool:
    """Says whether the source is files in which there is nothing left to find."""
    files, tracking = last.files, last.tracking
    if not (files and files.signature == signature and last.as_of <= now < files.next_row_at):
        return False
    return not tracking or (
        tracking.checked_at >= files.changed_at and not days_to_recheck(source, now, last)
    )


def _of_a_copy(
    source: Source,
    now: float,
    signature: str | None,
    last: ChangeScan | None,
    clock: float | None,
    unfinished: Unfinished,
    start: float,
) -> ChangeScan:
    """Scans a copy that has all that the pass will recount or look at, so that both agree."""
    model, recheck = source.model, not last or copies.is_due_for_recheck(now, last)

    def scanned(since: float, label_lead: float = 0) -> ChangeScan:
        source.reach_to(copies.from_midnight(model, since, label_lead))
        refuse_rounded_ids(source)
        scan = _whole(source, now, signature, checksum=True)
        scan = replace(scan, generation=last.generation if last else new_token())
        return copies.completed(source, scan, last, clock, recheck=recheck)

    if not last or last.rows + last.label_rows <= min(SMALL, scans.SMALL_SOURCE):
        return scanned(start)
    since, lead = copies.span(model, now, last, clock, recheck=recheck)
    wanted = [*unfinished.due, *(unfinished.doubted if recheck else ())]
    since = min(since, copies.start_of_context(model, last, wanted))
    # If rows have gone, the days before are needed too. If those have lost rows as well, all are.
    for _ in range(2):
        scan = scanned(since, lead)
        since = copies.start_of_context(model, last, copies.shrunk(scan, last, unfinished.held))
        if since >= source.dialect.reach.predictions:
            return scan
    return scanned(0)


def _whole(source: Source, now: float, signature: str | None, *, checksum: bool) -> ChangeScan:
    prediction_counts, days = _count_predictions(source, now, checksum=checksum)
    rows = sum(day.rows for day in days.values())
    most = math.inf if source.dialect.copies_rows else min(SMALL, scans.SMALL_SOURCE)
    label_counts, label_rows = _count_labels(source, now, only_recent=rows > most)
    skipped = counting.skipped(prediction_counts, label_counts)
    if not source.dialect.reach.predictions:
        _refuse_unreadable_times(source, days, skipped, label_counts)

    tracking, unmatched, lead, lag = None, 0, 0.0, 0.0
    if rows + sum(skipped.values()) + label_rows > most:
        tracking = _start_tracking(source, now, rows, prediction_counts, label_counts)
        unmatched = sum(tracking.unmatched.values())
    elif checksum:
        every = counting.labels_by_prediction(source, now, sa.true(), sa.true(), checksum=True)
        traced = source.frame(every)
        labels = counting.by_day(source, traced, n="sum", checksum="sum")
        for day, seen in days.items():
            n, total = labels.get(day, {"n": 0, "checksum": 0}).values()
            days[day] = replace(seen, checksum=f"{seen.checksum}-{n:x}-{total:x}", label_rows=n)
        unmatched = counting.total(traced, NO_PREDICTION)
        if source.dialect.copies_rows:
            lead, lag = copies.lead_and_lag(source, now, traced)
    next_row_at = counting.next_time(prediction_counts, label_counts)
    return ChangeScan(
        as_of=now,
        settings=reading_digest(source.model),
        days=days,
        label_rows=label_rows,
        newest_label=recent_rows.first_seen(label_counts, now).seen_until or None,
        skipped=skipped | {"label_without_prediction": unmatched},
        tracking=tracking,
        files=Files(signature, 0, next_row_at) if signature else None,
        label_lead=lead,
        label_lag=lag,
    )


def _start_tracking(
    source: Source,
    now: float,
    rows: int,
    prediction_counts: pd.DataFrame,
    label_counts: pd.DataFrame,
) -> Tracking:
    zone = source.model.timezone
    predictions, labels = (
        recent_rows.first_seen(x, now) for x in (prediction_counts, label_counts)
    )
    predictions = recent_rows.from_bucket(
        predictions, day_start(day_of(predictions.seen_until, zone), zone)
    )
    since = label_queries.watched_since(source, labels.seen_until or now)
    buckets, untimed = {start: n for start, n in labels.buckets.items() if start >= since}, {}
    if with_no_time := counting.total(label_counts, NO_TIME):
        buckets[NO_TIME], untimed = with_no_time, label_queries.untimed(source, now, since).days
    unmatched = (
        {} if source.model.is_one_table else label_queries.unmatched(source, now, buckets, rows)
    )
    return Tracking(predictions, labels, {b: n for b, n in unmatched.items() if n}, untimed, now)


def _count_predictions(
    source: Source, now: float, *, checksum: bool
) -> tuple[pd.DataFrame, dict[date, ScannedDay]]:
    """Counts all predictions by day. It also gives the buckets that it had to read for that.

    Those include the newest day's, and the rows that belong to no day.
    """
    table, zone = source.predictions, source.model.timezone
    days: dict[date, ScannedDay] = {}
    where: sa.ColumnElement[bool] = sa.true()
    if not checksum and counting.has_a_time_index(source):
        today, oldest = day_of(now, zone), day_of(counting.oldest(source, table) or now, zone)
        first = max(oldest, today - timedelta(days=_MOST_DAYS_BY_INDEX))
        days = counting.rows_by_day(source, list(days_between(first, today)), now)
        if days:
            newest, oldest_counted = day_start(max(days), zone), day_start(first, zone)
            where = counting.since_or_stray(source, table, newest, oldest_counted)
    counts = source.frame(counting.predictions_by_bucket(source, now, where, checksum=checksum))
    return counts, dict(sorted((days | counting.scanned_days(source, counts)).items()))


def _count_labels(source: Source, now: float, *, only_recent: bool) -> tuple[pd.DataFrame, int]:
    """Counts labels by bucket, and gives their total. `only_recent` may leave out old buckets."""
    table, since = source.labels, label_queries.remembered_since(source, now) * only_recent
    where = counting.since_or_stray(source, table, since) if since else sa.true()
    counts = source.frame(counting.labels_by_bucket(source, now, where))
    counts = counts[~counts["bucket"].between(0, since - 1)]
    if since and table.time and not (counts["bucket"] >= now - DAY).any():
        return _count_labels(source, now, only_recent=False)  # the label clock is far behind
    older, _ = counting.labels_between(source, 0, since)
    return counts, older + int(counts["n"].sum()) - counting.total(counts, FUTURE)


def _refuse_unreadable_times(
    source: Source,
    days: dict[date, ScannedDay],
    skipped: dict[str, int],
    label_counts: pd.DataFrame,
) -> None:
    """Raises an error if a table has times, and not one of them can be read."""
    if skipped["prediction_without_time"] and not days and not skipped["prediction_in_future"]:
        raise _unreadable(source, source.predictions)
    if skipped["label_with_unreadable_time"] and label_counts["last"].isna().all():
        raise _unreadable(source, source.labels)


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
