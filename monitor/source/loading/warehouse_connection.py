"""A connection to any database of SQLAlchemy's, with a time limit on each call."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, InvalidStateError, wait
from contextlib import contextmanager, suppress
from functools import partial
from queue import SimpleQueue
from typing import Any, TypeVar

import sqlalchemy as sa
from propcache import cached_property

from monitor.config.dialects import spec_of, without_prefix
from monitor.config.engines import describe, server_engine
from monitor.source.dialects.base import TIMED_OUT, Select, Sql, driver_of, tables_and_views

_SECONDS_TO_STOP = 2
_R = TypeVar("_R")


class WarehouseError(Exception):
    """The driver failed, or gave no answer in time."""


class DriverError(WarehouseError):
    """The driver raised an error."""


class Warehouse:
    """A connection on which no call takes longer than `timeout`, whatever the driver.

    The calls run in another thread, which is abandoned if it does not answer.
    """

    rows_in_a_fetch = 20_000

    def __init__(self, url: sa.URL, timeout: float) -> None:
        self._url = without_prefix(url)
        self._timeout = timeout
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
                other = _Worker()
                other.submit(self._stop_the_statement)
                other.finish(_SECONDS_TO_STOP)
            self._worker.submit(lambda: self._connection.close())
            self._worker.finish(_SECONDS_TO_STOP)

    @property
    def streams(self) -> bool:
        """Whether the driver can fetch a result piece by piece, and not only all at once."""
        spec = spec_of(self._url)
        if spec.streams is not None and self._url.drivername == spec.default_scheme:
            return spec.streams
        return self.engine.dialect.supports_server_side_cursors

    def cancel(self) -> None:
        with suppress(InvalidStateError):  # another thread has cancelled it
            self._cancelled.set_result(None)

    def tables(self) -> list[str]:
        return self._call(partial(tables_and_views, self._connection))

    def columns(self, rows: sa.FromClause) -> list[str]:
        """Gives the names as the database spells them; SQLAlchemy would lower Snowflake's."""
        nothing = sa.select(sa.text("*")).select_from(rows).where(sa.text("1 = 0"))
        with self._result(nothing) as result:
            return [name for name, *_ in result.cursor.description]

    def count(self, rows: sa.FromClause, *where: Sql) -> int:
        with self._result(sa.select(sa.func.count()).select_from(rows).where(*where)) as result:
            return int(self._call(result.scalar_one))

    def rows(self, select: Select) -> Sequence[Sequence[Any]]:
        """Gives a small result whole."""
        with self._result(select) as result:
            return self._call(result.all)

    def batches(self, select: Select) -> Iterator[Sequence[Sequence[object]]]:
        if self.streams:
            select = select.execution_options(yield_per=self.rows_in_a_fetch)
        with self._result(select) as result:
            while batch := self._call(partial(result.fetchmany, self.rows_in_a_fetch)):
                yield batch

    @contextmanager
    def _result(self, select: Select) -> Iterator[sa.CursorResult[Any]]:
        """Runs a statement in a transaction of its own."""
        result = None
        try:
            result = self._call(partial(self._connection.execute, select))
            yield result
        finally:
            if result is not None and not self._cancelled.done():
                self._call(result.close)
            if not self._cancelled.done():
                self._call(self._connection.rollback)

    def _call(self, work: Callable[[], _R]) -> _R:
        answer = self._worker.submit(work)
        wait([answer, self._cancelled], self._timeout, FIRST_COMPLETED)
        if not answer.done():
            if self._cancelled.done():
                raise WarehouseError("canceling statement due to a request to stop")
            self.cancel()
            raise WarehouseError(TIMED_OUT)
        if error := answer.exception():
            raise DriverError(describe(error, self._url))
        return answer.result()

    def _stop_the_statement(self) -> None:
        """Tries the methods that most drivers add, as the DB-API has none to stop a statement."""
        for owner in (self._cursor, driver_of(self._connection)):
            for name in ("cancel", "interrupt"):
                with suppress(Exception):
                    getattr(owner, name)()

    def _keep_the_cursor(self, _: sa.Connection, cursor: object, *__: object) -> None:
        self._cursor = cursor


class _Worker:
    """A thread that, unlike an executor's, cannot keep the process from ending."""

    def __init__(self) -> None:
        self._tasks: SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None] = SimpleQueue()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def submit(self, work: Callable[[], _R]) -> Future[_R]:
        answer: Future[_R] = Future()
        self._tasks.put((work, answer))
        return answer

    def finish(self, timeout: float) -> None:
        self._tasks.put(None)
        self._thread.join(timeout)

    def _run(self) -> None:
        for work, answer in iter(self._tasks.get, None):
            try:
                answer.set_result(work())
            except Exception as error:
                answer.set_exception(error)
