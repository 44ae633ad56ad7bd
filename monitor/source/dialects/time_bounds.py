"""This module bounds a table by time, in SQL that needs no knowledge of the time column's type.

A bound is a whole day. Written as text, it compares with dates, timestamps and ISO 8601 text.
"""

from datetime import date, timedelta

import sqlalchemy as sa

from monitor.config import Table
from monitor.config.values import EPOCH_UNITS
from monitor.core.calendar import DAY
from monitor.source.dialects.base import EARLIEST, Sql

FIRST_DAY = EARLIEST // DAY + 30
"""Earlier rows may hold a placeholder for a time, and are always read.

It is 31 January, which a database that takes the day for the month refuses to read.
"""
_DAYS_OF_SLACK = 2  # for any zone, and for a date that stands for a day


def can_be_bounded(table: Table) -> bool:
    return bool(table.time) and table.time_format in (None, *EPOCH_UNITS)


def first_day(since: float) -> int:
    """Gives the day, counted from 1970, from which to read to get every row from `since` on."""
    return max(FIRST_DAY, int(since // DAY) - _DAYS_OF_SLACK)


def as_literal(table: Table, day: int) -> Sql:
    if table.time_format:
        return sa.literal_column(str(day * DAY * EPOCH_UNITS[table.time_format]))
    return sa.literal_column(f"'{_date(day)}'")


def as_date(table: Table, day: int) -> Sql:
    return sa.literal(_date(day), sa.Date)


def from_or_without_time(time: Sql, start: Sql, first: Sql) -> Sql:
    """Gives a filter for the rows from `start` on, those before FIRST_DAY, and those with NULL."""
    return (time >= start) | (time < first) | time.is_(None)


def _date(day: int) -> date:
    return date(1970, 1, 1) + timedelta(days=day)
