"""This module opens the store, and hands out readers and writers."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from uuid import uuid4

import sqlalchemy as sa
from sqlalchemy.exc import SQLAlchemyError

from monitor.config.engines import describe, postgres_engine
from monitor.errors import AfterscoreError
from monitor.store import migrate, tables
from monitor.store.archive import Archive
from monitor.store.locks import LockError, locked
from monitor.store.reader import Reader
from monitor.store.writer import Writer

_PATIENCE = 60.0
_PATIENCE_OF_A_TRIAL = 3.0
_PATIENCE_WITH_A_MIGRATION = 3600.0


@dataclass(frozen=True)
class Store:
    url: sa.URL

    @contextmanager
    def reading(self, model: str, timeout: float = _PATIENCE) -> Iterator[Reader]:
        with self._connect(timeout, writes=False) as connection, connection.begin():
            yield Reader(connection, model)

    @contextmanager
    def reading_each(self, models: Iterable[str]) -> Iterator[list[Reader]]:
        with self._connect(_PATIENCE, writes=False) as connection, connection.begin():
            yield [Reader(connection, model) for model in models]

    def models(self) -> list[str]:
        """Lists the models of which anything has been counted, whichever config they are from."""
        names = sa.union(*(sa.select(table.c.model) for table in (tables.passes, tables.days)))
        with self._connect(_PATIENCE, writes=False) as connection, connection.begin():
            return sorted(connection.scalars(names))

    @contextmanager
    def writing(self, model: str, wait: float = 0, timeout: float = _PATIENCE) -> Iterator[Writer]:
        """Locks a model and gives its writer.

        Raises Busy if another writer still holds the model after `wait` seconds.
        """
        with self._connect(timeout) as connection, locked(connection, f"model {model}", wait):
            with connection.begin():
                migrate.is_current(connection)  # a newer release may have been here since we began
            yield Writer(connection, model)

    @contextmanager
    def archive(self, models: Collection[str]) -> Iterator[Archive]:
        """Opens the archive of reports for reading, without a lock."""
        with self._connect(_PATIENCE, writes=False) as connection:
            yield Archive(connection, models)

    @contextmanager
    def archiving(self, models: Collection[str], wait: float = 0) -> Iterator[Archive]:
        """Locks the archive of reports and opens it for writing.

        Raises Busy if another process is still making or sending reports after `wait` seconds.
        """
        with self._connect(_PATIENCE) as connection, locked(connection, "the reports", wait):
            yield Archive(connection, models)

    def is_current(self, timeout: float = _PATIENCE) -> bool:
        """Tells whether the store exists and has this release's format, and changes nothing.

        It fails if the store is out of reach, or from a newer release.
        """
        if self._file and not self._file.parent.is_dir():
            raise AfterscoreError(f"the store's folder {self._file.parent} does not exist")
        if self._file and not self._file.exists():
            return False
        with self._connect(timeout, writes=False) as connection, connection.begin():
            return migrate.is_current(connection)

    def try_locking(self) -> None:
        """Raises an error if a PostgreSQL store could not be written while it is locked."""
        if not self._file:
            with (
                self._connect(_PATIENCE_OF_A_TRIAL) as link,
                locked(link, uuid4().hex, 0),
                link.begin(),
            ):
                pass

    def upgrade(self) -> None:
        patience = _PATIENCE_WITH_A_MIGRATION
        with self._connect(patience) as link, locked(link, "the schema", patience), link.begin():
            migrate.upgrade(link)

    def engine(self, timeout: float = _PATIENCE) -> sa.Engine:
        if not self._file:
            return postgres_engine(self.url, timeout)
        options = {"timeout": timeout, "isolation_level": None}
        return sa.create_engine(
            self.url, connect_args=options, poolclass=sa.NullPool, hide_parameters=True
        )

    @property
    def _file(self) -> Path | None:
        return Path(str(self.url.database)) if self.url.get_backend_name() == "sqlite" else None

    @contextmanager
    def _connect(self, timeout: float, *, writes: bool = True) -> Iterator[sa.Connection]:
        url = self.url
        try:
            with _engine(self, timeout).connect() as connection:
                if self._file:
                    if writes:
                        _write_ahead(connection, timeout)
                    # The driver would leave reads and DDL outside the transaction.
                    sa.event.listen(connection, "begin", lambda c: c.exec_driver_sql("BEGIN"))
                else:
                    sa.event.listen(connection, "begin", partial(_limit, timeout))
                    if not writes:
                        connection.execution_options(isolation_level="REPEATABLE READ")
                yield connection
        except (SQLAlchemyError, LockError) as error:
            place = f"{url.host}/{url.database}" if url.host else url.database
            raise AfterscoreError(
                f"cannot use the store {place}: {describe(error, url)}", "cannot use the store"
            ) from None


def _write_ahead(connection: sa.Connection, timeout: float) -> None:
    """Puts SQLite in WAL mode, in which readers and the writer never wait for each other."""
    if connection.exec_driver_sql("PRAGMA journal_mode").scalar() != "wal":
        # Of two connections that change the mode at once, SQLite fails one without waiting.
        with locked(connection, "the journal mode", timeout):
            connection.exec_driver_sql("PRAGMA journal_mode = WAL")
    connection.commit()


def _limit(timeout: float, connection: sa.Connection) -> None:
    """Limits one transaction's statements. Behind a pooler, others inherit a session's limit."""
    connection.exec_driver_sql(f"SET LOCAL statement_timeout = {round(timeout * 1000)}")


# An engine holds no connection, but remembers the statements that it has compiled.
_engine = lru_cache(16)(Store.engine)


def open_store(url: sa.URL, timeout: float = _PATIENCE) -> Store:
    """Opens the store, and creates or upgrades its tables as needed."""
    store = Store(url)
    if not store.is_current(timeout):
        store.upgrade()
    return store


@contextmanager
def scratch_writer(model: str) -> Iterator[Writer]:
    """Gives a writer to an empty store in memory, which is gone when the context ends."""
    with sa.create_engine("sqlite://", poolclass=sa.NullPool).connect() as connection:
        with connection.begin():
            tables.metadata.create_all(connection)
        yield Writer(connection, model)
