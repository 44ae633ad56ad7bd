"""The interface of all loaders, and the bounds on time by which they leave out old rows."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager
from datetime import date, timedelta
from typing import ClassVar, Literal, NamedTuple

import sqlalchemy as sa

from monitor.config import Table
from monitor.config.values import EPOCH_UNITS
from monitor.core.calendar import DAY
from monitor.source.dialects.base import EARLIEST, Dialect, Sql

Role = Literal["predictions", "labels"]

FIRST_DAY = EARLIEST // DAY + 30
"""Earlier rows may hold a placeholder for a time, and are always read.

It is 31 January, which a database that takes the day for the month refuses to read.
"""
_DAYS_OF_SLACK = 2  # for any zone, and for a date that stands for a day


class Reach(NamedTuple):
    """How far back rows are copied: the earliest time that is wanted from each table."""

    predictions: float = 0
    labels: float = 0


class Loader(ABC):
    """Opens a connection on which `dialect` can count a model's tables. One serves one pass."""

    is_warehouse: ClassVar[bool] = False
    """Whether the rows are copied from a database, which may bill for them."""

    def __init__(self, dialect: Dialect) -> None:
        self.dialect = dialect
        self.model = dialect.model
        self.reach = Reach()
        """If it `copies_rows`, only these rows and those with no time are sure to be there."""

    @abstractmethod
    def connect(self) -> AbstractContextManager[sa.Connection]:
        """Opens the connection. It loads nothing yet."""

    @abstractmethod
    def rows(self, connection: sa.Connection, role: Role) -> sa.FromClause:
        """Gives the rows of one table that pass its `where`, and loads them first if need be."""

    @property
    def copies_rows(self) -> bool:
        """Whether rows are fetched from elsewhere, so that a shorter `reach` saves work."""
        return False

    @property
    def holds_all_rows(self) -> bool:
        """Whether no statement will make it load a table again, so that threads can share it."""
        return self.reach == Reach()

    @property
    def has_untyped_ids(self) -> bool:
        """Whether an id that has been loaded may be a number that was written out as text."""
        return False

    @property
    def statements(self) -> list[tuple[str, str]]:
        """The SQL that has loaded the tables, for a DBA: each as (what it is for, its text)."""
        return []

    def signature(self) -> str | None:
        """Gives a text that changes whenever any row does, if that takes no reading of rows."""
        return None

    def start_of_newest(self, rows: int) -> float:
        """Gives a time after which there are at least so many predictions, if that is cheap."""
        return 0

    def rows_to_copy(self, reach: Reach) -> tuple[int, int]:
        """Counts the predictions and the labels that a warehouse would send."""
        return 0, 0

    # The rest is up to the dialect, unless a loader talks to something else as well.

    @property
    def memory(self) -> int:
        return self.dialect.memory

    @property
    def may_wait(self) -> bool:
        return self.dialect.is_a_server

    @property
    def errors(self) -> tuple[type[Exception], ...]:
        return self.dialect.errors

    def tables(self, connection: sa.Connection) -> list[str]:
        return self.dialect.tables(connection)

    def cancel(self, connection: sa.Connection) -> None:
        self.dialect.cancel(connection)

    def explain(self, error: str) -> str:
        return self.dialect.explain(error)


class InPlace(Loader):
    """Leaves the rows in their own database, which has a dialect and counts them."""

    def connect(self) -> AbstractContextManager[sa.Connection]:
        return self.dialect.connect()

    def rows(self, connection: sa.Connection, role: Role) -> sa.FromClause:
        return self.dialect.rows(connection, getattr(self.model, role))


# A bound on time is a whole day, counted from 1970. Written as text, it compares with dates,
# timestamps and ISO 8601 text, so it needs no knowledge of the time column's type.


def can_be_bounded(table: Table) -> bool:
    """Says whether a table has a time that sorts as it is stored."""
    return bool(table.time) and table.time_format in (None, *EPOCH_UNITS)


def first_day(since: float) -> int:
    """Gives the day from which to read, to get every row from the instant `since` on."""
    return max(FIRST_DAY, int(since // DAY) - _DAYS_OF_SLACK)


def day_as_literal(table: Table, day: int) -> Sql:
    """Writes a day as text, or as a number in the unit of the table's `time_format`."""
    if table.time_format:
        return sa.literal_column(str(day * DAY * EPOCH_UNITS[table.time_format]))
    return sa.literal_column(f"'{day_of_number(day)}'")


def from_day(time: Sql, day: int, write: Callable[[int], Sql]) -> Sql:
    """Gives a filter for the rows from a day on, those before FIRST_DAY, and those with NULL."""
    return (time >= write(day)) | (time < write(FIRST_DAY)) | time.is_(None)


def day_of_number(day: int) -> date:
    return date(1970, 1, 1) + timedelta(days=day)
