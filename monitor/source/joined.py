"""The join: a row per prediction of some days, with its newest label."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

import sqlalchemy as sa

from monitor.source.connection import Source
from monitor.source.dialect import Sql
from monitor.source.rows import (
    ABSENT,
    CONFLICTING,
    Span,
    deciding_columns,
    decision,
    holds,
    ids,
    label_rows,
    prediction_rows,
    same_id,
    score_columns,
    segment_columns,
    usable,
)
from monitor.windows import HOUR, day_end, day_start


@dataclass(frozen=True)
class _Run(Span):
    """Consecutive days of one length, so that a remainder finds each midnight."""

    day_length: int


def joined(source: Source, days: Sequence[date], now: float) -> sa.CTE:
    """`day`, `hour`, `version`, `predicted`, `actual`, `delay`, `copies`, scores and segments."""
    made = predictions(source, days, now)
    told = verdicts(source, made, now)
    return (
        sa.select(
            *(made.c[name] for name in ("day", "hour", "version", "predicted", "copies")),
            *(made.c[name] for name in _carried(source)),
            sa.func.coalesce(told.c.actual, ABSENT).label("actual"),
            (told.c.at - made.c.at).label("delay"),
        )
        .select_from(made.outerjoin(told, same_id(source, made, told)))
        .cte()
    )


def _runs(source: Source, days: Sequence[date]) -> list[_Run]:
    runs: list[_Run] = []
    for day in sorted(days):
        start, end = day_start(day, source.model.timezone), day_end(day, source.model.timezone)
        length = end - start
        if runs and (runs[-1].end, runs[-1].day_length) == (start, length):
            start = runs.pop().start
        runs.append(_Run(start, end, length))
    return runs


def _carried(source: Source) -> list[str]:
    return [*score_columns(source.model), *segment_columns(source.model)]


def predictions(source: Source, days: Sequence[date], now: float) -> sa.CTE:
    """Rows with the same id, version and time count once. If they disagree, none decides."""
    model, runs = source.model, _runs(source, days)
    wanted = dict.fromkeys(["has_id", "version", *deciding_columns(model), *_carried(source)])
    rows = prediction_rows(source, *wanted, near=runs)
    in_days = sa.or_(*((rows.c.at >= run.start) & (rows.c.at < run.end) for run in runs))
    seen = (
        sa.select(
            *ids(source, rows),
            rows.c.version,
            rows.c.at,
            decision(model, rows).label("predicted"),
            *(usable(model, rows.c[name]).label(name) for name in score_columns(model)),
            *(rows.c[name] for name in segment_columns(model)),
        )
        .where(holds(rows.c.has_id == 1, in_days, rows.c.at <= now))
        .subquery()
    )
    identity = [*ids(source, seen), seen.c.version, seen.c.at]
    second = source.dialect.whole(seen.c.at)
    midnights = [(second < r.end, second - (second - r.start) % r.day_length) for r in runs]
    day = sa.case(*midnights)
    return (
        sa.select(
            *identity,
            day.label("day"),
            (second - (second - day) % HOUR).label("hour"),
            _unanimous(seen.c.predicted, otherwise=ABSENT).label("predicted"),
            sa.func.count().label("copies"),
            *(sa.func.max(seen.c[name]).label(name) for name in _carried(source)),
        )
        .group_by(*identity)
        .cte()
    )


def verdicts(source: Source, made: sa.CTE, now: float, *, every_time: bool = False) -> sa.Subquery:
    """Ids, `at` and `actual`: each id's newest label, or the winner at `every_time`."""
    labels = label_rows(source, among=made).subquery()
    order = [labels.c.at, *(column for column in labels.c if column.name.startswith("order"))]
    place = sa.func.rank().over(
        partition_by=[*ids(source, labels), *([labels.c.at] if every_time else [])],
        order_by=[column.desc().nulls_last() for column in order],
    )
    ranked = (
        sa.select(*ids(source, labels), labels.c.at, labels.c.actual, place.label("place"))
        .where(sa.func.coalesce(labels.c.at, 0) <= now)
        .subquery()
    )
    keys = [*ids(source, ranked), ranked.c.at]
    actual = _unanimous(ranked.c.actual, otherwise=CONFLICTING).label("actual")
    return sa.select(*keys, actual).where(ranked.c.place == 1).group_by(*keys).subquery()


def _unanimous(code: Sql, otherwise: int) -> Sql:
    return sa.case((sa.func.min(code) == sa.func.max(code), sa.func.min(code)), else_=otherwise)
