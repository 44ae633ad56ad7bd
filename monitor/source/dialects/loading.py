"""This is the base of the dialects that first put each table into a DuckDB of the pass's own."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any

import sqlalchemy as sa
from duckdb import DuckDBPyConnection

from monitor.config import Model, Table
from monitor.source.dialects.base import driver_of
from monitor.source.dialects.duck import DuckDB


class Loading(DuckDB):
    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._names: dict[object, str] = {}

    @abstractmethod
    def _load(
        self, database: DuckDBPyConnection, name: str, table: Table, columns: list[str]
    ) -> None:
        """Creates a table or a view called `name`, with these columns of `table`.

        If one is missing it has every column instead, for an error to list and `init` to look at.
        """

    def _database(self) -> tuple[str | None, Mapping[str, Any]]:
        return None, {}

    def relation(self, connection: sa.Connection, table: Table) -> sa.FromClause:
        tables = {"predictions": self.model.predictions, "labels": self.model.labels}
        if table.origin not in self._names:
            # One table that holds both predictions and labels is loaded only once.
            alike = {role: t for role, t in tables.items() if t.origin == table.origin}
            columns = {name.casefold(): name for t in alike.values() for _, name in t.columns}
            name = "_and_".join(alike)
            self._load(driver_of(connection).database, name, table, list(columns.values()))
            self._names[table.origin] = name
        return sa.table(self._names[table.origin])
