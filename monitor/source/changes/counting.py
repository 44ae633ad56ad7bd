"""These are the cheap queries of a change scan: how many rows there are, and when.

Rows are counted in buckets of a quarter hour, each named by its start in seconds since the epoch,
or in the buckets NO_TIME and FUTURE. No query here picks a prediction's newest label.
"""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import date

import pandas as pd
import sqlalchemy as sa

from monitor.core.calendar import day_end, day_of, day_start
from monitor.core.counts import PENDING
from monitor.core.scans import ScannedDay
from monitor.source.classes import true_class
from monitor.source.connection import Relation, Source
from monitor.source.dialects.base import EARLIEST, Select, Sql
from monitor.source.rows import (
    Span,
    constant,
    filled,
    flag,
    holds,
    ids,
    known_labels,
    label_rows,
    merged,
    prediction_rows,
    same_id,
    timed_in,
)

BUCKET = 900
"""A bucket's length in seconds. Days start on a quarter hour in every zone, so buckets fit them."""
NO_TIME, FUTURE, NO_PREDICTION = -1, -2, -3
_CHECKSUM_RANGE = 2**61
_FAR_AHEAD = 2**33
_DAYS_AT_ONCE = 100


def predictions_by_bucket(
    source: Source, now: float, where: Sql, seen_until: float = 0, *, checksum: bool = False
) -> Select:
    """Counts predictions by bucket, with the columns of `_by_bucket`, `dated` and `checksum`."""
    rows = prediction_rows(source, "dated", *["checksum"] * checksum, where=where)
    return _by_bucket(source, rows, now, seen_until, dated="max", checksum="sum")


def labels_by_bucket(source: Source, now: float, where: Sql, seen_until: float = 0) -> Select:
    """Counts labels by the bucket of their own time, with the columns of `_by_bucket`.

    A further one, `bad_time`, counts those whose time is unreadable.
    """
    return _by_bucket(source, label_rows(source, where).subquery(), now, seen_until, bad_time="sum")


def _by_bucket(source: Source, rows: sa.Subquery, now: float, seen: float, **more: str) -> Select:
    """Selects each `bucket` with its rows `n`, how many are timed up to `seen` as `old`, and their
    `first` and `last` time. `more` maps further columns to their aggregate function.
    """
    kept = [rows.c[name] for name in more if name in rows.c]
    each = sa.select(_bucket(source, rows.c.at, now).label("bucket"), rows.c.at, *kept).subquery()
    return sa.select(
        each.c.bucket,
        sa.func.count().label("n"),
        (sa.func.sum(flag(each.c.at <= seen)) if seen else constant(0)).label("old"),
        sa.func.min(each.c.at).label("first"),
        sa.func.max(each.c.at).label("last"),
        *(
            (sa.Function(how, each.c[name]) if name in each.c else constant(0)).label(name)
            for name, how in more.items()
        ),
    ).group_by(each.c.bucket)


def has_a_time_index(source: Source) -> bool:
    """Says whether an index can count a day's predictions exactly, with no row being read."""
    table = source.predictions
    order = table.time and table.time.is_indexed and source.dialect.order(table.time, table.config)
    return bool(order and not order.slack)


def rows_by_day(source: Source, days: Sequence[date], now: float) -> dict[date, ScannedDay]:
    """Counts the prediction rows of those of `days` that have any. All must be over by `now`.

    With an index it evaluates nothing, which is several times as fast as counting by bucket.
    """
    table, zone = source.predictions, source.model.timezone
    spans = [Span(day_start(day, zone), day_end(day, zone)) for day in days]
    if spans and not has_a_time_index(source):
        where = timed_in(source, table, merged(spans))
        found = scanned_days(source, source.frame(predictions_by_bucket(source, now, where)))
        return {day: found[day] for day in days if day in found}
    found = {}
    for start in range(0, len(days), _DAYS_AT_ONCE):
        counts = (
            sa.select(constant(i), sa.func.count())
            .select_from(table.sql)
            .where(source.near(table, span.start, span.end))
            for i, span in enumerate(spans[start : start + _DAYS_AT_ONCE], start)
        )
        found |= {days[i]: ScannedDay(n) for i, n in source.fetch(sa.union_all(*counts)) if n}
    return found


def rows_without_id(source: Source, days: Sequence[date], now: float) -> dict[date, int]:
    """Counts the prediction rows that have no id, for those of `days` that have any."""
    table, zone = source.predictions, source.model.timezone
    spans = merged([Span(day_start(day, zone), day_end(day, zone)) for day in days])
    lacks_an_id = sa.or_(*(~filled(source, column) for column in table.ids))
    where = timed_in(source, table, spans) & holds(lacks_an_id)
    found = scanned_days(source, source.frame(predictions_by_bucket(source, now, where)))
    return {day: seen.rows for day, seen in found.items()}


