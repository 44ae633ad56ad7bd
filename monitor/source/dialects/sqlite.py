"""The dialect of SQLite.

Its columns have no fixed type and it has no time zones, so Python reads the values.
"""

import marshal
import os
import re
import sqlite3
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from functools import lru_cache, partial
from pathlib import Path
from zoneinfo import ZoneInfo

import sqlalchemy as sa

from monitor.config import Table
from monitor.config.values import EPOCH_UNITS
from monitor.errors import AfterscoreError
from monitor.source.dialects.base import (
    EXACT_IN_A_DOUBLE,
    Column,
    Dialect,
    Order,
    Select,
    Sql,
    driver_of,
    is_date_pattern,
    order_as_text,
)

_STARTS_WITH_DATE = re.compile(r"\d{4}-\d\d-\d\d").match
_EPOCH = datetime.fromtimestamp(0, UTC).replace(tzinfo=None)
_STEPS_BETWEEN_CHECKS = 100_000
_TIMES_IN_A_BATCH = 100_000
_MOST_ARGUMENTS = 120  # of a function; SQLite allows 127

_TYPES = "SELECT name, upper(type) FROM pragma_table_info(:name)"
_IS_A_TABLE = "SELECT 1 FROM sqlite_master WHERE type = 'table' AND name = :name COLLATE NOCASE"
_LEADING_COLUMNS = """
SELECT c.name FROM pragma_index_list(:name) i, pragma_index_info(i.name) c
WHERE c.seqno = 0 AND NOT i.partial
UNION SELECT name FROM pragma_table_info(:name) WHERE pk = 1
"""


class SQLite(Dialect):
    timeout_error = "^interrupted$"

    @contextmanager
    def connect(self) -> Iterator[sa.Connection]:
        assert self.model.source is not None
        file = _DatabaseFile(Path(str(self.model.source.database)))
        engine = sa.create_engine(
            "sqlite://",
            creator=lambda: self._open(file),
            poolclass=sa.NullPool,
            hide_parameters=True,
            execution_options={"database_file": file},
        )
        with engine.connect() as connection:
            sa.event.listen(connection, "commit", lambda _: file.require_no_writer())
            yield connection

    def _open(self, file: "_DatabaseFile") -> sqlite3.Connection:
        connection = file.open(timeout=min(30, self.model.timeout))
        # SQLite does not check that text is UTF-8, and one bad value must not fail a pass.
        connection.text_factory = partial(str, errors="replace")
        functions: dict[str, Callable[..., float | None]] = {
            "afterscore_number": _number,
            "afterscore_checksum": _checksum,
            "afterscore_prediction_time": _time_reader(self.model.predictions, self.model.timezone),
            "afterscore_label_time": _time_reader(self.model.labels, self.model.timezone),
        }
        for name, function in functions.items():
            connection.create_function(name, -1, function, deterministic=True)
        return connection

    def is_transient(self, connection: sa.Connection, error: BaseException) -> bool:
        """Says whether a writer has come or gone since a file in a read-only folder was opened."""
        file: _DatabaseFile = connection.get_execution_options()["database_file"]
        if file.has_been_written():
            return True
        return _needs_a_log(error) and not os.access(file.path.parent, os.W_OK)

    def begin(self, connection: sa.Connection) -> None:
        deadline = time.monotonic() + self.model.timeout
        driver = driver_of(connection)
        driver.set_progress_handler(lambda: time.monotonic() > deadline, _STEPS_BETWEEN_CHECKS)

    def text(self, column: Column) -> Sql:
        value = column.sql
        as_integer = sa.cast(value, sa.Integer)
        is_whole = sa.and_(sa.func.typeof(value) == "real", value == as_integer)
        return sa.cast(sa.case((is_whole, as_integer), else_=value), sa.Text)

    def number(self, column: Column, *, decimal_comma: bool = False) -> Sql:
        value = column.sql
        # No number has other characters, and the driver refuses text that is not UTF-8.
        is_ascii = ~value.bool_op("GLOB")("*[^\t-~]*")
        parsed = sa.case((is_ascii, sa.func.afterscore_number(value, decimal_comma)))
        return sa.case(
            (sa.func.typeof(value) == "text", parsed),
            (sa.func.typeof(value) != "blob", sa.cast(value, sa.Double)),
        )

    def _instant_from_text(self, column: Column, table: Table) -> Sql:
        if table is self.model.predictions:
            return sa.func.afterscore_prediction_time(column.sql)
        return sa.func.afterscore_label_time(column.sql)

    def order(self, column: Column, table: Table) -> Order | None:
        if table.time_format in EPOCH_UNITS and column.declared in ("INTEGER", "REAL"):
            unit = EPOCH_UNITS[table.time_format]
            return Order(column.sql, lambda t: int(t * unit), 0)
        return None if table.time_format else order_as_text(column.sql)

    def columns(self, connection: sa.Connection, table: Table, rows: sa.FromClause) -> list[Column]:
        types: dict[str, str] = {}
        if _is_a_table(connection, table):
            types = dict(connection.execute(sa.text(_TYPES), {"name": table.table}).all())
        columns = super().columns(connection, table, rows)
        return [replace(c, declared=_affinity(types.get(c.name, ""))) for c in columns]

    def _indexed(self, connection: sa.Connection, table: Table) -> set[str] | None:
        if not _is_a_table(connection, table):
            return None
        return set(connection.scalars(sa.text(_LEADING_COLUMNS), {"name": table.table}))

    def keys(self, a: Column, b: Column) -> tuple[Sql, Sql]:
        if self.are_alike(a, b):
            return a.sql.collate("binary"), b.sql.collate("binary")
        return super().keys(a, b)

    def are_alike(self, a: Column, b: Column) -> bool:
        """Says whether both columns have INTEGER affinity, or both have TEXT affinity.

        Under each of these, 7, 7.0 and '7' are stored in one way.
        """
        return a.declared == b.declared and a.declared in ("INTEGER", "TEXT")

    def is_rounded(self, id_: Column) -> Sql | None:
        if id_.declared in ("INTEGER", "TEXT"):
            return None
        return (sa.func.typeof(id_.sql) == "real") & (sa.func.abs(id_.sql) > EXACT_IN_A_DOUBLE)

    def checksum(self, columns: list[Column]) -> Sql:
        values = [_undecoded(column.sql) for column in columns[:_MOST_ARGUMENTS]]
        if rest := columns[_MOST_ARGUMENTS:]:
            values.append(self.checksum(rest))
        return sa.func.afterscore_checksum(*values)

    def floor_to_int(self, number: Sql) -> Sql:
        return sa.cast(number, sa.Integer)

    def greatest(self, numbers: list[Sql]) -> Sql:
        return sa.func.max(*numbers)

    def materialized(self, select: Select) -> sa.Subquery:
        # An OFFSET stops SQLite from pasting each expression into every place that uses it.
        return select.limit(sa.literal_column("-1")).offset(sa.literal_column("0")).subquery()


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

    def require_no_writer(self) -> None:
        if self.has_been_written():
            raise sqlite3.OperationalError("the file keeps changing, and its folder is read-only")

    def _state(self) -> object:
        stat = self.path.stat()
        return stat.st_mtime_ns, stat.st_size, Path(f"{self.path.resolve()}-wal").exists()


