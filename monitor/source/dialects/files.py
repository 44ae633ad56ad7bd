"""This is the dialect for a model with no `source`, whose tables are files or queries over them."""

import hashlib
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

import duckdb
import sqlalchemy as sa

from monitor.config import Model, Table
from monitor.config.values import is_remote
from monitor.errors import AfterscoreError
from monitor.source.dialects.base import Kind, without_ending
from monitor.source.dialects.duck_driver import identifier
from monitor.source.dialects.loading import Loading
from monitor.source.files import paths
from monitor.source.files.formats import RAGGED, Part, Reader
from monitor.source.files.listing import Listing, list_files
from monitor.source.files.paths import Field

# How R, pandas and spreadsheets write a missing value. In a segment, NA may well be Namibia.
_NOT_AVAILABLE = {"NA", "NaN", "nan", "NaT", "#N/A"}
_NEVER_FREE_TEXT = ("time", "predicted", "label", "priority", "sequence")


class Files(Loading):
    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._listings: dict[object, Listing] = {}
        self._views: list[str] = []
        self._originals: dict[str, str] = {}

    def signature(self, connection: sa.Connection) -> str | None:
        tables = self.model.predictions, self.model.labels
        if not all(table.file for table in tables):
            return None
        states = [(table.origin, self._listing(table).state) for table in tables]
        return hashlib.sha256(repr(states).encode()).hexdigest()[:16]

    def preparation(self) -> Iterator[tuple[str, str]]:
        return (("Reads Parquet files where they are.", view) for view in self._views)

    def explain(self, error: str) -> str:
        for copy, file in self._originals.items():
            error = error.replace(copy, file)
        if sniffing := re.search('Error when sniffing file "(.*?)"', error):
            return f"{sniffing[1]} {RAGGED}"
        return super().explain(error)

    def _listing(self, table: Table) -> Listing:
        """Lists a table's files once for the whole pass, so that all statements read the same."""
        if table.origin not in self._listings:
            self._listings[table.origin] = list_files(table)
        return self._listings[table.origin]

    def _load(
        self, database: duckdb.DuckDBPyConnection, name: str, table: Table, columns: list[str]
    ) -> None:
        # A pass reads a table several times. Only Parquet on this machine is quick enough for that.
        is_view = (
            table.file and self._listing(table).format == "parquet" and not is_remote(table.file)
        )
        with tempfile.TemporaryDirectory(dir=self.scratch) as folder:
            reader = Reader(database, table, columns, Path(folder), self._originals)
            if not (parts := self._parts(reader)):
                raise AfterscoreError(f"{table.place} is empty: it does not even name its columns")
            select, blind = self._select(database, table, parts, columns)
            statement = f"CREATE {'VIEW' if is_view else 'TABLE'} {name} AS {select}"
            database.execute(f"{statement}; DROP TABLE IF EXISTS staged")
        self._views += [statement] if is_view else []
        for path in blind:
            _require_a_value(database, name, table, path)

    def _parts(self, reader: Reader) -> list[Part]:
        if not reader.table.file:
            return reader.query()
        match (listing := self._listing(reader.table)).format:
            case "csv":
                return reader.csv(listing, self._class_names)
            case "jsonl":
                return reader.jsonl(listing)
            case "delta":
                return reader.delta(listing)
        return reader.parquet(listing)

    def _select(
        self, database: duckdb.DuckDBPyConnection, table: Table, parts: list[Part], names: list[str]
    ) -> tuple[str, list[str]]:
        """Joins the parts into one SELECT. It also lists the paths that no schema vouches for."""
        schemas = [paths.fields_of(database, part.select) for part in parts]
        known = [name for name in names if any(paths.find(schema, name) for schema in schemas)]
        for name in known:
            for part, schema in zip(parts, schemas, strict=True):
                if not paths.find(schema, name):
                    raise AfterscoreError(
                        f"{part.example} has no column {name!r}, which other files of "
                        f"{table.place} have; each must have every column that the config names"
                    )
        if known != names:
            every = [*paths.every_path(database, parts[-1].select, schemas[-1]), *known]
            shared = (name for name in every if all(paths.find(s, name) for s in schemas))
            names = list({name.casefold(): name for name in shared}.values())

        fields = {name: [f for s in schemas if (f := paths.find(s, name))] for name in names}
        values = [self._alike(table, name, found) for name, found in fields.items()]
        selects = (
            f"SELECT {', '.join(own)} FROM ({part.select})"
            + (
                f" WHERE {paths.with_numbers(without_ending(table.where), s)}"
                if table.where
                else ""
            )
            for part, s, *own in zip(parts, schemas, *values, strict=True)
        )
        blind = [
            name for name, found in fields.items() if name in known and not found[0].is_declared
        ]
        return " UNION ALL ".join(selects), blind

    def _alike(self, table: Table, name: str, fields: list[Field]) -> list[str]:
        """Gives one column's SQL in each part. If the parts differ in its type, it is text.

        Even a common type loses something: a double lacks the last digits of a long id, and moves
        a float's 0.7 under 0.7.
        """
        kinds = {self.kind(field.type) for field in fields if not field.is_always_null}
        keys = {
            key
            for t in (self.model.predictions, self.model.labels)
            for key, column in t.columns
            if t.origin == table.origin and column.casefold() == name.casefold()
        }
        is_from_text = bool(table.file) and self._listing(table).format in ("csv", "jsonl")
        self._ids_may_be_text |= "id" in keys and (
            is_from_text or len(kinds) != 1 or not table.file
        )
        markers = _NOT_AVAILABLE - self._class_names

        def sql(field: Field) -> str:
            if is_from_text and field.is_text:
                text = (
                    f"rtrim({field.sql}, chr(10) || chr(13))"  # a model server's reply ends in one
                )
                if keys and keys.issubset(_NEVER_FREE_TEXT):
                    return f"if({text} IN {sorted(markers)}, NULL, {text})"
                return text
            if len(kinds) == 1:
                return field.sql
            if self.kind(field.type) in (Kind.FLOAT, Kind.FLOAT32):
                return rf"regexp_replace({field.sql}::TEXT, '\.0+$', '')"
            return f"{field.sql}::TEXT"

        return [f"{sql(field)} AS {identifier(name)}" for field in fields]

    @property
    def _class_names(self) -> set[str]:
        return {*self.model.listed_classes, *self.model.predictions.decisions}


def _require_a_value(
    database: duckdb.DuckDBPyConnection, name: str, table: Table, path: str
) -> None:
    """Raises an error if a path leads nowhere, as does an index past the end of every array."""

    def has_rows(where: str) -> bool:
        return bool(database.sql(f"SELECT 1 FROM {name} WHERE {where} LIMIT 1").fetchall())

    if has_rows("true") and not has_rows(f"{identifier(path)} IS NOT NULL"):
        raise AfterscoreError(
            f"no row of {table.place} has a value at {path!r}; arrays count from 0"
        )
