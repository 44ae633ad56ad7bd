"""The cheap questions of a census: how many rows, and when. None of them picks a label."""

from collections.abc import Iterator, Sequence
from datetime import date

import pandas as pd
import sqlalchemy as sa

from monitor.core.calendar import day_end, day_start
from monitor.source.connection import Relation, Source
from monitor.source.dialects.base import EARLIEST, Select, Sql
from monitor.source.rows import among, flag, holds, ids, label_rows, prediction_rows, same_id

BUCKET = 900
"""Every zone's days start on a quarter hour, so these slots add up to days in any of them."""
NO_TIME, FUTURE, _NO_PREDICTION = -1, -2, -3
_CHECKSUM_RANGE = 2**61
_FAR_AHEAD = 2**33
_DAYS_AT_ONCE = 100


def predictions_by_slot(source: Source, now: float, where: Sql, *, checksum: bool) -> Select:
    wanted = ["dated", *["checksum"] * checksum]
    rows = prediction_rows(source, *wanted, where=where)
    slotted = sa.select(
        _slot(source, rows.c.at, now).label("slot"), *rows.c[tuple(wanted)]
    ).subquery()
    return sa.select(
        slotted.c.slot,
        sa.func.count().label("n"),
        sa.func.max(slotted.c.dated).label("dated"),
        (sa.func.sum(slotted.c.checksum) if checksum else sa.literal(0)).label("checksum"),
    ).group_by(slotted.c.slot)


def rows_by_day(source: Source, days: Sequence[date]) -> Iterator[tuple[date, int]]:
    """Reads an index and evaluates nothing, which is several times as fast as by slot."""
    table, zone = source.predictions, source.model.timezone
    for start in range(0, len(days), _DAYS_AT_ONCE):
        counts = (
            sa.select(sa.literal(i), sa.func.count())
            .select_from(table.sql)
            .where(source.near(table, day_start(day, zone), day_end(day, zone)))
            for i, day in enumerate(days[start : start + _DAYS_AT_ONCE], start)
        )
        yield from ((days[i], n) for i, n in source.fetch(sa.union_all(*counts)))


def labels_by_slot(source: Source, now: float, where: Sql, before: float) -> Select:
    """By their own time. `old` counts those that were due to be there `before`."""
    rows = label_rows(source, where).subquery()
    slot, old = _slot(source, rows.c.at, now), flag(sa.func.coalesce(rows.c.at, 0) <= before)
    slotted = sa.select(slot.label("slot"), old.label("old"), rows.c.at, rows.c.bad_time).subquery()
    return sa.select(
        slotted.c.slot,
        sa.func.count().label("n"),
        sa.func.sum(slotted.c.old).label("old"),
        sa.func.max(slotted.c.at).label("last"),
        sa.func.sum(slotted.c.bad_time).label("bad_times"),
    ).group_by(slotted.c.slot)


def labels_by_prediction(source: Source, now: float, where: Sql, *, checksum: bool) -> Select:
    """By the `slot` of their prediction; or, where there is none, by their `own` slot."""
    labels = label_rows(source, where, checksum=checksum).subquery()
    wanted = sa.true() if checksum else among(source, source.predictions, where)
    rows = prediction_rows(source, "has_id", where=wanted)
    slotted = sa.select(*ids(source, rows), _slot(source, rows.c.at, now).label("slot"))
    each = slotted.where(holds(rows.c.has_id == 1)).subquery()
    # Grouped, so that every database makes a table of it with a key to join on.
    made = sa.select(each).group_by(*each.c).subquery()
    own = sa.case((made.c.slot.is_(None), _slot(source, labels.c.at, now)))
    joined = (
        sa.select(
            sa.func.coalesce(made.c.slot, _NO_PREDICTION).label("slot"),
            own.label("own"),
            *labels.c[("checksum",) * checksum],
        )
        .select_from(labels.outerjoin(made, same_id(source, labels, made)))
        .where(holds(sa.func.coalesce(labels.c.at, 0) <= now))
        .subquery()
    )
    total = sa.func.sum(joined.c.checksum) if checksum else sa.literal(0)
    keys = joined.c.slot, joined.c.own
    return sa.select(*keys, sa.func.count().label("n"), total.label("checksum")).group_by(*keys)


def since_or_stray(
    source: Source, table: Relation, since: float | None, stray: float = EARLIEST
) -> Sql:
    """Passes at least the rows from `since` on, those before `stray`, and those with no time."""
    order = table.time and source.dialect.order(table.time, table.config)
    if since is None or not order:
        return sa.true()
    after, before = order.value_at(since - order.slack), order.value_at(stray + order.slack)
    return (order.sql >= after) | (order.sql < before) | order.sql.is_(None)


def untimed(source: Source, table: Relation) -> Sql:
    if not table.time:
        return sa.true()
    unreadable = sa.func.coalesce(source.dialect.instant(table.time, table.config), 0) < EARLIEST
    return since_or_stray(source, table, _FAR_AHEAD) & unreadable


def oldest(source: Source, table: Relation) -> float | None:
    """The first usable time in a table; of labels, among rows that hold one."""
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


def by_day(source: Source, slots: pd.DataFrame, **how: str) -> dict[date, dict[str, int]]:
    """Slots' columns, each reduced by its `how`: "sum" or "max"."""
    timed = slots[slots["slot"] >= 0]
    starts = pd.DatetimeIndex(pd.to_datetime(timed["slot"].to_numpy("int64"), unit="s", utc=True))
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


def _slot(source: Source, at: Sql, now: float) -> Sql:
    slot = source.dialect.whole(at / float(BUCKET)) * BUCKET
    return sa.case((at.between(EARLIEST, now), slot), (at > now, FUTURE), else_=NO_TIME)
