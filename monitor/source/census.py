"""Finding what changed: a count and a checksum per day, without picking any label."""

from collections.abc import Sequence
from datetime import date
from typing import Any

import pandas as pd
import sqlalchemy as sa

from monitor.drift.rhythm import MEMORY
from monitor.errors import AfterscoreError
from monitor.source.connection import Source
from monitor.source.dialect import EARLIEST, Select, Sql
from monitor.source.rows import (
    deciding_columns,
    decision,
    holds,
    ids,
    label_rows,
    prediction_rows,
    same_id,
)
from monitor.summaries import Census, DayCensus
from monitor.windows import HOUR

# Every zone's days start on a quarter hour, so these slots add up to days in any of them.
_SLOT = 900
_NO_ID, _NO_TIME, _FUTURE, _NO_PREDICTION = -1, -2, -3, -4
_CHECKSUM_RANGE = 2**61


def take_census(source: Source, now: float) -> Census:
    predictions = source.fetch(_predictions_by_slot(source, now))
    found = source.fetch(_labels_by_slot(source, now))
    labels = [row for row in found if row.slot is not None]
    skipped = {
        "prediction_without_id": _count(predictions, _NO_ID),
        "prediction_without_time": _count(predictions, _NO_TIME),
        "prediction_in_future": _count(predictions, _FUTURE),
        "label_without_prediction": _count(labels, _NO_PREDICTION),
        "label_in_future": _count(labels, _FUTURE),
        "label_with_unreadable_time": sum(int(r.bad_times) for r in labels),
    }
    if skipped["prediction_without_time"] and all(
        r.slot in (_NO_ID, _NO_TIME) for r in predictions
    ):
        raise _unreadable("predictions", source.model.predictions.time)
    if skipped["label_with_unreadable_time"] and all(r.last is None for r in labels):
        raise _unreadable("labels", str(source.model.labels.time))

    labels_by_day = _by_day(source, labels)
    days = {
        day: _day(rows, labels_by_day.get(day, []))
        for day, rows in _by_day(source, predictions).items()
    }
    label_hours: dict[int | None, list[float]] = {}
    for row in found:
        if row.slot is None:
            label_hours.setdefault(row.decided, []).append(row.last)
    return Census(days, skipped, label_hours)


def _slot(source: Source, rows: sa.FromClause, now: float) -> Sql:
    second = source.dialect.whole(rows.c.at)
    return sa.case(
        (rows.c.has_id == 0, _NO_ID),
        (sa.func.coalesce(rows.c.at, 0) < EARLIEST, _NO_TIME),
        (rows.c.at > now, _FUTURE),
        else_=second - second % _SLOT,
    )


def _predictions_by_slot(source: Source, now: float) -> Select:
    rows = prediction_rows(source, "has_id", "dated", "checksum")
    slot = _slot(source, rows, now).label("slot")
    slotted = sa.select(slot, rows.c.dated, rows.c.checksum).subquery()
    return sa.select(
        slotted.c.slot,
        sa.func.count().label("n"),
        sa.func.sum(slotted.c.checksum).label("checksum"),
        sa.func.max(slotted.c.dated).label("dated"),
    ).group_by(slotted.c.slot)


def _labels_by_slot(source: Source, now: float) -> sa.CompoundSelect[*tuple[Any, ...]]:
    """Labels by the slot of their prediction; then, with no slot, by their own hour."""
    labels = label_rows(source, checksum=True).cte()
    wanted = ["has_id", "version", *deciding_columns(source.model)]
    rows = prediction_rows(source, *wanted, among=labels)
    # What a shadow would have done has no bearing on which feed a label comes from.
    live = rows.c.version.not_in(source.model.shadow_versions)
    decided = sa.case((live, decision(source.model, rows))).label("decided")
    seen = (
        sa.select(*ids(source, rows), _slot(source, rows, now).label("slot"), decided)
        .where(holds(rows.c.has_id == 1))
        .subquery()
    )
    slot = sa.case(
        (labels.c.at > now, _FUTURE), else_=sa.func.coalesce(seen.c.slot, _NO_PREDICTION)
    )
    joined = (
        sa.select(
            slot.label("slot"),
            labels.c.checksum,
            labels.c.at,
            labels.c.bad_time,
            seen.c.decided,
        )
        .select_from(labels.outerjoin(seen, same_id(source, labels, seen)))
        .cte()
    )
    by_slot = sa.select(
        joined.c.slot,
        joined.c.decided,
        sa.func.max(joined.c.at).label("last"),
        sa.func.min(joined.c.at).label("first"),
        sa.func.count().label("n"),
        sa.func.sum(joined.c.checksum).label("checksum"),
        sa.func.sum(joined.c.bad_time).label("bad_times"),
    ).group_by(joined.c.slot, joined.c.decided)
    hour = source.dialect.whole(joined.c.at / float(HOUR)).label("hour")
    recent = (
        sa.select(joined.c.decided, joined.c.at, hour)
        .where(joined.c.slot >= 0, joined.c.at > now - MEMORY)
        .subquery()
    )
    by_hour = sa.select(
        sa.null(), recent.c.decided, sa.func.max(recent.c.at), *(sa.null() for _ in range(4))
    ).group_by(recent.c.decided, recent.c.hour)
    return sa.union_all(by_slot, by_hour)


def _count(slots: Sequence[Any], slot: int) -> int:
    return sum(row.n for row in slots if row.slot == slot)


def _by_day(source: Source, slots: Sequence[Any]) -> dict[date, list[Any]]:
    seen = [row for row in slots if row.slot >= 0]
    starts = pd.to_datetime([row.slot for row in seen], unit="s", utc=True)
    days: dict[date, list[Any]] = {}
    for day, row in zip(starts.tz_convert(source.model.timezone).date, seen, strict=True):
        days.setdefault(day, []).append(row)
    return days


def _day(predictions: list[Any], labels: list[Any]) -> DayCensus:
    rows, label_count = (sum(row.n for row in part) for part in (predictions, labels))
    sums = (sum(int(r.checksum) for r in part) % _CHECKSUM_RANGE for part in (predictions, labels))
    return DayCensus(
        rows=rows,
        label_rows=label_count,
        fingerprint="-".join(f"{n:x}" for n in (rows, label_count, *sums)),
        dated=any(row.dated for row in predictions),
        first_label=min(filter(None, (row.first for row in labels)), default=None),
        last_label=_last(labels),
        last_flagged_label=_last([row for row in labels if row.decided == 1]),
        last_unflagged_label=_last([row for row in labels if row.decided == 0]),
    )


def _last(labels: list[Any]) -> float | None:
    return max(filter(None, (row.last for row in labels)), default=None)


def _unreadable(role: str, column: str) -> AfterscoreError:
    return AfterscoreError(
        f"{role}.time: no value in {column!r} is a readable time after 1970. Times are read as "
        f"ISO 8601 (2026-03-01 14:30:00), unless {role}.time_format is epoch_seconds, "
        "epoch_millis or a strptime pattern such as '%d/%m/%Y %H:%M'"
    )
