"""This module opens a source: it connects, and looks up the columns of the model's two tables."""

import re
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pkgutil import resolve_name
from typing import Any, TypeVar

import pandas as pd
import sqlalchemy as sa
from sqlalchemy.exc import SQLAlchemyError

from monitor.config import Model, Table
from monitor.config.dialects import FILES, spec_of
from monitor.config.engines import describe
from monitor.errors import AfterscoreError, suggest
from monitor.source.dialects.base import Column, Dialect, Kind, Reach, Sql
from monitor.source.running import waiting

_ROWS_BY_INDEX = 50_000
_CANNOT_CONNECT = "cannot connect to the source"
_PAUSES_BEFORE_RETRIES = (0.1, 1, 3, 6)  # seconds
_T = TypeVar("_T")
_R = TypeVar("_R")


@dataclass(frozen=True)
class Relation:
    """A relation is the table, query or file that holds the predictions or the labels."""

    role: str
    config: Table
    sql: sa.FromClause
    columns: dict[str, Column]

    @property
    def place(self) -> str:
        return self.config.place

    @property
    def can_have_indexes(self) -> bool:
        return all(column.is_indexed is not None for column in self.columns.values())

    @property
    def time(self) -> Column | None:
        return self.column("time", self.config.time) if self.config.time else None

    @property
    def ids(self) -> list[Column]:
        return [self.column("id", name) for name in self.config.id]

    def column(self, key: str, name: str) -> Column:
        """Finds the column `name`, which the config's `key` gave, or raises an error.

        Letter case matters only where two columns differ in nothing else.
        """
        alike = [c for c in self.columns.values() if c.name.casefold() == name.casefold()]
        if name in self.columns or len(alike) == 1:
            return self.columns.get(name, alike[0])
        unnamed = bool(self.config.file) and any(
            re.fullmatch(r"column\d+", c) for c in self.columns
        )
        are_values = bool(self.config.file) and any(
            re.match(r"[\d.:-]{3}", c) for c in self.columns
        )
        problem = f"{self.role}.{key}: {self.place} has no column {name!r}"
        raise AfterscoreError(
            f"{problem}; {suggest(name, self.columns)}"
            + (f". If a title stands above the header, set {self.role}.skip_lines" * unnamed)
            + (". Its first line must name the columns" * (are_values and not unnamed)),
            public=problem,
        )


@dataclass(frozen=True)
class Source:
    """A source is an open connection to the user's data, with the model's two tables."""

    model: Model
    dialect: Dialect
    connection: sa.Connection
    _relations: dict[str, Relation] = field(default_factory=dict)

    @property
    def loader(self) -> Dialect:
        return self.dialect

    def start_of_newest(self, rows: int) -> float:
        return self.ask(partial(self.dialect.start_of_newest, rows))

    def rows_to_copy(self, reach: Reach) -> tuple[int, int]:
        return self.ask(partial(self.dialect.rows_to_copy, reach))

    @property
    def predictions(self) -> Relation:
        return self._relation("predictions")

    @property
    def labels(self) -> Relation:
        return self._relation("labels")

    @property
    def has_an_integer_id(self) -> bool:
        kinds = [column.kind for column in (*self.predictions.ids, *self.labels.ids)]
        return kinds == [Kind.INTEGER] * 2

    @property
    def batch_rows(self) -> int:
        """Gives the number of predictions to recount in one batch.

        With indexes a recount costs only its own rows, and small batches share out evenly.
        """
        columns = (self.predictions.time, self.labels.ids[0])
        indexed = all(column and column.is_indexed for column in columns)
        rows = _ROWS_BY_INDEX if indexed else self.dialect.batch_rows
        return rows // max(1, len(self.model.scored_classes))  # each score is a row in memory

    def fetch(self, statement: sa.Executable) -> Sequence[sa.Row[*tuple[Any, ...]]]:
        return self._run(statement, lambda result: result.all())

    def frame(self, statement: sa.Executable) -> pd.DataFrame:
        return self._run(statement, self.dialect.frame)

    def near(self, table: Relation, start: float, end: float) -> Sql:
        """Gives a filter that passes at least the rows of `table` timed in [start, end)."""
        assert table.time is not None
        return self.dialect.near(table.time, table.config, start, end)

    def each(
        self, work: Callable[["Source", _T], _R], items: Sequence[_T]
    ) -> Generator[_R, None, None]:
        """Does some work on each item, and yields the results in order.

        Where the database allows, the next item is already running while a result is used.
        """
        if len(items) < 2 or self.dialect.connections < 2:
            yield from (work(self, item) for item in items)
            return

        def apart(item: _T) -> _R:
            with connected(self.dialect) as connection:
                return work(replace(self, connection=connection), item)

        pool, running = ThreadPoolExecutor(self.dialect.connections), deque[Future[_R]]()
        try:
            for item in items:
                running.append(pool.submit(apart, item))
                if len(running) > self.dialect.connections:
                    yield running.popleft().result()
            yield from (future.result() for future in running)
        finally:
            pool.shutdown(cancel_futures=True)

    def signature(self) -> str | None:
        """Gives a text that changes whenever the source's files do. A database has none."""
        with waiting(self.model.name):
            return self.dialect.signature()

    def reach_to(self, reach: Reach) -> None:
        """Says how far back rows are needed, to a source that copies them. By default all are."""
        if self.dialect.copies_rows and reach != self.dialect.reach:
            self.dialect.reach = reach
            self._relations.clear()

    def ask(self, question: Callable[[], _R]) -> _R:
        """Calls one of the dialect's own methods, and explains any database error."""
        return _transaction(self.connection, self.dialect, "cannot read the source", question)

    def _run(self, statement: sa.Executable, read: Callable[[sa.CursorResult[Any]], _R]) -> _R:
        def work() -> _R:
            with self.connection.execute(statement) as result:
                return read(result)

        return _transaction(self.connection, self.dialect, "cannot count in the source", work)

    def _relation(self, role: str) -> Relation:
        """Looks both tables up when one is first needed, as that may read every file of a glob."""
        if not self._relations:
            tables = {"predictions": self.model.predictions, "labels": self.model.labels}
            self._relations.update(
                {
                    name: _look_up(self.connection, self.dialect, name, tables[name])
                    for name in tables
                }
            )
        return self._relations[role]


