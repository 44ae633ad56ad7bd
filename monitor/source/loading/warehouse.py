"""Loads from any database that has no dialect of its own.

The columns that the config names are copied into DuckDB as text, and counted as a CSV file's are.
The SELECTs that fetch them have no join and no function but count(*), and compare only the time
column. The copy ends with the pass.
"""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import sqlalchemy as sa
from duckdb import DuckDBPyConnection
from propcache import cached_property

from monitor.config import Model, Table
from monitor.core.calendar import DAY
from monitor.source.dialects.base import Select, Sql, as_sql_text, quoted_column
from monitor.source.loading import base
from monitor.source.loading.base import FIRST_DAY, Reach, Role, first_day
from monitor.source.loading.copying import copy_rows
from monitor.source.loading.duck import DuckDBLoader, Loaded, Wanted, distinct_names
from monitor.source.loading.warehouse_connection import DriverError, Warehouse, WarehouseError
from monitor.source.user_sql import as_subquery, filtered

log = logging.getLogger(__name__)

ROWS_IN_A_SELECT = 250_000
"""A driver that holds a whole result in memory is asked for so many rows, or for one day's."""
_ROWS_TO_EXPLORE = 100_000
_TRIES = 3  # a passing error must not be taken for a column of the wrong type
_LAST_DAY = 130 * 365


class WarehouseLoader(DuckDBLoader):
    is_warehouse = True
    copies_rows = True
    may_wait = True
    errors = (WarehouseError,)

    def __init__(self, model: Model, *, exploring: bool = False) -> None:
        super().__init__(model, exploring=exploring)
        self._warehouse = Warehouse(model)
        self._remotes = {
            "predictions": RemoteTable(self._warehouse, model.predictions),
            "labels": RemoteTable(self._warehouse, model.labels, not_null=model.labels.label),
        }

    @contextmanager
    def connect(self) -> Iterator[sa.Connection]:
        with self._warehouse.connect(), super().connect() as connection:
            yield connection

    def cancel(self, connection: sa.Connection) -> None:
        self._warehouse.cancel()
        super().cancel(connection)

    def tables(self, connection: sa.Connection) -> list[str]:
        return self._warehouse.tables()

    def start_of_newest(self, rows: int) -> float:
        return self._remotes["predictions"].first_day_of_newest(rows) * DAY

    def rows_to_copy(self, reach: Reach) -> tuple[int, int]:
        wanted = self._wanted(reach)
        counts = {role: self._remotes[role].count(wanted[role].since) for role in wanted}
        return counts["predictions"], counts.get("labels", 0)

    def _load(self, database: DuckDBPyConnection, name: Role, wanted: Wanted) -> Loaded:
        remote = self._remotes[name]
        columns = wanted.columns
        if all(found := [remote.find(column) for column in columns]):
            selects = remote.selects(list(map(str, found)), wanted.since)
        else:
            columns = distinct_names(remote.columns)
            selects = [remote.select(columns).limit(_ROWS_TO_EXPLORE)] if self._exploring else []

        is_typed = copy_rows(self._warehouse, selects, database, name, columns, wanted)

        purpose = f"Fetches {name}, to be counted here in DuckDB."
        dialect = self._warehouse.engine.dialect
        return Loaded(is_typed, [(purpose, as_sql_text(select, dialect)) for select in selects])


