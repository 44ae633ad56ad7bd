"""This is the base of the dialects that first put each table into a DuckDB of the pass's own."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, NamedTuple

import sqlalchemy as sa
from duckdb import DuckDBPyConnection

from monitor.config import Model, Table
from monitor.source.dialects.base import driver_of
from monitor.source.dialects.duck import DuckDB
from monitor.source.dialects.time_bounds import (
    FIRST_DAY,
    as_literal,
    can_be_bounded,
    first_day,
    from_or_without_time,
)


class Wanted(NamedTuple):
    """This is what a pass needs of one table."""

    table: Table
    named: list[tuple[str, str]]
    """These are the columns, each as (the key of the config that names it, its name)."""
    since: float
    """Rows with an earlier time may be left out."""

    @property
    def columns(self) -> list[str]:
        return list({name.casefold(): name for _, name in self.named}.values())

    def bound(self, time: str) -> str:
        """Writes the filter on time, given the SQL of the time column."""
        start, first = (as_literal(self.table, day) for day in (first_day(self.since), FIRST_DAY))
        return str(from_or_without_time(sa.literal_column(time), start, first))

    def keys_of(self, column: str) -> set[str]:
        return {key for key, name in self.named if name.casefold() == column.casefold()}


class Loading(DuckDB):
    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._loaded: dict[str, tuple[object, float]] = {}

    @abstractmethod
    def _load(self, database: DuckDBPyConnection, name: str, wanted: Wanted) -> None:
        """Creates or replaces a table or a view called `name`.

        If a column is missing it has all columns instead, for an error to list and `init` to see.
        """

    def _database(self) -> tuple[str | None, Mapping[str, Any]]:
        return None, {}

    def relation(self, connection: sa.Connection, table: Table) -> sa.FromClause:
        role = "predictions" if table is self.model.predictions else "labels"
        since = getattr(self.reach, role) if can_be_bounded(table) else 0
        # One table that holds both predictions and labels is loaded once, if it is loaded whole.
        if not since and self._loaded.get("predictions") == (table.origin, 0):
            return sa.table("predictions")
        if self._loaded.get(role) != (table.origin, since):
            both = self.model.predictions, self.model.labels
            named = [pair for t in both if t.origin == table.origin for pair in t.columns]
            database = driver_of(connection).database
            self._load(database, role, Wanted(table, named, since))
            self._loaded[role] = table.origin, since
        return sa.table(role)
