"""Loads a model whose tables are in several sources, such as a file of labels beside a database.

Each source has a loader of its own, and all of them copy into one DuckDB. No database can look an
id up in another source, so a few ids are fetched from there and written into its statement.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from copy import copy
from dataclasses import replace

import sqlalchemy as sa
from duckdb import DuckDBPyConnection

from monitor.config import Model
from monitor.config.engines import describe
from monitor.core.calendar import TimeRange
from monitor.errors import AfterscoreError
from monitor.source.dialects.base import EARLIEST, Column
from monitor.source.loading.duck import DuckDBLoader, Loaded, Wanted
from monitor.source.loading.files import FileLoader
from monitor.source.loading.parts import NOTHING, ModelTable, Need, Part
from monitor.source.loading.warehouse import Ids, WarehouseLoader, warehouse_loader

MOST_LISTED_IDS = 5000
"""With more, a database is asked for all rows of the times that are needed."""


class MixedLoader(DuckDBLoader):
    copies_from_a_database = True
    copies_rows = True
    errors = WarehouseLoader.errors

    def __init__(self, model: Model, *, exploring: bool = False) -> None:
        super().__init__(model, exploring=exploring)
        self._databases = {
            url: warehouse_loader(model, url, exploring=exploring) for url in model.sources if url
        }
        for loader in self._databases.values():
            loader.ids_elsewhere = self._ids_in
        self._files = FileLoader(model, exploring=exploring)
        self._ids: dict[tuple[ModelTable, Part], Ids | None] = {}

    def _loader_of(self, table: ModelTable) -> DuckDBLoader:
        url = self.model.source_of(table.config)
        loader = self._databases[url] if url else self._files
        loader.start = self.start
        return loader

    @property
    def is_warehouse(self) -> bool:  # type: ignore[override]
        return any(loader.is_warehouse for loader in self._databases.values())

    @property
    def may_wait(self) -> bool:
        return any(self._loader_of(table).may_wait for table in self._tables)

    @contextmanager
    def connect(self) -> Iterator[sa.Connection]:
        with ExitStack() as stack:
            for url, loader in self._databases.items():
                try:
                    stack.enter_context(loader.warehouse.connect())
                except (AfterscoreError, *self.errors) as error:
                    if url == self.model.source:
                        raise
                    feed = next(feed for feed in self.model.feeds if feed.source == url)
                    raise AfterscoreError(
                        f"cannot connect to {self.model.key_of(feed)}.source: "
                        + describe(error, url)
                    ) from None
            self._connection = stack.enter_context(super().connect())
            yield self._connection

    def cancel(self, connection: sa.Connection) -> None:
        for loader in self._databases.values():
            loader.warehouse.cancel()
        super().cancel(connection)

    def is_transient(self, error: BaseException) -> bool:
        return any(loader.is_transient(error) for loader in self._databases.values())

    def explain(self, error: str) -> str:
        return self._files.explain(error)

    def tables(self, connection: sa.Connection) -> list[str]:
        return self._loader_of(self._tables[0]).tables(connection)

    def is_indexed(self, table: ModelTable, column: Column) -> bool | None:
        return self._loader_of(table).is_indexed(table, column)

    def _coarse(self, table: ModelTable, part: Part) -> Part:
        return self._loader_of(table)._coarse(table, part)

    def _load(self, database: DuckDBPyConnection, name: str, wanted: Wanted) -> Loaded:
        return self._loader_of(wanted.first)._load(database, name, wanted)

    def forget_parts(self) -> None:
        super().forget_parts()
        self._ids.clear()

    def start_of_newest(self, rows: int) -> float:
        return self._loader_of(self._tables[0]).start_of_newest(rows)

    def rows_to_copy(self, need: Need) -> int:
        return sum(loader.rows_to_copy(need) for loader in self._databases.values())

    def statements_for(self, need: Need) -> list[str]:
        statements = []
        for loader in map(copy, self._databases.values()):
            loader.ids_elsewhere = lambda table, _: [["1"] * len(table.config.id)]  # as an example
            statements += loader.statements_for(need)
        return statements

    def count(self, table: ModelTable, spans: Sequence[TimeRange]) -> list[int] | None:
        return self._loader_of(table).count(table, spans)

    def _ids_in(self, table: ModelTable, part: Part) -> Ids | None:
        """Gives at least the ids of some rows, as text, or None if they are too many to list."""
        key = table, part.with_any_id
        if key not in self._ids:
            self._ids[key] = self._fetch_ids(*key)
        return self._ids[key]

    def _fetch_ids(self, table: ModelTable, part: Part) -> Ids | None:
        need = Need(part, NOTHING)
        if table.role == "labels":
            need = Need(NOTHING, replace(part, feed=table.feed))
        if self._loader_of(table).rows_to_copy(need) > MOST_LISTED_IDS:
            return None
        config, dialect = table.config, self.dialect
        rows = self.rows(self._connection, table, need)
        columns = {c.name.casefold(): c for c in dialect.columns(self._connection, config, rows)}
        if any(name.casefold() not in columns for name in filter(None, (*config.id, config.time))):
            return None  # the step that needs the column says which it is
        select = sa.select(*(dialect.text(columns[name.casefold()]) for name in config.id))
        if config.time:
            at = sa.func.coalesce(dialect.instant(columns[config.time.casefold()], config), 0)
            tests = [at.between(span.start, span.end) for span in part.spans]
            select = select.where(sa.or_(at < EARLIEST if part.strays else sa.false(), *tests))
        select = select.select_from(rows).limit(MOST_LISTED_IDS + 1)
        found = self._connection.execute(select).all()
        return [id_ for id_ in found if None not in id_] if len(found) <= MOST_LISTED_IDS else None
