"""This is the base of the dialects that first put each table into a DuckDB of the pass's own."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, NamedTuple

import sqlalchemy as sa
from duckdb import DuckDBPyConnection

from monitor.config import Model, Table
from monitor.source.dialects.base import Reach, driver_of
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
        self._loaded: dict[str, float] = {}

    @abstractmethod
    def _load(self, database: DuckDBPyConnection, name: str, wanted: Wanted) -> None:
        """Creates or replaces a table or a view called `name`.

        If a column is missing it has all columns instead, for an error to list. It then needs rows
        only if the source `is_explored`.
        """

    def _database(self) -> tuple[str | None, Mapping[str, Any]]:
        return None, {}

    def relation(self, connection: sa.Connection, table: Table) -> sa.FromClause:
        role = (
            "predictions"
            if table is self.model.predictions or self.model.is_one_table
            else "labels"
        )
        wanted = self._wanted(self.reach)[role]
        if self._loaded.get(role) != wanted.since:
            self._load(driver_of(connection).database, role, wanted)
            self._loaded[role] = wanted.since
        return sa.table(role)

    def _wanted(self, reach: Reach) -> dict[str, Wanted]:
        """Says what to load. One table that holds both is loaded once, by its predictions' time."""
        predictions, labels = self.model.predictions, self.model.labels
        if self.model.is_one_table:
            return {
                "predictions": Wanted(predictions, predictions.columns + labels.columns, min(reach))
            }
        return {
            "predictions": Wanted(predictions, predictions.columns, reach.predictions),
            "labels": Wanted(labels, labels.columns, reach.labels if can_be_bounded(labels) else 0),
        }
