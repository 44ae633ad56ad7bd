"""Opening the store, and handing out readers and writers."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import sqlalchemy as sa
from sqlalchemy.exc import SQLAlchemyError

from monitor.databases import describe, server_engine
from monitor.errors import AfterscoreError
from monitor.store import migrate
from monitor.store.archive import Archive
from monitor.store.locks import locked
from monitor.store.reader import Reader
from monitor.store.writer import Writer

_PATIENCE = 60


@dataclass(frozen=True)
class Store:
    engine: sa.Engine

    @contextmanager
    def reading(self, model: str) -> Iterator[Reader]:
        with self._connect(writes=False) as connection, connection.begin():
            yield Reader(connection, model)

    @contextmanager
    def writing(self, model: str, wait: float = 0) -> Iterator[Writer]:
        """Raises Busy if another writer still holds the model after `wait` seconds."""
        with self._connect(writes=True) as connection, locked(connection, f"model {model}", wait):
            yield Writer(connection, model)

    @contextmanager
    def archive(self, models: Collection[str]) -> Iterator[Archive]:
        with self._connect(writes=False) as connection:
            yield Archive(connection, models)

    @contextmanager
    def archiving(self, models: Collection[str], wait: float = 0) -> Iterator[Archive]:
        """Raises Busy if another process is still making or sending reports after `wait`."""
        with self._connect(writes=True) as connection, locked(connection, "the reports", wait):
            yield Archive(connection, models)

    def _upgrade(self) -> None:
        with self._connect(writes=False) as connection, connection.begin():
            if migrate.is_current(connection):
                return
        with self._connect(writes=True) as connection, locked(connection, "the schema", _PATIENCE):
            with connection.begin():
                migrate.upgrade(connection)
            if connection.dialect.name == "sqlite":
                # Readers and the writer then never wait for each other. The file remembers it.
                connection.connection.cursor().execute("PRAGMA journal_mode = WAL")

    @contextmanager
    def _connect(self, *, writes: bool) -> Iterator[sa.Connection]:
        url = self.engine.url
        try:
            with self.engine.connect() as connection:
                if connection.dialect.name == "sqlite":
                    # The driver would leave reads and DDL outside the transaction.
                    begin = "BEGIN IMMEDIATE" if writes else "BEGIN"
                    sa.event.listen(connection, "begin", lambda c: c.exec_driver_sql(begin))
                elif not writes:
                    connection.execution_options(isolation_level="REPEATABLE READ")
                yield connection
        except SQLAlchemyError as error:
            place = f"{url.host}/{url.database}" if url.host else url.database
            raise AfterscoreError(f"cannot use the store {place}: {describe(error, url)}") from None


def open_store(url: sa.URL) -> Store:
    """Creates or upgrades the tables as needed."""
    if url.get_backend_name() == "sqlite":
        folder = Path(str(url.database)).parent
        if not folder.is_dir():
            raise AfterscoreError(f"the store's folder {folder} does not exist")
        options = {"timeout": _PATIENCE, "isolation_level": None}
        engine = sa.create_engine(
            url, connect_args=options, poolclass=sa.NullPool, hide_parameters=True
        )
    else:
        engine = server_engine(url)
    store = Store(engine)
    store._upgrade()
    return store
