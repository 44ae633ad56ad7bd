"""What the loaders share that put each table into a DuckDB of the pass's own."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import NamedTuple

import sqlalchemy as sa
from duckdb import DuckDBPyConnection

from monitor.config import Model, Table
from monitor.source.dialects.base import driver_of
from monitor.source.dialects.duck import DuckDB
from monitor.source.dialects.duck_driver import open_duckdb
from monitor.source.loading import base
from monitor.source.loading.base import Loader, Reach, Role, can_be_bounded
from monitor.source.user_sql import filtered


class Wanted(NamedTuple):
    """What a pass needs of one table."""

    table: Table
    keyed_columns: list[tuple[str, str]]
    """Each column as (the key of the config that names it, its name)."""
    since: float
    """Rows with an earlier time may be left out."""

    @property
    def columns(self) -> list[str]:
        return distinct_names(name for _, name in self.keyed_columns)

    def keys_of(self, column: str) -> set[str]:
        return {key for key, name in self.keyed_columns if name.casefold() == column.casefold()}

    def time_filter(self, time: str) -> str:
        """Writes the filter for `since`, given the SQL of the time column."""
        write = partial(base.day_as_literal, self.table)
        return str(base.from_day(sa.literal_column(time), base.first_day(self.since), write))


class Loaded(NamedTuple):
    """The outcome of loading one table."""

    has_typed_ids: bool = False
    statements: Sequence[tuple[str, str]] = ()
    where: str | None = None
    """The table's `where`, if the loader has left it to be applied."""


class DuckDBLoader(Loader):
    """Loads a table when it is first needed, and again if the `reach` has changed.

    `exploring` is for `init`, which names no real column yet and wants rows of them all.
    """

    def __init__(self, model: Model, *, exploring: bool = False) -> None:
        super().__init__(DuckDB(model))
        self._exploring = exploring
        self._loaded: dict[Role, Loaded] = {}
        self._loaded_since: dict[Role, float] = {}

    @abstractmethod
    def _load(self, database: DuckDBPyConnection, name: Role, wanted: Wanted) -> Loaded:
        """Creates or replaces a table or a view called `name`.

        If a wanted column is missing, it gets all columns instead, for the error to list. It then
        needs rows only when exploring.
        """

    def connect(self) -> AbstractContextManager[sa.Connection]:
        return open_duckdb(self.memory, self.dialect.timeout_ms)

    def rows(self, connection: sa.Connection, role: Role) -> sa.FromClause:
        name = "predictions" if self.model.is_one_table else role
        wanted = self._wanted(self.reach)[name]
        if self._loaded_since.get(name) != wanted.since:
            self._loaded[name] = self._load(driver_of(connection).database, name, wanted)
            self._loaded_since[name] = wanted.since
        return filtered(sa.table(name), self._loaded[name].where)

    @property
    def has_untyped_ids(self) -> bool:
        return not all(loaded.has_typed_ids for loaded in self._loaded.values())

    @property
    def statements(self) -> list[tuple[str, str]]:
        return [statement for loaded in self._loaded.values() for statement in loaded.statements]

    def _wanted(self, reach: Reach) -> dict[Role, Wanted]:
        """Says what to load. One table that holds both is loaded once, by its predictions' time."""
        predictions, labels = self.model.predictions, self.model.labels
        if self.model.is_one_table:
            both = predictions.columns + labels.columns
            return {"predictions": Wanted(predictions, both, min(reach))}
        return {
            "predictions": Wanted(predictions, predictions.columns, reach.predictions),
            "labels": Wanted(labels, labels.columns, reach.labels if can_be_bounded(labels) else 0),
        }


def bytes_as_text(value: bytes) -> str:
    """Reads a binary value as UTF-8. Other bytes are written out, so that binary ids stay apart."""
    return str(value, "utf-8", "backslashreplace")


def distinct_names(names: Iterable[str]) -> list[str]:
    """Keeps one spelling of each name, the last, as DuckDB ignores letter case."""
    return list({name.casefold(): name for name in names}.values())