def scanned_days(source: Source, prediction_counts: pd.DataFrame) -> dict[date, ScannedDay]:
    days = by_day(source, prediction_counts, n="sum", dated="max", checksum="sum")
    return {
        day: ScannedDay(x["n"], bool(x["dated"]), f"{x['n']:x}-{x['checksum']:x}")
        for day, x in days.items()
    }


def labels_by_prediction(
    source: Source, now: float, where: Sql, made: Sql, *, checksum: bool = False
) -> Select:
    """Counts labels by the bucket of their prediction, which is NO_PREDICTION if they have none.

    The columns are `bucket`, `n`, the labels' `first` and `last` time, and `checksum`. `where` is
    a filter on the labels, and `made` one on the predictions.
    """
    labels = known_labels(source, where, now, checksum=checksum)
    # Both sides are grouped first, or an id with many rows in each would give every pair of them.
    each = sa.select(
        *ids(labels),
        sa.func.count().label("n"),
        sa.func.min(labels.c.at).label("first"),
        sa.func.max(labels.c.at).label("last"),
        (sa.func.sum(labels.c.checksum) if checksum else constant(0)).label("checksum"),
    )
    told = each.group_by(*ids(labels)).subquery()
    predictions = _predicted_ids(source, made, now)
    bucket = sa.func.coalesce(predictions.c.bucket, constant(NO_PREDICTION))
    how = {"n": "sum", "first": "min", "last": "max", "checksum": "sum"}
    totals = (
        sa.Function(f, told.c[name], type_=told.c[name].type).label(name) for name, f in how.items()
    )
    return (
        sa.select(bucket.label("bucket"), *totals)
        .select_from(told.outerjoin(predictions, same_id(told, predictions)))
        .group_by(predictions.c.bucket)
    )


def unmatched_by_bucket(source: Source, now: float, where: Sql, made: Sql) -> Select:
    """Counts the labels that match no prediction, as `n` by the `bucket` of their own time."""
    labels, predictions = known_labels(source, where, now), _predicted_ids(source, made)
    lost = (
        sa.select(_bucket(source, labels.c.at, now).label("bucket"))
        .select_from(labels.outerjoin(predictions, same_id(labels, predictions)))
        .where(predictions.c.id0.is_(None))
        .subquery()
    )
    return sa.select(lost.c.bucket, sa.func.count().label("n")).group_by(lost.c.bucket)


def labels_in_place(source: Source, now: float, where: Sql) -> Select:
    """Does what `labels_by_prediction` does with no join, where one table holds both."""
    table, dialect = source.predictions, source.dialect
    assert table.time is not None
    read = [source.labels.column(*named) for named in source.model.labels.columns]
    at, checksum = dialect.instant(table.time, table.config), dialect.checksum(read)
    rows = sa.select(at.label("at"), checksum.label("checksum")).select_from(table.sql)
    labelled = dialect.once(rows.where(where, holds(true_class(source) != PENDING)))
    return _by_bucket(source, labelled, now, 0, checksum="sum")


def labels_between(source: Source, start: int, end: int) -> tuple[int, int]:
    """Counts the labels that are timed in [start, end), and adds up their buckets.

    That shows whether any bucket has changed, several times as fast as counting each.
    """
    table, dialect = source.labels, source.dialect
    if not table.time or start >= end:
        return 0, 0
    bucket = dialect.whole(dialect.instant(table.time, table.config) / float(BUCKET))
    where = timed_in(source, table, [Span(max(start, EARLIEST), end)])
    totals = sa.select(sa.func.count(), sa.func.sum(bucket)).select_from(table.sql)
    [(n, buckets)] = source.fetch(totals.where(where, holds(true_class(source) != PENDING)))
    return int(n), int(buckets or 0) * BUCKET


def has_labels_before(source: Source, end: int, least: int) -> bool:
    """Says whether at least so many labels are timed before `end`."""
    return has_labels(source, timed_in(source, source.labels, [Span(EARLIEST, end)]), least)


def has_labels(source: Source, where: Sql, least: int = 1) -> bool:
    rows = label_rows(source, where).limit(least).subquery()
    return bool(source.fetch(sa.select(sa.func.count()).select_from(rows))[0][0] == least)


def _predicted_ids(source: Source, where: Sql, now: float | None = None) -> sa.Subquery:
    """Selects the distinct ids of some predictions. With `now`, also their `bucket`."""
    rows = prediction_rows(source, "has_id", where=where)
    bucket = [] if now is None else [_bucket(source, rows.c.at, now).label("bucket")]
    each = sa.select(*ids(rows), *bucket).where(holds(rows.c.has_id == 1)).subquery()
    # Grouped, so that every database makes a table of it with a key to join on.
    return sa.select(each).group_by(*each.c).subquery()


