"""What a database must be able to express for us to count in it."""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

import sqlalchemy as sa

from monitor.config import Model, Table

Sql = sa.ColumnElement[Any]
Select = sa.Select[*tuple[Any, ...]]

EARLIEST = 365 * 86400
"""Times before 1971 are placeholders (0, 1900-01-01, 0001-01-01) and read as no time."""


class Kind(Enum):
    TEXT = auto()
    INTEGER = auto()
    FLOAT = auto()
    FLOAT32 = auto()
    UUID = auto()
    DATE = auto()
    WALL_TIME = auto()
    INSTANT = auto()
    OTHER = auto()


@dataclass(frozen=True)
class Column:
    name: str
    kind: Kind

    @property
    def sql(self) -> Sql:
        return sa.column(sa.quoted_name(self.name, quote=True))


class Dialect(ABC):
    """One instance serves one pass over one model. No expression may raise on a bad value."""

    def __init__(self, model: Model) -> None:
        self.model = model

    @abstractmethod
    def connect(self) -> AbstractContextManager[sa.Connection]:
        """A read-only connection."""

    @abstractmethod
    def begin(self, connection: sa.Connection) -> None:
        """Prepare for one statement: start its time limit, and read times in UTC."""

    @abstractmethod
    def kind(self, type_code: object) -> Kind:
        """The kind of a column, from the driver's description of it."""

    @abstractmethod
    def text(self, column: Column) -> Sql:
        """A value as text, with 7.0 as "7"."""

    @abstractmethod
    def number(self, column: Column, *, decimal_comma: bool = False) -> Sql:
        """A value as a double, or NULL. It may be NaN or infinite."""

    @abstractmethod
    def instant(self, column: Column, table: Table) -> Sql:
        """A time as fractional seconds since the epoch, or NULL."""

    @abstractmethod
    def near(self, column: Column, table: Table, start: float, end: float) -> Sql:
        """A filter that an index can serve, and that passes at least the times in [start, end)."""

    @abstractmethod
    def checksum(self, columns: list[Column]) -> Sql:
        """A hash of a row, small enough to add up."""

    def relation(self, connection: sa.Connection, table: Table) -> sa.FromClause:
        if table.query:
            # The line break ends a trailing comment; the escape keeps :name from being a parameter.
            query = table.query.rstrip("; \t\r\n").replace(":", r"\:") + "\n"
            return sa.text(query).columns().subquery()
        schema, _, name = str(table.table).rpartition(".")
        return sa.table(name, schema=schema or None)

    def joins_directly(self, a: Column, b: Column) -> bool:
        """Whether two id columns compare correctly without both becoming text."""
        return a.kind is b.kind and a.kind in (Kind.TEXT, Kind.INTEGER, Kind.UUID)

    def is_bare_date(self, column: Column, table: Table) -> Sql:
        if column.kind in (Kind.DATE, Kind.WALL_TIME, Kind.INSTANT):
            return sa.true() if column.kind is Kind.DATE else sa.false()
        if table.time_format:
            return sa.true() if is_date_pattern(table.time_format) else sa.false()
        return sa.func.length(sa.func.trim(self.text(column))) == len("2000-01-01")

    def whole(self, number: Sql) -> Sql:
        """The whole part of a number that is not negative. CAST alone would round."""
        return sa.cast(sa.func.floor(number), sa.BigInteger)

    def once(self, select: Select) -> sa.Subquery:
        """A subquery whose columns are costly enough to be worth computing only once."""
        return select.subquery()

    def explain(self, error: str) -> str:
        """The driver's message, in the user's terms."""
        return error


def is_date_pattern(time_format: str) -> bool:
    return "%d" in time_format and "%H" not in time_format and "%I" not in time_format
