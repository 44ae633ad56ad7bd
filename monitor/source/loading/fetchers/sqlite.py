"""Fetches from SQLite, with the library that Python brings.

A second SQLite library, such as ADBC's, would be a little quicker. But two libraries in one process
undo each other's locks, which can corrupt a file that both have open.
"""

import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from propcache import cached_property

from monitor.errors import AfterscoreError
from monitor.source.dialects.base import Select
from monitor.source.loading.batches import columns_of, from_columns
from monitor.source.loading.fetchers.base import Batches, Fetcher, PassingError, rows_in_a_batch

_LONGEST_WAIT_FOR_A_LOCK = 30  # seconds
_FUNCTION_FAILED = "user-defined function raised exception"
_as_text = partial(str, errors="replace")


class SQLite(Fetcher):
    is_exact = True
    streams = True
    _has_bad_text = False
    """SQLite does not check that text is UTF-8, and one bad value must not fail a pass."""

    @cached_property
    def engine(self) -> sa.Engine:
        return sa.create_engine(
            "sqlite://", creator=self._open, poolclass=sa.NullPool, hide_parameters=True
        )

    def whole(self, select: Select) -> tuple[list[str], Sequence[Sequence[Any]]]:
        with self._reading():
            return super().whole(select)

    def batches(self, select: Select, are_ids: list[bool]) -> Batches:
        with self._reading():
            most_arguments = self.driver.getlimit(sqlite3.SQLITE_LIMIT_FUNCTION_ARG)
            if self._has_bad_text or len(are_ids) > most_arguments:
                yield from self._through_a_cursor(select, are_ids)
            else:
                yield from self._through_a_function(select, len(are_ids))

    def _through_a_function(self, select: Select, width: int) -> Batches:
        """Has SQLite pass each row to a function, which is twice as fast as a cursor.

        The statement itself gives a row only when a batch is full.
        """
        values: list[Any] = []
        most = rows_in_a_batch(select) * width

        def keep(*row: object) -> bool:
            values.extend(row)
            return len(values) % most == 0

        names = ", ".join(f"c{i}" for i in range(width))
        # The OFFSET stops SQLite from moving the call among the SELECT's own filters.
        statement = (
            f"WITH afterscore_rows({names}) AS ({self.text_of(select)}) SELECT 1 FROM "
            f"(SELECT afterscore_keep({names}) AS is_full FROM afterscore_rows LIMIT -1 OFFSET 0) "
            "WHERE is_full"
        )
        self.driver.create_function("afterscore_keep", width, keep)
        with closing(self.driver.execute(statement)) as cursor:
            while cursor.fetchone() or values:
                columns = [values[i::width] for i in range(width)]
                values.clear()
                if columns[0]:
                    yield from_columns(columns)

    def _through_a_cursor(self, select: Select, are_ids: list[bool]) -> Batches:
        """Marks what is not UTF-8 in a text. In an id it is written out, so that ids stay apart."""

        def decoded(values: list[Any], is_an_id: bool) -> list[Any]:
            errors = "backslashreplace" if is_an_id else "replace"
            return [v.decode(errors=errors) if isinstance(v, bytes) else v for v in values]

        driver = self.driver
        driver.text_factory = bytes
        try:
            with closing(driver.execute(self.text_of(select))) as cursor:
                while rows := cursor.fetchmany(rows_in_a_batch(select)):
                    yield from_columns(list(map(decoded, columns_of(rows), are_ids)))
        finally:
            driver.text_factory = _as_text

    @cached_property
    def _file(self) -> "_DatabaseFile":
        return _DatabaseFile(Path(str(self.url.database)))

    def _open(self) -> sqlite3.Connection:
        connection = self._file.open(timeout=min(_LONGEST_WAIT_FOR_A_LOCK, self.timeout))
        connection.text_factory = _as_text
        return connection

    @contextmanager
    def _reading(self) -> Iterator[None]:
        """Has a statement repeated if it met bad text, or a writer that could not be locked out."""
        file = self._file
        if file.has_been_written():
            self.connection.invalidate()  # its next use opens the file again
        try:
            yield
        except (sqlite3.Error, sa.exc.DBAPIError) as raised:
            error = getattr(raised, "orig", raised)
            if str(error) == _FUNCTION_FAILED:
                self._has_bad_text = True
            elif file.has_been_written() or file.has_lost_its_log(error):
                self.connection.invalidate()
            else:
                raise
            raise PassingError(error) from None
        if file.has_been_written():
            raise PassingError("the file keeps changing, and its folder is read-only")


class _DatabaseFile:
    """A file that is opened read-only. If it cannot be locked, it is watched for writes instead."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._unlocked_state: object = None

    def open(self, timeout: float) -> sqlite3.Connection:
        if not self.path.is_file():
            raise AfterscoreError(f"there is no SQLite database at {self.path}")
        self._unlocked_state = self._state() if _cannot_be_locked(self.path.resolve()) else None
        mode = "immutable=1" if self._unlocked_state else "mode=ro"
        return sqlite3.connect(f"{self.path.as_uri()}?{mode}", uri=True, timeout=timeout)

    def has_been_written(self) -> bool:
        return self._unlocked_state is not None and self._unlocked_state != self._state()

    def has_lost_its_log(self, error: BaseException) -> bool:
        """Says whether an error is due to a writer that has left, and taken the log with it."""
        return _needs_a_log(error) and not os.access(self.path.parent, os.W_OK)

    def _state(self) -> object:
        stat = self.path.stat()
        return stat.st_mtime_ns, stat.st_size, Path(f"{self.path.resolve()}-wal").exists()


def _cannot_be_locked(path: Path) -> bool:
    """Says whether a file is in WAL mode, with no log beside it and no way for us to make one."""
    if os.access(path.parent, os.W_OK) or Path(f"{path}-wal").exists():
        return False
    with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True, timeout=0)) as connection:
        try:
            connection.execute("PRAGMA schema_version")
        except sqlite3.OperationalError as error:
            return _needs_a_log(error)
    return False


def _needs_a_log(error: BaseException) -> bool:
    return getattr(error, "sqlite_errorname", "").startswith(
        ("SQLITE_CANTOPEN", "SQLITE_READONLY_")
    )