def loader_of(model: Model) -> Dialect:
    spec = spec_of(model.source) if model.source else FILES
    dialect: type[Dialect] = resolve_name(f"monitor.source.dialects.{spec.implementation}")
    return dialect(model)


@contextmanager
def open_source(model: Model, dialect: Dialect | None = None) -> Iterator[Source]:
    """Connects to the source that the model names, unless another `dialect` is given."""
    dialect = dialect or loader_of(model)
    with connected(dialect) as connection:
        yield Source(model, dialect, connection)


def table_names(model: Model) -> list[str]:
    """Lists the tables and views in the model's database, whichever of them the model names."""
    dialect = loader_of(model)
    with connected(dialect) as connection:
        work = partial(dialect.tables, connection)
        return _transaction(connection, dialect, "cannot list tables", work)


@contextmanager
def connected(dialect: Dialect) -> Iterator[sa.Connection]:
    with ExitStack() as stack:
        with (
            _explained(dialect, _CANNOT_CONNECT, Exception),
            waiting(dialect.model.name),
        ):
            connection = stack.enter_context(dialect.connect())
        yield connection


def _look_up(connection: sa.Connection, dialect: Dialect, role: str, table: Table) -> Relation:
    def work() -> Relation:
        relation = dialect.relation(connection, table)
        columns = dialect.columns(connection, table, relation)
        return Relation(role, table, relation, {column.name: column for column in columns})

    return _transaction(connection, dialect, f"cannot read {role}", work)


def _transaction(
    connection: sa.Connection, dialect: Dialect, failure: str, work: Callable[[], _R]
) -> _R:
    """Does some work in a transaction of its own, and explains any database error.

    A long pass thus holds no lock or snapshot for long. If it failed for a reason that
    passes, the work is tried again.
    """
    kinds: tuple[Any, ...] = (
        SQLAlchemyError,
        connection.dialect.loaded_dbapi.Error,
        *dialect.errors,
    )

    def attempt() -> _R:
        with waiting(dialect.model.name, partial(dialect.cancel, connection)), connection.begin():
            dialect.begin(connection)
            return work()

    with _explained(dialect, failure, *kinds):
        for pause in _PAUSES_BEFORE_RETRIES:
            try:
                return attempt()
            except kinds as error:
                if not dialect.is_transient(getattr(error, "orig", error)):
                    raise
            connection.invalidate()  # the next attempt opens a new one
            time.sleep(pause)
        return attempt()


@contextmanager
def _explained(dialect: Dialect, failure: str, *kinds: type[Exception]) -> Iterator[None]:
    try:
        yield
    except AfterscoreError:
        raise
    except kinds as error:
        cause = dialect.explain(describe(error, dialect.model.source))
        # Once it is connected, a database may quote the row that it stumbled on.
        public = f"{failure}: {cause}" if failure == _CANNOT_CONNECT else failure
        raise AfterscoreError(f"{failure}: {cause}", public) from None
