"""An open source: a connection, and the model's two tables with their columns looked up."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa
from sqlalchemy.exc import SQLAlchemyError

from monitor.config import Model, Table
from monitor.databases import describe
from monitor.errors import AfterscoreError, suggest
from monitor.source.dialect import Column, Dialect
from monitor.source.duck import DuckDB
from monitor.source.postgres import Postgres
from monitor.source.sqlite import SQLite

_DIALECTS: dict[str, type[Dialect]] = {"sqlite": SQLite, "postgresql": Postgres, "duckdb": DuckDB}


@dataclass(frozen=True)
class Relation:
    role: str
    place: str
    sql: sa.FromClause
    columns: dict[str, Column]

    def column(self, key: str, name: str) -> Column:
        """The column that the config's `key` names. Letter case matters only if it has to."""
        alike = [c for c in self.columns.values() if c.name.casefold() == name.casefold()]
        if name in self.columns or len(alike) == 1:
            return self.columns.get(name, alike[0])
        raise AfterscoreError(
            f"{self.role}.{key}: {self.place} has no column {name!r}; "
            + suggest(name, self.columns)
        )


@dataclass(frozen=True)
class Source:
    model: Model
    dialect: Dialect
    connection: sa.Connection
    predictions: Relation
    labels: Relation

    def fetch(self, statement: sa.Executable) -> Sequence[sa.Row[*tuple[Any, ...]]]:
        with _statement(self.connection, self.dialect, "cannot count in the source"):
            return self.connection.execute(statement).all()


@contextmanager
def open_source(model: Model) -> Iterator[Source]:
    dialect = _DIALECTS[model.source.get_backend_name() if model.source else "duckdb"](model)
    with ExitStack() as stack:
        with _explained(dialect, "cannot connect to the source"):
            connection = stack.enter_context(dialect.connect())
        predictions = _look_up(connection, dialect, "predictions", model.predictions)
        labels = _look_up(connection, dialect, "labels", model.labels)
        yield Source(model, dialect, connection, predictions, labels)


def _look_up(connection: sa.Connection, dialect: Dialect, role: str, table: Table) -> Relation:
    with _statement(connection, dialect, f"cannot read {role}"):
        relation = dialect.relation(connection, table)
        nothing = sa.select(sa.text("*")).select_from(relation).where(sa.false())
        with connection.execute(nothing) as result:
            columns = [Column(name, dialect.kind(t)) for name, t, *_ in result.cursor.description]
    place = str(table.table or table.file or "the query")
    return Relation(role, place, relation, {column.name: column for column in columns})


@contextmanager
def _statement(connection: sa.Connection, dialect: Dialect, failure: str) -> Iterator[None]:
    """A transaction per statement, so that a long pass holds no lock or snapshot for long."""
    with _explained(dialect, failure), connection.begin():
        dialect.begin(connection)
        yield


@contextmanager
def _explained(dialect: Dialect, failure: str) -> Iterator[None]:
    try:
        yield
    except SQLAlchemyError as error:
        cause = dialect.explain(describe(error, dialect.model.source))
        raise AfterscoreError(f"{failure}: {cause}") from None
