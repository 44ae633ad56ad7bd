"""This module decides which parts of a large source are due for a recheck."""

import math
from datetime import date, timedelta

from monitor.config import Model
from monitor.core.calendar import DAY, HOUR, day_of
from monitor.core.scans import ChangeScan
from monitor.source.changes.counting import BUCKET
from monitor.source.connection import Source

ROUND = 20 * HOUR  # between rechecks: under a day, with room for the time between passes
_LEAST_DAYS_RECHECKED = 90
_GOLDEN_RATIO = (5**0.5 - 1) / 2  # spreads any run of days or buckets evenly over the round


def days_rechecked(model: Model) -> int:
    """Gives the number of days, back from today, that are read again in each round."""
    return max(_LEAST_DAYS_RECHECKED, math.ceil(2 * model.labels.maturity / DAY)) + 2


def days_to_recheck(source: Source, now: float, last: ChangeScan) -> set[date]:
    """Gives the days whose scheduled recheck has come due since the `last` scan.

    Each day has its own moment in a round of rechecks, so that every pass takes an even share.
    """
    if last.files and last.as_of >= last.files.changed_at + ROUND:
        return set()  # every day has had its turn since the files were last written
    today = day_of(now, source.model.timezone)
    days = (today - timedelta(days=n) for n in range(days_rechecked(source.model)))
    return {day for day in days if _is_due(day.toordinal(), last, now)}


def is_due_for_recheck(bucket: int, now: float, last: ChangeScan) -> bool:
    """Tells whether a bucket's scheduled recheck has come due since the `last` scan."""
    return _is_due(bucket // BUCKET, last, now)


def _is_due(number: int, last: ChangeScan, now: float) -> bool:
    moment = number * _GOLDEN_RATIO % 1 * ROUND
    return (now - moment) // ROUND > (last.as_of - moment) // ROUND
