"""The fetcher for any database of SQLAlchemy's, from which the others differ where they can."""

from collections.abc import Generator, Sequence
from contextlib import ExitStack, suppress
from typing import Any, ClassVar

import sqlalchemy as sa
from propcache import cached_property

from monitor.config.engines import server_engine
from monitor.source.dialects.base import Dialect, Select, as_sql_text, driver_of
from monitor.source.loading.batches import Batch, columns_of, from_columns

_VALUES_IN_A_BATCH = 250_000

Batches = Generator[Batch, None, None]


class PassingError(Exception):
    """A statement has failed, and may well work if it is repeated."""


class Fetcher:
    """One connection. Any method may wait for ever, so `Warehouse` calls them in a thread."""

    is_exact: ClassVar[bool] = False
    """Whether values are taken as they come.

    Otherwise a score may be a widened single-precision number, and a text id a number written out.
    """

    def __init__(self, url: sa.URL, timeout: float, dialect: Dialect | None = None) -> None:
        """A database that has a `dialect` is connected to as if it counted its own rows."""
        self.url = url
        self.timeout = timeout
        self._dialect = dialect
        self._opened = ExitStack()
        self._cursor: object = None

    @cached_property
    def engine(self) -> sa.Engine:
        if self._dialect:
            return self.connection.engine
        engine = server_engine(self.url)
        sa.event.listen(engine, "before_cursor_execute", self._keep_the_cursor)
        return engine

    @property
    def streams(self) -> bool:
        """Whether the driver can fetch a result piece by piece, and not only all at once."""
        return self.engine.dialect.supports_server_side_cursors

    @property
    def driver(self) -> Any:
        """The driver's own connection."""
        return driver_of(self.connection)

    def connect(self) -> None:
        connecting = self._dialect.connect() if self._dialect else self.engine.connect()
        self.connection: sa.Connection = self._opened.enter_context(connecting)
        if not self._dialect or self._dialect.is_a_server:
            # Other databases ignore this. No transaction is ever committed.
            self.connection.execution_options(postgresql_readonly=True)

    def close(self) -> None:
        with self._opened:
            self.connection.close()

    def whole(self, select: Select) -> tuple[list[str], Sequence[Sequence[Any]]]:
        """Gives the names of a small result's columns, and its rows.

        The names are as the database spells them; SQLAlchemy would lower Snowflake's.
        """
        with self.connection.execute(select) as result:
            return [name for name, *_ in result.cursor.description], result.all()

    def batches(self, select: Select, are_ids: list[bool]) -> Batches:
        """Gives a large result. `are_ids` says for each column whether it is part of an id."""
        size = rows_in_a_batch(select)
        if self.streams:
            select = select.execution_options(yield_per=size)
        with self.connection.execute(select) as result:
            while rows := result.fetchmany(size):
                yield from_columns(columns_of(rows))

    def stop(self) -> None:
        """Stops the statement that is running. It is called from another thread.

        The DB-API has no method for that, so this tries those that most drivers add.
        """
        if self._dialect:
            self._dialect.cancel(self.connection)
            return
        for owner in (self._cursor, self.driver):
            for name in ("cancel", "interrupt"):
                with suppress(Exception):
                    getattr(owner, name)()

    def text_of(self, select: Select) -> str:
        return as_sql_text(select, self.engine.dialect)

    def _keep_the_cursor(self, _: sa.Connection, cursor: object, *__: object) -> None:
        self._cursor = cursor


def rows_in_a_batch(select: Select) -> int:
    """Balances the memory of Python's values against DuckDB's time for each statement."""
    return _VALUES_IN_A_BATCH // len(select.selected_columns)