@dataclass(frozen=True)
class RemoteTable:
    """A table or query in the warehouse. Days are counted from 1970."""

    warehouse: Warehouse
    config: Table
    not_null: str | None = None
    """Rows that have NULL in this column are not wanted."""

    @cached_property
    def rows(self) -> sa.FromClause:
        if self.config.query:
            return filtered(as_subquery(self.config.query), self.config.where)
        # A name in lower case goes unquoted, so that it also finds one that is kept in capitals.
        *outer, name = str(self.config.table).split(".")
        schema = ".".join(map(self.warehouse.engine.dialect.identifier_preparer.quote, outer))
        table = sa.table(name, schema=sa.quoted_name(schema, quote=False) if outer else None)
        return filtered(table, self.config.where)

    @cached_property
    def columns(self) -> list[str]:
        return self.warehouse.columns(self.rows)

    def find(self, name: str) -> str | None:
        """Gives a column's name as the warehouse spells it, if it has that column."""
        alike = (column for column in self.columns if column.casefold() == name.casefold())
        return name if name in self.columns else next(alike, None)

    def select(self, columns: list[str]) -> Select:
        select = sa.select(*map(quoted_column, columns)).select_from(self.rows)
        return select.where(*self._has_a_value)

    def selects(self, columns: list[str], since: float) -> list[Select]:
        """Gives SELECTs that have, between them, each row from `since` on exactly once."""
        select = self.select(columns)
        if not self._bound:
            return [select]
        first = first_day(since)
        starts = [first] if self.warehouse.streams else self._starts(first, ROWS_IN_A_SELECT)
        spans = [self._between(start, end) for start, end in pairwise(starts)]
        return [select.where(span) for span in (*spans, self._from(starts[-1]))]

    def count(self, since: float) -> int:
        where = [self._from(first_day(since))] if self._bound else []
        return self.warehouse.count(self.rows, *self._has_a_value, *where)

    def first_day_of_newest(self, rows: int) -> int:
        """Finds, by bisection, a day from which on there are at least so many rows."""
        first, end = FIRST_DAY, _LAST_DAY
        if not self._bound or (found := self._count(first, end)) <= 2 * rows:
            return 0
        while end - first > 1 and found > 2 * rows:
            middle = (first + end) // 2
            if (later := self._count(middle, _LAST_DAY)) >= rows:
                first, found = middle, later
            else:
                end = middle
        return first

    def _starts(self, first: int, most: int) -> list[int]:
        """Splits the days from `first` on into spans of at most so many rows, by halving."""

        def halves(start: int, end: int, rows: int) -> Iterator[tuple[int, int]]:
            if rows <= most or end - start == 1:
                yield start, rows
                return
            middle = (start + end) // 2
            early = self._count(start, middle)
            yield from halves(start, middle, early)
            yield from halves(middle, end, rows - early)

        starts = [first]
        rows_in_span = 0
        for start, rows in halves(first, _LAST_DAY, self._count(first, _LAST_DAY)):
            if rows_in_span and rows and rows_in_span + rows > most:
                starts.append(start)
                rows_in_span = 0
            rows_in_span += rows
        return starts

    def _count(self, start: int, end: int) -> int:
        return self.warehouse.count(self.rows, *self._has_a_value, self._between(start, end))

    def _between(self, start: int, end: int) -> Sql:
        assert self._bound is not None
        return (self._time >= self._bound(start)) & (self._time < self._bound(end))

    def _from(self, day: int) -> Sql:
        assert self._bound is not None
        return base.from_day(self._time, day, self._bound)

    @cached_property
    def _has_a_value(self) -> list[Sql]:
        name = self.find(self.not_null) if self.not_null else None
        return [quoted_column(name).is_not(None)] if name else []

    @cached_property
    def _time(self) -> Sql:
        return quoted_column(str(self.find(str(self.config.time))))

    @cached_property
    def _bound(self) -> Callable[[int], Sql] | None:
        """Finds a way to write a day that the database will compare with the time column.

        Most take text for any type of time. The strict ones, such as Athena, want a DATE.
        """
        if not base.can_be_bounded(self.config):
            return None
        ways: list[Callable[[int], Sql]] = [partial(base.day_as_literal, self.config)]
        if not self.config.time_format:
            ways.append(lambda day: sa.literal(base.day_of_number(day), sa.Date))
        for way in ways * _TRIES:
            try:
                self.warehouse.count(self.rows, self._time < way(FIRST_DAY))
            except DriverError as error:
                refusal = str(error)
            else:
                return way
        message = "all of %s is fetched, as %r cannot be compared with a time: %s"
        log.warning(message, self.config.place, self.config.time, refusal)
        return None
