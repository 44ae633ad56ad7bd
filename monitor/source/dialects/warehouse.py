"""This module talks to any database that SQLAlchemy can reach, in plain SELECTs.

They have no join and no function but count(*), and compare only the time column.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property, partial
from queue import SimpleQueue
from typing import Any, TypeVar

import sqlalchemy as sa

from monitor.config import Table
from monitor.config.dialects import spec_of, without_prefix
from monitor.config.engines import describe, server_engine
from monitor.source.dialects import time_bounds
from monitor.source.dialects.base import Select, Sql, as_subquery, driver_of, filtered
from monitor.source.dialects.time_bounds import FIRST_DAY

ROWS_IN_A_SELECT = 250_000
"""A driver that holds a whole result in memory is asked for so many rows, or for one day's."""
_ROWS_IN_A_FETCH = 20_000
_SECONDS_TO_STOP = 2
_LAST_DAY = 130 * 365
_R = TypeVar("_R")


class WarehouseError(Exception):
    """The driver failed, or gave no answer in time."""


class Refused(WarehouseError):
    """The driver raised an error."""


class Warehouse:
    """This is a connection on which no call takes longer than `timeout`, whatever the driver."""

    def __init__(self, url: sa.URL, timeout: float) -> None:
        self._url, self._timeout = without_prefix(url), timeout
        self._cancelled: Future[Any] = Future()
        self._cursor: object = None

    @cached_property
    def engine(self) -> sa.Engine:
        engine = server_engine(self._url)
        sa.event.listen(engine, "before_cursor_execute", self._keep_the_cursor)
        return engine

    @contextmanager
    def connect(self) -> Iterator[None]:
        self._worker = _Worker()
        try:
            self._connection = self._call(lambda: self.engine.connect())
            # Other databases ignore this. No transaction is ever committed.
            self._connection.execution_options(postgresql_readonly=True)
            yield
        finally:
            if self._cancelled.done():
                (other := _Worker()).submit(self._stop_the_statement)
                other.finish(_SECONDS_TO_STOP)
            self._worker.submit(lambda: self._connection.close())
            self._worker.finish(_SECONDS_TO_STOP)

    @property
    def streams(self) -> bool:
        spec = spec_of(self._url)
        is_known_to = spec.streams and self._url.drivername == spec.default_scheme
        return is_known_to or self.engine.dialect.supports_server_side_cursors

    def cancel(self) -> None:
        if not self._cancelled.done():
            self._cancelled.set_result(None)

    def tables(self) -> list[str]:
        def work() -> list[str]:
            inspector = sa.inspect(self._connection)
            return sorted({*inspector.get_table_names(), *inspector.get_view_names()})

        return self._call(work)

    def columns(self, rows: sa.FromClause) -> list[str]:
        """Gives the names as the database spells them; SQLAlchemy would lower Snowflake's."""
        nothing = sa.select(sa.text("*")).select_from(rows).where(sa.text("1 = 0"))
        with self._result(nothing) as result:
            return [name for name, *_ in result.cursor.description]

    def count(self, rows: sa.FromClause, where: Sql) -> int:
        with self._result(sa.select(sa.func.count()).select_from(rows).where(where)) as result:
            return int(self._call(result.scalar_one))

    def batches(self, select: Select) -> Iterator[Sequence[Sequence[object]]]:
        with self._result(select.execution_options(yield_per=_ROWS_IN_A_FETCH)) as result:
            while batch := self._call(partial(result.fetchmany, _ROWS_IN_A_FETCH)):
                yield batch

    @contextmanager
    def _result(self, select: Select) -> Iterator[sa.CursorResult[Any]]:
        """Runs a statement in a transaction of its own."""
        result = None
        try:
            yield (result := self._call(partial(self._connection.execute, select)))
        finally:
            for step in (result and result.close, self._connection.rollback):
                if step and not self._cancelled.done():
                    self._call(step)

    def _call(self, work: Callable[[], _R]) -> _R:
        answer = self._worker.submit(work)
        wait([answer, self._cancelled], self._timeout, FIRST_COMPLETED)
        if not answer.done():
            cause = "a request to stop" if self._cancelled.done() else "statement timeout"
            self.cancel()
            raise WarehouseError(f"canceling statement due to {cause}")
        if error := answer.exception():
            raise Refused(describe(error, self._url))
        return answer.result()

    def _stop_the_statement(self) -> None:
        """The DB-API has no way to, but most drivers add one of these."""
        for owner in (self._cursor, driver_of(self._connection)):
            for name in ("cancel", "interrupt"):
                with suppress(Exception):
                    getattr(owner, name)()

    def _keep_the_cursor(self, _: sa.Connection, cursor: object, *__: object) -> None:
        self._cursor = cursor


