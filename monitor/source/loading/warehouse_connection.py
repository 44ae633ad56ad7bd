"""A connection to any database of SQLAlchemy's, with a time limit on each call."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, InvalidStateError, wait
from contextlib import contextmanager, suppress
from functools import partial
from pkgutil import resolve_name
from queue import SimpleQueue
from typing import Any, TypeVar

import sqlalchemy as sa

from monitor.config import Model
from monitor.config.dialects import spec_of, without_prefix
from monitor.config.engines import describe
from monitor.errors import AfterscoreError
from monitor.source.dialects import dialect_of
from monitor.source.dialects.base import TIMED_OUT, Select, Sql, tables_and_views
from monitor.source.loading.fetchers.base import Batches, Fetcher, PassingError

_SECONDS_TO_STOP = 2
_R = TypeVar("_R")


class WarehouseError(Exception):
    """The driver failed, or gave no answer in time."""


class DriverError(WarehouseError):
    """The driver raised an error."""


class Warehouse:
    """A connection on which no call takes longer than the model's `timeout`, whatever the driver.

    The calls run in another thread, which is abandoned if it does not answer.
    """

    def __init__(self, model: Model, url: sa.URL, fetcher: type[Fetcher] | None = None) -> None:
        self.model = model
        self._url = without_prefix(url)
        self._cancelled: Future[Any] = Future()
        dialect = dialect_of(model, url) if spec_of(url).dialect else None
        self.fetcher = (fetcher or _fetcher_for(self._url))(self._url, model.timeout, dialect)

    @property
    def engine(self) -> sa.Engine:
        return self.fetcher.engine

    @property
    def streams(self) -> bool:
        return self.fetcher.streams

    @contextmanager
    def connect(self) -> Iterator[None]:
        fetcher = self.fetcher
        self._worker = _Worker()
        try:
            self._call(fetcher.connect)
            yield
        finally:
            if self._cancelled.done():
                other = _Worker()
                other.submit(fetcher.stop)
                other.finish(_SECONDS_TO_STOP)
            self._worker.submit(fetcher.close)
            self._worker.finish(_SECONDS_TO_STOP)

    def cancel(self) -> None:
        with suppress(InvalidStateError):  # another thread has cancelled it
            self._cancelled.set_result(None)

    def tables(self) -> list[str]:
        with self._transaction():
            return self._call(partial(tables_and_views, self.fetcher.connection))

    def columns(self, rows: sa.FromClause) -> list[str]:
        """Gives the names as the database spells them."""
        nothing = sa.select(sa.text("*")).select_from(rows).where(sa.text("1 = 0"))
        with self._transaction():
            return self._call(partial(self.fetcher.whole, nothing))[0]

    def count(self, rows: sa.FromClause, *where: Sql) -> int:
        [(count,)] = self.rows(sa.select(sa.func.count()).select_from(rows).where(*where))
        return int(count)

    def rows(self, select: Select) -> Sequence[Sequence[Any]]:
        """Gives a small result whole."""
        with self._transaction():
            return self._call(partial(self.fetcher.whole, select))[1]

    def batches(self, select: Select, are_ids: list[bool]) -> Batches:
        """Gives a large result. Each batch is fetched while the one before it is being used."""
        batches = self.fetcher.batches(select, are_ids)
        fetch = partial(self._worker.submit, lambda: next(batches, None))
        with self._transaction():
            try:
                coming = fetch()
                while batch := self._wait_for(coming):
                    coming = fetch()
                    yield batch
            finally:
                self._worker.submit(batches.close)

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        try:
            yield
        finally:
            if not self._cancelled.done():
                self._call(self.fetcher.connection.rollback)

    def _call(self, work: Callable[[], _R]) -> _R:
        return self._wait_for(self._worker.submit(work))

    def _wait_for(self, answer: Future[_R]) -> _R:
        try:
            wait([answer, self._cancelled], self.model.timeout, FIRST_COMPLETED)
        except BaseException:  # such as Ctrl-C
            self.cancel()
            raise
        if self._cancelled.done():
            raise WarehouseError("canceling statement due to a request to stop")
        if not answer.done():
            self.cancel()
            raise WarehouseError(TIMED_OUT)
        error = answer.exception()
        if error and not isinstance(error, AfterscoreError | PassingError):
            raise DriverError(describe(error, self._url))
        return answer.result()


def _fetcher_for(url: sa.URL) -> type[Fetcher]:
    spec = spec_of(url)
    if not spec.fetcher or url.drivername != spec.default_scheme:
        return Fetcher
    fetcher: type[Fetcher] = resolve_name(f"monitor.source.loading.fetchers.{spec.fetcher}")
    return fetcher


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
