"""This is the dialect for a model with no `source`, whose tables are files or queries over them."""

import hashlib
import re
import tempfile
from pathlib import Path

import duckdb

from monitor.config import Model, Table
from monitor.config.tables import Format
from monitor.config.values import is_remote
from monitor.errors import AfterscoreError
from monitor.source.dialects.base import Kind, without_ending
from monitor.source.dialects.duck_driver import has_rows, identifier
from monitor.source.dialects.loading import Loading, Wanted
from monitor.source.files import paths
from monitor.source.files.formats import NOT_AVAILABLE, RAGGED, Part, Reader
from monitor.source.files.listing import Listing, list_files
from monitor.source.files.paths import Field

_NEVER_FREE_TEXT = ("time", "predicted", "label", "priority", "sequence")


class Files(Loading):
    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._listings: dict[object, Listing] = {}
        self._originals: dict[str, str] = {}

    @property
    def copies_rows(self) -> bool:
        """It does where a bound on time spares the reading of whole files, or of most of one."""
        return any(
            self._format(t) == "delta" or (self._format(t) == "parquet" and is_remote(t.place))
            for t in (self.model.predictions, self.model.labels)
        )

    @property
    def may_wait(self) -> bool:
        return any(is_remote(t.place) for t in (self.model.predictions, self.model.labels))

    def signature(self) -> str | None:
        tables = self.model.predictions, self.model.labels
        if not all(table.file for table in tables):
            return None
        states = [(table.origin, self._listing(table).state) for table in tables]
        return hashlib.sha256(repr(states).encode()).hexdigest()[:16]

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

    def _load(self, database: duckdb.DuckDBPyConnection, name: str, wanted: Wanted) -> None:
        table = wanted.table
        # A pass reads a table several times. Only Parquet on this machine is quick enough for that.
        is_view = self._format(table) == "parquet" and not is_remote(table.place)
        with tempfile.TemporaryDirectory(dir=self.scratch) as folder:
            parts = self._parts(Reader(database, wanted, Path(folder), self._originals))
            if not parts:
                raise AfterscoreError(f"{table.place} is empty: it does not even name its columns")
            select, undeclared = self._select(database, wanted, parts)
            statement = f"CREATE OR REPLACE {'VIEW' if is_view else 'TABLE'} {name} AS {select}"
            database.execute(f"{statement}; DROP TABLE IF EXISTS staged")
        if is_view:
            self.preparation.append(("Reads Parquet files where they are.", statement))
        for path in undeclared if not wanted.since else ():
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
        self, database: duckdb.DuckDBPyConnection, wanted: Wanted, parts: list[Part]
    ) -> tuple[str, list[str]]:
        """Joins the parts into one SELECT. It also lists the paths that no schema vouches for."""
        schemas = [paths.fields_of(database, part.select) for part in parts]
        found = {name: [paths.find(s, name) for s in schemas] for name in wanted.columns}
        known = [name for name, fields in found.items() if any(fields)]
        for name in known:
            if None in found[name]:
                raise AfterscoreError(
                    f"{parts[found[name].index(None)].example} has no column {name!r}, which other "
                    f"files of {wanted.table.place} have; each must have every column that the "
                    "config names"
                )
        if known != wanted.columns:
            every = [*paths.every_path(database, parts[-1].select, schemas[-1]), *known]
            names = {name.casefold(): name for name in every}.values()
            found = {name: [paths.find(s, name) for s in schemas] for name in names}
        fields = {name: list(filter(None, each)) for name, each in found.items() if all(each)}
        values = (self._alike(wanted, name, each) for name, each in fields.items())
        selects = (
            f"SELECT {', '.join(own)} FROM ({part.select}) "
            f"WHERE {_filter(database, wanted, schema)}"
            for part, schema, *own in zip(parts, schemas, *values, strict=True)
        )
        limit = " LIMIT 0" * (known != wanted.columns and not self.is_explored)
        return " UNION ALL ".join(selects) + limit, [
            n for n in known if not fields[n][0].is_declared
        ]

    def _alike(self, wanted: Wanted, name: str, fields: list[Field]) -> list[str]:
        """Gives one column's SQL in each part. If the parts differ in its type, it is text.

        Even a common type loses something: a double lacks the last digits of a long id, and moves
        a float's 0.7 under 0.7.
        """
        kinds = {self.kind(field.type) for field in fields if not field.is_always_null}
        keys, format_ = wanted.keys_of(name), self._format(wanted.table)
        is_typed = format_ in ("parquet", "delta") and len(kinds) == 1
        self._ids_may_be_text |= "id" in keys and not is_typed

        def sql(field: Field) -> str:
            if format_ in ("csv", "jsonl") and field.is_text:
                text = f"rtrim({field.sql}, chr(10))"  # a model server's reply ends in a line end
                if keys and keys.issubset(_NEVER_FREE_TEXT):
                    markers = sorted(NOT_AVAILABLE - self._class_names)
                    return f"if({text} IN {markers}, NULL, {text})"
                return text
            if len(kinds) == 1:
                return field.sql
            if self.kind(field.type) in (Kind.FLOAT, Kind.FLOAT32):
                return rf"regexp_replace({field.sql}::TEXT, '\.0+$', '')"
            return f"{field.sql}::TEXT"

        return [f"{sql(field)} AS {identifier(name)}" for field in fields]

    def _format(self, table: Table) -> Format | None:
        return self._listing(table).format if table.file else None

    @property
    def _class_names(self) -> set[str]:
        return {*self.model.listed_classes, *self.model.predictions.decisions}


def _filter(database: duckdb.DuckDBPyConnection, wanted: Wanted, schema: paths.Fields) -> str:
    table, tests = wanted.table, ["true"]
    if table.where:
        where = without_ending(table.where)
        texts = (name for name, field in schema.items() if "VARCHAR" in str(field.type))
        if any(identifier(name)[1:-1].casefold() in where.casefold() for name in texts):
            from monitor.source.files.conditions import typed  # it loads sqlglot, which is slow

            where = typed(database, where, schema)
        tests.append(where)
    if wanted.since and (time := paths.find(schema, str(table.time))):
        tests.append(
            wanted.bound(
                f"TRY({time.sql}::DOUBLE)" if table.time_format and time.is_text else time.sql
            )
        )
    return " AND ".join(f"({test})" for test in tests)


def _require_a_value(
    database: duckdb.DuckDBPyConnection, name: str, table: Table, path: str
) -> None:
    """Raises an error if a path leads nowhere, as does an index past the end of every array."""
    rows = f"SELECT * FROM {name}"
    filled = f"{rows} WHERE {identifier(path)} IS NOT NULL"
    if has_rows(database, rows) and not has_rows(database, filled):
        raise AfterscoreError(
            f"no row of {table.place} has a value at {path!r}; arrays count from 0"
        )
