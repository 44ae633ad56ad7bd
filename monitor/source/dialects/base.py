"""This module defines what a database must be able to express for us to count in it."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, ClassVar, NamedTuple

import pandas as pd
import sqlalchemy as sa

from monitor.config import Model, Table

Sql = sa.ColumnElement[Any]
Select = sa.Select[*tuple[Any, ...]]
Rows = sa.Subquery | sa.CTE

EARLIEST = 365 * 86400
"""This is the earliest usable time, the start of 1971.

Earlier times are placeholders (0, 1900-01-01, 0001-01-01) and read as no time.
"""
EXACT_IN_A_DOUBLE, EXACT_IN_A_FLOAT32 = 2**53, 2**24
"""Floating-point numbers hold every integer up to these."""


class Kind(Enum):
    """A kind is a column's type, for any database. A WALL_TIME has no zone; an INSTANT has one."""

    TEXT = auto()
    BOOLEAN = auto()
    INTEGER = auto()
    FLOAT = auto()
    FLOAT32 = auto()
    UUID = auto()
    DATE = auto()
    WALL_TIME = auto()
    INSTANT = auto()
    OTHER = auto()

    @property
    def is_number(self) -> bool:
        return self in (Kind.INTEGER, Kind.FLOAT, Kind.FLOAT32)


@dataclass(frozen=True)
class Column:
    name: str
    kind: Kind
    declared: str = ""
    """This is the SQLite affinity or MySQL collation, which also decides how values compare."""
    is_indexed: bool | None = None
    """This says whether it is the first column of an index. None in a file, view or query."""
    type_code: object = None
    indexes: int = 1
    """In how many indexes a value must be looked up: one for each partition."""

    @property
    def sql(self) -> Sql:
        return quoted_column(self.name)


class Order(NamedTuple):
    """An order is a time column as it is stored, with a way to convert a time to that form.

    An index or a file's statistics can filter on the column in that form.
    """

    sql: Sql
    value_at: Callable[[float], object]
    slack: int
    """This is the number of seconds by which a comparison may be off."""


class Reach(NamedTuple):
    """A reach says how far back rows are copied: the earliest time wanted from each table."""

    predictions: float = 0
    labels: float = 0


