"""This module gives a backtest its finer counts: predictions by hour, and labels by arrival."""

from collections.abc import Sequence
from datetime import date

import pandas as pd
import sqlalchemy as sa

from monitor.core.calendar import HOUR
from monitor.core.counts import PENDING
from monitor.source.connection import Source
from monitor.source.dialects.base import Select, Sql
from monitor.source.joined import Batch
from monitor.source.rows import ids, same_id, segment_columns, tidy
from monitor.source.verdicts import winners_over_time

_COLUMNS = ["segment", "value", "version", "time", "known_at", "predicted", "previous", "actual"]


def arrivals(source: Source, days: Sequence[date], now: float) -> pd.DataFrame:
    """Counts the predictions of `days`, and every change to their labels, by when it was known.

    A row says that at `known_at`, `n` predictions made at `time` went from the label `previous` to
    `actual`. A row without `previous` is the making of the predictions. The other columns are
    `segment`, `value`, `version` and `predicted`.

    Classes are indexes, and negative where there is none. `segment` is the index of a segment
    column, whose rows are by day, or -1 for the whole model, whose rows are by hour.
    """
    model, batch = source.model, Batch(source, days, now)
    predictions, labels = batch.predictions().cte(), winners_over_time(source, batch.known_labels())
    prediction = [*ids(source, predictions), predictions.c.version, predictions.c.at]
    # After the join: SQLite would not index a window's output, and the join would be quadratic.
    # Not `sa.func.lag`: the Trino driver replaces that for every database, with one that warns.
    before = sa.Function("lag", labels.c.actual, type_=sa.Integer).over(
        partition_by=prediction, order_by=source.dialect.sorted(labels.c.at, descending=False)
    )

    hour, day = batch.hour_of(predictions.c.at), batch.day_of(predictions.c.at).label("day")
    at = labels.c.at if model.labels.time else predictions.c.at + model.labels.maturity
    hours_later = source.dialect.whole((at - hour - 1e-6) / float(HOUR)) + 1
    texts = (tidy(predictions.c[name]).label(name) for name in ("version", *segment_columns(model)))
    shared = [day, predictions.c.predicted, *texts]
    making = sa.select(
        *shared,
        hour.label("hour"),
        (hour + HOUR).label("known_at"),
        sa.cast(sa.null(), sa.Integer).label("previous"),
        sa.literal(PENDING).label("actual"),
    )
    labelling = sa.select(
        *shared,
        hour,
        hour + HOUR * sa.case((at > hour + HOUR, hours_later), else_=1),
        sa.func.coalesce(before, PENDING),
        labels.c.actual,
    ).select_from(predictions.join(labels, same_id(source, predictions, labels)))
    events = sa.union_all(making, labelling).cte()

    statement = sa.union_all(
        _count(events, -1, sa.literal(""), events.c.hour),
        *(
            _count(events, i, events.c[c], events.c.day)
            for i, c in enumerate(segment_columns(model))
        ),
    )
    return pd.DataFrame(source.fetch(statement), columns=[*_COLUMNS, "n"])


def _count(events: sa.CTE, segment: int, value: Sql, time: Sql) -> Select:
    own = {"segment": sa.literal(segment), "value": value, "time": time}
    columns = ((own[name] if name in own else events.c[name]).label(name) for name in _COLUMNS)
    rows = sa.select(*columns).subquery()
    return sa.select(rows, sa.func.count()).group_by(*rows.c)