def _is_a_table(connection: sa.Connection, table: Table) -> bool:
    return bool(connection.scalar(sa.text(_IS_A_TABLE), {"name": table.table}))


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


def _undecoded(value: Sql) -> Sql:
    """Casts text to bytes, as the driver refuses to hand a function text that is not UTF-8."""
    return sa.case((sa.func.typeof(value) == "text", sa.cast(value, sa.LargeBinary)), else_=value)


def _affinity(declared: str) -> str:
    marks = {"INTEGER": "INT", "TEXT": "CHAR|CLOB|TEXT", "REAL": "REAL|FLOA|DOUB"}
    return next((name for name, mark in marks.items() if re.search(mark, declared)), "")


def _number(text: str, decimal_comma: int) -> float | None:
    try:
        return float(text.replace(",", ".") if decimal_comma else text)
    except ValueError:
        return None


def _checksum(*values: str | float | bytes | None) -> int:
    return zlib.crc32(marshal.dumps(values, 2))  # later versions encode equal values differently


def _time_reader(table: Table, window_zone: ZoneInfo) -> Callable[[object], float | None]:
    """Gives the function that reads a value of a table's time column as an instant."""
    pattern = table.time_format
    in_utc = table.timezone.key == "UTC"

    def parse(value: object) -> tuple[datetime, bool]:
        """Gives the time as written, and whether it is a bare date."""
        if pattern:
            return datetime.strptime(str(value).strip(), pattern), is_date_pattern(pattern)  # noqa: DTZ007
        if not (isinstance(value, str) and _STARTS_WITH_DATE(value)):
            raise ValueError(value)
        text = value.rstrip()
        return datetime.fromisoformat(text.replace(" UTC", "Z")), len(text) == len("2000-01-01")

    @lru_cache(_TIMES_IN_A_BATCH, typed=True)  # a batch's statements ask often for each
    def read(value: object) -> float | None:
        try:
            moment, bare_date = parse(value)
        except ValueError:
            return None
        if moment.tzinfo:
            return moment.timestamp()
        if bare_date:
            return moment.replace(tzinfo=window_zone).timestamp()
        if in_utc:
            return (moment - _EPOCH).total_seconds()
        # Where the clocks change, take the later reading, as the other databases do.
        moment = moment.replace(tzinfo=table.timezone)
        return max(moment.timestamp(), moment.replace(fold=1).timestamp())

    return read