class Dialect(ABC):
    """A dialect connects to one kind of database and builds SQL expressions for it.

    One instance serves one pass over one model. No expression may raise on a bad value.
    """

    connections: ClassVar[int] = 2
    """This many recounts run at once."""
    batch_rows: ClassVar[int] = 4_000_000
    """This many predictions go in one recount, where it must scan whole tables."""
    prefers_grouping_sets: ClassVar[bool] = False
    """Whether one GROUP BY with GROUPING SETS is quicker than several over the same rows."""
    create_index: ClassVar[str] = "CREATE INDEX"
    errors: tuple[type[Exception], ...] = ()
    """These are the exceptions that the driver raises besides those of the DB-API."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.reach = Reach()
        self.is_explored = False
        """If set, the config's columns are not known yet, and the rows of all are wanted."""
        self.preparation: list[tuple[str, str]] = []
        """These are the statements that made the relations, each as (what it is for, its SQL)."""

    @property
    def copies_rows(self) -> bool:
        """Says whether a pass fetches the rows that it counts. It then leaves out old ones.

        The relations are sure to have only the rows within `reach`, and those with no time.
        """
        return False

    @property
    def is_warehouse(self) -> bool:
        return bool(self.model.source) and self.copies_rows

    @property
    def statements(self) -> list[tuple[str, str]]:
        return self.preparation

    def start_of_newest(self, rows: int) -> float:
        """Gives a time after which there are at least so many predictions, if that is cheap."""
        return 0

    def rows_to_copy(self, reach: Reach) -> tuple[int, int]:
        """Counts the rows of each table that a database, which may bill for them, would send."""
        return 0, 0

    @abstractmethod
    def connect(self) -> AbstractContextManager[sa.Connection]:
        """Opens a read-only connection."""

    @abstractmethod
    def begin(self, connection: sa.Connection) -> None:
        """Prepares for one statement: starts its time limit, and has times read in UTC."""

    @abstractmethod
    def cancel(self, connection: sa.Connection) -> None:
        """Stops the statement that a connection is running. Another thread may call this."""

    @abstractmethod
    def kind(self, type_code: object) -> Kind:
        """Gives the kind of a column, from the driver's description of it."""

    @abstractmethod
    def text(self, column: Column) -> Sql:
        """Reads a value as text that compares exactly, with 7.0 as "7"."""

    @abstractmethod
    def number(self, column: Column, *, decimal_comma: bool = False) -> Sql:
        """Reads a value as a double, or NULL. It may be NaN or infinite."""

    @abstractmethod
    def instant(self, column: Column, table: Table) -> Sql:
        """Reads a time as fractional seconds since the epoch, or NULL."""

    @abstractmethod
    def order(self, column: Column, table: Table) -> Order | None:
        """Says how to filter on a time column as stored, or None if that does not sort by time."""

    @abstractmethod
    def checksum(self, columns: list[Column]) -> Sql:
        """Gives a hash of a row's `columns` that is small enough to add up."""

    @property
    def memory(self) -> int:
        """Gives the bytes that counting may take in this process. It is 0 if a server counts."""
        return 0

    @property
    def may_wait(self) -> bool:
        """Says whether a slow statement may be waiting for others, and not working here."""
        return True

    def relation(self, connection: sa.Connection, table: Table) -> sa.FromClause:
        """Gives the rows of a table that pass its `where`."""
        return filtered(
            as_subquery(table.query) if table.query else self._table(connection, table), table.where
        )

    def _table(self, connection: sa.Connection, table: Table) -> sa.FromClause:
        schema, _, name = str(table.table).rpartition(".")
        quoted = sa.quoted_name(schema, quote=True) if schema else None
        return sa.table(sa.quoted_name(name, quote=True), schema=quoted)

    def signature(self) -> str | None:
        """Gives a text that changes whenever any row does, if that takes no reading of rows."""
        return None

    def tables(self, connection: sa.Connection) -> list[str]:
        """Lists the tables and views, as the config would name them."""
        return tables_and_views(connection)

    def columns(self, connection: sa.Connection, table: Table, rows: sa.FromClause) -> list[Column]:
        nothing = sa.select(sa.text("*")).select_from(rows).where(sa.false())
        with connection.execute(nothing) as result:
            described = list(result.cursor.description)
        indexed = self.indexed(connection, table)
        return [
            Column(name, self.kind(code), "", None if indexed is None else name in indexed, code)
            for name, code, *_ in described
        ]

    def indexed(self, connection: sa.Connection, table: Table) -> set[str] | None:
        """Names the first column of each index. Gives None for what can have none, like a view."""
        return None

    def near(self, column: Column, table: Table, start: float, end: float) -> Sql:
        """Gives a filter that passes at least the times in [start, end)."""
        if not (order := self.order(column, table)):
            return sa.true()
        first, last = order.value_at(start - order.slack), order.value_at(end + order.slack)
        return (order.sql >= first) & (order.sql < last)

    def keys(self, a: Column, b: Column) -> tuple[Sql, Sql]:
        """Gives two id columns in forms that are equal exactly when the ids are."""
        return (a.sql, b.sql) if self.are_alike(a, b) else (self.text(a), self.text(b))

    def are_alike(self, a: Column, b: Column) -> bool:
        """Tells whether equal ids are equal as they are stored, so that an index can find them."""
        return a.kind is b.kind and a.kind in (Kind.TEXT, Kind.INTEGER, Kind.UUID)

    def is_rounded(self, id_: Column) -> Sql | None:
        """Gives a filter for ids that have lost digits as floats, or None if none can have."""
        if id_.kind is Kind.FLOAT32:
            return sa.func.abs(id_.sql) > EXACT_IN_A_FLOAT32
        if id_.kind is Kind.FLOAT:  # a decimal is exact, and is never written with an exponent
            has_an_exponent = sa.func.lower(self.text(id_)).contains("e")
            return (sa.func.abs(id_.sql) > EXACT_IN_A_DOUBLE) & has_an_exponent
        return None

    def is_among(self, key: list[Sql], wanted: Select, *, by_index: bool) -> Sql:
        """Writes `key IN wanted` in a form that uses any index, and is never quadratic."""
        return (sa.tuple_(*key) if key[1:] else key[0]).in_(wanted)

    def index_prefix(self, column: Column) -> str:
        return ""

    def without_leading_zeros(self, text: Sql) -> Sql:
        return sa.func.ltrim(text, "0")

    def is_bare_date(self, column: Column, table: Table) -> Sql:
        if column.kind in (Kind.DATE, Kind.WALL_TIME, Kind.INSTANT):
            return sa.true() if column.kind is Kind.DATE else sa.false()
        if table.time_format:
            return sa.true() if is_date_pattern(table.time_format) else sa.false()
        return sa.func.length(sa.func.trim(self.text(column))) == len("2000-01-01")

    def whole(self, number: Sql) -> Sql:
        """Gives the whole part of a number that is not negative. CAST alone would round."""
        return sa.cast(sa.func.floor(number), sa.BigInteger)

    def greatest(self, numbers: list[Sql]) -> Sql:
        return sa.func.greatest(*numbers)

    def sorted(self, value: Sql, *, descending: bool) -> Sql:
        """Gives an ORDER BY term in which NULL is the least value."""
        return value.desc().nulls_last() if descending else value.asc().nulls_first()

    def spread(self, integers: Sql) -> Select:
        """Selects the number of rows and of distinct values, the least value and the greatest."""
        distinct = sa.func.count(integers.distinct())
        return sa.select(sa.func.count(), distinct, sa.func.min(integers), sa.func.max(integers))

    def at_most(self, select: Select, rows: int) -> Select:
        return select.limit(rows)

    def once(self, select: Select) -> sa.Subquery:
        """Makes a subquery whose columns are computed only once, for those that are costly."""
        return select.subquery()

    def frame(self, result: sa.CursorResult[Any]) -> pd.DataFrame:
        return pd.DataFrame(list(result.cursor.fetchall()), columns=list(result.keys()))

    def is_transient(self, error: BaseException) -> bool:
        """Says whether a statement that failed with this driver's error may well work next time."""
        return False

    def explain(self, error: str) -> str:
        """Rewords the driver's error message in the user's terms."""
        return error