def since(source: Source, table: Relation, start: float) -> Sql:
    """Gives a filter for the rows from `start` on. It may pass other rows too."""
    order = table.time and source.dialect.order(table.time, table.config)
    return order.sql >= order.value_at(start - order.slack) if order else sa.true()


def before(source: Source, table: Relation, end: float = EARLIEST) -> Sql:
    """Gives a filter for the rows before `end`: by default, those with a placeholder for a time.

    It passes none if `since` passes all.
    """
    order = table.time and source.dialect.order(table.time, table.config)
    return order.sql < order.value_at(end + order.slack) if order else sa.false()


def since_or_stray(source: Source, table: Relation, start: float, stray: float = EARLIEST) -> Sql:
    """Gives a filter for the rows from `start` on, those before `stray`, and those with no time."""
    without_time = table.time.sql.is_(None) if table.time else sa.true()
    return since(source, table, start) | before(source, table, stray) | without_time


def untimed(source: Source, table: Relation) -> Sql:
    """Gives a filter for the rows whose time is missing or unreadable."""
    if not table.time:
        return sa.true()
    strays = since_or_stray(source, table, _FAR_AHEAD)
    instant = source.dialect.instant(table.time, table.config)
    return strays & holds(sa.func.coalesce(instant, 0) < EARLIEST)


def oldest(source: Source, table: Relation) -> float | None:
    """Gives the earliest usable time in a table. Of labels, only rows that hold a label count."""
    assert table.time is not None

    def rows(where: Sql) -> sa.Subquery:
        if table is source.labels:
            return label_rows(source, where).subquery()
        return prediction_rows(source, where=where)

    where: Sql = sa.true()
    if (order := source.dialect.order(table.time, table.config)) and table.time.is_indexed:
        # The index has the first row at once. Only the rows beside it need reading.
        usable = order.sql >= order.value_at(EARLIEST)
        first = sa.select(order.sql).select_from(table.sql).where(usable).order_by(order.sql)
        for at in _least(
            source, rows(order.sql == first.limit(1).scalar_subquery().correlate(None))
        ):
            where = source.near(table, at - 1, at + 1)
            return min(_least(source, rows(where)), default=at)
    return min(_least(source, rows(where)), default=None)


def by_day(source: Source, buckets: pd.DataFrame, **how: str) -> dict[date, dict[str, int]]:
    """Reduces a frame of buckets to days. `how` maps each wanted column to "sum" or "max"."""
    days: dict[date, dict[str, int]] = {}
    columns = {name: buckets[name].tolist() for name in how}
    for i, day in enumerate(days_of(source, buckets["bucket"].tolist())):
        if day is None:
            continue
        totals = days.setdefault(day, dict.fromkeys(how, 0))
        for name, column in columns.items():
            # As Python's integers, which no checksum overflows.
            old, new = totals[name], int(column[i])
            totals[name] = max(old, new) if how[name] == "max" else (old + new) % _CHECKSUM_RANGE
    return days


def rows_after(source: Source, counts: pd.DataFrame, time: float) -> Counter[date]:
    """Adds up, by day, the buckets that have any row after `time`."""
    days = by_day(source, counts[counts["last"] > time], n="sum")
    return Counter({day: found["n"] for day, found in days.items()})


def days_of(source: Source, buckets: Iterable[int]) -> list[date | None]:
    """Gives the day of each bucket, or None if it is no quarter hour."""
    zone = source.model.timezone
    return [day_of(start, zone) if start >= 0 else None for start in buckets]


def total(counts: pd.DataFrame, bucket: int) -> int:
    return int(counts["n"][counts["bucket"] == bucket].sum())


def skipped(prediction_counts: pd.DataFrame, label_counts: pd.DataFrame) -> dict[str, int]:
    return {
        "prediction_without_time": total(prediction_counts, NO_TIME),
        "prediction_in_future": total(prediction_counts, FUTURE),
        "label_in_future": total(label_counts, FUTURE),
        "label_with_unreadable_time": int(label_counts["bad_time"].sum()),
    }


def next_time(*counts: pd.DataFrame) -> float:
    """Gives the earliest time in some counts by bucket that is still to come."""
    return min((at for x in counts for at in x["first"][x["bucket"] == FUTURE]), default=math.inf)


def start_of(time: float) -> int:
    """Gives the bucket that a time is in."""
    return int(time // BUCKET * BUCKET)


def _least(source: Source, rows: sa.Subquery) -> list[float]:
    [(at,)] = source.fetch(sa.select(sa.func.min(rows.c.at)).where(rows.c.at >= EARLIEST))
    return [] if at is None else [float(at)]


def _bucket(source: Source, at: Sql, now: float) -> Sql:
    bucket = source.dialect.whole(at / float(BUCKET)) * BUCKET
    return sa.case((at.between(EARLIEST, now), bucket), (at > now, FUTURE), else_=NO_TIME)
