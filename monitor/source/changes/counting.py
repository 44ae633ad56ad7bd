"""These are the cheap queries of a change scan: how many rows there are, and when.

Rows are counted in buckets of a quarter hour, each named by its start in seconds since the epoch,
or in the buckets NO_TIME and FUTURE. No query here picks a prediction's newest label.
"""

from collections.abc import Iterator, Sequence
from datetime import date

import pandas as pd
import sqlalchemy as sa

from monitor.core.calendar import day_end, day_start
from monitor.source.connection import Relation, Source
from monitor.source.dialects.base import EARLIEST, Select, Sql
from monitor.source.rows import among, flag, holds, ids, label_rows, prediction_rows, same_id

BUCKET = 900
"""A bucket's length in seconds. Days start on a quarter hour in every zone, so buckets fit them."""
NO_TIME, FUTURE, _NO_PREDICTION = -1, -2, -3
_CHECKSUM_RANGE = 2**61
_FAR_AHEAD = 2**33
_DAYS_AT_ONCE = 100


def predictions_by_bucket(source: Source, now: float, where: Sql, *, checksum: bool) -> Select:
    """Counts predictions by bucket. The columns are `bucket`, `n`, `dated` and `checksum`."""
    wanted = ["dated", *["checksum"] * checksum]
    rows = prediction_rows(source, *wanted, where=where)
    bucketed = sa.select(
        _bucket(source, rows.c.at, now).label("bucket"), *rows.c[tuple(wanted)]
    ).subquery()
    return sa.select(
        bucketed.c.bucket,
        sa.func.count().label("n"),
        sa.func.max(bucketed.c.dated).label("dated"),
        (sa.func.sum(bucketed.c.checksum) if checksum else sa.literal(0)).label("checksum"),
    ).group_by(bucketed.c.bucket)


def rows_by_day(source: Source, days: Sequence[date]) -> Iterator[tuple[date, int]]:
    """Counts the prediction rows of each of `days`.

    It reads an index and evaluates nothing, which is several times as fast as counting by bucket.
    """
    table, zone = source.predictions, source.model.timezone
    for start in range(0, len(days), _DAYS_AT_ONCE):
        counts = (
            sa.select(sa.literal(i), sa.func.count())
            .select_from(table.sql)
            .where(source.near(table, day_start(day, zone), day_end(day, zone)))
            for i, day in enumerate(days[start : start + _DAYS_AT_ONCE], start)
        )
        yield from ((days[i], n) for i, n in source.fetch(sa.union_all(*counts)))


def labels_by_bucket(source: Source, now: float, where: Sql, before: float) -> Select:
    """Counts labels by the bucket of their own time.

    The columns are `bucket`, `n`, `old` (how many were due to be there at the time `before`),
    `last` (the newest time) and `bad_times` (how many have an unreadable time).
    """
    rows = label_rows(source, where).subquery()
    bucket, old = _bucket(source, rows.c.at, now), flag(sa.func.coalesce(rows.c.at, 0) <= before)
    bucketed = sa.select(
        bucket.label("bucket"), old.label("old"), rows.c.at, rows.c.bad_time
    ).subquery()
    return sa.select(
        bucketed.c.bucket,
        sa.func.count().label("n"),
        sa.func.sum(bucketed.c.old).label("old"),
        sa.func.max(bucketed.c.at).label("last"),
        sa.func.sum(bucketed.c.bad_time).label("bad_times"),
    ).group_by(bucketed.c.bucket)


def labels_by_prediction(source: Source, now: float, where: Sql, *, checksum: bool) -> Select:
    """Counts labels by the bucket of their prediction.

    The columns are `bucket`, `own`, `n` and `checksum`. For labels that match no prediction, `own`
    is the bucket of their own time; for the others it is NULL.
    """
    labels = label_rows(source, where, checksum=checksum).subquery()
    wanted = sa.true() if checksum else among(source, source.predictions, where)
    rows = prediction_rows(source, "has_id", where=wanted)
    bucketed = sa.select(*ids(source, rows), _bucket(source, rows.c.at, now).label("bucket"))
    each = bucketed.where(holds(rows.c.has_id == 1)).subquery()
    # Grouped, so that every database makes a table of it with a key to join on.
    predictions = sa.select(each).group_by(*each.c).subquery()
    own = sa.case((predictions.c.bucket.is_(None), _bucket(source, labels.c.at, now)))
    joined = (
        sa.select(
            sa.func.coalesce(predictions.c.bucket, _NO_PREDICTION).label("bucket"),
            own.label("own"),
            *labels.c[("checksum",) * checksum],
        )
        .select_from(labels.outerjoin(predictions, same_id(source, labels, predictions)))
        .where(holds(sa.func.coalesce(labels.c.at, 0) <= now))
        .subquery()
    )
    total = sa.func.sum(joined.c.checksum) if checksum else sa.literal(0)
    keys = joined.c.bucket, joined.c.own
    return sa.select(*keys, sa.func.count().label("n"), total.label("checksum")).group_by(*keys)


def since_or_stray(
    source: Source, table: Relation, since: float | None, stray: float = EARLIEST
) -> Sql:
    """Gives a filter for the rows from `since` on, those before `stray`, and those with no time.

    It may pass other rows too.
    """
    order = table.time and source.dialect.order(table.time, table.config)
    if since is None or not order:
        return sa.true()
    after, before = order.value_at(since - order.slack), order.value_at(stray + order.slack)
    return (order.sql >= after) | (order.sql < before) | order.sql.is_(None)


def untimed(source: Source, table: Relation) -> Sql:
    """Gives a filter for the rows whose time is missing or unreadable."""
    if not table.time:
        return sa.true()
    unreadable = sa.func.coalesce(source.dialect.instant(table.time, table.config), 0) < EARLIEST
    return since_or_stray(source, table, _FAR_AHEAD) & unreadable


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
    timed = buckets[buckets["bucket"] >= 0]
    starts = pd.DatetimeIndex(pd.to_datetime(timed["bucket"].to_numpy("int64"), unit="s", utc=True))
    columns = {name: timed[name].tolist() for name in how}
    days: dict[date, dict[str, int]] = {}
    for i, day in enumerate(starts.tz_convert(source.model.timezone).date):
        totals = days.setdefault(day, dict.fromkeys(how, 0))
        for name, column in columns.items():
            # As Python's integers, which no checksum overflows.
            old, new = totals[name], int(column[i])
            totals[name] = max(old, new) if how[name] == "max" else (old + new) % _CHECKSUM_RANGE
    return days


def _least(source: Source, rows: sa.Subquery) -> list[float]:
    [(at,)] = source.fetch(sa.select(sa.func.min(rows.c.at)).where(rows.c.at >= EARLIEST))
    return [] if at is None else [float(at)]


def _bucket(source: Source, at: Sql, now: float) -> Sql:
    bucket = source.dialect.whole(at / float(BUCKET)) * BUCKET
    return sa.case((at.between(EARLIEST, now), bucket), (at > now, FUTURE), else_=NO_TIME)