@dataclass(frozen=True)
class RemoteTable:
    """This builds the SELECTs that fetch one table's rows from some time on."""

    warehouse: Warehouse
    config: Table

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
        alike = (column for column in self.columns if column.casefold() == name.casefold())
        return name if name in self.columns else next(alike, None)

    def select(self, columns: list[str]) -> Select:
        return sa.select(*map(_column, columns)).select_from(self.rows)

    def selects(self, columns: list[str], since: float) -> list[Select]:
        """Gives SELECTs that have, between them, each row from `since` on exactly once."""
        select, first = self.select(columns), time_bounds.first_day(since)
        if not self._bound:
            return [select]
        *starts, last = [first] if self.warehouse.streams else self._starts(first, ROWS_IN_A_SELECT)
        ends = [*starts[1:], last]
        return [
            *(select.where(self._between(*days)) for days in zip(starts, ends, strict=False)),
            select.where(self._from(last)),
        ]

    def count(self, since: float) -> int:
        where = self._from(time_bounds.first_day(since)) if self._bound else sa.true()
        return self.warehouse.count(self.rows, where)

    def first_of_newest(self, rows: int) -> int:
        """Gives a day from which on there are at least so many rows, and not far more."""
        first, end = FIRST_DAY, _LAST_DAY
        if not self._bound or (found := self._count(first, end)) <= 2 * rows:
            return 0
        while end - first > 1 and found > 2 * rows:
            if (later := self._count(middle := (first + end) // 2, _LAST_DAY)) >= rows:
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
            early = self._count(start, middle := (start + end) // 2)
            yield from halves(start, middle, early)
            yield from halves(middle, end, rows - early)

        starts, filled = [first], 0
        for start, rows in halves(first, _LAST_DAY, self._count(first, _LAST_DAY)):
            if filled and rows and filled + rows > most:
                starts, filled = [*starts, start], 0
            filled += rows
        return starts

    def _count(self, start: int, end: int) -> int:
        return self.warehouse.count(self.rows, self._between(start, end))

    def _between(self, start: int, end: int) -> Sql:
        assert self._bound is not None
        return (self._time >= self._bound(start)) & (self._time < self._bound(end))

    def _from(self, day: int) -> Sql:
        assert self._bound is not None
        return time_bounds.from_or_without_time(self._time, *map(self._bound, (day, FIRST_DAY)))

    @cached_property
    def _time(self) -> Sql:
        return _column(str(self.find(str(self.config.time))))

    @cached_property
    def _bound(self) -> Callable[[int], Sql] | None:
        """Finds a way to write a day that the database will compare with the time column.

        Most take text for any type of time. The strict ones, such as Athena, want a DATE.
        """
        if not time_bounds.can_be_bounded(self.config):
            return None
        ways = [time_bounds.as_literal] + [time_bounds.as_date] * (not self.config.time_format)
        for way in ways:
            with suppress(Refused):
                self.warehouse.count(self.rows, self._time < way(self.config, FIRST_DAY))
                return partial(way, self.config)
        return None


def _column(name: str) -> Sql:
    return sa.column(sa.quoted_name(name, quote=True))


class _Worker:
    """This is a thread that, unlike an executor's, cannot keep the process from ending."""

    def __init__(self) -> None:
        self._tasks: SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None] = SimpleQueue()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def submit(self, work: Callable[[], _R]) -> Future[_R]:
        answer: Future[_R] = Future()
        self._tasks.put((work, answer))
        return answer

    def finish(self, patience: float) -> None:
        self._tasks.put(None)
        self._thread.join(patience)

    def _run(self) -> None:
        for work, answer in iter(self._tasks.get, None):
            try:
                answer.set_result(work())
            except Exception as error:
                answer.set_exception(error)
