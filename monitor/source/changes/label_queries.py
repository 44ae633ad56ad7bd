"""The questions that a change scan asks about a large source's labels."""

from collections.abc import Mapping
from datetime import date
from typing import NamedTuple

import pandas as pd
import sqlalchemy as sa

from monitor.core.calendar import DAY, day_of, day_start
from monitor.core.scans import Tracking
from monitor.source.changes import counting
from monitor.source.changes.counting import BUCKET, NO_PREDICTION, NO_TIME
from monitor.source.connection import Source
from monitor.source.dialects.base import Select, Sql
from monitor.source.rows import Span, among, is_worth_looking_up, merged, timed_in

_LEAST_WATCHED = 2 * DAY


def watched_since(source: Source, clock: float | None) -> int:
    """Gives the time from which labels are counted, to find those that land late.

    It is measured back from the label clock. So it covers every day that is not final, and with
    them the backlog of any feed that has stalled.
    """
    watched = max(source.model.labels.maturity + DAY, _LEAST_WATCHED)
    return counting.start_of(max(0, (clock or 0) - watched))


def remembered_since(source: Source, clock: float | None) -> int:
    """Gives the time from which buckets are kept, to check labels that come after the maturity."""
    return counting.start_of(max(0, watched_since(source, clock) - source.model.labels.maturity))


def timed_by_bucket(source: Source, now: float, since: int, seen: float, *, strays: bool) -> Select:
    """Counts the labels from `since` on. With `strays`, also those with a placeholder time."""
    table = source.labels
    where = counting.since(source, table, since) if table.time else sa.false()
    where |= counting.before(source, table) if strays else sa.false()
    return counting.labels_by_bucket(source, now, where, seen)


class Traced(NamedTuple):
    """Where the labels of some buckets belong."""

    counts: pd.DataFrame
    """The result of `counting.labels_by_prediction`."""
    unmatched: dict[int, int]
    """For each of the buckets, the number of its labels that match no prediction."""


def trace(source: Source, now: float, buckets: Mapping[int, int], predictions: int) -> Traced:
    """Takes some buckets with their number of labels, and the source's number of predictions."""
    if not buckets:
        return Traced(pd.DataFrame(columns=["bucket", "n", "last"]), {})
    filters = _filters(source, buckets, predictions)
    counts = source.frame(counting.labels_by_prediction(source, now, *filters))
    some_are_lost = counting.total(counts, NO_PREDICTION)
    lost = unmatched(source, now, buckets, predictions) if some_are_lost else {}
    return Traced(counts, dict.fromkeys(buckets, 0) | lost)


def unmatched(
    source: Source, now: float, buckets: Mapping[int, int], predictions: int
) -> dict[int, int]:
    """Counts the labels of each bucket that match no prediction."""
    if not buckets:
        return {}
    select = counting.unmatched_by_bucket(source, now, *_filters(source, buckets, predictions))
    lost = dict(source.fetch(select))
    return {bucket: lost.get(bucket, 0) for bucket in buckets}


class Untimed(NamedTuple):
    """The labels that have no time. Only a checksum can show that they have changed."""

    days: dict[date, tuple[int, int]]
    """Their number and checksum, by the day of their prediction."""
    first_day: date
    """The first day that was looked at."""
    unmatched: int | None
    """How many match no prediction, if all days were looked at."""

    def changed_since(self, last: Tracking) -> set[date]:
        days = {day for day in self.days.keys() | last.untimed.keys() if day >= self.first_day}
        return {day for day in days if self.days.get(day) != last.untimed.get(day)}

    def gain_since(self, last: Tracking) -> int:
        had = sum(n for day, (n, _) in last.untimed.items() if day >= self.first_day)
        lost = 0 if self.unmatched is None else self.unmatched - last.unmatched.get(NO_TIME, 0)
        return sum(n for n, _ in self.days.values()) - had + lost


def untimed(source: Source, now: float, since: int) -> Untimed:
    """Looks at the labels with no time. Where all may be such, only for days from `since`."""
    zone, where = source.model.timezone, counting.untimed(source, source.labels)
    are_many = source.model.is_one_table or not source.labels.time
    first = day_of(since, zone) if are_many else date.min
    made = counting.since(source, source.predictions, day_start(day_of(since, zone), zone))
    if not are_many:
        if not counting.has_labels(source, where):
            return Untimed({}, first, 0)  # which may spare a scan of the predictions
        made = among(source, source.predictions, (source.labels, where))
    if source.model.is_one_table:
        counts = source.frame(counting.labels_in_place(source, now, where & made))
    else:
        select = counting.labels_by_prediction(source, now, where, made, checksum=True)
        counts = source.frame(select)
    found = counting.by_day(source, counts, n="sum", checksum="sum").items()
    days = {day: (x["n"], x["checksum"]) for day, x in found if day >= first}
    return Untimed(days, first, None if are_many else counting.total(counts, NO_PREDICTION))


def _filters(source: Source, buckets: Mapping[int, int], predictions: int) -> tuple[Sql, Sql]:
    """Gives a filter for the labels in some buckets, and one for their predictions."""
    spans = merged(Span(start, start + BUCKET) for start in buckets if start != NO_TIME)
    where = timed_in(source, source.labels, spans) if spans else sa.false()
    where |= counting.untimed(source, source.labels) if NO_TIME in buckets else sa.false()
    use_index = is_worth_looking_up(source.predictions, sum(buckets.values()), predictions)
    return where, among(source, source.predictions, (source.labels, where), use_index=use_index)