def quoted_column(name: str) -> Sql:
    return sa.column(sa.quoted_name(name, quote=True))


def tables_and_views(connection: sa.Connection) -> list[str]:
    inspector = sa.inspect(connection)
    return sorted({*inspector.get_table_names(), *inspector.get_view_names()})


def as_subquery(query: str) -> sa.Subquery:
    return _as_written(query).columns().subquery()


def filtered(rows: sa.FromClause, where: str | None) -> sa.FromClause:
    if not where:
        return rows
    return sa.select(sa.text("*")).select_from(rows).where(_as_written(where)).subquery()


def without_ending(sql: str) -> str:
    """Makes a user's SQL fit to stand in brackets. The line break ends a trailing comment."""
    return sql.rstrip("; \t\r\n") + "\n"


def _as_written(sql: str) -> sa.TextClause:
    return sa.text(without_ending(sql).replace(":", r"\:"))  # or :name would be a parameter


def written(statement: sa.ClauseElement, dialect: sa.Dialect) -> str:
    """Gives a statement with its parameters filled in, for a person to read or run."""
    options: dict[str, Any] = {"literal_binds": True, "render_postcompile": True}
    text = str(statement.compile(dialect=dialect, compile_kwargs=options))
    return text.replace("%%", "%") if "format" in dialect.paramstyle else text


def driver_of(connection: sa.Connection) -> Any:
    return connection.connection.driver_connection


def is_date_pattern(time_format: str) -> bool:
    return "%d" in time_format and "%H" not in time_format and "%I" not in time_format
